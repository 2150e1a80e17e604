"""The prefilter's scan: walk a pack's tree with a chunk of queries, and collect candidates."""

from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Ints, Singles
from nearkin.core.jit import any_int, helper, inline, kernel
from nearkin.core.neighbors.prefilter.bounds import LIMIT, OFFSET, Prefilter, cutoff_of, guess_limit
from nearkin.core.neighbors.prefilter.candidates import CandidateBuffer, heap_push, make_room
from nearkin.core.neighbors.prefilter.frame import Placed
from nearkin.core.neighbors.prefilter.pack import WHOLE_PANEL, Pack
from nearkin.core.neighbors.prefilter.quantized import Quantized, prefetch_row, squared_distances
from nearkin.core.neighbors.prefilter.tree import AFTER, DEPTH, FIRST, MAX_DEPTH, STOP, leaf_of
from nearkin.core.neighbors.simd.cpu import PANEL, TILE
from nearkin.core.neighbors.simd.lanes import add_penalties, lanes_within
from nearkin.core.neighbors.simd.steps import AXES, BYTES, GREATEST_POWER, MAX
from nearkin.core.neighbors.simd.tile import HEIGHTS, box_distance, lowest_bit, sweep_panels

# Testing a box costs about as much as scanning this many rows.
_BOX_COST = 24


class _ScanState(NamedTuple):
    """Shared by the loops of one `scan`. A query's cutoff is its LIMIT, converted to a raw sum."""

    start: int
    step: int
    queries: Singles
    quantized: Quantized
    codes: Singles
    ranges: Singles
    cutoffs: Singles
    ids: Ints
    sums: Singles
    masks: Ints
    n_measured: Ints


@kernel
def scan(
    prefilter: Prefilter,
    pack: Pack,
    start: int,
    placed: Placed,
    queries: Singles,
    ranges: Singles,
    buffer: CandidateBuffer,
    part: int,
) -> tuple[int, int]:
    """Scan one part of `pack`. Return how many pairs it compared, and how many AXES then measured.

    The pack's first row is at position `start`. `queries` comes from `start_terms`. `ranges` is
    what `RowFilter.ranges` gives for `pack.ranks`. `buffer` decides the number of equal parts.
    """
    coords, _, sketches, codes, quantized = placed
    n_queries = len(coords)
    cutoffs, active = (
        np.empty(n_queries, np.float32),
        np.empty((MAX_DEPTH, n_queries + 1), np.int64),
    )
    for i in range(n_queries):
        cutoffs[i] = cutoff_of(prefilter, buffer.terms[part, i])
        active[0, i], active[-1, i] = i, leaf_of(pack.tree, sketches[i])
    active[0, -1] = n_queries
    sums, masks = np.empty((TILE, PANEL), np.float32), np.empty(TILE, np.int64)
    step, ids = BYTES if prefilter.step == AXES else prefilter.step, np.empty(TILE, np.int64)
    n_measured, box_stats = np.zeros(1, np.int64), np.zeros((MAX_DEPTH, 2), np.int64)
    state = _ScanState(
        start, step, queries, quantized, codes, ranges, cutoffs, ids, sums, masks, n_measured
    )
    return _walk(prefilter, pack, coords, buffer, part, state, active, box_stats), n_measured[0]


@helper
def _walk(
    prefilter: Prefilter,
    pack: Pack,
    coords: Singles,
    buffer: CandidateBuffer,
    part: int,
    state: _ScanState,
    active: Ints,
    box_stats: Ints,
) -> int:
    """Scan each leaf with the queries that no bounding box on the way to it has ruled out.

    `active[depth]` lists the queries that reach that depth, and its last item is their number.
    `active[-1]` holds each query's own leaf. That leaf is scanned first, to lower the limit early.
    """
    nodes, n_queries, n_parts = pack.tree.nodes, len(coords), len(buffer.counts)
    first, stop = len(pack.panels) * part // n_parts, len(pack.panels) * (part + 1) // n_parts
    own_leaves, n_started, next_node, pairs = active[-1], any_int(0), any_int(0), 0
    while next_node < len(nodes):
        node, count = own_leaves[n_started] if n_started < n_queries else next_node, 0
        low, high = max(first, nodes[node, FIRST]), min(stop, nodes[node, STOP])
        if n_started < n_queries:
            while n_started + count < n_queries and own_leaves[n_started + count] == node:
                count += 1
            ids = active[0, n_started : n_started + count]
            n_started += count
        else:
            depth = nodes[node, DEPTH]
            if low < high:
                count = _prune(
                    prefilter,
                    pack,
                    node,
                    coords,
                    buffer.terms[part],
                    state,
                    active,
                    box_stats[depth],
                )
            ids = active[depth + 1, :count]
            next_node = node + 1 if count else nodes[node, AFTER]
        if count and low < high and nodes[node, AFTER] == node + 1:
            _scan_leaf(prefilter, pack, low, high, ids, buffer, part, state)
            pairs += count * (high - low) * PANEL
    return pairs


