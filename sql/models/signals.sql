-- What the blend is made of. A signal is a table T(i, j): the largest sums, over the links that join i to j, of what
-- i gives the link times what the link gives j, raised to a power. To add one, list it with its two sides: macros that
-- give (link, item_no, weight). Where the data leaves a side empty, the signal is left out. With `by_steps` the sides
-- take the timeline, and each sum is divided by recduck_signal_norm of both items' votes in it. Without, they take
-- nothing, and read only the catalogue. Those with no sides are in recduck/models/blend/signals.py.

create macro recduck_signal(name, words, power, sources := null, targets := null, by_steps := false) as struct_pack(
    name := name, words := words, power := power::double, sides := [sources, targets]::varchar[], by_steps := by_steps
);
comment on macro recduck_signal is 'Private. The description of a signal.';

create macro recduck_signals() as [
    recduck_signal('ease', 'chosen by the same people', 1),
    recduck_signal('broad', 'chosen by the same people', 1),
    recduck_signal('together', 'chosen by the same people', 0.5),
    recduck_signal('next', 'often chosen next', 0.5, by_steps := true,
        sources := 'recduck_in_step', targets := 'recduck_after_step'),
    recduck_signal('prev', 'often chosen before', 0.5, by_steps := true,
        sources := 'recduck_after_step', targets := 'recduck_in_step'),
    recduck_signal('same', 'often chosen together', 0.5, by_steps := true,
        sources := 'recduck_in_step', targets := 'recduck_in_step'),
    recduck_signal('hop', 'goes with the same items', 0.5),
    recduck_signal('alike', 'similar description', 1, sources := 'recduck_by_term', targets := 'recduck_to_term'),
    recduck_signal('genre', 'similar genres', 1, sources := 'recduck_by_genre', targets := 'recduck_to_genre'),
    recduck_signal('interest', 'looked at before', 1)
];
comment on macro recduck_signals is 'Private. The signals. Stored weights name them by position, so add at the end.';

create macro recduck_signal_label(signal_no) as
    list_transform(recduck_signals(), lambda signal: signal.words)[signal_no + 1];
comment on macro recduck_signal_label is 'Private. What `why` says of a link that owes most to a signal.';

create macro recduck_signal_norm(votes) as sqrt(votes + 2);
comment on macro recduck_signal_norm is 'Private. Divides a count at both its items. The 2 doubts the rarest.';

create macro recduck_together_user_weight(votes) as 1 / sqrt(votes);
comment on macro recduck_together_user_weight is 'Private. What a user with so many votes counts for in `together`.';

-- A user's votes with one time, or in one order, are one step. Votes with no time are the oldest.
-- A history may also say which order each item last came in, and how many times it was taken.
create macro recduck_timed_feedback(history) as table
with recduck_voted as not materialized (
    select user_no, item_no, standing, liked_at, order_id, coalesce(times, 1) as times
    from (from query_table(history) union all by name (select '' as order_id, 1 as times limit 0))
    where standing > 0
),
recduck_ends as (
    select user_no, order_id, max(liked_at) as ended_at from recduck_voted where order_id is not null group by all
)
select user_no, item_no, standing, order_id, times, coalesce(ended_at, liked_at) as step_at
from recduck_voted
left join recduck_ends using (user_no, order_id);
comment on macro table recduck_timed_feedback is 'Private. One row is a like or an interest, and the time of its step.';

create macro recduck_time_steps(history) as table
select *, dense_rank() over (partition by user_no order by step_at desc nulls last) - 1 as ago
from recduck_timed_feedback(history);
comment on macro table recduck_time_steps is 'Private. One row is a like or an interest, and how many steps ago it was.';

-- One user in `every`, and their newest 500 votes, so that no history costs its square. Steps are numbered by user,
-- the newest first. Orders with no times are steps too, though none comes after another.
create macro recduck_timeline(every) as table
with recduck_drawn as materialized (select user_no, hash(user_id) as draw from recduck_user_sizes where draw % every = 0),
recduck_sampled as (
    from recduck_pairs
    semi join recduck_drawn using (user_no)
    where recduck_newest_at() is not null or order_id is not null
),
-- These windows all share one sort.
recduck_newest_votes as materialized (
    select
        user_no, item_no, standing,
        dense_rank() over (partition by user_no order by step_at desc nulls last) as moment,
        dense_rank() over by_step as step,
        least(count(*) over by_step, 500) - rank() over by_step + 1 as step_size
    from (select *, case when step_at is null then order_id end as basket from recduck_timed_feedback('recduck_sampled'))
    join recduck_drawn using (user_no)
    window by_step as (partition by user_no order by step_at desc nulls last, basket)
    qualify row_number() over (partition by user_no order by step_at desc nulls last, basket, hash(draw, item_no)) <= 500
),
recduck_lengths as (
    select user_no, max(moment) as moments, (sum(max(step)) over (order by user_no))::bigint - max(step) as before
    from recduck_newest_votes
    group by user_no
)
select
    before + step as step_no, item_no, moments - moment as steps_before,
    recduck_feedback_weight(standing) / sqrt(step_size) as weight
from recduck_newest_votes join recduck_lengths using (user_no);
comment on macro table recduck_timeline is 'Private. One row is a vote in its step, weighed down by the step''s size.';

