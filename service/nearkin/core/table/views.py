"""The table that a model sees: its own target, and only the rows that have a value there.

A dataset just names its default target. So whether a row is labelled depends on the model. A
marker such as 999 is no value.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Ints
from nearkin.core.cache import Cache
from nearkin.core.table.block import Block
from nearkin.core.table.filters import RowFilter
from nearkin.core.table.levels import level_of
from nearkin.core.table.schema import Column, Schema, TaskName
from nearkin.core.table.segment import Segment
from nearkin.core.table.shard import Derived, Shard
from nearkin.core.table.table import Part, Table
from nearkin.errors import InvalidInputError, quote

T = TypeVar("T")

# Squares of larger targets, summed over many rows, would overflow.
MAX_TARGET = 1e150


def with_target(schema: Schema, name: str, task: TaskName) -> Schema:
    """Return the schema in which the column `name` is the target. A former one is `withheld`."""
    if (name, task) == (schema.target_name, schema.task):
        return schema

    def retyped(column: Column) -> Column:
        if column.name == name:
            return replace(column, type="target", dtype=_target_dtype(column, task))
        if column.type == "target":
            return replace(column, type="number" if schema.task == "regression" else "category")
        return column

    former = schema.withheld if name == schema.target_name else schema.target_name
    time, group = (None if own == name else own for own in (schema.time, schema.group))
    columns = tuple(map(retyped, schema.columns))
    return replace(schema, columns=columns, task=task, time=time, group=group, withheld=former)


def _target_dtype(column: Column, task: TaskName) -> pa.DataType:
    is_numeric = pa.types.is_integer(column.dtype) or pa.types.is_floating(column.dtype)
    if task == "regression" and not is_numeric:
        raise InvalidInputError(
            f"`task` is regression, but {quote(column.name)} holds labels; leave `task` out.",
            columns=[column.name],
        )
    if task == "regression":
        return pa.float64()
    if column.type == "category" and pa.types.is_floating(column.dtype):
        return pa.large_string()
    return pa.int64() if is_numeric else column.dtype


def under_schema(rows: Segment, schema: Schema) -> Segment:
    """Return all of some rows under a schema that `with_target` has made of their own."""
    if rows.schema == schema:
        return rows
    own, numbers = rows.schema, rows.block.numbers
    if schema.spans != own.spans:
        columns = [
            numbers[:, own.spans[name]]
            if name in own.spans
            else rows.column(name).to_numpy(zero_copy_only=False)[:, None]
            for name in schema.spans
        ]
        numbers = np.ascontiguousarray(np.hstack([numbers[:, :0], *columns]))
    others = {name: rows.column(name) for name in schema.other_names}
    others[schema.target.name] = _as_targets(rows, schema.target)
    return Segment(schema, rows.rows, Block(numbers, others).narrowed())


def _as_targets(rows: Segment, target: Column) -> pa.Array:
    cells, fault, remedy = rows.unmarked(target.name), None, ""
    if target.dtype == pa.large_string() and cells.type != target.dtype:
        return pa.array(list(map(level_of, cells.to_pylist())), target.dtype)
    if target.dtype == pa.float64():
        cells = cells.cast(target.dtype, safe=False)
        fault, remedy = pc.greater(pc.abs(cells), MAX_TARGET), "a target may be 1e150 at most"
    elif cells.type != target.dtype:
        fault = pc.or_(pc.not_equal(cells, pc.floor(cells)), pc.greater(pc.abs(cells), 2.0**53))
        remedy = "numbers are labels only if they are whole; set `task` to regression"
    if fault is not None and (row := pc.index(fault, True).as_py()) >= 0:
        raise InvalidInputError(
            f"The target {quote(target.name)} has {cells[row].as_py():g} in row {rows.rows[row]}, "
            f"but {remedy}.",
            columns=[target.name],
            rows=[rows.rows[row]],
        )
    return cells.cast(target.dtype)


def _labelled(schema: Schema, rows: Segment) -> Segment:
    rows = under_schema(rows, schema)
    targets = rows.block.others[schema.target.name]
    return rows.take(np.flatnonzero(targets.is_valid())) if targets.null_count else rows


def labelled(table: Table, name: str, task: TaskName, cache: Cache) -> Table:
    """Return the rows that have a value in the column `name`, with that as their target.

    The shards of `table` must have their profiles. Those of the result are not open yet.
    """
    schema = with_target(table.schema, name, task)
    if schema is table.schema and not table.missing(name):
        return table
    if not any(counts := count_values(table, name, cache)):
        raise InvalidInputError(
            f"No row has a value in the target {quote(name)}, so none can vote; send outcomes.",
            columns=[name],
        )
    return _view(table, schema, (name, task), partial(_labelled, schema), counts, cache)


def count_values(table: Table, name: str, cache: Cache) -> list[int]:
    """Count each segment's cells in a column that are neither missing nor markers."""
    if table.schema.by_name[name].markers:
        return cache.get(table, ("values", name), lambda: table.map(_count_unmarked, name))

    def count(part: Part) -> int:
        known, spans = part.known if isinstance(part, Shard) else part, table.schema.spans
        if name in spans:
            return int(known.summary.count[spans[name].start])
        return len(part) - known.missing(name)

    return list(map(count, table.segments))


def _count_unmarked(rows: Segment, name: str) -> int:
    return len(rows) - int(rows.unmarked(name).null_count)


class Recent(NamedTuple):
    """The rows from the number `first_row` on that match `where`."""

    first_row: int
    where: RowFilter


def _recent(recent: Recent, cache: Cache, rows: Segment) -> Segment:
    return rows.take(_recent_positions(rows, recent, cache))


def _recent_positions(rows: Segment, recent: Recent, cache: Cache) -> Ints:
    return np.flatnonzero((rows.rows >= recent.first_row) & recent.where.matches(rows, cache))


def _count_recent(rows: Segment, recent: Recent, cache: Cache) -> int:
    return len(_recent_positions(rows, recent, cache))


def recent_rows(table: Table, recent: Recent, cache: Cache) -> Table | None:
    """Return a table of the `recent` rows, if there are any."""
    key = recent.first_row, recent.where.key
    counts = cache.get(table, ("counts", key), lambda: table.map(_count_recent, recent, cache))
    make = partial(_recent, recent, cache)
    return _view(table, table.schema, key, make, counts, cache) if any(counts) else None


@dataclass(frozen=True, eq=False)
class _Held(Generic[T]):
    """A cached value, with the memory that it alone takes."""

    value: T
    nbytes: int


def _view(
    table: Table,
    schema: Schema,
    key: Hashable,
    make: Callable[[Segment], Segment],
    counts: list[int],
    cache: Cache,
) -> Table:
    """Each segment's view is cached with it, so that a write costs only the segments it changes."""

    def derive(part: Part, count: int) -> _Held[Part]:
        if isinstance(part, Shard):  # A cached value must not refer to its owner.
            source = Derived(replace(part), make)
            return _Held(Shard(part.executor, source, part.first, part.last, count), 0)
        cache.require(2 * part.nbytes, "Selecting the rows that vote")
        return _Held(own := make(part), own.nbytes)

    parts: list[Part] = []
    for part, count in zip(table.segments, counts, strict=True):
        if count == len(part) and schema is table.schema:
            parts.append(part)
        elif count:
            parts.append(cache.get(part, ("view", key), partial(derive, part, count)).value)
    view = Table(schema, tuple(parts), table.next_row, table.lineage)
    return cache.get(table, ("view", key), lambda: _Held(view, 0), tuple(map(id, parts))).value
