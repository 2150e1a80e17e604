"""The rows that a prefilter has kept for each query, and the k smallest values among them."""

from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Ints, Ints32
from nearkin.core.jit import helper, inline, kernel
from nearkin.core.neighbors.prefilter.bounds import LIMIT

_SHORT_HEAP = 24


class CandidateBuffer(NamedTuple):
    """Each query's candidates so far. They include every scanned row with a value up to its LIMIT.

    Each array is indexed [part of the scan, query, ...]. `heap` is a max-heap of the k smallest
    values. The first `counts` items of `values` and `positions` are the candidates.
    """

    terms: Floats
    heap: Floats
    values: Floats
    positions: Ints32
    counts: Ints


def new_buffer(terms: Floats, k: int, capacity: int) -> CandidateBuffer:
    shape = terms.shape[:2]
    return CandidateBuffer(
        terms,
        np.full((*shape, k), np.inf),
        np.empty((*shape, capacity)),
        np.empty((*shape, capacity), np.int32),
        np.zeros(shape, np.int64),
    )


@inline
def heap_push(heap: Floats, value: float) -> None:
    """Let `value` replace the top of the heap, if it is smaller."""
    if len(heap) <= _SHORT_HEAP:
        # A descending array is also a max-heap, and a value can be inserted without branching.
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
def make_room(terms: Floats, heap: Floats, values: Floats, positions: Ints32) -> int:
    """Drop candidates above the limit. If that frees too little, keep k and lower the limit."""
    k, top, count, below_top = len(heap), heap[0], 0, 0
    for c in range(len(values)):
        values[count], positions[count] = values[c], positions[c]
        below_top += values[c] < top
        count += values[c] <= max(terms[LIMIT], top)
    if count < len(values) - (len(values) - k) // 4:
        return count
    # Under AXES the heap has upper bounds, so more than k values can be below its top.
    kept, at_top = 0, k - below_top
    for c in range(count):
        if kept < k and (values[c] < top or (values[c] == top and at_top > 0)):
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
    offsets = np.zeros(n_queries + 1, np.int64)
    positions = np.empty(buffer.counts.sum() + 1, np.int64)
    count = 0
    for i in range(n_queries):
        for part in range(n_parts):
            limit = max(buffer.terms[part, i, LIMIT], buffer.heap[part, i, 0])
            for c in range(buffer.counts[part, i]):
                positions[count] = buffer.positions[part, i, c]
                count += buffer.values[part, i, c] <= limit
        offsets[i + 1] = count
    return offsets, positions[:count]
