"""Splitting the score's raw output among its inputs.

In a tree, each step from a node to its child is the effect of that node's input. In the network, a
unit's change from the average row is passed back in proportion (DeepLIFT's rescale rule). In both,
a row's effects add up to its output less that of the average row.
"""

import numpy as np

from nearkin.core.arrays import Floats, Ints, Ints32, Singles
from nearkin.core.jit import helper, kernel, reduction
from nearkin.core.learned import ALL_FOLDS, N_FOLDS
from nearkin.core.learned.scores import (
    Network,
    Terms,
    between_knots,
    dense,
    first_layer,
    most_terms,
)
from nearkin.core.learned.trees import DEPTH, OUTPUT, ROOT, Trees, child_of, test_of, write_keys


def average_output(trees: Trees, network: Network) -> Floats:
    """Return the raw output from which effects are measured."""
    sums = network.first[:, -1].astype(np.float64)
    for layer in network.second, network.third:
        sums = (sums.clip(0)[..., None] * layer[:, :-1]).sum(axis=1) + layer[:, -1]
    total, roots = sums.sum(axis=0), trees.values[trees.trees[:, ROOT]]
    total[-roots.shape[1] :] += roots.sum(axis=0, dtype=np.float64)
    return np.asarray(total / N_FOLDS)


@kernel
def input_effects(
    trees: Trees, network: Network, folds: Ints, inputs: Floats, directions: Floats
) -> Floats:
    """Return each input's effect on the product of a row's raw output and its direction."""
    effects = np.zeros(inputs.shape)
    keys, codes = np.empty(len(trees.tests), np.int32), np.zeros(inputs.shape[1], np.int64)
    n_terms = most_terms(network)
    terms = Terms(np.empty(n_terms, np.int64), np.empty(n_terms))
    # Each layer's sums for the row, its sums for the average row, and its slopes.
    first, second = np.empty((3, network.first.shape[2])), np.empty((3, network.second.shape[2]))
    for fold in range(N_FOLDS):
        layer = network.first[fold]
        for h in range(layer.shape[1]):
            first[1, h] = layer[-1, h]
        dense(network.second[fold], first[1], terms, second[1])
        for i in range(len(inputs)):
            if folds[i] != fold and folds[i] != ALL_FOLDS:
                continue
            part = 1 / N_FOLDS if folds[i] == ALL_FOLDS else 1.0
            write_keys(trees, inputs[i], codes, keys)
            _add_steps(trees, fold, keys, directions[i], part, effects[i])
            first_layer(network, fold, inputs[i], terms, first[0])
            dense(network.second[fold], first[0], terms, second[0])
            _pass_back(network.third[fold], directions[i], second)
            _pass_back(network.second[fold], second[2], first)
            for j in range(inputs.shape[1] if layer.shape[1] else 0):
                row, share = between_knots(network, j, inputs[i, j])
                low, high = _dot(layer[row], first[2]), _dot(layer[row + 1], first[2])
                effects[i, j] += part * (low + share * (high - low))
    return effects


@helper
def _add_steps(
    trees: Trees, fold: int, keys: Ints32, directions: Floats, part: float, effects: Floats
) -> None:
    nodes, values, is_single = trees.nodes, trees.values, trees.values.shape[1] == 1
    for t in range(trees.starts[fold], trees.starts[fold + 1]):
        node, direction = np.uint64(trees.trees[t, ROOT]), directions[trees.trees[t, OUTPUT] :]
        before = _dot(values[node], direction)
        for _ in range(trees.trees[t, DEPTH]):
            j, node = np.uint64(trees.tests[test_of(nodes, node), 0]), child_of(nodes, node, keys)
            after = values[node, 0] * direction[0] if is_single else _dot(values[node], direction)
            effects[j] += part * (after - before)
            before = after


@reduction
def _dot(weights: Singles, values: Floats) -> float:
    total = 0.0
    for h in range(len(weights)):
        total += weights[h] * values[h]
    return total


@helper
def _pass_back(layer: Singles, slopes: Floats, units: Floats) -> None:
    for h in range(units.shape[1]):
        own, average = units[0, h], units[1, h]
        slope = (max(own, 0.0) - max(average, 0.0)) / (own - average) if own != average else 0.0
        units[2, h] = slope * _dot(layer[h], slopes)


def by_feature(effects: Floats, owners: Ints, n_features: int) -> Floats:
    """Add up the effects of each feature's inputs. An input of two features gives each a half."""
    totals = np.zeros((n_features, len(effects)))
    for features in owners.T:
        np.add.at(totals, features, effects.T / 2)
    return totals.T
