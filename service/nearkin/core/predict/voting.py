"""Voting, which turns a query's neighbors into class probabilities or a predicted number."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

import numpy as np

from nearkin.core.arrays import Floats, Ints, Ints32
from nearkin.core.jit import helper, inline, kernel
from nearkin.core.neighbors.result import TALLY, TIE_TOLERANCE, Neighbors, weights_at
from nearkin.core.predict.predictions import Predictions
from nearkin.core.predict.scores import ClassScores
from nearkin.core.predict.ties import own_entry, split_ties

Weighting = Literal["uniform", "distance", "triangular", "gaussian"]
# Kernels take a weighting as its index here. Stored learned metrics rely on this order too.
WEIGHTINGS: tuple[Weighting, ...] = get_args(Weighting)
_UNIFORM, _DISTANCE, _TRIANGULAR, _GAUSSIAN = range(4)

_ENTRIES_PER_PIECE = 2**17


class Voters(NamedTuple):
    """Each query's k listed neighbors with their vote shares. Other tied rows get `unlisted`.

    `effective` is 1 / Σ share² over all rows that vote. It is k if k rows vote equally.
    A query with fewer than k neighbors has the position −1 in the places that are left.

    `support` is the sum of the votes, where a row of average weight at distance 0 gives 1. Under
    the adjusted vote, `rest` is the unlisted rows' part of the prediction, and otherwise empty.
    """

    positions: Ints
    distances: Floats
    weights: Floats
    unlisted: Floats
    effective: Floats
    support: Floats
    rest: Floats

    @classmethod
    def empty(cls, n_queries: int, k: int, rest_width: int) -> "Voters":
        shape = (n_queries, k)
        listed = np.empty(shape, np.int64), np.empty(shape), np.empty(shape)
        return cls._make([*listed, *np.empty((3, n_queries)), np.empty((n_queries, rest_width))])


class VoteConfig(NamedTuple):
    """How votes are counted.

    `columns` maps each training class to one of the `n_columns` probability columns, and
    `class_weights` gives its weight. For regression both are empty and `n_columns` is 0.
    With `shares_ties`, rows tied at the k-th distance share the remaining votes equally.
    Otherwise the earliest of them vote. `tracks_nearest` fills `ClassScores.nearest`.
    """

    columns: Ints
    class_weights: Floats
    n_columns: int
    shares_ties: bool
    tracks_nearest: bool


class LeftOut(NamedTuple):
    """The stored rows that some queries are. A position is −1 if a filter has excluded that row."""

    positions: Ints
    targets: Floats
    weights: Floats

    def pick(self, queries: Ints) -> "LeftOut":
        return LeftOut(self.positions[queries], self.targets[queries], self.weights[queries])


_NOBODY = LeftOut(np.zeros(0, np.int64), np.zeros(0), np.zeros(0))


@dataclass(frozen=True, eq=False)
class NeighborVotes:
    """The neighbors of some queries, ready to vote at any k up to the one searched.

    With rows that are `left_out`, the search must have found k + 1 neighbors.
    """

    neighbors: Neighbors
    vote_config: VoteConfig
    left_out: LeftOut | None = None

    def within(self, radius: float | None) -> "NeighborVotes":
        """Drop the neighbors that are farther than `radius`."""
        if radius is None:
            return self
        found = self.neighbors
        before = np.append(0, np.cumsum(found.distances <= radius * (1 + TIE_TOLERANCE)))
        stops = found.starts + before[found.stops] - before[found.starts]
        return replace(self, neighbors=found._replace(stops=stops))

    def vote(self, k: int, weighting: Weighting) -> Predictions:
        return self.count(k, weighting, list_voters=False)[0]

    def count(self, k: int, weighting: Weighting, list_voters: bool) -> tuple[Predictions, Voters]:
        counted, voters = count_votes(
            self.neighbors,
            self.vote_config,
            self.left_out or _NOBODY,
            k,
            WEIGHTINGS.index(weighting),
            list_voters,
        )
        return as_predictions(self.vote_config, counted), voters


def in_pieces(visit: Callable[[Ints, Neighbors], None]) -> Callable[[Ints, Neighbors], None]:
    """Wrap `visit`, so that it gets pieces of the neighbors whose votes take a few megabytes.

    Identical queries share their neighbors but not their votes. A search may deliver all at once.
    """

    def visit_pieces(queries: Ints, neighbors: Neighbors) -> None:
        piece_of = np.cumsum(neighbors.stops - neighbors.starts) // _ENTRIES_PER_PIECE
        for piece in np.split(np.arange(len(queries)), np.flatnonzero(np.diff(piece_of)) + 1):
            visit(queries[piece], neighbors.pick(piece))

    return visit_pieces


class Counted(NamedTuple):
    """`Predictions` as plain arrays. For regression, `values` has one number for each query."""

    offsets: Ints
    labels: Ints32
    values: Floats
    nearest: Floats
    distances: Floats


def as_predictions(vote_config: VoteConfig, counted: Counted) -> Predictions:
    offsets, labels, values, nearest, distances = counted
    if not vote_config.n_columns:
        return Predictions(values, distances)
    scores = ClassScores(offsets[:-1], offsets[1:], labels, values, nearest, vote_config.n_columns)
    return Predictions(scores, distances)


class _Sums(NamedTuple):
    """One query's votes and nearest distance for every class. `voted` lists the classes it uses."""

    votes: Floats
    nearest: Floats
    voted: Ints


