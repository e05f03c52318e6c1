-- The usual half-life is kept with the counts; any other is added up from the likes.
create macro recduck_trending_contributions(askers, history, spec) as table
with recduck_trends as (
    select item_no, trend from recduck_catalog where recduck_option(spec, 'half_life') = 7
    union all
    select item_no, sum(recduck_decay(liked_at, newest_at, half_life))
    from recduck_pairs, recduck_reference_time, (select recduck_option(spec, 'half_life') as half_life)
    where standing = 2 and half_life <> 7
    group by item_no
)
select
    user_no, item_no, trend as contribution, 'trending' as via,
    printf('its likes, each halved for every %g days of age', recduck_option(spec, 'half_life')) as label
from recduck_trends, query_table(askers);
comment on macro table recduck_trending_contributions is
    'Private. One row is an item and its likes, each halved per half-life.';
