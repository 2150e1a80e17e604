"""Training boosted trees with XGBoost, and converting them to `Trees`."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import orjson

from nearkin.core.arrays import Floats, Ints
from nearkin.core.learned import N_FOLDS
from nearkin.core.learned.problem import Problem
from nearkin.core.learned.scores import Trees
from nearkin.core.work import Work

# Shallow trees suit noisy, additive targets and deep ones suit interactions. Both are blended.
SHAPES: tuple[dict[str, float], ...] = (
    {"max_depth": 3, "eta": 0.1, "subsample": 0.8, "colsample_bynode": 0.5},
    {"max_depth": 6, "eta": 0.06, "subsample": 0.7, "colsample_bynode": 0.35, "lambda": 3},
)
# With one thread and a seed for each round, the trees do not depend on the thread that grows them.
_COMMON = {"nthread": 1, "seed_per_iteration": True, "max_bin": 128, "min_child_weight": 2}
_ROUNDS_A_STEP, _PATIENCE = 10, 3
# Limits on one fold's model. Many classes or many cells get fewer rounds at a higher rate.
_MAX_ROUNDS, _MAX_TREES, _MAX_CELL_VISITS, _LEAST_ROUNDS = 800, 2400, 3e9, 20
# Trees do poorly on embeddings and text, which are left to the network.
_WIDEST_VECTOR = 32
_ROWS_FOR_IMPORTANCE = 400


class Boosted(NamedTuple):
    """A booster for each fold, their out-of-fold outputs, and each feature's effect on those.

    An effect is the variance of the feature's contribution.
    """

    boosters: list[Any]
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

    def train(self, work: Work) -> list[Boosted]:
        """Return a result for each of `SHAPES`, or none if trees cannot be used."""
        if not self.uses.any():
            return []
        inputs, folds = self._problem.inputs, self._problem.folds
        cells = np.empty((len(inputs), len(self._inputs)), np.float32)
        for place, (_, start, n_codes) in enumerate(self._inputs):
            own = inputs[:, start : start + max(n_codes, 1)]
            cells[:, place] = own.argmax(axis=1) if n_codes else own[:, 0]
        splits = [
            (self._matrix(cells, folds != fold), self._matrix(cells, folds == fold))
            for fold in range(N_FOLDS)
        ]
        return [self._train(s, splits, work.part(i, len(SHAPES))) for i, s in enumerate(SHAPES)]

    def _matrix(self, cells: Any, rows: Any) -> Any:
        import xgboost

        problem, targets = self._problem, self._problem.targets[rows]
        labels = targets.argmax(axis=1) if problem.is_classification else targets[:, 0]
        start = np.diff(problem.baseline) if targets.shape[1] == 2 else problem.baseline
        return xgboost.DMatrix(
            cells[rows],
            labels,
            base_margin=np.tile(start, (len(labels), 1)),
            feature_types=["c" if n_codes else "q" for n_codes in self._inputs[:, 2]],
            enable_categorical=True,
            nthread=1,
        )

    def _train(self, shape: dict[str, float], splits: list[tuple[Any, Any]], work: Work) -> Boosted:
        import xgboost

        problem, n_classes = self._problem, self._problem.targets.shape[1]
        objective = {1: "reg:squarederror", 2: "binary:logistic"}.get(n_classes, "multi:softprob")
        options = _COMMON | shape | {"objective": objective, "verbosity": 0}
        options |= {"eta": min(max(shape["eta"], 25 / self._rounds), 0.5)}
        options |= {"num_class": n_classes} if n_classes > 2 else {}
        boosters = [xgboost.Booster(options | {"seed": i + 1}, s) for i, s in enumerate(splits)]

        def advance(fold: int) -> Floats:
            booster, (train, test) = boosters[fold], splits[fold]
            for _ in range(_ROUNDS_A_STEP):
                booster.update(train, booster.num_boosted_rounds())
            raw: Floats = booster.predict(test, output_margin=True).reshape(test.num_row(), -1)
            # A binary booster gives the second class's logit relative to the first's.
            return np.hstack([0 * raw, raw]) + float(problem.baseline[0]) if n_classes == 2 else raw

        for raw in problem.improvements(advance, self._rounds // _ROUNDS_A_STEP, _PATIENCE, work):
            best, rounds = raw, boosters[0].num_boosted_rounds()
        kept = [booster[:rounds] for booster in boosters]
        effects = [self._effects(b, test) for b, (_, test) in zip(kept, splits, strict=True)]
        return Boosted(kept, best - problem.baseline, np.mean(effects, axis=0))

    def _effects(self, booster: Any, test: Any) -> Floats:
        rows = test.slice(np.arange(0, test.num_row(), -(-test.num_row() // _ROWS_FOR_IMPORTANCE)))
        parts = booster.predict(rows, pred_contribs=True, approx_contribs=True, strict_shape=True)
        owners, firsts = np.unique(self._inputs[:, 0], return_index=True)
        effects = np.zeros(len(self.uses))
        effects[owners] = np.add.reduceat(parts[..., :-1], firsts, axis=2).var(axis=0).sum(axis=0)
        # Shared between two logits, the variance of their difference is halved.
        return effects / 2 if self._problem.targets.shape[1] == 2 else effects

    def export(self, results: Sequence[Boosted], weights: Floats) -> Trees:
        """Return all trees, with their leaves multiplied by their result's blending weight."""
        builder, starts = _Builder(self._inputs), [0]
        first_output = int(self._problem.targets.shape[1] == 2)
        for fold in range(N_FOLDS):
            for result, weight in zip(results, weights, strict=True):
                saved = orjson.loads(bytes(result.boosters[fold].save_raw("json")))
                model = saved["learner"]["gradient_booster"]["model"]
                for tree, output in zip(model["trees"], model["tree_info"], strict=True):
                    if weight:
                        builder.add(tree, first_output + output, weight)
            starts.append(len(builder.trees))
        return builder.finish(starts)