create macro recduck_in_step(timeline) as table
select step_no as feature, item_no, weight from query_table(timeline);
comment on macro table recduck_in_step is 'Private. One row is a step and an item in it.';

create macro recduck_after_step(timeline) as table
select step_no + gap as feature, item_no, weight * fading as weight
from query_table(timeline), (select range as gap, pow(0.6, gap - 1) as fading from range(1, 6))
where gap <= steps_before;
comment on macro table recduck_after_step is 'Private. One row is a step and an item that came 1 to 5 steps after it.';

create macro recduck_by_term() as table
select dense_rank() over (order by term) as feature, item_no, weight from recduck_item_terms;
comment on macro table recduck_by_term is 'Private. One row is a term and an item that has it.';

create macro recduck_by_genre() as table
with recduck_genre_terms as (select item_id, genre as term, weight as degree from recduck_genres)
select dense_rank() over (order by term) as feature, item_no, weight from recduck_weighted_terms('recduck_genre_terms');
comment on macro table recduck_by_genre is 'Private. One row is a genre and an item that has it.';

-- A common term would join every item to every other. So it leads only to so many: the 100 million pairs below.
create macro recduck_top_items_per_feature(side, most) as table
from query_table(side)
qualify row_number() over (partition by feature order by round(weight, 9) desc, item_no) <= greatest(20, most);
comment on macro table recduck_top_items_per_feature is 'Private. One row is a link and an item among those it weighs most in.';

create macro recduck_to_term() as table
with recduck_side as materialized (from recduck_by_term())
from recduck_top_items_per_feature('recduck_side', (select 1e8 / count(*) from recduck_side));
comment on macro table recduck_to_term is 'Private. One row is a term and an item that it leads to.';

create macro recduck_to_genre() as table
with recduck_side as materialized (from recduck_by_genre())
from recduck_top_items_per_feature('recduck_side', (select 1e8 / count(*) from recduck_side));
comment on macro table recduck_to_genre is 'Private. One row is a genre and an item that it leads to.';

create view recduck_half_lives as
from (values (0), (3), (14), (60)) as half_lives(days) where days = 0 or recduck_newest_at() is not null;
comment on view recduck_half_lives is 'Private. One row is a half-life, in days, of an item''s fame; 0 is for ever.';

-- One late order must not decide what is in season. So votes start to age only so many whole days before the clock,
-- `lull`, that enough users have voted since.
create view recduck_idle_days as
select greatest(date_sub('second', max(liked_at), recduck_newest_at()) // 86400, 0) as days
from recduck_pairs
where standing > 0 and liked_at is not null and recduck_newest_at() is not null
group by user_no;
comment on view recduck_idle_days is 'Private. One row is how long before the clock a user last voted.';

create macro recduck_decayed_feedback(standing, liked_at, lull, days) as recduck_feedback_weight(standing) * case
    when days = 0 then 1 else coalesce(recduck_decay(liked_at, recduck_newest_at() - to_days(lull), days), 0)
end;
comment on macro recduck_decayed_feedback is 'Private. What a pair gives its item''s fame at one half-life.';

-- In one pass, with a column for each of recduck_half_lives.
create macro recduck_item_sums(lull) as table
select
    item_no,
    sum(recduck_decayed_feedback(standing, liked_at, lull, 0)) as feedback_0,
    sum(recduck_decayed_feedback(standing, liked_at, lull, 3)) as feedback_3,
    sum(recduck_decayed_feedback(standing, liked_at, lull, 14)) as feedback_14,
    sum(recduck_decayed_feedback(standing, liked_at, lull, 60)) as feedback_60,
    count(case standing when 2 then 1 end) as buyer_count,
    sum(case standing when 2 then coalesce(times, 1) else 0 end)::bigint as times
from recduck_pairs
where standing > 0
group by item_no;
comment on macro table recduck_item_sums is
    'Private. One row is an item: its votes at each half-life, how many users took it, and how many times.';

-- The prior is a sum of these, and the lift, which multiplies an item's whole score, is e to another sum of them.
create macro recduck_popularity_features(aged_votes) as table
select item_no, round(asinh(4 * feedback_count / avg(feedback_count) over ()), 6) as popularity
from query_table(aged_votes)
where feedback_count > 0;
comment on macro table recduck_popularity_features is 'Private. One row is an item''s votes against the mean, at one half-life.';

-- Half of an item's stored links are its largest. Alone they would favour rare items, since a long history lifts a
-- popular one by many small links. So the other half are the largest once multiplied by this.
create macro recduck_popularity_scale(likes) as likes + 20;
comment on macro recduck_popularity_scale is 'Private. How much it matters to keep a link to an item with so many likes.';

-- A rare item's links are mostly chance. In a user's list the prior outweighs them, but a basket has no prior.
create macro recduck_shrinkage_factors(counted) as table
select item_no, feedback_count / (feedback_count + 5) as shrinkage_factor from query_table(counted);
comment on macro table recduck_shrinkage_factors is
    'Private. One row is an item, and how far a basket trusts the events that lead to it.';

-- Of the times that an item was taken, the share that were not a user's first; doubted where they are few.
create macro recduck_reorder_rates(takings) as table
select item_no, (times - buyer_count + 1) / (times + 5) as rate from query_table(takings) where buyer_count > 0;
comment on macro table recduck_reorder_rates is 'Private. One row is an item, and how apt people are to take it again.';
