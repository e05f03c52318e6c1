-- Reorder a whole list before it is cut. A list is (rank, item_id, score, is_fill), with any other columns.

create view recduck_item_values as
select recduck_id as item_id, lower(name) as name, value
from (select item_id as recduck_id, columns(*)::varchar from items)
unpivot (value for name in (columns(* exclude (recduck_id))))
union
select item_id, 'genre', genre from item_genres where weight > 0;
comment on view recduck_item_values is 'Private. One row is the value of an item in one column, or one of its genres.';

-- `max_per` is a list such as ['brand=2', 'genre=3']. An item with no value is in no group.
create macro recduck_group_limits(max_per) as table
with recduck_limits as (
    select
        lower(trim(regexp_extract(rule, '(.*)=', 1))) as name,
        case
            when regexp_full_match(rule, '.+= *0*[1-9][0-9]{0,8} *') then regexp_extract(rule, '[^=]*$')::integer
            else error('cannot read max_per ''' || rule || '''; write it as COLUMN=N, such as genre=2')
        end as max_count
    from (select unnest([max_per], recursive := true)::varchar as rule)
    where rule is not null
)
select
    case when item_id is null then error('no item has a ''' || name || '''; give max_per a column of items, or genre')
        else item_id end as item_id,
    name, value, max_count
from (select name, min(max_count) as max_count from recduck_limits group by name)
left join recduck_item_values using (name);
comment on macro table recduck_group_limits is 'Private. One row is an item in a group, of which a list may hold `max_count`.';

create macro recduck_validate_boost(item_id, factor) as case
    when factor is null then 1
    when factor > 0 and factor <= 1e100 then factor
    else error(format(
        'a boost must be a number above 0, and is {} for item {}; write it as: case when price < 5 then 2 else 1 end',
        factor, item_id
    ))
end::double;
comment on macro recduck_validate_boost is 'Private. An item''s boost, checked. Null is 1.';

-- `factors` is (item_id, factor). It also breaks ties, so that it moves a fill that scores 0.
create macro recduck_apply_boost(list, factors) as table
select * exclude (recduck_by) replace (
    row_number() over (order by is_fill, round(score * recduck_by, 9) desc, recduck_by desc, rank) as rank,
    score * recduck_by as score
)
from (
    select listed.*, coalesce(given.factor, 1) as recduck_by
    from query_table(list) as listed
    left join query_table(factors) as given using (item_id)
);
comment on macro table recduck_apply_boost is 'Private. One row is a row of a list, with its score multiplied.';

-- Items are picked one by one. Each pick multiplies every other item's score by 1 - variety * their similarity, and a
-- full group admits no more. The best that is left comes next, and a fill only when nothing else is left.
create macro recduck_rerank(list, n, max_per, variety) as table
with recursive recduck_pool as materialized (from query_table(list)),
recduck_members as materialized (from recduck_group_limits(max_per)),
recduck_described as materialized (
    select item_id, term, weight from recduck_item_terms
    where case when variety between 0 and 1 then variety > 0 else error('variety must be a number from 0 to 1') end
),
recduck_picks(picked, picked_id, picked_score) as (
    select []::varchar[], null::varchar, null::double
    union all
    select list_append(picked, best.item_id), best.item_id, best.score
    from (
        with recduck_above as (select unnest(picked) as item_id from recduck_picks),
        recduck_full as (
            select name, value from recduck_members join recduck_above using (item_id)
            group by name, value
            having count(*) >= min(max_count)
        ),
        recduck_closed as (
            select item_id, true as is_closed from recduck_above
            union
            select item_id, true from recduck_members join recduck_full using (name, value)
        ),
        recduck_repeats as (
            select other.item_id, sum(own.weight * other.weight) as similarity
            from recduck_described as own
            join recduck_above using (item_id)
            join recduck_described as other on other.term = own.term
            group by own.item_id, other.item_id
        ),
        recduck_shares as (
            select item_id, product(greatest(1 - variety * similarity, 0)) as share from recduck_repeats group by item_id
        )
        select min({
            'is_fill': is_fill, 'key': -round(score * coalesce(share, 1), 9), 'rank': rank,
            'item_id': item_id, 'score': score * coalesce(share, 1)
        }) as best
        from (select is_fill, rank, item_id, score from recduck_pool)
        left join recduck_shares using (item_id)
        left join recduck_closed using (item_id)
        where is_closed is null
    ), recduck_picks
    where best is not null and len(picked) < recduck_validate_list_length(n)
)
select listed.* replace (len(picked) as rank, picked_score as score)
from recduck_pool as listed
join recduck_picks on picked_id = item_id;
comment on macro table recduck_rerank is 'Private. One row is one of the first n of a list, under caps and variety.';

create macro shaped(list, n := 10, max_per := null, variety := 0, boost := '1') as table
with recduck_sourced as (from query_table(list) union all by name (select '' as source limit 0)),
recduck_tiers as (
    select rank, coalesce(source <> first(source) over (order by rank), false) as is_fill from recduck_sourced
),
recduck_whole as (from query_table(list) join recduck_tiers using (rank)),
recduck_factors as (
    select item_id, recduck_validate_boost(item_id, given) as factor
    from query('select item_id, (' || boost || ') * 1::double as given from main.items')
    join recduck_whole using (item_id)
),
recduck_lifted as (from recduck_apply_boost('recduck_whole', 'recduck_factors'))
select * exclude (is_fill) from recduck_rerank('recduck_lifted', n, max_per, variety) order by rank;
comment on macro table shaped is
    'One row is one of the first n of a list, named as a table or CTE, after a boost, caps and variety.';
