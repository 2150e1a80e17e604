"""Training boosted trees, and converting them to `Trees`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Bools, Floats, Singles
from nearkin.core.learned import N_FOLDS
from nearkin.core.learned.growing import Binned, Grown, Shape, grow_tree, make_room
from nearkin.core.learned.problem import CODE, ORDERED, STRAIGHT, Problem
from nearkin.core.learned.trees import Trees, pack_trees
from nearkin.core.work import Work, current_work

QUICK = Shape(5, 0.25, 3.0, 0.8, 0.8, 32, 0.0, 0.2, 16, False)
QUICK_ROUNDS, MAX_CLASSES = 80, 100
_ROUNDS_A_STEP, _PATIENCE = 10, 3
# Limits on one fold's booster. Many classes or many cells get fewer rounds at a higher rate.
_MAX_ROUNDS, _LEAST_ROUNDS, _MAX_CELL_VISITS, _MAX_VALUES = 800, 20, 3e9, 8e5
_MAX_INPUTS_A_TREE, _QUANTILES = 48, 175
# Beyond this many rows, each tree is sure enough to take a longer step, up to twice as long.
_ROWS_FOR_HASTE = 30_000
# A class with fewer rows than this is rare.
RARE = 30


def shapes_for(n_rows: int) -> tuple[Shape, ...]:
    """Oblivious trees suit noisy targets, and deep ones suit interactions. Both are blended.

    They were chosen on splits of the accuracy benchmark's training rows.
    """
    depth, pace = int(np.clip(np.log2(n_rows) / 1.5 - 3.5, 3, 6)), 2.0 if n_rows < 400 else 1.0
    pace *= _haste(n_rows)
    return (
        Shape(depth, 0.08 * pace, 3.0, 0.6, 0.7, 64, 2.0, 1.0, 2, True),
        Shape(min(depth + 4, 9), 0.05 * pace, 3.0, 0.6, 0.8, 32, 4.0, 3.0, 8, False),
    )


def _haste(n_rows: int) -> float:
    return min(max(n_rows / _ROWS_FOR_HASTE, 1), 2)


def most_rounds(shape: Shape, n_rows: int, n_inputs: int, n_outputs: int) -> int:
    visits = n_rows * (min(n_inputs, 2 * _MAX_INPUTS_A_TREE) + 3 * n_outputs)
    values = min(2 ** (shape.depth + 1), n_rows // 4 + 1) * n_outputs
    rounds = min(
        _MAX_ROUNDS / _haste(n_rows),
        n_rows,
        _MAX_CELL_VISITS / max(visits, 1),
        _MAX_VALUES / values,
    )
    return max(int(rounds), _LEAST_ROUNDS)


class Boosted(NamedTuple):
    """The trees of each fold, and their out-of-fold outputs less the baseline."""

    trees: list[list[Grown]]
    raw: Floats


class TreeTrainer:
    """Bins the inputs that suit trees, once for all boosters."""

    def __init__(self, problem: Problem) -> None:
        self._problem, first = problem, problem.inputs[0]
        self._used = np.flatnonzero(np.isin(problem.kinds, (ORDERED, CODE, STRAIGHT)))
        self._is_code = problem.kinds[self._used] == CODE
        self._cuts = np.full((len(self._used), 256), np.inf, np.float32)
        self._bins = np.empty((len(problem.inputs), len(first), len(self._used)), np.uint8)

        def bin_input(place: int) -> None:
            j = self._used[place]
            cuts = np.arange(0.5, 255) if self._is_code[place] else _cuts(first[:, j])
            self._cuts[place, : len(cuts)] = cuts
            for fold, inputs in enumerate(problem.inputs):
                if fold and np.array_equal(inputs[:, j], first[:, j]):
                    self._bins[fold, :, place] = self._bins[0, :, place]
                else:
                    self._bins[fold, :, place] = np.searchsorted(cuts, inputs[:, j], "right")

        current_work().map(bin_input, range(len(self._used)))

    @property
    def can_train(self) -> bool:
        return len(self._used) > 0 and self._problem.targets.shape[1] <= MAX_CLASSES

    def train(self, shape: Shape, work: Work, limit: int = _MAX_ROUNDS) -> Boosted:
        problem = self._problem
        if not self.can_train:
            return Boosted([[] for _ in range(N_FOLDS)], np.zeros(problem.targets.shape))
        n_rows, n_outputs = problem.targets.shape
        rounds = min(limit, most_rounds(shape, n_rows, len(self._used), n_outputs))
        shape = shape._replace(rate=min(max(shape.rate, 20 / rounds), 0.5))
        folds = [self.booster(shape, f, problem.folds != f) for f in range(N_FOLDS)]
        n_steps = rounds // _ROUNDS_A_STEP
        for _ in problem.improvements(folds, n_steps, _PATIENCE, work):
            outputs, n_kept = [fold.outputs() for fold in folds], len(folds[0].trees)
        raw = problem.out_of_fold(outputs) - problem.baseline
        return Boosted([fold.trees[:n_kept] for fold in folds], raw)

    def booster(self, shape: Shape, fold: int, is_trained: Bools) -> "Booster":
        order, bins = np.argsort(~is_trained, kind="stable"), self._bins[fold]
        n_bins = bins.max(axis=0).astype(np.int64) + 1
        data = Binned(bins[order], n_bins, self._is_code, int(is_trained.sum()))
        shape = shape._replace(inputs=min(shape.inputs, _MAX_INPUTS_A_TREE / len(n_bins)))
        return Booster(self._problem, is_trained, data, shape, fold)

    def export(self, results: Sequence[Boosted], weights: Floats) -> Trees:
        """Return all trees, with their values multiplied by their result's blending weight."""
        n_outputs = self._problem.targets.shape[1]
        own = [
            [(t, w) for r, w in zip(results, weights, strict=True) if w for t in r.trees[fold]]
            for fold in range(N_FOLDS)
        ]
        trees = [entry for fold in own for entry in fold]
        sizes = np.array([len(tree.splits) for tree, _ in trees], np.int64)
        roots = np.cumsum(sizes) - sizes
        no_splits = np.zeros((0, 3), np.int32)
        place, cut, child = np.vstack([no_splits, *(tree.splits for tree, _ in trees)]).T
        no_values = np.zeros((0, 1 if n_outputs == 2 else n_outputs), np.float32)
        values = np.vstack([no_values, *(tree.values * float(weight) for tree, weight in trees)])
        is_inner = child > 0
        is_code = self._is_code[place] & is_inner
        first = np.where(is_inner, child + np.repeat(roots, sizes), np.arange(len(child)))
        left, right = np.where(is_code, [first + 1, first], [first, first + is_inner])
        nodes = np.column_stack([self._used[place], is_code * (cut + 1), left, right])
        codes = self._used[self._is_code]
        return pack_trees(
            np.cumsum([0, *map(len, own)]),
            np.array([np.full(len(trees), n_outputs == 2), roots], np.int32).T,
            nodes.astype(np.int32),
            np.where(is_inner & ~is_code, self._cuts[place, cut], np.float32(np.inf)),
            values,
            np.packbits(np.eye(257, 256, -1, np.uint8), 1, "little").view(np.uint64),
            np.column_stack([codes, 0 * codes]),
        )


