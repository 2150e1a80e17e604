"""The datasets and models that a server holds. Readers get a whole version without a lock."""

import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext

from nearkin.core.budget import Ledger
from nearkin.core.cache import Cache
from nearkin.core.table.edits import LOCAL
from nearkin.core.table.segment import Segment
from nearkin.errors import StoreUnavailableError
from nearkin.store import persistence
from nearkin.store.database import Database
from nearkin.store.engines import BUSY_SECONDS, Lock
from nearkin.store.records import Sharding, State
from nearkin.store.write import Write


class Catalog:
    """The current `State`, kept in step with the database. Without one, it is in memory only.

    `state` includes every write that was acknowledged before the monotonic time `checked_at`.
    """

    def __init__(
        self, database: Database | None, cache: Cache, sharding: Sharding | None = None
    ) -> None:
        self.state, self.sharding = State(), sharding
        self.layout = sharding.layout if sharding else LOCAL
        self._cache = cache
        self._database = database
        self.checked_at = time.monotonic()
        self._write_lock = threading.Lock()
        # Held while `state` is being replaced.
        self._state_lock = threading.Lock()
        self._is_writing = False
        self._retired = Ledger(cache)

    @property
    def retired_bytes(self) -> int:
        """The memory of replaced or deleted rows that requests, such as downloads, still read."""
        return self._retired.total

    def refresh(self) -> State:
        """Load the changes that other servers have made to the store, and return the new state."""
        start = time.monotonic()
        # A running write already has the latest state, and it blocks every other writer.
        while self._database is not None and not self._is_writing:
            if self._state_lock.acquire(timeout=0.01):
                try:
                    with self._database.transaction() as connection:
                        self._publish(persistence.read_state(connection, self.state, self.sharding))
                    break
                finally:
                    self._state_lock.release()
            if time.monotonic() > start + BUSY_SECONDS:
                raise StoreUnavailableError(
                    f"The store has been loading or silent for {BUSY_SECONDS} s; try again shortly."
                )
        self.checked_at = start
        return self.state

    @contextmanager
    def write(self) -> Iterator[Write]:
        """Yield a write, exclusive across all servers. On exit it is committed and visible."""
        transaction = self._database.transaction(Lock.CATALOG) if self._database else nullcontext()
        with self._write_lock, ExitStack() as until_published:
            with transaction as connection:
                # Lock the state only now, so that `refresh` can run while we wait for other
                # servers.
                until_published.enter_context(self._state_lock)
                if connection is not None:
                    self._publish(persistence.read_state(connection, self.state, self.sharding))
                write = Write(self.state, connection, self._cache, self.sharding)
                self._is_writing = True
                try:
                    yield write
                finally:
                    self._is_writing = False
            self._publish(write.state)

    def _publish(self, state: State) -> None:
        if state is not self.state:
            retired, self.state = _segments(self.state) - _segments(state), state
            fits = sum(len(model.fit or b"") for model in state.models.values())
            tables = sum(dataset.table.held_bytes for dataset in state.datasets.values())
            self._cache.dataset_bytes = tables + fits
            while retired:
                self._count_until_freed(retired.pop())
            self._cache.shrink()

    def _count_until_freed(self, segment: Segment) -> None:
        ledger = Ledger(self._cache, self._retired)
        ledger.count(segment.nbytes)
        weakref.finalize(segment, ledger.release)


def _segments(state: State) -> set[Segment]:
    tables = (dataset.table for dataset in state.datasets.values())
    return {segment for table in tables if table.executor is None for segment in table.local}
