-- The blend as it is served. With w the ballots below, and W the columns of recduck_weights:
--
--     score(u, j) = sum over u's items i and the ways h of w_h(u, i) * W_h(i, j)  +  own(u, j)  +  prior(j)
--
-- signals.sql says what W is made of.

create macro recduck_recency(ago) as case when ago < 12 then pow(0.7, ago) else 0 end;
comment on macro recduck_recency is 'Private. What a vote counts for in `recent`, so many steps ago.';

create macro recduck_dislike_weight() as 0.1::double;
comment on macro recduck_dislike_weight is 'Private. How strongly a dislike votes against what goes with it.';

-- `overall`, `recent` and `latest` weigh the whole history, its last 12 steps, and its last step. Each is divided by
-- the root of its sum, unless that is under 1. `weight` knows nothing of the season and is never negative, so a basket
-- votes through it alone. A dislike votes `against`, an item's strongest few links, so it raises nothing.
create macro recduck_blend_query_vectors(history) as table
with recduck_strengths as (
    select
        user_no, item_no,
        recduck_feedback_weight(standing) as overall,
        overall * recduck_recency(ago) as recent,
        case when ago = 0 then overall else 0 end as latest,
        case when standing = 2 then times else 0 end as times,
        ago,
        0 as against
    from recduck_time_steps(history)
    union all
    select user_no, item_no, 0, 0, 0, 0, 0, recduck_dislike_weight() from query_table(history) where standing = -1
),
recduck_sizes as (
    select
        user_no,
        (user_no = -1)::int as is_basket,
        sqrt(greatest(sum(overall), 1)) as overall_size,
        sqrt(greatest(sum(recent), 1)) as recent_size,
        sqrt(greatest(sum(latest), 1)) as latest_size,
        sqrt(greatest(max(ago) + 1, max(times))) as own_size
    from recduck_strengths
    group by user_no
)
select
    user_no, item_no,
    is_basket * cast_.overall / overall_size as weight,
    -cast_.against / overall_size as against,
    (1 - is_basket) * cast_.overall / overall_size as overall,
    (1 - is_basket) * cast_.recent / recent_size as recent,
    (1 - is_basket) * cast_.latest / latest_size as latest,
    (1 - is_basket) * times / own_size as own
from recduck_strengths as cast_
join recduck_sizes using (user_no);
comment on macro table recduck_blend_query_vectors is 'Private. One row is an item of a history, weighed in each way.';

create view recduck_blend_labels as
select
    'chosen before' as own_words,
    'prior' as prior_via,
    case when recduck_newest_at() is null then 'popular with everyone' else 'popular now' end as prior_words;
comment on view recduck_blend_labels is 'Private. The one row is what `why` calls the parts that no other item gives.';

-- Someone who has liked nothing gets no prior: the fills say the same, and are named for what they are.
create macro recduck_blend_contributions(history) as table
with recduck_weighed as (from recduck_blend_query_vectors(history)),
recduck_query_vector as materialized (from recduck_hint_small_table('recduck_weighed'))
select
    user_no, other_no as item_no,
    ballot.weight * link.weight + ballot.overall * link.overall + ballot.recent * link.recent
        + ballot.latest * link.latest + ballot.against * link.against as contribution,
    link.item_no::varchar as via, null::varchar as label, recduck_signal_label(signal_no) as words
from recduck_weights as link
join recduck_query_vector as ballot using (item_no)
union all
select user_no, item_no, ballot.own * item.own, item_no::varchar, null, own_words
from recduck_priors as item
join recduck_query_vector as ballot using (item_no)
cross join recduck_blend_labels
union all
select user_no, item_no, prior, prior_via, prior_words, null
from recduck_priors, (select distinct user_no from recduck_query_vector where overall > 0), recduck_blend_labels
where prior > 0;
comment on macro table recduck_blend_contributions is 'Private. One row is a part of an item''s score in the stored blend.';

-- Whichever model's weights are stored, an item that is loaded after the fit is linked, both ways, to the 20 items most
-- like it. A perfect likeness counts as much as a typical item's best link.
create macro recduck_post_fit_weights(late) as table
with recduck_vectors as materialized (select item_no, term as feature, weight from recduck_item_terms),
recduck_own as materialized (from recduck_vectors semi join query_table(late) using (item_no)),
recduck_nearest as materialized (
    select own.item_no, other.item_no as other_no, sum(own.weight * other.weight) as likeness
    from recduck_own as own
    join recduck_top_items_per_feature('recduck_vectors', (select 2e7 / count(*) from recduck_own)) as other using (feature)
    where other.item_no <> own.item_no
    group by own.item_no, other.item_no
    qualify row_number() over (partition by own.item_no order by round(likeness, 9) desc, other.item_no) <= 20
),
recduck_both_ways as (
    select item_no, other_no, max(likeness) as likeness
    from (from recduck_nearest union all select other_no, item_no, likeness from recduck_nearest)
    group by item_no, other_no
),
recduck_best as (
    select max(weight) as weight, max(overall) as overall, max(recent) as recent, max(latest) as latest
    from recduck_weights
    group by item_no
),
recduck_strong as (
    select
        greatest(median(weight), 0.001) as weight, greatest(median(overall), 0.001) as overall,
        greatest(median(recent), 0) as recent, greatest(median(latest), 0) as latest
    from recduck_best
)
select
    item_no, other_no,
    likeness * weight as weight, likeness * overall as overall, likeness * recent as recent, likeness * latest as latest,
    likeness * recduck_strong.weight as against,
    list_position(list_transform(recduck_signals(), lambda signal: signal.name), 'alike') - 1 as signal_no
from (from recduck_both_ways anti join recduck_weights using (item_no, other_no)), recduck_strong;
comment on macro table recduck_post_fit_weights is 'Private. One row is a row of recduck_weights for one of some new items.';

create view recduck_post_fit_items as
select item_no from recduck_item_codes
anti join (select item_no from recduck_weights) using (item_no)
semi join recduck_terms using (item_id)
where item_no >= (select value::bigint from settings where key = 'fitted_items');
comment on view recduck_post_fit_items is 'Private. One row is a described item that came after the fit, and has no link yet.';
