"""Creating, replacing, appending to and deleting datasets and their rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Ints
from nearkin.core.ingest import Cells, Roles, cells_from_arrays, cells_from_records, conform, infer
from nearkin.core.notices import Notice
from nearkin.core.table import edits
from nearkin.core.table.schema import Schema
from nearkin.core.table.table import Table
from nearkin.errors import (
    ConflictError,
    InvalidInputError,
    NotFoundError,
    TooLargeError,
    listing,
)
from nearkin.operations.context import Context, check_version, find
from nearkin.operations.describe import describe
from nearkin.operations.stored_models import refuse_breaking
from nearkin.operations.uploads import Upload, reading
from nearkin.schemas.base import Reply
from nearkin.schemas.datasets import AppendRequest, CreateRequest, DeleteRowsQuery, RoleOptions
from nearkin.store.catalog import Write
from nearkin.store.records import Dataset


@dataclass(frozen=True)
class Terms:
    """The conditions of a write: an `If-Match` header, and whether it may break stored models."""

    if_match: str | None = None
    force: bool = False


def create_dataset(context: Context, request: CreateRequest) -> Reply:
    _refuse_taken(context.catalog.state.datasets.get(request.name))
    roles = _roles(request, "y" if request.X is not None else None)
    table, notices = _build(context, _cells(context, request, None, roles.target or "y"), roles)
    with _writing(context, request.name, Terms()) as write:
        _refuse_taken(write.state.datasets.get(request.name))
        dataset = write.create(request.name, table, notices)
    return describe(context, dataset)


def put_dataset(
    context: Context, name: str, upload: Upload, options: RoleOptions, terms: Terms
) -> tuple[Reply, bool]:
    """Create or replace a dataset from a file. Also returns whether it is new."""
    with reading(context, upload) as read:
        table, notices = _build(context, read(), _roles(options, None))
    with _writing(context, name, terms) as write:
        is_new = name not in write.state.datasets
        dataset = write.create(name, table, notices)
    return describe(context, dataset), is_new


def delete_dataset(context: Context, name: str, terms: Terms) -> None:
    with _writing(context, name, terms) as write:
        find(write.state.datasets, name, "dataset")
        write.delete(name)


def append_rows(context: Context, name: str, rows: AppendRequest | Upload, terms: Terms) -> Reply:
    def append(read: Callable[[Schema], Cells]) -> Reply:
        with _writing(context, name, terms) as write:
            old = find(write.state.datasets, name, "dataset")
            block, notices = conform(read(old.table.schema), old.table.schema)
            table, written = edits.append_rows(old.table, block)
            _check_size(context, table.n_rows, 0)
            dataset = write.change(old, table, written)
        return describe(context, dataset, notices)

    context.dataset(name)
    if isinstance(rows, AppendRequest):
        return append(lambda schema: _cells(context, rows, schema, schema.target.name))
    with reading(context, rows) as read:
        cells = read()
        return append(lambda _: cells)


def delete_rows(context: Context, name: str, which: DeleteRowsQuery, terms: Terms) -> Reply:
    if not which.row and not which.id:
        raise InvalidInputError("No rows are named; send `row` or `id`, once for each row.")
    with _writing(context, name, terms) as write:
        old = find(write.state.datasets, name, "dataset")
        positions = np.union1d(_by_number(old, which.row), _by_id(old, which.id))
        table = edits.delete_rows(old.table, positions)
        dataset = write.change(old, table, old.table.rows[positions])
    return describe(context, dataset)


@contextmanager
def _writing(context: Context, name: str, terms: Terms) -> Iterator[Write]:
    with context.catalog.write() as write:
        old = write.state.datasets.get(name)
        check_version(terms.if_match, name, old.version if old else None)
        yield write
        if old is not None and not terms.force:
            refuse_breaking(context, write.state, old)


def _refuse_taken(dataset: Dataset | None) -> None:
    if dataset is not None:
        raise ConflictError(
            f"A dataset {dataset.name!r} exists already; choose another name, delete it, or "
            f"replace it with PUT /datasets/{dataset.name}."
        )


def _roles(options: RoleOptions, default_target: str | None) -> Roles:
    lists = map(tuple, (options.ignore, options.number, options.category, options.text))
    target = default_target if options.target is None else options.target
    return Roles(target, options.task, options.id, *lists)


def _cells(context: Context, request: AppendRequest, schema: Schema | None, target: str) -> Cells:
    rows = request.rows or request.X or []
    width = len(rows[0]) if rows else 0
    _check_size(context, len(rows), width)
    context.cache.require(24 * len(rows) * width, "Reading the rows")
    if request.X is None or request.y is None:
        return cells_from_records(request.rows or [])
    if schema is None:
        return cells_from_arrays(request.X, request.y, None, target)
    names = [column.name for column in schema.columns if column.type != "target"]
    if width != len(names):
        names = list(schema.feature_names)
    return cells_from_arrays(request.X, request.y, names, target)


def _build(context: Context, cells: Cells, roles: Roles) -> tuple[Table, tuple[Notice, ...]]:
    schema, block, notices = infer(cells, roles)
    del cells
    _check_size(context, len(block), max(schema.width, len(schema.columns) - 1))
    return edits.new_table(schema, block), tuple(notices)


def _check_size(context: Context, n_rows: int, width: int) -> None:
    settings = context.settings
    for size, limit, what in (
        (n_rows, settings.max_rows, "rows"),
        (width, settings.max_width, "columns"),
    ):
        if size > limit:
            raise TooLargeError(
                f"The dataset would have {size:,} {what} and the limit is {limit:,}; send fewer."
            )


def _by_number(dataset: Dataset, numbers: list[int]) -> Ints:
    rows, wanted = dataset.table.rows, np.array(numbers, np.int64)
    positions = np.minimum(np.searchsorted(rows, wanted), len(rows) - 1)
    _refuse_unknown(dataset, "numbered", wanted[rows[positions] != wanted].tolist())
    return positions


def _by_id(dataset: Dataset, ids: list[str]) -> Ints:
    column = dataset.table.schema.id
    if not ids:
        return np.zeros(0, np.int64)
    if column is None:
        raise InvalidInputError(f"{dataset.name!r} has no id column; delete by `row` instead.")
    known = dataset.table.column(column.name).cast(pa.large_string())
    positions = np.flatnonzero(pc.is_in(known, value_set=pa.array(ids, pa.large_string())))
    found = set(known.take(positions).to_pylist())
    _refuse_unknown(dataset, "with the id", [key for key in ids if key not in found])
    return positions


def _refuse_unknown(dataset: Dataset, how: str, unknown: list[int] | list[str]) -> None:
    if unknown:
        raise NotFoundError(
            f"{dataset.name!r} has no row {how} {listing(unknown)}, so nothing was deleted."
        )
