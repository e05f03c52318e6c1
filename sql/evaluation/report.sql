-- The figures of the report for people. `results` has each user's metrics under each model, and `lists` is
-- (user_id, rank, item_id).

-- A ratio of two means over the same users. Its interval is by the delta method, on the log scale.
create macro recduck_hit_lift(results, featured, baseline) as table
with recduck_paired as (
    select own.hit as own, other.hit as other
    from recduck_user_means(results) as own
    join recduck_user_means(results) as other using (user_id)
    where own.model = featured and other.model = baseline
),
recduck_rates as (select nullif(avg(own), 0) as own_rate, nullif(avg(other), 0) as other_rate from recduck_paired)
select
    any_value(own_rate / other_rate) as lift,
    lift / exp(recduck_margin(own / own_rate - other / other_rate)) as low,
    lift * exp(recduck_margin(own / own_rate - other / other_rate)) as high
from recduck_paired, recduck_rates;
comment on macro table recduck_hit_lift is 'Private. The one row is how many times as often a model hits as another.';

create macro recduck_user_terciles(truth) as table
select user_id, items, least(floor(3 * percent_rank() over (order by items)), 2)::integer as third
from recduck_user_codes
semi join query_table(truth) using (user_id);
comment on macro table recduck_user_terciles is
    'Private. One row is a scored user, and their third by length of history. Equal lengths share one.';

create macro recduck_hits_by_tercile(results, truth, featured, baseline) as table
select
    third, min(items) as fewest, max(items) as most, count(distinct user_id) as users,
    avg(hit) filter (where model = featured) as own, avg(hit) filter (where model = baseline) as other
from recduck_user_means(results)
join recduck_user_terciles(truth) using (user_id)
group by third
order by third;
comment on macro table recduck_hits_by_tercile is 'Private. One row is a third of the users, with two models'' hit rates.';

create macro recduck_list_diversity(lists) as table
with recduck_best_sellers as (select item_id, true as is_top from recduck_item_codes order by likes desc, item_id limit 20),
recduck_each as (
    select count(distinct genre) as genres from query_table(lists) left join recduck_genres using (item_id) group by user_id
)
select
    count(distinct item_id) as items,
    (select count(*) from recduck_stored_catalog) as catalogue,
    count(is_top) / nullif(count(*), 0) as top_share,
    (select nullif(avg(genres), 0) from recduck_each) as genres
from query_table(lists)
left join recduck_best_sellers using (item_id);
comment on macro table recduck_list_diversity is 'Private. The one row is how varied some lists are.';
