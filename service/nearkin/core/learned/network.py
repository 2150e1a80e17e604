"""Training the score's neural network.

It is smooth where trees are stepped, so the two make different errors and their blend beats both.
It also carries text, embeddings and problems with very many classes. scikit-learn's MLP is not used
because it has neither weight averaging nor a way to stop five folds at one step.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from nearkin.core.arrays import Floats, Ints, Singles
from nearkin.core.jit import kernel
from nearkin.core.learned import N_FOLDS
from nearkin.core.learned.problem import Problem
from nearkin.core.learned.scores import Network
from nearkin.core.work import Work

_HIDDEN = (128, 64)
_RATE, _WEIGHT_DECAY = 4e-3, 0.1
_BATCHES_A_STEP, _PATIENCE = 50, 4
# Wide inputs get fewer steps.
_MAX_STEPS, _LEAST_STEPS, _MAX_STEPS_TIMES_WIDTH = 60, 16, 18_000
# The inputs' total standard deviation.
_INPUT_SIZE = 3
_ROWS_FOR_IMPORTANCE = 400


class TrainedNetwork(NamedTuple):
    """The networks, their out-of-fold outputs, and each feature's effect on those.

    An effect is the variance of the change in the output when the feature is set to its mean.
    """

    network: Network
    raw: Floats
    effects: Floats


def no_network(width: int, n_outputs: int) -> Network:
    shapes = pairwise((width, 0, 0, n_outputs))
    return Network._make(np.zeros((N_FOLDS, a + 1, b), np.float32) for a, b in shapes)


def most_batches(n_rows: int, width: int) -> tuple[int, int]:
    """Return the limit on the number of batches, and the rows in each."""
    n_steps = np.clip(_MAX_STEPS_TIMES_WIDTH // width, _LEAST_STEPS, _MAX_STEPS)
    return int(n_steps * _BATCHES_A_STEP), int(np.clip(n_rows // 80, 128, 512))


def train_network(problem: Problem, importance: Floats, work: Work) -> TrainedNetwork:
    """`importance` is a first guess, which sets how large each feature's inputs are."""
    weights = problem.weights(importance, 0.5)
    scales = _INPUT_SIZE * np.sqrt(np.repeat(weights, np.diff(problem.starts)))
    # A coordinate that is constant here, such as that of unseen levels, must have no effect later.
    scales *= np.ptp(problem.inputs, axis=0) > 0
    means = problem.inputs.mean(axis=0)
    inputs = problem.inputs.astype(np.float32)
    inputs -= means
    inputs *= scales
    n_batches, batch_size = most_batches(*inputs.shape)
    folds = [_Fold(problem, inputs, fold, batch_size) for fold in range(N_FOLDS)]
    n_steps = n_batches // _BATCHES_A_STEP
    for raw in problem.improvements(lambda fold: folds[fold].advance(), n_steps, _PATIENCE, work):
        best, kept = raw, [fold.layers(fold.averaged.copy()) for fold in folds]
    effects = _effects(kept[0], inputs[problem.folds == 0], problem)
    first, second, third = (np.array(layers) for layers in zip(*kept, strict=True))
    # Move the centering and scaling into the first layer.
    first[:, :-1] *= scales[:, None]
    first[:, -1] -= means @ first[:, :-1]
    third[:, -1] -= problem.baseline
    return TrainedNetwork(Network(first, second, third), best - problem.baseline, effects)


def _forward(layers: list[Singles], inputs: Singles) -> list[Singles]:
    """Return each layer's input, and then the output."""
    values = [inputs]
    for layer in layers:
        sums = values[-1] @ layer[:-1] + layer[-1]
        values.append(sums if layer is layers[-1] else np.maximum(sums, 0))
    return values


