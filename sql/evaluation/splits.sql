-- Each macro gives the event_id of the rows to hold out. Events are split before they are merged into pairs.
-- These and the metrics are installed only in the scratch database of an evaluation.

create macro recduck_random_draw(event_id, seed) as hash(xor(hash(event_id), hash(seed::bigint)));
comment on macro recduck_random_draw is 'Private. A seeded draw for an event, which depends on nothing that the event says.';

create macro recduck_shuffled(source, seed) as table
select
    event_id,
    hash(user_id) as user_key,
    row_number() over (partition by user_key order by recduck_random_draw(event_id, seed)) as place,
    count(*) over (partition by user_key) as user_events
from query_table(source);
comment on macro table recduck_shuffled is 'Private. One row is an event, and its place among its user''s, shuffled.';

create macro recduck_random_split(source, seed, share) as table
select event_id from recduck_shuffled(source, seed) where place <= least(round(user_events * share), user_events - 1);
comment on macro table recduck_random_split is 'Private. One row is an event in a random share of its user''s.';

-- Each user starts at a fold of their own, so that users with few events do not all fall in the first folds.
create macro recduck_fold_split(source, seed, fold, folds) as table
select event_id from recduck_shuffled(source, seed) where (place + (user_key % folds)::bigint) % folds = fold;
comment on macro table recduck_fold_split is 'Private. One row is an event of one fold.';

create macro recduck_time_split(source, cutoff) as table
select event_id from query_table(source) where rated_at >= cutoff;
comment on macro table recduck_time_split is 'Private. One row is an event at or after the cut.';

create macro recduck_cutoff(source, share) as table
select quantile_disc(rated_at, 1 - share) as cutoff from query_table(source);
comment on macro table recduck_cutoff is 'Private. The one row is the time from which a share of the events is newest.';

-- Exports are often sorted by item, so equal times are ordered by the draw and not by position.
create macro recduck_last_split(source, seed) as table
select arg_max(event_id, (rated_at, recduck_random_draw(event_id, seed))) as event_id
from query_table(source)
where rated_at is not null
group by user_id
having count(*) > 1;
comment on macro table recduck_last_split is 'Private. One row is the last event of a user who has several.';

create macro recduck_step_split(source) as table
with recduck_timed_feedback as (
    select
        event_id, user_id,
        case when order_id is null then rated_at else max(rated_at) over (partition by user_id, order_id) end as step_at
    from query_table(source)
)
select event_id from recduck_timed_feedback
qualify step_at = max(step_at) over (partition by user_id) and step_at > min(step_at) over (partition by user_id);
comment on macro table recduck_step_split is 'Private. One row is an event of the last step of a user who has several.';

-- What `fit` searches on: one user in `every`, and no more of a history than can be squared quickly.
create macro recduck_sample_events(source, every) as table
with recduck_sampled as materialized (from query_table(source) where user_id is not null and hash(user_id) % every = 0),
recduck_surplus as (
    select event_id from recduck_sampled
    semi join (select user_id from recduck_sampled group by user_id having count(*) > 3000) using (user_id)
    qualify row_number() over (partition by user_id order by rated_at desc nulls last, hash(event_id)) > 3000
)
from recduck_sampled anti join recduck_surplus using (event_id);
comment on macro table recduck_sample_events is 'Private. One row is an event that the search of `fit` reads.';

create macro recduck_rare_items(source, most) as table
select item_id
from (
    select item_id, 1 as events from query_table(source)
    union all
    select item_id, 0 from (select item_id from items union select item_id from item_genres)
)
group by item_id
order by sum(events) desc, hash(item_id)
offset most;
comment on macro table recduck_rare_items is 'Private. One row is an item that is not among the so many busiest.';

create macro recduck_test_pairs(held, repeated, like_at) as table
select user_id, item_id, rating, standing = 2 as liked
from recduck_build_rows(held, repeated, like_at)
where standing is not null;
comment on macro table recduck_test_pairs is 'Private. One row is a held-out pair, merged as the store would merge it.';

create macro recduck_relevant_items(held_pairs, training, include_seen) as table
select user_id, item_id
from (from query_table(held_pairs) where liked)
anti join (from query_table(training) where meaning is distinct from 1 and not include_seen) using (user_id, item_id)
semi join query_table(training) using (user_id);
comment on macro table recduck_relevant_items is
    'Private. One row is a hit to be had: a held-out like of a user with training rows.';
