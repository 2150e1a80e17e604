"""The datasets and models that a server holds. Readers take no lock and see whole versions."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext

from nearkin.core.cache import Cache
from nearkin.core.table.edits import LOCAL
from nearkin.errors import StoreUnavailableError
from nearkin.store import persistence
from nearkin.store.database import Database
from nearkin.store.engines import BUSY_SECONDS, Lock
from nearkin.store.records import Sharding, State
from nearkin.store.write import Write


class Catalog:
    """Without a database, nothing outlasts the process.

    `state` has every write that was acknowledged before the monotonic time `checked_at`.
    """

    def __init__(
        self, database: Database | None, cache: Cache, sharding: Sharding | None = None
    ) -> None:
        self.state, self.sharding = State(), sharding
        self.layout = sharding.layout if sharding else LOCAL
        self._cache = cache
        self._database = database
        self.checked_at = time.monotonic()
        self._writer = threading.Lock()
        # Held while `state` is being replaced.
        self._turn = threading.Lock()
        self._is_writing = False

    def refresh(self) -> State:
        """Take in what is stored, which other servers may have changed."""
        start = time.monotonic()
        # A write under way began with the latest state, and keeps every other writer out.
        while self._database is not None and not self._is_writing:
            if self._turn.acquire(timeout=0.01):
                try:
                    with self._database.transaction() as connection:
                        self._publish(persistence.read_state(connection, self.state, self.sharding))
                    break
                finally:
                    self._turn.release()
            if time.monotonic() > start + BUSY_SECONDS:
                raise StoreUnavailableError(
                    f"The store has been loading or silent for {BUSY_SECONDS} s; try again shortly."
                )
        self.checked_at = start
        return self.state

    @contextmanager
    def write(self) -> Iterator[Write]:
        """Yield the only write under way on any server. It is durable and visible on leaving."""
        transaction = self._database.transaction(Lock.CATALOG) if self._database else nullcontext()
        with self._writer, ExitStack() as until_published:
            with transaction as connection:
                # Only now, so that `refresh` goes on during the wait for other servers' writes.
                until_published.enter_context(self._turn)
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
            self.state = state
            self._cache.dataset_bytes = sum(d.table.held_bytes for d in state.datasets.values())
            self._cache.shrink()
