"""Excel workbooks. A sheet is read as the text that a CSV export of it would hold."""

from dataclasses import replace

import fastexcel
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.ingest import Cells
from nearkin.core.ingest.cells import blank_out, is_nothing
from nearkin.core.ingest.spelling import all_match, parse_numbers
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, ServiceError, listing, quote
from nearkin.formats.grid import HEAD_ROWS, find_start, grid_cells, title_warnings
from nearkin.formats.options import FileOptions, ReadLimits
from nearkin.formats.workbook_scan import inspect_workbook

_MIDNIGHT = " 00:00:00"


def read_xlsx(data: memoryview, options: FileOptions, limits: ReadLimits) -> Cells:
    try:
        name, others, warnings = inspect_workbook(data, options.sheet, limits)
        columns, errors = _load(bytes(data), name)
    except (ServiceError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # Zip, XML and Rust each fail in their own ways, panics too.
        raise InvalidInputError(
            f"The file cannot be read as xlsx ({quote(str(error), 160)}); "
            "check that it is a whole workbook and that `format` is right."
        ) from None
    advice = "check `skip` and `header` if the columns were misread"
    if others:
        advice = f"set `sheet` if the table is not in {quote(name)} but in {listing(others)}"
    if not columns:
        return Cells((), advice=advice)
    if options.decimal == ",":
        columns = [_with_commas(text) for text in columns]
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
        [_without_midnight(text.slice(first)) for text in columns],
        lambda row: f"row {first + row + 1} of sheet {quote(name)}",
        options,
        warnings,
    )
    limits.check(n_rows=len(cells))
    return replace(cells, advice=advice)


def _load(data: bytes, name: str) -> tuple[list[pa.Array], list[ApiWarning]]:
    """Return the sheet's columns from row 1 on, and a warning if cells hold errors."""
    book = fastexcel.read_excel(data)
    sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
    if not sheet.width:
        return [], []
    text, errors = sheet.to_arrow_with_errors()
    del sheet
    numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_arrow()
    columns = list(map(_exact, text.columns, numbers.columns))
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


def _with_commas(text: pa.Array) -> pa.Array:
    """Write numeric cells with decimal commas, to match numbers that the sheet holds as text."""
    return pc.replace_substring_regex(text, r"^(-?\d+)\.(\d+(e[-+]\d+)?)$", r"\1,\2")


def _first_filled(text: pa.Array) -> int:
    position = pc.index(pc.is_valid(text), True).as_py()
    return len(text) if position < 0 else int(position)


def _without_midnight(text: pa.Array) -> pa.Array:
    if all_match(text, rf"^\d{{4}}-\d\d-\d\d{_MIDNIGHT}$"):
        return pc.utf8_slice_codeunits(text, 0, -len(_MIDNIGHT))
    return text
