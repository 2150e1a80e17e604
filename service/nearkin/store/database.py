"""The connection to the database, its tables, and its failures as errors of the service."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from nearkin.errors import StoreFullError, StoreUnavailableError

FORMAT = 1

# How long a write waits for another server's write.
_BUSY_SECONDS = 60

_metadata = sa.MetaData()
# One row. `clock` counts the writes.
meta = sa.Table(
    "nearkin_meta",
    _metadata,
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("clock", sa.BigInteger, nullable=False),
)
datasets = sa.Table(
    "nearkin_datasets",
    _metadata,
    sa.Column("name", sa.String(64), primary_key=True),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("created", sa.BigInteger, nullable=False),
    sa.Column("header", sa.LargeBinary, nullable=False),
    sa.Column("types", sa.LargeBinary, nullable=False),
)
chunks = sa.Table(
    "nearkin_chunks",
    _metadata,
    sa.Column("dataset", sa.String(64), primary_key=True),
    sa.Column("chunk", sa.BigInteger, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)
models = sa.Table(
    "nearkin_models",
    _metadata,
    sa.Column("name", sa.String(64), primary_key=True),
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("fields", sa.LargeBinary, nullable=False),
)
# `owner` names the process that runs a job, and `seen` is when it last reported.
jobs = sa.Table(
    "nearkin_jobs",
    _metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    sa.Column("state", sa.String(16), nullable=False),
    sa.Column("progress", sa.Double, nullable=False),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("seen", sa.Double, nullable=False),
    sa.Column("outcome", sa.LargeBinary),
)


class Database:
    """Opening one creates its tables, or checks that this release can read them.

    The URL `memory` gives a private database that ends with the process.
    """

    def __init__(self, url: str) -> None:
        self._engine = _engine(url)
        # A database in memory is one connection.
        self._turn = threading.Lock() if url == "memory" else nullcontext()
        self._name = self._engine.url.render_as_string(hide_password=True)
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def _prepare(self) -> None:
        with self.transaction(write=True) as connection:
            if not sa.inspect(connection).has_table(meta.name):
                _metadata.create_all(connection)
                connection.execute(meta.insert().values(format=FORMAT, clock=0))
            found = connection.execute(sa.select(meta.c.format)).scalar_one()
            if found > FORMAT:
                raise StoreUnavailableError(
                    f"The store {self._name} is in format {found}, and this release of nearkin "
                    f"reads up to format {FORMAT}; upgrade nearkin. The store is unchanged."
                )

    @contextmanager
    def transaction(self, *, write: bool) -> Iterator[sa.Connection]:
        """Yield a connection that sees one state of the store, and commit at the end."""
        try:
            with self._turn, self._engine.connect() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")
                yield connection
                connection.commit()
        except sa.exc.DBAPIError as error:
            raise _explain(error.orig, self._name) from error

    def close(self) -> None:
        self._engine.dispose()


def _engine(url: str) -> sa.Engine:
    if url == "memory":
        options = {"isolation_level": None, "check_same_thread": False}
        return sa.create_engine("sqlite://", connect_args=options, poolclass=sa.StaticPool)
    try:
        parsed = sa.make_url(url)
    except (sa.exc.ArgumentError, ValueError):
        parsed = None
    if not parsed or parsed.drivername != "sqlite" or parsed.database in (None, "", ":memory:"):
        raise StoreUnavailableError(
            "The store is neither `memory` nor a URL such as sqlite:///data/nearkin.db."
        )
    try:
        Path(str(parsed.database)).parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StoreUnavailableError(
            f"The store's folder cannot be made ({error}); set `--store` to a writable place."
        ) from error
    engine = sa.create_engine(
        parsed,
        connect_args={"timeout": _BUSY_SECONDS, "isolation_level": None},
        hide_parameters=True,
        max_overflow=-1,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        # The rollback journal stays: SQLite before 3.51.3 can corrupt a WAL shared by connections.
        # EXTRA also syncs the journal's removal, which is the commit.
        connection.execute("PRAGMA synchronous = EXTRA")

    return engine


def _explain(error: BaseException | None, name: str) -> Exception:
    if getattr(error, "sqlite_errorcode", None) in (
        sqlite3.SQLITE_FULL,
        sqlite3.SQLITE_IOERR_WRITE,
    ):
        return StoreFullError(
            f"The store's disk is full or refuses writes ({error}), so nothing was changed; free "
            "some space and try again."
        )
    cause = str(error).strip().partition("\n")[0]
    return StoreUnavailableError(f"The store {name} cannot be used ({cause}); check it and retry.")
