"""Where an operation runs: on a thread, so that the event loop stays free."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastapi import Request

from nearkin.core.cache import Cache
from nearkin.core.work import Watch, Work
from nearkin.errors import ServiceError
from nearkin.operations.context import Context
from nearkin.operations.samples import add_samples
from nearkin.operations.warm_up import warm_up
from nearkin.settings import Settings
from nearkin.store.catalog import Catalog

T = TypeVar("T")

_log = logging.getLogger("nearkin")


class Runner:
    """The state of one app, and its threads. `unready` says why it is not ready, if it is not."""

    def __init__(self, settings: Settings, catalog: Catalog, cache: Cache) -> None:
        self.settings = settings
        self.catalog = catalog
        self.cache = cache
        self.unready: str | None = "The server is loading its data; try again shortly."
        self._requests = ThreadPoolExecutor(16, "nearkin-request")
        self._kernels = ThreadPoolExecutor(settings.threads, "nearkin-kernel")
        self._keeper = threading.Thread(target=self._keep, name="nearkin-keeper", daemon=True)
        self._stopping = threading.Event()
        self._loading = threading.Lock()
        self._is_loaded = False

    def context(self, *, on_event_loop: bool = False) -> Context:
        work = Work(self._kernels, self.settings.threads, Watch())
        return Context(self.settings, self.catalog, self.cache, work, on_event_loop)

    async def run(self, task: Callable[[Context], T]) -> T:
        def when_loaded() -> T:
            self._load()
            return task(self.context())

        return await asyncio.wrap_future(self._requests.submit(when_loaded))

    def start(self) -> None:
        self._keeper.start()

    def close(self) -> None:
        self._stopping.set()
        self._requests.shutdown()
        self._kernels.shutdown()
        self.catalog.close()

    def _load(self) -> None:
        with self._loading:
            if not self._is_loaded:
                self.catalog.refresh()
                if self.settings.samples:
                    add_samples(self.context())
                self._is_loaded = True

    def _keep(self) -> None:
        """Get ready, and then follow what other servers write to the store."""
        failure = None
        while True:
            try:
                if self.unready:
                    self._load()
                    self.unready = "The server is compiling its kernels; try again shortly."
                    warm_up(self.context())
                    self.unready = None
                self.catalog.refresh()
                failure = None
            except ServiceError as error:
                if str(error) != failure:
                    _log.error("%s", failure := str(error))
                self.unready = self.unready and failure
            if self._stopping.wait(self.settings.refresh_seconds):
                return


def runner_of(request: Request) -> Runner:
    runner: Runner = request.app.state.runner
    return runner
