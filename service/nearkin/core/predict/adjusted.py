"""The adjusted vote: each neighbor's target is first adjusted for how it differs from the query.

A *score* is a model's own prediction: a number, or a probability for each class. The difference is
that between the neighbor's score and the query's. The query's score votes too.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.jit import helper, kernel
from nearkin.core.predict.predictions import Predictions
from nearkin.core.predict.scores import ClassScores
from nearkin.core.predict.voting import NeighborVotes, Voters, Weighting


@dataclass(frozen=True, eq=False)
class Adjuster:
    """`scores` and `targets` have each stored row's out-of-fold score, and its number or class.

    `score_votes(k, weighting)` is the weight of the query's score, where a neighbor at distance 0
    weighs 1. `class_weights` is empty for regression. No number is predicted below `least`.

    The neighbors get at least the share that they give to a class that `is_unknown` to the score.
    A query whose neighbors all weigh 0 gets its score.
    """

    scores: Floats
    targets: Floats
    score_votes: Callable[[int, Weighting], float]
    class_weights: Floats
    is_unknown: Bools
    least: float = -np.inf

    def adjusted(self, scores: Floats, positions: Ints) -> Floats:
        """Return the adjusted targets of each query's rows, as (n_queries, k, n_outputs)."""
        repeated, each = np.repeat(scores, positions.shape[1], axis=0), positions.reshape(-1, 1)
        return self.total(repeated, each, np.ones(each.shape)).reshape(*positions.shape, -1)

    def total(self, scores: Floats, positions: Ints, weights: Floats) -> Floats:
        """Return the weighted sum of the adjusted targets of each query's rows."""
        return self._sums(scores, positions, weights, np.zeros(len(scores)), scores)[0]

    def means(self, scores: Floats, plain: Predictions, voters: Voters) -> tuple[Floats, Floats]:
        """Return the listed and the unlisted voters' parts of the mean adjusted target."""
        output = plain.output
        means = output.table() if isinstance(output, ClassScores) else output.reshape(-1, 1)
        return self._sums(scores, voters.positions, voters.weights, voters.unlisted, means)

    def _sums(self, scores: Floats, *votes: Ints | Floats) -> tuple[Floats, Floats]:
        by_class = len(self.class_weights) > 0
        return _adjusted_sums(self.scores, self.targets, by_class, scores, *votes)  # type: ignore[arg-type]

    def vote(
        self, scores: Floats, plain: Predictions, voters: Voters, k: int, weighting: Weighting
    ) -> tuple[Predictions, Voters]:
        """Turn the plain vote of the queries with these `scores` into the adjusted one."""
        listed, rest = self.means(scores, plain, voters)
        means, support = listed + rest, voters.support
        share = support / (support + self.score_votes(k, weighting))
        if self.is_unknown.any():
            share = np.maximum(share, np.minimum(means[:, self.is_unknown].max(axis=1), 0.99))
        share = share[:, None]
        blend = (1 - share) * scores + share * means
        shown = voters._replace(
            weights=share * voters.weights,
            unlisted=share[:, 0] * voters.unlisted,
            rest=share * rest,
        )
        has_votes = np.isfinite(plain.distances)
        if not isinstance(plain.output, ClassScores):
            numbers = np.where(has_votes, np.maximum(blend[:, 0], self.least), np.nan)
            return Predictions(numbers, plain.distances), shown
        blend *= self.class_weights
        blend /= blend.sum(axis=1, keepdims=True)
        output = ClassScores.from_table(blend, plain.output.nearest_table())
        output.stops[~has_votes] = output.starts[~has_votes]
        return Predictions(output, plain.distances), shown


@dataclass(frozen=True, eq=False)
class AdjustedVotes(NeighborVotes):
    """`scores` are the queries'."""

    adjuster: Adjuster = field(kw_only=True)
    scores: Floats = field(kw_only=True)

    def count(self, k: int, weighting: Weighting, list_voters: bool) -> tuple[Predictions, Voters]:
        return self.adjuster.vote(self.scores, *super().count(k, weighting, True), k, weighting)


@kernel
def _adjusted_sums(
    row_scores: Floats,
    row_targets: Floats,
    by_class: bool,
    scores: Floats,
    positions: Ints,
    shares: Floats,
    unlisted: Floats,
    means: Floats,
) -> tuple[Floats, Floats]:
    """`means` is the plain vote, from which the unlisted rows' targets follow.

    Those rows tie with the last listed one. The score is a part of the distance, so they have its.
    """
    listed, rest = np.zeros(scores.shape), np.zeros(scores.shape)
    target, left = np.empty(scores.shape[1]), np.empty(scores.shape[1])
    for i in range(len(scores)):
        row = 0
        for c in range(len(left)):
            left[c] = means[i, c]
        for rank in range(positions.shape[1]):
            if positions[i, rank] >= 0:
                row, share = positions[i, rank], shares[i, rank]
                for c in range(len(target)):
                    target[c] = share * (row_targets[row] == c if by_class else row_targets[row])
                    left[c] -= target[c]
                _add_adjusted(target, share, row_scores[row], scores[i], by_class, listed[i])
        if unlisted[i] > 0:
            _add_adjusted(left, unlisted[i], row_scores[row], scores[i], by_class, rest[i])
    return listed, rest


@helper
def _add_adjusted(
    target: Floats, share: float, own: Floats, wanted: Floats, by_class: bool, out: Floats
) -> None:
    """`target` has been multiplied by `share`.

    A class that is less likely for the query keeps its vote in that proportion. The rest moves to
    the classes that are more likely, in proportion to their rise.
    """
    if not by_class:
        out[0] += target[0] + share * (wanted[0] - own[0])
        return
    moved, risen = 0.0, 0.0
    for c in range(len(out)):
        votes = max(target[c], 0.0)
        kept = votes * min(wanted[c] / own[c], 1.0)
        out[c] += kept
        moved += votes - kept
        risen += max(wanted[c] - own[c], 0.0)
    for c in range(len(out) if risen else 0):
        out[c] += moved * (max(wanted[c] - own[c], 0.0) / risen)
