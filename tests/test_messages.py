"""Messages use command-line syntax in the terminal, and keyword-argument syntax in Python."""

import inspect

import pytest

import recduck
from recduck.messages import FLAGS, format_for_python


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("pass --new-user to go on", "pass new_user=True to go on"),
        ("pass --header or --no-header", "pass header=True or header=False"),
        ("name it with --user-col, or --missing 0", "name it with user_col=, or missing=0"),
        ("add --scale LOW HIGH, such as --scale 0.5 5.", "add scale=(LOW, HIGH), such as scale=(0.5, 5)."),
        ("pass --layout wide or --overlap skip|add", "pass layout='wide' or overlap='skip' or 'add'"),
        ("pass --event view=like", "pass event={'view': 'like'}"),
        ("run `recduck fit --model ease:l2=5` first", "run `db.fit(model='ease:l2=5')` first"),
        ("use `recduck recommend --all --into TABLE`", "use `db.recommend_all(into=TABLE)`"),
        ("add some with `recduck load FILE`", "add some with `db.load(FILE)`"),
        (
            "unknown item '--append' in a--b/--c.csv; the user's --where",
            "unknown item '--append' in a--b/--c.csv; the user's where=",
        ),
    ],
)
def test_options_are_converted_to_keyword_arguments(message, expected):
    assert format_for_python(message) == expected


def test_error_has_python_and_command_line_messages():
    with (
        recduck.connect() as db,
        pytest.raises(recduck.RecduckError, match="append=True .* replace=True") as error_info,
    ):
        for _ in range(2):
            db.load([("ann", "tea")])
    assert "--append" in error_info.value.message


def test_every_boolean_parameter_is_in_flags():
    boolean_options = {
        name.replace("_", "-")
        for _, method in inspect.getmembers(recduck.Database, inspect.isfunction)
        for name, parameter in inspect.signature(method).parameters.items()
        if isinstance(parameter.default, bool) and not method.__name__.startswith("_")
    }
    assert boolean_options - {"per-user"} <= FLAGS
