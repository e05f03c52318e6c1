"""The recognized column names (aliases) of each role, and the roles of each type of input file."""

import re
from dataclasses import dataclass

_RECBOLE_TYPE_SUFFIX = r":(token|float)(_seq)?$"  # as in `user_id:token`


def normalize_name(name: str) -> str:
    """Return `name` without case, spacing, punctuation or a bracketed unit: `User ID` and `userId` give `userid`."""
    return re.sub(r"[\W_]+", "", re.sub(rf"(?<=\w)\s*[(\[].*[)\]]\s*$|{_RECBOLE_TYPE_SUFFIX}", "", name).casefold())


def to_column_name(name: str) -> str:
    """Return the name under which a column is stored: `Unit Price` gives `unit_price`."""
    return re.sub(r"\W+", "_", re.sub(_RECBOLE_TYPE_SUFFIX, "", name).lower()).strip("_")


def _build_aliases(words: str, suffixes: tuple[str, ...] = ("",)) -> frozenset[str]:
    """Return the normalized combinations of each of the space-separated `words` with each suffix."""
    return frozenset(normalize_name(word + suffix) for word in words.split() for suffix in suffixes)


USER_NOUNS = "user customer client member visitor reviewer reader listener player buyer shopper viewer"
_ITEM_NOUNS = (
    "item movie film product book article artist track song game anime recipe video show course business lineitem"
)
_ORDER_NOUNS = "order invoice receipt transaction basket"
_ID_SUFFIXES = ("id", "ids", "no", "number", "code", "key")

type AliasGroups = tuple[frozenset[str], ...]
"""The aliases of a role, by priority. A group is used only if no column matches an earlier group."""

USER_ALIASES: AliasGroups = (
    _build_aliases(USER_NOUNS, _ID_SUFFIXES) | _build_aliases(USER_NOUNS) | _build_aliases("uid cust_id"),
    _build_aliases("username person person_id account_id profile_id"),
    _build_aliases(USER_NOUNS, ("email", "email_address")) | _build_aliases("email email_address billing_email"),
    _build_aliases(USER_NOUNS, ("name",)),  # last, because two users may have the same name
)
_ITEM_ID_ALIASES = _build_aliases(_ITEM_NOUNS, (*_ID_SUFFIXES, "sku")) | _build_aliases("iid sku stock_code isbn asin")
TITLE_ALIASES: AliasGroups = (
    _build_aliases("title name") | _build_aliases(_ITEM_NOUNS, ("title", "name")) | _build_aliases("primary_title"),
    _build_aliases(_ITEM_NOUNS) | _build_aliases("original_title"),
)
DESCRIPTION_ALIASES: AliasGroups = (
    _build_aliases("description") | _build_aliases(_ITEM_NOUNS, ("description",)),
    _build_aliases("overview synopsis summary plot"),
)
ITEM_ALIASES: AliasGroups = (
    _ITEM_ID_ALIASES | _build_aliases(_ITEM_NOUNS),
    _build_aliases(_ITEM_NOUNS, ("title", "name")) | _build_aliases("title"),
)
RATING_ALIASES: AliasGroups = (
    _build_aliases("rating ratings score stars star_rating user_rating book_rating review_score overall"),
    _build_aliases("my_rating your_rating"),
)
AMOUNT_ALIASES: AliasGroups = (
    _build_aliases("amount quantity qty count plays play_count listens listen_count hours hours_played playtime")
    | _build_aliases("views clicks purchases units lineitem_quantity quantity_purchased"),
    _build_aliases("weight"),
)
TIME_ALIASES: AliasGroups = (
    _build_aliases("timestamp datetime ts unix_time unix_timestamp unix_review_time"),
    _build_aliases(
        "time date rated_at created_at event_time purchased_at date_rated ordered_at viewed_at watched_at played_at"
    )
    | _build_aliases("invoice order purchase rating review event transaction", ("date", "time", "timestamp")),
    _build_aliases("updated_at date_read"),
)
EVENT_ALIASES: AliasGroups = (
    _build_aliases("event action interaction behavior behaviour activity", ("", "type")) | _build_aliases("event_name"),
)
ORDER_ALIASES: AliasGroups = (
    *(_build_aliases(word, endings) for word in _ORDER_NOUNS.split() for endings in (("id",), ("", *_ID_SUFFIXES))),
    _build_aliases("session user_session visit", ("", *_ID_SUFFIXES)),
)
GENRES_ALIASES: AliasGroups = (_build_aliases("genres genre"), _build_aliases("categories category product_category"))
TAGS_ALIASES: AliasGroups = (_build_aliases("tags tag"), _build_aliases("keywords keyword"))
WEIGHT_ALIASES: AliasGroups = (_build_aliases("weight membership degree relevance strength"),)
CODE_COLUMN_NAME = re.compile(r"(^|_|imdb|tmdb)(id|code|zip|phone|isbn\d*|ean|upc|sku|version)$|(post|zip|bar)code$")
"""Matches the stored names of columns whose digits are identifiers, not quantities."""


