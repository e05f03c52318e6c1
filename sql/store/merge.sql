-- How the events of one user and item become one pair, and where that pair stands.
--
--      2  a like
--      1  interest: it votes weakly, and does not hide the item
--      0  only seen
--     -1  a dislike
--
-- An event's `meaning` is that of its kind, in the same code. It is null with no kind, and 0 for a kind to ignore.

create macro recduck_feedback_type(rating, amount, meaning, like_at) as
    case
        when meaning = -1 or rating < like_at then -1
        when rating >= like_at then 2
        when meaning = 1 then 1
        when amount <= 0 then 0
        when meaning = 2 or like_at is null then 2
        else 0
    end::tinyint;
comment on macro recduck_feedback_type is 'Private. Where a pair stands. like_at is null where the data has no ratings.';

create macro recduck_feedback_weight(standing) as case standing when 2 then 1 when 1 then 0.25 else 0 end::double;
comment on macro recduck_feedback_weight is 'Private. How strongly a pair votes.';

create macro recduck_distance(rating, low, high) as (high - rating) / (high - least(0, low));
comment on macro recduck_distance is 'Private. A rating as a distance from 0 (best) to 1.';

-- `source` names its pairs by ids or by numbers.
create macro recduck_merge_events(source, like_at) as table
select
    * exclude (word),
    case when word > -2 then word when amount > 0 then 2 else -1 end as meaning,
    recduck_feedback_type(rating, amount, meaning, like_at) as standing
from (
    select
        columns('^(user|item)_(id|no)$'),
        -- The latest rating by time stands, unless one with no time arrived after it.
        greatest(
            arg_max([event_id, event.rating], (event.rated_at, event_id)) filter (where is_rated and is_timed),
            max([event_id, event.rating]) filter (where is_rated and not is_timed)
        )[2] as rating,
        -- Purchases less returns. Rounded, so that 0.1 + 0.2 - 0.3 is a full return.
        round(sum(event.amount) filter (where is_firm), 9) as amount,
        max(event.rated_at) as rated_at,
        -- A later return or visit does not make a like look newer.
        coalesce(
            max(event.rated_at) filter (where is_rated),
            max(event.rated_at) filter (where is_firm and coalesce(event.amount > 0, true)),
            max(event.rated_at)
        ) as liked_at,
        -- A single event is stored as its own pair, so merging it must give the same `times` and `order_id`.
        case
            when count(*) > 1
            then count(*) filter (where coalesce(event.amount > 0, true) and coalesce(event.meaning, 2) = 2)
        end::integer as times,
        case
            when count(*) = 1 then max(event.order_id)
            else arg_max(event.order_id, (event.rated_at, event_id))
                filter (where is_firm and coalesce(event.amount > 0, true))
        end as order_id,
        -- The last word stands, and one with a time outranks one with none. Interest counts only if there is no other.
        coalesce(arg_max(event.word, (is_timed, event.rated_at, event_id)) filter (where is_firm), 1) as word
    from (
        select
            *, rating is not null as is_rated, rated_at is not null as is_timed, meaning is distinct from 1 as is_firm,
            -- A return is a dislike only if nothing is kept.
            case when meaning = -1 and amount < 0 then -2 else coalesce(meaning, 0) end as word
        from query_table(source)
    ) as event
    group by all
);
comment on macro table recduck_merge_events is 'Private. One row is a pair, merged from a table of events.';
