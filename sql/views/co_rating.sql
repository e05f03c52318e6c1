-- Who rated what with whom, from the views and macros that the neighbourhood models read.
-- Filter these views by a constant id: only that reaches the rows before they are paired.

create view item_users as
select item_id, list(user_id order by user_id) as users, count(*) as user_count
from recduck_seen_pairs
join recduck_item_sizes using (item_no)
join recduck_user_sizes using (user_no)
group by item_id;
comment on view item_users is 'One row is an item and the users who have seen it: the inverted table.';

create view iif_weights as
select item_id, weight from recduck_iif_item_weights;
comment on view iif_weights is 'One row is an item and its inverse item frequency, 1 / ln(1 + its users).';

create view recduck_user_overlaps as
with own as (
    select user_no, user_id, items as size, item_no, weight
    from recduck_seen_pairs
    join recduck_user_sizes using (user_no)
    join recduck_iif_item_weights using (item_no)
)
from recduck_co_rated('own');
comment on view recduck_user_overlaps is 'Private. One row is two users who share an item, weighed as user-iif does.';

create view co_rated as
select user_id, other_id, co_count, shared as iif_sum from recduck_user_overlaps;
comment on view co_rated is
    'One row is two users who share an item: how many they share, and those items'' IIF weights added up.';

create view user_similarity as
select
    user_id, other_id,
    recduck_cosine(co_count, size, other_size, 0) as cosine, recduck_cosine(shared, size, other_size, 0) as iif
from recduck_user_overlaps;
comment on view user_similarity is 'One row is two users who share an item, with their cosine and its IIF variant.';

create view item_similarity as
with own as (
    select item_no, item_id, users as size, user_no, weight
    from recduck_seen_pairs
    join recduck_item_sizes using (item_no)
    join recduck_iuf_user_weights using (user_no)
)
select
    item_id, other_id,
    recduck_cosine(co_count, size, other_size, 0) as cosine, recduck_cosine(shared, size, other_size, 0) as iuf
from recduck_co_seen('own');
comment on view item_similarity is 'One row is two items that share a user, with their cosine and its IUF variant.';
