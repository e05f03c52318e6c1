"""The input files that evaluate, predict and recommend read."""

import pytest
from load_helpers import create_loader

from recduck.errors import RecduckError
from recduck.loading.staging import stage_pairs, stage_test_events, stage_users

loader = pytest.fixture(create_loader)


@pytest.fixture
def stage_text(loader):
    def stage(function, text, **options):
        with loader.db._connection.lock_session() as session:
            function(session, loader.write_file(text), "staged", **options)
            rows = session.fetch_rows("from staged")
            session.fetch_rows("drop table staged")
            return rows

    return stage


def test_test_set_is_validated_against_stored_scale(stage_text):
    assert stage_text(stage_test_events, "1\ta\t4\n", scale=(1, 5)) == [(0, "1", "a", 4, None, None, None, None)]
    assert stage_text(stage_test_events, "1\ta\t4\n", scale=None) == [(0, "1", "a", None, None, None, None, None)]
    with pytest.raises(RecduckError, match="line 2, column 3: '9' is outside the scale 1 to 5"):
        stage_text(stage_test_events, "1\ta\t4\n1\tb\t9\n", scale=(1, 5))


def test_staging_error_hint_names_no_load_option(stage_text):
    with pytest.raises(
        RecduckError, match="its columns are a, b; save it as UTF-8 CSV with the header user_id,item_id$"
    ):
        stage_text(stage_pairs, "a,b\n1,2\n")


def test_pairs_keep_file_order_and_ignore_other_columns(stage_text):
    assert stage_text(stage_pairs, "item,rating,user\nb,?,2\n\na,?,1\nb,?,2\n") == [
        (1, "2", "b"),
        (2, "1", "a"),
        (3, "2", "b"),
    ]
    assert stage_text(stage_pairs, "ann,mug\nbo,tea\n") == [(1, "ann", "mug"), (2, "bo", "tea")]
    with pytest.raises(RecduckError, match="line 3, column item"):
        stage_text(stage_pairs, "user,item\n1,a\n2,\n")


@pytest.mark.parametrize(
    "text", ["Ann Lee\nvisitor\n007", "user_id\nAnn Lee\n\nvisitor\n007\n", "age,User\n1,Ann Lee\n2,visitor\n3,007\n"]
)
def test_users_are_staged_with_or_without_header(stage_text, text):
    assert stage_text(stage_users, text) == [(1, "Ann Lee"), (2, "visitor"), (3, "007")]
