"""Copying a whole store into an empty one, in either database."""

import hashlib
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from nearkin.errors import ConflictError, InvalidInputError, StoreFullError, StoreUnavailableError
from nearkin.store import engines
from nearkin.store.database import Database, create_tables, format_of
from nearkin.store.engines import Lock
from nearkin.store.jobs import UNFINISHED
from nearkin.store.tables import FORMAT, chunks, jobs, leases, meta, metadata


class Copied(NamedTuple):
    format: int
    version: int
    n_records: int
    n_bytes: int


class _Digest(NamedTuple):
    """Identifies a table's records in any order, since the databases sort text differently."""

    n_records: int
    n_bytes: int
    hash: int


def copy_store(source_url: str, target_url: str) -> Copied:
    """Copy one consistent state of a store, and commit only once it reads back the same.

    The source is not changed, and the copy has its format. Unfinished jobs are left out.
    """
    if "memory" in (source_url, target_url):
        raise InvalidInputError("The store `memory` ends with its process; give two URLs.")
    with ExitStack() as stack:
        source = stack.enter_context(closing(Database(source_url)))
        name = source.name
        if source.url.drivername == "sqlite":
            source = stack.enter_context(closing(_snapshot(source, stack)))
        old = stack.enter_context(source.transaction())
        if (format := format_of(old)) is None or format > FORMAT:
            fault = "no nearkin store" if format is None else "from a later release of nearkin"
            raise StoreUnavailableError(f"{name} is {fault}, so nothing was copied.")
        target = stack.enter_context(closing(Database(target_url)))
        with target.transaction(Lock.CATALOG) as new:
            _clear(new, target.name)
            digests = [_copy_table(table, old, new) for table in _create_like(old, new, format)]
        version = old.execute(sa.select(meta.c.clock)).scalar_one()
    return Copied(
        format, version, sum(d.n_records for d in digests), sum(d.n_bytes for d in digests)
    )


def _snapshot(source: Database, stack: ExitStack) -> Database:
    """A reader of a SQLite file blocks its writers, so first copy the file at the disk's speed."""
    if not (path := Path(str(source.url.database))).is_file():
        raise StoreUnavailableError(f"There is no store {source.name}, so nothing was copied.")
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nearkin-"))) / "store.db"
    try:
        with (
            closing(sqlite3.connect(path, engines.BUSY_SECONDS)) as old,
            closing(sqlite3.connect(copy)) as new,
        ):
            old.backup(new)
    except sqlite3.Error as error:
        if engines.is_full(error):
            raise StoreFullError(
                f"{copy.parent.parent} has no room for the store; set TMPDIR to a larger disk."
            ) from error
        raise StoreUnavailableError(f"The store {source.name} cannot be read ({error}).") from error
    return Database(sa.URL.create("sqlite", database=str(copy)))


def _tables_in(connection: sa.Connection) -> sa.MetaData:
    (found := sa.MetaData()).reflect(connection, only=lambda name, _: name.startswith("nearkin_"))
    return found


def _clear(connection: sa.Connection, name: str) -> None:
    """Accept a store that a server has opened, if nothing was ever written to it."""
    if format_of(connection) is not None and connection.scalar(sa.select(meta.c.clock)):
        raise ConflictError(f"The store {name} is in use already; copy into an empty database.")
    _tables_in(connection).drop_all(connection)


def _create_like(old: sa.Connection, new: sa.Connection, format: int) -> list[sa.Table]:
    if format == FORMAT:
        create_tables(new)
        return metadata.sorted_tables
    found = _tables_in(old)
    for table in found.sorted_tables:
        for column in table.columns:
            column.type = column.type.as_generic()
    found.create_all(new)
    engines.keep_uncompressed(new, chunks.c.content)
    return found.sorted_tables


def _copy_table(table: sa.Table, old: sa.Connection, new: sa.Connection) -> _Digest:
    def copied() -> Iterator[sa.Row[Any]]:
        for record in _records(table, old):
            is_running = table.name == jobs.name and record.state in UNFINISHED
            if not (is_running or table.name == leases.name):
                new.execute(table.insert(), record._asdict())
                yield record

    if (sent := _digest(copied())) != _digest(_records(table, new)):
        raise StoreUnavailableError(
            f"The copy of the table {table.name} differs from the original, so it was discarded; "
            "check the target's database."
        )
    return sent


def _records(table: sa.Table, connection: sa.Connection) -> Iterator[sa.Row[Any]]:
    with connection.execute(table.select().execution_options(yield_per=4)) as result:
        yield from result


def _digest(records: Iterable[sa.Row[Any]]) -> _Digest:
    n_records = n_bytes = total = 0
    for record in records:
        digest = hashlib.sha256()
        for value in record:
            content = value if isinstance(value, bytes) else repr(value).encode()
            digest.update(len(content).to_bytes(8) + content)
            n_bytes += len(content)
        n_records, total = n_records + 1, total + int.from_bytes(digest.digest())
    return _Digest(n_records, n_bytes, total)
