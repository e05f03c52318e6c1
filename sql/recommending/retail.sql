-- A shop's other lists. They are macros of their own, so that a plain request has none of them to plan.

-- `chosen` is (item_no, standing). It is the newest step, and overrides what the history says of its items.
create macro recduck_apply_session_items(askers, history, chosen) as table
select own.* from query_table(history) as own left join query_table(chosen) as fresh using (item_no)
where fresh.standing is null
union all by name
select user_no, item_no, standing::tinyint as standing, last_at + interval 1 second as liked_at
from query_table(askers), query_table(chosen),
    (select coalesce(greatest(max(liked_at), recduck_newest_at()), timestamp 'epoch') as last_at from query_table(history));
comment on macro table recduck_apply_session_items is 'Private. One row is a pair of a history, with a visit that is stored nowhere.';

create macro recommend_visit(
    for_user, liked, disliked := [], n := 10, model := 'auto', fill := true, new_user := false
) as table
with recduck_asked as materialized (
    select
        liked::varchar[] as recduck_liked, disliked::varchar[] as recduck_disliked,
        n as recduck_n, fill as recduck_fill
),
recduck_queries as materialized (from recduck_resolve_user(for_user, new_user)),
recduck_base_history as materialized (from recduck_history('recduck_queries')),
recduck_said as materialized (
    select unnest(recduck_liked) as recduck_item, 2 as standing from recduck_asked
    union all
    select unnest(recduck_disliked), -1 from recduck_asked
),
recduck_session_items as materialized (
    select item_no, min(standing) as standing
    from recduck_resolve_items('recduck_said', 'recduck_stored_catalog')
    join recduck_said using (recduck_item)
    group by item_no
),
recduck_query_history as materialized (from recduck_apply_session_items('recduck_queries', 'recduck_base_history', 'recduck_session_items')),
recduck_spec as (from recduck_resolve_spec(model, null)),
recduck_contributions as (from recduck_model_contributions(model, null)),
recduck_candidates as (from recduck_unblocked_items(recduck_catalog_view_name(model)))
select user_id, rank, item_id, title, score, source
from recduck_queries, recduck_asked,
    recduck_rank_items('recduck_query_history', 'recduck_contributions', 'recduck_candidates', 'recduck_spec', false)
where rank <= recduck_validate_list_length(recduck_n) and (recduck_fill or not is_fill)
order by rank;
comment on macro table recommend_visit is
    'One row is one of the n items recommended to a user, given what they like and dislike on this visit.';

create macro recduck_liked_candidates(history, candidates) as table
from query_table(candidates) join (select item_no from query_table(history) where standing = 2) using (item_no);
comment on macro table recduck_liked_candidates is 'Private. One row is a candidate that a history likes.';

create macro recommend_again(for_user, n := 10, model := 'auto', fill := true) as table
with recduck_asked as materialized (select n as recduck_n, fill as recduck_fill),
recduck_queries as materialized (from recduck_resolve_user(for_user, false)),
recduck_query_history as materialized (from recduck_history('recduck_queries')),
recduck_spec as (from recduck_resolve_spec(recduck_reorder_model(model), null)),
recduck_contributions as (from recduck_model_contributions(recduck_reorder_model(model), null)),
recduck_allowed as (from recduck_unblocked_items(recduck_catalog_view_name(recduck_reorder_model(model)))),
recduck_candidates as (from recduck_liked_candidates('recduck_query_history', 'recduck_allowed'))
select user_id, rank, item_id, title, score, source
from recduck_queries, recduck_asked,
    recduck_rank_items('recduck_query_history', 'recduck_contributions', 'recduck_candidates', 'recduck_spec', true)
where rank <= recduck_validate_list_length(recduck_n) and (recduck_fill or not is_fill)
order by rank;
comment on macro table recommend_again is 'One row is one of the n items that a user is likeliest to buy again.';

