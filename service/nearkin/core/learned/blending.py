"""Training a score: boosted trees and a network, blended by their out-of-fold outputs."""

import numpy as np
from scipy.special import softmax

from nearkin.core.arrays import Floats, Ints
from nearkin.core.learned import N_FOLDS
from nearkin.core.learned.boosting import QUICK, QUICK_ROUNDS, TreeTrainer, shapes_for
from nearkin.core.learned.effects import input_effects
from nearkin.core.learned.network import no_network, train_network
from nearkin.core.learned.problem import WIDE, Problem
from nearkin.core.learned.scores import Score
from nearkin.core.work import Work

_ROWS_FOR_EFFECTS = 1000
# The blend is drawn towards equal weights, as if by this many rows.
_PULL = 10.0


def train_score(problem: Problem, work: Work) -> tuple[Score, float]:
    """Return the score with its out-of-fold loss."""
    trainer, (n_rows, n_outputs) = TreeTrainer(problem), problem.targets.shape
    shapes = shapes_for(n_rows) if trainer.can_train else ()
    boosted = [trainer.train(s, work.part(i, 2 * len(shapes))) for i, s in enumerate(shapes)]
    guess, nothing = np.ones(len(problem.kinds)), no_network(len(problem.kinds), n_outputs)
    if boosted:
        first = Score(trainer.export(boosted[:1], np.ones(1)), nothing, problem.baseline)
        guess = (sampled_effects(first, problem)[1] ** 2).mean(axis=0)
        guess /= guess.sum() or 1
        # The inputs that trees did not see start as important. No input starts as useless.
        is_wide = problem.kinds == WIDE
        guess += is_wide / max(is_wide.sum(), 1) + 1e-3 / len(guess)
    network, raw = train_network(problem, guess, work.part(1, 2))
    outputs = np.array([*(own.raw for own in boosted), raw])
    weights, bias = _blend(problem, outputs)
    network = network._replace(third=network.third * np.float32(weights[-1]))
    trees = trainer.export(boosted, weights[:-1])
    loss = problem.loss(np.tensordot(weights, outputs, 1) + bias)
    return Score(trees, network if weights[-1] else nothing, bias), loss


def quick_score(problem: Problem, work: Work) -> Score:
    """Return a score of a few trees, with no network."""
    trainer, n_outputs = TreeTrainer(problem), problem.targets.shape[1]
    trees = trainer.export([trainer.train(QUICK, work, QUICK_ROUNDS)], np.ones(1))
    return Score(trees, no_network(len(problem.kinds), n_outputs), problem.baseline)


def constant_score(problem: Problem) -> Score:
    n_outputs = problem.targets.shape[1]
    trees = TreeTrainer(problem.without(problem.kinds >= 0)).export([], np.zeros(0))
    return Score(trees, no_network(len(problem.kinds), n_outputs), problem.baseline)


def sampled_effects(score: Score, problem: Problem) -> tuple[Ints, Floats]:
    """Return some rows, and each input's effect on their out-of-fold outputs.

    For classes it is the effect on a random contrast of the logits, whose mean square is that of
    the effects on all of them.
    """
    n_rows, n_outputs = problem.targets.shape
    rows = np.arange(0, n_rows, -(-n_rows // _ROWS_FOR_EFFECTS))
    inputs, folds = np.empty((len(rows), len(problem.kinds))), problem.folds[rows]
    for fold in range(N_FOLDS):
        inputs[folds == fold] = problem.inputs[fold][rows[folds == fold]]
    directions = np.ones((len(rows), n_outputs))
    if problem.is_classification:
        contrast = np.linspace(-1, 1, n_outputs) * directions
        directions = np.random.default_rng(0).permuted(contrast, axis=1)
    return rows, input_effects(score.trees, score.network, folds, inputs, directions)


def _blend(problem: Problem, outputs: Floats) -> tuple[Floats, Floats]:
    """Return the non-negative weights and the bias that best combine out-of-fold `outputs`."""
    from scipy.optimize import minimize

    n, targets = len(outputs), problem.targets
    start = np.concatenate([np.full(n - 1, 0.6 / max(n - 1, 1)), [0.4 if n > 1 else 1]])
    unit = max(problem.loss(np.tensordot(start, outputs, 1) + problem.baseline), 1e-6)
    start = np.append(start, problem.baseline)
    # In units of the loss, so that the pull is as strong for an easy target as for a hard one.
    pulls = np.append(np.full(n, _PULL), np.full(targets.shape[1], 0.1)) / len(targets)

    def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        raw, moved = np.tensordot(parameters[:n], outputs, 1) + parameters[n:], parameters - start
        error = softmax(raw, axis=1) - targets if problem.is_classification else 2 * (raw - targets)
        gradient = np.append(np.tensordot(outputs, error), error.sum(axis=0)) / len(raw)
        return problem.loss(raw) / unit + pulls @ moved**2, gradient / unit + 2 * pulls * moved

    # Without an upper bound, the weights would grow forever on classes that never overlap.
    bounds = [(0, 2)] * n + [(None, None)] * len(problem.baseline)
    best = minimize(loss_and_gradient, start, jac=True, bounds=bounds).x
    return best[:n], best[n:]
