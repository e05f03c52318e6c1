create view events as
select event_id, user_id, item_id, rating, amount, rated_at, kind, order_id from recduck_events order by event_id;
comment on view events is 'One row is one row of input as it came, in file order. Times are UTC.';

create view recduck_named_pairs as
select user_id, item_id, user_no, item_no, rating, amount, rated_at, liked_at, standing
from recduck_stored_pairs
anti join recduck_numbered_pending_events using (user_no, item_no)
join recduck_user_codes using (user_no)
join recduck_item_codes using (item_no)
union all
select user_id, item_id, user_no, item_no, rating, amount, rated_at, liked_at, standing
from recduck_changed_pairs
join (select distinct user_no, item_no, user_id, item_id from recduck_numbered_pending_events) using (user_no, item_no);
comment on view recduck_named_pairs is 'Private. One row is a user-item pair, with ids as text.';

create view ratings as
select user_id, item_id, rating, amount, rated_at from recduck_named_pairs;
comment on view ratings is 'One row is a user-item pair: its latest rating and time, and its amounts added up.';

create view likes as
select user_id, item_id from recduck_named_pairs where standing = 2;
comment on view likes is
    'One row is a pair rated at or above the like threshold or, in data with no ratings, any pair not wholly returned.';

create view item_tags as
from recduck_tags;
comment on view item_tags is 'One row is a tag of an item, and how often it was applied.';

create view event_kinds as
from recduck_kinds;
comment on view event_kinds is 'One row is a kind of event that a load met, and what it means.';
