create macro recduck_popular_contributions(askers, history, spec) as table
select
    user_no, item_no, likes::double as contribution,
    'popular' as via, 'liked by ' || recduck_format_count(likes, 'user') as label
from recduck_catalog, query_table(askers);
comment on macro table recduck_popular_contributions is 'Private. One row is an item and its number of likes.';
