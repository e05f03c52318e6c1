-- For a user with traits and no events, auto means fuzzy. Only a database with traits plans any of this.

create macro recduck_may_need_traits(model) as model = 'auto' and recduck_has_traits();
comment on macro recduck_may_need_traits is 'Private. Whether a request may be one that traits answer.';

create macro recduck_has_only_traits(id) as table
select max(recduck_id) as recduck_user, coalesce(not bool_or(recduck_is_event), false) as by_traits
from recduck_user_mentions
where recduck_id = id::varchar;
comment on macro table recduck_has_only_traits is 'Private. The one row is whether a user is known by traits alone.';

-- `usual` is the list that anyone else would get, with the columns of recommend.
create macro recduck_recommend_with_traits(usual, for_user, n, fill) as table
with recduck_subject as materialized (from recduck_has_only_traits(for_user)),
recduck_traited as materialized (select recduck_user as user_id from recduck_subject where by_traits),
recduck_tasted as (from recduck_trait_contributions('recduck_traited')),
recduck_nothing as (select 0::bigint as item_no, 0 as standing limit 0),
recduck_listed as (from recduck_unblocked_items('recduck_catalog')),
recduck_fuzzy as (select recduck_trait_model() as spec)
select listing.* from query_table(usual) as listing, recduck_subject where not by_traits
union all
select user_id, rank, item_id, title, score, source
from recduck_traited, recduck_rank_items('recduck_nothing', 'recduck_tasted', 'recduck_listed', 'recduck_fuzzy', false),
    (select n as recduck_n, fill as recduck_fill)
where rank <= coalesce(recduck_n, rank) and (recduck_fill or not is_fill);
comment on macro table recduck_recommend_with_traits is 'Private. One row is a row of a list, by traits if they are all there is.';

create macro recduck_explain_with_traits(usual, for_user, target) as table
with recduck_whom as materialized (from recduck_has_only_traits(for_user)),
recduck_traited as materialized (select recduck_user as user_id from recduck_whom where by_traits),
recduck_tasted as (from recduck_trait_contributions('recduck_traited')),
recduck_fuzzy as (select recduck_trait_model() as spec)
select reason.* from query_table(usual) as reason, recduck_whom where not by_traits
union all
select via, label, contribution
from recduck_traited, recduck_explain_score('recduck_tasted', target, 'recduck_catalog', 'recduck_fuzzy');
comment on macro table recduck_explain_with_traits is 'Private. One row is a row of why, by traits if they are all there is.';
