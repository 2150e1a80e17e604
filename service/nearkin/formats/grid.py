"""Steps shared by CSV files and sheets: finding the header, naming columns, dropping empty rows."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from statistics import median_high

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.ingest import Cells, RawColumn
from nearkin.core.ingest.cells import Certainty, Locate, is_nothing, is_string
from nearkin.core.ingest.names import check_names
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, quote
from nearkin.formats.notes import NUMBER, filled, find_footnote, find_repeated_headers
from nearkin.formats.options import FileOptions

HEAD_ROWS = 60
# A number whose point cannot group digits, unlike that of 1.200.
_POINT_IS_DECIMAL = re.compile(r"\W?(?![1-9]\d{0,2}\.\d{3}\W?$)[\d,]*\.\d+\W?")


def mark_certainty(
    head: Sequence[Sequence[str]], options: FileOptions, delimiter: str = ""
) -> Certainty:
    """Say how sure the decimal mark is. Semicolons suggest a country where points group digits."""
    cells = (cell.strip() for row in head for cell in row)
    if options.decimal or any(map(_POINT_IS_DECIMAL.fullmatch, cells)):
        return "known"
    return "doubtful" if delimiter == ";" else "assumed"


def find_start(head: Sequence[Sequence[str]], options: FileOptions) -> int:
    """Return the position of the header, or of the first row if there is no header.

    Rows that fill at most half of the usual cells are a title if a row of words follows them.
    """
    counts = [len(filled(row)) for row in head]
    used = [position for position, count in enumerate(counts) if count]
    if not used:
        below = f" below the {options.skip} that `skip` passes over" if options.skip else ""
        raise InvalidInputError(f"The file has no rows{below}; send a header and at least one row.")
    if options.skip is not None or not options.header:
        return used[0]
    usual = median_high(counts[position] for position in used)
    start = next(position for position in used if 2 * counts[position] > usual)
    # A note may fill most cells too, but then a full row of words follows before the data does.
    for position in (later for later in used if start < later < used[-1]):
        if counts[start] >= usual or any(map(NUMBER.fullmatch, filled(head[position]))):
            break
        is_last_of_words = any(map(NUMBER.fullmatch, filled(head[position + 1])))
        if counts[position] >= usual and is_last_of_words and start > used[0]:
            start = position
    words = not any(NUMBER.fullmatch(cell) for cell in filled(head[start]))
    return start if words and start < used[-1] else used[0]


def title_warnings(above: Sequence[Sequence[str]], place: str) -> list[ApiWarning]:
    """Warn about the rows `above` the header, which is at `place`."""
    title = next((filled(row) for row in above if filled(row)), None)
    if title is None:
        return []
    message = (
        f"The header was found at {place}, and the text above it, starting {quote(title[0])}, "
        "was passed over; set `skip` if that is wrong."
    )
    return [ApiWarning("title_skipped", message)]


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
    columns = tuple(replace(raw.take(rows), position=int) for raw in cells.columns)
    return replace(
        cells, columns=columns, warnings=(*cells.warnings, ApiWarning("repeated_header", message))
    )


def _header_warnings(cells: Cells) -> list[ApiWarning]:
    """Warn if at least half of the header's cells look like those of a row."""
    named = [raw for raw in cells.columns if cells.naming == "name" and not raw.unnamed]
    found = [raw.name for raw in named if NUMBER.fullmatch(raw.name)]
    code, what = "numeric_header", "numbers"
    if 2 * len(found) < len(named):
        found = [raw.name for raw in named if _is_named_like_a_level(raw)] + found
        code, what = "header_like_row", "values that its columns hold too"
    if not found or 2 * len(found) < len(named):
        return []
    message = (
        f"The header holds {what}, such as {quote(found[0])}; "
        "set `header` to false if it is a row of data."
    )
    return [ApiWarning(code, message)]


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
    warnings = cells.warnings
    if len(rows) and (inner := np.flatnonzero(empty[: rows[-1]])).size:
        place = cells.columns[0].locate(int(inner[0]))
        message = f"Empty rows were passed over: {len(inner):,}, the first at {place}."
        warnings = (*warnings, ApiWarning("empty_rows", message))
    return replace(
        cells,
        columns=tuple(replace(raw.take(rows), position=int) for raw in cells.columns),
        warnings=warnings,
    )
