"""Warnings about cells that were read as written, but that may be a mistake."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.ingest import spelling
from nearkin.core.ingest.cells import (
    Cells,
    RawColumn,
    count_present,
    first_present,
    first_true,
    is_string,
)
from nearkin.core.ingest.numeric import MOSTLY, as_floats
from nearkin.core.table.schema import Schema
from nearkin.core.warnings import ApiWarning
from nearkin.errors import quote

MIN_LABELS_TO_DOUBT = 50
_DATE_NAME = re.compile(r"(?i:(^|[\W_])(date|datum|timestamp)($|[\W_]))|[a-z]Date")
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|average|mean):?", re.IGNORECASE)


def date_like(name: str) -> list[ApiWarning]:
    """Warn about a number column named like a date. Spreadsheets store dates as day counts."""
    if not _DATE_NAME.search(name):
        return []
    message = (
        f"Column {quote(name)} is named like a date but holds numbers, so it counts as a feature; "
        "list it under `ignore` if it should not."
    )
    return [ApiWarning("date_like", message, columns=(name,))]


def numbers_as_strings(raw: RawColumn, text: pa.Array) -> list[ApiWarning]:
    """Warn about strings that mostly look like numbers, such as "12", 1,234.5, $5 or 7%."""
    numbers, _ = spelling.parse_numbers(text, raw.decimal)
    n_numbers, n_cells = count_present(numbers), count_present(text)
    if 2 * n_numbers <= n_cells and spelling.formatted_share(text) <= MOSTLY:
        return []
    row = first_true(pc.and_(pc.is_valid(text), pc.is_null(numbers)))
    if row is None:
        row, advice = first_present(text), "list it under `number`"
    else:
        advice = "write them in one unit, and list any marker of a missing cell under `missing`,"
    message = f"{raw.cell(row)} and was read as strings; {advice} if its cells are quantities."
    return [raw.warn("numbers_as_strings", message, row)]


def similar_levels(name: str, distinct: pa.Array) -> list[ApiWarning]:
    """Warn about two strings that differ only in case, spacing, width or a closing period."""
    plain = pc.utf8_lower(pc.utf8_normalize(distinct, "NFKD"))
    keys = pc.replace_substring_regex(
        plain, rf"[{spelling.SPACES}\x00]+|\.$", ""
    ).dictionary_encode()
    if len(keys.dictionary) == len(distinct):
        return []
    second = first_true(pc.not_equal(keys.indices, pa.arange(0, len(distinct)))) or 0
    first = keys.indices[second].as_py()
    message = (
        f"Column {quote(name)} has both {quote(distinct[first].as_py())} and "
        f"{quote(distinct[second].as_py())}, which count as different values; "
        "spell them alike if they are one."
    )
    return [ApiWarning("similar_levels", message, columns=(name,))]


def doubtful_labels(name: str, labels: pa.Array) -> list[ApiWarning]:
    """Warn about string labels that are nearly alike, or nearly all different."""
    distinct = labels.unique().drop_null()
    if len(distinct) <= MIN_LABELS_TO_DOUBT or 2 * len(distinct) <= count_present(labels):
        return similar_levels(name, distinct)
    message = (
        f"The target {quote(name)} has {len(distinct):,} classes in {len(labels):,} rows; "
        "check `target`, and if it holds quantities, write them as plain numbers."
    )
    return [ApiWarning("many_classes", message, columns=(name,))]


def total_row(
    cells: Cells, schema: Schema, typed: Mapping[str, pa.ChunkedArray]
) -> list[ApiWarning]:
    """Warn if the last row is labelled as a total, or sums up the others."""
    last, first = len(cells) - 1, cells.columns[0]
    spelled = [
        raw for raw in cells.columns if raw.origin == "spelled" and is_string(raw.values.type)
    ]
    advice = "was read as a row; remove it if it sums up the others."
    for raw in spelled:
        word = raw.values[last].as_py() or ""
        if _TOTAL.fullmatch(word.strip()) and first_true(pc.equal(raw.values, word)) == last:
            return [raw.warn("total_row", f"{raw.cell(last)}, which {advice}", last)]
    is_unlabelled = not first.values[last].is_valid
    numbers = (typed[column.name] for column in schema.features if column.type == "number")
    present = [column for column in numbers if column[-1].as_py()] if spelled else []
    sums = map(_is_sum, present)
    if any(sums) if is_unlabelled else len(present) > 1 and all(sums):
        return [ApiWarning("total_row", f"A row of sums at {first.locate(last)} {advice}", (last,))]
    return []


def _is_sum(cells: pa.ChunkedArray) -> bool:
    column = as_floats(cells).to_numpy(zero_copy_only=False)
    parts = np.nan_to_num(column[:-1])
    with np.errstate(all="ignore"):
        return bool(np.count_nonzero(parts) > 1 and abs(parts.sum() / column[-1] - 1) < 1e-6)
