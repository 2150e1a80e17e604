"""A pack: a segment's rows in tree order, laid out as [panel][coordinate][row] for vector loads."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Ints, Ints32, Singles
from nearkin.core.jit import helper, inline, kernel, reduction
from nearkin.core.neighbors.prefilter.frame import CLAMP, Frame, along_axes, to_frame, with_codes
from nearkin.core.neighbors.prefilter.quantized import NO_ROWS, Quantized, quantize_rows
from nearkin.core.neighbors.prefilter.sketch import sketch
from nearkin.core.neighbors.prefilter.tree import AFTER, FIRST, STOP, Tree, grow_tree
from nearkin.core.neighbors.simd.cpu import MAX_CODE, PANEL
from nearkin.core.neighbors.simd.steps import AXES, BYTE_STEPS, DOT
from nearkin.core.neighbors.simd.tile import prefetch
from nearkin.core.work import Work

Array = np.typing.NDArray[Any]

# A mask with the bit of every row in a panel set.
WHOLE_PANEL = -1 if PANEL == 64 else 2**PANEL - 1
_CELLS_AT_ONCE = 2**17


class Columns(NamedTuple):
    """More values of each row, laid out like a pack's panels, with their range in each node."""

    panels: Singles
    boxes: Singles


NO_COLUMNS = Columns(np.zeros((0, 0, PANEL), np.float32), np.zeros((0, 2, 0), np.float32))


