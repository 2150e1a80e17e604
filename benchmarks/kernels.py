"""How near each filter comes to the machine's peak, taken as numpy's float32 matrix product."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.data import draw
from benchmarks.engine import context_with, searcher
from benchmarks.harness import Row, timed, timed_as_served
from nearkin.core.neighbors.simd import steps
from nearkin.core.neighbors.simd.cpu import BYTE_PRODUCT

# The step, p, and the vector instructions for one register of coordinate pairs.
_FILTERS = {
    "8-bit dot product": (steps.BYTES, 2, 0.25 if BYTE_PRODUCT == "vnni" else 0.625),
    "float32 dot product": (steps.DOT, 2, 1),
    "Squared differences": (steps.SQUARE, 2, 2),
    "L1": (steps.ABS, 1, 3),
    "L∞": (steps.MAX, "inf", 3),
    "Hamming": (steps.DIFFER, 0, 2),
    "Other powers": (steps.POWER, 3, 23),
}


def peak() -> Iterator[Row]:
    """A whole search, on data that the tree cannot prune."""
    square = np.ones((2048, 2048), np.float32)
    best = 2048**3 / min(timed(partial(np.matmul, square, square))[0] for _ in range(5))
    for name, (step, p, instructions) in _FILTERS.items():
        kind = "four levels" if step == steps.DIFFER else "one normal"
        rows, queries = draw(kind, 100_000, 128, 96 if step == steps.POWER else 960)
        run = searcher(context_with(train=rows), 10, step, metric={"type": "minkowski", "p": p})
        seconds = min(timed_as_served(partial(run, queries))[0] for _ in range(4))
        rate = rows.size * len(queries) / seconds
        shown = [f"{pairs / 1e9:.3g} G pairs/s" for pairs in (rate, best / instructions)]
        against = f"the matrix product ÷ {instructions:g}"
        yield Row(
            f"{name}, 100,000 × 128", shown[0], against, shown[1], rate * instructions / best, None
        )
