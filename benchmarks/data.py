"""Seeded rows and queries."""

from collections.abc import Callable

import numpy as np

from nearkin.core.arrays import Floats

N_CLUSTERS = 100


def _clusters(random: np.random.Generator, n: int, width: int) -> Floats:
    """Unit normals around centres that are themselves normal, with σ = 3."""
    centres = 3 * random.standard_normal((N_CLUSTERS, width))
    return random.standard_normal((n, width)) + centres[random.integers(N_CLUSTERS, size=n)]


def _outliers(random: np.random.Generator, n: int, width: int) -> Floats:
    """Clusters in which one row in 1,000 has one cell that is 1,000 times too large."""
    rows = _clusters(random, n, width)
    rows[random.integers(n, size=n // 1000), random.integers(width, size=n // 1000)] *= 1000
    return rows


KINDS: dict[str, Callable[[np.random.Generator, int, int], Floats]] = {
    "clusters": _clusters,
    "sorted clusters": _clusters,
    "outliers": _outliers,
    "one normal": lambda random, n, width: random.standard_normal((n, width)),
    "log-normal": lambda random, n, width: random.lognormal(size=(n, width)),
    "four levels": lambda random, n, width: random.integers(4, size=(n, width)).astype(float),
}


def draw(kind: str, n_rows: int, width: int, n_queries: int) -> tuple[Floats, Floats]:
    both = KINDS[kind](np.random.default_rng(0), n_rows + n_queries, width)
    rows = both[:n_rows]
    if kind == "sorted clusters":
        rows = rows[np.argsort(rows[:, 0])]
    return rows, both[n_rows:]


def labels(rows: Floats) -> np.typing.NDArray[np.int64]:
    """Two classes that the rows tell apart, imperfectly."""
    noise = np.random.default_rng(1).standard_normal(len(rows))
    return (rows[:, 0] + noise > np.median(rows[:, 0])).astype(np.int64)
