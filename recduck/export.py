"""Write query results atomically to CSV, JSON or Parquet files, without overwriting an input."""

import glob
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import duckdb

from recduck.errors import RecduckError, UsageError
from recduck.runtime.quoting import FORMULA_START, PLAIN_NUMBER, quote_identifier, quote_literal
from recduck.runtime.session import Session
from recduck.runtime.temp_paths import register_temp_path, remove_temp_path
from recduck.store.files import is_duckdb, read_header
from recduck.store.settings import read_raw_settings, write_settings

TABLE_SUFFIXES = (".csv", ".json", ".parquet")
IMAGE_SUFFIXES = (".png", ".svg")
HTML_SUFFIXES = (".html", ".htm")
_COPY_OPTIONS = {".csv": "format csv, header", ".json": "format json, array", ".parquet": "format parquet"}
_JSON_TOKEN = r'"(?:[^"\\]|\\.)*"|[-+.\w]+|\S'
_MAX_SOURCE_FILES = 1000


def list_input_files(sources: Iterable[object]) -> list[Path]:
    """Return the files that `sources` refer to as paths, directories or glob patterns. Tables and URLs are ignored."""
    flat_sources = [*(source if isinstance(source, list | tuple) else [source]) for source in sources]
    patterns = [
        os.path.expanduser(source)
        for source in flat_sources
        if isinstance(source, str | Path) and "\0" not in str(source)
    ]
    paths = [
        Path(path) for pattern in patterns for path in ([pattern] if os.path.exists(pattern) else glob.glob(pattern))
    ]
    nested_files = (file for path in paths if path.is_dir() for file in islice(path.rglob("*"), _MAX_SOURCE_FILES))
    return [file.resolve() for file in (*paths, *nested_files) if file.is_file()]


def find_quoted_paths(sql: str | None) -> list[str]:
    """Return the quoted strings and identifiers in `sql` that may be file paths, because they contain a dot."""
    literals = [
        text[1:-1].replace(text[0] * 2, text[0]) for text in re.findall(r"'(?:[^']|'')*'|\"[^\"]*\"", sql or "")
    ]
    return [text for text in literals if "." in text.lstrip(".")]


def record_sources(session: Session, sources: Iterable[object]) -> None:
    """Store the paths of `sources` in the settings, so that a later `--output` cannot overwrite them."""
    paths = [
        *_read_recorded_sources(session),
        *(str(file) for file in list_input_files(sources) if file.suffix.lower() in TABLE_SUFFIXES),
    ]
    write_settings(session, sources=json.dumps(list(dict.fromkeys(paths))[-_MAX_SOURCE_FILES:]))


def _read_recorded_sources(session: Session) -> list[str]:
    return list(json.loads(read_raw_settings(session).get("sources", "[]")))


