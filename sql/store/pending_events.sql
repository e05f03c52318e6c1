create view recduck_pending_events as
from (
    select
        recduck_next_event_id() + rowid as event_id,
        user_id, item_id, rating, amount, rated_at, lower(kind) as kind, recduck_meaning(kind) as meaning, order_id
    from incoming
)
where meaning is distinct from 0;
comment on view recduck_pending_events is 'Private. One row is a row of incoming that counts, numbered after every stored event.';
