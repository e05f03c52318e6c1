-- From any model's votes to an ordered list, and back to the reasons. `choice` is the one row that holds the spec.

create macro recduck_score_multiplier(spec, trend, likes) as case
    when likes < recduck_option(spec, 'min_likes') then 0
    else pow(trend / (likes + 5), recduck_option(spec, 'freshness'))
end;
comment on macro recduck_score_multiplier is 'Private. The factor on an item''s score; 1 unless the spec asks for another.';

create macro recduck_fallback_model(spec) as case when spec like 'popular%' then 'popular' else recduck_filler() end;
comment on macro recduck_fallback_model is 'Private. The model that fills a short list.';

create macro recduck_is_fallback_candidate(likes, dislikes) as likes > 0 or dislikes = 0;
comment on macro recduck_is_fallback_candidate is 'Private. An item that everyone disliked fills no list.';

create macro recduck_unblocked_items(catalogue) as table
from query_table(catalogue) anti join recduck_blocked using (item_id);
comment on macro table recduck_unblocked_items is 'Private. One row is an item of a catalogue that is not blocked.';

-- Items with a positive score come first. The other candidates follow as fills.
-- A constant `max_rows` spares the sort of the whole catalogue; null keeps every candidate.
create macro recduck_rank_items(history, votes, candidates, choice, include_seen, max_rows := null) as table
with recduck_sums as (
    select item_no, sum(contribution) as total from query_table(votes) group by item_no
),
recduck_scored as (
    select
        item_no, item_id, title, likes,
        total * recduck_score_multiplier(spec, trend, likes) as model_score,
        not coalesce(model_score > 0, false) as is_fill,
        case when is_fill then recduck_fallback_model(spec) else recduck_spec_name(spec) end as source,
        case when not is_fill then model_score when source = 'trending' then trend else likes end::double as score
    from query_table(candidates)
    left join recduck_sums using (item_no)
    left join (select item_no, standing from query_table(history)) using (item_no)
    cross join query_table(choice)
    where (coalesce(standing, 1) = 1 or include_seen) and (not is_fill or recduck_is_fallback_candidate(likes, dislikes))
),
recduck_best as (from recduck_scored order by is_fill, round(score, 9) desc, likes desc, item_id limit max_rows)
select row_number() over (order by is_fill, round(score, 9) desc, likes desc, item_id) as rank, *
from query_table(case when max_rows is null then 'recduck_scored' else 'recduck_best' end);
comment on macro table recduck_rank_items is 'Private. One row is a candidate with its rank, score and source.';

create macro recduck_fallback_explanations(catalogue, recduck_spec_text) as table
select
    item_no,
    recduck_fallback_model(recduck_spec_text) as via,
    'no score from ' || recduck_spec_name(recduck_spec_text) || '; liked by ' || recduck_format_count(likes, 'user') as label,
    case recduck_fallback_model(recduck_spec_text) when 'trending' then trend else likes end::double as contribution
from query_table(catalogue);
comment on macro table recduck_fallback_explanations is 'Private. One row is what stands for the score of an item that has none.';

create macro recduck_explain_score(votes, target, catalogue, choice) as table
with recduck_subject as materialized (
    from query_table(target) join query_table(catalogue) using (item_no) cross join query_table(choice)
),
recduck_given as materialized (
    select via::varchar as via, label, words, contribution * recduck_score_multiplier(spec, trend, likes) as contribution
    from (from query_table(votes) union all by name (select '' as words limit 0))
    join recduck_subject using (item_no)
    where contribution <> 0
),
recduck_verdict as (select coalesce(sum(contribution) > 0, false) as scored from recduck_given)
select coalesce(item_id, via) as via, concat_ws(': ', coalesce(label, title, item_id, via), words) as label, contribution
from recduck_given
left join query_table(catalogue) on item_no = case when label is null then try_cast(via as bigint) end
cross join recduck_verdict
where scored
union all
select via, label, contribution
from recduck_fallback_explanations('recduck_subject', (select spec from query_table(choice))), recduck_verdict
where not scored;
comment on macro table recduck_explain_score is 'Private. One row is a part of one item''s score.';
