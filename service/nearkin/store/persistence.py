"""Reading and writing versions of datasets and revisions of models, within one transaction."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import orjson
import pyarrow as pa
import sqlalchemy as sa

from nearkin.core.arrays import Ints
from nearkin.core.table.segment import Segment
from nearkin.core.table.shard import Shard, StoredRows
from nearkin.core.table.table import Lineage, Part, Table
from nearkin.errors import StaleShardError, StoreUnavailableError
from nearkin.store.chunks import (
    Extent,
    MissingRowsError,
    extents_of,
    outline_of,
    read_outline,
    read_segment,
    rows_of_chunk,
    split_extent,
    write_header,
    write_outline,
)
from nearkin.store.generation import Generation, erase_generation
from nearkin.store.records import Author, Dataset, Sharding, State, StoredModel
from nearkin.store.tables import generations, meta, revisions, versions

_MAX_STAMPS = 64


class LostWritesError(StoreUnavailableError):
    """The store lacks a write that this server has seen, so versions may now mean other rows."""


def read_state(connection: sa.Connection, known: State, sharding: Sharding | None) -> State:
    """Return the stored state, reading only what differs from the `known` one."""
    clock, content = connection.execute(sa.select(meta.c.clock, meta.c.stamps)).one()
    stamps = tuple(map(tuple, orjson.loads(content or b"[]")))
    is_recent = known.stamps and stamps and stamps[0][0] <= known.clock
    if clock < known.clock or (is_recent and known.stamps[-1] not in stamps):
        raise LostWritesError(
            f"The store has lost version {known.clock}, which this server has seen, as after a "
            "restored backup or a failover; restart the server and any workers."
        )
    if clock == known.clock:
        return known
    found_datasets, found_models = {}, {}
    for name, version in _newest(connection, versions):
        dataset = known.datasets.get(name)
        if dataset is None or dataset.version != version:
            dataset = read_dataset(connection, version, dataset, sharding)
        found_datasets[name] = dataset
    for name, version in _newest(connection, revisions):
        model = known.models.get(name)
        if model is None or model.version != version:
            model = read_model(connection, version)
        found_models[name] = model
    return State(clock, found_datasets, found_models, stamps)


def _newest(connection: sa.Connection, table: sa.Table) -> list[tuple[str, int]]:
    query = sa.select(table.c.name, table.c.version).where(table.c.replaced_at.is_(None))
    return [(name, version) for name, version in connection.execute(query)]


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, pa.ArrowException) as error:
        raise StoreUnavailableError(
            f"The stored dataset {name!r} is damaged ({error}); restore the store from a backup."
        ) from error


def read_dataset(
    connection: sa.Connection,
    version: int,
    other: Dataset | None,
    sharding: Sharding | None,
    reserve: Callable[[int], None] = lambda _: None,
) -> Dataset:
    """Rebuild a version, sharing the segments that it has in common with an `other` one.

    `reserve` is called with the bytes that are needed so far, before they are used.
    """
    row = connection.execute(versions.select().filter_by(version=version)).one()
    with reading(row.name):
        generation, outline = Generation.open(connection, row.created), read_outline(row.outline)
        header, extents, read = (
            generation.header,
            outline.extents,
            partial(generation.read, version),
        )
        schema, executor = header.schema, None
        lineage: object = Lineage()
        known: dict[Extent, Part] = {}
        if other is not None and other.created == row.created:
            schema = other.table.schema
            lineage = lineage if outline.purged > other.purged else other.table.lineage
            known = dict(zip(extents_of(other), other.table.segments, strict=True))
        if sharding and row.n_rows > sharding.layout.max_rows:
            executor, most = sharding.executor, sharding.layout.most_rows(schema)
            extents = [own for whole in extents for own in split_extent(whole, most, read)]
        parts, n_bytes = list[Part](), 0
        for extent in extents:
            if isinstance(own := known.get(extent), Shard if executor else Segment):
                parts.append(own)
            elif executor:
                source = StoredRows(row.name, row.created, extent.written_version)
                parts.append(Shard(executor, source, *extent[:3]))
            else:
                parts.append(read_segment(schema, extent, read, partial(_more, reserve, n_bytes)))
                n_bytes += parts[-1].nbytes
    table = Table(schema, tuple(parts), row.next_row, lineage)
    written = tuple(extent.written_version for extent in extents)
    fields = header.chunk_rows, header.warnings, outline.edited, outline.purged
    changes = outline.changes or (version, 0)
    return Dataset(
        row.name, version, row.created, table, written, *fields, changes, outline.origins
    )


def _more(reserve: Callable[[int], None], held: int, n_bytes: int) -> None:
    reserve(held + n_bytes)


def read_shard(connection: sa.Connection, name: str, created: int, extent: Extent) -> Segment:
    """Return a segment's rows as they were written, from any kept version that has them."""
    query = sa.select(versions.c.version, versions.c.outline).filter_by(name=name, created=created)
    query = query.where(versions.c.version >= extent.written_version)
    with reading(name):
        for version, content in connection.execute(query.order_by(versions.c.version.desc())).all():
            outline = read_outline(content)
            is_listed = any(
                own.written_version == extent.written_version
                and own.first <= extent.first
                and extent.last <= own.last
                for own in outline.extents
            )
            # An append may merge small segments under a new version without changing their rows.
            if is_listed or outline.edited <= extent.written_version:
                generation = Generation.open(connection, created)
                read = partial(generation.read, version)
                try:
                    return read_segment(generation.header.schema, extent, read)
                except MissingRowsError:
                    if not _was_purged(connection, name, extent.written_version):
                        raise
                    break
    raise StaleShardError(
        f"A shard of {name!r} had to be loaded, but the workers' store no longer has that version; "
        "try again, and if this lasts, check that they reach the same store as this server."
    )


