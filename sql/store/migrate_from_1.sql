-- Copy the data of format 1 into the current tables. The tables of format 1 have been renamed to recduck_old_*.

insert into recduck_user_codes by name
select row_number() over (order by user_id) - 1 as user_no, user_id, items from recduck_old_stored_users order by 1;

-- The fitted weights can name an item whose last user has since been forgotten.
insert into recduck_item_codes by name
select
    row_number() over (order by users desc, item_id) - 1 as item_no, item_id, users is not null as is_logged,
    coalesce(users, 0) as users, coalesce(likes, 0) as likes, coalesce(dislikes, 0) as dislikes,
    coalesce(trend, 0) as trend
from recduck_old_stored_items
full join (select distinct unnest([item_id, other_id]) as item_id from recduck_old_weights) using (item_id)
left join (
    select item_id, count(*) as dislikes from recduck_old_rows
    where is_pair and not liked and rating is not null
    group by all
) using (item_id)
order by 1;

insert into recduck_rows by name
select
    event_id, user_no, item_no, rating, amount, rated_at, false as recorded, liked_at,
    case when not is_pair then null when liked then 2 when rating is null then 0 else -1 end as standing
from recduck_old_rows
join recduck_user_codes using (user_id)
join recduck_item_codes using (item_id)
order by user_no;

insert into recduck_weights by name
select item.item_no, other.item_no as other_no, weight
from recduck_old_weights as weights
join recduck_item_codes as item on item.item_id = weights.item_id
join recduck_item_codes as other on other.item_id = weights.other_id
order by 1;
