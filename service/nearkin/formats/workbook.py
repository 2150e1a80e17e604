"""Workbooks: xlsx, xls and ods. A sheet is read as the text that a CSV export of it would hold."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import islice

import fastexcel
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Ints
from nearkin.core.ingest import Cells
from nearkin.core.ingest.cells import blank_out, is_nothing
from nearkin.core.ingest.names import match_names
from nearkin.core.ingest.spelling import all_match, parse_numbers
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, ServiceError, listing, quote
from nearkin.formats.grid import find_decimal, grid_cells
from nearkin.formats.headers import TOP_ROWS, find_header, header_warnings
from nearkin.formats.notes import (
    HEAD_ROWS,
    MAX_NOTE_ROWS,
    Rows,
    find_block_of_notes,
    first_text,
    footnote_warning,
)
from nearkin.formats.options import FileOptions, ReadLimits
from nearkin.formats.workbook_scan import CELL_BYTES, Sheet, choose_sheet, inspect_workbook
from nearkin.formats.workbook_sizes import check_ods, check_xls

_MIDNIGHT = " 00:00:00"
# The library puts a time of day on this day.
_NO_DAY = "1899-12-31 "
_MAX_SHEETS_TRIED = 20


def read_workbook(data: memoryview, options: FileOptions, limits: ReadLimits) -> Cells:
    """Read the given sheet, or the first, or else the only one that has an expected column."""

    def has_expected(cells: Cells) -> bool:
        return not options.expected or bool(match_names(cells.names, options.expected))

    def fitting(names: list[str]) -> Iterator[Cells]:
        for name in names[:_MAX_SHEETS_TRIED]:
            with suppress(InvalidInputError):
                own = _read(_choose(data, name, options, limits), options, limits)
                if has_expected(own):
                    yield own

    sheet = _choose(data, options.sheet, options, limits)
    cells = _read(sheet, options, limits)
    if options.sheet is not None or not sheet.others:
        return cells
    if not has_expected(cells) and len(found := list(islice(fitting(sheet.others), 2))) == 1:
        cells = found[0]
    name, *others = cells.sheets
    message = f"Only the sheet {quote(name)} was read; set `sheet` for one of {listing(others)}."
    return replace(cells, warnings=(ApiWarning("other_sheets", message), *cells.warnings))


@contextmanager
def _explained(options: FileOptions) -> Iterator[None]:
    try:
        yield
    except (ServiceError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # Zip, XML and Rust each fail in their own ways, panics too.
        raise InvalidInputError(
            f"The file cannot be read as {options.format} ({quote(str(error), 160)}); "
            "check that it is a whole workbook with no password, and that `format` is right."
        ) from None


def _choose(data: memoryview, name: str | None, options: FileOptions, limits: ReadLimits) -> Sheet:
    with _explained(options):
        if options.format == "xlsx":
            return inspect_workbook(data, name, limits)
        (check_xls if options.format == "xls" else check_ods)(data, limits)
        book = fastexcel.read_excel(content := bytes(data))
        sheets = {
            own: ("", book.load_sheet(own, n_rows=0).visible == "visible")
            for own in book.sheet_names
        }
        name = choose_sheet(sheets, name)
        return Sheet(content, name, [other for other in sheets if other != name], [])


def _read(sheet: Sheet, options: FileOptions, limits: ReadLimits) -> Cells:
    with _explained(options):
        by_index, warnings = _load(sheet, options.decimal, limits)
    advice = "check `skip` and `header` if the columns were misread"
    if sheet.others:
        advice = f"set `sheet` if the table is not in {quote(sheet.name)} but in "
        advice += listing(sheet.others)
    if not (columns := list(by_index.values())):
        return Cells((), advice=advice, sheets=(sheet.name, *sheet.others))

    def place(row: int) -> str:
        return f"row {row + 1} of sheet {quote(sheet.name)}"

    skip = min(options.skip or 0, end := len(columns[0]))
    skip += min(_first_filled(text.slice(skip)) for text in columns)
    header = find_header(top := _rows(columns, skip, skip + TOP_ROWS), options)
    warnings += header_warnings(top, header, f"row {skip + header.start + 1}")
    first, head = skip + header.stop, top[header.stop :][:HEAD_ROWS]
    decimal, certainty = find_decimal(head, options)
    if decimal != (options.decimal or "."):
        return _read(sheet, replace(options, decimal=decimal), limits)
    tail = _rows(columns, max(first, end - MAX_NOTE_ROWS), end)
    if (notes := find_block_of_notes(tail, head, len(columns))) is not None:
        shown, text = first_text(tail, notes)
        warnings.append(footnote_warning(text, place(end - len(tail) + shown)))
        end -= len(tail) - notes
    warnings += _unmerge(by_index, sheet, first, end)
    body = [own[first:end] for own in by_index.values()]
    cells = grid_cells(
        header.names, body, lambda row: place(first + row), options, warnings, certainty
    )
    limits.check(n_rows=len(cells))
    if unsaved := [row for row in sheet.unsaved if first <= row < first + len(cells)]:
        raise InvalidInputError(
            f"The formula at {place(unsaved[0])} has no saved result; open the workbook in a "
            "spreadsheet program and save it, which calculates its formulas."
        )
    raws = tuple(replace(raw, values=_as_shown(raw.values)) for raw in cells.columns)
    return replace(cells, columns=raws, advice=advice, sheets=(sheet.name, *sheet.others))


def _rows(columns: list[pa.Array], start: int, stop: int) -> Rows:
    return list(zip(*(own[start:stop].fill_null("").to_pylist() for own in columns), strict=True))


def _unmerge(columns: dict[int, pa.Array], sheet: Sheet, start: int, stop: int) -> list[ApiWarning]:
    """Give the value of a merged cell to each row that it spans, between `start` and `stop`."""
    sources: dict[int, Ints] = {}
    for j, first, last in sheet.merged:
        if j in columns and start <= first < min(last, stop):
            if j not in sources:
                sources[j] = np.arange(stop)
            sources[j][first : last + 1] = first
    columns |= {j: columns[j].take(rows) for j, rows in sources.items()}
    message = f"Merged cells of the sheet {quote(sheet.name)} count for each of their rows."
    return [ApiWarning("merged_cells", message)] if sources else []


def _load(
    chosen: Sheet, decimal: str | None, limits: ReadLimits
) -> tuple[dict[int, pa.Array], list[ApiWarning]]:
    """Return the sheet's columns from row 1 on, by their index, and warnings about its cells."""
    book, name, warnings = fastexcel.read_excel(chosen.content), chosen.name, list(chosen.warnings)
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    if not sheet.width:
        return {}, []
    limits.check(n_columns=sheet.width, n_bytes=CELL_BYTES * sheet.width * sheet.height)
    text, errors = sheet.to_arrow_with_errors()
    indices = [column.absolute_index for column in sheet.selected_columns]
    del sheet
    numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_arrow()
    columns = list(map(_exact, text.columns, numbers.columns))
    if decimal == ",":
        # Numbers convert to booleans and text does not, which is the only way to tell them apart.
        flags = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="boolean").to_arrow()
        columns = list(map(_with_commas, columns, flags.columns))
    if errors and (found := errors.errors):
        rows = sorted({error.position[0] + 1 for error in found})
        message = (
            f"Cells that hold an error, such as #DIV/0! or #N/A, count as empty: {len(found):,}, "
            f"in the sheet's rows {listing(rows, limit=5)}."
        )
        warnings.append(ApiWarning("error_cells", message))
    return dict(zip(indices, columns, strict=True)), warnings


