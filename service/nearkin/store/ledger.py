"""Reading and writing datasets and models within one transaction."""

from collections.abc import Iterator
from functools import partial

import orjson
import pyarrow as pa
import sqlalchemy as sa

from nearkin.core.arrays import Ints
from nearkin.errors import StoreUnavailableError
from nearkin.store.chunks import read_dataset, write_chunks, write_header
from nearkin.store.records import Dataset, State, StoredModel
from nearkin.store.tables import chunks, datasets, meta, models


def read_state(connection: sa.Connection, known: State) -> State:
    """Return the stored state, reading only what differs from the `known` one."""
    clock = connection.execute(sa.select(meta.c.clock)).scalar_one()
    if clock == known.clock:
        return known
    found_datasets, found_models = {}, {}
    for name, version in connection.execute(sa.select(datasets.c.name, datasets.c.version)).all():
        own = known.datasets.get(name)
        found_datasets[name] = (
            own if own and own.version == version else _dataset(connection, name, own)
        )
    for name, version in connection.execute(sa.select(models.c.name, models.c.version)).all():
        model = known.models.get(name)
        found_models[name] = (
            model if model and model.version == version else _model(connection, name)
        )
    return State(clock, found_datasets, found_models)


def _dataset(connection: sa.Connection, name: str, earlier: Dataset | None) -> Dataset:
    row = connection.execute(datasets.select().where(datasets.c.name == name)).one()
    read = partial(_chunks, connection, name)
    try:
        return read_dataset(name, row.version, row.created, row.header, row.types, read, earlier)
    except (ValueError, OSError, pa.ArrowException) as error:
        raise StoreUnavailableError(
            f"The stored dataset {name!r} is damaged ({error}); restore the store from a backup."
        ) from error


def _chunks(connection: sa.Connection, name: str, first: int, last: int) -> Iterator[bytes]:
    query = sa.select(chunks.c.content).order_by(chunks.c.chunk)
    query = query.where(chunks.c.dataset == name, chunks.c.chunk.between(first, last))
    with connection.execute(query.execution_options(yield_per=4)) as result:
        yield from result.scalars()


def _model(connection: sa.Connection, name: str) -> StoredModel:
    row = connection.execute(models.select().where(models.c.name == name)).one()
    return StoredModel(name, row.version, orjson.loads(row.fields))


def write_clock(connection: sa.Connection, clock: int) -> None:
    connection.execute(meta.update().values(clock=clock))


def write_dataset(connection: sa.Connection, dataset: Dataset, rows: Ints | None) -> None:
    """Store a dataset in which only the numbers `rows` have changed, or all of it if None."""
    name, (header, types) = dataset.name, write_header(dataset)
    fields = {"version": dataset.version, "created": dataset.created, "header": header}
    if rows is None:
        erase_dataset(connection, name)
        connection.execute(datasets.insert().values(name=name, types=types, **fields))
    else:
        connection.execute(datasets.update().where(datasets.c.name == name).values(**fields))
    for chunk, content in write_chunks(dataset, dataset.table.rows if rows is None else rows):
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
        models.insert().values(name=model.name, version=model.version, fields=fields)
    )


def erase_model(connection: sa.Connection, name: str) -> None:
    connection.execute(models.delete().where(models.c.name == name))
