"""Decision trees, packed so that a step from a node to its child is two loads and no branch."""

from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Hashes, Ints, Ints32, Singles
from nearkin.core.jit import helper, inline

# The columns of `Trees.trees`.
OUTPUT, ROOT, DEPTH = range(3)
# From its low end, a node has the distance to its left child, its test and its threshold.
_CHILD_BITS, _TEST_BITS = 11, 21
_NEVER = 2**31 - 1


class Trees(NamedTuple):
    """Decision trees, sorted by fold. Those of fold f are from `starts[f]` up to `starts[f + 1]`.

    Each of `tests` is an input and one of the `level_sets`, and gives a row a *key*. Under set 0,
    that is the input as a float32, written as an integer of the same order. Under any other, it
    is 1 if the row's level is among the set's 256 bits. A node sends a row to its left child, or
    to the node after that if the key is at least its threshold. A leaf is its own left child.
    A node's `values` are added to the outputs from the tree's first one on.

    `categories` has each category's first input and its width if it is one-hot, or 0 if that input
    holds the level's code.
    """

    starts: Ints
    trees: Ints32
    nodes: Ints
    values: Singles
    tests: Ints
    level_sets: Hashes
    categories: Ints


def pack_trees(
    starts: Ints,
    trees: Ints32,
    nodes: Ints32,
    thresholds: Singles,
    values: Singles,
    level_sets: Hashes,
    categories: Ints,
) -> Trees:
    """`trees` needs no depths. Each of `nodes` has its input, its set, and its two children."""
    inputs, sets, left, right = nodes.astype(np.int64).T
    level, owners = trees[:, ROOT].astype(np.int64), np.arange(len(trees))
    levels, depths = [(level, owners)], np.zeros(len(trees), np.int64)
    while (is_inner := left[level] != level).any():
        level, owners = level[is_inner], owners[is_inner].repeat(2)
        level = np.column_stack([left[level], right[level]]).ravel()
        depths[owners] = len(levels)
        levels.append((level, owners))
    level, owners = map(np.concatenate, zip(*levels, strict=True))
    order, places = level[np.argsort(owners, kind="stable")], np.zeros(len(nodes), np.int64)
    places[order] = np.arange(len(order))
    steps = places[left[order]] - places[order]
    tests, which = np.unique((inputs * len(level_sets) + sets)[order], return_inverse=True)
    assert steps.max(initial=0) < 2**_CHILD_BITS and len(tests) < 2**_TEST_BITS
    bits = (thresholds[order] + np.float32(0)).view(np.int32).astype(np.int64)
    keys = np.where(steps == 0, _NEVER, np.where(sets[order], 1, bits ^ (bits >> 31 & _NEVER)))
    return Trees(
        starts,
        np.column_stack([trees[:, OUTPUT], places[trees[:, ROOT]], depths]).astype(np.int32),
        (keys << _TEST_BITS | which) << _CHILD_BITS | steps,
        values[order],
        np.column_stack(np.divmod(tests, len(level_sets))),
        level_sets,
        categories,
    )


@helper
def write_keys(trees: Trees, inputs: Floats, codes: Ints, keys: Ints32) -> None:
    """`codes` is room for each input."""
    for c in range(len(trees.categories)):
        start, width = trees.categories[c, 0], trees.categories[c, 1]
        codes[start] = int(inputs[start])
        for code in range(width):
            if inputs[start + code]:
                codes[start] = code
    for t in range(len(keys)):
        j, level_set = trees.tests[t, 0], trees.tests[t, 1]
        if level_set:
            word = trees.level_sets[level_set, codes[j] >> 6]
            keys[t] = word >> np.uint64(codes[j] & 63) & np.uint64(1)
        else:
            single = np.float32(np.float32(inputs[j]) + np.float32(0))
            bits = np.int64(single.view(np.int32))
            keys[t] = bits ^ (bits >> 31 & _NEVER) if single == single else -_NEVER


@inline
def test_of(nodes: Ints, node: np.uint64) -> np.uint64:
    return np.uint64(nodes[node] >> _CHILD_BITS & 2**_TEST_BITS - 1)


@inline
def child_of(nodes: Ints, node: np.uint64, keys: Ints32) -> np.uint64:
    is_right = keys[test_of(nodes, node)] >= nodes[node] >> _CHILD_BITS + _TEST_BITS
    return node + np.uint64(nodes[node] & 2**_CHILD_BITS - 1) + np.uint64(is_right)


@helper
def add_trees(trees: Trees, fold: int, keys: Ints32, scores: Floats, leaves: Hashes) -> None:
    """Add the trees of a fold to the score of each row of `keys`, in the trees' order.

    Eight trees are walked side by side, so the CPU has other work while it waits for a node. They
    serve all the rows in turn, while they are in its cache. `leaves` is room for eight.
    """
    nodes, values, stop = trees.nodes, trees.values, trees.starts[fold + 1]
    for first in range(trees.starts[fold], stop, 8):
        size, depth = min(8, stop - first), 0
        for t in range(first, first + size):
            depth = max(depth, trees.trees[t, DEPTH])
        for i in range(len(keys)):
            for t in range(8):
                leaves[t] = trees.trees[min(first + t, stop - 1), ROOT]
            own = keys[i]
            a, b, c, d = leaves[0], leaves[1], leaves[2], leaves[3]
            e, f, g, h = leaves[4], leaves[5], leaves[6], leaves[7]
            for _ in range(depth):
                a, b = child_of(nodes, a, own), child_of(nodes, b, own)
                c, d = child_of(nodes, c, own), child_of(nodes, d, own)
                e, f = child_of(nodes, e, own), child_of(nodes, f, own)
                g, h = child_of(nodes, g, own), child_of(nodes, h, own)
            leaves[0], leaves[1], leaves[2], leaves[3] = a, b, c, d
            leaves[4], leaves[5], leaves[6], leaves[7] = e, f, g, h
            if scores.shape[1] == 1:
                total = scores[i, 0]
                for t in range(size):
                    total += values[leaves[t], 0]
                scores[i, 0] = total
                continue
            for t in range(size):
                output = np.uint64(trees.trees[first + t, OUTPUT])
                for j in range(np.uint64(values.shape[1])):
                    scores[i, output + j] += values[leaves[t], j]
