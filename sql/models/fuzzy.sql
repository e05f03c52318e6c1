-- Step 1 of the fuzzy model: a user's likes and dislikes by genre, and the relation that the max-min composes.
-- `genres` is (item_no, genre), with genres by name or by index.

create view recduck_trait_genres as
select user_id, weight, genre_index, delta
from user_traits
join (
    select trait, genre, delta from trait_affinity
    union all
    select trait, genre, delta from recduck_learned_affinity, (select count(*) as given from trait_affinity) where given = 0
) using (trait)
join recduck_genre_index using (genre);
comment on view recduck_trait_genres is 'Private. One row is a genre that one of a user''s traits points to.';

-- Interest, or a pair that is only seen, is no opinion. With no epsilon, the database's own like threshold decides.
create macro recduck_rated_feedback(history, epsilon) as table
select
    user_no,
    item_no,
    coalesce(recduck_rating_distance(rating), case standing when 2 then 0 else 1 end) as distance,
    coalesce(round(distance, 9) <= epsilon, standing = 2) as is_like,
    count(*) over (partition by user_no) as opinions
from query_table(history)
where standing in (2, -1);
comment on macro table recduck_rated_feedback is 'Private. One row is a like or a dislike, with its distance.';

-- delta_c(u, y) = (likes with genre y - dislikes with genre y) / (all likes + all dislikes)
-- A rated item x has w_U = 1 - distance, and passes the same delta_c to each of its genres. So of a genre's items,
-- only the one with the largest w_U can win the max-min.
create macro recduck_affinity(opinions, genres, negative) as table
select
    user_no,
    genre,
    count(*) filter (where is_like) as likes,
    count(*) filter (where not is_like) as dislikes,
    case when likes < dislikes then negative else (likes - dislikes) / any_value(held.opinions) end::double as delta,
    max(1 - distance) as membership
from query_table(opinions) as held
join query_table(genres) using (item_no)
group by user_no, genre;
comment on macro table recduck_affinity is
    'Private. One row is a user and a genre; a negative delta_c becomes `negative`.';

-- X is the user's rated items and their traits. Genres are by index, and those left out have delta_c = 0.
create macro recduck_item_relation(history, genres, epsilon, negative) as table
with recduck_held as (from recduck_rated_feedback(history, epsilon))
select user_no, genre, membership, delta from recduck_affinity('recduck_held', genres, negative);
comment on macro table recduck_item_relation is
    'Private. One row is a characteristic x of a user and a genre y: w_U(u, x) and delta_c(x, y).';

create macro recduck_trait_relation(askers) as table
select user_no, genre_index as genre, weight as membership, delta
from recduck_trait_genres
join query_table(askers) using (user_id);
comment on macro table recduck_trait_relation is 'Private. One row is the same, for a trait.';

-- For a harsh rater, whose dislikes outnumber their likes in every genre, the dislikes are left out.
-- With no like at all, the ratings above their own mean stand in.
create macro recduck_favorite_relation(history, genres) as table
with recduck_held as (
    from recduck_rated_feedback(history, null)
    qualify is_like or (
        not bool_or(is_like) over (partition by user_no)
        and round(distance - avg(distance) over (partition by user_no), 9) < 0
    )
),
recduck_favourites as (select * replace (true as is_like) from recduck_held)
select user_no, genre, membership, delta from recduck_affinity('recduck_favourites', genres, 0);
comment on macro table recduck_favorite_relation is
    'Private. One row is a row of recduck_item_relation, from a user''s favourites alone.';

create macro recduck_profiled_users(askers, history) as table
select query_index from query_table(askers)
where user_no in (select user_no from query_table(history)) or user_id in (select user_id from recduck_user_traits);
comment on macro table recduck_profiled_users is 'Private. One row is an asker who has any characteristic at all.';

-- A trait's delta_c, learned as a user's is: from the likes and dislikes of everyone who has it, each counted as far
-- as they have it.
create macro recduck_trait_deltas(pairs) as table
with recduck_held as materialized (
    select user_id, item_no, case standing when 2 then 1 else -1 end as opinion
    from query_table(pairs)
    join recduck_user_codes using (user_no)
    semi join recduck_user_traits using (user_id)
    where standing in (2, -1)
),
recduck_totals as (
    select trait, sum(weight * opinions) as opinions
    from (select user_id, count(*) as opinions from recduck_held group by user_id)
    join recduck_user_traits using (user_id)
    group by trait
)
select trait, genre, round(sum(weight * balance) / any_value(opinions), 12) as delta
from (select user_id, genre, sum(opinion) as balance from recduck_held join recduck_genres using (item_no) group by all)
join recduck_user_traits using (user_id)
join recduck_totals using (trait)
group by trait, genre
having sum(weight * balance) > 0;
comment on macro table recduck_trait_deltas is 'Private. One row is a trait and a genre that those who have it like.';

-- Steps 2 and 3 for someone whose only characteristics are traits, so that SQL can serve them too.
create macro recduck_trait_contributions(askers) as table
with recduck_mapped as materialized (
    select genre_index, max(least(delta, weight)) as nu
    from recduck_trait_genres
    join query_table(askers) using (user_id)
    group by genre_index
),
recduck_taste as (
    select genre, coalesce(nu, 0) / largest as nu, count(*) over () as genres
    from recduck_genre_index
    left join recduck_mapped using (genre_index)
    cross join (select max(nu) as largest from recduck_mapped)
    where largest > 0
)
select
    item_no, (1 - abs(nu - coalesce(weight, 0))) / genres as contribution, genre as via,
    printf('the user''s taste for it is %.2f; the item has %.2f', nu, coalesce(weight, 0)) as label
from (select distinct item_no from recduck_genres)
cross join recduck_taste
left join recduck_genres using (item_no, genre);
comment on macro table recduck_trait_contributions is 'Private. One row is what a genre gives an item, for a user with no events.';
