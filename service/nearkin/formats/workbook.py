"""Workbooks: xlsx, xls and ods. A sheet is read as the text that a CSV export of it would hold."""

from dataclasses import replace

import fastexcel
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.ingest import Cells
from nearkin.core.ingest.cells import blank_out, is_nothing
from nearkin.core.ingest.spelling import all_match, parse_numbers
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, ServiceError, listing, quote
from nearkin.formats.grid import HEAD_ROWS, find_start, grid_cells, mark_certainty, title_warnings
from nearkin.formats.options import FileOptions, ReadLimits
from nearkin.formats.workbook_scan import CELL_BYTES, choose_sheet, inspect_workbook
from nearkin.formats.workbook_sizes import check_ods, check_xls

_MIDNIGHT = " 00:00:00"


def read_workbook(data: memoryview, options: FileOptions, limits: ReadLimits) -> Cells:
    try:
        book, name, others, warnings = _open(data, options, limits)
        columns, errors = _load(book, name, options.decimal, limits)
        del book
    except (ServiceError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # Zip, XML and Rust each fail in their own ways, panics too.
        raise InvalidInputError(
            f"The file cannot be read as {options.format} ({quote(str(error), 160)}); "
            "check that it is a whole workbook with no password, and that `format` is right."
        ) from None
    advice = "check `skip` and `header` if the columns were misread"
    if others:
        advice = f"set `sheet` if the table is not in {quote(name)} but in {listing(others)}"
    if not columns:
        return Cells((), advice=advice, sheets=(name, *others))
    top = min(options.skip or 0, len(columns[0]))
    top += min(_first_filled(text.slice(top)) for text in columns)
    head = list(
        zip(
            *(text[top : top + HEAD_ROWS].fill_null("").to_pylist() for text in columns),
            strict=True,
        )
    )
    start = find_start(head, options)
    warnings += errors + title_warnings(head[:start], f"row {top + start + 1}")
    first = top + start + options.header
    cells = grid_cells(
        head[start] if options.header else None,
        [text.slice(first) for text in columns],
        lambda row: f"row {first + row + 1} of sheet {quote(name)}",
        options,
        warnings,
        mark_certainty(head, options),
    )
    limits.check(n_rows=len(cells))
    raws = tuple(replace(raw, values=_without_midnight(raw.values)) for raw in cells.columns)
    return replace(cells, columns=raws, advice=advice, sheets=(name, *others))


def _open(
    data: memoryview, options: FileOptions, limits: ReadLimits
) -> tuple[fastexcel.ExcelReader, str, list[str], list[ApiWarning]]:
    """Return the workbook, the name of the sheet to read, the other names, and warnings."""
    if options.format == "xlsx":
        content, name, others, warnings = inspect_workbook(data, options.sheet, limits)
        return fastexcel.read_excel(content), name, others, warnings
    (check_xls if options.format == "xls" else check_ods)(data, limits)
    book = fastexcel.read_excel(bytes(data))
    sheets = {
        name: ("", book.load_sheet(name, n_rows=0).visible == "visible")
        for name in book.sheet_names
    }
    name, warnings = choose_sheet(sheets, options.sheet)
    return book, name, [other for other in sheets if other != name], warnings


def _load(
    book: fastexcel.ExcelReader, name: str, decimal: str | None, limits: ReadLimits
) -> tuple[list[pa.Array], list[ApiWarning]]:
    """Return the sheet's columns from row 1 on, and a warning if cells hold errors."""
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    if not sheet.width:
        return [], []
    limits.check(n_columns=sheet.width, n_bytes=CELL_BYTES * sheet.width * sheet.height)
    text, errors = sheet.to_arrow_with_errors()
    del sheet
    numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_arrow()
    columns = list(map(_exact, text.columns, numbers.columns))
    if decimal == ",":
        # Numbers convert to booleans and text does not, which is the only way to tell them apart.
        flags = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="boolean").to_arrow()
        columns = list(map(_with_commas, columns, flags.columns))
    if not errors or not (found := errors.errors):
        return columns, []
    rows = sorted({error.position[0] + 1 for error in found})
    message = (
        f"Cells that hold an error, such as #DIV/0! or #N/A, count as empty: {len(found):,}, "
        f"in the sheet's rows {listing(rows, limit=5)}."
    )
    return columns, [ApiWarning("error_cells", message)]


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


def _without_midnight(text: pa.Array) -> pa.Array:
    if all_match(text, rf"^\d{{4}}-\d\d-\d\d{_MIDNIGHT}$"):
        return pc.utf8_slice_codeunits(text, 0, -len(_MIDNIGHT))
    return text
