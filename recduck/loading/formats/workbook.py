"""Read one sheet of a workbook."""

import io
import re
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

lazy from python_calamine import CalamineError, CalamineWorkbook

from recduck.errors import RecduckError
from recduck.loading.columns.aliases import TableSchema
from recduck.loading.columns.header import matches_schema
from recduck.loading.context import LoadContext, format_names, summarize_error
from recduck.loading.formats.files import translate_archive_errors
from recduck.loading.formats.text_table import UNCALCULATED, open_text_table
from recduck.loading.options import LoadOptions
from recduck.loading.table import SAMPLE_ROWS, Record, Table

MAX_CELLS = 30_000_000
_SHEET_DIMENSION = re.compile(rb'<dimension ref="(?:\w+:)?([A-Z]+)(\d+)"')
_UNCALCULATED_FORMULA = re.compile(
    rb'<c (r="\w+")(?![^>]*t="str")[^>]*><f\b[^>]*>(?:[^<]*</f>)?(?:<v ?/>|<v></v>)?</c>'
)


def open_workbook(context: LoadContext, path: Path, name: str, schema: TableSchema, options: LoadOptions) -> Table:
    """Open the sheet that --sheet names, or else the only one that matches `schema`."""
    try:
        data, is_ods = _preprocess_workbook(path, name)
        book = CalamineWorkbook.from_filelike(data)
        sheet_names = (
            book.sheet_names if options.sheet is None else [_select_sheet(name, book.sheet_names, str(options.sheet))]
        )
        sheets = [book.get_sheet_by_name(sheet_name, load_merged_cells=not is_ods) for sheet_name in sheet_names]
    except CalamineError as error:
        raise RecduckError(
            f"{name} cannot be read as a workbook ({summarize_error(error)}); save it again, or as CSV"
        ) from None
    non_empty_sheets = matches = [sheet for sheet in sheets if sheet.height] or sheets[:1]
    if len(non_empty_sheets) > 1:
        samples = [
            [row for _, row in islice(_iterate_sheet_records(sheet, is_ods), SAMPLE_ROWS)] for sheet in non_empty_sheets
        ]
        matches = [
            sheet
            for sheet, sample in zip(non_empty_sheets, samples, strict=True)
            if matches_schema(sample, schema, options)
        ]
        sheet_names = [sheet.name for sheet in non_empty_sheets]
        if len(matches) != 1:
            raise options.build_ambiguity_error(
                f"{name} has several sheets ({format_names(sheet_names)})",
                f"select one with --sheet{schema.hint_suffix}",
            )
        sheet_names.remove(matches[0].name)
        context.add_note(f"{name}: read sheet {matches[0].name}, not {format_names(sheet_names)}.")
    return open_text_table(
        context, name, f"sheet {matches[0].name}", lambda: _iterate_sheet_records(matches[0], is_ods), schema, options
    )


def _select_sheet(name: str, sheet_names: list[str], requested_name: str) -> str:
    """Return the sheet name for `requested_name`, which is a name in any case or a position from 1."""
    sheets_by_key = {str(position): sheet_name for position, sheet_name in enumerate(sheet_names, 1)}
    sheets_by_key |= {sheet_name.casefold(): sheet_name for sheet_name in sheet_names}
    if requested_name.casefold() not in sheets_by_key:
        raise RecduckError(f"{name} has no sheet {requested_name!r}; --sheet takes one of: {format_names(sheet_names)}")
    return sheets_by_key[requested_name.casefold()]


def _preprocess_workbook(path: Path, name: str) -> tuple[io.BytesIO, bool]:
    """Return the workbook with uncalculated formulas marked, and whether it is OpenDocument.

    Calamine holds a sheet's whole extent in memory, reads a formula with no result as an empty cell, and ignores
    OpenDocument's merged cells. So oversized sheets and merged OpenDocument rows are rejected here.
    """
    if not zipfile.is_zipfile(path):
        return io.BytesIO(path.read_bytes()), False
    with (
        translate_archive_errors(name),
        zipfile.ZipFile(path) as archive,
        zipfile.ZipFile(data := io.BytesIO(), "w") as output_archive,
    ):
        for member in archive.namelist():
            xml = archive.read(member)
            if dimension := _SHEET_DIMENSION.search(xml, 0, 10_000):
                width = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(dimension[1])))
                if width * int(dimension[2]) > MAX_CELLS:
                    cause = (
                        f"a sheet of {name} reaches {(dimension[1] + dimension[2]).decode()}, over {MAX_CELLS:,} cells"
                    )
                    raise RecduckError(f"{cause}; clear the cells outside the table, or save it as CSV")
            if re.search(rb'table:number-rows-spanned="(?!1")', xml):
                raise RecduckError(
                    f"{name} has merged cells, which recduck reads only in xlsx and xls; save it as xlsx"
                )
            marker_cell = rb'<c \1 t="inlineStr"><is><t>%b</t></is></c>' % UNCALCULATED.encode()
            output_archive.writestr(member, _UNCALCULATED_FORMULA.sub(marker_cell, xml) if b"</f>" in xml else xml)
    return io.BytesIO(data.getvalue()), "mimetype" in archive.namelist()


def _iterate_sheet_records(sheet: Any, is_ods: bool) -> Iterator[Record]:
    """Yield the non-blank rows of `sheet`. A merged cell's value is repeated in each of its rows."""
    if not sheet.height:
        return
    spans = [] if is_ods else sheet.merged_cell_ranges
    merge_bottoms = {(top, left - sheet.start[1]): bottom for (top, left), (bottom, _) in spans}
    active_merges: dict[int, tuple[int, str]] = {}  # by column: the last row of a merged cell, and its value
    for row, cells in enumerate(sheet.iter_rows(preserve_errors=True)):
        fields = list(map(_format_cell, cells))
        if merge_bottoms:
            active_merges = {index: cell for index, cell in active_merges.items() if cell[0] >= row}
            active_merges |= {
                index: (merge_bottoms[row, index], text)
                for index, text in enumerate(fields)
                if (row, index) in merge_bottoms
            }
        if "".join(fields).strip():
            for index, (_, text) in active_merges.items():
                if index < len(fields):
                    fields[index] = text
            yield row + 1, fields


def _format_cell(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer():
        # A spreadsheet keeps 15 digits. A longer number keeps its exponent, so that it is rejected as an id.
        return str(int(cell)) if abs(cell) < 1e15 else f"{cell:.16e}"
    return str(getattr(cell, "value", cell))
