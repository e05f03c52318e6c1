"""Item files, genres and tags."""

import json

import duckdb
import pytest
from load_helpers import CLEAN, create_loader

from recduck.errors import RecduckError

loader = pytest.fixture(create_loader)

EXPECTED_GENRES = [("1", "Drama", 1), ("1", "Sci-Fi", 1), ("2", "Sci-Fi", 1)]
GENRE_FORMATS = {
    "pipes": "id,title,genres\n1,A,Drama|Sci-Fi\n2,B,Sci-Fi\n3,C,(no genres listed)\n",
    "commas and variants": 'id,title,genres\n1,A,"Drama, Sci-Fi; drama "\n2,B,sci fi\n3,C,\n',
    "Python lists": "id,title,genres\n1,A,\"['Drama', 'Sci-Fi']\"\n2,B,['Sci-Fi']\n3,C,[]\n",
    "SQL lists": "id\ttitle\tgenres\n1\tA\t{Drama,\"Sci-Fi\"}\n2\tB\t['Sci-Fi', NULL]\n3\tC\t{}\n",
    "SQL lists that start with a quote": "id\ttitle\tgenres\n1\tA\t['Drama', Sci-Fi]\n2\tB\t[Sci-Fi]\n",
    "lists of objects": "id\ttitle\tgenres\n1\tA\t[{'id': 1, 'name': 'Drama'}, {'name': 'Sci-Fi'}]\n2\tB\tSci-Fi\n",
    "JSON lists": json.dumps([{"id": 1, "genres": ["Drama", "Sci-Fi"]}, {"id": 2, "genres": "Sci-Fi"}, {"id": 3}]),
    "flags": "id,title,Drama,Sci-Fi,in_stock\n1,A,1,1,1\n2,B,0,1,0\n3,C,0,0,1\n",
    "prefixed flags": "id,genre_Drama,genre_Sci-Fi\n1,True,True\n2,False,True\n",
    "one row per genre": "item,title,genre\n1,A,Drama\n1,A,Sci-Fi\n2,B,Sci-Fi\n",
    "no header": "1,A,Drama|Sci-Fi\n2,B,Sci-Fi\n",
    "no header, one row per genre": "1,Drama\n1,Sci-Fi\n2,Sci-Fi\n",
}


@pytest.mark.parametrize("name", GENRE_FORMATS)
def test_genre_formats_give_the_same_genres(loader, name):
    loader.load_items(GENRE_FORMATS[name])
    assert loader.fetch_genres() == EXPECTED_GENRES


def test_list_column_elements_are_not_split(loader):
    loader.db.load(items=duckdb.sql("select 1 as id, ['Mind, Body', 'Children''s'] as genres"))
    assert loader.fetch_genres() == [("1", "Children's", 1), ("1", "Mind, Body", 1)]


def test_genres_col_selects_flag_columns(loader):
    text = "id,title,cosy,eerie\n1,A,1,0\n2,B,0,1\n"
    assert loader.load_items(text).attributes == ["cosy", "eerie"]
    for genres_col in ("cosy,eerie", "3-4"):
        loader.load_items(text, genres_col=genres_col)
        assert loader.fetch_genres() == [("1", "cosy", 1), ("2", "eerie", 1)]


def test_weighted_genre_file_keeps_stored_titles(loader):
    loader.load_items(GENRE_FORMATS["pipes"])
    loader.load_items("item,genre,weight\n1,Drama,0.25\n1,War,0\n2,War,1\n")
    assert loader.fetch_genres() == [("1", "Drama", 0.25), ("2", "War", 1)]
    assert loader.fetch_rows("from items") == [("1", "A"), ("2", "B"), ("3", "C")]
    with pytest.raises(RecduckError, match="line 3, column weight: '1.5' is outside 0 to 1"):
        loader.load_items("item,genre,weight\n1,Drama,0.25\n1,War,1.5\n")


def test_property_flags_do_not_override_category(loader):
    summary = loader.load_items("id,category,vegan,organic,frozen,fair,local\n1,Food,1,0,1,0,1\n")
    assert loader.fetch_genres() == [("1", "Food", 1)] and len(summary.attributes) == 5