def _exact(text: pa.Array, numbers: pa.Array) -> pa.Array:
    """Restore the digits that the library drops when it writes a number as text."""
    text = blank_out(text, is_nothing(text))
    rounded = pc.and_(pc.not_equal(parse_numbers(text, ".")[0], numbers), pc.is_finite(numbers))
    return pc.if_else(pc.fill_null(rounded, False), numbers.cast(text.type), text)


def _with_commas(text: pa.Array, flags: pa.Array) -> pa.Array:
    """Write numeric cells with decimal commas, to match numbers that the sheet holds as text."""
    return pc.if_else(pc.is_valid(flags), pc.replace_substring(text, ".", ","), text)


def _first_filled(text: pa.Array) -> int:
    position = pc.index(pc.is_valid(text), True).as_py()
    return len(text) if position < 0 else int(position)


def _as_shown(text: pa.Array) -> pa.Array:
    """Take the day off times of day, and the time off dates."""
    if all_match(text, f"^{_NO_DAY}"):
        return pc.utf8_slice_codeunits(text, len(_NO_DAY))
    if all_match(text, rf"^\d{{4}}-\d\d-\d\d{_MIDNIGHT}$"):
        return pc.utf8_slice_codeunits(text, 0, -len(_MIDNIGHT))
    return text
