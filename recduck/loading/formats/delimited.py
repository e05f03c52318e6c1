"""Open delimited text: detect the delimiter and split records, tolerating the malformed quoting of real exports.

A field is quoted only if its closing quote ends it, so `"Weird Al" Yankovic` keeps its quotes.
"""

import re
from collections import deque
from collections.abc import Iterable, Iterator

from recduck.errors import RecduckError
from recduck.loading.columns.aliases import TableSchema
from recduck.loading.columns.header import find_best_header_row, get_modal_width
from recduck.loading.context import LoadContext
from recduck.loading.formats.encoding import BLOCK_BYTES, MAX_LINE_BYTES, TextFile
from recduck.loading.formats.text_table import TextTable, open_text_table
from recduck.loading.options import LoadOptions
from recduck.loading.table import SAMPLE_ROWS, Record

_DELIMITERS = {"::": "'::'", "\t": "tabs", ";": "semicolons", ",": "commas", "|": "pipes", " ": "spaces"}
_QUOTED_CONTENT = r'(?:[^"]++|"")*+'
_LINE_INSIDE_QUOTES = re.compile(_QUOTED_CONTENT)
_UNCLOSED_FIELD = re.compile(f' *"{_QUOTED_CONTENT}')


def open_delimited(
    context: LoadContext, name: str, text_file: TextFile, schema: TableSchema, options: LoadOptions
) -> TextTable:
    if text_file.has_long_line:
        raise RecduckError(
            f"{name} has a line longer than the limit of {MAX_LINE_BYTES >> 20} MB; check that it is a table"
        )
    with text_file.path.open(encoding="utf-8", newline="\n") as file:
        delimiter = options.delimiter or _find_delimiter(
            file.readlines(BLOCK_BYTES // 4)[:SAMPLE_ROWS], schema, options
        )

    def read_records() -> Iterator[Record]:
        with text_file.path.open(encoding="utf-8", newline="\n") as file:
            yield from RecordSplitter(delimiter).iterate_records(file)

    description = f"split at {_DELIMITERS.get(delimiter, repr(delimiter))}{text_file.encoding_note}"
    table = open_text_table(context, name, description, read_records, schema, options)
    table.text_file, table.delimiter, table.row_unit = text_file, delimiter, "line"
    return table


def _find_delimiter(lines: list[str], schema: TableSchema, options: LoadOptions) -> str:
    """Return the delimiter that yields a recognized header, or else the most uniform field count."""

    def score_delimiter(delimiter: str) -> tuple[float, ...]:
        rows = [fields for _, fields in RecordSplitter(delimiter).iterate_records(lines)]
        width = get_modal_width(rows)
        if options.layout in ("baskets", "sequences"):  # lengths vary, so count the lines that split
            split_count = sum(len(row) > 1 for row in rows)
            return (min(split_count, 0.5) if delimiter == " " else split_count,)
        role_count, header_index = find_best_header_row(rows, schema, options)
        has_header = role_count >= min(2, len(schema.roles)) and len(rows[header_index]) > 1
        uniformity = sum(len(row) == width for row in rows) / len(rows) if width > 1 else 0
        if delimiter == " ":  # spaces also occur inside names and titles
            if width > 2 and uniformity == 1 and all(re.fullmatch(r"[-\d.]+", cell) for row in rows for cell in row):
                return 0, True, uniformity, True, width - 0.5  # numbers between a mixture of spaces and tabs
            return 0, 0, uniformity / 2 * (has_header or len(schema.roles) > 1)
        return (
            has_header * role_count,
            uniformity > 0.8 and delimiter in ("::", "\t"),
            uniformity,
            delimiter != "|",
            width,
        )

    scores = {delimiter: score_delimiter(delimiter) for delimiter in _DELIMITERS}
    best = max(scores, key=lambda delimiter: scores[delimiter])
    return best if any(scores[best][:3]) else ","


class RecordSplitter:
    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        separator = r"[ \t]+" if delimiter == " " else re.escape(delimiter)
        self._separator = re.compile(separator)
        self._quoted_field = re.compile(rf' *"({_QUOTED_CONTENT})" *?(?={separator}|\Z)')
        self._backslash_quoted_field = re.compile(rf' *"((?:[^"\\]++|\\.)*+)" *?(?={separator}|\Z)')

    def iterate_records(self, lines: Iterable[str]) -> Iterator[Record]:
        """Yield the non-blank records of `lines`."""
        delimiter = self.delimiter
        source = enumerate(lines, 1)
        lookahead: deque[tuple[int, str]] = deque()
        while entry := lookahead.popleft() if lookahead else next(source, None):
            line_number, line = entry
            line = line.rstrip("\n")
            if '"' not in line or delimiter == "::":
                fields = line.split() if delimiter == " " else line.split(delimiter)
            else:
                fields, is_open = self._split_fields(line.strip() if delimiter == " " else line)
                if is_open:
                    fields = self._read_multiline_record(line, source, lookahead) or (
                        fields if delimiter in "\t|" else []
                    )
                    if not fields:
                        yield line_number, []
                        continue
            if "".join(fields).strip():
                yield line_number, fields

    def _split_fields(self, text: str) -> tuple[list[str], bool]:
        """Return the fields (none if a line break is outside quotes), and whether the last quote is unclosed."""
        fields, offset, is_open = [], 0, False
        while True:
            if match := self._quoted_field.match(text, offset):
                fields.append(match[1].replace('""', '"'))
            elif match := self._backslash_quoted_field.match(text, offset):
                fields.append(match[1].replace('\\"', '"'))
            separator = self._separator.search(text, match.end() if match else offset)
            if not match:
                is_open = is_open or bool(_UNCLOSED_FIELD.fullmatch(text, offset))
                fields.append(text[offset : separator.start() if separator else None])
                if "\n" in fields[-1] and not is_open:
                    return [], False
            if not separator:
                return fields, is_open
            offset = separator.end()

    def _read_multiline_record(
        self, line: str, source: Iterator[tuple[int, str]], lookahead: deque[tuple[int, str]]
    ) -> list[str]:
        """Return the fields of the record that starts at `line` and continues in the following lines.

        If its quote is not properly closed, return no fields and push the consumed lines back onto `lookahead`.
        """
        consumed_lines: list[tuple[int, str]] = []
        size = len(line)
        while size < MAX_LINE_BYTES and (entry := lookahead.popleft() if lookahead else next(source, None)):
            consumed_lines.append(entry)
            size += len(entry[1])
            if _LINE_INSIDE_QUOTES.fullmatch(entry[1]):
                continue
            text = line + "\n" + "".join(next_line for _, next_line in consumed_lines).removesuffix("\n")
            fields, is_open = self._split_fields(text)
            if is_open:
                continue
            if fields:
                return fields
            break
        lookahead.extendleft(reversed(consumed_lines))
        return []
