"""Steps shared by CSV files and sheets: naming columns, and dropping rows that are not data."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, zip_longest

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Ints
from nearkin.core.ingest import Cells, RawColumn
from nearkin.core.ingest.cells import MISSING, Certainty, Locate, is_nothing, is_string
from nearkin.core.ingest.names import check_names
from nearkin.core.ingest.numeric import MOSTLY
from nearkin.core.ingest.spelling import NO_NUMBER
from nearkin.core.table.dates import as_year
from nearkin.core.warnings import ApiWarning
from nearkin.errors import quote
from nearkin.formats.notes import (
    HEAD_ROWS,
    NUMBER,
    Rows,
    filled,
    find_footnote,
    find_repeated_headers,
    is_prose,
    is_word,
)
from nearkin.formats.options import FileOptions
from nearkin.formats.totals import find_totals

# A number whose point cannot group digits, unlike that of 1.200.
_POINT_IS_DECIMAL = re.compile(r"\W?(?![1-9]\d{0,2}\.\d{3}\W?$)[\d,]*\.\d+\W?")
_LIST = re.compile(r"\W?[1-9]\d?,[1-9]\d?\W?")
_COMMA_IS_DECIMAL = re.compile(
    r"[^\w\[{]{0,3}(?![1-9]\d{0,2},\d{3}\D*$)\d[\d.\s]*,\d+(\W{0,2}|\s[^\W\d]{1,3})"
)


def find_decimal(head: Rows, options: FileOptions, delimiter: str = "") -> tuple[str, Certainty]:
    """Return the decimal mark and how sure it is. Semicolons suggest that points group digits.

    Without them, "1,2" is as likely to be a list of answers as a number.
    """
    cells = [cell for row in head for cell in filled(row)]
    has_point = any(map(_POINT_IS_DECIMAL.fullmatch, cells))
    if options.decimal or (has_point and delimiter):  # A sheet's true numbers always have points.
        return options.decimal or ".", "known"
    for column in map(filled, zip_longest(*head, fillvalue="")):
        shown = [cell for cell in column if "," in cell]
        may_be_lists = delimiter != ";" and all(map(_LIST.fullmatch, shown))
        is_one_each = all(cell.count(",") == 1 for cell in shown)
        if is_one_each and not may_be_lists and any(map(_COMMA_IS_DECIMAL.fullmatch, shown)):
            return ",", "known"
    return ".", "known" if has_point else "doubtful" if delimiter == ";" else "assumed"


def column_name(header: Sequence[str] | None, index: int) -> str:
    name = unicodedata.normalize("NFC", header[index].strip()) if header else ""
    return name or f"x{index}"


def grid_cells(
    header: Sequence[str] | None,
    columns: Sequence[pa.ChunkedArray],
    locate: Locate,
    options: FileOptions,
    warnings: Sequence[ApiWarning],
    certainty: Certainty,
) -> Cells:
    """Name the columns, and drop rows that are not data and the empty columns that have no name.

    Among queries, as in any table of one column, an empty row is a row of missing cells.
    """
    raws = []
    for index, values in enumerate(columns):
        named = header is not None and bool(header[index].strip())
        raw = RawColumn(
            column_name(header, index),
            values,
            "spelled" if is_string(values.type) else "typed",
            options.decimal or ".",
            locate,
            unnamed=header is not None and not named,
            certainty=certainty,
        )
        is_margin = not named and (header is not None or index == len(columns) - 1)
        if not (is_margin and pc.all(_blank(values), min_count=0).as_py()):
            raws.append(raw)
    advice = "rename one, or set `skip` or `header` if that line is not the header"
    check_names([raw.name for raw in raws], advice)
    cells = Cells(tuple(raws), tuple(warnings), naming="name" if header else "position")
    if len(raws) > 1:
        cells = _without_footnote(cells, only_under_numbers=options.holds_queries)
        if not options.holds_queries:
            cells = _without_empty_rows(_without_repeated_headers(cells))
        cells = _without_totals(cells)
    if options.is_header_given:
        return cells
    return replace(cells, warnings=(*cells.warnings, *_header_warnings(cells)))


def _without_footnote(cells: Cells, *, only_under_numbers: bool) -> Cells:
    end, warnings = find_footnote(cells, only_under_numbers)
    if warnings:
        columns = tuple(replace(raw, values=raw.values.slice(0, end)) for raw in cells.columns)
        cells = replace(cells, columns=columns, warnings=(*cells.warnings, *warnings))
    return cells


def _without_repeated_headers(cells: Cells) -> Cells:
    if cells.naming != "name" or not len(headers := find_repeated_headers(cells)):
        return cells
    place = cells.columns[0].locate(int(headers[0]))
    message = (
        f"Rows that repeat the header were passed over: {len(headers):,}, the first at {place}."
    )
    rows = np.delete(np.arange(len(cells)), headers)
    return _only(cells, rows, ApiWarning("repeated_header", message))


def _without_totals(cells: Cells) -> Cells:
    """Drop the last row if it is a total, and likewise the one above, which may be an average."""
    for _ in range(2):
        if (is_total := find_totals(cells)) is None:
            break
        place = cells.columns[0].locate(int(is_total.argmax()))
        message = (
            f"Rows that sum up the others were passed over: {is_total.sum():,}, "
            f"the first at {place}."
        )
        cells = _only(cells, np.flatnonzero(~is_total), ApiWarning("total_row", message))
    return cells


def _only(cells: Cells, rows: Ints, *warnings: ApiWarning) -> Cells:
    columns = tuple(replace(raw.take(rows), position=int) for raw in cells.columns)
    return replace(cells, columns=columns, warnings=(*cells.warnings, *warnings))


def _header_warnings(cells: Cells) -> list[ApiWarning]:
    """Warn if at least half of the header's cells look like those of a row."""
    named = [raw for raw in cells.columns if cells.naming == "name" and not raw.unnamed]
    found = [raw.name for raw in named if NUMBER.fullmatch(raw.name)]
    if _is_a_scale(found):
        return []
    code, what = "numeric_header", "numbers"
    if 2 * len(found) < len(named) and not any(map(_is_unlike_its_cells, named)):
        found = [raw.name for raw in named if _is_named_like_a_level(raw)] + found
        code, what = "header_like_row", "values that its columns hold too"
    if not found or 2 * len(found) < len(named):
        return []
    message = (
        f"The header holds {what}, such as {quote(found[0])}; "
        "set `header` to false if it is a row of data, or to true if it is not."
    )
    return [ApiWarning(code, message)]


