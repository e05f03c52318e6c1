"""The options of a load, validated and normalized."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from recduck.errors import RecduckError, UsageError
from recduck.store.event_kinds import MEANINGS, normalize_kind
from recduck.store.settings import Scale, validate_scale

type Column = str | int | None
"""A column's name, its position from 1, or "none". None matches it by the role's aliases."""

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
_CHOICES = {
    "date_order": ("dmy", "mdy", "ymd"),
    "decimal": ("point", "comma"),
    "layout": ("wide", "baskets", "sequences"),
    "overlap": ("skip", "add"),
}


@dataclass(frozen=True)
class LoadOptions:
    """Each field except the last two is the `recduck load` option of the same name."""

    append: bool = False
    replace: bool = False
    replace_all: bool = False
    overlap: str | None = None
    dry_run: bool = False
    scale: Scale | None = None
    like_at: float | None = None
    event: dict[str, str] = field(default_factory=dict)
    layout: str | None = None
    as_user: str | int | None = None
    user_col: Column = None
    item_col: Column = None
    rating_col: Column = None
    amount_col: Column = None
    time_col: Column = None
    event_col: Column = None
    order_col: Column = None
    trait_col: Sequence[str | int] = ()
    title_col: Column = None
    genres_col: Column = None
    weight_col: Column = None
    items_id_col: Column = None
    encoding: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    items_header: bool | None = None
    missing: Sequence[str] = ()
    skip_bad_rows: bool = False
    date_order: str | None = None
    decimal: str | None = None
    table: str | None = None
    query: str | None = None
    sheet: str | int | None = None
    fixed_hint: str | None = None  # replaces every hint, for a command that has none of these options
    stored_date_order: str | None = None  # the date order of the stored events, for an append

    def build_ambiguity_error(self, cause: str, hint: str) -> RecduckError:
        """Return the error for ambiguous input. `hint` names the option that resolves it."""
        return RecduckError(f"{cause}; {self.fixed_hint or hint}")

    def with_changes(self, **changes: Any) -> Self:
        return replace(self, **changes)


def read_options(arguments: Mapping[str, Any]) -> LoadOptions:
    """Return the validated load options among `arguments`. Other keys and None values are ignored."""
    values = {option.name: value for option in fields(LoadOptions) if (value := arguments.get(option.name)) is not None}
    for name in _CHOICES.keys() & values.keys():
        values[name] = choice = str(values[name]).lower()
        if choice not in _CHOICES[name]:
            raise UsageError(f"--{name.replace('_', '-')} takes one of {', '.join(_CHOICES[name])}, not {choice!r}")
    options = LoadOptions(**values)
    options = options.with_changes(
        replace=options.replace or options.replace_all,
        scale=None if options.scale is None else validate_scale(options.scale),
        event=_parse_event_meanings(options.event),
        trait_col=tuple(_to_list(options.trait_col)),
        missing=[str(value).strip() for value in _to_list(options.missing)],
        delimiter=options.delimiter and _DELIMITER_NAMES.get(options.delimiter.lower(), options.delimiter),
    )
    if (delimiter := options.delimiter) is not None and (
        not 1 <= len(delimiter.encode()) <= 4 or set(delimiter) & set('"\r\n')
    ):
        raise UsageError(
            f"--delimiter takes 1 to 4 bytes with no quote or line break, or tab or space, not {delimiter!r}"
        )
    if options.encoding is not None and not is_encoding(options.encoding):
        raise UsageError(f"unknown encoding {options.encoding!r}; --encoding takes a name such as utf-8 or shift_jis")
    for is_invalid, message in (
        (options.append and options.replace, "pass --append or --replace, not both"),
        (options.overlap and not options.append, "--overlap requires --append"),
        (options.table and options.query, "pass --table or --query, not both"),
        (
            "as_user" in values and (options.layout or options.user_col),
            "--as-user cannot be combined with --layout or --user-col; omit one",
        ),
        (not str(options.as_user).strip(), "--as-user is empty; pass a user id"),
        (
            options.layout == "sequences" and options.append,
            "--layout sequences does not support --append; load all sequences with --replace",
        ),
    ):
        if is_invalid:
            raise UsageError(message)
    return options


def is_encoding(name: str) -> bool:
    try:
        return bool("a".encode(name))
    except LookupError:
        return False


def _to_list(value: Any) -> list[Any]:
    return [value] if isinstance(value, str | int | float) else list(value)


def _parse_event_meanings(value: Any) -> dict[str, str]:
    """Return the meaning of each normalized kind, from a mapping or from strings such as `view=ignore`."""
    assignments = (
        [f"{kind}={meaning}" for kind, meaning in value.items()] if isinstance(value, Mapping) else _to_list(value)
    )
    meanings = {
        normalize_kind(assignment.rpartition("=")[0]): assignment.rpartition("=")[2].strip().lower()
        for assignment in assignments
    }
    if "" in meanings or not set(meanings.values()) <= set(MEANINGS):
        raise UsageError(
            f"--event takes a kind and a meaning ({', '.join(MEANINGS)}), as in --event view=ignore; got {value!r}"
        )
    return meanings
