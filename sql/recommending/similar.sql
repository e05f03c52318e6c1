-- `anchor` is the one row (item_no, item_id), and links are (item_id, weight, ties_by_likes).

create macro recduck_fitted_neighbors(anchor) as table
select other.item_id, weight, false as ties_by_likes
from recduck_weights
join query_table(anchor) using (item_no)
join recduck_item_codes as other on other.item_no = other_no
where weight > 0;
comment on macro table recduck_fitted_neighbors is 'Private. One row is a neighbour of an item, by the fitted weights.';

create macro recduck_co_counts(anchor) as table
with recduck_new as materialized (from recduck_pending_seen_pairs),
recduck_fans as materialized (
    select user_no from recduck_stored_seen_pairs join query_table(anchor) using (item_no)
    union all
    select user_no from recduck_new join query_table(anchor) using (item_no)
)
select item_id, sum(shared)::bigint as co_count, sum(users) as users, max(likes) as likes
from (
    select item_id, shared, users, likes
    from recduck_item_codes
    left join (
        select item_no, count(*) as shared from recduck_stored_seen_pairs join recduck_hint_small_table('recduck_fans') using (user_no)
        group by item_no
    ) using (item_no)
    union all
    select item_id, count(fan.user_no), count(*), 0
    from recduck_new left join recduck_fans as fan using (user_no)
    group by item_id
)
group by item_id;
comment on macro table recduck_co_counts is
    'Private. One row is an item, its counts, and how many of the anchor''s users have seen it.';

-- The first source that knows the item answers: the fitted weights, then co-rating, then `alike`.
-- Co-rating is shrunk by 10, because unshrunk, a rare item's neighbours are mostly chance.
create macro recduck_auto_neighbors(anchor, co_counts) as table
with recduck_first as materialized (from recduck_fitted_neighbors(anchor)),
recduck_unfitted_model as materialized (
    from query_table(anchor), (select count(*) as found from recduck_first) where found = 0
),
recduck_second as materialized (
    select other.item_id, recduck_cosine(other.co_count, own.users, other.users, 10) as weight, false as ties_by_likes
    from query_table(co_counts) as other, (from query_table(co_counts) join recduck_unfitted_model using (item_id)) as own
    where other.item_id <> own.item_id and other.co_count > 0
),
recduck_unrated as (
    select item_no from recduck_unfitted_model, (select count(*) as found_too from recduck_second) where found_too = 0
)
from recduck_first
union all
from recduck_second
union all
from recduck_alike_neighbors('recduck_unrated');
comment on macro table recduck_auto_neighbors is 'Private. One row is a neighbour of an item, by the best source there is.';

-- Where next to no order has a user, orders take the users' place.
create macro recduck_order_neighbors(anchor) as table
with recduck_first as materialized (from recduck_association_neighbors(anchor, 1)),
recduck_unsold as materialized (
    select item_no from query_table(anchor), (select count(*) as found from recduck_first) where found = 0
)
from recduck_first
union all
from recduck_alike_neighbors('recduck_unsold');
comment on macro table recduck_order_neighbors is 'Private. One row is a neighbour of an item, by orders or else by terms.';

create macro recduck_rank_neighbors(anchor, links, co_counts, n) as table
select rank, item_id, any_value(title) as title, score, co_count
from (
    select
        row_number() over (
            order by round(weight, 9) desc, case when ties_by_likes then coalesce(likes, 0) end desc, item_id
        ) as rank,
        item_id, weight as score, coalesce(co_count, 0) as co_count
    from query_table(links)
    left join (from recduck_blocked union all select item_id from query_table(anchor)) as barred using (item_id)
    left join query_table(co_counts) using (item_id)
    where barred.item_id is null and weight > case when ties_by_likes then 1e-12 else 0 end
    qualify rank <= recduck_validate_list_length(n)
)
left join recduck_titles using (item_id)
group by rank, item_id, score, co_count;
comment on macro table recduck_rank_neighbors is 'Private. One row is one of an item''s n nearest links that is not blocked.';

create macro similar_items(for_item, n := 10, model := 'auto') as table
with recduck_seed_item as materialized (from recduck_resolve_item(for_item)),
recduck_seed_co_counts as materialized (from recduck_co_counts('recduck_seed_item')),
recduck_spec as (from recduck_resolve_spec(model, null)),
recduck_named as (
    select links.*
    from recduck_model_item_neighbors(case model when 'auto' then 'item-cf' else model end, null) as links, recduck_spec
    where spec is not null
),
recduck_neighbors as (
    from query(case
        when model <> 'auto' then 'from recduck_named'
        when recduck_orders_alone() then 'from recduck_order_neighbors(''recduck_seed_item'')'
        else 'from recduck_auto_neighbors(''recduck_seed_item'', ''recduck_seed_co_counts'')'
    end)
)
from recduck_rank_neighbors('recduck_seed_item', 'recduck_neighbors', 'recduck_seed_co_counts', n)
order by rank;
comment on macro table similar_items is
    'One row is one of the n items nearest to an item, and how many users have seen both.';

create macro similar_users(for_user, n := 10, model := 'auto') as table
with recduck_queries as materialized (from recduck_resolve_user(for_user, false)),
recduck_query_history as materialized (from recduck_history('recduck_queries')),
recduck_spec as (from recduck_resolve_spec(model, null))
select rank, other_id as user_id, similarity as score, co_count
from recduck_queries as asker, (select n as recduck_n), recduck_spec,
    recduck_model_user_neighbors(case model when 'auto' then recduck_unfitted_model() else model end)
where rank <= recduck_validate_list_length(recduck_n) and spec is not null and asker.user_id is not null
order by rank;
comment on macro table similar_users is
    'One row is one of the n users nearest to a user, and how many items both have seen.';
