-- Users and items with their counts: the stored ones, corrected for `incoming`, so that no request counts every row.

create view recduck_item_mentions as
select item_id, item_no, null as title, is_logged as is_listed, users, likes, dislikes, trend from recduck_item_codes
union all
select item_id, null, title, true, 0, 0, 0, 0
from (
    select item_id, title from items
    union all
    select item_id, null from item_genres
    union all
    select item_id, null from incoming
);
comment on view recduck_item_mentions is 'Private. One row is a place where an item''s id stands.';

create macro recduck_build_catalog(listings) as table
select
    recduck_number(max(listing.item_no), item_id) as item_no, item_id, any_value(title) as title,
    max(users) as users, max(likes) as likes, max(dislikes) as dislikes, max(trend) as trend
from query_table(listings) as listing
group by item_id
having bool_or(is_listed);
comment on macro table recduck_build_catalog is 'Private. One row is an item among some rows of recduck_item_mentions.';

-- Correcting the counts means looking up every row of incoming in the store. Fitted weights are served without that.
create view recduck_stored_catalog as
from recduck_build_catalog('recduck_item_mentions');
comment on view recduck_stored_catalog is
    'Private. One row is an item that is rated or listed, counted at the last load or fit.';

create view recduck_catalog as
with changes as (
    select
        item_no,
        count(*) filter (where was_standing is null) as users,
        count(*) filter (where standing = 2) - count(*) filter (where was_standing = 2) as likes,
        count(*) filter (where standing = -1) - count(*) filter (where was_standing = -1) as dislikes,
        sum(
            recduck_trend(case when standing = 2 then liked_at end, newest_at)
            - recduck_trend(case when was_standing = 2 then was_liked_at end, newest_at)
        ) as trend
    from recduck_changed_pairs, recduck_reference_time
    group by item_no
),
totals as (
    select
        item_no, item_id, title,
        item.users + coalesce(changes.users, 0) as users,
        item.likes + coalesce(changes.likes, 0) as likes,
        item.dislikes + coalesce(changes.dislikes, 0) as dislikes,
        item.trend * recduck_trend(recduck_newest_at(), newest_at) + coalesce(changes.trend, 0) as trend
    from recduck_stored_catalog as item
    left join changes using (item_no)
    cross join recduck_reference_time
)
select * replace (case when likes > 0 and trend > 0 then trend else 0 end as trend) from totals;
comment on view recduck_catalog is 'Private. One row is an item that is rated or listed, with its counts.';

create view recduck_item_sizes as
select item_no, any_value(item_id) as item_id, sum(users)::bigint as users
from (
    select item_no, item_id, users from recduck_item_codes where users > 0
    union all
    select item_no, item_id, 1 from recduck_pending_seen_pairs
)
group by item_no;
comment on view recduck_item_sizes is 'Private. One row is a rated item, and how many users have seen it.';

create view recduck_user_sizes as
select user_no, any_value(user_id) as user_id, sum(items)::bigint as items
from (
    select user_no, user_id, items from recduck_user_codes
    union all
    select user_no, user_id, 1 from recduck_pending_seen_pairs
)
group by user_no;
comment on view recduck_user_sizes is 'Private. One row is a user with events, and how many items they have seen.';

create view recduck_users as
select recduck_number(user_no, user_id) as user_no, user_id, coalesce(items, 0) as items
from recduck_user_sizes
full join (select distinct user_id from user_traits) using (user_id);
comment on view recduck_users is
    'Private. One row is a user with events or traits, and how many items they have seen.';

create view recduck_genres as
select recduck_number(item_no, item_id) as item_no, item_id, genre, weight
from (select item_id, genre, max(weight) as weight from item_genres where weight > 0 group by all)
left join recduck_item_codes using (item_id);
comment on view recduck_genres is 'Private. One row is a genre that an item has to some degree.';

create view recduck_genre_index as
select genre, row_number() over (order by genre) - 1 as genre_index from item_genres group by genre;
comment on view recduck_genre_index is 'Private. One row is a genre of the catalogue, numbered from 0.';

create view recduck_titles as
select item_id, title from items;
comment on view recduck_titles is 'Private. One row is a row of items, under a name that no caller shadows.';

create view recduck_item_genres as
select item_id, genre, weight from item_genres where weight > 0;
comment on view recduck_item_genres is 'Private. One row is a row of item_genres, under a name that no caller shadows.';

create view recduck_blocked as
select item_id from blocked_items;
comment on view recduck_blocked is 'Private. One row is a row of blocked_items, under a name that no caller shadows.';

create view recduck_user_traits as
select user_id, trait, weight from user_traits;
comment on view recduck_user_traits is 'Private. One row is a row of user_traits, under a name that no caller shadows.';
