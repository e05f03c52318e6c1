"""Parse event kinds, and resolve the meaning of each."""

import re

from recduck.loading.context import LoadContext, format_names
from recduck.loading.options import LoadOptions
from recduck.loading.table import RawTable
from recduck.loading.values.convert import (
    ColumnParser,
    RowCheck,
    build_ascii_forms_sql,
    build_clean_text_sql,
    build_is_missing_sql,
)
from recduck.store.event_kinds import DEFAULT_KINDS, normalize_kind

SALE_KINDS = re.compile("purchas|buy|bought|order|transaction|sale|sold|paid|pay|complete|return|refund")
RETURN_KINDS = "(return|refund)(ed)?"


def build_kind_parser(raw: RawTable) -> ColumnParser:
    """Return the parser of the event column. An empty kind is a bad row, unless the table has ratings."""
    is_optional = "rating" in raw.types or raw.get_label("event") == "kind"  # as in an export of `events`
    checks = [] if is_optional else [RowCheck(build_is_missing_sql("event_value", ()), "is not an event kind")]
    return ColumnParser(
        f"lower({build_ascii_forms_sql(build_clean_text_sql(raw, 'raw_event'))})", checks, is_expensive=True
    )


def get_meaning(kind: str, options: LoadOptions) -> str:
    """Return the meaning of `kind` from --event or the defaults, or an empty string if it is unknown."""
    return options.event.get(normalize_kind(kind)) or DEFAULT_KINDS.get(normalize_kind(kind), "")


def count_kinds(context: LoadContext, raw: RawTable, rows: str, options: LoadOptions) -> dict[str, int]:
    """Return the row count of each kind in the table `rows`, most frequent first. Raise if one is unknown."""
    query = f"select event_value, count(*) from {rows} where event_value is not null group by 1 order by 2 desc, 1"
    counts = dict(context.session.fetch_rows(query))
    check_kinds_are_known(raw, counts, options)
    return counts


def check_kinds_are_known(raw: RawTable, counts: dict[str, int], options: LoadOptions) -> None:
    """Raise `RecduckError` if a kind in `counts` has no meaning."""
    if unknown_kinds := [kind for kind in counts if not get_meaning(kind, options)]:
        kind_counts = format_names([f"{kind} ({count:,})" for kind, count in counts.items()], 12)
        raise options.build_ambiguity_error(
            f"{raw.describe_column('event')} has event kinds with no known meaning:"
            f" {format_names(unknown_kinds, 8)}; it has {kind_counts}",
            "pass --event KIND=MEANING for each (like, interest, dislike or ignore), or pass --event-col none",
        )


def resolve_meanings(
    context: LoadContext, kinds: list[str], options: LoadOptions, *, has_ratings: bool
) -> dict[str, str]:
    """Return the meaning to store for each of `kinds` and, in an append, for each stored kind.

    If none of that data has a like, the kinds that mean interest are stored as likes.
    """
    null_kind_query = "select kind from recduck_rows where kind is null and not recorded limit 1"
    stored_kinds_query = f"select kind from event_kinds union all ({null_kind_query})"
    all_kinds = {
        *kinds,
        *(kind for (kind,) in (context.session.fetch_rows(stored_kinds_query) if options.append else [])),
    }
    meanings = {
        kind: get_meaning(kind, options) for kind in sorted(filter(None, all_kinds)) if get_meaning(kind, options)
    }
    has_likes = has_ratings or not kinds or None in all_kinds or "like" in meanings.values()  # a null kind is a like
    return {kind: "like" if meaning == "interest" and not has_likes else meaning for kind, meaning in meanings.items()}
