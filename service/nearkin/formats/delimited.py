"""CSV files, with any usual separator."""

import re
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from nearkin.core.ingest import Cells
from nearkin.core.ingest.cells import MISSING, Certainty, blank_out, is_nothing, is_string
from nearkin.core.ingest.numeric import first_fraction
from nearkin.core.ingest.spelling import parse_numbers
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, TooLargeError, quote
from nearkin.formats.aligned import with_tabs
from nearkin.formats.dialect import (
    Dialect,
    count_comment_lines,
    cut_footnote,
    find_dialect,
    is_aligned,
    line_of_row,
    tidy_quotes,
)
from nearkin.formats.formulas import unescape_formulas
from nearkin.formats.grid import column_name, find_decimal, grid_cells
from nearkin.formats.headers import title_warning
from nearkin.formats.options import FileOptions, ReadLimits
from nearkin.formats.short_rows import filled_up
from nearkin.formats.text import as_cell, as_utf8, count_bytes, line_at

# From this size on, columns of fractions are parsed straight to float64, which takes about a
# third of the memory of their text.
EARLY_NUMBERS_BYTES = 1 << 22
BLOCK_BYTES = 1 << 22
# A piece must not be empty, and pyarrow would drop a byte-order mark from its start.
_CUT = re.compile(rb"\n(?=[^\xef])")
_MISSING = [
    "".join(letters)
    for word in MISSING
    for letters in product(*({letter, letter.upper()} for letter in word))
]


@dataclass(frozen=True)
class _Rows:
    """The part of a file below its header."""

    body: memoryview
    dialect: Dialect
    options: FileOptions
    limits: ReadLimits
    n_lines: int
    certainty: Certainty
    quotes_markers: bool
    is_filled_up: bool = False

    @property
    def skips_blank_lines(self) -> bool:
        """Whether to tell a blank line from a row of bare separators, which is a query."""
        return self.options.holds_queries and self.dialect.width > 1


def read_csv(data: memoryview, options: FileOptions, limits: ReadLimits) -> Cells:
    data = as_utf8(data, options.encoding, limits)
    comments = []
    if n_comments := count_comment_lines(data, options):
        comments = [title_warning("#", f"line {n_comments + 1}")]
        options = replace(options, skip=n_comments)
    if is_aligned(data, options):
        limits.check(n_bytes=3 * len(data))
        data, options = with_tabs(data), replace(options, delimiter="tab")
    dialect = find_dialect(data, options)
    limits.check(n_columns=dialect.width)
    body, notes = cut_footnote(data[dialect.offset :], dialect)
    body = tidy_quotes(data[: dialect.offset + len(body)], dialect)
    tail = bytes(body[-4096:])
    body = body[: len(body) - len(tail) + len(tail.rstrip(b"\r\n\x1a"))]
    if not body:
        raise InvalidInputError("The file has a header but no rows; send at least one row.")
    decimal, certainty = find_decimal(dialect.head, options, dialect.delimiter)
    options = replace(options, decimal=decimal)
    header = dialect.header and unescape_formulas(pa.array(dialect.header)).to_pylist()
    dialect = replace(dialect, header=header, warnings=comments + dialect.warnings + notes)
    quotes_markers = _quotes_markers(data[: dialect.offset], body, dialect)
    n_lines = line_at(body, len(body))
    return _read(_Rows(body, dialect, options, limits, n_lines, certainty, quotes_markers), ())


def _quotes_markers(above: memoryview, body: memoryview, dialect: Dialect) -> bool:
    """Return whether the file quotes only text, as exports do, and quotes all cells such as NA."""

    def has(text: memoryview, cell: str) -> bool:
        edge = rf"[\x{ord(dialect.delimiter):02x}\r\n]"
        found = pc.match_substring_regex(as_cell(text), f"(?i)(^|{edge}){cell}({edge}|$)")
        return bool(found[0].as_py())

    marker, start = f"({'|'.join(map(re.escape, MISSING))})", body[: BLOCK_BYTES >> 6]
    if not re.search(rb'"[\r\n]+$', above[-4:]):
        return False
    quotes_everything = has(start, r'"([-\d.]*)"') and not has(start, r"[-\d.]+")
    return not quotes_everything and has(body, f'"{marker}"') and not has(body, marker)


