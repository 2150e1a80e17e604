"""Which of a query's neighbors vote, when some tie at the k-th distance or one is left out."""

from typing import NamedTuple

from nearkin.core.jit import helper, inline
from nearkin.core.neighbors.result import TALLY, TIE_TOLERANCE, Neighbors


class TieSplit(NamedTuple):
    """Which of a query's entries vote. Entries from `tied` up to `stop` tie at the k-th distance.

    A nearer row gets `full` votes. A tied row gets `part` votes, or none if its position is above
    `last`. Both are integers. Entry `own` holds the left-out row, and is −1 if there is none.
    `k` is lowered to the number of neighbors, if the query has fewer.
    """

    own: int
    tied: int
    stop: int
    full: int
    part: int
    last: int
    kth: float
    k: int


@inline
def own_entry(neighbors: Neighbors, i: int, position: int, target: float, by_class: bool) -> int:
    """Return the entry that lists or counts query i's own row, which is at distance 0."""
    tally = -1
    for e in range(neighbors.starts[i], neighbors.stops[i]):
        if neighbors.positions[e] == position:
            return e
        if neighbors.distances[e] > 0:
            break
        if neighbors.positions[e] == TALLY and (neighbors.values[e] == target or not by_class):
            tally = e
    return tally


@inline
def split_ties(neighbors: Neighbors, i: int, own: int, k: int, shares_ties: bool) -> TieSplit:
    distances, counts, start = neighbors.distances, neighbors.counts, neighbors.starts[i]
    stop, through = start, 0
    while through < k and stop < neighbors.stops[i]:
        through += counts[stop] - (stop == own)
        stop += 1
    if through == 0:
        return TieSplit(own, start, start, 1, 1, TALLY, 0.0, 0)
    k = min(k, through)
    kth, tied, nearer = distances[stop - 1], stop, through
    while tied > start and distances[tied - 1] >= kth * (1 - TIE_TOLERANCE):
        tied -= 1
        nearer -= counts[tied] - (tied == own)
    while stop < neighbors.stops[i] and distances[stop] <= kth * (1 + TIE_TOLERANCE):
        through += counts[stop] - (stop == own)
        stop += 1
    if through == k:
        return TieSplit(own, tied, stop, 1, 1, TALLY, kth, k)
    if shares_ties:
        return TieSplit(own, tied, stop, through - nearer, k - nearer, TALLY, kth, k)
    return TieSplit(
        own, tied, stop, 1, 1, _nth_earliest(neighbors, tied, stop, own, k - nearer), kth, k
    )


@helper
def _nth_earliest(neighbors: Neighbors, start: int, stop: int, own: int, n: int) -> int:
    """Return the n-th smallest position in entries `start` to `stop`, skipping entry `own`."""
    positions = neighbors.positions
    if neighbors.distances[start] == neighbors.distances[stop - 1]:
        return int(positions[start + n - 1 + (start <= own < start + n)])
    low, high = 0, TALLY
    while low < high:
        middle, count = low + (high - low) // 2, 0
        for e in range(start, stop):
            count += (positions[e] <= middle) & (e != own)
        low, high = (low, middle) if count >= n else (middle + 1, high)
    return low
