"""Upgrading a store from each earlier format to the next."""

import time
from collections.abc import Callable

import orjson
import sqlalchemy as sa

from nearkin.store import engines
from nearkin.store.chunks import Extent, Outline, write_outline
from nearkin.store.tables import (
    FORMAT,
    generations,
    meta,
    metadata,
    overflow,
    receipts,
    revisions,
    undo,
    versions,
)


def _keep_history(connection: sa.Connection) -> None:
    """Make each dataset and model the first entry of its history. No chunk is rewritten.

    The old tables are dropped, so that a running server of an earlier release cannot write.
    """
    datasets, models = (
        sa.Table(name, sa.MetaData(), autoload_with=connection)
        for name in ("nearkin_datasets", "nearkin_models")
    )
    metadata.create_all(connection, [generations, versions, undo, revisions])
    engines.keep_uncompressed(connection, undo.c.content)
    entry = {"written_at": time.time(), "kind": "migrate"}
    for row in connection.execute(datasets.select()).all():
        header, key = orjson.loads(row.header), {"name": row.name, "created": row.created}
        extents = [Extent(*extent) for extent in header.pop("segments")]
        # Without `edited`, assume that the last write was an edit.
        outline = write_outline(
            Outline(extents, header.pop("edited", row.version), row.created, ())
        )
        sizes = {"n_rows": sum(own.n_rows for own in extents), "next_row": header.pop("next_row")}
        connection.execute(
            versions.insert().values(version=row.version, outline=outline, **key, **entry, **sizes)
        )
        rest = {"place": row.name, "numbering": row.created, "types": row.types}
        connection.execute(generations.insert().values(header=orjson.dumps(header), **key, **rest))
    for row in connection.execute(models.select()).all():
        own = {"dataset": orjson.loads(row.fields)["dataset"], "has_erased_rows": False}
        connection.execute(revisions.insert().values(**row._asdict(), **entry, **own))
    datasets.drop(connection)
    models.drop(connection)


def _keep_receipts(connection: sa.Connection) -> None:
    """Make room for retried writes, long chunks, what a job may quote, and the writes' stamps."""
    metadata.create_all(connection, [overflow, receipts])
    engines.keep_uncompressed(connection, overflow.c.content)
    connection.exec_driver_sql("ALTER TABLE nearkin_jobs ADD COLUMN datasets TEXT")
    blob = meta.c.stamps.type.compile(connection.dialect)
    connection.exec_driver_sql(f"ALTER TABLE nearkin_meta ADD COLUMN stamps {blob}")


def _to_format_3(connection: sa.Connection) -> None:
    _keep_receipts(connection)


# By the format that a step starts from.
_STEPS: dict[int, Callable[[sa.Connection], None]] = {1: _keep_history, 2: _to_format_3}


def migrate(connection: sa.Connection, found: int) -> None:
    """Bring a store in format `found` up to date, within the caller's transaction."""
    for format in range(found, FORMAT):
        _STEPS[format](connection)
        connection.execute(meta.update().values(format=format + 1))
