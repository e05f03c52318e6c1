-- Step 1 of the fuzzy model, for everyone.

create macro genre_affinity_at(epsilon) as table
with recduck_given as (select epsilon::double as recduck_epsilon),
recduck_by_id as (select * replace (user_id as user_no) from recduck_named_pairs), -- so a filter on the id gets through
recduck_held as (from recduck_rated_feedback('recduck_by_id', (select recduck_epsilon from recduck_given)))
select user_no as user_id, genre, likes, dislikes, delta from recduck_affinity('recduck_held', 'recduck_genres', 0.0001);
comment on macro table genre_affinity_at is
    'One row is a row of genre_affinity, where a like is a rating within the distance epsilon of the best.';

create view genre_affinity as
from genre_affinity_at(null);
comment on view genre_affinity is
    'One row is a user and a genre they have rated: their likes and dislikes in it, and delta_c (0.0001 if negative).';
