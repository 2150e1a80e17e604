"""How a model will be used, as far as its table shows: on later rows, or on new customers.

A test must be as hard as that use. So validation and calibration both start from a `Usage`.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from nearkin.core.arrays import Ints
from nearkin.core.learned.copies import RowKeys, feature_hashes, join_copies, row_keys
from nearkin.core.model.ranks import RankedColumn, group_numbers, read_groups, read_times
from nearkin.core.model.splitters import STAND_IN_FOLDS
from nearkin.core.runtime import Runtime
from nearkin.core.splits import Split
from nearkin.core.table.table import Table
from nearkin.errors import InvalidInputError

# The share of the rows that stands for the future, and the fewest rows that may stand for the past.
LATER_SHARE, _LEAST_EARLIER_ROWS = 0.3, 10
# Features that this share of the rows have are common, whatever their targets.
_COMMON_SHARE = 0.1
# Repeats came by chance if their targets differ in this share of the sets of equal features.
_MIXED_SHARE = 0.2
_FEW_VALUES, _SAMPLE_ROWS = 32, 4096


class Usage(NamedTuple):
    """Rows from the rank `cut` of `times` on are the later ones.

    The rows of one `group` must not predict each other, and nor must `copies` of a row.
    """

    times: RankedColumn | None
    cut: int
    group: str | None
    copies: bool


def usage_of(table: Table, feature_sets: Sequence[tuple[str, ...]], run: Runtime) -> Usage:
    times, cut = _later_rows(table, run)
    group = _group(table, feature_sets, run)
    return Usage(times, cut, group, any(copy_keys(table, own, run) for own in feature_sets))


def _later_rows(table: Table, run: Runtime) -> tuple[RankedColumn | None, int]:
    """A time is of no use if no cut leaves enough rows on both sides."""
    if table.schema.time is None:
        return None, 0
    times = read_times(run, table, table.schema.time)
    before = np.cumsum(np.bincount(times.ranks[times.ranks >= 0]))
    if len(before) < 2:
        return None, 0
    last = int(np.abs(before[:-1] - (1 - LATER_SHARE) * before[-1]).argmin())
    is_usable = max(_LEAST_EARLIER_ROWS, 0.25 * table.n_rows) <= before[last] <= 0.95 * before[-1]
    return (times, last + 1) if is_usable else (None, 0)


def _group(table: Table, feature_sets: Sequence[tuple[str, ...]], run: Runtime) -> str | None:
    """A model may know its customers by their id, unless the id alone gives each one's target."""
    if (name := table.schema.group) is None:
        return None
    try:
        groups = group_numbers(read_groups(run, table, name))
    except InvalidInputError:  # Writes have left only one group.
        return None
    if groups.max() + 1 == table.n_rows:
        return None
    if not any(name in own for own in feature_sets):
        return name
    targets, one_of_each = table.targets, np.empty(groups.max() + 1)
    one_of_each[groups] = targets
    return name if (one_of_each[groups] == targets).all() else None


def copy_keys(table: Table, features: tuple[str, ...], run: Runtime) -> RowKeys | None:
    """Return keys that are equal for the copies of a row, or None if no row has been copied.

    Equal features need not be copies. In a table of a few small categories, new rows repeat old
    features too, and a test without those would be too hard.
    """
    return run.cached(table, ("copies", features), lambda: [_copy_keys(table, features)])[0]


def _copy_keys(table: Table, features: tuple[str, ...]) -> RowKeys | None:
    hashes, targets = feature_hashes(table, features), table.targets
    order = np.lexsort((targets, hashes))
    ordered = targets[order]
    _, starts, sizes = np.unique(hashes[order], return_index=True, return_counts=True)
    if len(starts) == table.n_rows or len(starts) < STAND_IN_FOLDS:
        return None
    is_mixed = ordered[starts] != ordered[starts + sizes - 1]
    is_new = np.zeros(table.n_rows, np.bool_)
    is_new[starts] = True
    if is_mixed.sum() > _MIXED_SHARE * (sizes > 1).sum():
        # Targets that are nearly all different are still too unlikely to repeat by chance.
        is_new[1:] |= np.diff(ordered) != 0
        if table.task.is_classification or 2 * len(np.unique(targets)) < is_new.sum():
            return None
    elif _fill_a_grid(table, features, np.sort(order[starts])):
        return None
    else:
        is_new |= np.repeat(sizes > max(_COMMON_SHARE * table.n_rows, STAND_IN_FOLDS), sizes)
    if is_new.all():
        return None
    keys = np.empty(table.n_rows, np.uint64)
    keys[order] = np.cumsum(is_new)
    return RowKeys(keys, order)


def _fill_a_grid(table: Table, features: tuple[str, ...], distinct: Ints) -> bool:
    """Return whether the `distinct` rows have most of the combinations of a few values each."""
    if any(table.schema.by_name[name].width > 1 for name in features):
        return False
    rows = table.fetch(distinct[:: len(distinct) // _SAMPLE_ROWS + 1])
    counts = [pc.count_distinct(rows.column(name), "all").as_py() for name in features]
    return bool(max(counts) <= _FEW_VALUES and math.prod(counts) <= 2 * len(distinct))


def units_of(
    table: Table,
    feature_sets: Sequence[tuple[str, ...]],
    run: Runtime,
    *,
    group: str | None,
    copies: bool,
    refits: bool,
) -> RowKeys | None:
    """Return keys that are equal for rows that must stay on one side, or None if no rows must.

    A metric that `refits` could learn any repeated features by heart, unless they are common.
    """
    found = [copy_keys(table, features, run) for features in feature_sets] if copies else []
    if group is not None:
        groups = group_numbers(read_groups(run, table, group))
        found.append(RowKeys(groups.astype(np.uint64), np.lexsort((table.targets, groups))))
    elif refits:
        found += [row_keys(feature_hashes(table, own), table.targets) for own in feature_sets]
    keys = [own for own in found if own is not None]
    return reduce(join_copies, keys) if keys else None


def keep_apart(split: Split, units: RowKeys) -> Split:
    """Give each unit that has rows on both sides to one of them, and drop its rows on the other."""
    assert split.train is not None
    train_keys, test_keys = units.keys[split.train], units.keys[split.test]
    shared = np.random.default_rng(0).permutation(np.intersect1d(train_keys, test_keys))
    tested, trained = np.split(shared, [int(LATER_SHARE * len(shared))])
    return Split(
        split.train[~np.isin(train_keys, tested)], split.test[~np.isin(test_keys, trained)]
    )
