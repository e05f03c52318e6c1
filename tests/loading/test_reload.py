"""Loading into a database that already has data: --append, --replace and --replace-all."""

import pytest
from load_helpers import create_loader

from recduck.errors import RecduckError

loader = pytest.fixture(create_loader)

ORDERS = [{"order": "o1", "customer": "ann", "sku": "tea"}, {"order": "o1", "customer": "ann", "sku": "pot"}]


def test_item_file_without_titles_keeps_stored_titles(loader):
    db = loader.db
    db.load(ORDERS, items=[{"sku": "tea", "title": "Tea"}, {"sku": "pot", "title": "Pot"}])
    db.load(items=[{"sku": "tea", "stock": 3}])
    assert db.sql("select item_id, title, stock from items order by 1") == [("pot", "Pot", None), ("tea", "Tea", 3)]


def test_append_reuses_saved_columns(loader):
    db = loader.db
    db.load(ORDERS, user_col="order")
    for order in ("o2", "o3"):
        db.load([{"order": order, "customer": "bo", "sku": "tea"}], append=True)
    assert db.sql("select distinct user_id from ratings order by 1") == [("o1",), ("o2",), ("o3",)]
    db.load(ORDERS, replace=True)
    assert db.sql("select distinct user_id from ratings") == [("ann",)]


def test_replace_updates_titles_unless_from_item_file(loader):
    old, new = ([{"user": "ann", "item": item, "title": title}] for item, title in (("1", "Heat"), ("2", "Mug")))
    db = loader.db
    db.load(old)
    db.load(new, replace=True)
    assert db.sql("select item_id, title from items") == [("2", "Mug")]
    db.load([{**new[0], "user": "bo", "title": "damaged"}], append=True, title_col="title")
    assert db.sql("select title from items") == [("Mug",)]
    db.load(items=[{"item": "2", "title": "Blue mug"}])
    db.load(new, replace=True)
    assert db.sql("select title from items") == [("Blue mug",)]


def test_untimed_append_keeps_last_rating(loader):
    db = loader.db
    db.load([{"user": "ann", "item": "tea", "rating": 5}], scale=(1, 5), like_at=3.5)
    for _ in range(2):
        db.load([{"user": "ann", "item": "tea", "rating": r} for r in (1, 5)], append=True, scale=(0, 10))
        assert db.sql("select rating from ratings") == [(5,)]
    assert (db.info()[0].events, db.info()[0].like_at) == (3, 3.5)


def test_purchase_after_return_is_a_like(loader):
    db = loader.db
    db.load([{"user": "ann", "item": "tea", "quantity": quantity} for quantity in (1, -1)])
    db.rate("ann", "tea")
    assert db.sql("from likes") == [("ann", "tea")]


def test_test_set_is_read_with_saved_columns(loader, tmp_path):
    (train := tmp_path / "train.txt").write_text("1,10\n1,11\n2,11\n")
    (test := tmp_path / "test.txt").write_text("2,10\n")
    db = loader.db
    db.load(train, user_col=2, item_col=1)
    assert db.evaluate("popular", test=test)[0].hit_rate == 1
    assert "not in training: 1" in db.evaluate("popular", test=[{"user": "10", "item": "002"}]).notes[0]


@pytest.mark.parametrize(
    ("column", "stored", "line", "skipped", "added"),
    [("quantity", "2", "2", 2, 4), ("rating", "5\nann,tea,1", "5", 1, 5)],
)
def test_untimed_duplicate_line_requires_overlap(loader, column, stored, line, skipped, added):
    loader.load(f"user,item,{column}\nann,tea,{stored}\n")
    appended_text = f"user,item,{column}\nann,tea,{line}\nbo,tea,1\n"
    assert "--overlap skip" in loader.get_load_error(appended_text, append=True)
    for overlap, value in (("skip", skipped), ("add", added)):
        loader.load(appended_text, append=True, overlap=overlap)
        assert loader.fetch_column("select coalesce(rating, amount) from ratings where user_id = 'ann'") == [value]


def test_duplicate_line_without_effect_needs_no_overlap(loader):
    text = "user,item,rating\nann,tea,5\nbo,tea,1\n"
    loader.load(text)
    assert loader.load(text, append=True).overlap == 2


def test_append_skips_duplicate_order_lines(loader):
    loader.load("order,user,item,quantity\n1,ann,tea,2\n2,,tea,1\n")
    for overlap in (None, "add"):
        loader.load("order,user,item,quantity\n1,ann,tea,2\n2,,tea,1\n3,ann,tea,2\n", append=True, overlap=overlap)
        assert loader.fetch_column("select order_id from events") == ["1", "2", "3"]


