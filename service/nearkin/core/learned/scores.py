"""The models behind the score, as plain arrays, and the kernel that runs them.

Sums run in a fixed order, so a row's score does not depend on its batch.
"""

from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Ints, Singles
from nearkin.core.jit import helper, inline, kernel
from nearkin.core.learned import ALL_FOLDS, N_FOLDS
from nearkin.core.learned.trees import Trees, add_trees, write_keys

# The rows that go through the trees together have about this many keys.
_KEYS_AT_ONCE = 2**15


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


class Terms(NamedTuple):
    """Room to list the rows of a layer that count, and what each is multiplied by."""

    rows: Ints
    factors: Floats


@kernel
def raw_scores(trees: Trees, network: Network, folds: Ints, inputs: Floats) -> Floats:
    """Return the sum of the trees and the network of each row's fold, or of all five folds."""
    scores = np.zeros((len(inputs), network.third.shape[2]))
    size = min(len(inputs), _KEYS_AT_ONCE // (len(trees.tests) + 32) + 1)
    keys, codes = np.empty((size, len(trees.tests)), np.int32), np.zeros(inputs.shape[1], np.int64)
    rows, sums = np.empty(size, np.int64), np.empty((size, scores.shape[1]))
    first, second = np.empty(network.first.shape[2]), np.empty(network.second.shape[2])
    third, leaves = np.empty(scores.shape[1]), np.empty(8, np.uint64)
    n_terms = most_terms(network)
    terms = Terms(np.empty(n_terms, np.int64), np.empty(n_terms))
    for fold in range(N_FOLDS):  # One fold at a time, so that its models stay in the CPU's cache.
        i = 0
        while i < len(inputs):
            n = 0
            while n < size and i < len(inputs):
                rows[n] = i
                n += folds[i] == fold or folds[i] == ALL_FOLDS
                i += 1
            for r in range(n):
                write_keys(trees, inputs[rows[r]], codes, keys[r])
                for c in range(len(third)):
                    sums[r, c] = scores[rows[r], c]
            add_trees(trees, fold, keys[:n], sums, leaves)
            for r in range(n):
                first_layer(network, fold, inputs[rows[r]], terms, first)
                dense(network.second[fold], first, terms, second)
                dense(network.third[fold], second, terms, third)
                for c in range(len(third)):
                    scores[rows[r], c] = sums[r, c] + third[c]
    return scores


@inline
def most_terms(network: Network) -> int:
    return 2 * len(network.starts) + len(network.second[0]) + len(network.third[0]) + 4


@inline
def between_knots(network: Network, j: int, x: float) -> tuple[int, float]:
    """Return the first of the two rows between which `x` lies, and the weight of the second."""
    row, knots = network.starts[j], network.knots
    while row + 2 < network.starts[j + 1] and knots[row + 1] <= x:
        row += 1
    return row, min(max((x - knots[row]) / (knots[row + 1] - knots[row]), 0.0), 1.0)


@helper
def first_layer(network: Network, fold: int, inputs: Floats, terms: Terms, out: Floats) -> None:
    n = 0
    for j in range(len(inputs)):
        if network.starts[j + 1] - network.starts[j] == 1:
            n = _list(terms, n, network.starts[j], inputs[j])
        else:
            row, share = between_knots(network, j, inputs[j])
            n = _list(terms, _list(terms, n, row, 1 - share), row + 1, share)
    _add_up(network.first[fold], terms, n, out)


@helper
def dense(layer: Singles, sums: Floats, terms: Terms, out: Floats) -> None:
    n = 0
    for j in range(len(sums)):
        n = _list(terms, n, j, max(sums[j], 0.0))
    _add_up(layer, terms, n, out)


@inline
def _list(terms: Terms, n: int, row: int, factor: float) -> int:
    """Add a term unless it is 0. A branch on that would be mispredicted half of the time."""
    terms.rows[n], terms.factors[n] = row, factor
    return n + (factor != 0)


@helper
def _add_up(layer: Singles, terms: Terms, n: int, out: Floats) -> None:
    """Write the bias plus `n` terms, which are added in their order, four in each pass."""
    rows, factors, bias = terms.rows, terms.factors, layer[len(layer) - 1]
    for h in range(len(out)):
        out[h] = bias[h]
    for t in range(n, n + 3):
        rows[t], factors[t] = len(layer) - 1, 0.0
    for t in range(0, n, 4):
        a, b, c, d = layer[rows[t]], layer[rows[t + 1]], layer[rows[t + 2]], layer[rows[t + 3]]
        w, x, y, z = factors[t], factors[t + 1], factors[t + 2], factors[t + 3]
        for h in range(len(out)):
            out[h] = out[h] + w * a[h] + x * b[h] + y * c[h] + z * d[h]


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