@inline
def _prune(
    prefilter: Prefilter,
    pack: Pack,
    node: int,
    coords: Singles,
    terms: Floats,
    state: _ScanState,
    active: Ints,
    box_stats: Ints,
) -> int:
    """List the queries that enter `node`. `box_stats` sums the cost and saving of box tests."""
    nodes, box, own_leaves = pack.tree.nodes, pack.tree.boxes[node], active[-1]
    above, below = active[nodes[node, DEPTH]], active[nodes[node, DEPTH] + 1]
    done = node if nodes[node, AFTER] == node + 1 else -1
    # If box tests have cost more than they saved at this depth, run only a few, to notice a change.
    tests = box_stats[0] < box_stats[1] + 1000 * _BOX_COST or node % 31 == 0
    p, count, ruled_out = np.float32(prefilter.power), 0, 0
    for a in range(above[-1]):
        i = above[a]
        far = state.ranges.shape[1] > 0 and _is_out_of_range(
            pack.ranks.boxes[node], state.ranges[i]
        )
        if tests and not far:
            gap = float(box_distance(state.step, box, coords[i], prefilter.weights, p))
            if len(prefilter.penalties):
                gap = _with_penalties(prefilter, gap, pack.codes.boxes[node], state.codes[i])
            far = gap > terms[i, LIMIT]
        below[count] = i
        count += (not far) & (own_leaves[i] != done)
        ruled_out += far
    if tests:
        box_stats[0] += above[-1] * _BOX_COST
        box_stats[1] += ruled_out * (nodes[node, STOP] - nodes[node, FIRST]) * PANEL
    below[-1] = count
    return count


@inline
def _is_out_of_range(box: Singles, ranges: Singles) -> bool:
    found = False
    for c in range(len(ranges)):
        is_empty = max(ranges[c, 0], box[0, c]) > min(ranges[c, 1], box[1, c])
        found |= is_empty & (ranges[c, 2] == 0)
    return found


@inline
def _with_penalties(prefilter: Prefilter, gap: float, box: Singles, codes: Singles) -> float:
    """Add to a box's value the penalty of each category whose range lacks the query's code."""
    total, by_largest = 0.0, prefilter.step == MAX
    for c in range(len(prefilter.penalties)):
        penalty = prefilter.penalties[c] * ((codes[c] < box[0, c]) | (codes[c] > box[1, c]))
        total = max(total, penalty) if by_largest else total + penalty
    return max(gap, total) if by_largest else gap + total * box[0, -1] * codes[-1]


@inline
def _scan_leaf(
    prefilter: Prefilter,
    pack: Pack,
    first: int,
    stop: int,
    ids: Ints,
    buffer: CandidateBuffer,
    part: int,
    state: _ScanState,
) -> None:
    done, p = any_int(0), np.float32(prefilter.power)
    while done < len(ids):
        height = HEIGHTS[state.step] if len(ids) - done > 2 else 1
        used = min(height, len(ids) - done)
        for t in range(height):
            state.ids[t] = ids[done + min(t, used - 1)]
        panel = first
        while panel < stop:
            panel = sweep_panels(
                *(state.step, height, pack.panels, pack.norms, panel, stop, state.queries),
                *(state.ids, state.cutoffs, prefilter.weights, p, state.sums, state.masks),
            )
            for t in range(used if panel < stop else 0):
                if state.masks[t] and _narrow(prefilter, pack, panel, t, state):
                    _collect(prefilter, pack, panel, t, buffer, part, state)
            panel += 1
        done += used


