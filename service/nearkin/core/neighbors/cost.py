"""Rough times for a search, in seconds on one core. They decide where and whether it runs."""

from nearkin.core.features.metric import MetricSpec


def _is_slow_power(metric_spec: MetricSpec) -> bool:
    return metric_spec.p not in (0, 1, 2, float("inf"))


def rerank_seconds(n_pairs: float, width: int, metric_spec: MetricSpec) -> float:
    per_coordinate = 2e-8 if _is_slow_power(metric_spec) else 1e-9
    per_coordinate += 2e-10 * width if metric_spec.family == "mahalanobis" else 0
    return n_pairs * (3e-8 + width * per_coordinate)


def search_seconds(
    n_queries: int, n_rows: int, width: int, metric_spec: MetricSpec, k: int
) -> float:
    """With few columns the tree prunes most rows. Reading a cell has a cost even for one query."""
    scanned = min(n_rows, (k + 64) * 2 ** min(width, 40))
    per_cell = 4e-10 if _is_slow_power(metric_spec) else 2e-11 if metric_spec.p == 2 else 6e-11
    scanning = scanned * width * (n_queries * per_cell + 2e-10)
    return float(scanning + rerank_seconds(4 * n_queries * k, width, metric_spec))


def prepare_seconds(n_rows: int, width: int, metric_spec: MetricSpec) -> float:
    """Estimate the time to copy, fit and pack the training rows."""
    matrix = 1e-10 * width**2 * (n_rows + 10 * width) if metric_spec.family == "mahalanobis" else 0
    return n_rows * (3e-7 + 3e-8 * width) + matrix