def test_shipping_weight_is_not_a_genre_weight(loader):
    loader.load_items("sku,name,category,weight\nm,Mug,Kitchen,0.4\n")
    assert loader.fetch_genres() == [("m", "Kitchen", 1)] and loader.fetch_column("select weight from items") == [0.4]


def test_attribute_types_are_inferred_and_codes_stay_text(loader):
    summary = loader.load_items(
        ";SKU;Name;Unit Price;stock;shelf;new;since;size\n0;m;Mug;9,50 €;3;007;true;2024-03-01;2\n"
        "1;t;Tea;1.200,00 €;NA;12;false;2024-03-02;about 3\n"
    )
    assert loader.fetch_rows("select * replace (since::varchar as since) from items") == [
        ("m", "Mug", 9.5, 3, "007", True, "2024-03-01", "2"),
        ("t", "Tea", 1200, None, "12", False, "2024-03-02", "about 3"),
    ]
    assert loader.fetch_column("select item_id from items where unit_price < 10 and year(since) = 2024") == ["m"]
    assert "line 3, column size: 'about 3'" in summary.notes[0]
    assert loader.fetch_column("select comment from duckdb_tables() where table_name = 'items'")[0].startswith(
        "One row"
    )


def test_items_are_replaced_upserted_or_kept(loader):
    loader.load_items("id,title,genres,price\n1,A,Drama,3\n2,B,War,4\n")
    loader.load_items("id,genres,price,colour\n2,drama,4.5,red\n3,Noir,5,\n", append=True)
    assert loader.fetch_rows("from items") == [("1", "A", 3, None), ("2", "B", 4.5, "red"), ("3", None, 5, None)]
    assert loader.fetch_genres() == [("1", "Drama", 1), ("2", "Drama", 1), ("3", "Noir", 1)]
    assert "catalogue is kept" in str(loader.load("user,item\na,1\na,9\n"))
    loader.load_items("id,title\n9,Z\n", replace=True)
    assert loader.fetch_rows("from items") == [("9", "Z")] and loader.fetch_genres() == []


def test_item_file_with_no_matching_ids_requires_items_id_col(loader):
    items = loader.write_file("id,title\n14,One\n25,Two\n", "items.csv")
    message = loader.get_load_error(CLEAN, items=items)
    assert "'14'" in message and "'014'" in message and "--items-id-col" in message
    summary = loader.load(CLEAN, items=items, items_id_col="id")
    assert (summary.unmatched_items, summary.unlisted_items) == (2, 2)
    assert loader.load_items("id,title\n31,Not rated yet\n").catalogue == 3
    assert "column name" in loader.get_load_error(items=loader.write_file("ref,name\n014,One\n"))


def test_plural_id_column_is_matched(loader):
    loader.load("user,Book_ID\n1,7\n", items=loader.write_file("book_ids,name\n7,Emma\n", "items.csv"))
    assert loader.fetch_rows("from items") == [("7", "Emma")]


def test_item_file_joins_on_event_item_column(loader):
    items = loader.write_file("book_id,isbn,title\n1,034545104X,One\n", "items.csv")
    assert loader.load("user,ISBN\n1,034545104X\n", items=items).unmatched_items == 0
    with pytest.raises(RecduckError, match="items_id_col="):
        loader.db.load(items=items)


def test_titles_are_extracted_from_events(loader):
    loader.load("customer,sku,description\n1,m,damaged\n2,m,Mug\n3,m,Mug \n3,t,Tea\n4,t,\n")
    assert loader.fetch_rows("from items") == [("m", "Mug"), ("t", "Tea")]
    reviews = "user,item,title\n1,m,Great\n2,m,Awful\n3,m,Fine\n"
    assert "--title-col" in loader.load(reviews).notes[0]
    loader.load("user,item,title\n1,m,Cup\n")
    assert loader.fetch_column("select title from items") == ["Cup"]
    loader.load(reviews, title_col="title")
    assert loader.fetch_column("select title from items") == ["Great"]


