"""A pack: a segment's rows in tree order, laid out as [panel][coordinate][row] for vector loads."""

import math
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Ints, Ints32, Singles
from nearkin.core.jit import helper, inline, kernel
from nearkin.core.neighbors.cpu import MAX_CODE, PANEL
from nearkin.core.neighbors.frame import CLAMP, Frame, to_frame
from nearkin.core.neighbors.tile import prefetch
from nearkin.core.neighbors.tree import AFTER, FIRST, STOP, Tree, grow_tree

# A mask with the bit of every row in a panel set.
WHOLE_PANEL = -1 if PANEL == 64 else 2**PANEL - 1


class Columns(NamedTuple):
    """More values of each row, laid out like a pack's panels, with their range in each node."""

    panels: Singles
    boxes: Singles


NO_COLUMNS = Columns(np.zeros((0, 0, PANEL), np.float32), np.zeros((0, 2, 0), np.float32))


class Pack(NamedTuple):
    """`norms` holds half of each row's squared length. Copies of the last row pad the last panel.

    In a pack of bytes, each 32-bit cell of `panels` holds four unsigned codes, and `norms` holds
    integers. `error` is then the largest distance by which quantizing moved a row.

    `codes` holds `Placed.codes`. The other two serve filters: `ranks` has the columns that are
    compared with a query's cells, and `masks` a bit for each row that may be a neighbor.
    """

    panels: Singles
    norms: Singles
    tree: Tree
    codes: Columns
    ranks: Columns
    masks: Ints
    error: float


def pack_floats(frame: Frame, points: Floats, groups: Singles | None = None) -> Pack:
    """The tree first separates any `groups` of rows. A sketch then starts with its group."""
    (coords, sketches, codes), gaps = to_frame(frame, points, frame.width), frame.code_gaps
    if groups is not None:
        sketches, gaps = np.column_stack([groups, sketches]), np.insert(gaps, 0, 4 * CLAMP)
    tree = grow_tree(sketches, gaps, frame.width)
    masks = np.full(-(-len(points) // PANEL), WHOLE_PANEL)
    if rest := len(points) % PANEL:
        masks[-1] = 2**rest - 1
    panels, norms = aligned(len(masks), frame.width, PANEL), aligned(len(masks), PANEL)
    _fill_floats(coords, tree, panels, norms)
    return Pack(panels, norms, tree, arrange(codes, tree), NO_COLUMNS, masks, 0.0)


def pack_bytes(frame: Frame, floats: Pack) -> Pack:
    n_panels = len(floats.panels)
    panels, norms = aligned(n_panels, frame.padded_width // 4, PANEL), aligned(n_panels, PANEL)
    as_ints = panels.view(np.int32), norms.view(np.int32)
    error = _fill_bytes(floats.panels, frame.grid_origin, frame.grid_step, *as_ints)
    return floats._replace(panels=panels, norms=norms, error=error)


def arrange(values: Singles, tree: Tree) -> Columns:
    """Put (n_rows, n_columns) `values` in the order of `tree`."""
    if not values.size:
        return NO_COLUMNS
    n_panels, width = -(-len(tree.order) // PANEL), values.shape[1]
    boxes = np.empty((len(tree.nodes), 2, width), np.float32)
    panels = aligned(n_panels, width, PANEL)
    _fill_floats(values, tree._replace(boxes=boxes), panels, aligned(n_panels, PANEL))
    return Columns(panels, boxes)


def aligned(*shape: int) -> Singles:
    """Return an array of zeros that starts on a cache line."""
    size = math.prod(shape)
    cells = np.zeros(size + 16, np.float32)
    start = -cells.ctypes.data % 64 // 4
    return cells[start : start + size].reshape(shape)


@inline
def on_grid(z: float, origin: float, per_step: float) -> float:
    """Return a coordinate in steps of the byte grid, clamped to it but not yet rounded."""
    return min(max((np.float64(z) - origin) * per_step, -MAX_CODE), MAX_CODE)


@kernel
def _fill_floats(coords: Singles, tree: Tree, panels: Singles, norms: Singles) -> None:
    order, nodes, _, boxes = tree
    width = coords.shape[1]
    rows, squares = np.empty((PANEL, width), np.float32), np.empty(PANEL)
    for node in range(len(nodes) - 1, -1, -1):
        low, high = boxes[node, 0], boxes[node, 1]
        for j in range(width):
            low[j], high[j] = np.inf, -np.inf
        if nodes[node, AFTER] > node + 1:
            for child in (node + 1, np.int64(nodes[node + 1, AFTER])):
                _widen(low, high, boxes[child], width)
            continue
        for panel in range(nodes[node, FIRST], nodes[node, STOP]):
            _gather(coords, order, panel * PANEL, rows)
            _widen(low, high, rows, width)
            _transpose(rows, panels[panel], squares)
            for lane in range(PANEL):
                norms[panel, lane] = squares[lane] / 2


@helper
def _gather(coords: Singles, order: Ints32, start: int, rows: Singles) -> None:
    width, last = coords.shape[1], len(order) - 1
    for lane in range(PANEL):
        for j in range(0, min(width, 128), 16):
            prefetch(coords, np.int64(order[min(start + lane + 8, last)]) * width + j)
        row, out = coords[order[min(start + lane, last)]], rows[lane]
        for j in range(width):
            out[j] = row[j]


@helper
def _widen(low: Singles, high: Singles, rows: Singles, width: int) -> None:
    for i in range(len(rows)):
        row = rows[i]
        for j in range(width):
            x, least, most = row[j], low[j], high[j]
            low[j], high[j] = x if x < least else least, x if x > most else most


@helper
def _transpose(rows: Singles, cells: Singles, squares: Floats) -> None:
    """Transpose 16 columns at a time, so that reads and writes both use whole cache lines."""
    for lane in range(PANEL):
        squares[lane] = 0
    for start in range(0, len(cells), 16):
        block = cells[start : start + 16]
        for lane in range(PANEL):
            row = rows[lane, start:]
            for j in range(len(block)):
                block[j, lane] = row[j]
        for j in range(len(block)):
            for lane in range(PANEL):
                squares[lane] += np.float64(block[j, lane]) ** 2


@kernel
def _fill_bytes(
    panels: Singles, origin: Singles, step: float, words: Ints32, norms: Ints32
) -> float:
    worst = 0.0
    for panel in range(len(panels)):
        squares, errors = np.zeros(PANEL), np.zeros(PANEL)
        for j in range(panels.shape[1]):
            cells, out, shift = panels[panel, j], words[panel, j // 4], 8 * (j % 4)
            for lane in range(PANEL):
                exact = on_grid(cells[lane], origin[j], 1 / step)
                code = np.rint(exact)
                squares[lane] += code * code
                errors[lane] += (exact - code) ** 2
                out[lane] |= np.int32(code + (MAX_CODE + 1)) << shift
        for lane in range(PANEL):
            norms[panel, lane] = np.int32(squares[lane] / 2)
            worst = max(worst, errors[lane])
    return math.sqrt(worst) * step
