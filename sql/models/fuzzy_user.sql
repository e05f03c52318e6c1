-- A user is a fuzzy set over items, with membership 1 - distance. Two users are compared by Hamming distance:
-- over the catalogue, where an unrated item has membership 0, or over the items that both rated.
create macro recduck_user_distances(asked, rated, spec) as table
with recduck_members as materialized (
    select user_id, item_id, 1 - recduck_rating_distance(rating) as rating from query_table(rated)
),
recduck_sizes as materialized (select user_id, sum(rating) as size from recduck_members group by user_id),
recduck_seed_co_counts as (
    select user_id, other_id, sum(least(x, y)) as common, avg(abs(x - y)) as mean_gap
    from recduck_co_ratings(asked, 'recduck_members')
    group by user_id, other_id
)
select
    own.user_id,
    other.user_id as other_id,
    case
        when contains(spec, 'over=co-rated') then mean_gap
        else (own.size + other.size - 2 * coalesce(common, 0)) / catalogue
    end as distance
from (from recduck_sizes semi join query_table(asked) using (user_id)) as own
join recduck_sizes as other on other.user_id <> own.user_id
left join recduck_seed_co_counts as shared on shared.user_id = own.user_id and shared.other_id = other.user_id
cross join (select count(*) as catalogue from recduck_stored_catalog);
comment on macro table recduck_user_distances is
    'Private. One row is an asked-for user, another, and their Hamming distance.';

-- The mean over the raters of i within epsilon / 2 of u, so that any two of them are within epsilon of each other.
create macro recduck_fuzzy_user(asked, rated, spec) as table
select pair.user_id, pair.item_id, avg(rater.rating) as rating
from query_table(asked) as pair
join query_table(rated) as rater on rater.item_id = pair.item_id
join recduck_user_distances(asked, rated, spec) as near on near.user_id = pair.user_id and near.other_id = rater.user_id
where round(distance, 9) <= recduck_option(spec, 'epsilon') / 2
group by pair.user_id, pair.item_id;
comment on macro table recduck_fuzzy_user is 'Private. One row is a pair that fuzzy-user can answer.';