def test_title_col_applies_to_the_file_that_has_it(loader):
    items = loader.write_file("id,label,genres\nm,Mug,Kitchen\n", "items.csv")
    for column, title in (("label", "Mug"), ("text", "Big mug")):
        loader.load("user,item,text\n1,m,Big mug\n", items=items, title_col=column)
        assert loader.fetch_column("select title from items") == [title]


def test_tag_file_keeps_stored_genres(loader):
    loader.load_items(GENRE_FORMATS["pipes"])
    tags = 'user,id,tag,timestamp\n7,1,Space,1700000000\n8,1,space,1700000001\n8,3,"slow, but good",1700000002\n'
    for options in ({}, {}, {"replace": True}):
        loader.load_items(tags, **options)
        assert loader.fetch_rows("from item_tags order by all") == [("1", "Space", 2), ("3", "slow, but good", 1)]
        assert loader.fetch_genres() == EXPECTED_GENRES and loader.fetch_rows("from items") == [
            ("1", "A"),
            ("2", "B"),
            ("3", "C"),
        ]


def test_tags_are_used_as_genres_when_there_are_none(loader):
    loader.load_items("id,title,tags\n1,A,cosy|eerie\n")
    loader.load_items("id,title,tags\n2,B,cosy\n")
    assert loader.fetch_genres() == [("1", "cosy", 1), ("1", "eerie", 1), ("2", "cosy", 1)]
    loader.load_items("id,title,genres,tags\n1,A,Drama,cosy\n", replace=True)
    assert loader.fetch_genres() == [("1", "Drama", 1)] and loader.fetch_rows("from item_tags") == [("1", "cosy", 1)]


def test_description_does_not_overwrite_title(loader):
    loader.load_items("id,title,overview\n1,A,A long walk\n")
    loader.load_items("id,description\n1,A short walk\n2,Blue mug\n")
    assert loader.fetch_rows("select title, description from items") == [
        ("A", "A short walk"),
        ("Blue mug", "Blue mug"),
    ]


def test_date_attributes_parse_like_event_times(loader):
    loader.load_items("id,released,seen\n1,22/11/1995,3 Jan 2001 10:30\n2,01/02/2003,NA\n")
    assert loader.fetch_rows("select released::varchar, seen::varchar from items") == [
        ("1995-11-22", "2001-01-03 10:30:00"),
        ("2003-02-01", None),
    ]
    for text, expected_phrase in (("01/02/2003\n", "--date-order"), ("22/11/1995\n2,23/11/1995\n3,1999\n", "line 4")):
        assert expected_phrase in loader.get_load_error(items=loader.write_file("id,released\n1," + text))


def test_empty_value_erases_all_but_title_and_description(loader):
    header = "sku,title,description,genres,sale_price\n"
    loader.load_items(header + "a,A (1990),Red,Tea,4\nb,B (1991),Blue,Tea,9\n")
    loader.load_items(header + "a,,,,\n")
    assert loader.fetch_rows("from items") == [("a", "A (1990)", "Red", None, 1990), ("b", "B (1991)", "Blue", 9, 1991)]
    assert loader.fetch_genres() == [("b", "Tea", 1)]
    for price, cheap in (("", []), ("NA", []), ("4.5", ["b"]), ("10", [])):
        loader.load_items(f"sku,sale_price\nb,{price}\n")
        assert loader.fetch_column("select item_id from items where sale_price < 5") == cheap


def test_all_null_column_takes_type_of_later_values(loader):
    loader.load_items("sku,sale_price\na,\n")
    loader.load_items("sku,sale_price\nb,4\n")
    assert loader.fetch_column("select item_id from items where sale_price < 5") == ["b"]


@pytest.mark.parametrize("value", ["3", "true", "2024-03-01"])
def test_typed_column_rejects_other_values_until_replace(loader, value):
    loader.load_items(f"sku,stock\na,{value}\n")
    text = "sku,stock\nb,\nc,out\n"
    with pytest.raises(RecduckError, match="line 3, column stock: 'out'"):
        loader.load_items(text)
    loader.load_items(text, replace=True)
    assert loader.fetch_column("select stock from items") == [None, "out"]
