-- The store as it stands now: the stored rows, overlaid with whatever waits in `incoming`.

-- Any client may add a user or an item, and only a load or a fit hands out numbers.
create macro recduck_number(stored, id) as coalesce(stored, -1 - (hash(id) >> 1)::bigint);
comment on macro recduck_number is 'Private. The number of a user or item: its stored one, or else a negative stand-in.';

-- The planner cannot tell that one user's rows are few, and would then hash the whole store to join them.
-- Passing them through one list makes them look like one row.
create macro recduck_hint_small_table(source) as table
select unnest(packed, max_depth := 2) from (select list(source_row) as packed from query_table(source) as source_row);
comment on macro table recduck_hint_small_table is 'Private. The rows of a small table, unchanged.';

create view recduck_numbered_pending_events as
select
    arrival.*,
    recduck_number(users.user_no, user_id) as user_no,
    recduck_number(items.item_no, item_id) as item_no
from recduck_pending_events as arrival
left join recduck_user_codes as users using (user_id)
left join recduck_item_codes as items using (item_id);
comment on view recduck_numbered_pending_events is 'Private. One row is a row of incoming, with the numbers of its user and item.';

create view recduck_stored_events as
select event_id, user_id, item_id, rating, amount, rated_at, kind, meaning, order_id, recorded
from recduck_rows
left join recduck_user_codes using (user_no)
join recduck_item_codes using (item_no)
where event_id is not null;
comment on view recduck_stored_events is 'Private. One row is a stored event, with ids as text.';

create view recduck_events as
from recduck_stored_events
union all
select *, true from recduck_pending_events;
comment on view recduck_events is 'Private. One row is an event, in no particular order.';

create view recduck_stored_pairs as
select
    user_no, item_no, rating, case when meaning is distinct from 1 then amount end as amount, rated_at,
    coalesce(liked_at, rated_at) as liked_at, standing, times, order_id
from recduck_rows
where standing is not null;
comment on view recduck_stored_pairs is 'Private. One row is a user-item pair, as of the last load or fit.';

create view recduck_changed_pairs as
with pending as materialized (from recduck_numbered_pending_events),
touched as materialized (from recduck_rows semi join pending using (user_no, item_no)),
events as (
    select event_id, user_no, item_no, rating, amount, rated_at, meaning, order_id from touched where event_id is not null
    union all
    select event_id, user_no, item_no, rating, amount, rated_at, meaning, order_id from pending
)
select merged.*, was.standing as was_standing, coalesce(was.liked_at, was.rated_at) as was_liked_at
from recduck_merge_events('events', recduck_like_at()) as merged
left join (from touched where standing is not null) as was using (user_no, item_no);
comment on view recduck_changed_pairs is 'Private. One row is a pair that incoming touches, as it is now and as it was.';

create view recduck_pairs as
from recduck_stored_pairs anti join recduck_numbered_pending_events using (user_no, item_no)
union all
select user_no, item_no, rating, amount, rated_at, liked_at, standing, times, order_id from recduck_changed_pairs;
comment on view recduck_pairs is 'Private. One row is a user-item pair, and where it stands.';

-- Co-rating asks only who has seen what, which needs no merging.
create view recduck_pending_seen_pairs as
with pending as materialized (select distinct user_no, item_no, user_id, item_id from recduck_numbered_pending_events)
from pending
anti join (from recduck_rows semi join pending using (user_no, item_no)) using (user_no, item_no);
comment on view recduck_pending_seen_pairs is 'Private. One row is a pair that is in incoming and not yet in the store.';

create view recduck_stored_seen_pairs as
select user_no, item_no from recduck_rows where standing is not null;
comment on view recduck_stored_seen_pairs is 'Private. One row is a pair that is in the store.';

create view recduck_seen_pairs as
from recduck_stored_seen_pairs
union all
select user_no, item_no from recduck_pending_seen_pairs;
comment on view recduck_seen_pairs is 'Private. One row is a user and an item that they have seen.';

create macro recduck_stored_history(recduck_user_no) as table
select user_no, item_no, rating, liked_at, standing, times, order_id
from recduck_stored_pairs
where user_no = recduck_user_no;
comment on macro table recduck_stored_history is 'Private. recduck_history, for one user with no rows in incoming.';

-- Merged from the askers' own events, so that other users' rows in incoming cost nothing.
create macro recduck_history(askers) as table
with recduck_own_events as (
    select event_id, user_no, item_no, rating, amount, rated_at, meaning, order_id
    from recduck_rows
    join query_table(askers) using (user_no)
    where event_id is not null
    union all
    select event_id, user_no, recduck_number(item_no, item_id), rating, amount, rated_at, meaning, order_id
    from recduck_pending_events
    join query_table(askers) using (user_id)
    left join recduck_item_codes using (item_id)
)
select user_no, item_no, rating, liked_at, standing, times, order_id
from recduck_merge_events('recduck_own_events', recduck_like_at());
comment on macro table recduck_history is 'Private. One row is a pair of one of the askers (user_no, user_id).';