def test_append_matches_line_stored_without_order_id(loader):
    text = "order,user,item,quantity,date\n1,ann,tea,2,2024-03-01\n"
    loader.load(text, order_col="none")
    assert loader.load(text + "2,ann,tea,2,2024-03-01\n", append=True, order_col="order").overlap == 1
    assert loader.fetch_column("select amount from ratings") == [4]


def test_replace_keeps_recorded_events_unless_superseded(loader):
    header = "user,item,rating,date\n"
    loader.load(header + "bo,a,1,2024-01-01\nbo,b,5,2024-01-01\n")
    recorded = "select 'ann', unnest(['a', 'b', 'c', 'd']), 1, '2024-06-01'"
    loader.db.sql(f"insert into incoming (user_id, item_id, rating, rated_at) {recorded}", write=True)
    export = header + "ann,a,5,2024-05-31\nann,b,4,2024-06-01\nann,c,3,\n"
    for superseded in (2, 0):
        summary = loader.load(export)
        assert (summary.kept, summary.superseded, summary.scale) == (2, superseded, (1, 5))
        assert loader.fetch_rows("select item_id, rating from ratings order by 1") == [
            ("a", 1),
            ("b", 4),
            ("c", 3),
            ("d", 1),
        ]
    assert "2 events kept" in str(summary)
    assert "--replace-all" in loader.get_load_error("user,item\nbo,a\n")
    assert loader.load(export, replace_all=True).pairs == 3


def test_replace_with_unrelated_data_requires_replace_all(loader):
    films = loader.write_file("id,title\n1,Heat\n2,Up\n3,Big\n", "films.csv")
    loader.load(
        "userId,movieId\n1,1\n1,2\n2,2\n", items=films, traits=loader.write_file("user,age\n1,30\n", "users.csv")
    )
    for unrelated in ("reader,book\n1,3\n2,1\n3,2\n", "userId,movieId\n1,3\n1,77\n2,78\n"):
        assert "--replace-all" in loader.get_load_error(unrelated)
    for related in ("viewer,film\n1,1\n1,2\n5,9\n", "viewer,film\n7,3\n8,1\n"):
        assert loader.load(related).catalogue == 3
    assert loader.load("reader,book\n1,3\n", replace_all=True).catalogue == 0
    assert loader.fetch_rows("from user_traits") == []


@pytest.mark.parametrize(
    ("ratings", "items", "kept"),
    [
        ("reader,book,rating\n1,3,5\n2,1,1\n", "book,title\n1,Emma\n3,Kim\n", "tags, blocked items, recorded events"),
        ("user,item,rating\n1,3,5\n2,1,1\n", "item,title\n1,Emma\n3,Kim\n", "tags, blocked items, recorded events"),
        ("reader,book,rating\n1,3,5\n2,1,1\n", "book,genre\n1,Poetry\n", "catalog, tags"),
        ("customer,sku\nann,tea\n", None, "catalog, tags"),
    ],
)
def test_unrelated_data_with_item_file_requires_replace_all(loader, ratings, items, kept):
    films = loader.write_file("item,title\n1,Heat\n2,Up\n3,Big\n", "films.csv")
    loader.load("user,item,rating\n1,1,5\n1,2,1\n2,2,4\n", items=films)
    loader.load_items("item,tag\n1,heist\n")
    loader.db.block("2")
    loader.db.rate("9", "3", 5)
    assert f"would inherit its {kept}" in loader.get_load_error(
        ratings, items=items and loader.write_file(items, "books.csv")
    )


def test_replace_keeps_tags_and_allows_refit(loader):
    export, films = (
        "user,item\n1,1\n1,2\n2,2\n",
        loader.write_file("item,title,genres\n1,Heat,Crime\n2,Up,\n", "films.csv"),
    )
    loader.load(export, items=films)
    loader.load_items("item,tag\n1,heist\n")
    loader.db.fit("item-cf:k=3")
    assert "refit" in loader.load(export, items=films).notes[0]
    assert (loader.fetch_rows("from item_tags"), loader.fetch_genres()) == ([("1", "heist", 1)], [("1", "Crime", 1)])
    assert (loader.db.info()[0].model, loader.db.refit().model) == ("user-iif", "item-cf:k=3")
    assert not loader.load(export, replace_all=True).notes
    with pytest.raises(RecduckError, match="no model is fitted"):
        loader.db.refit()


def test_replace_with_mostly_new_items_keeps_recorded_events(loader):
    loader.load("user,item\nann,monday\nbo,tuesday\n")
    loader.db.rate("cy", "monday")
    assert loader.load("user,item\nann,tuesday\nbo,thursday\nbo,friday\n").kept == 1
