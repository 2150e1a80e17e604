"""Reasons: how much each feature raised or lowered a query's score."""

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.learned import ALL_FOLDS, N_FOLDS
from nearkin.core.learned.effects import average_output, by_feature, input_effects
from nearkin.core.learned.fit import Targets
from nearkin.core.learned.score_map import LearnedEncoding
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
    assert own.recipe is not None and own.trends is not None
    bases, effects = np.empty(len(block)), np.empty((len(block), len(own.features)))
    for rows, score, inputs, steps in encoding.scored(block, points, folds):
        average = average_output(score.trees, score.network) + score.bias
        if targets.classes:
            raw = raw_scores(score.trees, score.network, folds[rows], inputs) / N_FOLDS + score.bias
            bases[rows], directions = _along_the_way(average, raw, outputs[rows])
        else:
            bases[rows] = targets.center + targets.unit * average[0]
            directions = np.ones((len(rows), 1))
        found = input_effects(score.trees, score.network, folds[rows], inputs, directions)
        found = by_feature(found, own.recipe.owners, len(own.features))
        effects[rows] = targets.unit * (found + own.trends.effects(steps))
    return bases, effects


def _along_the_way(start: Floats, ends: Floats, outputs: Ints) -> tuple[Floats, Floats]:
    """Return a class's probability at the logits `start`, and its mean gradient up to `ends`."""
    is_own, gradients = np.arange(len(start)) == outputs[:, None], np.zeros(ends.shape)

    def probabilities(share: float) -> Floats:
        logits = share * (ends - start)
        finish(logits, np.zeros(len(ends), np.int64), start, True)
        return logits**2

    for step in range(_STEPS):
        shares = probabilities((step + 0.5) / _STEPS)
        gradients += (shares * is_own).sum(axis=1, keepdims=True) * (is_own - shares) / _STEPS
    return (probabilities(0) * is_own).sum(axis=1), gradients
