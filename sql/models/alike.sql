-- Items compared by what the catalogue says of them. An item's terms are its genres, its tags, and the words of its
-- title and description. Nothing here reads an event, so an item is known from the moment it is loaded.

create view recduck_texts as
select item_id, concat_ws(' ', title, description) as text
from (from items union all by name (select null::varchar as description limit 0));
comment on view recduck_texts is 'Private. One row is a row of items, with its title and description as one text.';

create macro recduck_extract_terms(texts) as table
select item_id, '"' || word || '"' as term, 1::double as degree
from (
    select
        item_id,
        unnest(regexp_extract_all(strip_accents(lower(text)), concat('[^', recduck_non_letters(), ']{2,}'))) as word
    from query_table(texts)
)
union all
select item_id, lower(genre), weight from recduck_item_genres
union all
select item_id, lower(tag), least(weight, 1) from recduck_tags semi join recduck_titles using (item_id) where weight > 0;
comment on macro table recduck_extract_terms is 'Private. recduck_terms, with only the words of some rows of recduck_texts.';

create view recduck_terms as
from recduck_extract_terms('recduck_texts');
comment on view recduck_terms is 'Private. One row is a mention of a term in an item, with a degree up to 1.';

-- `weight` is TF-IDF at unit length: summed over their terms, the products of two items' weights are their cosine.
-- `share` is for matching a whole history. A cosine would favour items that say little, so it is normalised less.
create macro recduck_weighted_terms(terms) as table
with recduck_had as materialized (
    select recduck_number(item_no, item_id) as item_no, item_id, term, degree
    from (select item_id, term, max(degree) as degree from query_table(terms) group by item_id, term)
    left join recduck_item_codes using (item_id)
),
recduck_rarities as (
    select term, count(*) as having_it, ln((1 + (select count(distinct item_no) from recduck_had)) / count(*)) as rarity
    from recduck_had
    group by term
)
select
    item_no,
    item_id,
    term,
    degree * rarity / sqrt(sum(pow(degree * rarity, 2)) over (partition by item_no)) as weight,
    degree / sqrt(having_it + 20) / pow(count(*) over (partition by item_no), 0.25) as share
from recduck_had
join recduck_rarities using (term);
comment on macro table recduck_weighted_terms is 'Private. One row is a term of an item, weighed by its rarity.';

create view recduck_item_terms as
from recduck_weighted_terms('recduck_terms');
comment on view recduck_item_terms is 'Private. One row is a term of an item, weighed by its rarity in the catalogue.';

-- With no anchor, no text is split into words. DuckDB works through one batch of rows before it sees that a join is
-- empty, so the texts get a join of their own, ahead of the splitting.
create macro recduck_content_similarity(anchors) as table
with recduck_if_any as not materialized (select 1 from query_table(anchors) limit 1),
recduck_read as (from recduck_texts, recduck_if_any),
recduck_needed as (select item_id, term, degree from recduck_extract_terms('recduck_read'), recduck_if_any),
recduck_vectors as materialized (from recduck_weighted_terms('recduck_needed'))
select own.item_no, other.item_no as other_no, other.item_id as other_id, sum(own.weight * other.weight) as similarity
from recduck_vectors as own
join query_table(anchors) using (item_no)
join recduck_vectors as other on other.term = own.term and other.item_no <> own.item_no
group by own.item_no, other.item_no, other.item_id;
comment on macro table recduck_content_similarity is
    'Private. One row is an anchor (item_no), an item that shares a term with it, and their cosine.';

-- Items that are described alike are common, so among these links the better-liked item goes first.
create macro recduck_alike_neighbors(anchor) as table
select other_id as item_id, similarity as weight, true as ties_by_likes from recduck_content_similarity(anchor);
comment on macro table recduck_alike_neighbors is 'Private. One row is a neighbour of an item, by its terms.';

create macro recduck_alike_contributions(askers, history, spec) as table
with recduck_vectors as materialized (from recduck_item_terms),
recduck_taste as (
    select user_no, term, sum(recduck_feedback_weight(standing) * share) as taste, count(*) as having_it
    from query_table(history)
    join recduck_vectors using (item_no)
    where standing > 0
    group by user_no, term
)
select
    user_no, item_no, taste * share as contribution, term as via,
    'shared with ' || recduck_format_count(having_it, 'chosen item') as label
from recduck_taste
join recduck_vectors using (term);
comment on macro table recduck_alike_contributions is 'Private. One row is what a term of the user''s items gives an item.';
