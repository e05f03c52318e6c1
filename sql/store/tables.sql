-- Everything that holds data. Changing a table here means a new format version and a migration.

create table settings (key varchar not null, value varchar);
comment on table settings is
    'One row is a setting, such as the format version, the scale or the like threshold. Written by recduck.';

create table blocked_items (item_id varchar not null);
comment on table blocked_items is 'One row is an item that is never recommended.';

create table items (item_id varchar not null, title varchar);
comment on table items is 'One row is an item of the catalogue, with the other columns of the item file.';

create table item_genres (
    item_id varchar not null,
    genre varchar not null,
    weight double not null default 1 check (weight between 0 and 1)
);
comment on table item_genres is 'One row is how far an item belongs to a genre, from 0 to 1.';

create table user_traits (
    user_id varchar not null,
    trait varchar not null,
    weight double not null default 1 check (weight between 0 and 1)
);
comment on table user_traits is 'One row is how far a user has a trait, from 0 to 1.';

create table trait_affinity (
    trait varchar not null,
    genre varchar not null,
    delta double not null check (delta between 0 and 1)
);
comment on table trait_affinity is 'One row is how strongly a trait goes with a genre, from 0 to 1.';

create table recduck_learned_affinity (trait varchar, genre varchar, delta double);
comment on table recduck_learned_affinity is
    'Private. One row is a row of trait_affinity as the ratings suggest it. They count while that table is empty.';

create table recduck_tags (item_id varchar not null, tag varchar not null, weight double not null default 1);
comment on table recduck_tags is 'Private. One row is a tag of an item, and how often it was applied.';

create table recduck_kinds (kind varchar not null, meaning varchar not null);
comment on table recduck_kinds is 'Private. One row is a kind of event that a load met, and what it means.';

-- Users and items are numbered from 0, and keep their numbers until a load replaces the events.
-- The counts are as of the last load or fit.
create table recduck_user_codes (user_no bigint, user_id varchar, items bigint);
comment on table recduck_user_codes is 'Private. One row is a user: their number, their id, and how many items they saw.';

create table recduck_item_codes (
    item_no bigint, item_id varchar, is_logged boolean, users bigint, likes bigint, dislikes bigint, trend double
);
comment on table recduck_item_codes is
    'Private. One row is an item: its number, its id, whether any event names it, and its counts.';

-- Most pairs have one event, and one row then serves as both. Sorted by user, so that a history is one short read.
-- A primary key would make the file many times larger; the write path keeps pairs unique instead.
-- `meaning` and `standing` are coded as in merge.sql. A line of an order may have no user, and then makes no pair.
-- Writing nulls took a quarter of a load. So a column is the constant null until it gets its first value; then it is
-- dropped and added again as an ordinary one. Name the columns: their order varies.
create table recduck_rows (
    event_id bigint,
    user_no bigint,
    item_no bigint,
    rated_at timestamp,
    recorded boolean, -- it came through `incoming`, so no export holds it
    standing tinyint,
    rating double as (null),
    amount double as (null),
    kind varchar as (null),
    meaning tinyint as (null),
    order_id varchar as (null),
    liked_at timestamp as (null),
    times integer as (null) -- how many of a pair's events took the item; null with one event
);
comment on table recduck_rows is
    'Private. One row is an event (it has an event_id), the present state of a pair (it has a standing), or both.';

-- Only the blend fills the columns after `weight`, and recduck_priors: see models/blend.sql.
create table recduck_weights (
    item_no bigint, other_no bigint, weight double, overall double, recent double, latest double, against double,
    signal_no tinyint
);
comment on table recduck_weights is 'Private. One row is what a like of one item gives to another in the fitted model.';

create table recduck_priors (item_no bigint, prior double, own double);
comment on table recduck_priors is 'Private. One row is what the fitted model gives an item by itself, and for being taken before.';