@dataclass(frozen=True)
class Role:
    """What a column holds, such as the user or the rating."""

    name: str
    aliases: AliasGroups
    option: str | None = None  # the field of LoadOptions that names this column
    required: bool = False
    is_auxiliary: bool = False  # its column may also have another role, and an ambiguous match is ignored

    @property
    def flag(self) -> str | None:
        return "--" + self.option.replace("_", "-") if self.option else None


@dataclass(frozen=True)
class TableSchema:
    """The roles of one type of input file. Without a header, the first `positional_count` roles match by position."""

    roles: tuple[Role, ...]
    positional_count: int
    header_flags: str | None = "--items-header or --no-items-header"
    """If None, an ambiguous first row is read as data. The result reports it as an unknown id, so no row is lost."""
    hint_suffix: str = ", in a load of this file alone"
    """Appended to a hint whose option applies to the event file if the load has one."""


_USER_ROLE = Role("user", USER_ALIASES, "user_col", required=True)
_ITEM_ROLE = Role("item", ITEM_ALIASES, "item_col", required=True)
_TRAIT_ROLE = Role("trait", (_build_aliases("trait traits characteristic feature attribute"),), required=True)

EVENTS_SCHEMA = TableSchema(
    (
        _USER_ROLE,
        _ITEM_ROLE,
        Role("rating", RATING_ALIASES, "rating_col"),
        Role("time", TIME_ALIASES, "time_col"),
        Role("amount", AMOUNT_ALIASES, "amount_col"),
        Role("event", EVENT_ALIASES, "event_col"),
        Role("order", ORDER_ALIASES, "order_col", is_auxiliary=True),
        Role("title", (*TITLE_ALIASES, DESCRIPTION_ALIASES[0]), "title_col", is_auxiliary=True),
        Role("genres", GENRES_ALIASES[:1], "genres_col", is_auxiliary=True),
    ),
    positional_count=4,
    header_flags="--header or --no-header",
    hint_suffix="",
)
PAIRS_SCHEMA = TableSchema((_USER_ROLE, _ITEM_ROLE), 2, None)
USERS_SCHEMA = TableSchema(
    (Role("user", (*USER_ALIASES, _build_aliases("id users")), "user_col", required=True),), 1, None
)
ITEMS_SCHEMA = TableSchema(
    (
        Role(
            "item",
            (
                _ITEM_ID_ALIASES | _build_aliases("id"),
                _build_aliases(_ITEM_NOUNS),
                ITEM_ALIASES[1] | _build_aliases("name"),
            ),
            "items_id_col",
            True,
        ),
        Role("title", TITLE_ALIASES, "title_col"),
        Role("genres", GENRES_ALIASES, "genres_col"),
        Role("weight", WEIGHT_ALIASES, "weight_col"),
        Role("tags", TAGS_ALIASES, is_auxiliary=True),
    ),
    positional_count=3,
)
_TRAIT_USER_ROLE = Role("user", (USER_ALIASES[0], _build_aliases("id"), *USER_ALIASES[1:]), "user_col", required=True)
TRAITS_SCHEMA = TableSchema(
    (_TRAIT_USER_ROLE, _TRAIT_ROLE, Role("weight", (*WEIGHT_ALIASES, _build_aliases("value score")))), 3
)
_DELTA_ROLE = Role(
    "delta", (_build_aliases("delta delta_c affinity"), *WEIGHT_ALIASES, _build_aliases("value score")), required=True
)
AFFINITY_SCHEMA = TableSchema(
    (_TRAIT_ROLE, Role("genre", (*GENRES_ALIASES, TAGS_ALIASES[0]), required=True), _DELTA_ROLE), 3
)
