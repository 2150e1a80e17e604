"""Search results. They include every tied row, but their size does not grow with the ties."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.jit import helper, inline, kernel

TIE_TOLERANCE = 1e-10
# The position of a tally: an entry that counts many tied rows without listing them.
TALLY = 2**62
# At most this many rows at one distance are listed, or k if that is more. The rest are tallied.
LISTED_TIES = 64

UNWEIGHTED = np.zeros((0, 2))

_RUN = 16


class Neighbors(NamedTuple):
    """Query i owns the entries from `starts[i]` up to `stops[i]`, sorted by distance and position.

    They cover every row within the k-th distance × (1 + TIE_TOLERANCE). A listed row's entry has
    its target as the value and a count of 1. At each distance, at least the first k rows are
    listed. The rest go into tallies: one per class, or for regression one with the targets' sum.

    If the rows have weights, `weights` has each entry's sum of them and of their squares, and for
    regression each target is multiplied by its row's weight. Otherwise `weights` is empty.
    """

    starts: Ints
    stops: Ints
    distances: Floats
    positions: Ints
    values: Floats
    counts: Ints
    weights: Floats = UNWEIGHTED

    def pick(self, queries: Ints) -> "Neighbors":
        return self._replace(starts=self.starts[queries], stops=self.stops[queries])


Visit = Callable[[Ints, Neighbors], None]


@kernel
def rank(offsets: Ints, distances: Floats, positions: Ints, k: int) -> Floats:
    """Sort each query's candidates in place. Return its k-th distance × (1 + TIE_TOLERANCE).

    That is infinite if a filter has left fewer than k rows.
    """
    bounds = np.empty(len(offsets) - 1)
    spare_distances, spare_positions = np.empty_like(distances), np.empty_like(positions)
    for i in range(len(bounds)):
        own = slice(offsets[i], offsets[i + 1])
        _sort(distances[own], positions[own], spare_distances, spare_positions)
        kth = offsets[i] + k - 1
        bounds[i] = distances[kth] * (1 + TIE_TOLERANCE) if kth < offsets[i + 1] else np.inf
    return bounds


@inline
def _precedes(distance: float, position: int, other_distance: float, other_position: int) -> bool:
    return (distance < other_distance) | (
        (distance == other_distance) & (position < other_position)
    )


@helper
def _sort(
    distances: Floats, positions: Ints, spare_distances: Floats, spare_positions: Ints
) -> None:
    """Merge sort over insertion-sorted runs. It is fast on short lists, and O(n log n) on long."""
    n = len(distances)
    for i in range(1, n):
        distance, position, j = distances[i], positions[i], i
        while j % _RUN and _precedes(distance, position, distances[j - 1], positions[j - 1]):
            distances[j], positions[j] = distances[j - 1], positions[j - 1]
            j -= 1
        distances[j], positions[j] = distance, position
    run = _RUN
    while run < n:
        for low in range(0, n - run, 2 * run):
            for i in range(run):
                spare_distances[i], spare_positions[i] = distances[low + i], positions[low + i]
            left, right, out, high = 0, low + run, low, min(low + 2 * run, n)
            while left < run:
                if right < high and _precedes(
                    distances[right], positions[right], spare_distances[left], spare_positions[left]
                ):
                    distances[out], positions[out] = distances[right], positions[right]
                    right += 1
                else:
                    distances[out], positions[out] = spare_distances[left], spare_positions[left]
                    left += 1
                out += 1
        run *= 2


@kernel
def keep_neighbors(
    offsets: Ints,
    distances: Floats,
    positions: Ints,
    bounds: Floats,
    wanted: Bools,
    targets: Floats,
    row_weights: Floats,
    n_classes: int,
    k: int,
) -> tuple[Ints, Floats, Ints, Floats]:
    """Turn the sorted candidates of the `wanted` queries into `Neighbors` entries, in place.

    Return the entries' offsets, values, counts and weights. `n_classes` is 0 for regression.
    """
    kept = np.zeros_like(offsets)
    values, counts = np.empty_like(distances), np.ones_like(positions)
    weights = np.zeros((len(distances) if len(row_weights) else 0, 2))
    slots = np.full(max(n_classes, 1), -1)  # The entry of each class's latest tally.
    end = 0
    for i in range(len(bounds)):
        group, previous = end, -1.0
        for c in range(offsets[i], offsets[i + 1] if wanted[i] else 0):
            distance, position = distances[c], positions[c]
            if distance > bounds[i]:
                break
            if distance != previous:
                group, previous = end, distance
            weight = row_weights[position] if len(row_weights) else 1.0
            target = targets[position] if n_classes else targets[position] * weight
            if end - group >= max(k, LISTED_TIES):
                slot = int(target) if n_classes else 0
                if slots[slot] >= group:
                    counts[slots[slot]] += 1
                    values[slots[slot]] += 0.0 if n_classes else target
                    add_weights(weights, slots[slot], weight, weight * weight)
                    continue
                slots[slot], position = end, TALLY
            distances[end], positions[end], values[end] = distance, position, target
            add_weights(weights, end, weight, weight * weight)
            end += 1
        kept[i + 1] = end
    return kept, values, counts, weights


@inline
def add_weights(weights: Floats, entry: int, total: float, squares: float) -> None:
    if len(weights):
        weights[entry, 0] += total
        weights[entry, 1] += squares


@inline
def weights_at(neighbors: Neighbors, entry: int) -> tuple[float, float]:
    """Return the sum of an entry's row weights, and of their squares. A row weighs 1 by default."""
    if len(neighbors.weights):
        return neighbors.weights[entry, 0], neighbors.weights[entry, 1]
    return float(neighbors.counts[entry]), float(neighbors.counts[entry])
