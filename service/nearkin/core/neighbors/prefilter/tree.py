"""A k-d tree over panels. Its bounding boxes let a search skip rows that cannot be near."""

from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Ints, Ints32, Singles
from nearkin.core.jit import helper, inline, kernel
from nearkin.core.neighbors.simd.cpu import BOX_LANES, PANEL

# A node's fields: its range of panels, the first node after its subtree, its depth, its split axis.
FIRST, STOP, AFTER, DEPTH, AXIS = range(5)
MAX_DEPTH = 40

_SAMPLED = 48


class Tree(NamedTuple):
    """Nodes are in preorder. So a left child follows its parent, and a leaf has AFTER = node + 1.

    `order` lists the rows panel by panel. `cuts` holds each node's split value. `boxes` is
    (n_nodes, 2, padded width), with the low corner first.
    """

    order: Ints32
    nodes: Ints32
    cuts: Singles
    boxes: Singles


def grow_tree(sketches: Singles, code_gaps: Singles, width: int) -> Tree:
    """Build a tree from the sketches of rows that are `width` wide. `pack` fills in the boxes.

    The first columns of `sketches` hold codes, and two unequal ones lie `code_gaps` apart.
    """
    n_rows = len(sketches)
    # With few columns pruning works well, so leaves are small. Otherwise they must fit in L2 cache.
    leaf_rows = 64 if width <= 4 else 128 if width <= 8 else min(256, 65_536 // width)
    leaf_panels = max(1, leaf_rows // PANEL)
    n_leaves = -(-n_rows // (leaf_panels * PANEL))
    tree = Tree(
        np.arange(n_rows, dtype=np.int32),
        np.zeros((2 * n_leaves - 1, 5), np.int32),
        np.zeros(2 * n_leaves - 1, np.float32),
        np.zeros((2 * n_leaves - 1, 2, -(-width // BOX_LANES) * BOX_LANES), np.float32),
    )
    _split(sketches, code_gaps, leaf_panels, tree.order, tree.nodes, tree.cuts)
    return tree


@inline
def leaf_of(tree: Tree, query: Singles) -> int:
    """Return the leaf that the sketch `query` falls in."""
    node = 0
    while tree.nodes[node, AFTER] > node + 1:
        right = tree.nodes[node + 1, AFTER]
        node = node + 1 if query[tree.nodes[node, AXIS]] < tree.cuts[node] else right
    return node


@kernel
def leaves_of(tree: Tree, sketches: Singles) -> Ints:
    leaves = np.empty(len(sketches), np.int64)
    for i in range(len(sketches)):
        leaves[i] = leaf_of(tree, sketches[i])
    return leaves


@kernel
def _split(
    sketches: Singles,
    code_gaps: Singles,
    leaf_panels: int,
    order: Ints32,
    nodes: Ints32,
    cuts: Singles,
) -> None:
    n_rows = len(sketches)
    keys = np.empty(n_rows, np.float32)
    moments = np.empty((2, sketches.shape[1]), np.float32)
    nodes[0, STOP], nodes[0, AFTER] = -(-n_rows // PANEL), len(nodes)
    for node in range(len(nodes)):
        n_leaves = (nodes[node, AFTER] - node + 1) // 2
        if n_leaves == 1:
            continue
        first, stop = nodes[node, FIRST], nodes[node, STOP]
        middle = first + n_leaves // 2 * leaf_panels
        rows = order[first * PANEL : min(stop * PANEL, n_rows)]
        axis = _widest(sketches, code_gaps, rows, moments)
        for i in range(len(rows)):
            keys[i] = sketches[rows[i], axis]
        rank = (middle - first) * PANEL
        _select(keys[: len(rows)], rows, rank)
        nodes[node, AXIS], cuts[node] = axis, keys[rank]
        left, right = node + 1, node + n_leaves // 2 * 2
        nodes[left, FIRST], nodes[left, STOP], nodes[left, AFTER] = first, middle, right
        nodes[right, FIRST], nodes[right, STOP] = middle, stop
        nodes[right, AFTER] = nodes[node, AFTER]
        nodes[left, DEPTH] = nodes[right, DEPTH] = nodes[node, DEPTH] + 1


@helper
def _widest(sketches: Singles, code_gaps: Singles, rows: Ints32, moments: Singles) -> int:
    """Return the column with the largest mean absolute deviation in a sample of `rows`."""
    width, count = sketches.shape[1], min(len(rows), _SAMPLED)
    for j in range(width):
        moments[0, j] = moments[1, j] = 0
    for s in range(count):
        row = sketches[rows[s * len(rows) // count]]
        for j in range(width):
            moments[0, j] += row[j]
    for s in range(count):
        row = sketches[rows[s * len(rows) // count]]
        for j in range(width):
            moments[1, j] += abs(row[j] * np.float32(count) - moments[0, j])
    for j in range(len(code_gaps)):
        differing, previous = 0, sketches[rows[-1], j]
        for s in range(count):
            code = sketches[rows[s * len(rows) // count], j]
            differing, previous = differing + (code != previous), code
        # As for a number with two values, which neighbors in the sample differ in half the time.
        moments[1, j] = code_gaps[j] * min(differing, count / 2) * count
    axis = 0
    for j in range(width):
        axis = j if moments[1, j] > moments[1, axis] else axis
    return axis


@helper
def _select(keys: Singles, rows: Ints32, rank: int) -> None:
    """Quickselect: reorder both arrays so that `keys[rank]` is where sorting would put it."""
    low, high, draw = 0, len(keys), 1
    while high - low > 1:
        draw = draw * 48_271 % 2_147_483_647
        pivot = keys[low + draw % (high - low)]
        below = _move_below(keys, rows, low, high, pivot)
        if rank < below:
            high = below
        elif below > low:
            low = below
        else:
            low = _move_below(keys, rows, low, high, np.nextafter(pivot, np.float32(np.inf)))
            if rank < low:
                return


@inline
def _move_below(keys: Singles, rows: Ints32, low: int, high: int, pivot: np.float32) -> int:
    """Move the keys below `pivot` to the front, without a branch, and return where they end."""
    end = low
    for i in range(low, high):
        key, row = keys[i], rows[i]
        keys[i], rows[i] = keys[end], rows[end]
        keys[end], rows[end] = key, row
        end += key < pivot
    return end
