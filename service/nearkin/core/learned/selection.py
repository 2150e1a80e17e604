"""Choosing k, the weighting and the score's weight in the vote.

They are chosen by leave-one-out on the training rows. The losses here only rank the candidates.
They are never reported, since the metric has seen the labels that they are computed from.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.cache import Cache
from nearkin.core.learned.boosting import RARE
from nearkin.core.learned.fit import FEWEST_ADJUSTED, Adjusting, Targets
from nearkin.core.learned.score_map import ScoreMap
from nearkin.core.neighbors.index import build_index
from nearkin.core.neighbors.result import Neighbors, Visit
from nearkin.core.predict.adjusted import Adjuster
from nearkin.core.predict.scores import ClassScores
from nearkin.core.predict.voting import (
    WEIGHTINGS,
    LeftOut,
    NeighborVotes,
    VoteConfig,
    Weighting,
    in_pieces,
)
from nearkin.core.table.precision import widened
from nearkin.core.table.schema import Label
from nearkin.core.table.table import Table
from nearkin.core.work import Work

KS = (3, 5, 10, 20, 40, 80, 160, 320)
# The score's standard deviation, where that of the weighted features is 1. It is small since the
# vote adjusts for the score. Larger ones did worse on the accuracy benchmark's training rows.
_SCORE_SIZE = 0.1
_SCORE_VOTES = 2.0 ** np.arange(-4, 9)
# A score that has learned nothing votes just enough to keep every probability above 0.
_FALLBACK_VOTES = np.array([1e-4])
# A gain over the score alone counts less this many of its standard errors.
_DOUBT = 0.5
_RARE_SHARE = 0.05
# The adjusted vote's usual candidates are tried on the first number of rows, and all on the second.
MAX_QUERIES, _QUERIES_FOR_ALL = 5000, 1000


class Choice(NamedTuple):
    """Its fields are as in `LearnedFit` and `Targets`."""

    weights: Floats
    score_share: float
    ks: Ints
    losses: Floats
    adjusting: Adjusting
    apart: tuple[Label, ...]


def choose(
    table: Table,
    score_map: ScoreMap,
    targets: Targets,
    feature_weights: Floats,
    cache: Cache,
    work: Work,
) -> Choice:
    """`table` is one segment, without copies of rows."""
    ks = np.array([k for k in KS if k < table.n_rows - 1] or [1])
    encoding, classes = score_map.encoding(table), table.task.classes
    stored = encoding.stored_scores(segment := table.local[0], cache)
    variance = stored.var(axis=0).sum()
    has_score = variance > 1e-12
    candidates, actual = _SCORE_VOTES if has_score else _FALLBACK_VOTES, table.targets
    ones = np.ones(len(classes))
    adjuster = Adjuster(targets.scores(stored, classes), actual, lambda *_: 0, ones, ones == 0)
    config = VoteConfig(np.arange(len(classes)), ones, len(classes), True, False)

    size = _SCORE_SIZE if has_score else 0.0
    weights = np.append(feature_weights, size and size**2 / variance)
    index = build_index(table, encoding, score_map.metric_spec(weights), cache)

    def search(rows: Ints, k: int, visit: Visit) -> None:
        if encoding.texts:
            points = encoding.transform_stored(segment.take(rows), cache)
        else:
            points = widened(encoding.points_of(segment, cache)[rows])
        index.search(points, k + 1, work, in_pieces(visit))

    def tried(ks: Ints, weightings: Sequence[Weighting], limit: int) -> Floats:
        """Return the plain vote's losses, and the adjusted one's score votes and losses."""
        tested = np.arange(0, table.n_rows, -(-table.n_rows // limit))
        plain, means, support = found = np.ones((3, len(ks), len(weightings), len(tested)))

        def own(table: Floats, rows: Ints) -> Floats:
            """Return the number, or the probability of the true class."""
            columns = actual[rows].astype(np.int64) if classes else 0
            return np.asarray(table[np.arange(len(rows)), columns])

        def visit(queries: Ints, neighbors: Neighbors) -> None:
            rows = tested[queries]
            votes = NeighborVotes(
                neighbors, config, LeftOut(rows, actual[rows], np.ones(len(rows)))
            )
            for i, j in np.ndindex(plain.shape[:2]):
                counted, voters = votes.count(int(ks[i]), weightings[j], True)
                output = counted.output
                given = output.table() if isinstance(output, ClassScores) else output[:, None]
                adjusted = np.add(*adjuster.means(adjuster.scores[rows], counted, voters))
                found[:, i, j, queries] = own(given, rows), own(adjusted, rows), voters.support

        def losses(predicted: Floats, smoothing: float) -> Floats:
            if classes:
                return -np.log((1 - smoothing) * predicted + smoothing / len(classes))
            return np.asarray(((predicted - actual[tested]) / targets.unit) ** 2)

        if table.n_rows > 1:
            search(tested, int(ks[-1]), visit)
        scores, doubted = own(adjuster.scores[tested], tested), []
        for score_votes in candidates:
            blend = scores + support / (support + score_votes) * (means - scores)
            change = losses(blend, 1e-3) - losses(scores, 1e-3)
            doubt = has_score * _DOUBT * change.std(axis=2) / np.sqrt(len(tested))
            doubted.append(change.mean(axis=2) + doubt)
        best = candidates[np.argmin(doubted, axis=0)], np.min(doubted, axis=0)
        return np.array([losses(plain, 0.01).mean(axis=2), *best])

    usual, gaussian = ks[ks <= 40], WEIGHTINGS.index("gaussian")
    tables = tried(ks, WEIGHTINGS, _QUERIES_FOR_ALL)
    if table.n_rows > _QUERIES_FOR_ALL:
        tables[1:, : len(usual), gaussian] = tried(usual, ["gaussian"], MAX_QUERIES)[1:, :, 0]
    apart = _classes_apart(table, search, adjuster.scores, config) if has_score else ()
    return Choice(weights, size**2 / (1 + size**2), ks, tables[0], Adjusting(*tables[1:]), apart)


def _classes_apart(
    table: Table, search: Callable[[Ints, int, Visit], None], scores: Floats, config: VoteConfig
) -> tuple[Label, ...]:
    """Return the rare classes whose rows are found by their neighbors, and less by the score.

    The loss on all rows hardly notices such a class, and so cannot choose a vote for it.
    """
    if not (classes := table.task.classes):
        return ()
    targets = table.targets
    labels, counts = targets.astype(np.int64), table.class_counts
    rows = np.flatnonzero(counts[labels] < min(RARE, _RARE_SHARE * table.n_rows))
    if not len(rows):
        return ()
    found = np.empty(len(rows))

    def visit(queries: Ints, neighbors: Neighbors) -> None:
        own = LeftOut(rows[queries], targets[rows[queries]], np.ones(len(queries)))
        output = NeighborVotes(neighbors, config, own).vote(FEWEST_ADJUSTED, "gaussian").output
        assert isinstance(output, ClassScores)
        found[queries] = output.of(labels[own.positions])

    search(rows, FEWEST_ADJUSTED, visit)
    by_vote, by_score = (
        np.bincount(labels[rows], own, len(classes)) / counts
        for own in (found, scores[rows, labels[rows]])
    )
    return tuple(classes[i] for i in np.flatnonzero(by_vote > np.maximum(by_score, 0.5)))
