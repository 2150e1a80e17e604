"""The state of one app, and the thread pools (lanes) that keep its event loop free."""

import asyncio
import gc
import logging
import subprocess
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from fastapi import Request

from nearkin.api.monitoring.drift import DriftMetrics
from nearkin.api.monitoring.prometheus import PrometheusMetrics, shared_folder
from nearkin.api.state.allocator import Allocator
from nearkin.api.state.job_runner import JobRunner
from nearkin.api.state.keeper import Keeper
from nearkin.api.state.keys import KeyRing
from nearkin.api.state.sharing import SharedBatches
from nearkin.core.blas import one_blas_thread
from nearkin.core.budget import REMEDY, Ledger
from nearkin.core.cache import Cache
from nearkin.core.neighbors.local.every_row import scan_is_compiling
from nearkin.core.table.edits import SEGMENT_BYTES, Layout
from nearkin.core.work import CancelToken, Work, working_as
from nearkin.errors import (
    CancelledError,
    NotReadyError,
    OverloadedError,
    ServiceError,
    ShardUnavailableError,
)
from nearkin.operations.caller import Access, Caller, accessing, own_access
from nearkin.operations.context import Context, HandOff, Lane
from nearkin.operations.datasets.samples import add_samples
from nearkin.operations.warm_up import warm_up
from nearkin.settings import Settings
from nearkin.store.catalog import Catalog
from nearkin.store.database import Database
from nearkin.store.jobs import JobStore
from nearkin.store.leases import Leases
from nearkin.store.records import Retention, Sharding

if TYPE_CHECKING:
    from nearkin.cluster.executor import Cluster

T = TypeVar("T")

# Each kind of work has its own threads and queue, so that overloading one does not block the rest.
_LANE_THREADS: dict[Lane, int] = {"quick": 8, "shards": 64, "write": 2, "long": 4}
_KEYS_SECONDS, _CLUSTER_CHECK_SECONDS, _PRELOAD_SECONDS = 0.5, 0.5, 2
_FREE_SECONDS, _DRIFT_SECONDS, _EXPIRE_SECONDS, _LEASE_SECONDS = 0.5, 1, 60, 5
# Readiness waits this long for the stored models. Those that are left follow in the background.
_MODELS_SECONDS = 15
_SHARDED_REMEDY = "use less data, lower NEARKIN_SHARD_ROWS or raise NEARKIN_MEMORY_BUDGET"

_log = logging.getLogger("nearkin")


