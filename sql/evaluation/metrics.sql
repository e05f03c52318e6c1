-- `lists` is (user_id, rank, item_id), `truth` and `hits` are (user_id, item_id), and n is the length asked for.
-- Normally the hits are the truth; a looser rule for a hit gives more of them.

create macro recduck_user_metrics(lists, truth, hits, n) as table
with recduck_neighbors as (
    select user_id, rank, row_number() over (partition by user_id order by rank) as hits_so_far
    from query_table(lists)
    semi join query_table(hits) using (user_id, item_id)
    where rank <= n
),
recduck_sums as (
    select user_id, count(*) as found, sum(1 / log2(rank + 1)) as gain, sum(hits_so_far / rank) as precisions
    from recduck_neighbors
    group by user_id
),
recduck_baseline_pairs as (select user_id, count(*) as relevant from query_table(truth) group by user_id),
recduck_ideals as (
    select place as best, sum(1 / log2(place + 1)) over (order by place) as ideal_gain
    from (select unnest(range(1, least(n, max(greatest(relevant, found))) + 1)) as place
        from recduck_baseline_pairs left join recduck_sums using (user_id))
)
select
    user_id,
    relevant,
    coalesce(found, 0) as hits,
    coalesce(found, 0) / n as precision,
    coalesce(found, 0) / relevant as recall,
    coalesce(gain, 0) / ideal_gain as ndcg,
    coalesce(precisions, 0) / best as average_precision
from recduck_baseline_pairs
left join recduck_sums using (user_id)
join recduck_ideals on best = least(n, greatest(relevant, found));
comment on macro table recduck_user_metrics is 'Private. One row is one user''s metrics.';

create macro recduck_list_metrics(lists) as table
select
    count(distinct item_id) filter (where users > 0)
        / (select count(*) from recduck_item_codes where users > 0) as coverage,
    avg(ln(1 + users)) as popularity
from query_table(lists)
join recduck_item_codes using (item_id);
comment on macro table recduck_list_metrics is 'Private. The one row is how wide and how popular all the lists are.';

-- A user's folds are averaged first: they share most of their training rows, and are not separate evidence.
create macro recduck_user_means(results) as table
select
    model, user_id, sum(hits) as hits, sum(relevant) as relevant, avg(precision) as precision, avg(recall) as recall,
    avg(ndcg) as ndcg, avg(average_precision) as average_precision, avg((result.hits > 0)::int) as hit
from query_table(results) as result
group by model, user_id;
comment on macro table recduck_user_means is 'Private. One row is a user under a model, over all folds.';

create macro recduck_margin(value) as 1.96 * stddev_samp(value) / sqrt(count(value));
comment on macro recduck_margin is 'Private. An aggregate: half the width of the 95% interval of a mean.';

create macro recduck_summary(results, list_results) as table
with recduck_accuracy as (
    select
        model, count(*) as users, avg(precision) as precision, avg(recall) as recall,
        sum(hits) / sum(relevant) as pooled_recall, avg(ndcg) as ndcg, avg(average_precision) as map,
        avg(hit) as hit_rate, recduck_margin(means.ndcg) as margin
    from recduck_user_means(results) as means
    group by model
),
recduck_list_diversity as (
    select model, avg(coverage) as coverage, avg(popularity) as popularity from query_table(list_results) group by model
)
select
    * exclude (margin),
    case when margin is not null then greatest(ndcg - margin, 0) end as ndcg_low,
    case when margin is not null then least(ndcg + margin, 1) end as ndcg_high
from recduck_accuracy
join recduck_list_diversity using (model);
comment on macro table recduck_summary is 'Private. One row is a model''s metrics over all users.';

-- Paired by user, which tells models apart far sooner than their two intervals would.
create macro recduck_paired_difference(scored, leader) as table
select other.model, avg(best.score - other.score) as lead, recduck_margin(best.score - other.score) as margin
from query_table(scored) as other
join query_table(scored) as best on best.user_id = other.user_id and best.model = leader
where other.model <> leader
group by other.model;
comment on macro table recduck_paired_difference is 'Private. One row is how far a leader is ahead of a model, with the 95% margin.';

create macro recduck_user_errors(predicted, held_pairs, model_name) as table
select
    user_id,
    count(*) as rows,
    count(*) filter (where source = model_name) as answered,
    avg(abs(guess.rating - held.rating)) as mae,
    sqrt(avg(pow(guess.rating - held.rating, 2))) as rmse
from query_table(predicted) as guess
join query_table(held_pairs) as held using (user_id, item_id)
group by user_id;
comment on macro table recduck_user_errors is 'Private. One row is one user''s prediction errors.';

create macro recduck_error_summary(results) as table
select
    model,
    sum(result.rows)::bigint as rows,
    sum(result.answered) / sum(result.rows) as answered,
    sum(result.mae * result.rows) / sum(result.rows) as mae,
    sum(result.mae * result.rows) / sum(result.rows) / nullif(recduck_scale_high() - recduck_scale_low(), 0) as nmae,
    sqrt(sum(result.rmse * result.rmse * result.rows) / sum(result.rows)) as rmse
from query_table(results) as result
group by model;
comment on macro table recduck_error_summary is 'Private. One row is a model''s errors over all held-out ratings.';
