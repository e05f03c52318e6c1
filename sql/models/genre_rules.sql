-- Items compared by their genres alone. Items with the same genres form one set, named by its first item,
-- and sets are compared rather than items: there are far fewer.

create view recduck_genre_sets as
with signatures as (
    select
        item_no, item_id, list_sort(list((genre, weight))) as signature,
        sum(weight) as size, sum(weight * weight) as squares
    from recduck_genres
    group by item_no, item_id
)
select item_no, item_id, min(item_no) over (partition by signature) as set_no, size, squares from signatures;
comment on view recduck_genre_sets is
    'Private. One row is an item with genres, and the set of items with just the same.';

-- Hamming distance is the mean of |a - b| over the genres, and sum |a - b| = sum a + sum b - 2 sum min(a, b).
create macro recduck_genre_similarity(measure, dot, common, size, other_size, squares, other_squares, genres) as
    case measure
        when 'cosine' then coalesce(dot, 0) / sqrt(squares * other_squares)
        when 'hamming' then 1 - (size + other_size - 2 * coalesce(common, 0)) / genres
    end;
comment on macro recduck_genre_similarity is 'Private. Of two items, from sums over their genres.';

create macro recduck_genre_neighbors(anchors, measure, radius) as table
with recduck_sets as materialized (from recduck_genre_sets),
recduck_set_genres as materialized (
    select set_no, genre, weight from recduck_genres join recduck_sets on set_no = recduck_genres.item_no
    where recduck_sets.item_no = set_no
),
recduck_own_sets as materialized (
    select distinct set_no from recduck_sets join query_table(anchors) using (item_no)
),
recduck_overlaps as (
    select
        own.set_no, other.set_no as other_set_no,
        sum(own.weight * other.weight) as dot, sum(least(own.weight, other.weight)) as common
    from recduck_set_genres as own
    join recduck_own_sets using (set_no)
    join recduck_set_genres as other on other.genre = own.genre
    group by own.set_no, other.set_no
),
recduck_set_pairs as (
    select
        own.set_no,
        other.set_no as other_set_no,
        recduck_genre_similarity(measure, dot, common, own.size, other.size, own.squares, other.squares, genres)
            as similarity
    from (from recduck_sets where item_no = set_no) as own
    join recduck_own_sets using (set_no)
    cross join (from recduck_sets where item_no = set_no) as other
    cross join (select count(*) as genres from recduck_genre_index)
    left join recduck_overlaps as overlap on overlap.set_no = own.set_no and overlap.other_set_no = other.set_no
)
select pair.set_no, member.item_no as other_no, similarity
from recduck_set_pairs as pair
join recduck_sets as member on member.set_no = other_set_no
where round(1 - similarity, 9) <= radius and round(similarity, 9) > 0;
comment on macro table recduck_genre_neighbors is
    'Private. One row is an item within a radius of an anchor''s set, by ''cosine'' or ''hamming''.';

create macro recduck_genre_contributions(history, measure, radius) as table
with recduck_liked as materialized (from query_table(history) where standing > 0),
recduck_labels as (
    select
        user_no, item_no, standing, any_value(genres.item_id) as via,
        coalesce(any_value(title), via) || ': ' || string_agg(genre, ', ' order by genre) as label
    from recduck_liked
    join recduck_genres as genres using (item_no)
    join recduck_stored_catalog using (item_no)
    group by user_no, item_no, standing
)
select user_no, other_no as item_no, similarity * recduck_feedback_weight(standing) as contribution, via, label
from recduck_labels
join recduck_genre_sets using (item_no)
join recduck_genre_neighbors('recduck_liked', measure, radius) using (set_no);
comment on macro table recduck_genre_contributions is 'Private. One row is a liked item''s vote for an item with near genres.';

-- Genres tie by the hundred, so among these links the better-liked item goes first.
create macro recduck_genre_item_neighbors(anchor, measure) as table
with recduck_own as materialized (
    select genre, max(weight) as own, sum(own) over () as own_size, sum(own * own) over () as own_squares
    from recduck_item_genres
    join query_table(anchor) using (item_id)
    group by genre
)
select
    item_id,
    recduck_genre_similarity(
        measure, sum(own * other), sum(least(coalesce(own, 0), other)), max(size), sum(other),
        max(squares), sum(other * other), (select count(*) from recduck_genre_index where measure <> 'cosine')
    ) as weight,
    true as ties_by_likes
from (
    select item_id, genre, max(weight) as other, max(own_size) as size, max(own_squares) as squares
    from recduck_item_genres, (select own_size, own_squares from recduck_own limit 1)
    group by item_id, genre
)
left join recduck_own using (genre)
group by item_id;
comment on macro table recduck_genre_item_neighbors is 'Private. One row is a neighbour of an item, by genres.';
