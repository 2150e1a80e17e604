"""The pack of some of a pack's rows. It reuses their order, boxes and coordinates."""

import numpy as np

from nearkin.core.arrays import Bools, Ints, Ints32, Singles
from nearkin.core.jit import any_int, kernel
from nearkin.core.neighbors.prefilter.pack import NO_COLUMNS, Columns, Pack, aligned
from nearkin.core.neighbors.prefilter.tree import AFTER, FIRST, STOP, Tree
from nearkin.core.neighbors.simd.cpu import PANEL
from nearkin.core.neighbors.simd.tile import lowest_bit


@kernel
def panel_masks(order: Ints32, kept: Bools) -> Ints:
    """Return `Pack.masks` for the rows that are `kept`."""
    masks = np.zeros(-(-len(order) // PANEL), np.int64)
    for panel in range(len(masks)):
        rows, mask = order[panel * PANEL : (panel + 1) * PANEL], 0
        for lane in range(len(rows)):
            mask |= any_int(kept[np.uint32(rows[lane])]) << lane
        masks[panel] = mask
    return masks


def gather_rows(pack: Pack) -> Pack:
    """Copy the rows in `pack.masks` into panels of their own, so that a scan reads no others."""
    old, counts = pack.tree, np.bitwise_count(pack.masks.view(np.uint64)).astype(np.int64)
    nodes, kept, masks, sources = _shrink(old.nodes, pack.masks, np.append(0, counts.cumsum()))

    def gathered(panels: Singles) -> Singles:
        out = aligned(len(masks), *panels.shape[1:])
        _gather(panels.view(np.int32), sources, out.view(np.int32))
        return out

    def columns(own: Columns) -> Columns:
        return Columns(gathered(own.panels), own.boxes[kept]) if own.panels.size else NO_COLUMNS

    tree = Tree(old.order[sources], nodes, old.cuts[kept], old.boxes[kept])
    norms = gathered(pack.norms.reshape(-1, 1, PANEL)).reshape(-1, PANEL)
    more = columns(pack.codes), columns(pack.ranks), masks, pack.error, pack.rows
    return Pack(gathered(pack.panels), norms, tree, *more)


@kernel
def _shrink(old: Ints32, old_masks: Ints, before: Ints) -> tuple[Ints32, Ints, Ints, Ints]:
    """Make a leaf of each subtree whose rows now fit in one. `before` counts rows by panel.

    Return the new nodes, their old numbers, the new masks, and each new row's old place.
    """
    first_leaf = 0
    while old[first_leaf, AFTER] > first_leaf + 1:
        first_leaf += 1
    leaf_rows = PANEL * (old[first_leaf, STOP] - old[first_leaf, FIRST])
    kept, masks = np.empty(len(old), np.int64), np.zeros(len(old_masks), np.int64)
    sources = np.empty(PANEL * min(len(old_masks), before[-1]), np.int64)
    # For each old node that is reached: its new number, and the new panels before it.
    numbers, panels = np.empty(len(old) + 1, np.int32), np.empty(len(old) + 1, np.int32)
    node, count, end = 0, 0, 0
    while node < len(old):
        kept[count], numbers[node], panels[node] = node, count, end // PANEL
        count += 1
        first, stop = old[node, FIRST], old[node, STOP]
        if before[stop] - before[first] > leaf_rows:
            node += 1
            continue
        for panel in range(first, stop):
            mask = old_masks[panel]
            while mask:
                sources[end] = panel * PANEL + lowest_bit(mask)
                masks[end // PANEL] |= 1 << (end % PANEL)
                mask &= mask - 1
                end += 1
        while end % PANEL:
            sources[end] = sources[end - 1]
            end += 1
        node = old[node, AFTER]
    numbers[-1], panels[-1] = count, end // PANEL
    nodes = np.empty((count, old.shape[1]), np.int32)
    for new in range(count):
        node, after = kept[new], old[kept[new], AFTER]
        for field in range(old.shape[1]):
            nodes[new, field] = old[node, field]
        nodes[new, FIRST], nodes[new, STOP] = panels[node], panels[after]
        nodes[new, AFTER] = numbers[after]
    return nodes, kept[:count], masks[: end // PANEL], sources[:end]


@kernel
def _gather(panels: Ints32, sources: Ints, out: Ints32) -> None:
    width, cells = panels.shape[1], panels.reshape(-1)
    starts = np.empty(PANEL, np.uint64)
    for panel in range(len(out)):
        for lane in range(PANEL):
            source = sources[panel * PANEL + lane]
            starts[lane] = source // PANEL * PANEL * width + source % PANEL
        for j in range(width):
            for lane in range(PANEL):
                out[panel, j, lane] = cells[starts[lane] + np.uint64(j * PANEL)]
