"""Merging the neighbors that were found in separate shards."""

from collections.abc import Sequence

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.jit import kernel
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


def merge(early: Neighbors, late: Neighbors, late_start: int, n_classes: int, k: int) -> Neighbors:
    """Return the neighbors among both sets of rows. Positions in `late` count from `late_start`.

    Each side holds its own k nearest with their ties, or all its rows. A side's k-th distance is at
    least the combined k-th distance, so no row that ties with the combined one can be missing.
    """
    offsets, *arrays = _merge(early, late, late_start, n_classes, k)
    return Neighbors._make([offsets[:-1], offsets[1:], *arrays])


@kernel
def _merge(
    early: Neighbors, late: Neighbors, late_start: int, n_classes: int, k: int
) -> tuple[Ints, Floats, Ints, Floats, Ints, Floats]:
    size = len(early.distances) + len(late.distances)
    distances, positions = np.empty(size), np.empty(size, np.int64)
    values, counts = np.empty(size), np.empty(size, np.int64)
    weights = np.zeros((len(early.weights) + len(late.weights), 2))
    offsets = np.zeros(len(early.starts) + 1, np.int64)
    slots = np.full(max(n_classes, 1), -1)  # The entry of each class's latest tally.
    end = 0
    for i in range(len(early.starts)):
        a, b = early.starts[i], late.starts[i]
        group, previous, through, bound = end, -1.0, 0, np.inf
        while a < early.stops[i] or b < late.stops[i]:
            # At equal distances the early side goes first, which keeps positions in order.
            if b == late.stops[i] or (
                a < early.stops[i] and early.distances[a] <= late.distances[b]
            ):
                distance, position = early.distances[a], early.positions[a]
                value, count = early.values[a], early.counts[a]
                total, squares = weights_at(early, a)
                a += 1
            else:
                distance, position = late.distances[b], late.positions[b] + late_start
                value, count = late.values[b], late.counts[b]
                total, squares = weights_at(late, b)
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
