"""Letting concurrent small searches of a sharded index share one round trip to the workers."""

import threading
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.neighbors.result import Neighbors
from nearkin.core.neighbors.shards.merge import compact
from nearkin.core.work import Work
from nearkin.errors import ServiceError

_POLL_SECONDS = 0.1


@dataclass(eq=False)
class _Request:
    queries: Floats
    is_done: bool = False
    found: Neighbors | None = None


class SharedRounds:
    """For each key, one round runs at a time. Requests that come meanwhile join the next one.

    So a request that comes alone never waits.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: dict[_Request, Hashable] = {}
        self._running: set[Hashable] = set()

    def search(
        self,
        key: Hashable,
        queries: Floats,
        max_queries: int,
        run_round: Callable[[Floats], Neighbors],
        work: Work,
    ) -> Neighbors:
        """Return `run_round(queries)`. Requests with equal keys must pass equivalent functions.

        If a shared round fails, each of its requests runs a round of its own. So no request gets
        the error of another, or is cancelled with it.
        """
        request = _Request(queries)
        if members := self._wait_for_turn(key, request, max_queries, work):
            try:
                if len(members) == 1:
                    return run_round(queries)
                with suppress(ServiceError):
                    _divide(run_round(np.concatenate([own.queries for own in members])), members)
            finally:
                self._finish(key, members)
        return request.found or run_round(queries)

    def _wait_for_turn(
        self, key: Hashable, request: _Request, max_queries: int, work: Work
    ) -> list[_Request]:
        """Return the requests of the round that this thread must run, or none if another ran it."""
        with self._changed:
            self._waiting[request] = key
            try:
                while not request.is_done:
                    if key not in self._running and self._alike(key)[0] is request:
                        return self._start(key, max_queries)
                    self._changed.wait(_POLL_SECONDS)
                    work.check()
                return []
            finally:
                self._waiting.pop(request, None)

    def _alike(self, key: Hashable) -> list[_Request]:
        return [request for request, own in self._waiting.items() if own == key]

    def _start(self, key: Hashable, max_queries: int) -> list[_Request]:
        alike = self._alike(key)
        sizes = np.cumsum([len(request.queries) for request in alike])
        members = alike[: max(1, int((sizes <= max_queries).sum()))]
        for request in members:
            del self._waiting[request]
        self._running.add(key)
        return members

    def _finish(self, key: Hashable, members: list[_Request]) -> None:
        with self._changed:
            for request in members:
                request.is_done = True
            self._running.remove(key)
            self._changed.notify_all()


def _divide(found: Neighbors, members: list[_Request]) -> None:
    start = 0
    for request in members:
        request.found = compact(found.pick(start + np.arange(len(request.queries))))
        start += len(request.queries)
