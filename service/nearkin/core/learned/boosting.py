"""Training boosted trees, and converting them to `Trees`."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Ints, Singles
from nearkin.core.learned import N_FOLDS
from nearkin.core.learned.growing import Binned, Grown, Shape, grow_tree, make_room
from nearkin.core.learned.problem import Problem
from nearkin.core.learned.scores import Trees
from nearkin.core.work import Work

# Shallow trees suit noisy, additive targets and deep ones suit interactions. Both are blended.
SHAPES = (
    Shape(4, 0.1, 3.0, 0.7, 0.6, 32, 0.5, 2, True),
    Shape(7, 0.06, 3.0, 0.7, 0.5, 32, 0.5, 16, False),
)
_ROUNDS_A_STEP, _PATIENCE = 10, 3
_MAX_ROUNDS, _MAX_CELL_VISITS, _LEAST_ROUNDS = 800, 3e9, 20
# Trees do poorly on embeddings and text, which are left to the network.
_WIDEST_VECTOR = 32


class Boosted(NamedTuple):
    """The trees of each fold, their out-of-fold outputs, and each feature's effect on those."""

    trees: list[list[Grown]]
    raw: Floats
    effects: Floats


class TreeTrainer:
    """Trains on the features that suit trees. A category is one input, which holds its code."""

    def __init__(self, problem: Problem) -> None:
        self._problem, starts = problem, problem.starts
        n_outputs = 1 if problem.targets.shape[1] == 2 else problem.targets.shape[1]
        self.uses = np.array(
            [f.type != "text" and f.width <= _WIDEST_VECTOR for f in problem.features]
        )
        # For each input: its feature, its first coordinate, and its number of codes or 0.
        inputs = []
        for j in np.flatnonzero(self.uses):
            if problem.features[j].type == "category":
                inputs.append((j, starts[j], starts[j + 1] - starts[j]))
            else:
                inputs += [(j, coordinate, 0) for coordinate in range(starts[j], starts[j + 1])]
        self._inputs: Ints = np.array(inputs, np.int64).reshape(-1, 3)
        self._rounds = most_rounds(len(problem.inputs), len(inputs), n_outputs)
        self.uses &= self._rounds > 0
        self._cuts = np.full((len(inputs), 256), np.inf, np.float32)

    def train(self, work: Work) -> list[Boosted]:
        """Return a result for each of `SHAPES`, or none if trees cannot be used."""
        if not self.uses.any():
            return []
        inputs = self._problem.inputs
        bins = np.empty((len(inputs), len(self._inputs)), np.uint8)
        for place, (_, start, n_codes) in enumerate(self._inputs):
            if n_codes:
                bins[:, place] = inputs[:, start : start + n_codes].argmax(axis=1)
            else:
                cuts = _cuts(cells := inputs[:, start].astype(np.float32))
                self._cuts[place, : len(cuts)] = cuts
                bins[:, place] = np.searchsorted(cuts, cells, "right")
        data = Binned(bins, bins.max(axis=0).astype(np.int64) + 1, self._inputs[:, 2] > 0, 0)
        return [self._train(s, data, work.part(i, len(SHAPES))) for i, s in enumerate(SHAPES)]

    def _train(self, shape: Shape, data: Binned, work: Work) -> Boosted:
        problem = self._problem
        shape = shape._replace(rate=min(max(shape.rate, 25 / self._rounds), 0.5))
        folds = [_Fold(problem, data, shape, fold) for fold in range(N_FOLDS)]
        n_steps = self._rounds // _ROUNDS_A_STEP
        for raw in problem.improvements(lambda f: folds[f].advance(), n_steps, _PATIENCE, work):
            best, kept = raw, [fold.trees.copy() for fold in folds]
        effects = np.zeros(len(self.uses))
        for splits, values in kept[0]:
            inner = np.flatnonzero(splits[:, 2])
            gaps = np.abs(values[splits[inner, 2]] - values[splits[inner, 2] + 1]).sum(axis=1)
            np.add.at(effects, self._inputs[splits[inner, 0], 0], gaps**2 / (inner + 1))
        effects *= best.var(axis=0).sum() / (effects.sum() or 1)
        return Boosted(kept, best - problem.baseline, effects)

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
        place, cut, child = np.vstack([np.zeros((0, 3), int), *(t.splits for t, _ in trees)]).T
        no_values = np.zeros((0, 1 if n_outputs == 2 else n_outputs))
        values = np.vstack([no_values, *(tree.values * weight for tree, weight in trees)])
        is_code = (self._inputs[place, 2] > 0) & (child > 0)
        first = np.where(child, child + np.repeat(roots, sizes), np.arange(len(child)))
        second = first + (child > 0)
        left, right = np.where(is_code, [second, first], [first, second])
        nodes = np.column_stack([self._inputs[place, 1], is_code * (cut + 1), left, right])
        level_sets = np.packbits(np.eye(257, 256, -1, np.uint8), 1, "little").view(np.uint64)
        depths = [_depth(tree) for tree, _ in trees]
        return Trees(
            np.cumsum([0, *map(len, own)]),
            np.array([np.full(len(trees), n_outputs == 2), roots, depths], np.int32).T.copy(),
            nodes.astype(np.int32),
            np.where(child > 0, self._cuts[place, cut % 256], np.inf).astype(np.float32),
            values.astype(np.float32),
            level_sets,
            self._inputs[self._inputs[:, 2] > 0, 1:].copy(),
        )


