"""Which items may be recommended. Filters apply before the cut to n, and to fallback items too."""

import re
from typing import NamedTuple

from recduck.errors import RecduckError, UsageError
from recduck.recommending.expressions import build_item_query, find_expression_sources
from recduck.recommending.query import resolve_items
from recduck.recommending.rerank import RerankOptions
from recduck.runtime.quoting import quote_text_list
from recduck.store.cache import Source
from recduck.store.snapshot import Snapshot


class Filters(NamedTuple):
    genres: tuple[str, ...] = ()  # an item needs any one of them
    where: str | None = None
    new_items: bool = False
    include_seen: bool = False
    fill: bool = True
    exclude: tuple[str, ...] = ()
    rerank: RerankOptions | None = None
    again: bool = False  # only the items that the user likes

    def without_exclude(self) -> Filters:
        return self._replace(exclude=()) if self.exclude else self

    def build_conditions(self, snapshot: Snapshot) -> dict[str, str]:
        """Return a SQL condition on the catalog for each filter in use, by option name."""
        conditions = {}
        if self.genres:
            genres = quote_text_list(_resolve_genres(snapshot, self.genres))
            conditions["--genre"] = f"item_id in (select item_id from recduck_genres where genre in {genres})"
        if self.exclude:
            conditions["--exclude"] = f"item_no not in (select unnest({resolve_items(snapshot, self.exclude)}))"
        if self.where:
            query = build_item_query(snapshot.session, "item_id", "({})", self.where, "--where must be a SQL condition")
            conditions["--where"] = f"item_id in ({query})"
        if self.new_items:
            conditions["--new-items"] = "users = 0 and item_id in (select item_id from recduck_terms)"
        return conditions

    def build_candidate_sql(self, snapshot: Snapshot, use_stored_counts: bool) -> str:
        """Return a query for the catalog rows of the allowed items."""
        catalog = get_catalog_view(use_stored_counts and not self.new_items)
        return " and ".join(
            [f"from recduck_unblocked_items('{catalog}') where true", *self.build_conditions(snapshot).values()]
        )

    def find_sources(self, snapshot: Snapshot) -> Source | None:
        """Return the parts of the database that the filters read, or None if the result can change without a write."""
        sources = Source.ALL_DATA if self.new_items else Source.CATALOG
        for expression in filter(None, (self.where, self.rerank and self.rerank.boost)):
            if (expression_sources := find_expression_sources(snapshot, expression)) is None:
                return None
            sources |= expression_sources
        return sources

    def validate_again(self, has_user: bool) -> None:
        if self.again and (self.include_seen or self.new_items or not has_user):
            raise UsageError(
                "--again lists what a user has bought; give a user, and no --likes, --include-seen or --new-items"
            )


NO_FILTERS = Filters()


def get_catalog_view(use_stored_counts: bool) -> str:
    return "recduck_stored_catalog" if use_stored_counts else "recduck_catalog"


def _resolve_genres(snapshot: Snapshot, names: tuple[str, ...]) -> list[str]:
    genres = [genre for (genre,) in snapshot.fetch_rows("select distinct genre from item_genres order by genre")]
    if not genres:
        raise RecduckError("this data has no genres; add them with `recduck load --items FILE`")
    known, requested = set(map(_normalize_genre, genres)), set(map(_normalize_genre, names))
    for name in names:
        if _normalize_genre(name) not in known:
            raise RecduckError(f"unknown genre '{name}'; choose from {', '.join(genres[:40])}, one per --genre")
    return [genre for genre in genres if _normalize_genre(genre) in requested]


def _normalize_genre(genre: str) -> str:
    return re.sub(r"[\s_-]", "", genre.casefold())