def _was_purged(connection: sa.Connection, name: str, since: int) -> bool:
    query = sa.select(versions.c.outline).filter_by(name=name, replaced_at=None)
    return read_outline(connection.execute(query).scalar_one()).purged > since


def read_model(connection: sa.Connection, version: int) -> StoredModel:
    row = connection.execute(revisions.select().filter_by(version=version)).one()
    fields, defaults = orjson.loads(row.fields), orjson.loads(row.defaults)
    return StoredModel(
        row.name,
        version,
        fields,
        defaults,
        row.saved_on,
        row.fit,
        row.origin or version,
        row.revision,
    )


def write_clock(connection: sa.Connection, state: State) -> State:
    """Store the state's clock with a new stamp, and return the stamped state."""
    stamps = (*state.stamps, (state.clock, secrets.randbits(48)))[-_MAX_STAMPS:]
    connection.execute(meta.update().values(clock=state.clock, stamps=orjson.dumps(stamps)))
    return replace(state, stamps=stamps)


def begin_generation(connection: sa.Connection, dataset: Dataset, numbering: int) -> None:
    (header, types), created = write_header(dataset), dataset.created
    fields = {"name": dataset.name, "place": f"rows/{created}", "numbering": numbering}
    connection.execute(
        generations.insert().values(created=created, header=header, types=types, **fields)
    )


def write_rows(connection: sa.Connection, dataset: Dataset, rows: Ints) -> None:
    """Store the rows with the ascending numbers `rows`, which `dataset` added, changed or lost."""
    generation, size = Generation.open(connection, dataset.created), dataset.chunk_rows
    if generation.header.warnings != dataset.warnings:
        update = generations.update().filter_by(created=dataset.created)
        connection.execute(update.values(header=write_header(dataset)[0]))
    before = generation.marks(versions.c.version < dataset.version, limit=1)
    with reading(dataset.name):
        is_empty = not (before or generation.chunk_numbers())
        put = generation.add_chunk if is_empty else generation.put_chunk
        for chunk, own in _by_chunk(rows, size):
            if before and own[0] < before[0].next_row:
                generation.remember(before[0], chunk, own, generation.chunk(chunk))
            put(chunk, rows_of_chunk(dataset, chunk, generation.chunk))


def _by_chunk(rows: Ints, size: int) -> Iterator[tuple[int, Ints]]:
    """Split ascending row numbers by their chunk."""
    while len(rows):
        chunk = int(rows[0]) // size
        stop = rows.searchsorted((chunk + 1) * size)
        yield chunk, rows[:stop]
        rows = rows[stop:]


def write_version(
    connection: sa.Connection, dataset: Dataset, author: Author, restored: int | None = None
) -> None:
    """Make `dataset` the newest version. A write may call this again as it goes on."""
    table = dataset.table
    if author.kind == "append" and dataset.edited == dataset.version:
        author = author._replace(kind="upsert")
    connection.execute(versions.delete().filter_by(version=dataset.version))
    sizes = {"created": dataset.created, "n_rows": table.n_rows, "next_row": table.next_row}
    fields = {"outline": write_outline(outline_of(dataset)), "restored": restored}
    _add_newest(connection, versions, dataset, author, sizes | fields)


def write_model(
    connection: sa.Connection, model: StoredModel, author: Author, restored: int | None
) -> None:
    fields = {"fields": orjson.dumps(model.fields), "fit": model.fit, "restored": restored}
    fields |= {"dataset": model.fields["dataset"], "pinned": model.pinned}
    fields |= {
        "defaults": orjson.dumps(model.defaults),
        "saved_on": model.saved_on,
        "origin": model.origin,
        "revision": model.revision,
    }
    marked = sa.select(revisions.c.version).filter_by(has_erased_rows=True, fit=model.fit)
    fields["has_erased_rows"] = bool(model.fit and connection.scalar(marked.limit(1)))
    _add_newest(connection, revisions, model, author, fields)


def _add_newest(
    connection: sa.Connection,
    table: sa.Table,
    record: Dataset | StoredModel,
    author: Author,
    fields: dict[str, Any],
) -> None:
    now, update = time.time(), table.update().filter_by(name=record.name, replaced_at=None)
    connection.execute(update.values(replaced_at=now))
    own = {"name": record.name, "version": record.version, "written_at": now}
    connection.execute(table.insert(), own | author._asdict() | fields)


def erase_dataset(connection: sa.Connection, name: str) -> None:
    query = sa.select(generations.c.created, generations.c.place).filter_by(name=name)
    for created, place in connection.execute(query).all():
        erase_generation(connection, created, place)


def erase_model(connection: sa.Connection, name: str) -> None:
    connection.execute(revisions.delete().filter_by(name=name))
