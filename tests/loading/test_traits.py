"""Traits and affinities."""

import pytest
from load_helpers import create_loader

loader = pytest.fixture(create_loader)


def fetch_traits(loader, user):
    return loader.fetch_column(f"select trait from user_traits where user_id = '{user}' order by 1")


def test_attribute_table_becomes_bucketed_traits(loader):
    text = (
        "id,Name,Age,Country,born,income,children,zip\n"
        "1,Ann,34,France,1990-05-01,52000,2,01234\n2,Bo,7,france,NA,-3,0,75001\n3,Cy,39.5,,,0.37,,\n"
    )
    summary = loader.db.load(traits=loader.write_file(text))
    assert fetch_traits(loader, 1) == [
        *("age=30-39", "born=1990-1999", "children=2", "country=France", "income=50000-59999", "zip=01234")
    ]
    assert fetch_traits(loader, 2) == ["age=7", "children=0", "country=France", "income=below 0", "zip=75001"]
    assert fetch_traits(loader, 3) == ["age=30-39", "income=0.3"]
    assert "Name" in summary.notes[0]
    loader.db.load(traits=loader.write_file("user,country\n1,Peru\n"))
    assert "country=Peru" in fetch_traits(loader, 1) and "country=France" not in fetch_traits(loader, 1)
    assert len(fetch_traits(loader, 1)) == 6 and "country=France" in fetch_traits(loader, 2)


@pytest.mark.parametrize("in_same_load", [True, False])
@pytest.mark.parametrize("name", ["email", "household"])
def test_traits_join_on_event_user_column(loader, name, in_same_load):
    users_file = loader.write_file(f"customer_id,{name},country\n77,a@example.com,Peru\n", "people.csv")
    loader.load(f"item,{name}\nmug,a@example.com\n", user_col=2, traits=users_file if in_same_load else None)
    if not in_same_load:
        loader.db.load(traits=users_file)
    assert fetch_traits(loader, "a@example.com") == ["country=Peru"]


@pytest.mark.parametrize("text", ["who,country\nann,Peru\n", "who,trait\nann,country=Peru\n"])
def test_user_col_applies_to_trait_file_loaded_alone(loader, text):
    users_file = loader.write_file(text, "people.csv")
    assert "--user-col, in a load of this file alone" in loader.get_load_error(
        "user,item\nann,mug\n", traits=users_file, items_header=True
    )
    loader.db.load(traits=users_file, user_col="who")
    assert fetch_traits(loader, "ann") == ["country=Peru"]


def test_trait_col_reads_traits_from_events(loader):
    loader.load("user,item,Country\na,x,Peru\na,y,Peru\nb,x,Chile\nc,x,\n", trait_col="country")
    assert loader.fetch_rows("from user_traits") == [("a", "country=Peru", 1), ("b", "country=Chile", 1)]
    loader.load("user,item,Country\nd,x,Peru\n", append=True)
    assert fetch_traits(loader, "d") == ["country=Peru"]
    loader.load("user,item,Country\nb,x,Cuba\n", trait_col=["country"])
    assert loader.fetch_rows("from user_traits") == [("b", "country=Cuba", 1)]


def test_trait_and_genre_labels_are_aligned_with_affinities(loader):
    loader.load_items("id,genres\n1,Drama|Sci-Fi\n")
    traits = loader.write_file("user;trait;weight\n007;Night owl;0,8\n8;night  owl;1\n8;parent;1\n", "traits.csv")
    affinity = loader.write_file("trait,genre,delta\nNIGHT OWL,sci fi,0.9\nnight owl,Opera,0.1\n", "affinity.csv")
    summary = loader.db.load(traits=traits, affinity=affinity)
    assert loader.fetch_rows("from user_traits") == [
        ("007", "Night owl", 0.8),
        ("8", "Night owl", 1),
        ("8", "parent", 1),
    ]
    assert loader.fetch_rows("from trait_affinity") == [("Night owl", "Sci-Fi", 0.9), ("Night owl", "Opera", 0.1)]
    assert "parent" in summary.notes[0] and "Opera" in summary.notes[1]
    assert loader.db.load(traits=loader.write_file("user,trait\n007,night owl\n9,parent\n"), append=True).traits == 4
    assert loader.fetch_column("select weight from user_traits where user_id = '007'") == [1]


@pytest.mark.parametrize(
    ("option", "text", "expected_phrase"),
    [
        ("traits", "user,trait,weight\n1,a,1\n1,b,-0.1\n", "line 3, column weight"),
        ("traits", "user,trait,how_much\n1,a,0.2\n", "'how_much'"),
        ("affinity", "trait,genre,delta\na,Drama,2\n", "line 2, column delta"),
        ("affinity", "trait,genre,delta\na,Drama,\n", "line 2, column delta"),
        ("affinity", "trait,genre\na,Drama\n", "no delta column"),
    ],
)
def test_invalid_weight_or_delta_is_rejected(loader, option, text, expected_phrase):
    assert expected_phrase in loader.get_load_error(**{option: loader.write_file(text)})


def test_cold_start_numeric_trait_maps_to_its_bucket(loader):
    db = loader.db
    loader.load("user,item,age,zip\nann,tea,34,75001\nbo,pot,51,75002\n", trait_col=["age", "zip"])
    rows = db.recommend(new_user=True, trait={"age": 55})
    # bo is the only user in the bucket, smoothed with 10 pseudo-users of whom half like each item
    assert [(row.item_id, round(11 * row.score, 9)) for row in rows] == [("pot", 6), ("tea", 5)] and not rows.notes
    for trait in ("age=55", "age=50-59", "zip=75002"):
        assert loader.fetch_column(f"select item_id from recommend_newcomer(['{trait}']) where score > 0.5") == ["pot"]
