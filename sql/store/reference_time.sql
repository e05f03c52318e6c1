-- The time that ages are measured from.
--
-- Times fall into stretches, which gaps of over 90 days keep apart. The clock is the end of the last stretch that
-- holds more than the square root of all the events. So one mistyped year, or one rating made today in an old archive,
-- does not make every other like ancient: it counts as new, and moves nothing.

create macro recduck_max_continuous_time(newest_at) as newest_at + interval 90 days;
comment on macro recduck_max_continuous_time is 'Private. A time beyond this starts another stretch.';

create macro recduck_count_events_by_day(source) as table
select rated_at::date as day, count(*) as events, min(rated_at) as first_at, max(rated_at) as last_at
from query_table(source)
group by day;
comment on macro table recduck_count_events_by_day is 'Private. One row is the events of a day, or those with no time.';

create macro recduck_find_reference_time(days) as table
with recduck_days as materialized (from query_table(days)),
recduck_starts as (
    select *, coalesce(first_at > recduck_max_continuous_time(lag(last_at) over (order by first_at)), false) as is_start
    from recduck_days
    where first_at is not null
),
recduck_stretches as (
    select sum(events) as events, max(last_at) as last_at
    from (select *, sum(is_start::int) over (order by first_at) as stretch from recduck_starts)
    group by stretch
),
recduck_whole as (
    select sum(events) as total, min(first_at) as oldest_at, count(*) = count(first_at) as all_timed from recduck_days
)
select nullif(last_at, oldest_at) as newest_at
from recduck_stretches, recduck_whole
where events > sqrt(total) or all_timed
order by events > sqrt(total) desc, last_at desc
limit 1;
comment on macro table recduck_find_reference_time is 'Private. The one row is the clock of some days; none or null with no times.';

create view recduck_reference_time as
select greatest(recduck_newest_at(), max(rated_at)) as newest_at
from recduck_pending_events
where rated_at <= recduck_max_continuous_time(recduck_newest_at());
comment on view recduck_reference_time is 'Private. The one row is the stored clock, moved on by incoming.';

create macro recduck_decay(liked_at, clock, half_life) as exp(
    (epoch_us(liked_at) - epoch_us(case when liked_at > clock then liked_at else clock end)) / 864e8 / half_life * ln(2)
);
comment on macro recduck_decay is 'Private. 0.5 ^ (age in days / half_life); null where a time is missing.';

create macro recduck_trend(liked_at, clock) as coalesce(recduck_decay(liked_at, clock, 7), 0);
comment on macro recduck_trend is 'Private. What one like adds to its item''s trend, which has a half-life of 7 days.';
