"""Where an operation runs: on a thread, so that the event loop stays free."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from fastapi import Request

from nearkin.core.cache import Cache
from nearkin.core.work import Watch, Work
from nearkin.operations.context import Context
from nearkin.settings import Settings
from nearkin.store.catalog import Catalog

T = TypeVar("T")


class Runner:
    """The state of one app, and its threads."""

    def __init__(self, settings: Settings, catalog: Catalog, cache: Cache) -> None:
        self.settings = settings
        self.catalog = catalog
        self.cache = cache
        self.ready = False
        self._requests = ThreadPoolExecutor(16, "nearkin-request")
        self._kernels = ThreadPoolExecutor(settings.threads, "nearkin-kernel")

    def context(self, *, on_event_loop: bool = False) -> Context:
        work = Work(self._kernels, self.settings.threads, Watch())
        return Context(self.settings, self.catalog, self.cache, work, on_event_loop)

    async def run(self, task: Callable[[Context], T]) -> T:
        return await asyncio.wrap_future(self._requests.submit(task, self.context()))

    def close(self) -> None:
        self._requests.shutdown()
        self._kernels.shutdown()


def runner_of(request: Request) -> Runner:
    runner: Runner = request.app.state.runner
    return runner
