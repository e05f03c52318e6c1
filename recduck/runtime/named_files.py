"""Give user-supplied SQL access to the files that it names, which are outside the sandbox.

DuckDB's permission error names the denied path. If that path occurs in the query or its parameters, it is replaced by a
temporary path inside the sandbox, and the query is retried. A path that occurs only in a stored view or macro stays
denied.
"""

import glob
import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import duckdb

from recduck.errors import RecduckError
from recduck.runtime.quoting import quote_identifier, quote_literal
from recduck.runtime.session import Session

type Params = Sequence[Any] | Mapping[str, Any]

READ_ONLY_MESSAGE = "sql is read-only by default; add --write to run a statement that may modify data or files"
_DENIED_PATH = re.compile(r'Cannot access (?:file|directory) "(.*?)" - file system', re.DOTALL)
_FILE_ARGUMENT_PREFIX = re.compile(r"(?i)(\b(from|join|to)|\b(read_\w+|\w+_scan)\s*\([^()]*)\s*$")
_COPY_TARGET_PREFIX = re.compile(r"(?i)\bto\s*$")


def find_denied_path(error: Exception) -> str | None:
    return match[1] if (match := _DENIED_PATH.search(str(error))) else None


def run_with_named_files[T](
    session: Session,
    action: Callable[[str, Params], T],
    query: str,
    params: Params = (),
    output_files: dict[Path, Path] | None = None,
) -> T:
    """Retry `action(query, params)` until no path in `query` or `params` is denied, and return its result.

    A failed call of `action` must have no side effects. Temporary copies last until the session's operation ends.
    `copy ... to` is allowed only if `output_files` is given; each target path is added to it with its temporary file.
    """
    while True:
        try:
            return action(query, params)
        except duckdb.PermissionException as error:
            if (denied_path := find_denied_path(error)) is None:
                raise
            path_pattern = f"{re.escape(quote_literal(denied_path))}|{re.escape(quote_identifier(denied_path))}"
            if "." in denied_path:  # as in `from stock.csv`
                path_pattern += rf"|(?<=\s){re.escape(denied_path)}(?![\w.])"
            occurrences = list(re.finditer(path_pattern, query))
            file_arguments = [
                occurrence for occurrence in occurrences if _FILE_ARGUMENT_PREFIX.search(query, 0, occurrence.start())
            ]
            if not file_arguments and _contains_path(params, denied_path):
                params = _replace_path(params, denied_path, _copy_into_sandbox(session, denied_path))
                continue
            if not occurrences:
                raise
        occurrence = (file_arguments or occurrences)[-1]
        if not _COPY_TARGET_PREFIX.search(query, 0, occurrence.start()):
            temp_path = _copy_into_sandbox(session, denied_path)
        elif output_files is None:
            raise RecduckError(READ_ONLY_MESSAGE)
        else:
            target = Path(denied_path).expanduser()
            temp_path = str(output_files.setdefault(target, session.create_temp_directory() / target.name))
        query = query[: occurrence.start()] + quote_literal(temp_path) + query[occurrence.end() :]


def _copy_into_sandbox(session: Session, denied_path: str) -> str:
    """Copy the files that match the path or glob `denied_path` into the sandbox, and return a glob for the copies.

    The copies keep their directory names, which hold the keys of a Hive-partitioned dataset.
    """
    pattern = os.path.abspath(os.path.expanduser(denied_path))
    matches = [pattern] if os.path.exists(pattern) else glob.glob(pattern, recursive=True)
    files = [path for path in map(Path, matches) if not (path.is_dir() or session.is_database_file(path))]
    if not files:
        raise RecduckError(f"no file matches {denied_path!r}; check the path, which must be local")
    directory = session.create_temp_directory()
    for file in files:
        temp_copy = directory.joinpath(*file.parts[1:])
        temp_copy.parent.mkdir(parents=True, exist_ok=True)
        with file.open("rb") as source, temp_copy.open("wb") as target:  # unlike copyfile, this can read a pipe
            shutil.copyfileobj(source, target, 1 << 20)
    return str(Path(glob.escape(str(directory)), *Path(pattern).parts[1:]))


def _contains_path(value: Any, denied_path: str) -> bool:
    if isinstance(value, Mapping | list | tuple):
        elements = value.values() if isinstance(value, Mapping) else value
        return any(_contains_path(element, denied_path) for element in elements)
    return isinstance(value, str) and value == denied_path


def _replace_path(value: Any, denied_path: str, temp_path: str) -> Any:
    if not _contains_path(value, denied_path):
        return value
    if isinstance(value, Mapping):
        return {key: _replace_path(element, denied_path, temp_path) for key, element in value.items()}
    if isinstance(value, str):
        return temp_path
    return [_replace_path(element, denied_path, temp_path) for element in value]
