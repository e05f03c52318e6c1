-- The rows that a load or a fold writes.

-- The busiest items get the lowest numbers, so that their sums share the processor's cache.
-- `counts` is (item_id, events).
create macro recduck_new_item_codes(counts) as table
select
    (select coalesce(max(item_no), -1) from recduck_item_codes)
        + row_number() over (order by sum(events) desc, item_id) as item_no,
    item_id, false as is_logged, 0 as users, 0 as likes, 0 as dislikes, 0 as trend
from (
    select item_id::varchar as item_id, events from query_table(counts)
    union all
    select item_id, 0 from (select item_id from items union all select item_id from item_genres)
)
anti join recduck_item_codes using (item_id)
group by item_id;
comment on macro table recduck_new_item_codes is 'Private. One row is a number for an item that has none yet.';

create macro recduck_new_user_codes(users) as table
select
    (select coalesce(max(user_no), -1) from recduck_user_codes) + row_number() over (order by user_id) as user_no,
    user_id
from (select user_id::varchar as user_id from query_table(users) where user_id is not null)
anti join recduck_user_codes using (user_id);
comment on macro table recduck_new_user_codes is 'Private. One row is a number for a user who has none yet.';

-- `repeated` holds the hashes of the pairs with several events, which are few. A collision only sends a lone event
-- down the merging path, which gives the same answer.
create macro recduck_build_rows(source, repeated, like_at) as table
with recduck_several as (
    from query_table(source)
    semi join query_table(repeated) on pair_hash = hash(user_id, item_id)
    where user_id is not null
)
select
    event.*,
    case when pair_hash is null and user_id is not null then recduck_feedback_type(rating, amount, meaning, like_at) end
        as standing
from query_table(source) as event
left join query_table(repeated) on pair_hash = hash(user_id, item_id)
union all by name
select * exclude (meaning) from recduck_merge_events('recduck_several', like_at);
comment on macro table recduck_build_rows is
    'Private. One row is a row of recduck_rows with ids in place of numbers, made from a table of events.';

-- An order's number settles its lines, whatever became of their times and quantities since; a return is another line.
-- Views go by their times, since a visit may come back to an item.
create macro recduck_identify_events(events) as table
select
    *,
    order_id is not null and meaning is distinct from 1 as is_settled,
    case when is_settled then sign(amount) else amount end as known_amount,
    case when not is_settled then rated_at end as known_at
from query_table(events);
comment on macro table recduck_identify_events is 'Private. One row is an event, with the amount and time that tell it apart.';

-- As multisets: a line that is stored once and comes twice is new once.
-- A timed line that was stored with no kind or order is the same line when it comes again with them.
-- Ratings with no time stand by their order, so after a new one the rest of its pair are new too.
-- `since` is the source's first time. Few stored events are as late as a day's export, and only those are read.
-- So an order number may also be used again later. A spreadsheet may have dropped the seconds.
create macro recduck_match_stored_events(source, since) as table
with recduck_contemporary as (from recduck_events where rated_at >= date_trunc('minute', since) or rated_at is null),
copies as materialized (
    select user_id, item_id, rating, known_amount, known_at, kind, order_id, count(*) as stored_copies
    from recduck_identify_events('recduck_contemporary') as recduck_events
    semi join query_table(source) as event
        on event.user_id is not distinct from recduck_events.user_id and event.item_id = recduck_events.item_id
    group by all
),
-- Only the lines of these pairs need sorting.
recduck_suspected as materialized (
    select event.*, pair.item_id is not null as is_suspect
    from query_table(source) as event
    left join (select distinct user_id, item_id from copies) as pair
        on pair.user_id is not distinct from event.user_id and pair.item_id = event.item_id
),
recduck_suspects as (select * exclude (is_suspect) from recduck_suspected where is_suspect),
lines as (
    select
        event.* exclude (is_settled, known_amount, known_at),
        case
            when exact.stored_copies is null then (event.amount, event.rated_at, null, null)
            else (event.known_amount, event.known_at, event.kind, event.order_id)
        end as details,
        coalesce(exact.stored_copies, bare.stored_copies, 0) as stored_copies
    from recduck_identify_events('recduck_suspects') as event
    left join copies as exact
        on (exact.user_id, exact.item_id, exact.rating, exact.known_amount, exact.known_at, exact.kind, exact.order_id)
            is not distinct from
            (event.user_id, event.item_id, event.rating, event.known_amount, event.known_at, event.kind, event.order_id)
    left join (from copies where kind is null and order_id is null) as bare
        on bare.user_id = event.user_id and bare.item_id = event.item_id and bare.known_at = event.rated_at
        and bare.rating is not distinct from event.rating and bare.known_amount is not distinct from event.amount
),
counted as (
    select
        * exclude (details, stored_copies),
        stored_copies < row_number() over (partition by user_id, item_id, rating, details order by rated_at, event_id)
            as is_new
    from lines
)
select
    * exclude (is_new),
    not is_new and not coalesce(
        rating is not null and amount is null and rated_at is null
        and event_id > min(event_id) filter (where is_new and rating is not null) over (partition by user_id, item_id),
        false
    ) as is_stored
