-- A handle reads these after a write, to find which of its cached values are still valid. See recduck/store/cache.py.

-- Every write to the stored events changes the setting `revision`, and every fit changes `fit_id`.
create view recduck_checksums as
select
    (select sum(hash(key, value)) from settings where key <> 'inbox_mark') as stored,
    (select hash(sum(hash(key, value)), (select count(*) from recduck_weights)) from settings where key like 'fit%')
        as weights,
    (
        select sum(row_hash) from (
            select hash(1, recduck_item) as row_hash from items as recduck_item
            union all
            select hash(2, item_id, genre, weight) from item_genres
            union all
            select hash(3, item_id, tag, weight) from recduck_tags
            union all
            select hash(4, item_id) from blocked_items
            union all
            select hash(5, user_id, trait, weight) from user_traits
            union all
            select hash(6, trait, genre, delta) from trait_affinity
            union all
            select hash(7, item_no, item_id, is_logged) from recduck_item_codes
            union all
            select distinct hash(8, item_id)
            from incoming anti join (from recduck_item_codes where is_logged) using (item_id)
        )
    ) as catalog,
    (select sum(hash(event)) from incoming as event) as pending,
    (select sum(hash(event)) from incoming as event where order_id is not null) as pending_orders;
comment on view recduck_checksums is 'Private. One row: a checksum for each part of the database.';
