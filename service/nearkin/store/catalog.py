"""The datasets and models that a server holds. Readers take no lock and see whole versions."""

import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from nearkin.core.arrays import Ints
from nearkin.core.cache import Cache
from nearkin.core.notices import Notice
from nearkin.core.table.table import Table
from nearkin.errors import StoreUnavailableError
from nearkin.store import ledger
from nearkin.store.chunks import choose_chunk_rows
from nearkin.store.database import Database
from nearkin.store.engines import BUSY_SECONDS, Lock
from nearkin.store.records import Dataset, State, StoredModel


class Catalog:
    """Without a database, nothing outlasts the process.

    `state` has every write that was acknowledged before the monotonic time `checked_at`.
    """

    def __init__(self, database: Database | None, cache: Cache) -> None:
        self.state = State()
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
                        self._publish(ledger.read_state(connection, self.state))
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
    def write(self) -> Iterator["Write"]:
        """Yield the only write under way on any server. It is durable and visible on leaving."""
        transaction = self._database.transaction(Lock.CATALOG) if self._database else nullcontext()
        with self._writer, ExitStack() as until_published:
            with transaction as connection:
                # Only now, so that `refresh` goes on during the wait for other servers' writes.
                until_published.enter_context(self._turn)
                if connection is not None:
                    self._publish(ledger.read_state(connection, self.state))
                write = Write(self.state, connection, self._cache)
                self._is_writing = True
                try:
                    yield write
                finally:
                    self._is_writing = False
            self._publish(write.state)

    def _publish(self, state: State) -> None:
        if state is not self.state:
            self.state = state
            self._cache.dataset_bytes = sum(d.table.nbytes for d in state.datasets.values())
            self._cache.shrink()


class Write:
    """Changes to `state`, which take effect together or not at all."""

    def __init__(self, state: State, connection: sa.Connection | None, cache: Cache) -> None:
        self.state = state
        self._connection = connection
        self._cache = cache

    def _advance(self, **changes: Any) -> None:
        self.state = replace(self.state, clock=self.state.clock + 1, **changes)
        if self._connection is not None:
            ledger.write_clock(self._connection, self.state.clock)

    def create(self, name: str, table: Table, notices: tuple[Notice, ...]) -> Dataset:
        """Create or replace a dataset."""
        version = self.state.clock + 1
        born = (version,) * len(table.segments)
        dataset = Dataset(name, version, version, table, born, choose_chunk_rows(table), notices)
        return self._put(dataset, None)

    def change(self, dataset: Dataset, table: Table, rows: Ints) -> Dataset:
        """Give a dataset a new table, which differs in the rows numbered `rows`."""
        version = self.state.clock + 1
        earlier = dict(zip(dataset.table.segments, dataset.born, strict=True))
        born = tuple(earlier.get(segment, version) for segment in table.segments)
        return self._put(replace(dataset, version=version, table=table, born=born), rows)

    def _put(self, dataset: Dataset, rows: Ints | None) -> Dataset:
        old = self.state.datasets.get(dataset.name)
        growth = dataset.table.nbytes - (old.table.nbytes if old else 0)
        self._cache.require(max(growth, 0), f"The dataset {dataset.name!r}")
        self._advance(datasets={**self.state.datasets, dataset.name: dataset})
        if self._connection is not None:
            ledger.write_dataset(self._connection, dataset, rows)
        return dataset

    def delete(self, name: str) -> None:
        self._advance(datasets={n: d for n, d in self.state.datasets.items() if n != name})
        if self._connection is not None:
            ledger.erase_dataset(self._connection, name)

    def put_model(self, name: str, fields: Mapping[str, Any]) -> StoredModel:
        model = StoredModel(name, self.state.clock + 1, fields)
        self._advance(models={**self.state.models, name: model})
        if self._connection is not None:
            ledger.write_model(self._connection, model)
        return model

    def delete_model(self, name: str) -> None:
        self._advance(models={n: m for n, m in self.state.models.items() if n != name})
        if self._connection is not None:
            ledger.erase_model(self._connection, name)
