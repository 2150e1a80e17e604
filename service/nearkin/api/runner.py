"""The state of one app, and the lanes of threads that keep its event loop free."""

import asyncio
import logging
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastapi import Request

from nearkin.api.job_runner import JobRunner
from nearkin.api.meters import Meters
from nearkin.core.cache import Cache
from nearkin.core.work import Watch, Work
from nearkin.errors import OverloadedError, ServiceError
from nearkin.operations.context import Context, Lane
from nearkin.operations.samples import add_samples
from nearkin.operations.warm_up import warm_up
from nearkin.settings import Settings
from nearkin.store.catalog import Catalog
from nearkin.store.database import Database
from nearkin.store.jobs import JobBoard

T = TypeVar("T")

# Each kind of work has its own threads and queue, so that a flood of one starves no other.
_LANE_THREADS: dict[Lane, int] = {"quick": 8, "write": 2, "long": 4}

_log = logging.getLogger("nearkin")


class Runner:
    """`unready` says why the app is not ready, if it is not."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.cache = Cache(settings.memory_budget)
        self._database = Database.open(settings.store)
        self.catalog = Catalog(None if settings.store == "memory" else self._database, self.cache)
        self.jobs = JobRunner(
            JobBoard(self._database, settings.max_jobs, settings.job_keep_seconds)
        )
        self.unready: str | None = "The server is loading its data; try again shortly."
        self.loop_context = Context(settings, self.catalog, self.cache, Work(), "event loop")
        self._lanes = {n: ThreadPoolExecutor(t, f"nearkin-{n}") for n, t in _LANE_THREADS.items()}
        self._admitted = Counter(dict.fromkeys(_LANE_THREADS, 0))
        self._kernels = ThreadPoolExecutor(settings.threads, "nearkin-kernel")
        self._stopping = threading.Event()
        self._loading = threading.Lock()
        self._is_loaded = False
        self.meters = Meters(self.cache, self.catalog, self._admitted, self.jobs)

    def context(self, lane: Lane, watch: Watch | None = None) -> Context:
        """Return a context for work on a thread, once the stored data is loaded."""
        work = Work(self._kernels, self.settings.threads, watch or Watch())
        context = Context(self.settings, self.catalog, self.cache, work, lane)
        with self._loading:
            if not self._is_loaded:
                self.catalog.refresh()
                if self.settings.samples:
                    add_samples(context)
                self._is_loaded = True
        work.check()
        return context

    async def read(self, task: Callable[[Context], T]) -> T:
        return await self.run("quick", task)

    async def write(self, task: Callable[[Context], T]) -> T:
        return await self.run("write", task)

    async def run(
        self, lane: Lane, task: Callable[[Context], T], sender: Request | None = None
    ) -> T:
        """Run `task` in a lane. It is cancelled if its `sender`, whose body was read, goes away."""
        if self._admitted[lane] >= _LANE_THREADS[lane] + self.settings.max_queue:
            raise OverloadedError(
                f"{self._admitted[lane]} requests of this kind are under way or waiting, which is "
                "the limit; try again shortly."
            )
        watch = Watch()
        watcher = sender and asyncio.create_task(_cancel_on_disconnect(sender, watch))
        self._admitted[lane] += 1
        try:
            future = self._lanes[lane].submit(lambda: task(self.context(lane, watch)))
            return await asyncio.wrap_future(future)
        finally:
            self._admitted[lane] -= 1
            if watcher:
                watcher.cancel()
                watch.cancelled = True

    def start(self) -> None:
        for chore in (self._follow_store, self.jobs.report):
            threading.Thread(target=self._repeat, args=[chore], daemon=True).start()

    def close(self) -> None:
        self._stopping.set()
        self.jobs.close()
        for pool in (*self._lanes.values(), self._kernels):
            pool.shutdown()
        self._database.close()

    def _follow_store(self) -> None:
        if self.unready:
            self.context("long")
            self.unready = "The server is compiling its kernels; try again shortly."
            warm_up()
            self.unready = None
            _log.info("ready")
        self.catalog.refresh()

    def _repeat(self, chore: Callable[[], None]) -> None:
        failure = None
        while not self._stopping.is_set():
            try:
                chore()
                failure = None
            except Exception as error:
                if str(error) != failure and not self._stopping.is_set():
                    _log.error("%s", error, exc_info=not isinstance(error, ServiceError))
                failure = str(error)
            self._stopping.wait(self.settings.refresh_seconds)


async def _cancel_on_disconnect(request: Request, watch: Watch) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    watch.cancelled = True


def runner_of(request: Request) -> Runner:
    runner: Runner = request.scope["nearkin.runner"]
    return runner