def most_rounds(n_rows: int, n_inputs: int, n_outputs: int) -> int:
    """Return the limit on boosting rounds, or 0 if too few could be afforded to be of use."""
    trees = min(_MAX_TREES, _MAX_CELL_VISITS / max(n_rows * n_inputs, 1))
    rounds = min(_MAX_ROUNDS, int(trees / n_outputs))
    return rounds if rounds >= _LEAST_ROUNDS else 0


class _Builder:
    """Collects trees in XGBoost's documented JSON form into the arrays of `Trees`."""

    def __init__(self, inputs: Ints) -> None:
        self._inputs, self._coordinates = inputs, inputs[:, 1].tolist()
        self.trees: list[tuple[int, int, int]] = []
        self._nodes: list[int] = []
        self._thresholds: list[float] = []
        self._values: list[float] = []
        self._level_sets = {0: 0}

    def add(self, tree: dict[str, Any], output: int, weight: float) -> None:
        root, depths, sets = len(self._values), {0: 0}, {}
        spans = tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"]
        for node, start, size in zip(*spans, strict=True):
            bits = sum(1 << code for code in tree["categories"][start : start + size])
            sets[node] = self._level_sets.setdefault(bits, len(self._level_sets))
        keys = "left_children", "right_children", "split_indices", "split_conditions"
        for node, (left, right, place, number) in enumerate(zip(*map(tree.get, keys), strict=True)):
            is_leaf = left < 0
            if is_leaf:
                self._nodes += (0, 0, root + node, root + node)
            else:
                self._nodes += (
                    self._coordinates[place],
                    sets.get(node, 0),
                    root + left,
                    root + right,
                )
                depths[left] = depths[right] = depths[node] + 1
            self._thresholds.append(np.inf if is_leaf or node in sets else number)
            self._values.append(weight * number if is_leaf else 0)
        self.trees.append((output, root, max(depths.values())))

    def finish(self, starts: list[int]) -> Trees:
        words = [[bits >> 64 * i & 2**64 - 1 for i in range(4)] for bits in self._level_sets]
        return Trees(
            np.array(starts, np.int64),
            np.array(self.trees, np.int32).reshape(-1, 3),
            np.array(self._nodes, np.int32).reshape(-1, 4),
            np.array(self._thresholds, np.float32),
            np.array(self._values, np.float32),
            np.array(words, np.uint64),
            self._inputs[self._inputs[:, 2] > 0, 1:].copy(),
        )
