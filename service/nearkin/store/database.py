"""Transactions on the store's database. Database failures become service errors."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import sqlalchemy as sa

from nearkin.errors import StoreFullError, StoreUnavailableError
from nearkin.store import engines
from nearkin.store.engines import Lock
from nearkin.store.migrations import migrate
from nearkin.store.tables import FORMAT, chunks, meta, metadata, overflow, undo


def format_of(connection: sa.Connection) -> int | None:
    if not sa.inspect(connection).has_table(meta.name):
        return None
    return int(connection.execute(sa.select(meta.c.format)).scalar_one())


def create_tables(connection: sa.Connection) -> None:
    metadata.create_all(connection)
    for table in (chunks, undo, overflow):
        engines.keep_uncompressed(connection, table.c.content)


class Database:
    """The URL `memory` gives a private database that ends with the process."""

    def __init__(self, url: str | sa.URL) -> None:
        self._engine = engines.make_engine(url)
        self.url, self.is_shared, self.failed_at = self._engine.url, url != "memory", 0.0
        # An in-memory database has a single connection, so its transactions need a lock.
        self._connection_lock = threading.Lock() if url == "memory" else nullcontext()
        # The name for messages omits the URL's query string, which may also hold a password.
        self.name = self.url.set(query={}).render_as_string(hide_password=True)

    @classmethod
    def open(cls, url: str) -> "Database":
        """Create or upgrade the tables. Refuse those of a later release."""
        database = cls(url)
        try:
            database._prepare()
        except BaseException:
            database.close()
            raise
        return database

    def _prepare(self) -> None:
        # Lock only a store that must change, so that a starting server need not wait for writes.
        with self.transaction() as connection:
            is_behind = (format_of(connection) or 0) < FORMAT
        with self.transaction(Lock.CATALOG if is_behind else None) as connection:
            if (found := format_of(connection)) is None:
                create_tables(connection)
                connection.execute(meta.insert().values(format=FORMAT, clock=0))
            elif found < FORMAT:
                migrate(connection, found)
            elif found > FORMAT:
                raise StoreUnavailableError(
                    f"The store {self.name} is in format {found}, and this release of nearkin "
                    f"reads up to format {FORMAT}; upgrade nearkin. The store is unchanged."
                )

    @contextmanager
    def transaction(self, lock: Lock | None = None) -> Iterator[sa.Connection]:
        """Yield a connection that sees one state of the store, and commit at the end.

        It can write only with a `lock`, which keeps out every other writer of those tables.
        """
        try:
            with self._connection_lock, self._engine.connect() as connection:
                engines.begin(connection, lock)
                yield connection
                connection.commit()
        except sa.exc.DBAPIError as error:
            self.failed_at = time.monotonic()
            raise self._explain(error.orig) from error

    def _explain(self, error: BaseException | None) -> Exception:
        cause = str(error).strip().partition("\n")[0]
        if engines.is_full(error):
            return StoreFullError(
                f"The store's disk is full or refuses writes ({cause}), so nothing was changed; "
                "free some space and try again."
            )
        return StoreUnavailableError(
            f"The store {self.name} cannot be used ({cause}); check it and retry."
        )

    def close(self) -> None:
        # Closing a SQLite connection under another thread's statement crashes the process.
        with self._connection_lock:
            self._engine.dispose()
