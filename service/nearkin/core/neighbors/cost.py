"""Rough times for a search, in seconds on one core. They decide where and whether it runs."""

from nearkin.core.features.metric import QUADRATIC, Metric


def _is_slow_power(metric: Metric) -> bool:
    return metric.p not in (0, 1, 2, float("inf"))


def rerank_seconds(n_pairs: float, metric: Metric) -> float:
    width, per_coordinate = len(metric.spread), 2e-8 if _is_slow_power(metric) else 1e-9
    per_coordinate += 2e-10 * width if metric.kind == QUADRATIC else 0
    return n_pairs * (3e-8 + width * per_coordinate)


def search_seconds(
    n_queries: int, n_rows: int, metric: Metric, k: int, n_axes: int | None = None
) -> float:
    """With few columns the tree prunes most rows. Reading a cell has a cost even for one query."""
    width = len(metric.spread)
    scanned = min(n_rows, (k + 64) * 2 ** min(width, 40))
    per_cell = 4e-10 if _is_slow_power(metric) else 2e-11 if metric.p == 2 else 6e-11
    scanning = scanned * (n_axes or width) * (n_queries * per_cell + 2e-10)
    return float(scanning + rerank_seconds(4 * n_queries * k, metric))
