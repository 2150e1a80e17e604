"""The order in which queries are searched: like ones together, and equal ones once."""

from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Hashes, Ints, Singles
from nearkin.core.jit import kernel
from nearkin.core.neighbors.frame import Frame, place
from nearkin.core.neighbors.sketch import sketch
from nearkin.core.neighbors.tree import Tree, home_of
from nearkin.core.table.hashes import hash_numbers
from nearkin.core.work import Work


class Schedule(NamedTuple):
    """The queries `order[cuts[i]:cuts[i + 1]]` are equal."""

    order: Ints
    cuts: Ints

    def leaders(self, groups: Ints) -> Ints:
        return self.order[self.cuts[groups]]

    def members(self, groups: Ints) -> tuple[Ints, Ints]:
        """Return the queries in `groups`, and for each the index of its group among these."""
        sizes = self.cuts[groups + 1] - self.cuts[groups]
        group = np.repeat(np.arange(len(groups)), sizes)
        shift = self.cuts[groups] - (np.cumsum(sizes) - sizes)
        return self.order[np.arange(len(group)) + shift[group]], group


def schedule(frame: Frame, tree: Tree, queries: Floats, work: Work) -> Schedule:
    size = max(256, 2**16 // queries.shape[1])

    def keys(start: int) -> Hashes:
        part = queries[start : start + size]
        return _keys(
            tree, sketch(frame.pivots, place(frame, part, frame.width)), hash_numbers(part)
        )

    joined = np.concatenate(work.map(keys, range(0, len(queries), size)))
    order = np.argsort(joined)
    return Schedule(order, _cuts(queries, joined, order))


@kernel
def _keys(tree: Tree, sketches: Singles, hashes: Hashes) -> Hashes:
    for i in range(len(sketches)):
        leaf = np.uint64(home_of(tree, sketches[i]))
        hashes[i] = leaf << np.uint64(40) | hashes[i] >> np.uint64(24)
    return hashes


@kernel
def _cuts(queries: Floats, keys: Hashes, order: Ints) -> Ints:
    cuts, count = np.zeros(len(order) + 1, np.int64), 1
    for i in range(1, len(order)):
        same = keys[order[i]] == keys[order[i - 1]]
        for j in range(queries.shape[1] if same else 0):
            same &= queries[order[i], j] == queries[order[i - 1], j]
        cuts[count] = i
        count += not same
    cuts[count] = len(order)
    return cuts[: count + 1]
