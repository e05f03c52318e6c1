"""The table `incoming`, whose rules follow the scale and the kinds of event."""

import string
from collections.abc import Mapping

from recduck.runtime.quoting import quote_literal
from recduck.runtime.session import Session
from recduck.store.event_kinds import DEFAULT_KINDS
from recduck.store.settings import read_raw_settings
from recduck.store.sql_files import read_sql_file

MEANING_CODES = {"like": 2, "interest": 1, "ignore": 0, "dislike": -1}  # as in sql/store/merge.sql
# SQL matches kinds without these, and in lower case. A regular expression would take milliseconds to plan.
_MARKS = " " + string.punctuation
_WITHOUT_MARKS = dict.fromkeys(map(ord, _MARKS))
_KEY = f"'=' || translate(lower(kind), {quote_literal(_MARKS)}, '') || ','"


def read_kinds(session: Session) -> dict[str, str]:
    """The kinds that loads have met, with their meanings."""
    return dict(session.fetch_rows("select kind, meaning from recduck_kinds"))


def get_meaning(kind: str, kinds: Mapping[str, str]) -> str | None:
    """By the given kinds, or else by the usual words."""
    return index_meanings(kinds).get(get_kind_key(kind))


def build_meaning_macro(kinds: Mapping[str, str]) -> str:
    found = f"try_cast(substr({_listed(kinds)}, instr({_listed(kinds)}, {_KEY}) - 2, 2) as tinyint)"
    # The words that loads have met come first, as they stand: searching for each row's word would take most of a load.
    met = "".join(
        f"when kind = {quote_literal(word)} then {MEANING_CODES[index_meanings(kinds)[get_kind_key(word)]]} "
        for word in kinds
    )
    found = f"case {met}else {found} end::tinyint" if met else found
    return (
        f"create or replace macro recduck_meaning(kind) as {found};\n"
        "comment on macro recduck_meaning is 'Private. What a kind of event means, as a number.';\n"
    )


def write_kinds(session: Session, kinds: Mapping[str, str]) -> None:
    session.con.execute("delete from recduck_kinds")
    session.con.execute(
        "insert into recduck_kinds select unnest(?::varchar[]), unnest(?::varchar[])",
        [list(kinds), list(kinds.values())],
    )
    session.con.execute(build_meaning_macro(kinds))


def create_incoming_table(session: Session) -> None:
    """Empty, with the rules that hold now."""
    settings = read_raw_settings(session)
    scale_rule = "rating between {scale_low} and {scale_high}" if "scale_low" in settings else "rating is null"
    session.con.execute(
        read_sql_file("store/incoming").format(
            scale_rule=scale_rule.format(**{key: float(settings[key]) for key in settings if key.startswith("scale")}),
            kind_rule=f"contains({_listed(read_kinds(session))}, {_KEY})",
        )
    )


def get_kind_key(kind: str) -> str:
    return kind.lower().translate(_WITHOUT_MARKS)


def index_meanings(kinds: Mapping[str, str]) -> dict[str, str]:
    return DEFAULT_KINDS | {get_kind_key(kind): meaning for kind, meaning in kinds.items()}


def _listed(kinds: Mapping[str, str]) -> str:
    """Each word after its code. One string is quicker to plan than a map."""
    return quote_literal(
        "".join(f"{MEANING_CODES[meaning]:2}={key}," for key, meaning in index_meanings(kinds).items())
    )
