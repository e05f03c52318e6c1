-- u's mean + the weighted mean deviation from their own means of the k raters of i most similar to u.
create macro recduck_user_pearson(asked, rated, spec) as table
with recduck_means as materialized (select user_id, avg(rating) as mean from query_table(rated) group by user_id),
recduck_rank_neighbors as (
    select user_id, other_id, corr(x, y) as similarity
    from recduck_co_ratings(asked, rated)
    group by user_id, other_id
    having min(x) < max(x) and min(y) < max(y) and round(similarity, 9) > recduck_option(spec, 'min_similarity')
),
recduck_nearest as (
    select pair.user_id, pair.item_id, similarity, rater.rating - means.mean as deviation
    from query_table(asked) as pair
    join query_table(rated) as rater on rater.item_id = pair.item_id
    join recduck_rank_neighbors as near on near.user_id = pair.user_id and near.other_id = rater.user_id
    join recduck_means as means on means.user_id = rater.user_id
    qualify row_number() over (partition by pair.user_id, pair.item_id order by round(similarity, 9) desc, other_id)
        <= recduck_option(spec, 'k')
)
select user_id, item_id, any_value(mean) + sum(similarity * deviation) / sum(similarity) as rating
from recduck_nearest
join recduck_means using (user_id)
group by user_id, item_id;
comment on macro table recduck_user_pearson is 'Private. One row is a pair that user-pearson can answer.';
