"""Ordering queries, so that nearby ones are searched together and duplicates only once."""

from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Hashes, Ints, Singles
from nearkin.core.jit import kernel
from nearkin.core.neighbors.frame import Frame, to_frame
from nearkin.core.neighbors.sketch import sketch
from nearkin.core.neighbors.tree import Tree, leaf_of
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


def schedule(frame: Frame, tree: Tree, queries: Floats, work: Work) -> Schedule:
    size = max(256, 2**16 // queries.shape[1])

    def keys(start: int) -> Hashes:
        part = queries[start : start + size]
        sketches = sketch(frame.pivots, to_frame(frame, part, frame.width))
        return _keys(tree, sketches, hash_numbers(part))

    joined = np.concatenate(work.map(keys, range(0, len(queries), size)))
    order = np.argsort(joined)
    return Schedule(order, _cuts(queries, joined, order))


@kernel
def _keys(tree: Tree, sketches: Singles, hashes: Hashes) -> Hashes:
    for i in range(len(sketches)):
        leaf = np.uint64(leaf_of(tree, sketches[i]))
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
