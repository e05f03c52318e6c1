-- baseline(u, i) + sum of s(i, j) * residual(u, j) / (sum of s(i, j) + damping), over u's k items most similar to i.
-- s is the cosine of co-rated residuals, times (n - 1) / (n - 1 + 100) for n co-raters. Only a positive s counts.
create macro recduck_item_knn(asked, rated, spec) as table
with recduck_raters as (from query_table(rated) semi join query_table(asked) using (item_id)),
recduck_own as materialized (from query_table(rated) semi join query_table(asked) using (user_id)),
recduck_rank_neighbors as (
    select
        target.item_id,
        other.item_id as other_id,
        sum(target.residual * other.residual)
            / nullif(round(sqrt(sum(target.residual * target.residual) * sum(other.residual * other.residual)), 12), 0)
            * (count(*) - 1) / (count(*) - 1 + 100) as similarity
    from (from query_table(rated) semi join recduck_own using (item_id)) as other
    join recduck_raters as target on target.user_id = other.user_id
    where target.item_id <> other.item_id
    group by target.item_id, other.item_id
    having round(similarity, 9) > 0
),
recduck_nearest as (
    select pair.user_id, pair.item_id, pair.baseline, similarity, own.residual
    from query_table(asked) as pair
    join recduck_own as own on own.user_id = pair.user_id
    join recduck_rank_neighbors as near on near.item_id = pair.item_id and near.other_id = own.item_id
    qualify row_number() over (partition by pair.user_id, pair.item_id order by round(similarity, 9) desc, other_id)
        <= recduck_option(spec, 'k')
)
select
    user_id, item_id,
    any_value(baseline) + sum(similarity * residual) / (sum(similarity) + recduck_option(spec, 'damping')) as rating
from recduck_nearest
group by user_id, item_id;
comment on macro table recduck_item_knn is 'Private. One row is a pair that item-knn can answer.';
