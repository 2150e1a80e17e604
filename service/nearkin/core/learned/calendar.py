"""What the score reads from dates: their cycles, and the gaps between date columns.

A date helps inside the training range and can mislead beyond it. So a row that lies beyond gets its
score from other models, which were trained without the parts of dates that do not last.
"""

from itertools import combinations

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints

# The inputs that each date column adds.
YEAR_DAY, YEAR_WAVE, MONTH_DAY, WEEKDAY, HOUR = range(N_PARTS := 5)
SEASON = [YEAR_DAY, YEAR_WAVE, MONTH_DAY]
YEAR = 365.2425
# A date that is this far from the others, such as 9999-12-31, stands for "never" or "unknown".
_CENTURY = 100 * YEAR
_MAX_COLUMNS_WITH_GAPS = 6


def date_inputs(days: Floats) -> Floats:
    """Return the parts of each column of `days`, and then the gaps. A missing date gives 0."""
    known = np.nan_to_num(days)
    whole = np.floor(known).astype(np.int64)
    dates, year_day = whole.astype("M8[D]"), whole % YEAR - YEAR / 2
    month_day = (dates - dates.astype("M8[M]")).astype(np.int64)
    # A triangle wave joins the year's ends as a cosine would, and rounds alike on every CPU.
    season = year_day, abs(year_day) - YEAR / 4, month_day - 15
    parts = np.stack([*season, (whole + 3) % 7, 24 * (known - whole)], axis=2)
    parts[np.isnan(days)] = 0
    first, second = gap_pairs(days.shape[1]).T
    gaps = np.nan_to_num(days[:, second] - days[:, first])
    return np.hstack([parts.reshape(len(days), N_PARTS * days.shape[1]), gaps])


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


def is_beyond(days: Floats, ranges: Floats) -> Bools:
    """Return whether each date is a real one outside its column's range."""
    return np.asarray(is_real(days, ranges) & ((days < ranges[:, 0]) | (days >= ranges[:, 1])))


def repeating_parts(ranges: Floats) -> Bools:
    """Return which parts of each column say more than its trend does."""
    return np.asarray(np.diff(ranges) >= [1.05 * YEAR] * len(SEASON) + [14, 2])
