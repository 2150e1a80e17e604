"""The filter: walk a pack with a chunk of queries, and keep the rows that may be neighbors."""

from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Ints, Ints32, Singles
from nearkin.core.jit import any_int, helper, inline, kernel
from nearkin.core.neighbors.bounds import LIMIT, OFFSET, Prefilter, guess_limit
from nearkin.core.neighbors.cpu import PANEL, TILE
from nearkin.core.neighbors.pack import Pack
from nearkin.core.neighbors.tile import HEIGHTS, lowest_bit, reach_box, sweep_panels
from nearkin.core.neighbors.tree import AFTER, DEPTH, FIRST, MAX_DEPTH, STOP, home_of

# Testing a box costs about as much as scanning this many rows.
_BOX_COST = 24
_SHORT_HEAP = 24


class CandidateBuffer(NamedTuple):
    """What each query has found so far. Every row with a value up to its LIMIT is among them.

    The first axis of each array is the part of the scan, and the second the query. `heap` is a
    max-heap of the k smallest values. `values` and `positions` list `counts` candidates.
    """

    terms: Floats
    heap: Floats
    values: Floats
    positions: Ints32
    counts: Ints


class _Lanes(NamedTuple):
    """The arguments of one `scan` that the loops below it share."""

    start: int
    queries: Singles
    gates: Singles
    ids: Ints
    sums: Singles
    masks: Ints


def new_buffer(terms: Floats, k: int, capacity: int) -> CandidateBuffer:
    shape = terms.shape[:2]
    return CandidateBuffer(
        terms,
        np.full((*shape, k), np.inf),
        np.empty((*shape, capacity)),
        np.empty((*shape, capacity), np.int32),
        np.zeros(shape, np.int64),
    )


@kernel
def scan(
    prefilter: Prefilter,
    pack: Pack,
    start: int,
    placed: Singles,
    sketches: Singles,
    queries: Singles,
    buffer: CandidateBuffer,
    part: int,
) -> int:
    """Scan one of equal parts of `pack`, whose first row is at position `start`.

    `queries` is `placed` in the form that the tier multiplies. Returns how many pairs were summed.
    """
    n_queries = len(placed)
    gates, active = np.empty(n_queries, np.float32), np.empty((MAX_DEPTH, n_queries + 1), np.int64)
    for i in range(n_queries):
        gates[i] = _gate(prefilter, buffer.terms[part, i])
        active[0, i], active[-1, i] = i, home_of(pack.tree, sketches[i])
    active[0, -1] = n_queries
    sums, masks = np.empty((TILE, PANEL), np.float32), np.empty(TILE, np.int64)
    lanes = _Lanes(start, queries, gates, np.empty(TILE, np.int64), sums, masks)
    return _walk(
        prefilter, pack, placed, buffer, part, lanes, active, np.zeros((MAX_DEPTH, 2), np.int64)
    )


@inline
def _gate(prefilter: Prefilter, terms: Floats) -> float:
    return float((terms[LIMIT] - terms[OFFSET]) / prefilter.gain)


@helper
def _walk(
    prefilter: Prefilter,
    pack: Pack,
    placed: Singles,
    buffer: CandidateBuffer,
    part: int,
    lanes: _Lanes,
    active: Ints,
    record: Ints,
) -> int:
    """Visit each leaf with the queries that its box, and those above it, do not rule out.

    `active[depth]` lists the queries that reach that depth, and ends with their number. The last
    row of `active` has each query's own leaf, which comes first, for a low limit from the start.
    """
    nodes, n_queries, n_parts = pack.tree.nodes, len(placed), len(buffer.counts)
    first, stop = len(pack.panels) * part // n_parts, len(pack.panels) * (part + 1) // n_parts
    homes, at_home, coming, pairs = active[-1], any_int(0), any_int(0), 0
    while coming < len(nodes):
        node, count = homes[at_home] if at_home < n_queries else coming, 0
        low, high = max(first, nodes[node, FIRST]), min(stop, nodes[node, STOP])
        if at_home < n_queries:
            while at_home + count < n_queries and homes[at_home + count] == node:
                count += 1
            who = active[0, at_home : at_home + count]
            at_home += count
        else:
            depth = nodes[node, DEPTH]
            if low < high:
                count = _reach(
                    prefilter, pack, node, placed, buffer.terms[part], active, record[depth]
                )
            who = active[depth + 1, :count]
            coming = node + 1 if count else nodes[node, AFTER]
        if count and low < high and nodes[node, AFTER] == node + 1:
            _scan_leaf(prefilter, pack, low, high, who, buffer, part, lanes)
            pairs += count * (high - low) * PANEL
    return pairs


@inline
def _reach(
    prefilter: Prefilter,
    pack: Pack,
    node: int,
    placed: Singles,
    terms: Floats,
    active: Ints,
    record: Ints,
) -> int:
    """List the queries that go on into `node`. `record` is the cost and the gain of box tests."""
    nodes, box, homes = pack.tree.nodes, pack.tree.boxes[node], active[-1]
    above, below = active[nodes[node, DEPTH]], active[nodes[node, DEPTH] + 1]
    done = node if nodes[node, AFTER] == node + 1 else -1
    # Where tests have not paid at this depth, a few go on, in case they start to.
    tests = record[0] < record[1] + 1000 * _BOX_COST or node % 31 == 0
    p, count, ruled_out = np.float32(prefilter.power), 0, 0
    for a in range(above[-1]):
        i = above[a]
        far = (
            tests
            and reach_box(prefilter.step, box, placed[i], prefilter.weights, p) > terms[i, LIMIT]
        )
        below[count] = i
        count += (not far) & (homes[i] != done)
        ruled_out += far
    if tests:
        record[0] += above[-1] * _BOX_COST
        record[1] += ruled_out * (nodes[node, STOP] - nodes[node, FIRST]) * PANEL
    below[-1] = count
    return count