def _read(rows: _Rows, spelled: Collection[str]) -> Cells:
    """Read the rows, leaving the columns named in `spelled` as text."""
    is_large = len(rows.body) >= EARLY_NUMBERS_BYTES
    if is_large and rows.certainty != "doubtful" and (early := _fractions(rows, spelled)):
        # Fall back to text, which can explain a bad cell and tell an empty row from a row of NA.
        with suppress(pa.ArrowInvalid):
            cells, n_parsed = _parse(rows, early)
            if len(cells) == n_parsed:
                return replace(cells, reread=partial(_read, rows))
            del cells
    return _parse(rows, set())[0]


def _fractions(rows: _Rows, spelled: Collection[str]) -> set[int]:
    """Return the columns whose first cells are numbers, at least one of them with a fraction."""
    dialect, decimal = rows.dialect, rows.options.decimal or "."
    head = [row for row in dialect.head if len(row) == dialect.width]
    early = set()
    for index, cells in enumerate(zip(*head, strict=True)):
        if column_name(dialect.header, index) not in spelled:
            numbers, other = parse_numbers(pa.array(cells), decimal)
            if other is None and first_fraction(numbers) is not None:
                early.add(index)
    return early


def _parse(rows: _Rows, early: set[int]) -> tuple[Cells, int]:
    """Return the cells, and the number of rows before empty ones were dropped."""
    dialect = rows.dialect
    _check_size(rows, len(early))
    handler = _RaggedRowHandler("" if rows.skips_blank_lines else dialect.delimiter)
    try:
        columns = [_as_written(values) for values in _split(rows, early, handler).columns]
    except pa.ArrowInvalid as error:
        if (ragged := handler.ragged) is not None:
            if ragged.actual_columns < dialect.width and not rows.is_filled_up:
                rows.limits.check(n_bytes=8 * (len(rows.body) + rows.n_lines * dialect.width))
                if body := filled_up(rows.body, dialect):
                    return _parse(replace(rows, body=body, is_filled_up=True), early)
            raise _ragged_error(rows, ragged) from None
        if "straddl" in str(error):
            raise TooLargeError(
                "A row of the file is over 4 MB long; send it as Parquet."
            ) from None
        raise
    locate = partial(_locate, dialect.first_line, columns, handler.blank)
    if rows.skips_blank_lines:
        locate = partial(_locate_query, rows)
    cells = grid_cells(
        dialect.header, columns, locate, rows.options, dialect.warnings, rows.certainty
    )
    rows.limits.check(n_rows=len(cells))
    if rows.quotes_markers:
        cells = replace(
            cells, columns=tuple(replace(c, quotes_markers=True) for c in cells.columns)
        )
    advice = "check `delimiter`, `skip` and `header` if the columns were misread"
    if any(warning.code == "title_skipped" for warning in dialect.warnings):
        advice = f"set `skip` if the header is not line {dialect.first_line - 1}"
    if rows.is_filled_up:
        message = f"Rows with fewer than {dialect.width:,} cells were read as ending in empty ones."
        cells = replace(cells, warnings=(*cells.warnings, ApiWarning("short_rows", message)))
    return replace(cells, advice=advice), len(columns[0])


