"""Convert a text file to UTF-8 with LF line endings, one block at a time."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

lazy import chardet
lazy import numpy as np

from recduck.errors import RecduckError
from recduck.loading.context import LoadContext, format_value

BLOCK_BYTES = 1 << 20
MAX_LINE_BYTES = 2 << 20
_ENCODING_SAMPLE_LINES = 20
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp1251", "gb18030", "cp932", "cp949"]


@dataclass
class TextFile:
    path: Path
    encoding_note: str = ""  # for the summary: an encoding other than UTF-8, with one decoded value
    line_count: int = 0  # not counting empty lines at the end of a block
    has_space_before_quote: bool = False  # DuckDB would read such spaces as data
    has_long_line: bool = False
    has_carriage_returns: bool = False
    encoding_sample: list[bytes] = field(default_factory=list)
    """The first non-ASCII lines. ASCII lines do not distinguish encodings."""


def convert_to_utf8(context: LoadContext, path: Path, name: str, charset: str | None) -> TextFile:
    """Return `path`, or a converted copy, as UTF-8 that DuckDB may read. `charset` is from an HTTP header."""
    text_file = _scan_file(path)
    if not (text_file.encoding_sample or text_file.has_carriage_returns or context.options.encoding):
        text_file.path = context.ensure_readable(path)
        return text_file
    encoding = context.options.encoding or charset or _detect_encoding(text_file, name)
    line_number, block = 1, ""
    with (
        path.open(encoding=encoding, errors="surrogateescape") as source,
        (output_path := context.create_temp_path()).open("w", encoding="utf-8", newline="") as target,
    ):
        try:
            while block := source.read(BLOCK_BYTES):
                target.write(block.removeprefix("\ufeff").replace("\0", ""))
                line_number += block.count("\n")
        except UnicodeError:
            line_number += re.split("[\udc80-\udcff]", block)[0].count("\n")
            hint = "correct it, or name the file's encoding with --encoding"
            raise context.options.build_ambiguity_error(
                f"{name}, line {line_number} is not {encoding} text", hint
            ) from None
    text_file = _scan_file(output_path)
    if text_file.encoding_sample and not re.match("(?i)utf.?8", encoding):
        values = re.split(r'[,;:|"\t\n]+', b"".join(text_file.encoding_sample).decode(errors="ignore"))
        text_file.encoding_note = (
            f", {encoding} as in {format_value(max(values, key=lambda value: len(value.encode()) - len(value)))}"
        )
    return text_file


def _scan_file(path: Path) -> TextFile:
    """Count the lines of `path`, and collect what determines its encoding and how it can be parsed."""
    text_file = TextFile(path)
    with path.open("rb") as file:
        while block := file.read(BLOCK_BYTES):
            line_remainder = file.readline(MAX_LINE_BYTES)
            block += line_remainder
            text_file.has_long_line |= len(line_remainder) == MAX_LINE_BYTES
            if not text_file.encoding_sample and b"\0" in block:
                text_file.encoding_sample = [block]  # UTF-16 cannot be split into lines before it is decoded
            elif len(text_file.encoding_sample) < _ENCODING_SAMPLE_LINES and not block.isascii():
                lines = (line for line in block.splitlines(keepends=True) if not line.isascii())
                text_file.encoding_sample += islice(lines, _ENCODING_SAMPLE_LINES - len(text_file.encoding_sample))
            text_file.has_carriage_returns |= b"\r" in block
            text_file.has_space_before_quote |= b'"' in block and b'  "' in block
            text_file.line_count += 1 + int(np.count_nonzero(np.frombuffer(block.rstrip(b"\n"), np.uint8) == ord("\n")))
    return text_file


def _detect_encoding(text_file: TextFile, name: str) -> str:
    """Return the encoding of the first non-ASCII lines. A later line that fails to decode is reported by number."""
    with text_file.path.open("rb") as file:
        header = file.readline(200)
    sample = b"".join(text_file.encoding_sample[: max(3, len(text_file.encoding_sample) // 2)])
    sample = header + sample if header.isascii() and b"\0" not in sample else sample
    if (encoding := chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]) is None:
        raise RecduckError(f"{name} is not text, Parquet, a workbook or a DuckDB file; save the table as one of those")
    return "utf-8" if encoding == "ascii" else encoding


def iterate_nonblank_lines(path: Path, first_line: int, skip_count: int = 0) -> Iterator[int]:
    """Yield the numbers of the non-blank lines from `first_line` on, omitting the first `skip_count`."""
    with path.open("rb") as file:
        yield from islice(
            (line_number for line_number, line in enumerate(file, 1) if line_number >= first_line and line.strip()),
            skip_count,
            None,
        )
