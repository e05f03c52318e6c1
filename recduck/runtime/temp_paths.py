"""A registry of temporary files and directories, so that a command can remove them before an immediate exit."""

import shutil
from contextlib import suppress
from pathlib import Path

_PATHS: set[Path] = set()


def register_temp_path(path: Path) -> Path:
    _PATHS.add(path)
    return path


def remove_temp_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()
    _PATHS.discard(path)


def remove_all_temp_paths() -> None:
    for path in list(_PATHS):
        remove_temp_path(path)
