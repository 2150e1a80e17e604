"""Merging the neighbors that were found in separate shards."""

from collections.abc import Sequence

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.jit import inline, kernel
from nearkin.core.neighbors.result import (
    LISTED_TIES,
    TALLY,
    TIE_TOLERANCE,
    Neighbors,
    add_weights,
    weights_at,
)


def compact(neighbors: Neighbors) -> Neighbors:
    """Return the same neighbors, without the unused entries between queries."""
    lengths = neighbors.stops - neighbors.starts
    stops = np.cumsum(lengths)
    entries = np.repeat(neighbors.stops - stops, lengths) + np.arange(stops[-1])
    arrays = (values[entries] if len(values) else values for values in neighbors[2:])
    return Neighbors._make([stops - lengths, stops, *arrays])


def join_queries(parts: Sequence[tuple[Ints, Neighbors]], n_queries: int) -> Neighbors:
    """Combine (query indices, their neighbors) pairs into the neighbors of all queries."""
    starts, stops, base = np.empty(n_queries, np.int64), np.empty(n_queries, np.int64), 0
    for queries, part in parts:
        starts[queries], stops[queries] = base + part.starts, base + part.stops
        base += len(part.distances)
    arrays = zip(*(part[2:] for _, part in parts), strict=True)
    return Neighbors(starts, stops, *map(np.concatenate, arrays))


def merge(left: Neighbors, right: Neighbors, n_classes: int, k: int) -> Neighbors:
    """Return the neighbors among two sets of one table's rows, which may interleave.

    Each side holds its own k nearest with their ties, or all its rows. A side's k-th distance is at
    least the combined k-th distance, so no row that ties with the combined one can be missing.
    """
    offsets, *arrays = _merge(left, right, n_classes, k)
    return Neighbors._make([offsets[:-1], offsets[1:], *arrays])


@inline
def _goes_first(left: Neighbors, a: int, right: Neighbors, b: int) -> bool:
    """Order entries by distance and then by position, which puts tallies after listed rows."""
    if left.distances[a] == right.distances[b]:
        return bool(left.positions[a] <= right.positions[b])
    return bool(left.distances[a] < right.distances[b])


@kernel
def _merge(
    left: Neighbors, right: Neighbors, n_classes: int, k: int
) -> tuple[Ints, Floats, Ints, Floats, Ints, Floats]:
    size = len(left.distances) + len(right.distances)
    distances, positions = np.empty(size), np.empty(size, np.int64)
    values, counts = np.empty(size), np.empty(size, np.int64)
    weights = np.zeros((len(left.weights) + len(right.weights), 2))
    offsets = np.zeros(len(left.starts) + 1, np.int64)
    slots = np.full(max(n_classes, 1), -1)  # The entry of each class's latest tally.
    end = 0
    for i in range(len(left.starts)):
        a, b = left.starts[i], right.starts[i]
        group, previous, through, bound = end, -1.0, 0, np.inf
        while a < left.stops[i] or b < right.stops[i]:
            if b == right.stops[i] or (a < left.stops[i] and _goes_first(left, a, right, b)):
                distance, position = left.distances[a], left.positions[a]
                value, count = left.values[a], left.counts[a]
                total, squares = weights_at(left, a)
                a += 1
            else:
                distance, position = right.distances[b], right.positions[b]
                value, count = right.values[b], right.counts[b]
                total, squares = weights_at(right, b)
                b += 1
            if distance > bound:
                break
            if through < k <= through + count:
                bound = distance * (1 + TIE_TOLERANCE)
            through += count
            if distance != previous:
                group, previous = end, distance
            # This matches `keep_neighbors`. A side's own tallies always take this branch too.
            if end - group >= max(k, LISTED_TIES):
                slot = int(value) if n_classes else 0
                if slots[slot] >= group:
                    counts[slots[slot]] += count
                    values[slots[slot]] += 0.0 if n_classes else value
                    add_weights(weights, slots[slot], total, squares)
                    continue
                slots[slot], position = end, TALLY
            distances[end], positions[end] = distance, position
            values[end], counts[end] = value, count
            add_weights(weights, end, total, squares)
            end += 1
        offsets[i + 1] = end
    return offsets, distances[:end], positions[:end], values[:end], counts[:end], weights[:end]
