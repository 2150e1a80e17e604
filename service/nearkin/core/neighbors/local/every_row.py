"""A search that measures every row. It serves small tables while the scan is being compiled.

Its distances come from the same kernel as any search's, so its answers are the same to the bit.
"""

import threading

import numpy as np

from nearkin.core.arrays import Floats, Singles
from nearkin.core.neighbors.exact import rerank
from nearkin.core.neighbors.local.rows import IndexedRows
from nearkin.core.neighbors.result import Visit, rank
from nearkin.core.work import Work

scan_is_compiling = threading.Event()

# Sorting a distance costs as much as this many coordinates. The limit takes a few seconds.
_SORTING_CELLS, _MOST_CELLS = 100, 2**31
_PAIRS_AT_ONCE, _BYTES_PER_PAIR = 2**16, 80


def is_quicker_than_waiting(index: IndexedRows, n_queries: int) -> bool:
    if not scan_is_compiling.is_set():
        return False
    per_pair = _SORTING_CELLS + index.encoding.width * len(index.metric.matrix)
    return n_queries * index.n_rows * per_pair <= _MOST_CELLS


def search_every_row(
    index: IndexedRows,
    points: list[Floats | Singles],
    queries: Floats,
    k: int,
    work: Work,
    visit: Visit,
) -> None:
    size = max(1, _PAIRS_AT_ONCE // index.n_rows)

    def run(first: int) -> None:
        own = np.arange(first, min(first + size, len(queries)))
        offsets = np.arange(len(own) + 1) * index.n_rows
        positions = np.tile(np.arange(index.n_rows), len(own))
        distances = np.empty(len(positions))
        for part, start in zip(points, index.starts, strict=False):
            rerank(index.metric, part, start, queries[own], offsets, positions, distances)
        bounds, everyone = rank(offsets, distances, positions, k), np.ones(len(own), np.bool_)
        visit(own, index.neighbors(offsets, distances, positions, bounds, everyone, k))

    n_bytes = _BYTES_PER_PAIR * index.n_rows * min(len(queries), size * work.threads)
    with index.cache.reserve(n_bytes, f"Searching {index.n_rows:,} rows"):
        work.map(run, range(0, len(queries), size))
