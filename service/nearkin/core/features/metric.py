"""The three forms of distance that the search computes. Every metric is fitted to one of them."""

from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Ints

MINKOWSKI, COSINE, QUADRATIC = range(3)
EPSILON = float(np.finfo(np.float64).eps)


class Metric(NamedTuple):
    """A fitted metric, in the form that kernels take. With t = (x − z) / spread × factor:

    MINKOWSKI  (Σ weights·|t|ᵖ)^(1/p). For p = 1, 2 and infinity the weights are in `factor`.
    QUADRATIC  ‖matrix · t‖, or 0 if that is at most noise·‖t‖.
    COSINE     1 − cos between (x − center) / spread and the same for z.

    An ignored coordinate has an infinite `spread`. A coordinate in `coded` holds a category's code,
    and counts as its one-hot vector would: two unequal codes differ by 1 in two coordinates.
    """

    kind: int
    p: float
    center: Floats
    spread: Floats
    factor: Floats
    weights: Floats
    matrix: Floats
    noise: float
    coded: Ints


def product_error(metric: Metric) -> float:
    """Return a bound on the rounding error of ‖matrix · t‖, relative to ‖t‖."""
    return float((metric.matrix.shape[1] + 4) * EPSILON * np.linalg.norm(metric.matrix))
