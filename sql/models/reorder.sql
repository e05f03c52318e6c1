-- What a user will buy again: the share of their recent orders that held an item, times how readily it is reordered.
-- Without orders, a user's events with one time are one purchase. Without times too, each event is its own.

create macro recduck_purchases(events) as table
select distinct user_no, item_no, purchase, max(rated_at) over (partition by user_no, purchase) as bought_at
from (
    select
        user_no, item_no, rated_at,
        hash(order_id, case when order_id is null then coalesce(epoch_us(rated_at), event_id) end) as purchase
    from query_table(events)
    where event_id is not null and user_no is not null and coalesce(amount > 0, true) and coalesce(meaning, 2) = 2
);
comment on macro table recduck_purchases is 'Private. One row is an item in one purchase of a user.';

create macro recduck_buyers(of_items) as table
select item_no, count(*) as times
from recduck_rows
join (select distinct item_no from query_table(of_items)) using (item_no)
where event_id is not null and user_no is not null and coalesce(amount > 0, true) and coalesce(meaning, 2) = 2
group by item_no, user_no;
comment on macro table recduck_buyers is 'Private. One row is one of some items, and how many times a buyer took it.';

-- The rates are as of the last load or fit, and an item with few buyers is taken to be reordered by one in five.
create macro recduck_reorder_contributions(askers, history, spec) as table
with recduck_kept as materialized (select user_no, item_no from query_table(history) where standing = 2),
recduck_their_events as (
    select event_id, user_no, item_no, amount, rated_at, meaning, order_id
    from recduck_rows
    join query_table(askers) using (user_no)
    union all
    select event_id, user_no, item_no, amount, rated_at, meaning, order_id
    from recduck_numbered_pending_events
    join query_table(askers) using (user_no)
),
recduck_aged as materialized (
    select *, pow(0.85, dense_rank() over (partition by user_no order by bought_at desc nulls last) - 1) as recency
    from recduck_purchases('recduck_their_events')
),
recduck_habits as (select user_no, item_no, count(*) as times, sum(recency) as habit from recduck_aged group by all),
recduck_spans as (
    select user_no, count(*) as purchases, sum(recency) as span
    from (select distinct user_no, purchase, recency from recduck_aged)
    group by user_no
),
recduck_rates as (
    select item_no, (count(*) filter (where times > 1) + 1) / (count(*) + 5) as rate
    from recduck_buyers('recduck_kept')
    group by item_no
)
select
    user_no, item_no, habit / span * sqrt(coalesce(rate, 0.2)) as contribution, 'reorder' as via,
    format('in {} of their {}', times, recduck_format_count(purchases, 'order')) as label
from recduck_habits
join recduck_kept using (user_no, item_no)
join recduck_spans using (user_no)
left join recduck_rates using (item_no);
comment on macro table recduck_reorder_contributions is 'Private. One row is an item that a user has bought, and their habit of it.';
