"""Upgrading a store from each earlier format to the next."""

import time
from collections.abc import Callable
from typing import Any

import orjson
import sqlalchemy as sa

from nearkin.core.learned.serialize import read_fit
from nearkin.store import engines
from nearkin.store.chunks import Extent, Outline, write_outline
from nearkin.store.outcomes import begin
from nearkin.store.tables import (
    FORMAT,
    decisions,
    fits,
    generations,
    jobs,
    leases,
    meta,
    metadata,
    outcomes,
    overflow,
    receipts,
    records,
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
    _add_columns(connection, jobs.c.datasets, meta.c.stamps)


def _add_columns(connection: sa.Connection, *columns: sa.Column[Any]) -> None:
    for column in columns:
        present = sa.inspect(connection).get_columns(table := column.table.name)
        # The step from format 1 creates today's tables.
        if column.name not in (own["name"] for own in present):
            definition = sa.schema.CreateColumn(column).compile(connection)
            connection.exec_driver_sql(f"ALTER TABLE {table} ADD COLUMN {definition}")


def _begin_records(connection: sa.Connection) -> None:
    """Test each model on the outcomes that come from now on."""
    metadata.create_all(connection, [records, outcomes, decisions, leases])
    _add_columns(connection, versions.c.is_held)
    clock = connection.execute(sa.select(meta.c.clock)).scalar_one()
    models = sa.select(revisions.c.name, revisions.c.dataset).filter_by(replaced_at=None)
    for name, dataset in connection.execute(models).all():
        newest = sa.select(sa.func.max(versions.c.version)).filter_by(name=dataset)
        begin(connection, name, dataset, connection.scalar(newest) or clock)


def _write_out_defaults(connection: sa.Connection) -> None:
    """Store each revision with the defaults of the releases that wrote formats 1 and 2."""
    _add_columns(connection, revisions.c.defaults, revisions.c.saved_on, revisions.c.origin)
    for version in connection.scalars(sa.select(revisions.c.version)).all():
        row = connection.execute(revisions.select().filter_by(version=version)).one()
        fields = orjson.loads(row.fields)
        pinned = fields.get("dataset_version")
        kept = sa.select(sa.func.max(versions.c.version)).filter_by(name=fields["dataset"])
        # Its version may have expired, and one that was replaced earlier be kept for a pin.
        was_newest = sa.func.coalesce(versions.c.replaced_at, row.written_at) >= row.written_at
        earlier = kept.where(versions.c.version < version, was_newest)
        saved_on = pinned or connection.scalar(earlier) or version
        served = versions.c.version == (pinned or connection.scalar(kept))
        joined = generations.join(versions, versions.c.created == generations.c.created)
        header = connection.scalar(
            sa.select(generations.c.header).select_from(joined).where(served)
        )
        defaults = _former_defaults(fields, header and orjson.loads(header))
        if row.fit and "features" in defaults:  # The dataset's may have changed since.
            defaults["features"] = read_fit(row.fit).score_map.names
        values = {"defaults": orjson.dumps(defaults), "saved_on": saved_on}
        connection.execute(revisions.update().filter_by(version=version).values(values))


def _former_defaults(fields: dict[str, Any], header: dict[str, Any] | None) -> dict[str, Any]:
    """`header` is None if the model's dataset is gone. Its features and metric then stay open."""
    is_learned = fields.get("metric", {}).get("type") == "learned"
    defaults: dict[str, Any] = {"k": 5, "weighting": "uniform"}
    defaults = dict.fromkeys(defaults) if is_learned else defaults
    defaults |= dict.fromkeys(("features", "metric", "where", "row_weights", "class_weights"))
    defaults |= dict.fromkeys(("positive_label", "threshold", "costs", "abstain", "coverage"))
    defaults |= dict.fromkeys(("target", "task"))
    defaults |= {"scaling": "none", "ties": "share", "vote_ties": "first", "strict": False}
    defaults |= {"vote": "plain", "encoding": "as_spelled"}
    defaults |= {"adaptive": is_learned, "calibration": "leave_one_out"}
    if header is not None:
        types = {name: kind for name, kind, _ in header["columns"]}
        usable = [n for n in types if types[n] in ("number", "vector", "category", "text")]
        features = fields.get("features") or [n for n in usable if n != fields.get("row_weights")]
        has_text = any(types.get(n) == "text" or n in header.get("embedders", ()) for n in features)
        defaults |= {
            "features": features,
            "metric": {"type": "cosine" if has_text else "euclidean"},
        }
    return {name: value for name, value in defaults.items() if name not in fields}


def _number_revisions(connection: sa.Connection) -> None:
    """Count from the oldest revision that is kept."""
    _add_columns(connection, revisions.c.revision)
    other = revisions.alias()
    so_far = sa.select(sa.func.count()).where(
        other.c.name == revisions.c.name, other.c.version <= revisions.c.version
    )
    connection.execute(revisions.update().values(revision=so_far.scalar_subquery()))


def _to_format_3(connection: sa.Connection) -> None:
    fits.create(connection)
    _number_revisions(connection)
    _write_out_defaults(connection)
    _keep_receipts(connection)
    _begin_records(connection)


# By the format that a step starts from.
STEPS: dict[int, Callable[[sa.Connection], None]] = {1: _keep_history, 2: _to_format_3}


def migrate(connection: sa.Connection, found: int) -> None:
    """Bring a store in format `found` up to date, within the caller's transaction."""
    for format in range(found, FORMAT):
        STEPS[format](connection)
        connection.execute(meta.update().values(format=format + 1))
