-- Two users are as near as the cosine of what they have seen. `links` says what each shared item counts for.
-- Joining outwards from one history and grouping last keeps the work to that user, in a lateral call too.

create view recduck_uniform_item_weights as
select item_no, 1::double as weight from recduck_item_sizes;
comment on view recduck_uniform_item_weights is 'Private. One row is an item and what it counts for in user-cf.';

create view recduck_iif_item_weights as
select item_no, item_id, recduck_inverse_frequency(users) as weight from recduck_item_sizes;
comment on view recduck_iif_item_weights is 'Private. One row is an item and what it counts for in user-iif.';

-- `own` is (user_no, user_id, size, item_no, weight).
create macro recduck_co_rated(own) as table
select shares.*, other.user_id as other_id, other.items as other_size
from (
    select
        mine.user_no, mine.user_id, any_value(size) as size, theirs.user_no as other_no,
        count(*) as co_count, sum(weight) as shared
    from recduck_seen_pairs as theirs
    join query_table(own) as mine on mine.item_no = theirs.item_no
    where theirs.user_no <> mine.user_no
    group by mine.user_no, mine.user_id, theirs.user_no
) as shares
join recduck_user_sizes as other on other.user_no = other_no;
comment on macro table recduck_co_rated is 'Private. One row is two users, and the items that they share added up.';

create macro recduck_user_neighbors(history, links) as table
with recduck_weighed as (
    select user_no, true as user_id, count(*) over () as size, item_no, weight
    from query_table(history)
    left join query_table(links) using (item_no)
),
recduck_own as (from recduck_hint_small_table('recduck_weighed'))
select
    user_no, other_no, other_id, co_count, recduck_cosine(shared, size, other_size, 0) as similarity,
    row_number() over (order by round(similarity, 9) desc, other_id) as rank
from recduck_co_rated('recduck_own');
comment on macro table recduck_user_neighbors is 'Private. One row is a user who shares an item with one history.';

create macro recduck_user_cf_contributions(history, links, spec) as table
with recduck_nearest as (from recduck_user_neighbors(history, links) where rank <= recduck_option(spec, 'k'))
select
    near.user_no, item_no, similarity * recduck_feedback_weight(standing) as contribution, other_id as via,
    format(
        'user {} {} it, and has {} in common',
        other_id, case standing when 2 then 'likes' else 'showed interest in' end, recduck_format_count(co_count, 'item')
    ) as label
from recduck_pairs as pair
join recduck_hint_small_table('recduck_nearest') as near on other_no = pair.user_no
where standing > 0;
comment on macro table recduck_user_cf_contributions is 'Private. One row is a near user''s vote for an item they like.';
