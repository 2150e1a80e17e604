"""Listing the kept versions of datasets and revisions of models, and dropping the expired ones."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import sqlalchemy as sa

from nearkin.errors import NotFoundError, quote
from nearkin.store.chunks import read_outline
from nearkin.store.generation import Generation
from nearkin.store.persistence import read_model
from nearkin.store.records import Retention, StoredModel
from nearkin.store.tables import generations, records, revisions, versions

_SHARED = "version", "written_at", "kind", "key", "restored"
# An expired version among this many of the latest is held until the models have been tested on it.
MAX_HELD = 1500
_IS_LISTED = versions.c.is_held.is_(None)


def list_versions(connection: sa.Connection, name: str) -> Sequence[sa.Row[Any]]:
    return _list(connection, versions, name, ["n_rows"], _IS_LISTED)


def list_revisions(connection: sa.Connection, name: str) -> Sequence[sa.Row[Any]]:
    return _list(connection, revisions, name, ["fields", "revision"])


def _list(
    connection: sa.Connection, table: sa.Table, name: str, columns: list[str], *conditions: Any
) -> Sequence[sa.Row[Any]]:
    query = sa.select(*(table.c[own] for own in (*_SHARED, *columns))).filter_by(name=name)
    return connection.execute(query.where(*conditions).order_by(table.c.version.desc())).all()


def count_rows(connection: sa.Connection, name: str, version: int) -> int:
    """Return the number of rows in a version of a dataset, or 0 if it is not kept."""
    query = sa.select(versions.c.n_rows).filter_by(name=name, version=version)
    return connection.scalar(query) or 0


def sizes(connection: sa.Connection, name: str) -> dict[int, int]:
    """Return the number of rows in each kept version of a dataset."""
    return {row.version: row.n_rows for row in _list(connection, versions, name, ["n_rows"])}


def last_purge(connection: sa.Connection, name: str) -> int:
    """Return `Dataset.purged` of the newest version, or 0 if there is no such dataset."""
    outline = connection.scalar(
        sa.select(versions.c.outline).filter_by(name=name, replaced_at=None)
    )
    return read_outline(outline).purged if outline else 0


def oldest_since(connection: sa.Connection, name: str, version: int) -> int:
    """Return `version` of a dataset if it is kept, and else the oldest later one."""
    query = sa.select(sa.func.min(versions.c.version)).filter_by(name=name, is_held=None)
    return int(connection.execute(query.where(versions.c.version >= version)).scalar_one())


def require_version(connection: sa.Connection, name: str, version: int) -> None:
    _require(connection, versions, "dataset", name, version, _IS_LISTED)


def require_revision(connection: sa.Connection, name: str, version: int) -> None:
    _require(connection, revisions, "model", name, version)


def read_revision(connection: sa.Connection, name: str, version: int) -> StoredModel:
    require_revision(connection, name, version)
    return read_model(connection, version)


def _require(
    connection: sa.Connection, table: sa.Table, kind: str, name: str, version: int, *conditions: Any
) -> None:
    query = sa.select(table.c.name).filter_by(version=version).where(*conditions)
    if connection.scalar(query) != name:
        raise no_version(kind, name, version)


def no_version(kind: str, name: str, version: object) -> NotFoundError:
    return NotFoundError(
        f"The {kind} {name!r} has no version {quote(version)}, or it is no longer kept; "
        f"GET /{kind}s/{name}/versions lists them."
    )


def has_expired(connection: sa.Connection, retention: Retention) -> bool:
    return bool(
        connection.execute(_expired(revisions, retention, None)).first()
        or _expired_versions(connection, retention, None)
    )


def drop_expired(connection: sa.Connection, retention: Retention, dataset: str | None) -> None:
    """Drop the expired versions of one `dataset`, or else all expired revisions and versions."""
    if dataset is None:
        for version in connection.scalars(_expired(revisions, retention, None)).all():
            drop_revision(connection, version)
    for version, is_needed in _expired_versions(connection, retention, dataset):
        if is_needed:
            connection.execute(versions.update().filter_by(version=version).values(is_held=True))
        else:
            created = connection.execute(sa.select(versions.c.created).filter_by(version=version))
            Generation.open(connection, created.scalar_one()).drop(version)


def _expired(table: sa.Table, retention: Retention, name: str | None) -> sa.Select[Any]:
    """Age counts from when a version was replaced, so that a write can always be undone."""
    rank = sa.func.row_number().over(partition_by=table.c.name, order_by=table.c.version.desc())
    held = [versions.c.is_held] if table is versions else []
    own = sa.select(table.c.version, table.c.name, table.c.replaced_at, rank.label("rank"), *held)
    ranked = (own if name is None else own.filter_by(name=name)).subquery()
    is_old = ranked.c.replaced_at <= time.time() - retention.seconds
    query = sa.select(ranked).where(is_old | (ranked.c.rank > retention.n_versions))
    return query.order_by(ranked.c.version)


def _expired_versions(
    connection: sa.Connection, retention: Retention, name: str | None
) -> list[tuple[int, bool]]:
    """Return those that are yet to be dropped or held, each with whether a record needs it."""
    own = (query := _expired(versions, retention, name)).selected_columns
    pinned = sa.select(revisions.c.pinned).where(revisions.c.pinned.is_not(None))
    is_next = (records.c.version < own.version) & (own.rank <= MAX_HELD)
    is_needed = sa.exists().where(
        records.c.dataset == own.name, (records.c.version == own.version) | is_next
    )
    query = query.where(own.version.not_in(pinned), own.is_held.is_(None) | ~is_needed)
    rows = connection.execute(query.with_only_columns(own.version, is_needed))
    return [(version, bool(needed)) for version, needed in rows]


def next_write(connection: sa.Connection, name: str, after: int, skip: int) -> Any:
    """Return the version that follows `after` and `skip` others, with its `numbering`."""
    own = versions.c.version, versions.c.kind, versions.c.restored, versions.c.written_at
    query = sa.select(*own, generations.c.numbering).where(
        generations.c.created == versions.c.created,
        versions.c.name == name,
        versions.c.version > after,
    )
    return connection.execute(query.order_by(versions.c.version).offset(skip).limit(1)).first()


def was_restored(connection: sa.Connection, name: str, after: int) -> bool:
    query = sa.select(versions.c.version).filter_by(name=name, kind="restore")
    return connection.scalar(query.where(versions.c.version > after).limit(1)) is not None


def revision_before(connection: sa.Connection, name: str, version: int) -> int | None:
    """Return the kept revision that was the newest just before a write."""
    query = sa.select(sa.func.max(revisions.c.version)).filter_by(name=name)
    found: int | None = connection.scalar(query.where(revisions.c.version < version))
    return found


def revisions_on(connection: sa.Connection, dataset: str) -> Iterator[StoredModel]:
    """Yield every kept revision that names a dataset. Each is read in turn, with its fit."""
    query = sa.select(revisions.c.version).filter_by(dataset=dataset).order_by(revisions.c.version)
    return (read_model(connection, version) for version in connection.scalars(query).all())


def drop_revision(connection: sa.Connection, version: int) -> None:
    connection.execute(revisions.delete().filter_by(version=version))


def drop_marked_fits(connection: sa.Connection) -> None:
    """A fit that outlived a purge in format 2 stays only while it is the newest revision."""
    marked = revisions.c.has_erased_rows, revisions.c.replaced_at.is_not(None)
    connection.execute(revisions.delete().where(*marked))
