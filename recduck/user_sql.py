"""Run user-supplied SQL, with its parameters, data frames and file references."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import duckdb

from recduck import export
from recduck.errors import RecduckError, UsageError
from recduck.results import Result
from recduck.runtime import named_files
from recduck.runtime.named_files import Params
from recduck.runtime.session import Session
from recduck.store.schema import get_reserved_names


def run_user_sql(
    session: Session,
    query: str,
    params: Params | None,
    tables: Mapping[str, Any] | None,
    write: bool,
    output: str | os.PathLike[str] | None,
) -> Result:
    """Run `query` in one transaction, which is read-only unless `write`.

    `tables` maps table names to data frames. If `output` is given, the rows go to that file and are not returned.
    """
    _check_query(session, query, write)
    frames = dict(tables or {})
    if isinstance(params, Mapping):
        frames |= {name: value for name, value in params.items() if _is_frame(value)}
        params = {name: _to_builtin_value(value) for name, value in params.items() if not _is_frame(value)}
    elif isinstance(params, str | bytes | set) or _is_frame(params) or not isinstance(params, Iterable | None):
        raise UsageError(
            f"params must be a list (for ? and $1) or a dict (for $name), not {type(params).__name__};"
            " pass data frames in tables={'name': frame}"
        )
    else:
        params = [_to_builtin_value(value) for value in (() if params is None else params)]
    if output is not None:
        export.check_target(session, Path(output), [*export.find_quoted_paths(query), *_find_path_params(params)])
    output_files: dict[Path, Path] = {}

    def run_transaction(query: str, params: Params) -> Result:
        with session.begin_transaction("" if write else "read only"):
            result = _execute_query(session, query, params, output)
            if write:
                _reject_stored_temp_paths(session, query)
            for target, temp_file in output_files.items():
                export.check_target(session, target, suffixes=None)
                export.publish_file(temp_file, target)
            return result

    if frames:  # by default DuckDB infers a pandas column's type from a sample, and rounds the other values to it
        session.con.execute(f"set pandas_analyze_sample = {2**40}")
    with ExitStack() as stack:
        for name, frame in frames.items():
            stack.enter_context(session.register_table(name, _prepare_frame(name, frame)))
        return named_files.run_with_named_files(
            session, run_transaction, query, params, output_files if write else None
        )


def _execute_query(session: Session, query: str, params: Params, output: str | os.PathLike[str] | None) -> Result:
    if output is None:
        return Result.from_cursor(session.con.execute(query, params))
    rows = session.con.sql(query, params=params or None)
    if rows is None:
        raise RecduckError(f"the statement returns no rows to write to {output}; omit --output")
    return Result({}, [], [f"Wrote {export.write_file(session, rows, Path(output)):,} rows to {output}."])


def _find_path_params(params: Params) -> list[Any]:
    values = params.values() if isinstance(params, Mapping) else params
    return [value for value in values if isinstance(value, str) and "." in value.lstrip(".")]


def _to_builtin_value(value: Any) -> Any:
    """Convert a NumPy scalar to a Python scalar, and a path to a string. Return any other value unchanged."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if hasattr(value, "item") and not hasattr(value, "__len__") else value


def _is_frame(value: object) -> bool:
    return hasattr(type(value), "columns") or type(value).__name__ in ("DataFrame", "RecordBatchReader")


def _prepare_frame(name: str, frame: Any) -> Any:
    """Validate `name` and `frame`, and return an object that DuckDB can register as a table."""
    if name.lower() in get_reserved_names() or name.lower().startswith("recduck_"):
        raise UsageError(f"table name '{name}' is reserved by recduck; pass the data frame under another name")
    if not _is_frame(frame):
        raise UsageError(f"table '{name}' has type {type(frame).__name__}; pass a pandas, Polars or Arrow table")
    if type(frame).__module__.startswith("polars."):  # DuckDB reads a bare Arrow stream without pyarrow
        return SimpleNamespace(__arrow_c_stream__=frame.lazy().collect().__arrow_c_stream__)
    return frame


def _reject_stored_temp_paths(session: Session, query: str) -> None:
    """Raise if `query` stored a view or macro that refers to a temporary copy, which is deleted after this call."""
    directory_name = session.sandbox.directory.name
    definitions_sql = "select sql from duckdb_views() union all select macro_definition from duckdb_functions()"
    if directory_name in query and session.fetch_rows(
        f"from ({definitions_sql}) where contains(sql, ?)", directory_name
    ):
        raise RecduckError("a view or macro cannot read a file; store the file's rows with `create table` instead")


def _check_query(session: Session, query: str, write: bool) -> None:
    """Raise if `query` has a disallowed statement. A read-only transaction alone permits temp tables and SET."""
    statements = session.con.extract_statements(query)
    if not statements:
        raise UsageError("the query is empty; try `recduck sql 'from ratings limit 5'`")
    if any(statement.type == duckdb.StatementType.TRANSACTION for statement in statements) and write:
        raise UsageError("the query already runs in one transaction; remove BEGIN, COMMIT and ROLLBACK")
    if any(statement.type == duckdb.StatementType.ATTACH for statement in statements) and write:
        raise RecduckError("sql cannot attach a database; read its table with read_duckdb('FILE', table_name = 'NAME')")
    if not write and not all(_is_read_only(session, statement) for statement in statements):
        raise RecduckError(named_files.READ_ONLY_MESSAGE)


def _is_read_only(session: Session, statement: duckdb.Statement) -> bool:
    """Return whether `statement` only reads.

    PIVOT expands to several statements and EXPLAIN ANALYZE executes its operand, so both must also parse as a subquery.
    """
    if statement.type == duckdb.StatementType.SELECT:
        return True
    inner_query = re.sub(r"(?i)^\s*explain(\s+analy[sz]e|\s*\(\s*(analy[sz]e|format)[^)]*\))?", "", statement.query)
    try:
        session.con.extract_statements(f"from ({inner_query.rstrip().rstrip(';')}\n)")
    except duckdb.ParserException:
        return False
    return statement.type.name in ("EXPLAIN", "MULTI")
