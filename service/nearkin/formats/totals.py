"""Rows that sum up the others."""

import re
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from nearkin.core.arrays import Bools, Floats
from nearkin.core.ingest import Cells, RawColumn
from nearkin.core.ingest.amounts import parse_amounts
from nearkin.formats.notes import HEAD_ROWS, is_figure, is_word

_SUM = "(grand |sub-?)?totals?|sum|summe|gesamt|totale|totaal|合計"
_TOTAL = rf"(?i)^\s*({_SUM}|(grand |sub-?)?totals? .*|.* total):?\s*$"
_MEAN = r"(?i:average|mean):?"
# A published total is often the sum of figures before they were rounded.
_ROUNDING = 0.005
_MIN_ROWS_ABOVE = 10


def find_totals(cells: Cells) -> Bools | None:
    """Return a mask of the last row and its subtotals, if that row sums up the others."""
    if len(cells) < 3:
        return None
    last = {raw: str(raw.values[-1].as_py() or "").strip() for raw in cells.columns}
    figures = [raw for raw, cell in last.items() if is_figure(cell)]
    words = [raw for raw, cell in last.items() if is_word(cell)]
    is_last: Bools = np.arange(len(cells)) == len(cells) - 1
    is_full, is_long = all(last.values()), len(cells) > _MIN_ROWS_ABOVE
    if is_full and not is_long and any(map(_ends_in_a_level, words)):
        return None  # A few numbers often add up by chance.
    if label := next((raw for raw in words if re.fullmatch(f"{_TOTAL}|{_MEAN}", last[raw])), None):
        is_mean = re.fullmatch(_MEAN, last[label]) is not None
        is_labelled = pc.fill_null(pc.match_substring_regex(label.values, _TOTAL), False)
        is_total: Bools = is_last | is_labelled.to_numpy(zero_copy_only=False)
        is_new = pc.index(label.values, label.values[-1]).as_py() == len(cells) - 1
        is_alone = is_new and len(words) == 1
        if is_alone and not figures and not is_mean and len(cells.columns) > 2:
            return is_total  # Its formulas have no saved results.
        if is_total.sum() > 1 and figures and all(map(_is_exact_sum, figures)):
            return is_last  # It counts the other labelled rows, so they are no subtotals.
        if is_full and not re.fullmatch(f"(?i:{_SUM}):?|{_MEAN}", last[label]):
            is_alone = False  # Such as "Total Recall".
        columns = [_numbers(raw) for raw in figures]
        return is_total if _sums_up(columns, is_total, is_mean, is_alone) else None
    if not words and not last[first := cells.columns[0]]:
        n_sums = sum(map(_is_exact_sum, figures))
        lacks_name = is_long and first.values.null_count == 1
        is_enough = 2 * n_sums > len(figures) or (lacks_name and is_word(str(first.values[0])))
        fits = is_enough and n_sums >= (1 if len(cells) > 4 else 2)
    else:
        fits = len(figures) > 1 and len(cells) > 4 and all(map(_is_exact_sum, figures))
    return is_last if fits else None


def _ends_in_a_level(raw: RawColumn) -> bool:
    """Return whether the last cell is one of several words above it, and no label of a sum."""
    above, cell = set(raw.values[:-1].drop_null().to_pylist()), raw.values[-1].as_py()
    return len(above) > 1 and cell in above and not re.match(_TOTAL, cell)


def _sums_up(columns: list[Floats], is_total: Bools, is_mean: bool, is_alone: bool) -> bool:
    """Check a labelled row, since "Total" may be a brand and "Average" a grade.

    A label `is_alone` if it is the row's only word, and occurs nowhere above. Its row need not add
    up exactly, because the table may leave rows out or count some twice.
    """
    n_large = 0
    for numbers in columns:
        parts, last = numbers[~is_total & ~np.isnan(numbers)], numbers[-1]
        if len(parts) < 2 or not last:
            continue
        if np.isclose(parts.mean() if is_mean else parts.sum(), last, _ROUNDING):
            return is_alone or not is_mean
        if is_alone and not is_mean and len(parts) >= _MIN_ROWS_ABOVE and last > 2 * parts.max():
            n_large += 1
            if 2 * last > parts.sum() or 2 * n_large > len(columns):
                return True
    return False


def _numbers(raw: RawColumn) -> Floats:
    numbers = parse_amounts(raw, raw.decimal)[0] if raw.origin == "spelled" else raw.values
    values = np.asarray(numbers.to_numpy(zero_copy_only=False), np.float64)
    return np.where(np.abs(values) < 1e150, values, np.nan)


def _is_exact_sum(raw: RawColumn) -> bool:
    """Only a cell that exceeds all others counts, and the first rows usually rule that out."""
    ends = np.r_[: min(HEAD_ROWS, len(raw.values) - 1), len(raw.values) - 1]
    for own in replace(raw, values=raw.values.take(ends)), raw:
        numbers = np.nan_to_num(_numbers(own))
        if abs(numbers[-1]) <= np.abs(numbers[:-1]).max():
            return False
    return bool(np.isclose(numbers[:-1].sum(), numbers[-1], 1e-6, 0))
