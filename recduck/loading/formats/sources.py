"""Open any source: detect a file's format from its contents, and select a directory's files by name."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from recduck.errors import RecduckError, UsageError
from recduck.loading.columns.aliases import EVENTS_SCHEMA, ITEMS_SCHEMA, PAIRS_SCHEMA, TableSchema
from recduck.loading.columns.matching import find_columns
from recduck.loading.context import LoadContext, format_names
from recduck.loading.formats import typed
from recduck.loading.formats.delimited import open_delimited
from recduck.loading.formats.encoding import convert_to_utf8
from recduck.loading.formats.files import SourceFile, decompress_file, list_members, locate_files, read_signature
from recduck.loading.formats.text_table import open_rows
from recduck.loading.formats.typed import open_json
from recduck.loading.formats.workbook import open_workbook
from recduck.loading.options import LoadOptions
from recduck.loading.table import Table
from recduck.store.files import is_duckdb

_JSON_SIGNATURE = re.compile(rb'(\s*//.*\n)*\s*(\[\s*)?(\{\s*["}]|\]\s*$)')
_UNSUPPORTED_FORMATS = {
    rb"SQLite format 3": "a SQLite database",
    rb"\s*<(!doctype|html|\?xml)": "a web page or XML",
    rb"\s*```": "Markdown",
    rb"%PDF": "a PDF",
    rb"(?s).{257}ustar": "a tar archive",
    rb"ARROW1": "an Arrow file",
}
_DATA_FILE_NAME = re.compile(
    r".*\.(csv|tsv|tab|psv|txt|dat|data|item|inter|parquet|pq|json|jsonl|ndjson|xlsx|xls|ods)|[^.]*"
)
_DOCUMENT_FILE_NAME = re.compile(r"read_?me|licen[sc]e|copying|changelog|notes?\b")
_RATINGS_FILE_STEM = re.compile(r"ratings?|u\.data|user_artists|interactions|.*\.inter")
_ITEMS_FILE_STEM = re.compile(r"items?|.*\.item|movies?|films|artists|products|books|articles|anime|games|catalog(ue)?")
_MONTHS = (
    "jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?"
)
_HOLDOUT_FILE_STEM = re.compile(r"(.*[\W_])?(test|testing|val|valid|validation|dev|holdout)([\W_\d].*)?")


@dataclass
class SourceReader:
    """Opens the tables that one argument refers to. Each is expected to match `schema`."""

    context: LoadContext
    schema: TableSchema
    options: LoadOptions
    find_items: bool = False
    item_files: list[SourceFile] = field(default_factory=list)
    """With `find_items`, the item file found in the same directory as the ratings."""

    def open_tables(self, source: Any) -> list[Table]:
        """Return the tables of `source`: a path, a URL, an in-memory table, or a list of those or of rows."""
        entries = list(source) if isinstance(source, list | tuple) else [source]
        if not entries:
            raise UsageError("the list of sources is empty; give at least one file or table")
        if all(isinstance(entry, list | tuple | dict) for entry in entries) and not isinstance(source, dict):
            return [open_rows(self.context, entries, self.schema, self.options)]
        tables, seen_paths = list[Table](), set[Path]()
        for entry in entries:
            if not isinstance(entry, str | os.PathLike | SourceFile):
                tables.append(typed.open_object(self.context, entry))
                continue
            try:
                for file in [entry] if isinstance(entry, SourceFile) else locate_files(self.context, entry):
                    if (path := file.fetch().resolve()) not in seen_paths:
                        seen_paths.add(path)
                        tables += map(
                            self._open_table, self._select_files(SourceFile(file.name, path.absolute, file.charset))
                        )
            except PermissionError as error:
                raise RecduckError(f"no permission to read {error.filename}; check its permissions") from None
        return tables

    def _select_files(self, source_file: SourceFile) -> list[SourceFile]:
        """Return the files to read from a directory or an archive, or else `source_file` itself."""
        name, path = source_file.name, source_file.fetch()
        if self.context.session.is_database_file(path) or (members := list_members(self.context, path, name)) is None:
            return [source_file]
        files = select_data_files(name, members)
        if self.schema not in (EVENTS_SCHEMA, PAIRS_SCHEMA):
            return (select_item_files(name, files) if self.schema is ITEMS_SCHEMA else []) or files
        selected_files = select_rating_files(name, files, self._has_pair_columns)
        self.item_files += select_item_files(name, files) if self.find_items and len(files) > 1 else []
        if self.schema is EVENTS_SCHEMA and (
            unread_files := [file for file in files if file not in selected_files + self.item_files]
        ):
            self.context.add_note(f"Not read from {name}: {format_file_names(unread_files)}.")
        return selected_files

    def _has_pair_columns(self, file: SourceFile) -> bool:
        try:
            return bool(find_columns(self._open_table(file), PAIRS_SCHEMA, self.options))
        except RecduckError:
            return False

    def _open_table(self, file: SourceFile) -> Table:
        """Detect the format of `file` and open it."""
        context, schema, options, name, path = self.context, self.schema, self.options, file.name, file.fetch()
        if context.session.is_database_file(path):
            return typed.open_database(context, path, name, schema, options)
        signature = read_signature(decompressed_path := decompress_file(context, path, name))
        if is_duckdb(signature) and b"\0" in signature:
            return typed.open_database(context, decompressed_path, name, schema, options)
        for pattern, format_name in _UNSUPPORTED_FORMATS.items():
            if re.match(pattern, signature, re.IGNORECASE):
                raise RecduckError(
                    f"{name} is {format_name}, which recduck does not read; give the table as CSV or Parquet"
                )
        if options.table or options.query:
            raise UsageError(f"--table and --query need a DuckDB file, and {name} is not one; omit them")
        if signature.startswith(b"PAR1\x15"):
            return typed.open_parquet(context, context.ensure_readable(decompressed_path), name)
        if signature.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            return open_workbook(context, decompressed_path, name, schema, options)
        text_file = convert_to_utf8(
            context, decompressed_path, name, file.charset if decompressed_path == path else None
        )
        if _JSON_SIGNATURE.match(read_signature(text_file.path)):
            return open_json(context, text_file, name)
        return open_delimited(context, name, text_file, schema, options)


def _get_base_name(file: SourceFile) -> str:
    """Return the lowercase file name without a compression suffix."""
    return re.sub(r"\.(gz|bz2|xz|zst)$", "", PurePosixPath(file.name).name.lower())


def _get_stem(file: SourceFile) -> str:
    """Return the base name without its extension, except where that identifies the file, as in `u.data`."""
    base_name = _get_base_name(file)
    return (
        base_name
        if base_name.startswith("u.") or base_name.endswith((".inter", ".item"))
        else PurePosixPath(base_name).stem
    )


def select_data_files(name: str, files: list[SourceFile]) -> list[SourceFile]:
    """Return the `files` that may hold a table, by name. `name` is their directory or archive."""
    matches = (
        files
        if len(files) == 1
        else [
            f
            for f in files
            if _DATA_FILE_NAME.fullmatch(_get_base_name(f)) and not _DOCUMENT_FILE_NAME.match(_get_base_name(f))
        ]
    )
    if not matches:
        raise RecduckError(
            f"{name} contains no data file; recduck reads CSV and other text, Parquet, JSON and workbooks"
        )
    return matches


def select_item_files(name: str, files: list[SourceFile]) -> list[SourceFile]:
    """Return the file that has an item file's name, as a list of at most one."""
    if len(matches := [file for file in files if _ITEMS_FILE_STEM.fullmatch(_get_stem(file))]) > 1:
        raise RecduckError(f"{name} has several item files ({format_file_names(matches)}); select one with --items")
    return matches


