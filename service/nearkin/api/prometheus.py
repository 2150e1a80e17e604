"""The Prometheus metrics of one app."""

import time
from collections.abc import Iterator, Mapping, Sized
from functools import lru_cache, partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector

from nearkin.core.cache import Cache
from nearkin.operations.context import Lane
from nearkin.store.catalog import Catalog

_LABELS = ("method", "route", "status")
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10, 60)


class PrometheusMetrics:
    def __init__(
        self, cache: Cache, catalog: Catalog, admitted: Mapping[Lane, int], jobs: Sized
    ) -> None:
        registry = self._registry = CollectorRegistry()
        requests = Counter("nearkin_requests", "Requests answered.", _LABELS, registry=registry)
        seconds = Histogram(
            "nearkin_request_seconds",
            "Time to answer.",
            _LABELS,
            registry=registry,
            buckets=_BUCKETS,
        )
        # `labels` converts its arguments and takes a lock, which every request would repeat.
        self._requests = lru_cache(None)(requests.labels)
        self._seconds = lru_cache(None)(seconds.labels)
        lanes = Gauge("nearkin_admitted", "Work running or waiting.", ["lane"], registry=registry)
        for lane in admitted:
            lanes.labels(lane).set_function(partial(admitted.__getitem__, lane))
        lanes.labels("job").set_function(lambda: len(jobs))

        def lag() -> float:
            return time.monotonic() - catalog.checked_at

        def threads() -> int:
            return catalog.sharding.executor.threads if catalog.sharding else 0

        for name, meaning, read in (
            ("datasets", "Datasets held.", lambda: len(catalog.state.datasets)),
            ("store_version", "The latest write this server has.", lambda: catalog.state.clock),
            ("store_lag_seconds", "How far this server may be behind the store.", lag),
            ("cluster_threads", "The threads of running workers.", threads),
            ("dataset_bytes", "Memory in datasets.", lambda: cache.dataset_bytes),
            ("cache_bytes", "Memory in caches.", lambda: cache.cached_bytes),
            ("budget_bytes", "The memory budget.", lambda: cache.budget),
        ):
            Gauge(f"nearkin_{name}", meaning, registry=registry).set_function(read)
        ProcessCollector(registry=registry)

    def count(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests(method, route, status).inc()
        self._seconds(method, route, status).observe(seconds)

    def collect(self) -> Iterator[Metric]:
        """Omit the `_created` series. The library's switch for that affects the whole process."""
        for metric in self._registry.collect():
            metric.samples = [s for s in metric.samples if not s.name.endswith("_created")]
            for labels in (s.labels for s in metric.samples if "le" in s.labels):
                labels["le"] = labels["le"].removesuffix(".0")  # Dashboards match le="1" as text.
            yield metric
