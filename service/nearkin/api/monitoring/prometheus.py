"""The Prometheus metrics of one app, or of all the workers of `nearkin serve`."""

import asyncio
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from functools import lru_cache, partial

import psutil
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead

from nearkin.core.cache import Cache
from nearkin.operations.context import Lane
from nearkin.store.catalog import Catalog

_LABELS = ("method", "route", "status")
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10, 60)
_SHARE_SECONDS = 1


def shared_folder() -> str | None:
    """Return the folder in which several workers keep their metrics, as files."""
    return os.environ.get("PROMETHEUS_MULTIPROC_DIR")


class PrometheusMetrics:
    """Counters and histograms add up over the workers. Gauges have a series for each `pid`."""

    def __init__(
        self, cache: Cache, catalog: Catalog, admitted: Mapping[Lane, int], jobs: Sized
    ) -> None:
        self._folder = shared_folder()
        self._registry = CollectorRegistry()
        self._requests = self._counter("requests", "Requests answered.", _LABELS)
        self._seconds = self._histogram("request_seconds", "Time to answer.", _LABELS, _BUCKETS)
        lanes = self._gauge("admitted", "Work running or waiting.", ["lane"])
        self._readings: list[tuple[Gauge, Callable[[], float]]] = [
            (lanes.labels("job"), lambda: len(jobs)),
            *((lanes.labels(lane), partial(admitted.__getitem__, lane)) for lane in admitted),
        ]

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
            ("uncounted_bytes", "Memory beyond the estimates.", lambda: cache.uncounted_bytes),
            ("budget_bytes", "The memory budget.", lambda: cache.budget),
        ):
            self._readings.append((self._gauge(name, meaning), read))
        ProcessCollector(registry=self._registry)

    def _counter(self, name: str, meaning: str, labels: Sequence[str]) -> Callable[..., Counter]:
        """Return a function from label values to their series.

        It is cached, because `labels` converts its arguments and takes a lock on every call.
        """
        return lru_cache(None)(
            Counter(f"nearkin_{name}", meaning, labels, registry=self._registry).labels
        )

    def _histogram(
        self, name: str, meaning: str, labels: Sequence[str], buckets: Sequence[float]
    ) -> Callable[..., Histogram]:
        made = Histogram(
            f"nearkin_{name}", meaning, labels, registry=self._registry, buckets=buckets
        )
        return lru_cache(None)(made.labels)

    def _gauge(self, name: str, meaning: str, labels: Sequence[str] = ()) -> Gauge:
        return Gauge(
            f"nearkin_{name}", meaning, labels, registry=self._registry, multiprocess_mode="liveall"
        )

    def _update_gauges(self) -> None:
        for gauge, read in self._readings:
            gauge.set(read())

    async def share_gauges(self) -> None:
        """Keep this worker's gauges fresh for the scrapes that other workers answer."""
        while self._folder:
            self._update_gauges()
            await asyncio.sleep(_SHARE_SECONDS)

    def count(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests(method, route, status).inc()
        self._seconds(method, route, status).observe(seconds)

    def collect(self) -> Iterator[Metric]:
        """Omit the `_created` series. The library's switch for that affects the whole process."""
        self._update_gauges()
        for metric in _of_all_workers(self._folder) if self._folder else self._registry.collect():
            metric.samples = [s for s in metric.samples if not s.name.endswith("_created")]
            yield metric


def _of_all_workers(folder: str) -> Iterator[Metric]:
    """A worker that has died keeps its part of the counters, and loses its gauges."""
    metrics = list(MultiProcessCollector(CollectorRegistry(), folder).collect())  # type: ignore[no-untyped-call]
    pids = {s.labels["pid"] for metric in metrics for s in metric.samples if "pid" in s.labels}
    dead = {pid for pid in pids if not psutil.pid_exists(int(pid))}
    for pid in dead:
        mark_process_dead(pid, folder)  # type: ignore[no-untyped-call]
    for metric in metrics:
        metric.samples = [s for s in metric.samples if s.labels.get("pid") not in dead]
    of_processes: dict[str, Metric] = {}
    for pid in sorted(pids - dead):
        for metric in ProcessCollector(pid=partial(str, pid), registry=None).collect():
            merged = Metric(metric.name, metric.documentation, metric.type)
            for sample in metric.samples:
                of_processes.setdefault(metric.name, merged).add_sample(
                    sample.name, {"pid": pid}, sample.value
                )
    yield from (*of_processes.values(), *metrics)
