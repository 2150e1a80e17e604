"""The connection to a Dask scheduler, which reconnects whenever it is lost."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import wait
from contextlib import suppress
from functools import partial
from typing import Any

from distributed import Client
from tornado.ioloop import IOLoop

from nearkin.cluster.entry import list_workers
from nearkin.core.work import Work
from nearkin.errors import ShardUnavailableError

CONNECT_SECONDS = 5
# A scheduler that is merely busy answers late, and should not fail the requests under way.
_REPLY_SECONDS = 20
_POLL_SECONDS = 0.1
# Dask's workers send a heartbeat twice a second, and less often in a cluster of over ten.
_SILENT_SECONDS = 5


class WorkerLostError(Exception):
    """A worker left the cluster while a call was waiting for it."""

    def __init__(self, address: str) -> None:
        super().__init__(address)
        self.address = address


class Connection:
    """Call `check` periodically. `workers` maps each running worker to its number of threads.

    `stalled` has the other workers, which are paused or silent, each with why and since when.
    """

    def __init__(self, address: str, wait_seconds: float) -> None:
        self.workers: dict[str, int] = {}
        self.stalled: dict[str, tuple[str, float]] = {}
        self._members: Collection[str] = ()
        self._address, self.wait_seconds = address, wait_seconds
        self._client: Any = None
        self._is_stopped = False
        # A client that fails to connect would leave a loop of its own running.
        self._loop = IOLoop(make_current=False)
        # Why the cluster is unusable, and since when.
        self._fault: tuple[str, float] | None = ("has not answered yet", time.monotonic())

    def start(self) -> None:
        threading.Thread(target=self._run_loop, name="nearkin-dask", daemon=True).start()

    def _run_loop(self) -> None:
        self._loop.start()
        self._loop.close()

    def check(self) -> None:
        """Connect if need be, count the workers, and raise if the cluster cannot be used."""
        try:
            self._connect()
            ask = partial(self._client.run_on_scheduler, list_workers)
            self._note_workers(self._client.sync(ask, callback_timeout=_REPLY_SECONDS))
            reason = None if self.workers else "has no running worker"
        except Exception as error:  # Dask has no base class for a bad address, key or network.
            self.workers, cause = {}, str(error).partition("\n")[0]
            reason = f"cannot be reached ({cause or type(error).__name__})"
        since = self._fault[1] if self._fault else time.monotonic()
        self._fault = (reason, since) if reason else None
        if reason:
            raise self.failure(reason)

    def _note_workers(self, listed: dict[str, tuple[int, str, float]]) -> None:
        workers, stalled, now = {}, {}, time.monotonic()
        for address, (threads, status, silent_seconds) in listed.items():
            since = self.stalled[address][1] if address in self.stalled else now
            if silent_seconds > _SILENT_SECONDS:
                stalled[address] = "has stopped answering", since
            elif status != "running":
                stalled[address] = f"is {status}", since
            else:
                workers[address] = threads
        self._members, self.workers, self.stalled = listed.keys(), workers, stalled

    def _connect(self) -> None:
        if self._client is None or self._client.status != "running":
            self._close()
            self._client = Client(
                self._address, self._loop, CONNECT_SECONDS, set_as_default=False, name="nearkin"
            )
        if self._is_stopped:
            self._close()

    def failure(self, reason: str) -> ShardUnavailableError:
        return ShardUnavailableError(
            f"The cluster {self._address} {reason}, so a shard is missing; check it and retry."
        )

    def _raise_if_aborted(self, work: Work) -> None:
        work.check()
        if self._is_stopped:
            raise self.failure("was left, as this server stops")
        if (fault := self._fault) and time.monotonic() > fault[1] + self.wait_seconds:
            raise self.failure(fault[0])

    def client(self, work: Work) -> Any:
        """Return the client, once it is connected."""
        while (client := self._client) is None or client.status != "running":
            self._raise_if_aborted(work)
            time.sleep(_POLL_SECONDS)
        self._raise_if_aborted(work)
        return client

    def check_request(self, client: Any, work: Work, needed: Collection[str]) -> None:
        """Raise if a request should stop waiting for the cluster, or for the `needed` workers."""
        self._raise_if_aborted(work)
        if client.status != "running":
            raise self.failure("was lost")
        for address, (reason, since) in self.stalled.items():
            if address in needed and time.monotonic() > since + self.wait_seconds:
                raise self.failure(f"has the worker {address}, which {reason}")

    def wait_for(
        self,
        client: Any,
        start: Callable[[], Awaitable[Any]],
        work: Work,
        needed: Collection[str] = (),
    ) -> Any:
        """Wait for a coroutine of `client`. Unlike Dask, give up if the cluster stays unusable.

        Raise `WorkerLostError` if one of the `needed` workers leaves.
        """

        async def run() -> Any:
            return await start()

        future = asyncio.run_coroutine_threadsafe(run(), self._loop.asyncio_loop)
        try:
            while not wait([future], _POLL_SECONDS).done:
                self.check_request(client, work, needed)
                if lost := [address for address in needed if address not in self._members]:
                    raise WorkerLostError(lost[0])
            return future.result()
        finally:
            future.cancel()

    def stop(self) -> None:
        """Release every shard, and fail the calls that are waiting."""
        self._is_stopped = True
        self._close()
        self._loop.add_callback(self._loop.stop)

    def _close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            with suppress(TimeoutError):
                client.close(timeout=CONNECT_SECONDS)