def check_target(
    session: Session, path: Path, inputs: Iterable[object] = (), suffixes: tuple[str, ...] | None = TABLE_SUFFIXES
) -> None:
    """Raise unless `path` is writable, ends in one of `suffixes`, and is neither a database nor an input.

    The inputs are `inputs` and the files of earlier loads. If `suffixes` is None, any suffix is allowed.
    """
    if path.exists():
        if not path.is_file():
            raise RecduckError(f"output {path} is not a regular file; write the output to another path")
        if session.is_database_file(path) or is_duckdb(read_header(path)):
            raise RecduckError(
                f"output {path} is the database or another DuckDB file; write the output to another path"
            )
        if any(
            file.exists() and path.samefile(file)
            for file in [*list_input_files(inputs), *map(Path, _read_recorded_sources(session))]
        ):
            raise RecduckError(f"output {path} is an input file; write the output to another path")
    if suffixes and path.suffix.lower() not in suffixes:
        raise UsageError(
            f"cannot infer the format of {path}; use the suffix {', '.join(suffixes[:-1])} or {suffixes[-1]}"
        )
    if not path.resolve().parent.is_dir():
        raise RecduckError(f"cannot write {path}: its directory does not exist; create the directory first")
    if not os.access(path.resolve().parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise RecduckError(f"cannot write {path}: the file or its directory is read-only; choose another path")


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path in the directory of `path`, and rename it to `path` if the block succeeds."""
    path = path.resolve()
    temp_file = register_temp_path(path.with_name(f".recduck-{uuid.uuid4().hex[:12]}.part"))
    try:
        yield temp_file
        with temp_file.open("rb+") as file:
            os.fsync(file.fileno())
        if path.exists():
            temp_file.chmod(path.stat().st_mode)
        temp_file.replace(path)
    finally:
        remove_temp_path(temp_file)


def publish_file(file: Path, path: Path) -> None:
    """Move `file`, which DuckDB wrote in the sandbox directory, to `path` atomically."""
    if file.is_dir():
        raise RecduckError(f"cannot write {path} as a directory; write a single file, or use a plain DuckDB client")
    with replace_atomically(path) as temp_file:
        try:
            file.rename(temp_file)
        except OSError:  # the rename crosses file systems
            shutil.copyfile(file, temp_file)


def write_file(session: Session, rows: duckdb.DuckDBPyRelation, path: Path) -> int:
    """Write `rows` to `path` in the format of its suffix, and return the row count."""
    suffix, file = path.suffix.lower(), session.create_temp_directory() / "rows"
    with session.register_table("recduck_output", rows), session.progress(f"Writing {path.name}", None):
        types = session.fetch_result("from recduck_output limit 0").types
        columns = (
            ", ".join(_COLUMN_SQL_BUILDERS[suffix](*column) for column in types.items())
            if suffix in _COLUMN_SQL_BUILDERS
            else "*"
        )
        options = f"{_COPY_OPTIONS[suffix]}, use_tmp_file false, preserve_order true"
        row_count = session.fetch_value(
            f"copy (select {columns} from recduck_output) to {quote_literal(file)} ({options})"
        )
        publish_file(file, path)
    return int(row_count)


def _build_csv_column_sql(name: str, sql_type: str) -> str:
    """Return the select expression for a CSV column. A value or header that looks like a formula gets a leading `'`."""
    value = quote_identifier(name)
    if sql_type in ("VARCHAR", "JSON", "BLOB") or sql_type.startswith(("ENUM", "UNION", "VARIANT")):
        value = f"{value}::varchar"
        # The `ascii` test skips the regexes for most text. An `in` list would be planned as a join.
        value = f"""case when (ascii({value}) < 48 or ascii({value}) between 61 and 64)
            and regexp_matches({value}, {quote_literal(FORMULA_START)})
            and not regexp_matches({value}, {quote_literal(PLAIN_NUMBER)}) then '''' || {value} else {value} end"""
    elif sql_type == "DOUBLE":  # in this range `to_json` gives the same text as the cast, in half the time
        value = f"case when abs({value}) between 1e-4 and 1e15 then to_json({value})::varchar else {value}::varchar end"
    is_formula = re.match(FORMULA_START, name) and not re.match(PLAIN_NUMBER, name)
    return f"{value} as {quote_identifier(chr(39) + name if is_formula else name)}"


def _build_json_column_sql(name: str, sql_type: str) -> str:
    """Return the select expression for a JSON column. JSON has no NaN or infinity, so they become null at any depth."""
    value = column = quote_identifier(name)
    if sql_type in ("DOUBLE", "FLOAT"):
        value = f"case when isfinite({column}) then {column} end"
    elif re.search("DOUBLE|FLOAT|JSON|VARIANT", sql_type):
        tokens = f"regexp_extract_all(to_json({column})::varchar, {quote_literal(_JSON_TOKEN)})"
        finite_token = "case when regexp_matches(token, '(?i)^-?(nan|inf)') then 'null' else token end"
        value = f"array_to_string(list_transform({tokens}, lambda token: {finite_token}), '')::json"
    return f"{value} as {column}"


_COLUMN_SQL_BUILDERS = {".csv": _build_csv_column_sql, ".json": _build_json_column_sql}