from counted
union all
select * exclude (is_suspect), false from recduck_suspected where not is_suspect;
comment on macro table recduck_match_stored_events is 'Private. One row is an event of the source, and whether the store holds it.';

create macro recduck_find_ambiguous_overlap(matched) as table
with recduck_lines as (
    select * exclude (is_stored), is_stored and rated_at is null and order_id is null as is_doubtful
    from query_table(matched)
    where is_doubtful or not is_stored
),
recduck_added as materialized (
    from (from recduck_events union all by name from recduck_lines)
    semi join (from recduck_lines where is_doubtful) using (user_id, item_id)
),
recduck_skipped as (from recduck_added where is_doubtful is not true)
select user_id, item_id
from recduck_merge_events('recduck_added', recduck_like_at()) as added
join recduck_merge_events('recduck_skipped', recduck_like_at()) as skipped using (user_id, item_id)
where (added.rating, added.amount, added.standing) is distinct from (skipped.rating, skipped.amount, skipped.standing)
order by all
limit 1;
comment on macro table recduck_find_ambiguous_overlap is
    'Private. The row, if any, is a pair that depends on whether a line with no time or order is stored already.';

create macro recduck_retained_events(source) as table
with recduck_recorded as materialized (from recduck_events where recorded)
from recduck_recorded
anti join (from query_table(source) semi join recduck_recorded using (user_id, item_id)) as event
    on event.user_id = recduck_recorded.user_id
    and event.item_id = recduck_recorded.item_id
    and coalesce(event.rated_at >= recduck_recorded.rated_at, true)
    and (recduck_meaning(event.kind) is distinct from 1 or event.rating is not null or recduck_recorded.meaning = 1);
comment on macro table recduck_retained_events is
    'Private. One row is a recorded event that is later than all that the source has for its pair, mere interest aside.';

-- A join on the user alone is a lookup in an array, and leaves few rows for the slower join on both.
create macro recduck_rows_of_pairs(events) as table
with recduck_named as materialized (
    select user_no, item_no
    from query_table(events) join recduck_user_codes using (user_id) join recduck_item_codes using (item_id)
)
select recduck_rows.rowid
from recduck_rows
join (select distinct user_no from recduck_named) using (user_no)
semi join recduck_named using (user_no, item_no);
comment on macro table recduck_rows_of_pairs is 'Private. One row is the rowid of a stored row of some event''s pair.';

-- `events` is (position, user_id, item_id, rating, amount, rated_at, kind), from `rate`. An event is never older than
-- the last of its pair, which a clock in another time zone may have dated in the future. Where the pair has amounts
-- and the data has no ratings, a missing amount is 1, or a purchase after a return would count for nothing.
create macro recduck_complete_events(events) as table
with recduck_pairs_of_events as materialized (select distinct user_id, item_id from query_table(events)),
recduck_earlier_events as (
    select user_id, item_id, rated_at, amount from incoming semi join recduck_pairs_of_events using (user_id, item_id)
    union all
    select user_id, item_id, rated_at, amount
    from recduck_rows
    join (
        select user_no, item_no, user_id, item_id
        from recduck_pairs_of_events join recduck_user_codes using (user_id) join recduck_item_codes using (item_id)
    ) using (user_no, item_no)
)
select
    user_id, item_id, rating, kind, max(event.rated_at) over pair as rated_at,
    coalesce(event.amount, case when recduck_scale_low() is null and count(event.amount) over pair > 0 then 1 end)
        as amount
from (from query_table(events) union all by name select *, -1 as position from recduck_earlier_events) as event
window pair as (partition by user_id, item_id order by position)
qualify position >= 0
order by position;
comment on macro table recduck_complete_events is 'Private. One row per event, as it is inserted into incoming.';