def _split(rows: _Rows, early: set[int], handler: "_RaggedRowHandler") -> pa.Table:
    dialect = rows.dialect
    types = {str(i): pa.float64() if i in early else pa.string() for i in range(dialect.width)}
    longest = max((sum(map(len, row)) for row in dialect.head), default=0)
    block_size = min(max(BLOCK_BYTES, 16 * longest), 2**30)

    def read(
        body: memoryview, handler: _RaggedRowHandler | None = None, use_threads: bool = False
    ) -> pa.Table:
        return csv.read_csv(
            pa.py_buffer(body),
            csv.ReadOptions(
                column_names=list(types), use_threads=use_threads, block_size=block_size
            ),
            csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char=dialect.quote,
                newlines_in_values=True,
                # As rows of empty cells, blank lines keep the line count right.
                ignore_empty_lines=rows.skips_blank_lines,
                invalid_row_handler=handler,
            ),
            csv.ConvertOptions(
                column_types=types,
                null_values=["", *_MISSING],
                decimal_point=rows.options.decimal or ".",
                check_utf8=False,
            ),
        )

    if rows.limits.work.threads > 1 and len(rows.body) > 2 * block_size:
        try:
            if re.search(dialect.quote.encode(), rows.body):
                return read(rows.body, use_threads=True)
            # Each line is a row. pyarrow's own threads would hold many parsed blocks at a time.
            return pa.concat_tables(rows.limits.work.map(read, _pieces(rows.body, block_size)))
        except pa.ArrowInvalid as error:
            # Only a reader with one thread tells the handler which row is ragged.
            if "conversion error" in str(error):
                raise
    return read(rows.body, handler)


def _pieces(body: memoryview, size: int) -> list[memoryview]:
    """Cut after line feeds, into pieces that mostly fit in one block of `size` bytes."""
    pieces = []
    while cut := _CUT.search(body, size - size // 16):
        pieces.append(body[: cut.end()])
        body = body[cut.end() :]
    return [*pieces, body]


def _check_size(rows: _Rows, n_early: int) -> None:
    """Check the memory for parsed cells and typed ones, counting each line as a row."""
    width = rows.dialect.width
    n_bytes = rows.n_lines * (16 * n_early + 20 * (width - n_early))
    n_bytes += 2 * len(rows.body) * (width - n_early) // width
    if any(cell.startswith(("[", "{")) for row in rows.dialect.head for cell in row):
        n_bytes += 16 * max(count_bytes(rows.body, b", "))  # The coordinates of vectors.
    rows.limits.check(n_bytes=n_bytes)


class _RaggedRowHandler:
    """Makes pyarrow skip lines of only spaces and separators, and fail on other ragged rows."""

    def __init__(self, delimiter: str) -> None:
        self.filler = f" \t{delimiter}"
        self.blank: list[int] = []
        self.ragged: csv.InvalidRow | None = None

    def __call__(self, row: csv.InvalidRow) -> str:
        if row.text.strip(self.filler):
            self.ragged = row
            return "error"
        self.blank.append(row.number - 1 - len(self.blank))
        return "skip"


def _ragged_error(rows: _Rows, row: csv.InvalidRow) -> InvalidInputError:
    dialect = rows.dialect
    found = re.search(rb"(?<![^\r\n])%b(?![^\r\n])" % re.escape(row.text.encode()), rows.body)
    line = dialect.first_line - 1 + (line_at(rows.body, found.start()) if found else row.number)
    return InvalidInputError(
        f"The row at line {line}, {quote(row.text)}, has {row.actual_columns:,} cells where "
        f"{row.expected_columns:,} are expected, split at {quote(dialect.delimiter)}; fix the row "
        "or quote the cells that hold a separator, or else set `delimiter` or `skip`."
    )


def _as_written(values: pa.ChunkedArray) -> pa.ChunkedArray:
    if not is_string(values.type):
        return values
    return unescape_formulas(blank_out(values, is_nothing(values)))


def _locate(first_line: int, columns: list[pa.ChunkedArray], blank: list[int], row: int) -> str:
    """Name the line on which `row` starts. `blank` has the row that follows each skipped line."""
    line = first_line + row + sum(after <= row for after in blank)
    for values in columns:
        if is_string(values.type):
            line += pc.sum(pc.count_substring(values.slice(0, row), "\n"), min_count=0).as_py()
    return f"line {line}"


def _locate_query(rows: _Rows, row: int) -> str:
    return f"line {line_of_row(rows.body, rows.dialect, row)}"
