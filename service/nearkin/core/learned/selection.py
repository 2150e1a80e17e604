"""Choosing the score's weight, k and the weighting, by leave-one-out on the training rows.

The losses here only rank the candidates. They are never reported, since the metric has seen the
labels that they are computed from.
"""

from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.cache import Cache
from nearkin.core.learned.fit import SMOOTH, Embedding
from nearkin.core.neighbors.index import Index, build_index
from nearkin.core.neighbors.result import Neighbors
from nearkin.core.predict.scores import ClassScores
from nearkin.core.predict.voting import WEIGHTINGS, LeftOut, NeighborVotes, VoteConfig, in_pieces
from nearkin.core.table.precision import widened
from nearkin.core.table.table import Table
from nearkin.core.work import Work

KS = (3, 5, 10, 20, 40, 80, 160, 320)
# The score's standard deviation, where that of the weighted features is 1.
_SCORE_SIZES = (0, 1.5, 3)
MAX_QUERIES = 4000


class Choice(NamedTuple):
    """`weights`, `score_share`, `ks` and `losses` are as in `LearnedFit`."""

    weights: Floats
    score_share: float
    ks: Ints
    losses: Floats


def choose(
    table: Table, embedding: Embedding, feature_weights: Floats, cache: Cache, work: Work
) -> Choice:
    """`table` is one segment, without copies of rows."""
    ks = np.array([k for k in KS if k < table.n_rows - 1] or [1])
    encoding = embedding.encoding(table)
    points = widened(encoding.points_of(table.local[0], cache))
    variance = points[:, -len(embedding.bias) :].var(axis=0).sum()
    sizes = _SCORE_SIZES if variance > 1e-12 else _SCORE_SIZES[:1]
    choices = []
    for step, size in enumerate(sizes):
        weights = np.append(feature_weights, size and size**2 / variance)
        losses = np.zeros((len(ks), len(WEIGHTINGS)))
        if table.n_rows > 1:
            index = build_index(table, encoding, embedding.metric_spec(weights), cache)
            losses = _losses(table, index, points, ks, work.part(step, len(sizes)))
        choices.append(Choice(weights, size**2 / (1 + size**2), ks, losses))
    return min(choices, key=lambda choice: choice.losses[:, SMOOTH].min())


def _losses(table: Table, index: Index, points: Floats, ks: Ints, work: Work) -> Floats:
    targets, n_classes = table.targets, len(table.task.classes)
    config = VoteConfig(np.arange(n_classes), np.ones(n_classes), n_classes, True, False)
    tested = np.arange(0, table.n_rows, -(-table.n_rows // MAX_QUERIES))
    losses, unit = np.empty((len(ks), len(WEIGHTINGS), len(tested))), np.ptp(targets) or 1

    def score(queries: Ints, neighbors: Neighbors) -> None:
        actual = targets[tested[queries]]
        votes = NeighborVotes(
            neighbors, config, LeftOut(tested[queries], actual, np.ones(len(actual)))
        )
        for i, j in np.ndindex(losses.shape[:2]):
            output = votes.vote(int(ks[i]), WEIGHTINGS[j]).output
            if isinstance(output, ClassScores):
                # A little smoothing, or one probability of 0 would make the log loss infinite.
                own = output.of(actual.astype(np.int64))
                losses[i, j, queries] = -np.log(0.99 * own + 0.01 / n_classes)
            else:
                losses[i, j, queries] = ((output - actual) / unit) ** 2

    index.search(points[tested], int(ks[-1]) + 1, work, in_pieces(score))
    return np.asarray(losses.mean(axis=2))
