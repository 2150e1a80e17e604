"""What the score reads from dates: their cycles, and the gaps between date columns.

A date helps inside the training range and can mislead beyond it. So a row that lies beyond gets its
score from other models, which were trained without the parts of dates that do not last.
"""

from functools import cache
from itertools import combinations

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.jit import inline, kernel

# The inputs that each date column adds.
YEAR_DAY, YEAR_WAVE, MONTH_DAY, WEEKDAY, HOUR = range(N_PARTS := 5)
SEASON = [YEAR_DAY, YEAR_WAVE, MONTH_DAY]
YEAR = 365.2425
# A date that is this far from the others, such as 9999-12-31, stands for "never" or "unknown".
_CENTURY = 100 * YEAR
_MAX_COLUMNS_WITH_GAPS, _DAYS_FROM_MARCH_0000 = 6, 719_468


def date_inputs(days: Floats) -> Floats:
    """Return the parts of each column of `days`, and then the gaps. A missing date gives 0."""
    return _date_inputs(np.ascontiguousarray(days), gap_pairs(days.shape[1]))


@kernel
def _date_inputs(days: Floats, pairs: Ints) -> Floats:
    n_parts = N_PARTS * days.shape[1]
    inputs = np.zeros((len(days), n_parts + len(pairs)))
    for i in range(len(days)):
        for j in range(days.shape[1]):
            if days[i, j] == days[i, j]:
                whole, parts = int(np.floor(days[i, j])), inputs[i, N_PARTS * j :]
                parts[YEAR_DAY] = whole % YEAR - YEAR / 2
                # It joins the year's ends as a cosine would, and rounds alike on every CPU.
                parts[YEAR_WAVE] = abs(parts[YEAR_DAY]) - YEAR / 4
                parts[MONTH_DAY], parts[WEEKDAY] = _month_day(whole) - 15, (whole + 3) % 7
                parts[HOUR] = 24 * (days[i, j] - whole)
        for p in range(len(pairs)):
            gap = days[i, pairs[p, 1]] - days[i, pairs[p, 0]]
            inputs[i, n_parts + p] = gap if gap == gap else 0.0
    return inputs


@inline
def _month_day(day: int) -> int:
    """Count from 0. Years are taken to begin in March, so that a leap day ends its year."""
    day = (day + _DAYS_FROM_MARCH_0000) % 146_097
    day -= 36_524 * min(day // 36_524, 3)
    day %= 1461
    day -= 365 * min(day // 365, 3)
    return (5 * day + 2) % 153 // 5


@cache
def gap_pairs(n_columns: int) -> Ints:
    pairs = combinations(range(min(n_columns, _MAX_COLUMNS_WITH_GAPS)), 2)
    return np.array(list(pairs), np.int64).reshape(-1, 2)


def day_ranges(days: Floats) -> Floats:
    """Return the start of each column's first real day, and the end of its last."""
    ranges = np.zeros((days.shape[1], 2))
    for own, cells in zip(ranges, np.floor(days.T), strict=True):
        if len(distinct := np.unique(cells[~np.isnan(cells)])):
            real = distinct[abs(distinct - distinct[len(distinct) // 2]) < _CENTURY]
            own[:] = real[0], real[-1] + 1
    return ranges


def is_real(days: Floats, ranges: Floats) -> Bools:
    return np.asarray((days > ranges[:, 0] - _CENTURY / 2) & (days < ranges[:, 1] + _CENTURY / 2))


@kernel
def place_days(
    values: Floats, dates: Ints, ranges: Floats, near_ends: Floats
) -> tuple[Bools, Bools, Bools]:
    """Return which rows have a real date far outside its range, and which others one near it.

    The columns `dates` hold days. Also return which of those count for a trend.
    """
    is_later, is_near = np.zeros(len(values), np.bool_), np.zeros(len(values), np.bool_)
    counts = np.zeros((len(values), len(dates)), np.bool_)
    for i in range(len(values)):
        for j in range(len(dates)):
            day, low, high = values[i, dates[j]], ranges[j, 0], ranges[j, 1]
            counts[i, j] = low - _CENTURY / 2 < day < high + _CENTURY / 2
            is_later[i] |= counts[i, j] and not low <= day < near_ends[j]
            is_near[i] |= counts[i, j] and day >= high
        is_near[i] &= not is_later[i]
        for j in range(len(dates)):
            counts[i, j] &= not is_near[i]
    return is_later, is_near, counts


def repeating_parts(ranges: Floats) -> Bools:
    """Return which parts of each column say more than its trend does."""
    return np.asarray(np.diff(ranges) >= [1.05 * YEAR] * len(SEASON) + [14, 2])
