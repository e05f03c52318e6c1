-- From what a caller typed to rows of the store. An id that is not there is an error that names it.
-- Arguments arrive in a one-row table, under column names that no caller's column can capture.

create view recduck_user_mentions as
select user_id as recduck_id, user_no as recduck_no, true as recduck_is_event from recduck_user_codes
union all
select user_id, null, true from incoming
union all
select user_id, null, false from user_traits;
comment on view recduck_user_mentions is 'Private. One row is a place where a user''s id stands.';

create macro recduck_resolve_user(id, new_user) as table
select
    recduck_number(stored, recduck_user) as user_no,
    case
        when mentions > 0 or recduck_may_be_new then recduck_user
        else error(concat('unknown user ''', recduck_user, '''; check the id, or pass new_user := true for a newcomer'))
    end as user_id
from (select id::varchar as recduck_user, new_user as recduck_may_be_new),
    (select max(recduck_no) as stored, count(*) as mentions from (from recduck_user_mentions where recduck_id = id::varchar));
comment on macro table recduck_resolve_user is 'Private. The one row is the asked-for user, if they exist.';

create macro recduck_describe_user(id) as table
select
    max(recduck_no) as stored_user_no,
    coalesce(bool_or(recduck_is_event), false) as has_events,
    coalesce(not bool_and(recduck_is_event), false) as has_traits,
    coalesce(bool_or(recduck_is_event and recduck_no is null), false) as has_pending_events
from recduck_user_mentions
where recduck_id = id;
comment on macro table recduck_describe_user is 'Private. The one row is what is known of a constant user id.';

create macro recduck_strip_year(title) as regexp_replace(title, ' *\([0-9]{4}\)$', '');
comment on macro recduck_strip_year is 'Private. A title without its closing year.';

create macro recduck_normalize_text(text) as
    regexp_replace(strip_accents(lower(text)), concat('[', recduck_non_letters(), ']'), '', 'g');
comment on macro recduck_normalize_text is 'Private. Text without case, accents, spaces or punctuation.';

create macro recduck_normalize_title(title) as
    nullif(recduck_normalize_text(regexp_replace(lower(title), '^(?:the|an?) |, (?:the|an?)( \(|$)', '\1', 'g')), '');
comment on macro recduck_normalize_title is 'Private. One spelling for "The Spider-Man" and "Spiderman, The".';

-- The best kind of match wins: the id, the title, then the title in any case, without its year, or as bare letters.
create macro recduck_match_level(title, form, text) as
    case when title = text then 1 when lower(title) = lower(text) then 2 when lower(form) = lower(text) then 3 else 4 end;
comment on macro recduck_match_level is 'Private. How well a title matches some text; `form` is the title without its year.';

create macro recduck_require_single_match(matches, item_no, text, candidates) as case matches
    when 1 then item_no
    when 0 then error(concat('unknown item ''', text, '''; find its id with `recduck search`'))
    else error(concat('''', text, ''' is ambiguous; give one of these ids: ', candidates))
end;
comment on macro recduck_require_single_match is 'Private. The one item that some text means, or an error.';

-- For one item, with no join to plan. Titles are read only if the text is no id.
create macro recduck_resolve_item(text) as table
with recduck_by_id as materialized (
    select recduck_number(max(item_no), recduck_item) as item_no, recduck_item, bool_or(is_listed) as is_known
    from (select text::varchar as recduck_item)
    left join recduck_item_mentions on item_id = recduck_item
    group by recduck_item
),
recduck_by_title as (
    select item_id, title, recduck_match_level(title, form, recduck_item) as closeness
    from (select *, recduck_strip_year(title) as form from recduck_titles, (from recduck_by_id where is_known is not true))
    where recduck_normalize_title(recduck_item) in (recduck_normalize_title(title), recduck_normalize_title(form))
    qualify closeness = min(closeness) over ()
)
select item_no, recduck_item as item_id from recduck_by_id where is_known
union all
select recduck_require_single_match(matches, recduck_number(item_no, item_id), recduck_item, candidates), item_id
from (
    select count(distinct item_id) as matches, min(item_id) as item_id, string_agg(item_id || ' (' || title || ')', ', ') as candidates
    from recduck_by_title
)
left join recduck_item_codes using (item_id)
cross join (select recduck_item from recduck_by_id where is_known is not true);
comment on macro table recduck_resolve_item is 'Private. The one row is an item asked for by id or title.';

-- Each title is spelled out once, however many items are asked for, and not at all if they are all ids.
create macro recduck_match_items(asked, catalogue) as table
with recduck_by_id as materialized (
    select recduck_item, item_no, item_id, title
    from query_table(asked)
    left join query_table(catalogue) on item_id = recduck_item
),
recduck_baseline_pairs as materialized (
    select recduck_item, recduck_normalize_title(recduck_item) as spelling from recduck_by_id where item_no is null
),
recduck_spellings as (
    select item_no, item_id, title, unnest([title, nullif(recduck_strip_year(title), title)]) as form
    from query_table(catalogue)
),
recduck_by_title as (
    select
        recduck_item, item_no, item_id, title,
        recduck_match_level(title, form, recduck_item) as closeness
    from recduck_spellings
    join recduck_baseline_pairs on spelling = recduck_normalize_title(form)
    qualify closeness = min(closeness) over (partition by recduck_item)
)
from recduck_by_id where item_no is not null
union all
select recduck_item, item_no, item_id, title from recduck_by_title;
comment on macro table recduck_match_items is 'Private. One row is an item that an id or title may mean.';

create macro recduck_resolve_items(asked, catalogue) as table
select recduck_item, recduck_require_single_match(matches, first_no, recduck_item, candidates) as item_no
from (
    select
        recduck_item, count(distinct item_no) as matches, min(item_no) as first_no,
        string_agg(item_id || ' (' || title || ')', ', ') as candidates
    from query_table(asked)
    left join recduck_match_items(asked, catalogue) using (recduck_item)
    group by recduck_item
    qualify matches > 0 or max(matches) over () = 0
);
comment on macro table recduck_resolve_items is 'Private. One row is an item of a basket. Unknown ones go, unless all are.';

create macro recduck_similar_titles(text) as table
select
    item_id, title,
    contains(recduck_normalize_text(title), recduck_normalize_title(text)) as contains_text,
    jaro_winkler_similarity(strip_accents(lower(title)), strip_accents(lower(text))) as similarity
from recduck_stored_catalog
where contains_text or similarity >= 0.8
order by contains_text desc, case when contains_text then likes end desc, similarity desc, title
limit 5;
comment on macro table recduck_similar_titles is 'Private. One row is a title that some text may have meant.';

create macro recduck_basket_history(items) as table
select -1::bigint as user_no, item_no, null::double as rating, null::timestamp as liked_at, 2::tinyint as standing
from query_table(items);
comment on macro table recduck_basket_history is 'Private. One row is an item of a basket, as a history.';

create macro recduck_validate_list_length(n) as
    case when n >= 1 and n = floor(n) then n else error('n must be a whole number from 1') end;
comment on macro recduck_validate_list_length is 'Private. The length of a list, checked.';
