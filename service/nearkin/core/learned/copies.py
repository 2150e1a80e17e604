"""Finding the copies of a row, which must stay in one fold.

A model that has trained on one copy can predict the others by heart, and would seem better than it
is on new rows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Hashes, Ints
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table


class RowKeys(NamedTuple):
    """Copies of a row have equal `keys`. `order` sorts the rows by their content alone."""

    keys: Hashes
    order: Ints


def feature_hashes(table: Table, features: Sequence[str]) -> Hashes:
    return np.concatenate(table.map(Segment.hash_columns, features))


def row_keys(hashes: Hashes, targets: Floats) -> RowKeys:
    """Rows with equal features count as copies, unless those features are common.

    In a table of a few small categories, every new row repeats old features too. Testing a model
    on features that it has never seen would then be far too hard. So such rows get distinct keys.
    """
    order = np.lexsort((targets, hashes))
    _, starts, sizes = np.unique(hashes[order], return_index=True, return_counts=True)
    is_common = sizes > np.clip(0.05 * len(hashes), 5, max(20, 0.01 * len(hashes)))
    ranks = (np.arange(len(hashes)) - np.repeat(starts, sizes)) * np.repeat(is_common, sizes)
    keys = hashes.copy()
    keys[order] += ranks.astype(np.uint64)
    return RowKeys(keys, order)


def join_copies(first: RowKeys, second: RowKeys) -> RowKeys:
    """Return keys that are equal for rows that are linked as copies under either set of keys."""
    from scipy.sparse import coo_array, csgraph

    n_rows = len(first.keys)
    ends = np.concatenate([first_copies(first.keys), first_copies(second.keys)])
    links = coo_array(
        (np.ones(2 * n_rows), (np.tile(np.arange(n_rows), 2), ends)), (n_rows, n_rows)
    )
    n_groups, groups = csgraph.connected_components(links, directed=False)
    least = np.full(n_groups, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(least, groups, first.keys)
    return RowKeys(least[groups], first.order)


def balanced_folds(rows: RowKeys, targets: Floats, n_folds: int) -> Ints:
    """Return a fold for each row. The folds are stratified and do not depend on the row order."""
    _, firsts, groups = np.unique(rows.keys[rows.order], return_index=True, return_inverse=True)
    by_target = np.argsort(targets[rows.order[firsts]], kind="stable")
    folds = np.empty(len(targets), np.int64)
    folds[rows.order] = np.argsort(by_target)[groups] % n_folds
    return folds


def first_copies(keys: Hashes) -> Ints:
    """Return, for each row, the position of the first row that has its key."""
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    return firsts[groups]
