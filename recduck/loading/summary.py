"""The result of a load, as attributes and as printable lines."""

from dataclasses import dataclass, field
from pathlib import Path

from recduck.loading.context import format_count, format_names
from recduck.messages import format_message
from recduck.store.write import WriteStatistics


@dataclass(kw_only=True)
class LoadSummary(WriteStatistics):
    """What a load read and stored. Totals are those of the database, or of the source in a dry run."""

    database: Path | None  # the file that was written; None for a database in memory
    dry_run: bool = False
    sources: list[str] = field(default_factory=list)
    columns: dict[str, str] = field(default_factory=dict)  # the source column of each role
    unused: list[str] = field(default_factory=list)
    rows: int = 0  # the valid rows, including those already stored or of an ignored kind
    no_user: int = 0
    order_only: int = 0  # the rows of `no_user` that are stored as order lines
    no_item: int = 0
    unrated: int = 0
    kinds: dict[str, tuple[str, int]] = field(default_factory=dict)  # the meaning and row count of each kind
    orders: int = 0
    scale: tuple[float, float] | None = None
    like_at: float | None = None
    first_rows: list[str] = field(default_factory=list)
    item_sources: list[str] = field(default_factory=list)
    catalogue: int = 0
    genres: int = 0
    tags: int = 0
    attributes: list[str] = field(default_factory=list)
    unmatched_items: int = 0  # catalog items with no events
    unlisted_items: int = 0  # items with events that are not in the catalog
    traits: int | None = None
    affinities: int | None = None
    bad_count: int = 0
    bad_rows: list[str] = field(default_factory=list)  # messages for the first rows that --skip-bad-rows skipped
    notes: list[str] = field(default_factory=list)

    def list_facts(self) -> list[tuple[str, str]]:
        """Return the summary as (label, text) pairs, without the empty ones."""
        catalog = _format_counts((self.catalogue, "item", ""), (self.genres, "genre", ""), (self.tags, "tag", ""))
        catalog += " (the stored catalogue is kept)" * bool(self.catalogue and not self.item_sources)
        catalog += f"; also {format_names(self.attributes, 10)}" * bool(self.attributes)
        unmatched = (
            (self.unmatched_items, "item", " with no rating"),
            (self.unlisted_items, "rated item", " not listed"),
        )
        facts = [
            *(self._list_event_facts() if self.sources else []),
            *(("Items", source) for source in self.item_sources),
            ("Catalogue", catalog * bool(self.sources or self.item_sources)),
            ("Unmatched", _format_counts(*unmatched) * bool(self.items and (self.sources or self.item_sources))),
            ("Traits", _format_counts((self.traits or 0, "row", ""))),
            ("Affinity", _format_counts((self.affinities or 0, "row", ""))),
            *(("Bad row", cause) for cause in self.bad_rows),
            ("Bad rows", _format_counts((self.bad_count - len(self.bad_rows), "other", ", not listed"))),
            *(("Note", format_message(note)) for note in self.notes),
            ("Dry run", "nothing was written") if self.dry_run else ("Database", str(self.database or "in memory")),
        ]
        return [(label, text) for label, text in facts if text]

    def _list_event_facts(self) -> list[tuple[str, str]]:
        rows = _format_counts(
            (self.rows, "", "read"),
            (self.overlap, "", "already stored"),
            (self.merged, "", "merged into another row of the same pair"),
            (self.unrated, "", "with no rating (seen, not rated)"),
            (self.order_only, "", "with no user (kept for their orders)"),
        )
        no_user = (self.no_user - self.order_only, "row", " with no user")
        kinds = [f"{kind} = {meaning} ({count:,})" for kind, (meaning, count) in self.kinds.items()]
        amount_clause = ", unless its amounts add up to 0 or less" * ("amount" in self.columns)
        scale = "" if kinds else f"no ratings; every pair is a like{amount_clause}"
        if self.scale:
            scale = f"{self.scale[0]:g} to {self.scale[1]:g}; a like is {self.like_at:g} or more"
        totals = f"{format_count(self.pairs, 'pair')} of "
        totals += f"{format_count(self.users, 'user')} and {format_count(self.items, 'item')}"
        return [
            ("Source", format_names(self.sources, 5, None)),
            (
                "Columns",
                describe_columns(self.columns) + f"; not used: {format_names(self.unused, 8)}" * bool(self.unused),
            ),
            *(("Row", row) for row in self.first_rows),
            ("Rows", rows),
            (
                "Skipped",
                _format_counts(no_user, (self.no_item, "row", " with no item"), (self.bad_count, "bad row", "")),
            ),
            ("Events", format_names(kinds, 20, None)),
            ("Orders", f"{self.orders:,}" * bool(self.orders)),
            ("Scale", scale),
            (
                "Recorded",
                _format_counts((self.kept, "event", " kept"), (self.superseded, "event", " superseded by the file")),
            ),
            ("In source" if self.dry_run else "Stored", f"{totals}; {format_count(self.likes, 'like')}"),
        ]

    def __str__(self) -> str:
        return "\n".join(f"{label:<10} {text}" for label, text in self.list_facts())


def _format_counts(*parts: tuple[int, str, str]) -> str:
    """Join the (count, noun, suffix) parts whose count is not 0. The noun may be empty."""
    return ", ".join(
        (format_count(count, noun) if noun else f"{count:,} ") + suffix for count, noun, suffix in parts if count
    )


def describe_columns(columns: dict[str, str]) -> str:
    """Return `role = column` for each role, without the index suffix of a trait role."""
    return ", ".join(f"{role.rstrip('0123456789')} = {name}" for role, name in columns.items())
