"""What differs between SQLite and PostgreSQL: connecting, locking, blobs and a full disk."""

import sqlite3
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path
from typing import Any, cast

import sqlalchemy as sa

from nearkin.errors import StoreUnavailableError

# How long a write waits for another server's write.
BUSY_SECONDS = 60

# Give up on an unreachable database within about 20 s. The store's URL can override these options.
_LIBPQ_OPTIONS = {
    "application_name": "nearkin",
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "20000",
}
# These timeouts release the lock of a server that disappears or freezes during a write.
_WRITE_SETTINGS = {
    "lock_timeout": f"{BUSY_SECONDS}s",
    "idle_in_transaction_session_timeout": "10min",
    "tcp_keepalives_idle": "5",
    "tcp_keepalives_interval": "5",
    "tcp_keepalives_count": "3",
}
_SET_FOR_WRITE = "".join(f"SET LOCAL {key} = '{value}'; " for key, value in _WRITE_SETTINGS.items())
# A commit must be on disk before its reply. Every other value of this setting waits for that.
_SET_FOR_WRITE += (
    "SELECT set_config('synchronous_commit', 'on', true) "
    "WHERE current_setting('synchronous_commit') = 'off'; "
)
_DISK_FULL = "53100"


class Lock(IntEnum):
    """PostgreSQL advisory lock ids, which must never change. SQLite has one lock for all writes."""

    CATALOG = 0x6E6561726B696E00
    JOBS = 0x6E6561726B696E01


def make_engine(url: str | sa.URL) -> sa.Engine:
    if url == "memory":
        # With no name, SQLite spills to an unlinked file, so stored bytes do not fill the memory.
        def connect() -> sqlite3.Connection:
            connection = sqlite3.connect("", isolation_level=None, check_same_thread=False)
            connection.execute("PRAGMA secure_delete = ON")
            return connection

        return sa.create_engine("sqlite://", creator=connect, poolclass=sa.StaticPool)
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        parsed = None
    if parsed and parsed.drivername in ("postgresql", "postgres", "postgresql+psycopg"):
        return _postgresql(parsed)
    if parsed and parsed.drivername == "sqlite" and parsed.database not in (None, "", ":memory:"):
        return _sqlite(parsed)
    raise StoreUnavailableError(
        "The store is neither `memory` nor a URL such as sqlite:///data/nearkin.db or "
        "postgresql://user@host/database."
    )


def _sqlite(url: sa.URL) -> sa.Engine:
    path = Path(str(url.database)).absolute()  # A cluster's workers have other working folders.
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StoreUnavailableError(
            f"The store's folder cannot be made ({error}); set `--store` to a writable place."
        ) from error
    engine = sa.create_engine(
        url.set(database=str(path)),
        connect_args={"timeout": BUSY_SECONDS, "isolation_level": None},
        hide_parameters=True,
        max_overflow=-1,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        # A page takes a system call to write or read. This applies only to a new file.
        connection.execute("PRAGMA page_size = 16384")
        # The rollback journal stays: SQLite before 3.51.3 can corrupt a WAL shared by connections.
        # EXTRA also syncs the journal's removal, which is the commit.
        connection.execute("PRAGMA synchronous = EXTRA")
        # On macOS, a plain fsync leaves the data in the drive's cache.
        connection.execute("PRAGMA fullfsync = ON")
        # Overwrite deleted rows, which would otherwise stay in the file's free pages.
        connection.execute("PRAGMA secure_delete = ON")

    return engine


def _postgresql(url: sa.URL) -> sa.Engine:
    url = url.set(drivername="postgresql+psycopg", query={**_LIBPQ_OPTIONS, **url.query})
    try:
        return sa.create_engine(
            url,
            # A prepared statement belongs to one connection, which a pooler such as PgBouncer
            # gives to another client after each transaction.
            connect_args={"prepare_threshold": None},
            hide_parameters=True,
            max_overflow=-1,
            pool_pre_ping=True,
        )
    except ImportError:
        raise StoreUnavailableError(
            "A PostgreSQL store needs the driver psycopg; install nearkin's extra `postgresql`."
        ) from None


def begin(connection: sa.Connection, lock: Lock | None) -> None:
    if connection.dialect.name == "sqlite":
        statement = "BEGIN IMMEDIATE" if lock else "BEGIN"
    elif lock:
        # A snapshot would date from before the wait for the lock, and miss the write waited for.
        statement = f"SET TRANSACTION ISOLATION LEVEL READ COMMITTED; {_SET_FOR_WRITE}{_take(lock)}"
    else:
        statement = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY"
    connection.exec_driver_sql(statement)


def add_lock(connection: sa.Connection, lock: Lock) -> None:
    """Take a second lock within a write. Locks are taken in the order of their ids."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(_take(lock))


def _take(lock: Lock) -> str:
    return f"SELECT pg_advisory_xact_lock({lock.value})"


def read_blobs(connection: sa.Connection, query: sa.Select[bytes]) -> Iterator[bytes]:
    """Yield a query's values a few at a time."""
    if connection.dialect.name == "sqlite":
        with connection.execute(query.execution_options(yield_per=4)) as result:
            yield from result.scalars()
        return
    # SQLAlchemy would fetch them as hexadecimal text, which takes several times as long.
    compiled, driver = query.compile(connection), connection.dialect.loaded_dbapi
    try:
        with cast(Any, connection.connection).cursor(binary=True) as cursor:
            for (blob,) in cursor.stream(str(compiled), compiled.params):
                yield blob
    except driver.Error as error:
        connection.invalidate()
        raise sa.exc.DBAPIError(None, None, error) from error


def keep_uncompressed(connection: sa.Connection, column: sa.Column[bytes]) -> None:
    """Disable compression, on which PostgreSQL would spend most of a large write."""
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql(
            f"ALTER TABLE {column.table.name} ALTER COLUMN {column.name} SET STORAGE EXTERNAL"
        )


def is_full(error: BaseException | None) -> bool:
    code = getattr(error, "sqlite_errorcode", None) or getattr(error, "sqlstate", None)
    return code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, _DISK_FULL)