def most_rounds(n_rows: int, n_inputs: int, n_outputs: int) -> int:
    """Return the limit on boosting rounds, or 0 if too few could be afforded to be of use."""
    rounds = min(_MAX_ROUNDS, int(_MAX_CELL_VISITS / max(n_rows * (n_inputs + 3 * n_outputs), 1)))
    return rounds if rounds >= _LEAST_ROUNDS and n_outputs <= 100 else 0


def _cuts(cells: Singles) -> Singles:
    """Return at most 255 ascending thresholds, each midway between two neighboring values."""
    distinct = np.unique(cells)
    above = np.arange(1, len(distinct))
    if len(above) > 255:
        picks = np.sort(cells)[np.linspace(0, len(cells) - 1, 257).astype(int)[1:-1]]
        above = np.unique(np.maximum(np.searchsorted(distinct, picks), 1))
    return np.asarray((distinct[above - 1] + distinct[above]) / 2)


def _depth(tree: Grown) -> int:
    depth, node, children = 0, len(tree.splits) - 1, tree.splits[:, 2].tolist()
    while node:
        depth, node = depth + 1, children.index(node - 1 + node % 2)
    return depth


class _Fold:
    """One fold's booster. With two classes, its one output is the difference of their logits."""

    def __init__(self, problem: Problem, data: Binned, shape: Shape, fold: int) -> None:
        order, n_train = np.argsort(problem.folds == fold, kind="stable"), (problem.folds != fold)
        self._data = data._replace(bins=data.bins[order], n_train=int(n_train.sum()))
        self._problem, self._shape, self._is_binary = problem, shape, problem.targets.shape[1] == 2
        targets = problem.targets[order[: self._data.n_train], int(self._is_binary) :]
        self._targets = targets.T.astype(np.float32, "C")
        start = np.diff(problem.baseline) if self._is_binary else problem.baseline
        self._raw = np.repeat(start[:, None], len(order), axis=1).astype(np.float32)
        self._room = make_room(self._data, shape, len(start), fold)
        self.trees: list[Grown] = []

    def advance(self) -> Floats:
        n_train, (splits, values) = self._data.n_train, self._room.tree
        for _ in range(_ROUNDS_A_STEP):
            means, hessians = self._raw[:, :n_train], np.ones_like(self._targets)
            if self._problem.is_classification:
                means = np.exp(np.minimum(means, 60))
                means /= means.sum(axis=0) + self._is_binary
                hessians = means * (1 - means)
            gradients = self._targets - means
            size = grow_tree(self._data, self._shape, gradients, hessians, self._raw, self._room)
            self.trees.append(Grown(splits[:size].copy(), values[:size].copy()))
        raw = self._raw[:, n_train:].T.astype(np.float64)
        return np.hstack([0 * raw, raw]) + self._problem.baseline[0] if self._is_binary else raw


def compile_kernels() -> None:
    data = Binned(np.zeros((1, 1), np.uint8), np.ones(1, np.int64), np.zeros(1, np.bool_), 1)
    gradients, hessians, raw = np.zeros((3, 1, 1), np.float32)
    grow_tree(data, SHAPES[0], gradients, hessians, raw, make_room(data, SHAPES[0], 1, 0))