class _Fold:
    """One fold's network, trained by AdamW. Its result is a moving average of the weights."""

    def __init__(self, problem: Problem, inputs: Singles, fold: int, batch_size: int) -> None:
        self._problem, self._inputs, self._batch_size = problem, inputs, batch_size
        self._train: Ints = np.flatnonzero(problem.folds != fold)
        self._test: Ints = np.flatnonzero(problem.folds == fold)
        self._random, self._n_updates = np.random.default_rng(fold), 0
        self._shapes = list(pairwise((inputs.shape[1], *_HIDDEN, problem.targets.shape[1])))
        size = sum((a + 1) * b for a, b in self._shapes)
        self._weights, self._gradient, self._mean, self._square = np.zeros((4, size), np.float32)
        for layer in (layers := self.layers(self._weights)):
            layer[:-1] = self._random.normal(size=layer[:-1].shape) / np.sqrt(max(len(layer), 16))
        layers[-1][-1] = problem.baseline
        self.averaged = self._weights.copy()

    def layers(self, flat: Singles) -> list[Singles]:
        """Return views of a vector of all weights, laid out as in `Network`."""
        parts = np.split(flat, np.cumsum([(a + 1) * b for a, b in self._shapes[:-1]]))
        return [part.reshape(a + 1, b) for part, (a, b) in zip(parts, self._shapes, strict=True)]

    def advance(self) -> Floats:
        layers, gradients = self.layers(self._weights), self.layers(self._gradient)
        for rows in self._random.choice(self._train, (_BATCHES_A_STEP, self._batch_size)):
            *values, output = _forward(layers, self._inputs[rows])
            output = softmax(output, axis=1) if self._problem.is_classification else output
            error = ((output - self._problem.targets[rows]) / len(rows)).astype(np.float32)
            for i in reversed(range(len(layers))):
                np.matmul(values[i].T, error, out=gradients[i][:-1])
                gradients[i][-1] = error.sum(axis=0)
                if i:
                    error = (error @ layers[i][:-1].T) * (values[i] > 0)
                layers[i][:-1] *= 1 - _RATE * _WEIGHT_DECAY
            self._n_updates += 1
            _adam(
                self._weights,
                self._gradient,
                self._mean,
                self._square,
                self.averaged,
                self._n_updates,
            )
        output = _forward(self.layers(self.averaged), self._inputs[self._test])[-1]
        return output.astype(np.float64)


@kernel
def _adam(
    weights: Singles,
    gradient: Singles,
    mean: Singles,
    square: Singles,
    averaged: Singles,
    step: int,
) -> None:
    single = np.float32
    correction, pace = single(1 / (1 - 0.99**step)), single(max(0.02, 4 / (step + 3)))
    for i in range(len(weights)):
        # The tiny constant keeps the running means out of the slow subnormal range.
        g = gradient[i] + single(1e-15)
        mean[i] += single(0.1) * (g - mean[i])
        square[i] += single(0.01) * (g * g - square[i])
        weights[i] -= single(_RATE) * mean[i] / (np.sqrt(square[i] * correction) + single(1e-6))
        averaged[i] += pace * (weights[i] - averaged[i])


def compile_kernels() -> None:
    weights, gradient, mean, square, averaged = np.zeros((5, 1), np.float32)
    _adam(weights, gradient, mean, square, averaged, 1)


def _effects(layers: list[Singles], inputs: Singles, problem: Problem) -> Floats:
    inputs = inputs[:: -(-len(inputs) // _ROWS_FOR_IMPORTANCE)]
    sums, output = inputs @ layers[0][:-1] + layers[0][-1], _forward(layers, inputs)[-1]
    effects = []
    for start, stop in pairwise(problem.starts):
        without = np.maximum(sums - inputs[:, start:stop] @ layers[0][start:stop], 0)
        change = output - _forward(layers[1:], without)[-1]
        if problem.is_classification:  # Adding one number to all logits changes nothing.
            change -= change.mean(axis=1, keepdims=True)
        effects.append(change.var(axis=0).sum())
    return np.array(effects, np.float64)
