"""Voting, which turns a query's neighbors into class probabilities or a predicted number."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.jit import helper, inline, kernel
from nearkin.core.neighbors.result import TALLY, TIE_TOLERANCE, Neighbors

Weighting = Literal["uniform", "distance", "triangular", "gaussian"]
# Kernels take a weighting as its index here. Stored learned metrics rely on this order too.
WEIGHTINGS: tuple[Weighting, ...] = get_args(Weighting)
_UNIFORM, _DISTANCE, _TRIANGULAR, _GAUSSIAN = range(4)

_NO_ROWS = np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Predictions:
    """`values` is (n, n_classes) probabilities, or n predicted numbers.

    `nearest` is the distance to each class's nearest voting neighbor, if it breaks tied votes.
    """

    values: Floats
    nearest: Floats | None = None

    def fill(self, rows: Ints, part: "Predictions") -> None:
        self.values[rows] = part.values
        if self.nearest is not None:
            self.nearest[rows] = part.nearest


class Voters(NamedTuple):
    """Each query's k listed neighbors with their vote shares. Other tied rows get `unlisted`.

    `effective` is 1 / Σ share² over all rows that vote. It is k if k rows vote equally.
    """

    positions: Ints
    distances: Floats
    weights: Floats
    unlisted: Floats
    effective: Floats


class VoteConfig(NamedTuple):
    """How votes are counted.

    `columns` maps each training class to one of the `n_columns` probability columns, and
    `class_weights` gives its weight. For regression both are empty and `n_columns` is 0.
    With `shares_ties`, rows tied at the k-th distance share the remaining votes equally.
    Otherwise the earliest of them vote. `tracks_nearest` fills `Predictions.nearest`.
    """

    columns: Ints
    class_weights: Floats
    n_columns: int
    shares_ties: bool
    tracks_nearest: bool


@dataclass(frozen=True, eq=False)
class NeighborVotes:
    """The neighbors of some queries, ready to vote at any k up to the one searched.

    For leave-one-out, the search must have found k + 1 neighbors. `left_out` is then each query's
    own position, and `own_targets` is its target.
    """

    neighbors: Neighbors
    vote_config: VoteConfig
    left_out: Ints | None = None
    own_targets: Floats | None = None

    def vote(self, k: int, weighting: Weighting) -> Predictions:
        return self.count(k, weighting, list_voters=False)[0]

    def count(self, k: int, weighting: Weighting, list_voters: bool) -> tuple[Predictions, Voters]:
        left_out = _NO_ROWS if self.left_out is None else self.left_out
        own = self.neighbors.values if self.own_targets is None else self.own_targets
        votes, nearest, voters = count_votes(
            self.neighbors,
            self.vote_config,
            left_out,
            own,
            k,
            WEIGHTINGS.index(weighting),
            list_voters,
        )
        return as_predictions(self.vote_config, votes, nearest), voters


def as_predictions(vote_config: VoteConfig, votes: Floats, nearest: Floats) -> Predictions:
    if not vote_config.n_columns:
        return Predictions(votes[:, 0])
    return Predictions(votes, nearest if vote_config.tracks_nearest else None)


class _TieSplit(NamedTuple):
    """Which of a query's entries vote. Entries from `tied` up to `stop` tie at the k-th distance.

    A nearer row gets `full` votes. A tied row gets `part` votes, or none if its position is above
    `last`. Both are integers. Entry `own` holds the left-out row, and is −1 if there is none.
    """

    own: int
    tied: int
    stop: int
    full: int
    part: int
    last: int
    kth: float


@kernel
def count_votes(
    neighbors: Neighbors,
    vote_config: VoteConfig,
    left_out: Ints,
    own_targets: Floats,
    k: int,
    weighting: int,
    list_voters: bool,
) -> tuple[Floats, Floats, Voters]:
    n, n_columns = len(neighbors.starts), vote_config.n_columns
    votes = np.zeros((n, max(n_columns, 1)))
    nearest = np.full((n, n_columns if vote_config.tracks_nearest else 0), np.inf)
    listed = (n, k if list_voters else 0)
    voters = Voters(
        np.empty(listed, np.int64), np.empty(listed), np.empty(listed), np.zeros(n), np.zeros(n)
    )
    _count_each(neighbors, vote_config, left_out, own_targets, k, weighting, votes, nearest, voters)
    return votes, nearest, voters


@helper
def _count_each(
    neighbors: Neighbors,
    vote_config: VoteConfig,
    left_out: Ints,
    own_targets: Floats,
    k: int,
    weighting: int,
    votes: Floats,
    nearest: Floats,
    voters: Voters,
) -> None:
    n_listed = voters.positions.shape[1]
    for i in range(len(votes)):
        own, own_target = -1, 0.0
        if len(left_out):
            own_target = own_targets[i]
            own = _own_entry(neighbors, i, left_out[i], own_target, vote_config.n_columns > 0)
        split = _split_ties(neighbors, i, own, k, vote_config.shares_ties)
        total, squares, closest, listed = 0.0, 0.0, -1.0, 0
        for e in range(neighbors.starts[i], split.stop):
            count, distance = neighbors.counts[e] - (e == own), neighbors.distances[e]
            if count == 0 or (e >= split.tied and neighbors.positions[e] > split.last):
                continue
            weight, value = float(split.full if e < split.tied else split.part), neighbors.values[e]
            closest = distance if closest < 0 else closest
            if weighting != _UNIFORM:
                weight *= _weight(weighting, distance, closest, split.kth, e >= split.tied, k)
            if vote_config.n_columns:
                weight *= vote_config.class_weights[int(value)]
                column = vote_config.columns[int(value)]
                votes[i, column] += weight * count
                if vote_config.tracks_nearest and weight > 0:
                    nearest[i, column] = min(nearest[i, column], distance)
            else:
                votes[i, 0] += weight * (value - own_target if e == own else value)
            total += weight * count
            squares += weight * weight * count
            if listed < n_listed and neighbors.positions[e] != TALLY:
                voters.positions[i, listed] = neighbors.positions[e]
                voters.distances[i, listed], voters.weights[i, listed] = distance, weight
                listed += 1
            else:
                voters.unlisted[i] += weight * count
        for column in range(votes.shape[1]):
            votes[i, column] /= total
        for rank in range(listed):
            voters.weights[i, rank] /= total
        voters.unlisted[i] /= total
        voters.effective[i] = total / squares * total


@inline
def _weight(
    weighting: int, distance: float, closest: float, kth: float, is_tied: bool, k: int
) -> float:
    if weighting == _DISTANCE:  # Proportional to 1/d; 0 if another row is at d = 0.
        return closest / distance if distance > closest else 1.0
    ratio = 1.0 if is_tied else distance / kth  # Rows that tie weigh exactly the same.
    if weighting == _TRIANGULAR:  # It reaches 0 just past the k-th row, so that this row votes too.
        return 1 - ratio * k / (k + 1)
    return float(np.exp(-4.5 * ratio * ratio))  # The k-th distance is three standard deviations.


@inline
def _own_entry(neighbors: Neighbors, i: int, position: int, target: float, by_class: bool) -> int:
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
def _split_ties(neighbors: Neighbors, i: int, own: int, k: int, shares_ties: bool) -> _TieSplit:
    distances, counts, start = neighbors.distances, neighbors.counts, neighbors.starts[i]
    stop, through = start, 0
    while through < k:
        through += counts[stop] - (stop == own)
        stop += 1
    kth, tied, nearer = distances[stop - 1], stop, through
    while tied > start and distances[tied - 1] >= kth * (1 - TIE_TOLERANCE):
        tied -= 1
        nearer -= counts[tied] - (tied == own)
    while stop < neighbors.stops[i] and distances[stop] <= kth * (1 + TIE_TOLERANCE):
        through += counts[stop] - (stop == own)
        stop += 1
    if through == k:
        return _TieSplit(own, tied, stop, 1, 1, TALLY, kth)
    if shares_ties:
        return _TieSplit(own, tied, stop, through - nearer, k - nearer, TALLY, kth)
    return _TieSplit(
        own, tied, stop, 1, 1, _nth_earliest(neighbors, tied, stop, own, k - nearer), kth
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
