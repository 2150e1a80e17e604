"""The Prometheus metrics of one app."""

import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sized
from itertools import accumulate

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from nearkin.core.cache import Cache
from nearkin.operations.context import Lane
from nearkin.store.catalog import Catalog

_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10, 60)


class PrometheusMetrics(Collector):
    """Requests are counted in plain lists, which is safe on the event loop and costs no lock."""

    def __init__(
        self, cache: Cache, catalog: Catalog, admitted: Mapping[Lane, int], jobs: Sized
    ) -> None:
        self._cache, self._catalog, self._admitted, self._jobs = cache, catalog, admitted, jobs
        # By method, route and status: the requests in each bucket, and then their seconds.
        self._series: dict[tuple[str, str, int], list[float]] = defaultdict(
            lambda: [0.0] * (len(_BOUNDS) + 2)
        )
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def count(self, method: str, route: str, status: int, seconds: float) -> None:
        series = self._series[method, route, status]
        series[bisect_left(_BOUNDS, seconds)] += 1
        series[-1] += seconds

    def collect(self) -> Iterator[Metric]:
        labels, edges = ["method", "route", "status"], [*map(str, _BOUNDS), "+Inf"]
        requests = CounterMetricFamily("nearkin_requests", "Requests answered.", labels=labels)
        times = HistogramMetricFamily("nearkin_request_seconds", "Time to answer.", labels=labels)
        for key, (*buckets, seconds) in self._series.items():
            values = list(map(str, key))
            requests.add_metric(values, sum(buckets))
            times.add_metric(values, list(zip(edges, accumulate(buckets), strict=True)), seconds)
        lanes = GaugeMetricFamily("nearkin_admitted", "Work running or waiting.", labels=["lane"])
        for lane, count in {**self._admitted, "job": len(self._jobs)}.items():
            lanes.add_metric([lane], count)
        yield from (requests, times, lanes)
        lag, sharding = time.monotonic() - self._catalog.checked_at, self._catalog.sharding
        threads = sharding.executor.threads if sharding else 0
        for name, meaning, value in (
            ("datasets", "Datasets held.", len(self._catalog.state.datasets)),
            ("store_version", "The latest write that this server has.", self._catalog.state.clock),
            ("store_lag_seconds", "How far this server may be behind the store.", lag),
            ("cluster_threads", "The threads of running workers.", threads),
            ("dataset_bytes", "Memory in datasets.", self._cache.dataset_bytes),
            ("cache_bytes", "Memory in caches.", self._cache.cached_bytes),
            ("budget_bytes", "The memory budget.", self._cache.budget),
        ):
            yield GaugeMetricFamily(f"nearkin_{name}", meaning, value)