class Pack(NamedTuple):
    """`norms` holds half of each row's squared length. Copies of the last row pad the last panel.

    In a pack of bytes, each 32-bit cell of `panels` holds four unsigned codes, and `norms` holds
    integers. `error` is then the largest distance by which quantizing moved a row.

    For AXES, `panels` holds the mixed reduced rows as bytes, and `rows` the whole ones in the
    segment's order.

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
    rows: Quantized


def layout_of(step: int) -> int:
    """Return the step whose pack a prefilter scans. All plain float32 prefilters share one."""
    return step if step in BYTE_STEPS else DOT


def pack_rows(
    frame: Frame, layout: int, points: Floats | Singles, groups: Singles | None, work: Work
) -> Pack:
    """The tree first separates any `groups` of rows. A sketch then starts with its group."""
    if layout != DOT:
        return _pack_bytes(frame, layout, points, groups, work)
    coords, codes = to_frame(frame, points, frame.width)
    sketches = sketch(frame.pivots, coords)
    pack = _empty_pack(frame, sketches, codes, groups, frame.width, frame.width)
    _fill_floats(coords, pack.tree, pack.panels, pack.norms)
    return pack


def _pack_bytes(
    frame: Frame, layout: int, points: Floats | Singles, groups: Singles | None, work: Work
) -> Pack:
    convert, grid = _reduce if layout == AXES else _put_on_grid, frame.grid_for(layout)
    rows, norms, errors, sketches, codes, *whole = _in_chunks(convert, frame, points, work)
    width = sketches.shape[1] if layout == AXES else frame.width
    pack = _empty_pack(frame, sketches, codes, groups, width, rows.shape[1] // 4)
    ranges = np.zeros((len(pack.tree.nodes), 2, rows.shape[1]), np.uint8)
    _fill_bytes(rows, rows.view(np.float32), pack.tree, pack.panels, ranges)
    order = np.pad(pack.tree.order, (0, -len(rows) % PANEL), "edge")
    pack.norms.view(np.int32).reshape(-1)[:] = norms[order]
    pack = pack._replace(error=math.sqrt(errors.max()) * grid.step)
    if layout == AXES:
        pack.tree.boxes[:] = arrange(sketches, pack.tree).boxes
        return pack._replace(rows=Quantized(*whole))
    # A code stands for half a step to either side. The outermost ones stand for all beyond, too.
    ends = ranges[:, :, :width] + [[-0.51], [0.51]] - (MAX_CODE + 1)
    ends = np.where(np.abs(ends) > MAX_CODE, np.copysign(np.inf, ends), ends)
    pack.tree.boxes[:, :, :width] = grid.origin + ends * grid.step
    return pack


def _reduce(frame: Frame, points: Floats | Singles) -> tuple[Array, ...]:
    assert frame.axes is not None
    coords, codes = to_frame(frame, points, frame.width)
    leading, mixed = along_axes(frame.axes.matrix, coords)
    rows = np.zeros(mixed.shape, np.uint8)
    norms, errors = _to_bytes(mixed, *frame.axes.grid, rows)
    return rows, norms, errors, leading, codes, *quantize_rows(coords)


def _put_on_grid(frame: Frame, points: Floats | Singles) -> tuple[Array, ...]:
    coords, codes = to_frame(frame, points, frame.width)
    rows = np.zeros((len(points), frame.padded_width), np.uint8)
    norms, errors = _to_bytes(coords, *frame.grid, rows)
    return rows, norms, errors, sketch(frame.pivots, coords), codes


def _in_chunks(
    convert: Callable[[Frame, Floats | Singles], tuple[Array, ...]],
    frame: Frame,
    points: Floats | Singles,
    work: Work,
) -> list[Array]:
    """Return `convert(frame, points)`, made from a few rows at a time so that little is held."""
    size = max(16, _CELLS_AT_ONCE // points.shape[1])
    examples = convert(frame, points[:1])
    results = [np.empty((len(points) * len(a), *a.shape[1:]), a.dtype) for a in examples]

    def fill(start: int) -> None:
        for result, part in zip(results, convert(frame, points[start : start + size]), strict=True):
            result[start : start + size] = part

    work.map(fill, range(0, len(points), size))
    return results


def _empty_pack(
    frame: Frame, sketches: Singles, codes: Singles, groups: Singles | None, width: int, cells: int
) -> Pack:
    """Return a pack with its tree and codes, for rows of `width` coordinates in so many `cells`."""
    sketches, gaps = with_codes(sketches, codes), frame.code_gaps
    if groups is not None:
        sketches, gaps = np.column_stack([groups, sketches]), np.insert(gaps, 0, 4 * CLAMP)
    tree = grow_tree(sketches, gaps, width)
    masks = np.full(-(-len(sketches) // PANEL), WHOLE_PANEL)
    if rest := len(sketches) % PANEL:
        masks[-1] = 2**rest - 1
    panels, norms = aligned(len(masks), cells, PANEL), aligned(len(masks), PANEL)
    return Pack(panels, norms, tree, arrange(codes, tree), NO_COLUMNS, masks, 0.0, NO_ROWS)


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
            _transpose(rows, panels[panel])
            _half_squares(panels[panel], squares, norms[panel])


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
def _widen(low: Array, high: Array, rows: Array, width: int) -> None:
    for i in range(len(rows)):
        _include(low, high, rows[i], width)


@inline
def _include(low: Array, high: Array, row: Array, width: int) -> None:
    for j in range(width):
        x, least, most = row[j], low[j], high[j]
        low[j], high[j] = x if x < least else least, x if x > most else most


@helper
def _transpose(rows: Singles, cells: Singles) -> None:
    """Transpose 16 columns at a time, so that reads and writes both use whole cache lines."""
    for start in range(0, len(cells), 16):
        block = cells[start : start + 16]
        for lane in range(PANEL):
            row = rows[lane, start:]
            for j in range(len(block)):
                block[j, lane] = row[j]


@helper
def _half_squares(cells: Singles, squares: Floats, norms: Singles) -> None:
    for lane in range(PANEL):
        squares[lane] = 0
    for j in range(len(cells)):
        for lane in range(PANEL):
            squares[lane] += np.float64(cells[j, lane]) ** 2
    for lane in range(PANEL):
        norms[lane] = squares[lane] / 2


@kernel
def _to_bytes(coords: Singles, origin: Singles, step: float, rows: Array) -> tuple[Ints32, Floats]:
    """Write unsigned codes to `rows`. Return their `Pack.norms` and squared errors, in steps."""
    norms, errors = np.empty(len(coords), np.int32), np.empty(len(coords))
    for i in range(len(coords)):
        norms[i], errors[i] = _round_to_grid(coords[i], origin, 1 / step, rows[i])
    return norms, errors


@reduction
def _round_to_grid(
    point: Singles, origin: Singles, per_step: float, row: Array
) -> tuple[int, float]:
    squares, errors = 0.0, 0.0
    for j in range(len(point)):
        exact = on_grid(point[j], origin[j], per_step)
        code = np.rint(exact)
        squares += code * code
        errors += (exact - code) ** 2
        row[j] = np.int32(code) + (MAX_CODE + 1)
    return int(squares / 2), errors


@kernel
def _fill_bytes(rows: Array, words: Singles, tree: Tree, panels: Singles, ranges: Array) -> None:
    """`words` is `rows`, four codes to a cell. `ranges` gets each node's lowest and highest."""
    order, nodes, width = tree.order, tree.nodes, rows.shape[1]
    gathered = np.empty((PANEL, words.shape[1]), np.float32)
    for node in range(len(nodes) - 1, -1, -1):
        low, high = ranges[node, 0], ranges[node, 1]
        for j in range(width):
            low[j] = 255
        if nodes[node, AFTER] > node + 1:
            for child in (node + 1, np.int64(nodes[node + 1, AFTER])):
                _widen(low, high, ranges[child], width)
            continue
        for panel in range(nodes[node, FIRST], nodes[node, STOP]):
            _gather(words, order, panel * PANEL, gathered)
            _transpose(gathered, panels[panel])
            for row in order[panel * PANEL : (panel + 1) * PANEL]:
                _include(low, high, rows[row], width)