@inline
def _narrow(prefilter: Prefilter, pack: Pack, panel: int, t: int, state: _ScanState) -> bool:
    """Apply the filter and the categories to the rows that passed for the tile's query `t`.

    Return whether any row is left. Most panels never get here, so the tile does without this work.
    """
    i, mask = state.ids[t], state.masks[t] & pack.masks[panel]
    for c in range(state.ranges.shape[1]):
        low, high = state.ranges[i, c, 0], state.ranges[i, c, 1]
        within = lanes_within(pack.ranks.panels[panel, c], low, high)
        mask &= ~within if state.ranges[i, c, 2] else within
    if mask and len(prefilter.penalties):
        factor = np.float32(min(state.codes[i, -1] / prefilter.gain, 2.0**GREATEST_POWER))
        mask &= add_penalties(
            *(state.sums[t], pack.codes.panels[panel], state.codes[i], prefilter.penalties),
            *(factor, prefilter.step == MAX, state.cutoffs[i]),
        )
    state.masks[t] = mask
    return bool(mask)


@inline
def _collect(
    prefilter: Prefilter,
    pack: Pack,
    panel: int,
    t: int,
    buffer: CandidateBuffer,
    part: int,
    state: _ScanState,
) -> None:
    """Add the rows of `panel` that passed the cutoff of the tile's query `t` to its candidates."""
    i, mask, sums = state.ids[t], state.masks[t], state.sums[t]
    terms, heap, count = buffer.terms[part, i], buffer.heap[part, i], buffer.counts[part, i]
    values, positions = buffer.values[part, i], buffer.positions[part, i]
    order, is_reduced = pack.tree.order[panel * PANEL :], prefilter.step == AXES
    if heap[0] == np.inf and 2 * len(heap) <= PANEL and mask == WHOLE_PANEL and not is_reduced:
        _lower_limit(prefilter, terms, prefilter.gain * _above_kth(sums, len(heap)) + terms[OFFSET])
        mask = lanes_within(sums, np.float32(-np.inf), np.float32(cutoff_of(prefilter, terms)))
    while mask:
        lane = lowest_bit(mask)
        mask &= mask - 1
        value = likely = prefilter.gain * sums[lane] + terms[OFFSET]
        if is_reduced:
            if mask:
                prefetch_row(pack.rows, order[lowest_bit(mask)])
            value, likely = squared_distances(pack.rows, order[lane], state.quantized, i)
            penalty = _penalty(prefilter, pack, panel, lane, state.codes, i)
            value, likely = value + penalty, likely + penalty
            state.n_measured[0] += 1
        if value > terms[LIMIT]:
            continue
        if count == len(values):
            count = make_room(terms, heap, values, positions)
        values[count], positions[count] = value, state.start + order[lane]
        count += 1
        heap_push(heap, likely)
    _lower_limit(prefilter, terms, heap[0])
    buffer.counts[part, i], state.cutoffs[i] = count, cutoff_of(prefilter, terms)


@inline
def _penalty(
    prefilter: Prefilter, pack: Pack, panel: int, lane: int, codes: Singles, i: int
) -> float:
    """Return what the categories add to the squared distance from query i to one row."""
    total, own = 0.0, pack.codes.panels
    for c in range(len(prefilter.penalties)):
        total += prefilter.penalties[c] * (own[panel, c, lane] != codes[i, c])
    return total * own[panel, -1, lane] * codes[i, -1] if total else 0.0


@inline
def _lower_limit(prefilter: Prefilter, terms: Floats, kth: float) -> None:
    guess = guess_limit(prefilter, terms, kth)
    terms[LIMIT] = guess if guess < terms[LIMIT] else terms[LIMIT]


@inline
def _above_kth(sums: Singles, k: int) -> float:
    """Return an upper bound on the k-th smallest of a panel's sums, tightened by bisection."""
    low = high = sums[0]
    for lane in range(PANEL):
        low = sums[lane] if sums[lane] < low else low
        high = sums[lane] if sums[lane] > high else high
    for _ in range(6):
        middle, count = np.float32(0.5) * (low + high), np.int32(0)
        for lane in range(PANEL):
            count = np.int32(count + (sums[lane] <= middle))
        low, high = (low, middle) if count >= k else (middle, high)
    return float(high)
