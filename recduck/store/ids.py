"""Parse the ids that callers give, and find items by id or title."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral, Real
from typing import NamedTuple, SupportsFloat

from recduck.errors import UnknownItemError, UsageError
from recduck.runtime.quoting import quote_literal
from recduck.runtime.session import Session

type Id = str | SupportsFloat  # any kind of number

_MATCH_IDS = """mentions as (from recduck_item_mentions where item_id in ({names}))
    select item_id, item_no, item_id, title from recduck_build_catalog('mentions')"""
_MATCH_TITLES = """candidates as materialized (from recduck_stored_catalog {condition})
    select distinct * from recduck_match_items('names', 'candidates') order by item_id"""
# Ids are the fastest to find, and exact titles next. Normalizing every title is slow in a large catalog.
_MATCH_STEPS = (_MATCH_IDS, ""), (_MATCH_TITLES, "where title in (from names)"), (_MATCH_TITLES, "")


class ItemMatch(NamedTuple):
    item_no: int
    item_id: str
    title: str | None


def parse_id(value: object) -> str:
    """Return an id as text: 42, 42.0, "42" and a NumPy 42 are the same id."""
    if type(value) is int:
        return str(value)
    if not isinstance(value, str) and isinstance(value, Real) and not isinstance(value, Integral):
        value = int(float(value)) if float(value).is_integer() else value
    text = str(value).strip()
    if not text or "\0" in text or (not isinstance(value, str) and text in ("None", "nan", "NaT", "<NA>")):
        raise UsageError(f"{value!r} is not an id; give a number or some text")
    if not text.isascii() and any("\ud800" <= character <= "\udfff" for character in text):
        raise UsageError(f"the id {value!r} has a lone surrogate; an id must be valid Unicode text")
    return text


def parse_ids(values: object) -> tuple[str, ...]:
    if values is None:
        return ()
    if isinstance(values, str) or not isinstance(values, Iterable):
        return (parse_id(values),)
    return tuple(map(parse_id, values))


def parse_pairs(values: object) -> tuple[str, ...]:
    """Return NAME=VALUE texts: {"a": 1}, "a=1" and ["a=1"] are the same."""
    if isinstance(values, Mapping):
        return tuple(f"{name}={text}" for name, value in values.items() for text in parse_ids(value))
    return parse_ids(values)


def validate_list_length(n: int) -> int:
    if isinstance(n, bool) or not hasattr(n, "__index__") or not 1 <= n < 2**62:
        raise UsageError(f"n must be a whole number from 1, not {n!r}")
    return int(n)


def match_items(session: Session, names: Sequence[str], ids_only: bool = False) -> dict[str, list[ItemMatch]]:
    """Return, for each of `names`, every item whose id or title it matches."""
    matches: dict[str, list[ItemMatch]] = {name: [] for name in names}
    for query, condition in _MATCH_STEPS[:1] if ids_only else _MATCH_STEPS:
        if unmatched := ", ".join(quote_literal(name) for name in matches if not matches[name]):
            names_table = f"with names as (select unnest([{unmatched}]) as recduck_item), "
            for name, *item in session.fetch_rows(names_table + query.format(names=unmatched, condition=condition)):
                matches[name].append(ItemMatch(*item))
    return matches


def require_single_match(session: Session, name: str, matches: Sequence[ItemMatch]) -> ItemMatch:
    if len(matches) == 1:
        return matches[0]
    if matches:
        candidates = ", ".join(f"{match.item_id} ({match.title})" for match in matches[:10])
        raise UnknownItemError(f"'{name}' is ambiguous; give one of these ids: {candidates}")
    titles = [f"'{title}'" for (title,) in session.fetch_rows("select title from recduck_similar_titles(?)", name)]
    hint = f"the nearest titles are {', '.join(titles)}" if titles else "find its id with `recduck search`"
    raise UnknownItemError(f"unknown item '{name}'; {hint}")


def lookup_item(session: Session, item: Id) -> ItemMatch:
    name = parse_id(item)
    return require_single_match(session, name, match_items(session, [name])[name])
