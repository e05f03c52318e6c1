-- The prediction macros read `asked` (user_id, item_id, baseline) and `rated` (user_id, item_id, rating, residual),
-- and give (user_id, item_id, rating) for the pairs that they can answer. There, ids are numbers in the order of
-- the text ids, which makes the large joins quick and leaves ties as they are.

-- baseline(u, i) = mean + item bias + user bias, the biases damped by 10 and 15.
create macro recduck_item_biases(known, mean) as table
select
    item_no, item_id, (row_number() over (order by item_id))::int as place, coalesce(bias, 0) as bias
from recduck_stored_catalog
left join (select item_no, sum(rating - mean) / (10 + count(*)) as bias from query_table(known) group by item_no)
    using (item_no);
comment on macro table recduck_item_biases is 'Private. One row is an item, its place by id, and its bias.';

create macro recduck_user_biases(known, item_biases, mean) as table
select user_no, user_id, (row_number() over (order by user_id))::int as place, coalesce(own.bias, 0) as bias
from recduck_users
left join (
    select user_no, sum(rating - mean - item.bias) / (15 + count(*)) as bias
    from query_table(known)
    join query_table(item_biases) as item using (item_no)
    group by user_no
) as own using (user_no);
comment on macro table recduck_user_biases is 'Private. One row is a user, their place by id, and their bias.';

create macro recduck_residuals(known, user_biases, item_biases, mean) as table
select users.place as user_id, items.place as item_id, rating, rating - (mean + items.bias + users.bias) as residual
from query_table(known)
join query_table(user_biases) as users using (user_no)
join query_table(item_biases) as items using (item_no);
comment on macro table recduck_residuals is 'Private. One row is a rating, and how far it lies above the baseline.';

create macro recduck_baseline(pairs, user_biases, item_biases, mean) as table
select
    pair.*, users.place as user_index, items.place as item_index,
    mean + coalesce(items.bias, 0) + coalesce(users.bias, 0) as baseline
from query_table(pairs) as pair
left join query_table(user_biases) as users using (user_id)
left join query_table(item_biases) as items using (item_id);
comment on macro table recduck_baseline is 'Private. One row is a pair of text ids with its baseline estimate.';

create view recduck_known_ratings as
select user_no, item_no, rating from recduck_pairs where rating is not null;
comment on view recduck_known_ratings is 'Private. One row is a pair that has a rating.';

create macro recduck_co_ratings(asked, rated) as table
select own.user_id, other.user_id as other_id, own.rating as x, other.rating as y
from query_table(rated) as other
join (from query_table(rated) semi join query_table(asked) using (user_id)) as own on own.item_id = other.item_id
where own.user_id <> other.user_id;
comment on macro table recduck_co_ratings is
    'Private. One row is an item that an asked-for user and another both rated.';
