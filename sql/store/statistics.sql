-- The counts that are stored with each user and item.

-- Where next to no order has a user, each line of an order counts as a user's like would.
-- Two plain passes are far quicker than one with a `case` for each sum.
create macro recduck_count_item_feedback(source) as table
with recduck_guests as (
    select item_no, rated_at, recduck_feedback_type(rating, amount, meaning, recduck_like_at()) as verdict
    from query_table(source)
    where recduck_orders_alone() and user_no is null
),
recduck_verdicts as (
    select item_no, standing as verdict, count(*) as lines, count(standing) as users
    from query_table(source) group by all
    union all
    select item_no, verdict, count(*), 0 from recduck_guests group by all
),
recduck_trends as (
    select item_no, sum(recduck_trend(liked_at, recduck_newest_at())) as trend
    from (
        select item_no, coalesce(liked_at, rated_at) as liked_at from query_table(source) where standing = 2
        union all
        select item_no, rated_at from recduck_guests where verdict = 2
    )
    group by item_no
)
select item_no, users, likes, dislikes, coalesce(trend, 0) as trend
from (
    select
        item_no, sum(users)::bigint as users, sum(lines * (verdict is not distinct from 2)::int)::bigint as likes,
        sum(lines * (verdict is not distinct from -1)::int)::bigint as dislikes
    from recduck_verdicts
    group by item_no
)
left join recduck_trends using (item_no);
comment on macro table recduck_count_item_feedback is 'Private. One row is an item, counted in some rows of recduck_rows.';

create macro recduck_count_user_items(source) as table
select user_no, count(*) as items from query_table(source) where standing is not null group by user_no;
comment on macro table recduck_count_user_items is 'Private. One row is a user, counted in some rows of recduck_rows.';

create view recduck_item_totals as
select
    item_no, item_id, counts.item_no is not null as is_logged,
    coalesce(counts.users, 0) as users, coalesce(counts.likes, 0) as likes,
    coalesce(counts.dislikes, 0) as dislikes, coalesce(counts.trend, 0) as trend
from recduck_item_codes
left join recduck_count_item_feedback('recduck_rows') as counts using (item_no)
order by item_no;
comment on view recduck_item_totals is 'Private. One row is an item, counted afresh from the stored rows.';

create view recduck_user_totals as
select user_no, user_id, counts.items
from recduck_user_codes
join recduck_count_user_items('recduck_rows') as counts using (user_no)
order by user_no;
comment on view recduck_user_totals is 'Private. One row is a user, counted afresh from the stored rows.';

-- Each user fades as their last like does. After half a year, that leaves under 1e-7 of them.
create view recduck_activity as
select (select count(*) from recduck_user_codes) as users, sum(recduck_trend(liked_at, recduck_newest_at())) as recent
from (
    select max(liked_at) as liked_at
    from recduck_stored_pairs
    where standing = 2 and rated_at > recduck_newest_at() - interval 183 days
    group by user_no
);
comment on view recduck_activity is 'Private. The one row is how many users there are, and how many of late.';

create macro recduck_min_active_users(users) as least(50, users / 4);
comment on macro recduck_min_active_users is 'Private. On how many, of so many users, a trend must rest.';

create macro recduck_choose_fallback_model(users, recent) as
    case when recduck_newest_at() is not null and recent >= recduck_min_active_users(users) then 'trending' else 'popular' end;
comment on macro recduck_choose_fallback_model is 'Private. The model that should fill short lists.';

create view recduck_stored_times as
select rated_at from recduck_rows where event_id is not null;
comment on view recduck_stored_times is 'Private. One row is the time of a stored event.';

-- The clock of reference_time.sql, where it can be told without reading every time: no stored event is beyond the clock, its
-- stretch has over `enough` events, and the new ones start no other. Or else no event has a time.
create macro recduck_advance_reference_time(events, enough) as table
select greatest(recduck_newest_at(), max(rated_at)) as newest_at
from query_table(events)
having case
    when recduck_newest_at() is null then max(rated_at) is null
    else newest_at <= recduck_max_continuous_time(recduck_newest_at())
        and not exists (from recduck_stored_times where rated_at > recduck_newest_at())
        and exists (from recduck_stored_times where recduck_max_continuous_time(rated_at) >= recduck_newest_at() offset enough)
end;
comment on macro table recduck_advance_reference_time is 'Private. The row, if any, is the clock once some more events are stored.';
