-- The commonest request, a user's top n by the fitted weights, with little to plan and run. It gives what
-- recduck_rank_items does, but reads titles for n items only, and the whole catalogue only if the list is short.

create macro recduck_recommend_fitted(for_user, n, fill, include_seen, new_user) as table
with recduck_queries as materialized (from recduck_resolve_user(for_user, new_user)),
recduck_query_history as materialized (from recduck_history('recduck_queries')),
recduck_spec as (select recduck_auto() as spec),
recduck_scored as materialized (
    select row_number() over (order by round(score, 9) desc, likes desc, item_id) as rank, item_no, item_id, score
    from (
        select item_no, item_id, likes, total * recduck_score_multiplier(recduck_auto(), trend, likes) as score
        from (
            select item_no, sum(contribution) as total
            from (
                select item_no, contribution from recduck_model_contributions('auto', null)
                union all
                select item_no, '-infinity'::double from recduck_query_history where standing <> 1 and not include_seen
            )
            group by item_no
            having total > 0
        )
        join recduck_item_codes using (item_no)
    )
    left join recduck_blocked as blocked using (item_id)
    where score > 0 and blocked.item_id is null
    qualify rank <= recduck_validate_list_length(n)
),
recduck_if_short as (
    select listing.*
    from recduck_item_mentions as listing, (select count(*) as recduck_neighbors from recduck_scored)
    where recduck_neighbors < n and fill
),
recduck_list as (
    select rank, item_id, any_value(title) as title, score, recduck_spec_name(recduck_auto()) as source
    from recduck_scored
    left join recduck_titles using (item_id)
    group by rank, item_id, score
    union all
    select
        (select count(*) from recduck_scored) + row_number() over (order by round(score, 9) desc, likes desc, item_id),
        item_id, title, score, recduck_filler()
    from (
        select *, case recduck_filler() when 'trending' then trend else likes end::double as score
        from recduck_build_catalog('recduck_if_short')
    )
    left join (
        select item_no from recduck_scored
        union all
        select item_no from recduck_query_history where standing <> 1 and not include_seen
    ) as taken using (item_no)
    left join recduck_blocked as blocked using (item_id)
    where taken.item_no is null and blocked.item_id is null and recduck_is_fallback_candidate(likes, dislikes)
)
select user_id, recduck_list.* from recduck_list, recduck_queries where rank <= recduck_validate_list_length(n);
comment on macro table recduck_recommend_fitted is 'Private. One row is a row of recommend, by the fitted weights.';
