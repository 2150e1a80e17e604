"""The models behind the score, as plain arrays, and the kernel that runs them.

Sums run in a fixed order, one row at a time. So a row's score does not depend on its batch.
"""

from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Hashes, Ints, Ints32, Singles
from nearkin.core.jit import helper, inline, kernel
from nearkin.core.learned import ALL_FOLDS, N_FOLDS

# The columns of `Trees.nodes` and of `Trees.trees`.
INPUT, LEVEL_SET, LEFT, RIGHT = range(4)
OUTPUT, ROOT, DEPTH = range(3)


class Trees(NamedTuple):
    """Decision trees, sorted by fold. Those of fold f are from `starts[f]` up to `starts[f + 1]`.

    A node sends a row right if its input, as float32, is at least the node's threshold, or if
    the row's level is in the node's set. A set is 256 bits, and set 0 is empty. A leaf is its own
    left child. A node's `values` are added to the outputs from the tree's first one on.

    `categories` has each category's first input and its width if it is one-hot, or 0 if that input
    holds the level's code.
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

    A layer is (N_FOLDS, inputs + 1, outputs), and its last row is the bias. In the first, input j
    has the rows from `starts[j]` up to `starts[j + 1]`. One row is multiplied by the input. Several
    are interpolated between their `knots`, and are constant beyond those.
    """

    first: Singles
    second: Singles
    third: Singles
    starts: Ints
    knots: Floats


class Score(NamedTuple):
    """The raw output is the sum of the trees, the network and the `bias`."""

    trees: Trees
    network: Network
    bias: Floats


@kernel
def raw_scores(trees: Trees, network: Network, folds: Ints, inputs: Floats) -> Floats:
    """Return the sum of the trees and the network of each row's fold, or of all five folds."""
    scores = np.zeros((len(inputs), network.third.shape[2]))
    singles, codes = np.empty(inputs.shape[1], np.float32), np.zeros(inputs.shape[1], np.uint64)
    first, second = np.empty(network.first.shape[2]), np.empty(network.second.shape[2])
    third = np.empty(scores.shape[1])
    for fold in range(N_FOLDS):  # One fold at a time, so that its models stay in the CPU's cache.
        for i in range(len(inputs)):
            if folds[i] == fold or folds[i] == ALL_FOLDS:
                read_for_trees(trees, inputs[i], singles, codes)
                _add_trees(trees, fold, singles, codes, scores[i])
                first_layer(network, fold, inputs[i], first)
                dense(network.second[fold], first, second)
                dense(network.third[fold], second, third)
                for c in range(len(third)):
                    scores[i, c] += third[c]
    return scores


@helper
def read_for_trees(trees: Trees, inputs: Floats, singles: Singles, codes: Hashes) -> None:
    for j in range(len(inputs)):
        singles[j] = inputs[j]
    for c in range(len(trees.categories)):
        start, width = trees.categories[c, 0], trees.categories[c, 1]
        codes[start] = int(inputs[start])
        for code in range(width):
            if inputs[start + code]:
                codes[start] = code


@inline
def child_of(trees: Trees, node: np.uint64, singles: Singles, codes: Hashes) -> np.uint64:
    """No branch depends on the row, so the CPU works on several trees at once."""
    at = np.uint64(trees.nodes[node, INPUT])
    bits = trees.level_sets[np.uint64(trees.nodes[node, LEVEL_SET]), codes[at] >> np.uint64(6)]
    in_set = (bits >> (codes[at] & np.uint64(63))) & np.uint64(1)
    side = in_set | np.uint64(singles[at] >= trees.thresholds[node])
    return np.uint64(trees.nodes[node, np.uint64(LEFT) + side])


@helper
def _add_trees(trees: Trees, fold: int, singles: Singles, codes: Hashes, score: Floats) -> None:
    for t in range(trees.starts[fold], trees.starts[fold + 1]):
        node = np.uint64(trees.trees[t, ROOT])
        for _ in range(trees.trees[t, DEPTH]):
            node = child_of(trees, node, singles, codes)
        if trees.values.shape[1] == 1:
            score[trees.trees[t, OUTPUT]] += trees.values[node, 0]
        else:
            for c in range(len(score)):
                score[c] += trees.values[node, c]


@inline
def between_knots(network: Network, j: int, x: float) -> tuple[int, float]:
    """Return the first of the two rows between which `x` lies, and the weight of the second."""
    row, knots = network.starts[j], network.knots
    while row + 2 < network.starts[j + 1] and knots[row + 1] <= x:
        row += 1
    return row, min(max((x - knots[row]) / (knots[row + 1] - knots[row]), 0.0), 1.0)


@helper
def first_layer(network: Network, fold: int, inputs: Floats, out: Floats) -> None:
    layer = network.first[fold]
    for h in range(len(out)):
        out[h] = layer[-1, h]
    for j in range(len(inputs)):
        if network.starts[j + 1] - network.starts[j] == 1:
            _add_row(layer[network.starts[j]], inputs[j], out)
        else:
            row, share = between_knots(network, j, inputs[j])
            _add_row(layer[row], 1 - share, out)
            _add_row(layer[row + 1], share, out)


@helper
def dense(layer: Singles, sums: Floats, out: Floats) -> None:
    for h in range(len(out)):
        out[h] = layer[len(sums), h]
    for j in range(len(sums)):
        _add_row(layer[j], max(sums[j], 0.0), out)


@inline
def _add_row(weights: Singles, x: float, out: Floats) -> None:
    if x:
        for h in range(len(out)):
            out[h] += x * weights[h]


@kernel
def finish(scores: Floats, folds: Ints, bias: Floats, is_classification: bool) -> None:
    """Turn `raw_scores` into a point's last coordinates.

    For classification those are the square root of each class's probability. Distances between
    them are Hellinger distances, which tell 1% from 5% better than probabilities do.
    """
    for i in range(len(scores)):
        _finish(scores[i], bias, N_FOLDS if folds[i] == ALL_FOLDS else 1, is_classification)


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
