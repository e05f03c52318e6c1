-- Two items are as near as the cosine of who has seen them. `links` says what each shared user counts for.

create view recduck_uniform_user_weights as
select user_no, 1::double as weight from recduck_user_sizes;
comment on view recduck_uniform_user_weights is 'Private. One row is a user and what they count for in item-cf.';

create view recduck_iuf_user_weights as
select user_no, recduck_inverse_frequency(items) as weight from recduck_user_sizes;
comment on view recduck_iuf_user_weights is 'Private. One row is a user and what they count for in item-iuf.';

-- `own` is (item_no, item_id, size, user_no, weight).
create macro recduck_co_seen(own) as table
select shares.*, other.item_id as other_id, other.users as other_size
from (
    select
        mine.item_no, mine.item_id, any_value(size) as size, theirs.item_no as other_no,
        count(*) as co_count, sum(weight) as shared
    from recduck_seen_pairs as theirs
    join query_table(own) as mine on mine.user_no = theirs.user_no
    where theirs.item_no <> mine.item_no
    group by mine.item_no, mine.item_id, theirs.item_no
) as shares
join recduck_item_sizes as other on other.item_no = other_no;
comment on macro table recduck_co_seen is 'Private. One row is two items, and the users that they share added up.';

create macro recduck_item_neighbors(anchors, links, spec) as table
with recduck_raters as (
    select item_no, true as item_id, count(*) over (partition by item_no) as size, user_no, weight
    from recduck_seen_pairs
    join recduck_hint_small_table(anchors) using (item_no)
    join query_table(links) using (user_no)
),
recduck_own as (from recduck_hint_small_table('recduck_raters'))
select item_no, other_no, other_id, recduck_cosine(shared, size, other_size, recduck_option(spec, 'shrink')) as weight
from recduck_co_seen('recduck_own');
comment on macro table recduck_item_neighbors is
    'Private. One row is an anchor item and an item that shares a user with it.';

create macro recduck_item_cf_contributions(history, links, spec) as table
with recduck_liked as materialized (select item_no from query_table(history) where standing > 0),
recduck_nearest as (
    from recduck_item_neighbors('recduck_liked', links, spec)
    qualify row_number() over (partition by item_no order by round(weight, 9) desc, other_id)
        <= recduck_option(spec, 'k')
),
recduck_query_vector as (from recduck_query_vectors(history, spec))
from recduck_weight_contributions('recduck_query_vector', 'recduck_nearest');
comment on macro table recduck_item_cf_contributions is 'Private. One row is a liked item''s vote for one of its k nearest items.';

-- Past 40 million joined rows, plus a few for each pair, starting the engine is quicker than SQL.
create macro recduck_is_expensive_history(history) as table
select coalesce(raters * sum(items * items) / sum(items) > 40000000 + 5 * sum(items), false) as is_long
from recduck_user_codes,
    (select sum(users) as raters from query_table(history) join recduck_item_codes using (item_no) where standing > 0)
group by raters;
comment on macro table recduck_is_expensive_history is 'Private. The one row is whether a history has too many co-raters for SQL.';
