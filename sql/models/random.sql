-- From MD5, which is the same in every DuckDB release; hash() is not.
create macro recduck_random_key(spec, id) as
    1 + ('0x' || left(md5(recduck_option(spec, 'seed')::bigint || ':' || id), 7))::bigint;
comment on macro recduck_random_key is 'Private. A number from 1 to 2^28, fixed by the seed and an id.';

-- Everyone with no history gets the same draws.
create macro recduck_random_contributions(askers, history, spec) as table
with recduck_user_keys as materialized (
    select user_no, recduck_random_key(spec, 'user ' || case when has_history then user_id else '' end) as user_key
    from query_table(askers)
    left join (select distinct user_no, true as has_history from query_table(history)) using (user_no)
),
recduck_item_keys as materialized (
    select item_no, recduck_random_key(spec, item_id) as item_key from recduck_stored_catalog
)
select
    user_no, item_no, user_key * item_key % 999999937 / 999999937 as contribution,
    'random' as via, 'drawn at random' as label
from recduck_item_keys, recduck_user_keys;
comment on macro table recduck_random_contributions is 'Private. One row is an item and a draw between 0 and 1 for a user.';
