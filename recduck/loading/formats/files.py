"""Resolve a path, a URL or standard input to local, uncompressed files."""

import glob
import os
import re
import sys
import zipfile
import zlib
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path, PurePosixPath
from string import punctuation
from typing import IO
lazy from compression.lzma import LZMAError
lazy from compression.zstd import ZstdError
lazy from http.client import HTTPException
lazy from urllib.parse import quote, unquote, urlsplit
lazy from urllib.request import Request, urlopen

from recduck.errors import RecduckError
from recduck.loading.context import LoadContext, summarize_error
from recduck.loading.formats.encoding import BLOCK_BYTES
from recduck.loading.options import is_encoding

MAX_EXPANSION_RATIO = 500
"""An archive may expand by this factor, or to UNCHECKED_EXPANSION_BYTES. Real tables expand 3 to 20 times."""
UNCHECKED_EXPANSION_BYTES = 64 << 20
URL_TIMEOUT_SECONDS = 30
_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"BZh[1-9]1AY": "bz2", rb"\xfd7zXZ\0": "lzma", rb"\(\xb5/\xfd|P\*M\x18": "zstd"}


@dataclass
class SourceFile:
    name: str
    fetch: Callable[[], Path]
    """Returns a local path. An archive member is extracted only when this is called."""
    charset: str | None = None


def locate_files(context: LoadContext, source: str | os.PathLike[str]) -> list[SourceFile]:
    """Return each file or directory that `source` refers to."""
    text = os.fspath(source)
    if text == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise RecduckError("nothing is piped to standard input; pipe a file in, or give its path in place of -")
        return [SourceFile("standard input", _save_stream(context, sys.stdin.buffer, "standard input").absolute)]
    if re.match(r"\w\w+://", text):
        return [_download_file(context, text)]
    path = Path(os.path.expanduser(text))
    if not text or not os.path.exists(path):
        if matches := sorted(glob.glob(str(path))) if text else []:
            return [SourceFile(match, Path(match).absolute) for match in matches]
        raise RecduckError(f"there is no file or directory {text!r}; check the path")
    if not (path.is_file() or path.is_dir()):  # a pipe can be read only once
        with path.open("rb") as pipe:
            path = _save_stream(context, pipe, text)
    return [SourceFile(text, path.absolute)]


def _download_file(context: LoadContext, url: str) -> SourceFile:
    """Download `url`. Names and messages omit its credentials and query string, which often are secrets."""
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or parts.port == 0:
            raise ValueError
    except ValueError:
        raise RecduckError("the URL is not a valid http(s) address; write / ? # in a password as %2F %3F %23") from None
    credentials, _, host = parts.netloc.rpartition("@")
    name = f"{parts.scheme}://{host}{parts.path}"
    request = Request(f"{parts.scheme}://{host}" + quote(f"{parts.path}?{parts.query}".removesuffix("?"), punctuation))
    if credentials:
        request.add_unredirected_header("Authorization", "Basic " + b64encode(unquote(credentials).encode()).decode())
    try:
        with urlopen(request, timeout=URL_TIMEOUT_SECONDS) as response:
            size, charset = response.length, response.headers.get_content_charset("")
            path = _save_stream(context, response, name, total=size)
    except (OSError, HTTPException, ValueError) as error:
        reason = re.sub(r"\?\S+", "", summarize_error(error))
        raise RecduckError(f"cannot download {name}: {reason}; check the URL, or pass a local file") from None
    if size is not None and path.stat().st_size < size:
        raise RecduckError(f"the download of {name} is incomplete ({path.stat().st_size:,} of {size:,} bytes); retry")
    return SourceFile(name, path.absolute, charset if is_encoding(charset) else None)


def _save_stream(
    context: LoadContext, stream: IO[bytes], name: str, *, total: int | None = None, compressed_size: int | None = None
) -> Path:
    """Copy `stream` to a temporary file. If `compressed_size` is given, enforce the expansion limit."""
    path, size = context.create_temp_path(), 0
    with path.open("wb") as output_file, context.session.progress(f"Reading {name}", total) as advance:
        while block := stream.read(BLOCK_BYTES):
            size += output_file.write(block)
            if compressed_size is not None:
                _check_expansion(name, size, compressed_size)
            advance(len(block))
    return path


def _check_expansion(name: str, size: int, compressed_size: int) -> None:
    if size > max(UNCHECKED_EXPANSION_BYTES, MAX_EXPANSION_RATIO * compressed_size):
        raise RecduckError(
            f"{name} expands to over {MAX_EXPANSION_RATIO} times its size; if you trust it, extract it first"
        )


@contextmanager
def translate_archive_errors(name: str) -> Iterator[None]:
    """Convert the errors of a corrupt archive to `RecduckError`."""
    try:
        yield
    except (EOFError, OSError, RuntimeError, zipfile.BadZipFile, zlib.error, LZMAError, ZstdError) as error:
        if isinstance(error, OSError) and error.errno not in (None, 22):
            raise  # a file system error, not a corrupt archive
        raise RecduckError(
            f"{name} is truncated or damaged ({summarize_error(error)}); download or export it again"
        ) from None


def read_signature(path: Path) -> bytes:
    """Return the first 512 bytes of `path`, which identify its format."""
    with path.open("rb") as file:
        return file.read(512)


def decompress_file(context: LoadContext, path: Path, name: str) -> Path:
    """Return a decompressed copy of `path`, or `path` itself if it is not compressed."""
    signature = read_signature(path)
    for magic, module in _COMPRESSIONS.items():
        if re.match(magic, signature):
            with translate_archive_errors(name), import_module(f"compression.{module}").open(path) as stream:
                return _save_stream(context, stream, name, compressed_size=path.stat().st_size)
    return path


def list_members(context: LoadContext, path: Path, name: str) -> list[SourceFile] | None:
    """Return the files of a directory or a zip archive, or None for any other `path`."""
    if path.is_dir():  # subdirectories are searched only if it has no files of its own
        levels = (sorted(filter(Path.is_file, path.glob("*/" * depth + "*"))) for depth in range(4))
        names = ([file.relative_to(path).as_posix() for file in level] for level in levels)
        relative_paths: list[str] = next(filter(None, (list(filter(_is_visible, level)) for level in names)), [])
        return [
            SourceFile(f"{name.rstrip('/')}/{relative_path}", (path / relative_path).absolute)
            for relative_path in relative_paths
        ]
    if not read_signature(path).startswith((b"PK\3\4", b"PK\5\6")):
        return None
    with translate_archive_errors(name), zipfile.ZipFile(path) as archive:
        entries = sorted(archive.infolist(), key=lambda entry: entry.filename)
    if any(entry.flag_bits & 1 for entry in entries):
        raise RecduckError(f"{name} is encrypted; extract it with its password first")
    _check_expansion(name, sum(entry.file_size for entry in entries), path.stat().st_size)
    if any(entry.filename in ("[Content_Types].xml", "mimetype") for entry in entries):
        return None  # a workbook

    def extract_member(entry: zipfile.ZipInfo) -> Path:
        with translate_archive_errors(name), zipfile.ZipFile(path) as archive, archive.open(entry) as stream:
            return _save_stream(context, stream, name, total=entry.file_size)

    visible = [entry for entry in entries if _is_visible(entry.filename)]
    return [
        SourceFile(f"{name}/{entry.filename}", partial(extract_member, entry))
        for entry in visible
        if not entry.is_dir()
    ]


def _is_visible(name: str) -> bool:
    return not any(part.startswith((".", "_", "~$")) for part in PurePosixPath(name).parts)
