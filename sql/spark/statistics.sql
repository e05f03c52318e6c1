-- The statistics of all events that are needed before any partition can be stored. Each partition computes its own, and
-- Spark merges the rows with equal `topic` and `key`: the sum of `events`, the minimum `low` and the maximum `high`.

-- `ratings` has the columns (rating, rating_bucket, events, first_id). Only the minimum and maximum of a bucket matter,
-- so its other ratings are counted with the maximum. `source_rows` includes the rows that are skipped.
create temp macro recduck_partition_statistics(staged, ratings, source_rows, row_bits) as table
select 'item' as topic, item_id as key, count(*) as events, null::bigint as low, null::bigint as high
from query_table(staged)
group by item_id
union all
select 'day', day::varchar, events, epoch_us(first_at), epoch_us(last_at) from recduck_count_events_by_day(staged)
union all
select 'rating', bucket_bound::varchar, sum(events)::bigint, min(first_id) filter (where rating = bucket_bound), null
from (
    select *, case when rating = min(rating) over bucket then rating else max(rating) over bucket end as bucket_bound
    from query_table(ratings)
    window bucket as (partition by rating_bucket)
)
group by bucket_bound
union all
select 'partition', (event_id >> row_bits)::varchar as source_partition, count(*), null, null
from query_table(source_rows)
group by source_partition;

create temp macro recduck_global_items(merged) as table
select key as item_id, events from query_table(merged) where topic = 'item';

create temp macro recduck_global_days(merged) as table
select events, make_timestamp(low) as first_at, make_timestamp(high) as last_at
from query_table(merged)
where topic = 'day';

create temp macro recduck_global_ratings(merged) as table
select low as event_id, key::double as rating, key as raw_rating, events
from query_table(merged)
where topic = 'rating';

-- One row per partition of the source DataFrame: `row_offset` is the number of rows in the partitions before it.
create temp macro recduck_global_row_offsets(merged) as table
select key::bigint as source_partition, (sum(events) over (order by source_partition) - events)::bigint as row_offset
from query_table(merged)
where topic = 'partition';