class Runner:
    """Owns the store, cache, threads and jobs. `unready` says why the app is not ready yet.

    Once it `is_warm`, every kernel is loaded, so none can hold up the event loop.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings, self._owns_process = settings, False
        self._compiler: subprocess.Popen[bytes] | None = None
        self.keys = KeyRing(settings)
        self.cache = Cache(settings.memory_budget, _SHARDED_REMEDY if settings.cluster else REMEDY)
        self._allocator, self._collected_at = Allocator(self.cache), 0
        self._database = Database.open(settings.store)
        self._cluster = _cluster(settings, self._database) if settings.cluster else None
        self.catalog = Catalog(
            self._database,
            self.cache,
            Sharding(self._cluster, _shard_layout(settings)) if self._cluster else None,
            Retention(settings.history_seconds, settings.history_versions),
        )
        self._job_store = JobStore(self._database, settings.max_jobs, settings.job_keep_seconds)
        self.jobs = JobRunner(self._job_store)
        self.unready: str | None = "The server is loading its data; try again shortly."
        self.is_warm = False
        self.drift = DriftMetrics(self.catalog, shared_folder())
        self._leases, self._keeping = Leases(self._database), list[threading.Thread]()
        self.keeper = Keeper(self.catalog, self._leases, self.drift.tallies, self._run_upkeep)
        self._on_loop = self._context(Work(), "event loop", Caller())
        self.batches = SharedBatches()
        self._lanes = {n: ThreadPoolExecutor(t, f"nearkin-{n}") for n, t in _LANE_THREADS.items()}
        self._admitted = Counter(dict.fromkeys(_LANE_THREADS, 0))
        self._kernels = ThreadPoolExecutor(settings.threads, "nearkin-kernel")
        self._stopping = threading.Event()
        self._loading = threading.Lock()
        self._is_loaded = False
        self.prometheus = PrometheusMetrics(self.cache, self.catalog, self._admitted, self.jobs)

    def own_process(self, compiler: "subprocess.Popen[bytes] | None") -> None:
        """Say that nothing else runs in the process, so that all its memory is this app's.

        `compiler` is the child that is compiling the kernels, if they need that.
        """
        self._owns_process, self._compiler = True, compiler
        if compiler:
            scan_is_compiling.set()

    def require_ready(self) -> None:
        if reason := self.catalog.fault or self.unready:
            raise NotReadyError(reason)
        if excess := self.cache.excess():
            raise NotReadyError(f"The server cannot work, because {excess}.")

    def loop_context(self) -> Context:
        """Return the context for the current request's work on the event loop."""
        if (caller := own_access().caller) is not self._on_loop.caller:
            self._on_loop = self._context(self._on_loop.work, "event loop", caller)
        return self._on_loop

    def _context(self, work: Work, lane: Lane, caller: Caller) -> Context:
        own = lane, None, caller, self.drift.tallies
        return Context(self.settings, self.catalog, *own, cache=self.cache, work=work)

    def context(self, lane: Lane, token: CancelToken | None = None) -> Context:
        """Return a context for work on a thread, once the stored data is loaded."""
        work = Work(self._kernels, self.settings.threads, token or CancelToken())
        context = self._context(work, lane, Caller())
        with self._loading:
            if not self._is_loaded:
                self.catalog.refresh()
                if self.settings.samples:
                    add_samples(context)
                self._is_loaded = True
        work.check()
        return context

    def run_task(
        self,
        task: Callable[[Context], T],
        lane: Lane,
        token: CancelToken,
        ledger: Ledger | None,
        access: Access,
    ) -> T:
        """Run `task` on this thread, as a step of the request whose memory is in `ledger`."""
        try:
            context = replace(self.context(lane, token), caller=access.caller)
            work = working_as(context.work)
            with one_blas_thread, self.cache.scope(ledger), work, accessing(access):
                return task(context)
        except ServiceError as error:
            # Drop the traceback. It would keep shards alive until the next garbage collection.
            error.__context__ = None
            raise error.with_traceback(None) from None
        finally:
            self._allocator.trim()

    def _run_upkeep(self, task: Callable[[Context], None], token: CancelToken) -> None:
        self.run_task(task, "job", token, None, Access(Caller()))

    async def read(self, task: Callable[[Context], T]) -> T:
        return await self.run("quick", task)

    async def run(
        self,
        lane: Lane,
        task: Callable[[Context], T],
        request: Request | None = None,
        *,
        may_cancel: bool = True,
    ) -> T:
        """Run `task` in a lane, and again in another lane if it raises `HandOff`.

        If `request` is given, its body must have been read. If also `may_cancel`, a disconnect
        cancels the task.
        """
        if self._admitted[lane] >= _LANE_THREADS[lane] + self.settings.max_queue:
            raise OverloadedError(
                f"{self._admitted[lane]} requests of this kind are under way or waiting, which is "
                "the limit; try again shortly."
            )
        token = CancelToken()
        held = request.scope.get("nearkin.held") if request else None
        ledger, on_disconnect = held.ledger if held else None, None
        if request and may_cancel:
            on_disconnect = asyncio.create_task(_cancel_on_disconnect(request, token))
        self._admitted[lane] += 1
        try:
            future = self._lanes[lane].submit(
                self.run_task, task, lane, token, ledger, own_access()
            )
            return await asyncio.wrap_future(future)
        except HandOff as hand_off:
            next_lane, hand_off.__traceback__ = hand_off.lane, None  # It is part of a cycle.
        finally:
            self._admitted[lane] -= 1
            if on_disconnect:
                on_disconnect.cancel()
                token.cancelled = True
        return await self.run(next_lane, task, request, may_cancel=may_cancel)

    def start(self) -> None:
        pause = self.settings.refresh_seconds
        periodic = {
            self._follow_store: pause,
            self.jobs.report: pause,
            self._free_memory: _FREE_SECONDS,
            self.drift.publish: _DRIFT_SECONDS,
            self._expire: max(pause, min(_EXPIRE_SECONDS, self.settings.history_seconds)),
        }
        if self.settings.keys_file:
            periodic[self.keys.reload] = _KEYS_SECONDS
        if self._cluster:
            self._cluster.connection.start()
            periodic[self._cluster.connection.check] = _CLUSTER_CHECK_SECONDS
            periodic[self._preload_shards] = _PRELOAD_SECONDS
        for task, seconds in periodic.items():
            threading.Thread(target=self._repeat, args=(task, seconds), daemon=True).start()
        if seconds := self.settings.upkeep_seconds:
            self.catalog.lingers = True
            tasks = self.keeper.test_outcomes, self.keeper.refit_models, self.keeper.warm_up_models
            upkeep = dict.fromkeys(tasks, seconds)
            for task, seconds in (upkeep | {self._leases.renew: _LEASE_SECONDS}).items():
                own = partial(self._once_ready, task), seconds
                self._keeping.append(threading.Thread(target=self._repeat, args=own, daemon=True))
                self._keeping[-1].start()

    def _once_ready(self, task: Callable[[], None]) -> None:
        if not self.unready:
            task()

    def close(self) -> None:
        self._stopping.set()
        if self._compiler:
            self._compiler.kill()
            self._compiler.wait()
        self.keeper.stop()
        self.jobs.close()
        for thread in self._keeping:
            thread.join()
        with suppress(ServiceError):
            self._leases.release_all()
        for pool in (*self._lanes.values(), self._kernels):
            pool.shutdown()
        if self._cluster:
            self._cluster.connection.stop()
        self._database.close()

    def _preload_shards(self) -> None:
        assert self._cluster is not None
        self._cluster.preload([dataset.table for dataset in self.catalog.state.datasets.values()])

    def _follow_store(self) -> None:
        if self.unready:
            self.context("long")
            self.unready = "The server is preparing its kernels and models; try again shortly."
        self.catalog.refresh()
        is_compiled = self._compiler is None or self._compiler.poll() is not None
        if is_compiled and not self.is_warm:
            scan_is_compiling.clear()
            warm_up()
            if self._owns_process:
                self._allocator.watch()
            self.is_warm = True
        if self.unready:
            # The kernels that no stored model needs are compiled meanwhile, or when first wanted.
            (models := threading.Thread(target=self._warm_up_models, daemon=True)).start()
            self._keeping.append(models)
            models.join(0 if self._cluster else _MODELS_SECONDS)
            self.unready = None
            _log.info("ready")
        self.require_ready()  # So that the log says why a probe fails.

    def _warm_up_models(self) -> None:
        with suppress(CancelledError):
            self.keeper.warm_up_models()

    def _expire(self) -> None:
        if self._is_loaded:
            self.catalog.expire()
            self._job_store.expire()

    def _free_memory(self) -> None:
        # Only a full collection frees rows that a cycle holds, and the free lists that pin Python's
        # arenas. It stops every thread, so it waits until the server is idle.
        moved = self.cache.released_bytes + self.catalog.retired_bytes
        is_due = moved - self._collected_at >= self.cache.budget // 16
        if is_due and not (self._admitted.total() or len(self.jobs)):
            self._collected_at = moved
            gc.collect()
        self._allocator.trim()
        self.cache.measure()

    def _repeat(self, task: Callable[[], None], pause: float) -> None:
        failure = None
        while not self._stopping.is_set():
            try:
                task()
                failure = None
            except Exception as error:
                if str(error) != failure and not self._stopping.is_set():
                    _log.error("%s", error, exc_info=not isinstance(error, ServiceError))
                failure = str(error)
            self._stopping.wait(pause)


def _shard_layout(settings: Settings) -> Layout:
    # The server must have room to edit a shard, or to stream a few.
    return Layout(settings.shard_rows, max(1, min(SEGMENT_BYTES, settings.memory_budget // 8)))


def _cluster(settings: Settings, database: Database) -> "Cluster":
    try:
        from nearkin.cluster.executor import Cluster
    except ImportError:
        database.close()
        raise ShardUnavailableError(
            "A cluster needs dask.distributed; install nearkin's extra `cluster`."
        ) from None
    return Cluster(str(settings.cluster), database.url, settings.cluster_wait_seconds)


async def _cancel_on_disconnect(request: Request, token: CancelToken) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    token.cancelled = True


def runner_of(request: Request) -> Runner:
    runner: Runner = request.scope["nearkin.runner"]
    return runner
