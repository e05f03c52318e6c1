-- Every item model is a table of weights from item to item. A history votes through it.

-- Ages run from the clock, but from at most 10 half-lives after the user's own last like. That scales all of
-- a dormant user's scores alike, and keeps them from rounding to nothing.
create macro recduck_query_vectors(history, spec) as table
select
    user_no,
    item_no,
    recduck_feedback_weight(standing) * case when half_life > 0 then coalesce(
        recduck_decay(
            liked_at,
            least(
                newest_at,
                max(coalesce(liked_at, newest_at)) over (partition by user_no)
                    + to_seconds(least(10 * half_life, 1e5) * 86400)
            ),
            half_life
        ),
        1
    ) else 1 end as feedback_weight
from query_table(history), recduck_reference_time, (select recduck_option(spec, 'half_life') as half_life)
where standing > 0;
comment on macro table recduck_query_vectors is
    'Private. One row is a like or an interest, weighed by its age if the spec has a half_life.';

create macro recduck_undecayed_query_vectors(history, spec) as table
select user_no, item_no, recduck_feedback_weight(standing) as feedback_weight from query_table(history) where standing > 0;
comment on macro table recduck_undecayed_query_vectors is 'Private. recduck_query_vectors with no half_life, and far quicker to plan.';

create macro recduck_weight_contributions(ballots, weights) as table
select user_no, other_no as item_no, feedback_weight * weight as contribution, item_no as via, null::varchar as label
from query_table(weights)
join recduck_hint_small_table(ballots) using (item_no);
comment on macro table recduck_weight_contributions is
    'Private. One row is what a liked item gives another, by a table of weights.';