def select_rating_files(
    name: str, files: list[SourceFile], has_pairs: Callable[[SourceFile], bool]
) -> list[SourceFile]:
    """Return the file that has a ratings file's name, or else the one series of files that satisfy `has_pairs`."""
    if len(files) == 1:
        return files
    files = [file for file in files if not _ITEMS_FILE_STEM.fullmatch(_get_stem(file))]
    files = [file for file in files if not _HOLDOUT_FILE_STEM.fullmatch(_get_stem(file))] or files
    if named_files := [file for file in files if _RATINGS_FILE_STEM.fullmatch(_get_stem(file))]:
        matches = [
            file for file in files if _get_stem(file).startswith(_get_stem(named_files[0])) or file in named_files
        ]
        if len(matches) == 1:
            return matches
    else:
        matches = files if len(set(map(_get_series_key, files))) == 1 else list(filter(has_pairs, files))
        if len(set(map(_get_series_key, matches))) == 1:
            # Include the unreadable files of the series, so that their errors are reported.
            return [file for file in files if _get_series_key(file) == _get_series_key(matches[0])]
    cause = f"cannot determine which files in {name} contain the ratings ({format_file_names(matches or files)})"
    raise RecduckError(f"{cause}; pass their paths instead of the directory")


def _get_series_key(file: SourceFile) -> str:
    """Return the stem without what differs between the parts of one table: numbers, hashes and months."""
    return re.sub(rf"[\W_]+|[a-f]*\d[\da-f]*|(?<![a-z])({_MONTHS})(?![a-z])", "", _get_stem(file))


def format_file_names(files: list[SourceFile]) -> str:
    return format_names([PurePosixPath(file.name).name for file in files], 8)
