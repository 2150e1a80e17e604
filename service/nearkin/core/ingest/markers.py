"""The user's own markers of a missing cell, and warnings that they may be needed."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Floats
from nearkin.core.ingest.amounts import parse_amounts
from nearkin.core.ingest.cells import (
    Cells,
    RawColumn,
    first_true,
)
from nearkin.core.table.schema import Schema
from nearkin.core.warnings import ApiWarning

_PLACEHOLDER = (
    r"(?i)^([-–—.*_/?]+|[$€£] *-|- *[$€£]|#.*|\\N"
    r"|none|nil|missing|unknown|n[./]?[ad]\.?|nan|null|<na>)$"
)


def as_markers(given: Iterable[str] | None) -> tuple[str, ...] | None:
    """Return markers as they are compared: trimmed and in lower case."""
    return None if given is None else tuple(sorted({each.strip().lower() for each in given} - {""}))


def with_markers(cells: Cells, markers: tuple[str, ...] | None) -> Cells:
    """Return the cells with `markers` in place of the default ones."""
    if markers is None:
        return cells
    cells = cells.with_spelling(set(cells.names))
    columns = tuple(replace(raw, markers=markers) for raw in cells.columns)
    return replace(cells, columns=columns, reread=None)


def placeholder_warnings(raw: RawColumn, text: pa.Array) -> list[ApiWarning]:
    """Warn about strings that would be numbers but for cells such as "-" or "None"."""
    distinct = text.unique().drop_null()
    is_placeholder = pc.match_substring_regex(distinct, _PLACEHOLDER)
    if not pc.any(is_placeholder).as_py():
        return []
    rest = replace(raw, values=distinct.filter(pc.invert(is_placeholder)))
    if not len(rest.values) or parse_amounts(rest, raw.decimal)[1] is not None:
        return []
    row = first_true(pc.is_in(text, distinct.filter(is_placeholder))) or 0
    message = (
        f"{raw.cell(row)} among numbers, so it was read as strings; "
        "list that value under `missing` if it marks a missing cell."
    )
    return [raw.warn("numbers_as_strings", message, row)]


def lost_level_warnings(raw: RawColumn, levels: pa.Array) -> list[ApiWarning]:
    """Warn if "NA" was read as missing beside empty cells, or beside codes such as "EU"."""
    if (
        raw.origin != "spelled"
        or raw.markers is not None
        or levels.null_count == raw.values.null_count
    ):
        return []
    row = first_true(pc.equal(pc.ascii_upper(pc.utf8_trim_whitespace(raw.values)), "NA"))
    has_codes = pc.all(pc.match_substring_regex(levels.unique(), "^[A-Z]{2,5}$")).as_py()
    if row is None or not (has_codes or raw.values.null_count):
        return []
    message = (
        f"{raw.cell(row)}, which was read as a missing cell; "
        "if it is a level, set `missing` to the markers that this file does use."
    )
    return [raw.warn("missing_like_level", message, row)]


def blank_marked(numbers: Floats, schema: Schema) -> Floats:
    """Return `Block.numbers` with NaN where a number column holds a marker such as -999."""
    for marker in schema.markers or ():
        with suppress(ValueError):
            is_marked = numbers == float(marker)
            for column in schema.features:
                if column.type == "vector":
                    is_marked[:, schema.spans[column.name]] = False
            numbers = np.where(is_marked, np.nan, numbers)
    return numbers
