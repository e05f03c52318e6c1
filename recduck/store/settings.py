"""The `settings` table, and the constants that SQL reads it by."""

import math
from dataclasses import dataclass
from datetime import datetime

from recduck.errors import RecduckError, UsageError
from recduck.runtime.quoting import quote_literal
from recduck.runtime.session import Session

type Scale = tuple[float, float]
LIKE_DISTANCE = 0.3

# Each is also a macro, `recduck_<key>()`, because a constant is far quicker to plan than a subquery.
_CONSTANTS = {
    "scale_low": ("double", None),
    "scale_high": ("double", None),
    "like_at": ("double", None),
    "newest_at": ("timestamp", None),
    "next_event_id": ("bigint", "0"),
    "has_traits": ("boolean", "false"),  # and genres for them to point to
    "orders_alone": ("boolean", "false"),  # there are orders, and next to none has a user
    "filler": ("varchar", "popular"),
}


@dataclass(frozen=True)
class Settings:
    scale: Scale | None  # None where the data has no ratings
    like_at: float | None
    newest_at: datetime | None  # None where it has no times
    model: str | None  # the fitted model's spec
    is_empty: bool
    has_only_anonymous_orders: bool  # there are orders, and almost none has a user
    remote_items: int  # after a fit on a cluster, so many items keep its counts, of events that the file does not hold

    def require_events(self, purpose: str) -> None:
        if self.remote_items:
            raise RecduckError(
                f"this file was fitted on a cluster, and does not hold the events {purpose}; run recduck.spark.fit"
                " again, or load a sample of them into a new --db"
            )


def read_settings(session: Session) -> Settings:
    values = read_raw_settings(session)
    return Settings(
        scale=(float(values["scale_low"]), float(values["scale_high"])) if "scale_low" in values else None,
        like_at=float(values["like_at"]) if "like_at" in values else None,
        newest_at=datetime.fromisoformat(values["newest_at"]) if "newest_at" in values else None,
        model=values.get("model"),
        is_empty=not session.fetch_rows(
            "select 1 from recduck_item_codes where is_logged union all select 1 from incoming limit 1"
        ),
        has_only_anonymous_orders="orders_alone" in values,
        remote_items=int(values.get("remote_items", 0)),
    )


def read_raw_settings(session: Session) -> dict[str, str]:
    return dict(session.fetch_rows("select key, value from settings where value is not null"))


def write_settings(session: Session, **values: object) -> None:
    """None removes a setting."""
    session.con.execute("delete from settings where list_contains(?, key)", [list(values)])
    kept = {key: str(value) for key, value in values.items() if value is not None}
    session.con.execute(
        "insert into settings select unnest(?::varchar[]), unnest(?::varchar[])", [list(kept), list(kept.values())]
    )
    session.con.execute(build_constants_sql({key: kept.get(key) for key in values}))


def build_constants_sql(values: dict[str, str | None]) -> str:
    """The macros for those of some settings that have one."""
    return "".join(
        f"create or replace macro recduck_{key}() as {'null' if value is None else quote_literal(value)}::{kind};\n"
        f"comment on macro recduck_{key} is 'Private. The setting {key}.';\n"
        for key, (kind, default) in _CONSTANTS.items()
        if key in values
        for value in [values[key] or default]
    )


def build_all_constants_sql(settings: dict[str, str]) -> str:
    return build_constants_sql({key: settings.get(key) for key in _CONSTANTS})


def validate_scale(scale: Scale) -> Scale:
    try:
        low, high = map(float, scale)
    except TypeError, ValueError:
        low = high = math.nan
    if not (low < high and math.isfinite(high - low)):
        raise UsageError("--scale takes the lowest rating and then the highest, such as --scale 1 5")
    return low, high


def get_default_like_threshold(scale: Scale) -> float:
    """The rating at distance 0.3 from the best: 3.5 of 5, or 7 of 10."""
    return convert_distance_to_rating(LIKE_DISTANCE, scale)


def convert_distance_to_rating(distance: float, scale: Scale) -> float:
    low, high = scale
    return round(high - distance * (high - min(0, low)), 9)


def require_data(session: Session) -> Settings:
    settings = read_settings(session)
    if settings.is_empty and not session.fetch_rows("select 1 from user_traits union all select 1 from items limit 1"):
        raise RecduckError("the database holds no ratings; add some with `recduck load FILE`")
    return settings