def _is_a_scale(numbers: list[str]) -> bool:
    """Return whether numbers can name columns, as years, positions and wavelengths do."""
    values = [float(number.replace(",", ".")) for number in numbers]
    rises = (len(values) > 5 and all(a < b for a, b in pairwise(values))) or (
        len(values) > 1 and numbers == [str(position) for position in range(len(values))]
    )
    return rises or (len(values) > 1 and all(map(as_year, numbers)))


def _is_unlike_its_cells(raw: RawColumn) -> bool:
    """Return whether a name is a word over numbers, or a single word over sentences."""
    cells = [str(cell) for cell in raw.values.slice(0, HEAD_ROWS).drop_null().to_pylist()]
    is_name = is_word(raw.name) and not re.match(NO_NUMBER, raw.name)
    if not is_name or raw.name.lower() in MISSING or len(cells) < 3:
        return False
    are_sentences = sum(map(is_prose, cells)) > MOSTLY * len(cells)
    return all(map(NUMBER.fullmatch, cells)) or (are_sentences and raw.name.isidentifier())


def _is_named_like_a_level(raw: RawColumn) -> bool:
    """A column of nothing but its own name does not count, since forms export tick boxes so."""
    if not is_string(raw.values.type):
        return False
    levels = set(filled(raw.values.slice(0, HEAD_ROWS).drop_null().to_pylist()))
    return raw.name in levels and len(levels) > 1


def _blank(values: pa.ChunkedArray) -> pa.ChunkedArray:
    if not is_string(values.type):
        return pc.is_null(values)
    spaces = pc.or_(pc.utf8_is_space(values), is_nothing(values))
    return pc.fill_null(spaces, True)


def _without_empty_rows(cells: Cells) -> Cells:
    empty = np.ones(len(cells), bool)
    for raw in cells.columns:
        empty &= _blank(raw.values).to_numpy(zero_copy_only=False)
        if not empty.any():
            return cells
    rows = np.flatnonzero(~empty)
    if not len(rows) or not (inner := np.flatnonzero(empty[: rows[-1]])).size:
        return _only(cells, rows)
    place = cells.columns[0].locate(int(inner[0]))
    message = f"Empty rows were passed over: {len(inner):,}, the first at {place}."
    return _only(cells, rows, ApiWarning("empty_rows", message))
