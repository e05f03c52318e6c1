-- What the fuzzy paper's experiment needs beyond an ordinary evaluation.

create macro recduck_near_sets(anchors, measure, epsilon) as table
select neighbour.set_no, other_no as other_set_no
from recduck_genre_neighbors(anchors, measure, epsilon) as neighbour
semi join recduck_genre_sets as sets on sets.set_no = other_no;
comment on macro table recduck_near_sets is 'Private. One row is two sets of genres within epsilon of each other.';

-- Split 2. A user's training items are the largest group within epsilon of one of their items. Items near none of
-- that group are held out, and the rest are left out. The seed chooses among groups of equal size.
create macro recduck_homogeneous_split(source, near, seed) as table
with recduck_rated as materialized (
    select event_id, user_id, set_no from query_table(source) join recduck_genre_sets using (item_id)
),
recduck_own as materialized (
    select user_id, set_no, count(*) as items, min(event_id) as first_event from recduck_rated group by user_id, set_no
),
recduck_own_pairs as materialized (
    select own.user_id, own.set_no, own.first_event, other_set_no, other.items
    from recduck_own as own
    join query_table(near) as pair on pair.set_no = own.set_no
    join recduck_own as other on other.user_id = own.user_id and other.set_no = other_set_no
),
recduck_centres as (
    select user_id, set_no from recduck_own_pairs group by user_id, set_no, first_event
    qualify row_number() over (partition by user_id order by sum(items) desc, recduck_random_draw(first_event, seed)) = 1
),
recduck_group as materialized (
    select user_id, other_set_no as set_no from recduck_own_pairs semi join recduck_centres using (user_id, set_no)
),
recduck_reach as (
    select user_id, other_set_no as set_no from recduck_own_pairs semi join recduck_group using (user_id, set_no)
)
select event_id, false as is_held from recduck_rated semi join recduck_group using (user_id, set_no)
union all
select event_id, true from recduck_rated anti join recduck_reach using (user_id, set_no);
comment on macro table recduck_homogeneous_split is 'Private. One row is an event that split 2 trains on or holds out.';

create macro recduck_neighbor_hits(lists, truth, near) as table
with recduck_sets as materialized (from recduck_genre_sets),
recduck_wanted_sets as (
    select distinct user_id, other_set_no as set_no
    from query_table(truth) join recduck_sets using (item_id) join query_table(near) using (set_no)
)
select user_id, item_id
from query_table(lists) join recduck_sets using (item_id) semi join recduck_wanted_sets using (user_id, set_no)
union
select user_id, item_id from query_table(truth);
comment on macro table recduck_neighbor_hits is
    'Private. One row is a listed item that is, or is near, a held-out like.';

-- Split 3: users whose delta_c is accurate on their own training rows.
create macro recduck_accurate_users(predicted, epsilon) as table
select user_id
from query_table(predicted) as guess
join ratings as actual using (user_id, item_id)
where source = 'fuzzy-paper'
group by user_id
having round(avg(abs(distance - recduck_rating_distance(actual.rating))), 9) <= epsilon;
comment on macro table recduck_accurate_users is 'Private. One row is a user of split 3.';

-- An error of so many stars is as far as a rating that many stars below the best.
create macro recduck_distance_errors(results) as table
select
    model, answered, nmae,
    recduck_rating_distance(recduck_scale_high() - errors.mae) as mae,
    recduck_rating_distance(recduck_scale_high() - errors.rmse) as rmse
from recduck_error_summary(results) as errors;
comment on macro table recduck_distance_errors is 'Private. One row is a model''s errors, in units of distance.';
