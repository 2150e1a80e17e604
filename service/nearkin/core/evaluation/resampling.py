"""A seeded bootstrap whose cost does not grow with the rows.

Rows are assigned to blocks at random, and whole blocks are resampled. The blocks' sums are as
independent as the rows, so this matches the usual bootstrap. With one row per block it is the same.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.core.arrays import Floats, Ints

N_RESAMPLES = 1000
MAX_BLOCKS = 1024
SEED = 0


@dataclass(frozen=True, eq=False)
class Blocks:
    """`of_row` holds each row's block, from 0 to `count` − 1."""

    of_row: Ints
    count: int

    def sums(self, values: NDArray[Any] | None = None) -> Floats:
        """Return the sum of `values` in each block. Without `values`, return the block sizes."""
        return np.bincount(self.of_row, values, self.count).astype(np.float64)

    def tally(self, kinds: NDArray[Any], n_kinds: int, mask: NDArray[Any] | None = None) -> Floats:
        """Count each block's rows of each kind, as (count, n_kinds). `mask` selects the rows."""
        flat = np.bincount(self.of_row * n_kinds + kinds, mask, self.count * n_kinds)
        return flat.astype(np.float64).reshape(self.count, n_kinds)


def assign_blocks(
    actual: Floats | Ints, outputs: Iterable[NDArray[Any]], max_blocks: int = MAX_BLOCKS
) -> Blocks:
    """Assign rows to random blocks. Only targets and `outputs` matter, and row order does not."""
    rng = np.random.default_rng(SEED)
    # Rows are sorted by a random weighted sum of their outputs. Rounding in one output can then
    # swap only rows that are close in all outputs. The weights are too small to cause overflow.
    mix = np.zeros(len(actual))
    for output in outputs:
        mix += np.multiply(output, rng.uniform(1, 2) * 2.0**-20, dtype=np.float64)
    count = min(len(actual), max_blocks)
    of_row = np.empty(len(actual), np.int64)
    of_row[np.lexsort((mix, actual))] = rng.permutation(len(actual)) % count
    return Blocks(of_row, count)


@lru_cache(maxsize=4)
def draws(n_blocks: int, n_resamples: int = N_RESAMPLES) -> Floats:
    """Return how often each resample draws each block, as (n_resamples, n_blocks). Read-only."""
    picks = np.random.default_rng(SEED + 1).integers(n_blocks, size=(n_resamples, n_blocks))
    picks += np.arange(n_resamples)[:, None] * n_blocks
    counts = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape)
    draw_counts = counts.astype(np.float64)
    draw_counts.flags.writeable = False
    return draw_counts


def weighted_sums(draw_counts: Floats, sums: Floats) -> Floats:
    """Return each resample's total of the blocks' `sums`."""
    # einsum rather than BLAS, whose rounding may depend on its threads.
    return np.asarray(np.einsum("rb,b->r", draw_counts, sums))


def percentile_interval(resampled: Floats, confidence: float) -> Floats:
    """Return the percentile interval of the finite values, or NaN if under half are finite."""
    finite = resampled[np.isfinite(resampled)]
    if 2 * len(finite) < len(resampled):
        return np.full(2, np.nan)
    tail = (1 - confidence) / 2
    return np.array(
        [np.quantile(finite, tail, method="lower"), np.quantile(finite, 1 - tail, method="higher")]
    )
