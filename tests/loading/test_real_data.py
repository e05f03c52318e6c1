"""Public datasets, and the small sample files stored next to them."""

import pytest
from load_helpers import create_loader

loader = pytest.fixture(create_loader)


@pytest.mark.parametrize(
    ("dataset", "counts", "scale", "catalog_counts", "title"),
    [
        ("ml-latest-small-2016", (100_004, 671, 9_066), (0.5, 5), (9_125, 19), "Toy Story (1995)"),
        ("ml-100k", (100_000, 943, 1_682), (1, 5), (1_682, 18), "Misérables, Les (1995)"),
        ("ml-1m", (1_000_209, 6_040, 3_706), (1, 5), (3_883, 18), "Misérables, Les (1995)"),
        ("ml-1m-quest", (454_860, 5_949, 2_810), None, (0, 0), None),
        ("movietweetings-100k", (100_000, 16_554, 10_506), (0, 10), (10_506, 25), "The Bank (1915)"),
        ("online-retail", (267_615, 4_372, 4_070), None, (3_958, 0), "WHITE METAL LANTERN"),
        ("lastfm-2k", (92_834, 1_892, 17_632), None, (17_632, 0), '"Weird Al" Yankovic'),
        ("filmtrust", (35_494, 1_508, 2_071), (0.5, 4), (0, 0), None),
    ],
)
def test_public_dataset_directory_loads_without_options(
    loader, real_data, dataset, counts, scale, catalog_counts, title
):
    summary = loader.load(real_data / dataset)
    assert (summary.pairs, summary.users, summary.items) == counts
    assert (summary.scale, (summary.catalogue, summary.genres)) == (scale, catalog_counts)
    assert title is None or title in loader.fetch_column("select title from items")
    if dataset == "online-retail":
        assert (summary.no_user, summary.likes, summary.orders) == (135_080, 265_220, 25_900)


def test_deskdrop_log_needs_only_item_col(loader, real_data):
    summary = loader.load(real_data / "deskdrop", item_col="contentId")
    assert (summary.rows, summary.columns["order"]) == (72_312, "sessionId")
    assert (summary.kinds["view"][0], summary.kinds["bookmark"][0]) == ("interest", "like")


def test_sample_files_load_or_report_their_error(loader, real_data):
    files = real_data.parent / "cases" / "files"
    loader.load(files / "clean.csv")
    clean = loader.fetch_rows("from ratings order by all")
    assert [row[:2] for row in clean] == [("7", "0114"), ("7", "0252"), ("8", "0114"), ("8", "0301")]
    for name in ("german-excel.csv", "dataframe-export.csv", "unicode-text.txt", "rerated.csv"):
        summary = loader.load(files / name)
        assert loader.fetch_rows("from ratings order by all") == clean
    assert summary.merged == 2
    assert loader.load(files / "names-no-header.csv").pairs == 5
    orders = loader.load(files / "orders.csv")
    assert (orders.pairs, orders.likes, orders.no_user) == (3, 2, 1)
    assert "line 3, column rating: 'good'" in loader.get_load_error(files / "bad-rating.csv")
    assert "--date-order" in loader.get_load_error(files / "ambiguous-dates.csv")
    assert "--user-col and --item-col" in loader.get_load_error(files / "unknown-columns.csv")