@inline
def _scan_leaf(
    prefilter: Prefilter,
    pack: Pack,
    first: int,
    stop: int,
    who: Ints,
    buffer: CandidateBuffer,
    part: int,
    lanes: _Lanes,
) -> None:
    done, p = any_int(0), np.float32(prefilter.power)
    while done < len(who):
        height = HEIGHTS[prefilter.step] if len(who) - done > 2 else 1
        used = min(height, len(who) - done)
        for t in range(height):
            lanes.ids[t] = who[done + min(t, used - 1)]
        panel = first
        while panel < stop:
            panel = sweep_panels(
                *(prefilter.step, height, pack.panels, pack.norms, panel, stop, lanes.queries),
                *(lanes.ids, lanes.gates, prefilter.weights, p, lanes.sums, lanes.masks),
            )
            for t in range(used if panel < stop else 0):
                if lanes.masks[t]:
                    _collect(prefilter, pack.tree.order, panel, t, buffer, part, lanes)
            panel += 1
        done += used


@inline
def _collect(
    prefilter: Prefilter,
    order: Ints32,
    panel: int,
    t: int,
    buffer: CandidateBuffer,
    part: int,
    lanes: _Lanes,
) -> None:
    """Take in the rows of `panel` that passed the gate of the tile's query `t`."""
    i, mask, sums = lanes.ids[t], lanes.masks[t], lanes.sums[t]
    terms, heap, count = buffer.terms[part, i], buffer.heap[part, i], buffer.counts[part, i]
    values, positions = buffer.values[part, i], buffer.positions[part, i]
    if heap[0] == np.inf and 2 * len(heap) <= PANEL <= len(order) - panel * PANEL:
        _lower_limit(prefilter, terms, prefilter.gain * _above_kth(sums, len(heap)) + terms[OFFSET])
        mask, gate = 0, np.float32(_gate(prefilter, terms))
        for lane in range(PANEL):
            mask |= np.int64(sums[lane] <= gate) << lane
    while mask:
        lane = lowest_bit(mask)
        mask &= mask - 1
        value = prefilter.gain * sums[lane] + terms[OFFSET]
        if value > terms[LIMIT] or panel * PANEL + lane >= len(order):
            continue
        if count == len(values):
            count = _make_room(terms, heap, values, positions)
        values[count], positions[count] = value, lanes.start + order[panel * PANEL + lane]
        count += 1
        _offer(heap, value)
    _lower_limit(prefilter, terms, heap[0])
    buffer.counts[part, i], lanes.gates[i] = count, _gate(prefilter, terms)


@inline
def _lower_limit(prefilter: Prefilter, terms: Floats, kth: float) -> None:
    guess = guess_limit(prefilter, terms, kth)
    terms[LIMIT] = guess if guess < terms[LIMIT] else terms[LIMIT]


@inline
def _above_kth(sums: Singles, k: int) -> float:
    """Return a number that k of a panel's sums do not exceed, and not many more: by bisection."""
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


@inline
def _offer(heap: Floats, value: float) -> None:
    """Let `value` replace the top of the heap, if it is smaller."""
    if len(heap) <= _SHORT_HEAP:
        # A descending array is a heap too, and takes a value in without a branch.
        for j in range(len(heap) - 1):
            kept = value if value < heap[j] else heap[j]
            heap[j] = kept if kept > heap[j + 1] else heap[j + 1]
        heap[-1] = value if value < heap[-1] else heap[-1]
    elif value < heap[0]:
        hole, child = 0, 1
        while child < len(heap):
            child += child + 1 < len(heap) and heap[child + 1] > heap[child]
            if heap[child] <= value:
                break
            heap[hole] = heap[child]
            hole, child = child, 2 * child + 1
        heap[hole] = value


@helper
def _make_room(terms: Floats, heap: Floats, values: Floats, positions: Ints32) -> int:
    """Drop what the limit has passed. If that is too little, keep k rows and lower the limit."""
    k, top, count, below_top = len(heap), heap[0], 0, 0
    for c in range(len(values)):
        values[count], positions[count] = values[c], positions[c]
        below_top += values[c] < top
        count += values[c] <= max(terms[LIMIT], top)
    if count < len(values) - (len(values) - k) // 4:
        return count
    kept, at_top = 0, k - below_top
    for c in range(count):
        if values[c] < top or (values[c] == top and at_top > 0):
            at_top -= values[c] == top
            values[kept], positions[kept] = values[c], positions[c]
            kept += 1
        else:
            terms[LIMIT] = min(terms[LIMIT], np.nextafter(values[c], -np.inf))
    return kept


@kernel
def survivors(buffer: CandidateBuffer) -> tuple[Ints, Ints]:
    """Return the candidates that are left: query i has `positions[offsets[i]:offsets[i + 1]]`."""
    n_parts, n_queries = buffer.counts.shape
    offsets, positions = (
        np.zeros(n_queries + 1, np.int64),
        np.empty(buffer.counts.sum() + 1, np.int64),
    )
    count = 0
    for i in range(n_queries):
        for part in range(n_parts):
            limit = max(buffer.terms[part, i, LIMIT], buffer.heap[part, i, 0])
            for c in range(buffer.counts[part, i]):
                positions[count] = buffer.positions[part, i, c]
                count += buffer.values[part, i, c] <= limit
        offsets[i + 1] = count
    return offsets, positions[:count]
