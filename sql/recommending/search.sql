-- Find items by the words of their titles. recduck/recommending/search_index.py is the engine's form.

create view recduck_genre_lists as
select item_id, string_agg(genre, '|' order by weight desc, genre) as genres from recduck_genres group by item_id;
comment on view recduck_genre_lists is 'Private. One row per item that has genres: their names, joined by |.';

create view recduck_search_texts as
select
    item_no, item_id, title, genres, users, likes,
    lower(coalesce(title, item_id)) as lower_title, coalesce(recduck_normalize_text(title), '') as normalized_title
from recduck_catalog
left join recduck_genre_lists using (item_id);
comment on view recduck_search_texts is 'Private. One row per item, with the two forms of its title that are searched.';

-- `words` is `text` split at spaces. The item whose id is `text` comes first.
create macro recduck_search_items(text, words) as table
select item_id, title, genres, users, likes
from recduck_search_texts
where item_id = text or list_bool_and(list_transform(
    words, lambda word: contains(lower_title, lower(word))
        or contains(normalized_title, nullif(recduck_normalize_text(word), '')) is true
))
order by item_id = text desc, likes desc, item_id;
comment on macro table recduck_search_items is 'Private. One row per item whose title contains every word.';
