"""Reading and writing datasets and models within one transaction."""

from collections.abc import Iterator
from contextlib import contextmanager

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
    ReadChunks,
    extents_of,
    read_header,
    read_segment,
    split_extent,
    write_chunks,
    write_header,
)
from nearkin.store.engines import read_blobs
from nearkin.store.records import Dataset, Sharding, State, StoredModel
from nearkin.store.tables import chunks, datasets, meta, models


def read_state(connection: sa.Connection, known: State, sharding: Sharding | None) -> State:
    """Return the stored state, reading only what differs from the `known` one."""
    clock = connection.execute(sa.select(meta.c.clock)).scalar_one()
    if clock == known.clock:
        return known
    found_datasets, found_models = {}, {}
    for name, version in connection.execute(sa.select(datasets.c.name, datasets.c.version)).all():
        dataset = known.datasets.get(name)
        if dataset is None or dataset.version != version:
            dataset = _dataset(connection, name, dataset, sharding)
        found_datasets[name] = dataset
    for name, version in connection.execute(sa.select(models.c.name, models.c.version)).all():
        model = known.models.get(name)
        if model is None or model.version != version:
            model = _model(connection, name)
        found_models[name] = model
    return State(clock, found_datasets, found_models)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError, pa.ArrowException) as error:
        raise StoreUnavailableError(
            f"The stored dataset {name!r} is damaged ({error}); restore the store from a backup."
        ) from error


def _dataset(
    connection: sa.Connection, name: str, earlier: Dataset | None, sharding: Sharding | None
) -> Dataset:
    """Rebuild a dataset, sharing the segments of an `earlier` version that have not changed."""
    row = connection.execute(datasets.select().where(datasets.c.name == name)).one()
    with _reading(name):
        header = read_header(row.header, row.types, row.version)
        schema, extents, size = header.schema, header.extents, header.chunk_rows
        read = _reader(connection, name, size)
        lineage: object = Lineage()
        known: dict[Extent, Part] = {}
        if earlier is not None and earlier.created == row.created:
            schema, lineage = earlier.table.schema, earlier.table.lineage
            known = dict(zip(extents_of(earlier), earlier.table.segments, strict=True))
        executor = None
        if sharding and sum(extent.n_rows for extent in extents) > sharding.layout.max_rows:
            executor, most = sharding.executor, sharding.layout.most_rows(schema)
            extents = [own for whole in extents for own in split_extent(schema, whole, most, read)]

        def part(extent: Extent) -> Part:
            if isinstance(own := known.get(extent), Shard if executor else Segment):
                return own
            if executor:
                source = StoredRows(name, row.created, extent.written_version)
                return Shard(executor, source, *extent[:3])
            return read_segment(schema, extent, read)

        table = Table(schema, tuple(map(part, extents)), header.next_row, lineage)
    versions = tuple(extent.written_version for extent in extents)
    return Dataset(
        name, row.version, row.created, table, versions, size, header.warnings, header.edited
    )


def read_shard(connection: sa.Connection, name: str, created: int, extent: Extent) -> Segment:
    """Return a segment's rows as they were written, if no later write has changed them."""
    query = datasets.select().where(datasets.c.name == name, datasets.c.created == created)
    with _reading(name):
        if (row := connection.execute(query).one_or_none()) is not None:
            header = read_header(row.header, row.types, row.version)
            is_listed = any(
                own.written_version == extent.written_version
                and own.first <= extent.first
                and extent.last <= own.last
                for own in header.extents
            )
            # An append may merge small segments under a new version without changing their rows.
            if is_listed or header.edited <= extent.written_version <= row.version:
                read = _reader(connection, name, header.chunk_rows)
                return read_segment(header.schema, extent, read)
    raise StaleShardError(
        f"A shard of {name!r} had to be loaded, but the workers' store no longer has that version; "
        "try again, and if this lasts, check that they reach the same store as this server."
    )


def _reader(connection: sa.Connection, name: str, chunk_rows: int) -> ReadChunks:
    def read(first: int, last: int) -> Iterator[bytes]:
        span = chunks.c.chunk.between(first // chunk_rows, last // chunk_rows)
        query = sa.select(chunks.c.content).where(chunks.c.dataset == name, span)
        return read_blobs(connection, query.order_by(chunks.c.chunk))

    return read


def _model(connection: sa.Connection, name: str) -> StoredModel:
    row = connection.execute(models.select().where(models.c.name == name)).one()
    return StoredModel(name, row.version, orjson.loads(row.fields), row.fit)


def write_clock(connection: sa.Connection, clock: int) -> None:
    connection.execute(meta.update().values(clock=clock))


def write_dataset(connection: sa.Connection, dataset: Dataset, rows: Ints | None) -> None:
    """Store a dataset. `rows` has the row numbers that changed, or is None to store all rows."""
    name, (header, types) = dataset.name, write_header(dataset)
    fields = {"version": dataset.version, "created": dataset.created, "header": header}
    if rows is None:
        erase_dataset(connection, name)
        connection.execute(datasets.insert().values(name=name, types=types, **fields))
    else:
        connection.execute(datasets.update().where(datasets.c.name == name).values(**fields))
    read = _reader(connection, name, dataset.chunk_rows)
    for chunk, content in write_chunks(dataset, dataset.table.rows if rows is None else rows, read):
        if rows is not None:
            connection.execute(
                chunks.delete().where(chunks.c.dataset == name, chunks.c.chunk == chunk)
            )
        if content is not None:
            connection.execute(
                chunks.insert(), {"dataset": name, "chunk": chunk, "content": content}
            )


def erase_dataset(connection: sa.Connection, name: str) -> None:
    connection.execute(chunks.delete().where(chunks.c.dataset == name))
    connection.execute(datasets.delete().where(datasets.c.name == name))


def write_model(connection: sa.Connection, model: StoredModel) -> None:
    erase_model(connection, model.name)
    fields = orjson.dumps(model.fields)
    connection.execute(
        models.insert().values(name=model.name, version=model.version, fields=fields, fit=model.fit)
    )


def erase_model(connection: sa.Connection, name: str) -> None:
    connection.execute(models.delete().where(models.c.name == name))
