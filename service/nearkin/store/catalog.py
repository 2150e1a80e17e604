"""The datasets and models that a server holds. Readers get a whole version without a lock."""

import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import TypeVar

import sqlalchemy as sa

from nearkin.core.cache import Cache
from nearkin.core.table.edits import LOCAL
from nearkin.errors import StoreUnavailableError
from nearkin.store import history, persistence, receipts
from nearkin.store.database import Database
from nearkin.store.engines import BUSY_SECONDS, Lock
from nearkin.store.memory import RowMemory
from nearkin.store.records import Author, Dataset, Retention, Sharding, State
from nearkin.store.write import Write

T = TypeVar("T")


class Catalog:
    """The current `State`, kept in step with the database. Without one, it makes a private one.

    `state` includes every write that was acknowledged before the monotonic time `checked_at`.
    `fault` says why it can never be in step again. If it `lingers`, the versions that models
    used stay in memory for a moment.
    """

    def __init__(
        self,
        database: Database | None,
        cache: Cache,
        sharding: Sharding | None = None,
        retention: Retention | None = None,
    ) -> None:
        self.state, self.sharding = State(), sharding
        self.layout = sharding.layout if sharding else LOCAL
        self._cache = cache
        self._database = database or Database.open("memory")
        if database is None:
            weakref.finalize(self, self._database.close)
        self._retention = retention or Retention()
        self.checked_at = time.monotonic()
        self._write_lock = threading.Lock()
        # Held while `state` is being replaced.
        self._state_lock = threading.Lock()
        self._is_writing = False
        self.fault: str | None = None
        self.memory, self.lingers = RowMemory(cache), False

    @property
    def retired_bytes(self) -> int:
        """The memory of replaced or deleted rows that requests, such as downloads, still read."""
        return self.memory.retired.total

    def refresh(self) -> State:
        """Load the changes that other servers have made to the store, and return the new state."""
        start = time.monotonic()
        # A running write already has the latest state, and it blocks every other writer.
        while self._database.is_shared and not self._is_writing:
            if self._state_lock.acquire(timeout=0.01):
                try:
                    with self._database.transaction() as connection:
                        self._catch_up(connection)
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
    def write(self, kind: str = "upload", key: str | None = None) -> Iterator[Write]:
        """Yield a write, exclusive across all servers. On exit it is committed and visible."""
        with self._write_lock, ExitStack() as until_published:
            with self._database.transaction(Lock.CATALOG) as connection:
                # Lock the state only now, so that `refresh` can run while we wait for other
                # servers.
                until_published.enter_context(self._state_lock)
                self._catch_up(connection)
                write = Write(
                    self.state,
                    connection,
                    self._cache,
                    self.sharding,
                    Author(kind, key),
                    self._retention,
                )
                self._is_writing = True
                try:
                    yield write
                    write.finish()
                finally:
                    self._is_writing = False
            self._publish(write.state)

    def _catch_up(self, connection: sa.Connection) -> None:
        if self.fault:
            raise StoreUnavailableError(self.fault)
        try:
            self._publish(persistence.read_state(connection, self.state, self.sharding))
        except persistence.LostWritesError as error:
            self.fault = str(error)
            raise

    def _publish(self, state: State) -> None:
        if state is not self.state:
            for name in {m.fields["dataset"] for m in state.models.values() if self.lingers}:
                if self.state.datasets.get(name) not in (None, state.datasets.get(name)):
                    self.memory.linger(self.state.datasets[name])
            self.state = state
            self.memory.follow(state)

    def read(self, query: Callable[..., T], *arguments: object) -> T:
        """Return `query(connection, *arguments)`. Do not call this within a write."""
        with self._database.transaction() as connection:
            return query(connection, *arguments)

    def keep(self, change: Callable[..., T], *arguments: object) -> T:
        """Run `change(connection, *arguments)` between writes. It makes no version."""
        with self._database.transaction(Lock.CATALOG) as connection:
            return change(connection, *arguments)

    def old_version(self, newest: Dataset, version: int) -> Dataset:
        """Return an earlier version of a dataset, loading it within the memory budget."""

        def reserve(n_bytes: int) -> None:
            self._cache.require(n_bytes, f"Version {version} of {newest.name!r}")

        def load(connection: sa.Connection) -> Dataset:
            history.require_version(connection, newest.name, version)
            old = persistence.read_dataset(connection, version, newest, self.sharding, reserve)
            return replace(old, purged=newest.purged)

        return self.memory.get(newest, version, lambda: self.read(load))

    def held_version(self, like: Dataset, version: int) -> Dataset | None:
        """Return a version that is kept or held, sharing segments with `like`. It is not cached."""
        newest = self.state.datasets.get(like.name, like)
        if found := newest if newest.version == version else self.memory.lingering(newest, version):
            return found

        def reserve(n_bytes: int) -> None:
            self._cache.require(2 * n_bytes, f"Two versions of {like.name!r}")

        def load(connection: sa.Connection) -> Dataset | None:
            if not history.count_rows(connection, like.name, version):
                return None
            old = persistence.read_dataset(connection, version, like, self.sharding, reserve)
            return replace(old, purged=like.purged)

        return self.read(load)

    def expire(self) -> None:
        """Drop the history that the retention no longer covers, old receipts and idle versions."""
        self.memory.drop_idle()
        if self.read(history.has_expired, self._retention):
            with self.write() as write:
                write.expire()
        if self.read(receipts.has_expired):
            self.keep(receipts.drop_expired)