@kernel
def count_votes(
    neighbors: Neighbors,
    vote_config: VoteConfig,
    left_out: LeftOut,
    k: int,
    weighting: int,
    list_voters: bool,
) -> tuple[Counted, Voters]:
    n, width = len(neighbors.starts), max(vote_config.n_columns, 1)
    size = 0
    for i in range(n):
        size += max(1, min(neighbors.stops[i] - neighbors.starts[i], width))
    offsets, labels, values = np.zeros(n + 1, np.int64), np.empty(size, np.int32), np.empty(size)
    nearest, distances = np.empty(size * vote_config.tracks_nearest), np.full(n, np.inf)
    listed = (n, k if list_voters else 0)
    each = np.zeros(n), np.zeros(n), np.zeros(n), np.zeros((n, 0))
    voters = Voters(np.full(listed, -1), np.zeros(listed), np.zeros(listed), *each)
    sums = _Sums(np.zeros(width), np.full(width, np.inf), np.empty(width, np.int64))
    counted = Counted(offsets, labels, values, nearest, distances)
    _count_each(neighbors, vote_config, left_out, k, weighting, sums, counted, voters)
    end = offsets[n] if vote_config.n_columns else n
    return Counted(offsets, labels[:end], values[:end], nearest[:end], distances), voters


@helper
def _count_each(
    neighbors: Neighbors,
    vote_config: VoteConfig,
    left_out: LeftOut,
    k: int,
    weighting: int,
    sums: _Sums,
    counted: Counted,
    voters: Voters,
) -> None:
    n_listed = voters.positions.shape[1]
    for i in range(len(neighbors.starts)):
        own, own_target, own_weight = -1, 0.0, 0.0
        if len(left_out.positions) and left_out.positions[i] >= 0:
            position = left_out.positions[i]
            own_target, own_weight = left_out.targets[i], left_out.weights[i]
            own = own_entry(neighbors, i, position, own_target, vote_config.n_columns > 0)
        split = split_ties(neighbors, i, own, k, vote_config.shares_ties)
        total, squares, number, closest, listed, n_voted = 0.0, 0.0, 0.0, np.inf, 0, 0
        heaviness = 0.0
        for e in range(neighbors.starts[i], split.stop):
            count, distance = neighbors.counts[e] - (e == own), neighbors.distances[e]
            if count == 0 or (e >= split.tied and neighbors.positions[e] > split.last):
                continue
            weight, value = float(split.full if e < split.tied else split.part), neighbors.values[e]
            mass, mass_squares = weights_at(neighbors, e)
            if e == own:
                mass, mass_squares = mass - own_weight, mass_squares - own_weight * own_weight
            counted.distances[i] = min(counted.distances[i], distance)
            if mass > 0:
                closest = min(closest, distance)
            if weighting != _UNIFORM:
                weight *= _weight(weighting, distance, closest, split.kth, e >= split.tied, split.k)
            if vote_config.n_columns:
                weight *= vote_config.class_weights[int(value)]
                column = vote_config.columns[int(value)]
                n_voted = _add_votes(sums, n_voted, column, weight * mass, distance)
            else:
                number += weight * (value - own_target * own_weight if e == own else value)
            total += weight * mass
            squares += weight * weight * mass_squares
            heaviness += weight * mass_squares
            if listed < n_listed and neighbors.positions[e] != TALLY:
                voters.positions[i, listed] = neighbors.positions[e]
                voters.distances[i, listed], voters.weights[i, listed] = distance, weight * mass
                listed += 1
            else:
                voters.unlisted[i] += weight * mass
        if vote_config.n_columns:
            _move_probabilities(sums, n_voted, total, counted, i)
        else:
            counted.values[i] = number / total if total > 0 else np.nan
        voters.support[i] = total / heaviness * total / split.full if heaviness > 0 else 0.0
        _to_shares(voters, i, listed, total, squares)


@inline
def _add_votes(sums: _Sums, n_voted: int, column: int, votes: float, distance: float) -> int:
    """Return the new number of classes with votes. Neighbors come nearest first."""
    if votes > 0 and sums.votes[column] == 0:
        sums.voted[n_voted], sums.nearest[column] = column, distance
        n_voted += 1
    sums.votes[column] += votes
    return n_voted


@inline
def _move_probabilities(sums: _Sums, n_voted: int, total: float, counted: Counted, i: int) -> None:
    """Write query i's entries in the order of the classes, and clear `sums` for the next query."""
    voted, start = sums.voted, counted.offsets[i]
    if n_voted * n_voted > 4 * len(voted):  # Reading every class is then quicker than sorting.
        place = 0
        for column in range(len(voted)):
            voted[place] = column
            place += sums.votes[column] > 0
    else:
        for last in range(1, n_voted):
            column, place = voted[last], last
            while place and voted[place - 1] > column:
                voted[place] = voted[place - 1]
                place -= 1
            voted[place] = column
    for e in range(start, start + n_voted):
        column = voted[e - start]
        counted.labels[e], counted.values[e] = column, sums.votes[column] / total
        if len(counted.nearest):
            counted.nearest[e] = sums.nearest[column]
        sums.votes[column] = 0
    counted.offsets[i + 1] = start + n_voted


@inline
def _to_shares(voters: Voters, i: int, n_listed: int, total: float, squares: float) -> None:
    if total > 0:
        for rank in range(n_listed):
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
