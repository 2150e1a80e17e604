"""Statistics of number columns. They can be merged, so an append reads only the new rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.jit import kernel
from nearkin.core.table.precision import Numbers, for_kernels, parts_of


@dataclass(frozen=True, eq=False)
class Summary:
    """Statistics of each coordinate, ignoring missing cells. They are 0 if all cells are missing.

    The mean is stored relative to `low`, which keeps it accurate for values far from zero.
    """

    count: Ints
    low: Floats
    high: Floats
    mean_above_low: Floats
    deviation: Floats

    @property
    def mean(self) -> Floats:
        return self.low + self.mean_above_low


def summarize(numbers: Numbers) -> Summary:
    # Each part stays in the CPU cache during the kernel's three passes.
    return merge_summaries([Summary(*_moments(for_kernels(part))) for part in parts_of(numbers)])


def side_by_side(parts: Sequence[Summary]) -> Summary:
    """Return the summary of the columns of all `parts`, which describe the same rows."""
    return Summary(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def merge_summaries(parts: Sequence[Summary]) -> Summary:
    if len(parts) == 1:
        return parts[0]
    counts, lows, highs, rises, deviations = (
        np.array([getattr(part, name) for part in parts])
        for name in ("count", "low", "high", "mean_above_low", "deviation")
    )
    count = counts.sum(axis=0)
    low = np.where(count > 0, lows.min(axis=0, where=counts > 0, initial=np.inf), 0)
    high = np.where(count > 0, highs.max(axis=0, where=counts > 0, initial=-np.inf), 0)
    shares = counts / np.maximum(count, 1)
    # Dividing by the range keeps the squares from overflowing or underflowing.
    unit = np.where(high > low, high - low, 1)
    rises = np.where(counts > 0, lows - low + rises, 0) / unit
    mean_above_low = (shares * rises).sum(axis=0)
    variance = (shares * ((deviations / unit) ** 2 + (rises - mean_above_low) ** 2)).sum(axis=0)
    return Summary(count, low, high, mean_above_low * unit, np.sqrt(variance) * unit)


@kernel
def _moments(numbers: Floats) -> tuple[Ints, Floats, Floats, Floats, Floats]:
    n_rows, width = numbers.shape
    count = np.zeros(width, np.int64)
    low, high = np.full(width, np.inf), np.full(width, -np.inf)
    for i in range(n_rows):
        for j in range(width):
            x = numbers[i, j]
            count[j] += x == x
            low[j] = x if x < low[j] else low[j]
            high[j] = x if x > high[j] else high[j]
    shrink, mean_above_low, deviation = np.zeros(width), np.zeros(width), np.zeros(width)
    for j in range(width):
        if count[j] == 0:
            low[j] = high[j] = 0.0
        # A power of two, so that rescaling is exact.
        shrink[j] = math.ldexp(1.0, -max(math.frexp(high[j] - low[j])[1], -1000))
    for i in range(n_rows):
        for j in range(width):
            x = (numbers[i, j] - low[j]) * shrink[j]
            mean_above_low[j] += x if x == x else 0.0
    for j in range(width):
        mean_above_low[j] /= max(count[j], 1)
    for i in range(n_rows):
        for j in range(width):
            x = (numbers[i, j] - low[j]) * shrink[j] - mean_above_low[j]
            deviation[j] += x * x if x == x else 0.0
    for j in range(width):
        mean_above_low[j] /= shrink[j]
        deviation[j] = math.sqrt(deviation[j] / max(count[j], 1)) / shrink[j]
    return count, low, high, mean_above_low, deviation
