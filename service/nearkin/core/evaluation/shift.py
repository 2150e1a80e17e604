"""How far each column of some queries has moved from the training rows, by counts in a few bins."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import chdtrc

from nearkin.core.arrays import Floats
from nearkin.core.table.block import Block
from nearkin.core.table.levels import count_levels
from nearkin.core.table.schema import Schema

MAX_COLUMNS = 200
_QUANTILES, _MOST_LEVELS = np.linspace(0, 1, 11), 20
# A column has moved if chance would do that to any of them this seldom, and by this much at least.
_RISK, _LEAST_SHIFT = 0.001, 0.03

# By column: a category's commonest levels, or else the ends of the bins.
Bins = Mapping[str, list[Any]]
# By column: the missing cells, and then the cells in each bin and in none.
Counts = Mapping[str, Sequence[float]]


def make_bins(rows: Block, schema: Schema, names: Sequence[str]) -> Bins:
    bins: dict[str, list[Any]] = {}
    for name in names[:MAX_COLUMNS]:
        if schema.by_name[name].type == "category":
            levels = count_levels(rows.others[name].drop_null())
            bins[name] = sorted(levels, key=lambda level: (-levels[level], level))[:_MOST_LEVELS]
        else:
            values = (every := _values(rows, schema, name))[~np.isnan(every)]
            ends = np.quantile(values, _QUANTILES, method="lower") if len(values) else values
            # The least value gets a bin of its own, so that a fall below it shows.
            bins[name] = np.unique([*ends, *np.nextafter(ends[:1], -np.inf)]).tolist()
    return bins


def _values(rows: Block, schema: Schema, name: str) -> Floats:
    """A vector counts by its length, and a text too. Dates always move, so all count alike."""
    column = schema.by_name[name].plain
    if column.type in ("number", "vector"):
        numbers = rows.numbers[:, schema.spans[name]].astype(np.float64)
        return numbers[:, 0] if column.type == "number" else np.hypot.reduce(numbers, axis=1)
    cells = rows.others[name].to_pylist()
    return np.array(
        [np.nan if c is None else len(c) * 1.0 if column.type == "text" else 0.0 for c in cells]
    )


def count_in(bins: Bins, rows: Block, schema: Schema) -> Counts:
    counts = {}
    for name, own in bins.items():
        if schema.by_name[name].type == "category":
            levels = count_levels(rows.others[name])
            found = [levels.get(level, 0) for level in (None, *own)]
        else:
            values = _values(rows, schema, name)
            places = np.where(np.isnan(values), 0, 1 + np.searchsorted(own, values))
            found = np.bincount(places, minlength=len(own) + 2)[:-1].tolist()
        counts[name] = [*found, len(rows) - sum(found)]
    return counts


class Shift(NamedTuple):
    """`shift` is the total variation distance: the share of the cells that would have to move."""

    column: str
    shift: float
    missing: float
    expected_missing: float


def find_shifts(expected: Counts, found: Counts) -> list[Shift]:
    """Return the columns that have moved, the farthest first."""
    shifts = []
    for name in found:
        table = np.array([expected[name], found[name]], np.float64)
        shares, filled = table / table.sum(axis=1, keepdims=True), table[:, table.any(axis=0)]
        even = np.outer(filled.sum(axis=1), filled.sum(axis=0)) / filled.sum()
        # The G-test, since Pearson's takes one cell in a rare bin for a proof.
        statistic = 2 * np.sum(filled * np.log(np.where(filled > 0, filled, even) / even))
        shift = float(np.abs(shares[0] - shares[1]).sum() / 2)
        if shift >= _LEAST_SHIFT and chdtrc(filled.shape[1] - 1, statistic) < _RISK / len(found):
            shifts.append(Shift(name, shift, float(shares[1, 0]), float(shares[0, 0])))
    return sorted(shifts, key=lambda own: -own.shift)