def quick_outputs(problem: Problem, work: Work) -> Floats:
    """Return the out-of-fold raw outputs of a few trees."""
    return TreeTrainer(problem).train(QUICK, work, QUICK_ROUNDS).raw + problem.baseline


def _cuts(cells: Singles) -> Singles:
    """Return at most 255 ascending thresholds.

    Most lie midway between two neighboring values, at even quantiles. The others are evenly spaced,
    so that even a tree with few cuts can set some far rows apart.
    """
    distinct = np.unique(ordered := np.sort(cells))
    above, spaced = np.arange(1, len(distinct)), distinct[:0]
    if len(above) > _QUANTILES:
        ranks = np.linspace(0, len(cells) - 1, _QUANTILES + 2).astype(int)[1:-1]
        above = np.searchsorted(distinct, ordered[ranks]).clip(1)
    if len(distinct) > 64:
        spaced = np.linspace(distinct[0], distinct[-1], 257 - _QUANTILES, dtype=np.float32)[1:-1]
    return np.union1d(distinct[above - 1] / 2 + distinct[above] / 2, spaced)


class Booster:
    """With two classes, its one output is the difference of their logits."""

    def __init__(
        self, problem: Problem, is_trained: Bools, data: Binned, shape: Shape, seed: int
    ) -> None:
        targets, self._watched = problem.targets[is_trained], problem.is_watched[~is_trained]
        self._problem, self._data, self._shape = problem, data, shape
        self._is_binary = targets.shape[1] == 2
        self._targets = targets[:, int(self._is_binary) :].T.astype(np.float32, "C")
        start = np.diff(problem.baseline) if self._is_binary else problem.baseline
        self._raw = np.repeat(start[:, None], len(data.bins), axis=1).astype(np.float32)
        self._room = make_room(data, shape, len(start), seed + 100 * shape.depth)
        # The penalty would keep a rare class's leaves near 0 until training stops, so it is eased.
        counts = np.minimum(targets.sum(axis=0), len(targets) - targets.sum(axis=0))[-len(start) :]
        self._boosts = (RARE / counts.clip(RARE / 10, RARE)).astype(np.float32)[:, None]
        self.trees: list[Grown] = []

    def train_half_step(self) -> None:
        self.grow(_ROUNDS_A_STEP // 2)

    def watched_outputs(self) -> Floats:
        return self.outputs()[self._watched]

    def grow(self, n_rounds: int) -> None:
        n_train, (splits, values) = self._data.n_train, self._room.tree
        hessians = np.ones_like(self._targets)
        for _ in range(n_rounds):
            means = self._raw[:, :n_train]
            if self._problem.is_classification:
                means = np.exp(means.clip(-40, 60))
                means /= means + 1 if self._is_binary else means.sum(axis=0)
                hessians = self._boosts * means * (1 - means)
                gradients = self._boosts * (self._targets - means)
            else:
                gradients = self._targets - means
            size = grow_tree(self._data, self._shape, gradients, hessians, self._raw, self._room)
            self.trees.append(Grown(splits[:size].copy(), values[:size].copy()))

    def outputs(self) -> Floats:
        """Return the raw outputs of the rows that are not trained on."""
        raw = self._raw[:, self._data.n_train :].T.astype(np.float64)
        return np.hstack([0 * raw, raw]) + self._problem.baseline[0] if self._is_binary else raw
