"""The models behind the score, as plain arrays, and the kernel that runs them.

Sums run in a fixed order, one row at a time. So a row's score does not depend on its batch.
"""

from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Hashes, Ints, Ints32, Singles
from nearkin.core.jit import helper, kernel
from nearkin.core.learned import N_FOLDS

ALL_FOLDS = -1
# The columns of `Trees.nodes` and of `Trees.trees`.
COORDINATE, LEVEL_SET, LEFT, RIGHT = range(4)
OUTPUT, ROOT, DEPTH = range(3)


class Trees(NamedTuple):
    """Decision trees, sorted by fold. Those of fold f are from `starts[f]` up to `starts[f + 1]`.

    A node sends a row right if its coordinate, as float32, is at least the node's threshold, or if
    the row's level is in the node's set. A set is 256 bits, and set 0 is empty. A leaf is its own
    left child. `categories` has the first coordinate and the width of each one-hot column.
    """

    starts: Ints
    trees: Ints32
    nodes: Ints32
    thresholds: Singles
    values: Singles
    level_sets: Hashes
    categories: Ints


class Network(NamedTuple):
    """Three dense layers for each fold, with ReLU between them.

    A layer is (N_FOLDS, inputs + 1, outputs), and its last row is the bias.
    """

    first: Singles
    second: Singles
    third: Singles


@kernel
def write_scores(
    trees: Trees,
    network: Network,
    bias: Floats,
    is_classification: bool,
    folds: Ints,
    points: Floats,
) -> None:
    """Write each row's score into its last coordinates, with the models of its entry in `folds`.

    For classification the score is the square root of each class's probability. Distances between
    such scores are Hellinger distances, which tell 1% from 5% better than probabilities do.
    """
    width = points.shape[1] - len(bias)
    singles, codes = np.empty(width, np.float32), np.zeros(width, np.uint64)
    first, second = np.empty(network.first.shape[2]), np.empty(network.second.shape[2])
    third = np.empty(len(bias))
    for fold in range(N_FOLDS):  # One fold at a time, so that its models stay in the CPU's cache.
        for i in range(len(points)):
            if folds[i] == fold or folds[i] == ALL_FOLDS:
                inputs, score = points[i, :width], points[i, width:]
                _add_trees(trees, fold, inputs, singles, codes, score)
                _dense(network.first[fold], inputs, -np.inf, first)
                _dense(network.second[fold], first, 0.0, second)
                _dense(network.third[fold], second, 0.0, third)
                for c in range(len(bias)):
                    score[c] += third[c]
    for i in range(len(points)):
        _finish(points[i, width:], bias, N_FOLDS if folds[i] == ALL_FOLDS else 1, is_classification)


@helper
def _add_trees(
    trees: Trees, fold: int, inputs: Floats, singles: Singles, codes: Hashes, score: Floats
) -> None:
    for j in range(len(inputs)):
        singles[j] = inputs[j]
    for c in range(len(trees.categories)):
        start = trees.categories[c, 0]
        for code in range(trees.categories[c, 1]):
            if inputs[start + code]:
                codes[start] = code
    nodes, one = trees.nodes, np.uint64(1)
    for t in range(trees.starts[fold], trees.starts[fold + 1]):
        node = np.uint64(trees.trees[t, ROOT])
        # No branch depends on the row, so the CPU works on several trees at once.
        for _ in range(trees.trees[t, DEPTH]):
            at = np.uint64(nodes[node, COORDINATE])
            bits = trees.level_sets[np.uint64(nodes[node, LEVEL_SET]), codes[at] >> np.uint64(6)]
            in_set = (bits >> (codes[at] & np.uint64(63))) & one
            side = in_set | np.uint64(singles[at] >= trees.thresholds[node])
            node = np.uint64(nodes[node, np.uint64(LEFT) + side])
        for c in range(trees.values.shape[1]):
            score[trees.trees[t, OUTPUT] + c] += trees.values[node, c]


@helper
def _dense(layer: Singles, inputs: Floats, floor: float, out: Floats) -> None:
    for h in range(len(out)):
        out[h] = layer[len(inputs), h]
    for j in range(len(inputs)):
        x, weights = max(inputs[j], floor), layer[j]
        if x:
            for h in range(len(out)):
                out[h] += x * weights[h]


@helper
def _finish(score: Floats, bias: Floats, n_models: int, is_classification: bool) -> None:
    largest, total = -np.inf, 0.0
    for c in range(len(score)):
        score[c] = score[c] / n_models + bias[c]
        largest = max(largest, score[c])
    if is_classification:
        for c in range(len(score)):
            score[c] = np.exp(score[c] - largest)
            total += score[c]
        for c in range(len(score)):
            score[c] = np.sqrt(score[c] / total)
