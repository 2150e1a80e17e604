"""Reasons: how much each feature raised or lowered a query's score."""

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.learned import ALL_FOLDS, N_FOLDS
from nearkin.core.learned.effects import by_feature, input_effects
from nearkin.core.learned.fit import Targets
from nearkin.core.learned.score_map import LearnedEncoding, Scored
from nearkin.core.learned.scores import finish, raw_scores
from nearkin.core.table.block import Block

_STEPS = 32


def score_effects(
    encoding: LearnedEncoding, targets: Targets, block: Block, points: Floats, outputs: Ints
) -> tuple[Floats, Floats]:
    """Return the score of an average row, and each feature's effect on each query's score.

    The score is a number, or the probability of the class `targets.classes[outputs[query]]`. For a
    class that is not among those, the output is −1 and all is 0.
    """
    own, folds = encoding.score_map, np.full(len(block), ALL_FOLDS)
    bases, effects = np.empty(len(block)), np.empty((len(block), len(own.features)))

    def split(scored: Scored) -> None:
        assert own.recipe is not None and own.trends is not None
        (rows, score, inputs, steps), average = scored, own.average(scored.score)
        if targets.classes:
            raw = raw_scores(score.trees, score.network, folds[rows], inputs) / N_FOLDS + score.bias
            bases[rows], directions = _along_the_way(average, raw, outputs[rows])
        else:
            bases[rows] = targets.center + targets.unit * average[0]
            directions = np.ones((len(rows), 1))
        found = input_effects(score.trees, score.network, folds[rows], inputs, directions)
        found = by_feature(found, own.recipe.owners, len(own.features))
        effects[rows] = targets.unit * (found + own.trends.effects(steps))

    encoding.score_rows(block, points, folds, split)
    return bases, effects


def _along_the_way(start: Floats, ends: Floats, outputs: Ints) -> tuple[Floats, Floats]:
    """Return a class's probability at the logits `start`, and its mean gradient up to `ends`."""
    is_own = np.arange(len(start)) == outputs[:, None]
    way = np.append(np.arange(0.5, _STEPS) / _STEPS, 0)
    logits = (way[:, None, None] * (ends - start)).reshape(-1, len(start))
    finish(logits, np.zeros(len(logits), np.int64), start, True)
    shares = logits.reshape(len(way), *ends.shape) ** 2
    own = (shares * is_own).sum(axis=2, keepdims=True)
    return own[-1, :, 0], sum((own * (is_own - shares) / _STEPS)[:-1], np.zeros(ends.shape))
