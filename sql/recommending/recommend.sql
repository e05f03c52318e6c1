-- Each macro reads its user or items once, in a first CTE with no FROM, so that it can be called laterally.
-- recduck_model_contributions() picks a model's votes while the query is bound, so only that model is planned. Those votes read
-- the CTEs recduck_queries, recduck_query_history and recduck_spec.

create macro recduck_rank_for_user(for_user, model, k, include_seen, new_user) as table
with recduck_queries as materialized (from recduck_resolve_user(for_user, new_user)),
recduck_query_history as materialized (from recduck_history('recduck_queries')),
recduck_spec as (from recduck_resolve_spec(model, k)),
recduck_contributions as (from recduck_model_contributions(model, k)),
recduck_candidates as (from recduck_unblocked_items(recduck_catalog_view_name(model)))
select user_id, ranked.*
from recduck_queries,
    recduck_rank_items('recduck_query_history', 'recduck_contributions', 'recduck_candidates', 'recduck_spec', include_seen) as ranked;
comment on macro table recduck_rank_for_user is 'Private. One row is a candidate for a user, ranked.';

create macro recommend(
    for_user, n := 10, model := 'auto', k := null, fill := true, include_seen := false, new_user := false
) as table
with recduck_quick as (from recduck_recommend_fitted(for_user, n, fill, include_seen, new_user)),
recduck_usual as (
    select user_id, rank, item_id, title, score, source
    from recduck_rank_for_user(for_user, model, k, include_seen, new_user), (select n as recduck_n, fill as recduck_fill)
    where rank <= recduck_validate_list_length(recduck_n) and (recduck_fill or not is_fill)
),
recduck_either as (
    from query_table(case
        when model = 'auto' and k is null and recduck_is_stored() then 'recduck_quick' else 'recduck_usual'
    end)
),
recduck_any as (from recduck_recommend_with_traits('recduck_either', for_user, n, fill))
from query_table(case when recduck_may_need_traits(model) then 'recduck_any' else 'recduck_either' end)
order by rank;
comment on macro table recommend is
    'One row is one of the n items recommended to a user. source names the model behind it.';

create macro scores(for_user, model := 'auto', k := null, include_seen := false, new_user := false) as table
with recduck_usual as (
    select user_id, rank, item_id, title, score, source
    from recduck_rank_for_user(for_user, model, k, include_seen, new_user)
    where not is_fill
),
recduck_any as (from recduck_recommend_with_traits('recduck_usual', for_user, null, false))
from query_table(case when recduck_may_need_traits(model) then 'recduck_any' else 'recduck_usual' end)
order by rank;
comment on macro table scores is
    'One row is an item that the model scores for a user: every candidate, to join and filter.';

create macro recommend_basket(basket, n := 10, model := 'auto', k := null, fill := true, include_seen := false) as table
with recduck_cut as materialized (select basket::varchar[] as recduck_items, n as recduck_n, fill as recduck_fill),
recduck_asked as materialized (select unnest(recduck_items) as recduck_item from recduck_cut),
recduck_session_items as (select distinct item_no from recduck_resolve_items('recduck_asked', 'recduck_stored_catalog')),
recduck_queries as (select -1::bigint as user_no, '' as user_id),
recduck_query_history as materialized (from recduck_basket_history('recduck_session_items')),
recduck_spec as (from recduck_resolve_spec(recduck_basket_model(model), k)),
recduck_contributions as (from recduck_model_contributions(recduck_basket_model(model), k)),
recduck_candidates as (from recduck_unblocked_items(recduck_catalog_view_name(recduck_basket_model(model))))
select null::varchar as user_id, rank, item_id, title, score, source
from recduck_cut, recduck_rank_items('recduck_query_history', 'recduck_contributions', 'recduck_candidates', 'recduck_spec', include_seen)
where rank <= recduck_validate_list_length(recduck_n) and (recduck_fill or not is_fill)
order by rank;
comment on macro table recommend_basket is
    'One row is one of the n items recommended to someone who likes a list of items.';

create macro why(for_user, for_item, model := 'auto', k := null) as table
with recduck_queries as materialized (from recduck_resolve_user(for_user, false)),
recduck_query_history as materialized (from recduck_history('recduck_queries')),
recduck_target as materialized (select item_no from recduck_resolve_item(for_item)),
recduck_spec as (from recduck_resolve_spec(model, k)),
recduck_contributions as (from recduck_model_contributions(model, k)),
recduck_usual as (
    select via, label, contribution
    from recduck_queries, recduck_explain_score('recduck_contributions', 'recduck_target', recduck_catalog_view_name(model), 'recduck_spec')
    where user_id is not null
),
recduck_any as (from recduck_explain_with_traits('recduck_usual', for_user, 'recduck_target'))
from query_table(case when recduck_may_need_traits(model) then 'recduck_any' else 'recduck_usual' end)
order by round(contribution, 9) desc, via;
comment on macro table why is
    'One row is a neighbour, or an item of the user''s own, and what it gave. They add up to the score.';
