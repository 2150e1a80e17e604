"""Markers of a missing cell: the user's own, those that are levels, and numbers such as -999."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Floats
from nearkin.core.ingest import spelling
from nearkin.core.ingest.cells import (
    MISSING,
    Cells,
    RawColumn,
    first_true,
    is_string,
)
from nearkin.core.table.schema import Schema
from nearkin.core.warnings import ApiWarning

# Beside one of these, NA is North America or Namibia. None is a US state or a usual grade.
_REGIONS = (
    "(?i)^(EMEA|APAC|APJ|LATAM|ANZ|ASIA|EU|AF|OC|SA"
    "|AO|AU|BR|BW|CH|CN|DK|ES|FR|GB|JP|KE|KR|MX|MZ|NZ|PL|RU|TZ|UK|US|ZA|ZM|ZW)$"
)
_NINES = re.compile(r"-?9+[6-9](\.9+)?")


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


def with_marker_levels(raw: RawColumn) -> tuple[RawColumn, list[ApiWarning]]:
    """Keep markers as levels if the file's quotes say so, and NA among the codes of regions."""
    if raw.origin != "spelled" or raw.markers is not None:
        return raw, []
    levels = spelling.trimmed(raw.values.unique())
    is_found = pc.is_in(pc.ascii_lower(levels), pa.array(MISSING, levels.type))
    kept = set(levels.filter(is_found).to_pylist())
    if kept and not raw.quotes_markers:
        regions = levels.filter(pc.match_substring_regex(levels, _REGIONS)).to_pylist()
        kept &= {"NA" if code.isupper() else "na" for code in regions if not code.istitle()}
    if not kept:
        return raw, []
    markers = tuple(set(MISSING) - {level.lower() for level in kept})
    row = first_true(pc.is_in(spelling.trimmed(raw.values), pa.array(kept, raw.values.type))) or 0
    message = f"{raw.cell(row)}, which was read as a value; list it under `missing` if it is none."
    return replace(raw, markers=markers), [raw.warn("marker_kept", message, row)]


def marker_warnings(raw: RawColumn, read: pa.Array, usual: Iterable[str]) -> list[ApiWarning]:
    """Name the first cell that was `read` as missing, though not empty or a `usual` marker."""
    is_spelled = is_string(raw.values.type) and raw.markers is None
    if not is_spelled or read.null_count == raw.values.null_count:
        return []
    lost = spelling.present(raw.values.filter(pc.is_null(read)).unique(), tuple(usual))
    if not len(lost := lost.drop_null()):
        return []
    row = first_true(pc.equal(pc.utf8_trim_whitespace(raw.values), lost[0])) or 0
    message = f"{raw.cell(row)}, which was read as a missing cell; set `missing` if it is not."
    return [raw.warn("read_as_missing", message, row)]


def find_marker_numbers(numbers: pa.ChunkedArray) -> tuple[float, ...]:
    """Return the values such as 999 and -9999 that repeat far outside the others.

    Far means by more than the range and the size of the others, or alone below zero.
    """
    if not any(map(_has_nines, pc.min_max(numbers).as_py().values())):
        return ()
    values, counts = np.unique(numbers.drop_null().to_numpy(), return_counts=True)
    ends = (i for i in {*range(len(values))[:4], *range(len(values))[-4:]} if _has_nines(values[i]))
    suspects = sorted(ends, key=lambda i: abs(values[i]))
    others = np.delete(values, suspects)
    if len(others) < 2:
        return ()
    low, high, found = float(others[0]), float(others[-1]), []
    for i in suspects:
        value = float(values[i])
        is_far = max(low - value, value - high) > max(high - low, high if value > 0 else -low)
        if is_far or value < 0 <= low:
            found += [value] if counts[i] > 1 else []
        else:
            low, high = min(low, value), max(high, value)
    return tuple(sorted(found))


def _has_nines(value: float | None) -> bool:
    return value is not None and _NINES.fullmatch(f"{value:.15g}") is not None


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