create macro recommend_newcomer(with_traits, n := 10, fill := true) as table
with recduck_asked as materialized (select with_traits::varchar[] as recduck_traits, n as recduck_n, fill as recduck_fill),
recduck_queries as (select -1::bigint as user_no, '' as user_id, recduck_traits as traits from recduck_asked),
recduck_query_history as (select 0::bigint as item_no, 0::tinyint as standing limit 0),
recduck_spec as (select 'peers:freshness=0' as spec),
recduck_contributions as (from recduck_peers_contributions('recduck_queries', 'recduck_query_history', null)),
recduck_candidates as (from recduck_unblocked_items('recduck_catalog'))
select null::varchar as user_id, rank, item_id, title, score, source
from recduck_asked, recduck_rank_items('recduck_query_history', 'recduck_contributions', 'recduck_candidates', 'recduck_spec', false)
where rank <= recduck_validate_list_length(recduck_n) and (recduck_fill or not is_fill)
order by rank;
comment on macro table recommend_newcomer is 'One row is one of the n items that users with a list of traits like most.';

create macro bought_together(for_items, n := 10, min_orders := 3) as table
with recduck_cut as materialized (select [for_items] as recduck_items, n as recduck_n),
recduck_asked as materialized (
    select recduck_item::varchar as recduck_item
    from (select unnest(recduck_items, recursive := true) as recduck_item from recduck_cut)
),
recduck_session_items as (select distinct item_no from recduck_resolve_items('recduck_asked', 'recduck_stored_catalog')),
recduck_query_history as materialized (from recduck_basket_history('recduck_session_items')),
recduck_spec as materialized (
    select case
        when orders = 0 then error(recduck_no_orders_message())
        when min_orders >= 1 then 'bought-together:freshness=0,min_orders=' || min_orders
        else error('min_orders must be a whole number from 1')
    end as spec
    from (select (select count(order_id) from recduck_rows) + (select count(order_id) from recduck_pending_events) as orders)
),
recduck_contributions as materialized (from recduck_bought_together_contributions('', 'recduck_query_history', (select spec from recduck_spec))),
recduck_candidates as (from recduck_unblocked_items('recduck_catalog'))
select rank, item_id, title, score, orders, lift
from recduck_cut, recduck_rank_items('recduck_query_history', 'recduck_contributions', 'recduck_candidates', 'recduck_spec', false)
left join recduck_strongest_associations('recduck_contributions') using (item_no)
where rank <= recduck_validate_list_length(recduck_n) and not is_fill
order by rank;
comment on macro table bought_together is
    'One row is one of the n items that go best with an item, or with a list of items, in the same order.';

-- The votes read recduck_weights, which here is only the column of the target.
create macro recduck_audience(target, n, model, include_seen) as table
with recduck_inward as (
    select link.* from main.recduck_weights as link join query_table(target) as wanted on wanted.item_no = other_no
),
recduck_weights as (from recduck_hint_small_table('recduck_inward')),
recduck_priors as materialized (select own.* from main.recduck_priors as own join query_table(target) using (item_no)),
recduck_query_history as materialized (from recduck_pairs),
recduck_spec as (from recduck_resolve_spec(model, null)),
recduck_sums as (
    select user_no, item_no, sum(contribution) as total
    from recduck_fitted_contributions(model, null)
    join query_table(target) using (item_no)
    group by user_no, item_no
),
recduck_keen as (
    select user_id, total * recduck_score_multiplier(spec, trend, likes) as score
    from recduck_sums
    join recduck_unblocked_items('recduck_stored_catalog') using (item_no)
    join (select user_no, user_id from recduck_user_sizes) using (user_no)
    left join (select user_no, item_no, standing from recduck_query_history) using (user_no, item_no)
    cross join recduck_spec
    where score > 0 and (coalesce(standing, 1) = 1 or include_seen)
)
select row_number() over (order by round(score, 9) desc, user_id) as rank, user_id, score
from recduck_keen
qualify rank <= recduck_validate_list_length(n);
comment on macro table recduck_audience is 'Private. One row is one of the n users with the best score for an item.';

create macro audience(for_item, n := 10, model := 'auto', include_seen := false) as table
with recduck_target as materialized (select item_no from recduck_resolve_item(for_item))
from recduck_audience('recduck_target', n, model, include_seen)
order by rank;
comment on macro table audience is
    'One row is one of the n users likeliest to want an item, with the score that the fitted weights give them.';
