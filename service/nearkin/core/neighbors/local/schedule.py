"""Ordering queries, so that nearby ones are searched together and duplicates only once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Hashes, Ints
from nearkin.core.jit import kernel
from nearkin.core.table.filters import RowFilter
from nearkin.core.table.hashes import hash_numbers
from nearkin.core.work import Work


class Schedule(NamedTuple):
    """Group i is the identical queries `order[cuts[i]:cuts[i + 1]]`."""

    order: Ints
    cuts: Ints

    def first_queries(self, groups: Ints) -> Ints:
        return self.order[self.cuts[groups]]

    def members(self, groups: Ints) -> tuple[Ints, Ints]:
        """Return the queries in `groups`, and for each query its group's index in `groups`."""
        sizes = self.cuts[groups + 1] - self.cuts[groups]
        group = np.repeat(np.arange(len(groups)), sizes)
        shift = self.cuts[groups] - (np.cumsum(sizes) - sizes)
        return self.order[np.arange(len(group)) + shift[group]], group


def schedule(
    queries: Floats,
    where: RowFilter | None,
    work: Work,
    leaves: Callable[[slice], Ints] | None = None,
) -> Schedule:
    """`leaves` gives the tree's leaf for a run of queries, if there is a tree to order them by."""
    size, operands = max(256, 2**16 // queries.shape[1]), np.zeros((len(queries), 0))
    if where and where.varying:  # Equal points can then have different neighbors.
        operands = np.column_stack([v.operand.ranks for v in where.varying]).astype(np.float64)

    def keys(start: int) -> Hashes:
        part = slice(start, start + size)
        hashes = hash_numbers(queries[part]) + np.uint64(3) * hash_numbers(operands[part])
        if leaves is not None:
            hashes = leaves(part).astype(np.uint64) << np.uint64(40) | hashes >> np.uint64(24)
        return hashes

    joined = np.concatenate(work.map(keys, range(0, len(queries), size)))
    order = np.argsort(joined)
    return Schedule(order, _cuts(queries, operands, joined, order))


@kernel
def _cuts(queries: Floats, operands: Floats, keys: Hashes, order: Ints) -> Ints:
    cuts, count = np.zeros(len(order) + 1, np.int64), 1
    for i in range(1, len(order)):
        same = keys[order[i]] == keys[order[i - 1]]
        for j in range(queries.shape[1] if same else 0):
            same &= queries[order[i], j] == queries[order[i - 1], j]
        for j in range(operands.shape[1]):
            same &= operands[order[i], j] == operands[order[i - 1], j]
        cuts[count] = i
        count += not same
    cuts[count] = len(order)
    return cuts[: count + 1]
