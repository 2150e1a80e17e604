"""The kernel that grows boosted trees, level by level, from histograms of binned inputs.

A gradient and its Hessian are rounded and packed into one int64. A histogram then costs one
addition for each cell, and a node's histogram is exactly its parent's minus its sibling's.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.core.arrays import Bools, Ints, Ints32, Singles
from nearkin.core.jit import any_int, helper, inline, kernel, reduction

# With more outputs than this, splits are chosen on random sums of the outputs' gradients.
MAX_CHANNELS = 4
# The columns of `Grown.splits`. A leaf has the first child 0.
INPUT, BIN, FIRST_CHILD = range(3)
_LOW_32 = 0xFFFFFFFF
_single, _index = np.float32, np.uint64


class Shape(NamedTuple):
    """How trees are grown.

    A tree sees a share of the `rows` and of the `inputs`, and at most `cuts` + 1 evenly spaced bins
    of each input, from a random offset. That number is halved up to `halvings` times, at random.
    Each input's gain is multiplied by up to 1 + `noise`.
    In an oblivious tree, all nodes of a level have the same split.
    """

    depth: int
    rate: float
    l2: float
    rows: float
    inputs: float
    cuts: int
    halvings: float
    noise: float
    least_rows: int
    is_oblivious: bool


class Binned(NamedTuple):
    """`bins` is (n_rows, n_inputs), and its first `n_train` rows are trained on.

    A split sets one bin apart if the input `is_code`, and otherwise the bins up to one.
    """

    bins: NDArray[np.uint8]
    n_bins: Ints
    is_code: Bools
    n_train: int


class Grown(NamedTuple):
    """One tree. The rows that a split sets apart go to the first child, and the rest to the next.

    `values` is (n_nodes, n_outputs). An inner node has the mean value of its training rows.
    """

    splits: Ints32
    values: Singles


class Room(NamedTuple):
    """Working memory. A row of `grid` has an input, its bins' offset and shift, and its start."""

    histograms: Ints
    gains: Singles
    gain_bits: Ints32
    packed: Ints
    units: Singles
    grid: Ints
    sample: Ints32
    chosen: Ints32
    node_of: Ints32
    counts: Ints32
    slots: Ints32
    sums: Singles
    state: NDArray[np.uint64]
    tree: Grown


