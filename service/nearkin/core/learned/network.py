"""Training the score's neural network.

It is smooth where trees are stepped, so the two make different errors and their blend beats both.
It also carries embeddings and problems with very many classes. A number enters as itself and as a
ramp between each two of its quantiles, so the first layer can bend it (Gorishniy et al. 2022).
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints, Singles
from nearkin.core.jit import kernel
from nearkin.core.learned import N_FOLDS
from nearkin.core.learned.problem import CODE, ORDERED, UNUSED, Problem
from nearkin.core.learned.scores import Network
from nearkin.core.work import Work

# These were chosen on splits of the accuracy benchmark's training rows.
_RATE, _WEIGHT_DECAY, _DROPOUT = 3.5e-3, 0.2, 0.2
_BATCHES_A_STEP, _PATIENCE = 40, 3
# Wide inputs get fewer steps.
_MAX_STEPS, _LEAST_STEPS, _MAX_STEPS_TIMES_WIDTH = 70, 20, 24_000
# The inputs' total standard deviation, and that of an input's ramps relative to its own.
_INPUT_SIZE, _RAMP_SIZE = 5, 1.0
# An input's share of the variance and of the ramps is its importance to this power.
_FOCUS, MAX_RAMPS, _RAMPS_AN_INPUT = 0.75, 280, 24
_ROWS_AT_ONCE = 1024


class TrainedNetwork(NamedTuple):
    """The networks, and their out-of-fold outputs less the baseline."""

    network: Network
    raw: Floats


def no_network(n_inputs: int, n_outputs: int) -> Network:
    first, second, third = (
        np.zeros((N_FOLDS, a + 1, b), np.float32) for a, b in pairwise((n_inputs, 0, 0, n_outputs))
    )
    return Network(first, second, third, np.arange(n_inputs + 1), np.zeros(n_inputs))


class Sizes(NamedTuple):
    """`layers` has the number of units in each, from the inputs to the outputs."""

    layers: tuple[int, ...]
    batch_rows: int
    batches_a_step: int
    most_steps: int


def sizes_for(n_rows: int, n_units: int, n_outputs: int) -> Sizes:
    """A small table gets a small network and short steps, so that it is learned at once."""
    width = 64 if n_rows < 400 else 128 if n_rows < 2000 else 256
    batch_rows = 64 if n_rows < 400 else int(np.clip(n_rows // 80, 128, 512))
    n_batches = int(np.clip(5 * n_rows // batch_rows, 15, _BATCHES_A_STEP))
    n_steps = np.clip(_MAX_STEPS_TIMES_WIDTH // max(n_units, 1), _LEAST_STEPS, _MAX_STEPS)
    n_steps = min(n_steps, 10 + n_rows // 20)
    return Sizes((n_units, width, width // 2, n_outputs), batch_rows, n_batches, int(n_steps))


class _Units(NamedTuple):
    """What the first layer is trained on. Each unit is a piecewise-linear function of one input.

    With t = (input − low) × slope, it is min(t, top − t) clipped to [0, 1], × scale − shift.
    """

    inputs: Ints
    lows: Singles
    slopes: Singles
    tops: Singles
    scales: Singles
    shifts: Singles

    def of(self, inputs: Singles, rows: Ints) -> Singles:
        _expand(self, inputs, rows, out := np.empty((len(rows), len(self.inputs)), np.float32))
        return out


@kernel
def _expand(units: _Units, inputs: Singles, rows: Ints, out: Singles) -> None:
    for i in range(len(rows)):
        own, cells = out[i], inputs[rows[i]]
        for u in range(len(own)):
            own[u] = cells[np.uint64(units.inputs[u])]
        for u in range(len(own)):
            t = (own[u] - units.lows[u]) * units.slopes[u]
            height = max(min(t, units.tops[u] - t, np.float32(1)), np.float32(0))
            own[u] = height * units.scales[u] - units.shifts[u]


def _make_units(problem: Problem, shares: Floats) -> tuple[_Units, list[Singles]]:
    """Return the units, and the knots of each input. `shares` is each input's share of the size."""
    inputs = problem.inputs[0]
    some, listed, every = (
        np.arange(0, len(inputs), len(inputs) // 4000 + 1),
        list[tuple[float, ...]](),
        [],
    )
    for j, kind in enumerate(problem.kinds):
        cells, size = inputs[:, j], _INPUT_SIZE * np.sqrt(shares[j])
        n_ramps = int(np.clip(MAX_RAMPS * shares[j], 1, _RAMPS_AN_INPUT)) if kind == ORDERED else 1
        knots = np.unique(np.quantile(cells, np.linspace(0, 1, n_ramps + 1), method="nearest"))
        if kind == CODE:
            counts = np.bincount(cells.astype(np.int64)) / len(cells)
            knots = np.arange(len(counts) + 1, dtype=np.float32)
            scale = size / np.sqrt(max(float(counts @ (1 - counts)), 0.05))
            listed += [(j, code - 1, 1, 2, scale) for code in np.flatnonzero(counts).tolist()]
        elif kind != UNUSED and len(knots) > 1 and np.ptp(knots) > 1e-20:
            span = knots[-1] - knots[0]
            # A rare flag is not inflated to reach its size.
            least = 0.22 if len(knots) == 2 and kind == ORDERED else 0.03
            deviation = max(cells.std(dtype=np.float64) / span, least)
            listed.append((j, knots[0], 1 / span, np.inf, size / deviation))
            if len(knots) > 2:
                scale = _RAMP_SIZE * size * np.sqrt(6 / (len(knots) - 1))
                listed += [(j, a, 1 / (b - a), np.inf, scale) for a, b in pairwise(knots)]
        every.append(knots if len(knots) > 1 else np.array([-1, 1], np.float32))
    sources, *rest = np.array(listed).reshape(-1, 5).T
    units = _Units(sources.astype(np.int64), *np.array([*rest, 0 * sources], np.float32))
    return units._replace(shifts=units.of(inputs, some).mean(axis=0)), every


def train_network(problem: Problem, importance: Floats, work: Work) -> TrainedNetwork:
    """`importance` is a first guess, which sets how large each input is."""
    shares = importance**_FOCUS * (problem.kinds != UNUSED)
    units, knots = _make_units(problem, shares / (shares.sum() or 1))
    sizes = sizes_for(len(problem.folds), len(units.inputs), problem.targets.shape[1])
    folds = [_Fold(problem, units, fold, sizes) for fold in range(N_FOLDS)]
    for _ in problem.improvements(folds, sizes.most_steps, _PATIENCE, work):
        kept = [fold.layers(fold.averaged.copy()) for fold in folds]
    outputs = work.without_progress().map(lambda f: folds[f].outputs(kept[f]), range(N_FOLDS))
    best = problem.out_of_fold(outputs)
    first, second, third = (np.array(layers) for layers in zip(*kept, strict=True))
    third[:, -1] -= problem.baseline
    # The sum of an input's units is linear between its knots, so its values there describe it.
    tables = []
    for j, own in enumerate(knots):
        chosen = np.flatnonzero(units.inputs == j)
        alone = _Units._make(part[chosen] for part in units)._replace(inputs=0 * chosen)
        tables.append(alone.of(own.reshape(-1, 1), np.arange(len(own))) @ first[:, chosen])
    first = np.concatenate([*tables, first[:, -1:]], axis=1)
    starts, joined = np.cumsum([0, *map(len, knots)]), np.concatenate(knots).astype(np.float64)
    return TrainedNetwork(Network(first, second, third, starts, joined), best - problem.baseline)


def _forward(
    layers: list[Singles], inputs: Singles, dropout: Singles | None = None
) -> list[Singles]:
    """Return each layer's input, and then the output. `dropout` multiplies the first's units."""
    values = [inputs]
    for layer in layers:
        sums = values[-1] @ layer[:-1]
        sums += layer[-1]
        if dropout is not None and layer is layers[0]:
            sums *= dropout
        values.append(sums if layer is layers[-1] else np.maximum(sums, 0, out=sums))
    return values


def _half_steps(
    random: np.random.Generator, rows: Ints, sizes: Sizes
) -> Iterator[list[tuple[Ints, int]]]:
    """Yield batches of the rows, each with its place among the dropouts."""
    _, size, n_batches, _ = sizes
    while True:
        batches = np.resize(random.permutation(rows), (n_batches, size))
        step = [*zip(batches, random.integers(3 * size, size=n_batches), strict=True)]
        yield from (step[: n_batches // 2], step[n_batches // 2 :])


class _Fold:
    """One fold's network, trained by AdamW. Its result is a moving average of the weights."""

    def __init__(self, problem: Problem, units: _Units, fold: int, sizes: Sizes) -> None:
        self._problem, self._units, self._sizes = problem, units, sizes
        self._inputs, self._targets = problem.inputs[fold], problem.targets.astype(np.float32)
        self._train: Ints = np.flatnonzero(problem.folds != fold)
        self._test: Ints = np.flatnonzero(problem.folds == fold)
        self._random, self._n_updates = np.random.default_rng(fold), 0
        self._shapes = list(pairwise(sizes.layers))
        size = sum((a + 1) * b for a, b in self._shapes)
        self._weights, self._gradient, self._mean, self._square = np.zeros((4, size), np.float32)
        for layer in (layers := self.layers(self._weights)):
            layer[:-1] = self._random.normal(size=layer[:-1].shape) / np.sqrt(max(len(layer), 16))
        layers[-1][-1] = problem.baseline
        self.averaged = self._weights.copy()
        # Each batch takes its dropout from a random place in this table.
        is_kept = self._random.random((4 * sizes.batch_rows, sizes.layers[1])) > _DROPOUT
        self._dropouts = (is_kept / (1 - _DROPOUT)).astype(np.float32)
        self._batches = _half_steps(self._random, self._train, sizes)

    def layers(self, flat: Singles) -> list[Singles]:
        """Return views of a vector of all weights, laid out as in `Network`."""
        parts = np.split(flat, np.cumsum([(a + 1) * b for a, b in self._shapes[:-1]]))
        return [part.reshape(a + 1, b) for part, (a, b) in zip(parts, self._shapes, strict=True)]

    def train_half_step(self) -> None:
        layers, gradients = self.layers(self._weights), self.layers(self._gradient)
        size = self._sizes.batch_rows
        for rows, at in next(self._batches):
            inputs = self._units.of(self._inputs, rows)
            *values, output = _forward(layers, inputs, self._dropouts[at : at + size])
            if self._problem.is_classification:
                output = np.exp(np.maximum(output - output.max(axis=1, keepdims=True), -30))
                output /= output.sum(axis=1, keepdims=True)
            error = (output - self._targets[rows]) / size
            for i in reversed(range(len(layers))):
                np.matmul(values[i].T, error, out=gradients[i][:-1])
                gradients[i][-1] = error.sum(axis=0)
                if i:
                    error = error @ layers[i][:-1].T
                    error *= values[i] > 0
                layers[i][:-1] *= 1 - _RATE * _WEIGHT_DECAY
            self._n_updates += 1
            state = self._mean, self._square, self.averaged
            _adam(self._weights, self._gradient, *state, self._n_updates, _RATE)

    def watched_outputs(self) -> Floats:
        return self.outputs(self.layers(self.averaged), self._problem.is_watched[self._test])

    def outputs(self, layers: list[Singles], chosen: Bools | slice = slice(None)) -> Floats:
        """Return the outputs on the fold's own rows, or on those that are `chosen`."""
        pieces = np.array_split(rows := self._test[chosen], len(rows) // _ROWS_AT_ONCE + 1)
        outputs = [_forward(layers, self._units.of(self._inputs, own))[-1] for own in pieces]
        return np.vstack(outputs).astype(np.float64)


@kernel
def _adam(
    weights: Singles,
    gradient: Singles,
    mean: Singles,
    square: Singles,
    averaged: Singles,
    step: int,
    rate: float,
) -> None:
    single = np.float32
    correction, pace = single(1 / (1 - 0.99**step)), single(max(0.01, 5 / (step + 4)))
    for i in range(len(weights)):
        # The tiny constant keeps the running means out of the slow subnormal range.
        g = gradient[i] + single(1e-15)
        mean[i] += single(0.1) * (g - mean[i])
        square[i] += single(0.01) * (g * g - square[i])
        weights[i] -= single(rate) * mean[i] / (np.sqrt(square[i] * correction) + single(1e-7))
        averaged[i] += pace * (weights[i] - averaged[i])