def make_room(data: Binned, shape: Shape, n_outputs: int, seed: int) -> Room:
    n_rows, n_inputs = data.bins.shape
    n_chosen, n_nodes = max(1, round(shape.inputs * n_inputs)), 2 ** (shape.depth + 1)
    sizes = np.where(data.is_code, data.n_bins, np.minimum(data.n_bins, shape.cuts + 1))
    n_slots, n_channels = np.sort(sizes)[-n_chosen:].sum() + 1, min(n_outputs, MAX_CHANNELS)
    sample, chosen, node_of = np.empty((3, n_rows + 1), np.int32)
    counts, slots = np.empty((2, n_nodes), np.int32)
    return Room(
        np.empty((n_nodes // 4, n_channels, n_slots), np.int64),
        gains := np.empty(n_slots, np.float32),
        gains.view(np.int32),
        np.empty((n_channels, data.n_train), np.int64),
        np.empty((n_channels, 2), np.float32),
        np.empty((n_chosen + 1, 4), np.int64),
        sample,
        chosen,
        node_of,
        counts,
        slots,
        np.empty((2, max(n_nodes, data.n_train)), np.float32),
        np.array([seed], np.uint64),
        Grown(np.empty((n_nodes, 3), np.int32), np.empty((n_nodes, n_outputs), np.float32)),
    )


@kernel
def grow_tree(
    data: Binned, shape: Shape, gradients: Singles, hessians: Singles, raw: Singles, room: Room
) -> int:
    """Grow `room.tree`, add its values to `raw`, and return its number of nodes.

    `raw` is (n_outputs, n_rows). The gradients point downhill, and cover the training rows.
    """
    _choose_inputs(data, shape, room)
    _pack(gradients, hessians, room)
    n_sample = 0
    for i in range(data.n_train):
        room.sample[n_sample] = i
        n_sample += _uniform(room.state) < shape.rows
    for i in range(len(data.bins)):
        room.node_of[i] = 0
    room.counts[0], room.slots[0], first, stop = n_sample, 0, any_int(0), any_int(1)
    _fill(data, room.sample[:n_sample], first, stop, room)
    for level in range(shape.depth):
        end = _split_level(shape, first, stop, room)
        _descend(data, room)
        if level + 1 < shape.depth:
            _fill_children(data, first, stop, end, n_sample, room)
        first, stop = stop, end
    _set_values(data.n_train, shape, stop, gradients, hessians, raw, room)
    return stop


@inline
def _uniform(state: NDArray[np.uint64]) -> float:
    state[0] = state[0] * _index(6364136223846793005) + _index(1442695040888963407)
    return float(np.int64(state[0] >> _index(40))) / 2**24


@helper
def _choose_inputs(data: Binned, shape: Shape, room: Room) -> None:
    grid, n_inputs, place, slot = room.grid, len(data.n_bins), 0, 0
    for j in range(n_inputs):
        if _uniform(room.state) * (n_inputs - j) < len(grid) - 1 - place:
            shift, cuts = 0, shape.cuts >> int(_uniform(room.state) * shape.halvings)
            while not data.is_code[j] and (data.n_bins[j] - 1) >> shift >= cuts:
                shift += 1
            offset = int(_uniform(room.state) * (1 << shift))
            grid[place, 0], grid[place, 1] = j, offset + (slot << shift)
            grid[place, 2], grid[place, 3] = shift, slot
            slot += ((data.n_bins[j] - 1 + offset) >> shift) + 1
            place += 1
    grid[place, 3] = slot


@reduction
def _pack(gradients: Singles, hessians: Singles, room: Room) -> None:
    n_channels, n_rows = room.packed.shape
    for channel in range(n_channels):
        g, h = gradients[channel], hessians[channel]
        if len(gradients) > n_channels:
            g, h = room.sums[0], room.sums[1]
            for i in range(n_rows):
                g[i], h[i] = 0, 0
            for c in range(len(gradients)):
                factor = _single(3.46 * (_uniform(room.state) - 0.5))
                for i in range(n_rows):
                    g[i] += factor * gradients[c, i]
                    h[i] += factor * factor * hessians[c, i]
        g_total, h_total = _single(1e-9), _single(1e-9)
        for i in range(n_rows):
            g_total += abs(g[i])
            h_total += h[i]
        g_scale, h_scale = _single(2**30) / g_total, _single(2**30) / h_total
        room.units[channel, 0], room.units[channel, 1] = 1 / g_scale, 1 / h_scale
        for i in range(n_rows):
            room.packed[channel, i] = (int(g[i] * g_scale) << 32) + int(h[i] * h_scale)


@helper
def _fill(data: Binned, rows: Ints32, first: int, stop: int, room: Room) -> None:
    """Make some slots' histograms. Ordered inputs are cumulated. The last entry is the total."""
    grid, histograms, bins = room.grid, room.histograms, data.bins
    for channel in range(len(room.packed)):
        for slot in range(first, stop):
            own = histograms[slot, channel]
            for b in range(grid[-1, 3]):
                own[b] = 0
        for row in rows:
            i = _index(row)
            own = histograms[_index(room.slots[_index(room.node_of[i])]), channel]
            value, cells = room.packed[channel, i], bins[i]
            for j in range(len(grid) - 1):
                own[_index((cells[_index(grid[j, 0])] + grid[j, 1]) >> grid[j, 2])] += value
        for slot in range(first, stop):
            own = histograms[slot, channel]
            for j in range(len(grid) - 1):
                if not data.is_code[grid[j, 0]]:
                    total = 0
                    for at in range(_index(grid[j, 3]), _index(grid[j + 1, 3])):
                        total += own[at]
                        own[at] = total
            whole = own[grid[1, 3] - 1]
            if data.is_code[grid[0, 0]]:
                for b in range(grid[1, 3] - 1):
                    whole += own[b]
            own[-1] = whole


@helper
def _fill_children(
    data: Binned, first: int, stop: int, end: int, n_sample: int, room: Room
) -> None:
    """The larger child takes over its parent's histogram, less that of the smaller one."""
    splits, counts, slots = room.tree.splits, room.counts, room.slots
    for node in range(end):
        counts[node] = 0
    for row in room.sample[:n_sample]:
        counts[_index(room.node_of[_index(row)])] += 1
    # So far, there is a slot in use for each leaf.
    first_new, n_new = (stop + 1) // 2, 0
    for node in range(first, stop):
        child = splits[node, FIRST_CHILD]
        if child:
            is_first_larger = 1 if counts[child] > counts[child + 1] else 0
            slots[child + is_first_larger] = first_new + n_new
            slots[child + 1 - is_first_larger] = slots[node]
            n_new += 1
    n_chosen = 0
    for row in room.sample[:n_sample]:
        room.chosen[n_chosen] = row
        n_chosen += slots[_index(room.node_of[_index(row)])] >= first_new
    _fill(data, room.chosen[:n_chosen], first_new, first_new + n_new, room)
    for node in range(first, stop):
        child = splits[node, FIRST_CHILD]
        if child:
            for channel in range(len(room.packed)):
                larger = room.histograms[slots[node], channel]
                smaller = room.histograms[max(slots[child], slots[child + 1]), channel]
                for b in range(room.grid[-1, 3]):
                    larger[b] -= smaller[b]
                larger[-1] -= smaller[-1]


@helper
def _split_level(shape: Shape, first: int, stop: int, room: Room) -> int:
    """Split the nodes from `first` up to `stop`, and return the new number of nodes."""
    splits, grid, gains, end = room.tree.splits, room.grid, room.gains, stop
    bits = room.gain_bits
    step = max(stop - first, 1) if shape.is_oblivious else 1
    for start in range(first, stop, step):
        for b in range(grid[-1, 3]):
            gains[b] = 0
        for node in range(start, start + step):
            if room.counts[node] >= shape.least_rows:
                _add_gains(room.histograms[room.slots[node]], _single(shape.l2), room)
        best, place, slot = 1e-6, -1, 0
        for j in range(len(grid) - 1):
            # Positive floats sort as their bits do, and a maximum of integers is vectorized.
            own, top = bits[grid[j, 3] : grid[j + 1, 3]], 0
            for b in range(len(own)):
                top = max(top, (own[b] << 8) | b)
            at = grid[j, 3] + (top & 255)
            noisy = gains[at] * (1 + shape.noise * _uniform(room.state))
            if noisy > best:
                best, place, slot = noisy, j, at
        for node in range(start, start + step):
            splits[node, INPUT] = splits[node, BIN] = splits[node, FIRST_CHILD] = 0
            if place >= 0 and room.counts[node] >= shape.least_rows:
                splits[node, INPUT], splits[node, FIRST_CHILD] = grid[place, 0], end
                splits[node, BIN] = ((slot + 1) << grid[place, 2]) - 1 - grid[place, 1]
                end += 2
    for node in range(stop, end):
        splits[node, INPUT] = splits[node, BIN] = splits[node, FIRST_CHILD] = 0
    return end


@inline
def _add_gains(histogram: Ints, l2: np.float32, room: Room) -> None:
    gains = room.gains
    for channel in range(len(histogram)):
        own, g_unit, h_unit = histogram[channel], room.units[channel, 0], room.units[channel, 1]
        whole = own[-1]
        before = _worth(whole, g_unit, h_unit, l2)
        for b in range(room.grid[-1, 3]):
            after = _worth(own[b], g_unit, h_unit, l2) + _worth(whole - own[b], g_unit, h_unit, l2)
            gains[b] += after - before


@inline
def _worth(packed: int, g_unit: np.float32, h_unit: np.float32, l2: np.float32) -> np.float32:
    g = _single(np.int32(packed >> 32)) * g_unit
    return g * g / (_single(np.int32(packed & _LOW_32)) * h_unit + l2)


@helper
def _descend(data: Binned, room: Room) -> None:
    splits, node_of = room.tree.splits, room.node_of
    for i in range(len(data.bins)):
        node = _index(node_of[i])
        j, cut, child = _index(splits[node, INPUT]), splits[node, BIN], splits[node, FIRST_CHILD]
        cell = data.bins[i, j]
        side = (cell > cut) | ((cell < cut) & data.is_code[j])
        node_of[i] += (child > 0) * (child + side - node_of[i])


@helper
def _set_values(
    n_train: int,
    shape: Shape,
    n_nodes: int,
    gradients: Singles,
    hessians: Singles,
    raw: Singles,
    room: Room,
) -> None:
    (splits, values), counts, node_of, sums = room.tree, room.counts, room.node_of, room.sums
    for node in range(n_nodes):
        counts[node] = 0
    for i in range(n_train):
        counts[_index(node_of[i])] += 1
    for c in range(len(raw)):
        for node in range(n_nodes):
            sums[0, node] = sums[1, node] = 0
        for i in range(n_train):
            sums[0, _index(node_of[i])] += gradients[c, i]
            sums[1, _index(node_of[i])] += hessians[c, i]
        for node in range(n_nodes - 1, -1, -1):
            value = shape.rate * sums[0, node] / (sums[1, node] + shape.l2)
            child = splits[node, FIRST_CHILD]
            if child:
                counts[node] = counts[child] + counts[child + 1]
                share = counts[child] / max(counts[node], 1)
                value = share * values[child, c] + (1 - share) * values[child + 1, c]
            values[node, c] = sums[0, node] = value
        for i in range(raw.shape[1]):
            raw[c, i] += sums[0, _index(node_of[i])]
