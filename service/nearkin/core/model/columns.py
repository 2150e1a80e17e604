"""The fields that name other columns than features: `where`, and a column of weights."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from nearkin.core.ingest.cells import MISSING
from nearkin.core.ingest.names import match_names
from nearkin.core.runtime import Runtime
from nearkin.core.table.block import Block
from nearkin.core.table.conditions import conditions_of
from nearkin.core.table.filters import BY_SIZE, Condition, Operator, RowFilter
from nearkin.core.table.ordering import (
    MISSING_RANK,
    Ordering,
    find_ordering,
    rank_cells,
    rank_periods,
    rank_values,
    ranks_of,
)
from nearkin.core.table.schema import Schema
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.core.table.weights import WeightColumn, check_weights
from nearkin.errors import InvalidInputError, listing, quote


@dataclass(frozen=True, eq=False)
class Where:
    """Each of `varying` compares a stored column with the query's cell in the named column."""

    fixed: tuple[Condition, ...]
    varying: tuple[tuple[Ordering, Operator, str], ...]

    def for_queries(self, queries: Block, schema: Schema) -> RowFilter:
        """`queries` follows `schema`, and holds the `query_columns`."""
        return self._with_operands(partial(cells_of, queries, schema))

    def for_stored(self, rows: Segment) -> RowFilter:
        """Return the filter for queries that are stored rows, of this dataset or of another."""

        def cells(name: str) -> pa.Array:
            own = match_names([name], _single_valued(rows.schema)).get(name)
            if own is None:
                raise InvalidInputError(
                    f"`where` reads {quote(name)} from each test row, but the test dataset lacks "
                    "that column; add it."
                )
            return rows.column(own)

        return self._with_operands(cells)

    def _with_operands(self, cells: Callable[[str], pa.Array]) -> RowFilter:
        varying = (
            Condition(ordering, operator, rank_cells(cells(name), ordering, _place(name)))
            for ordering, operator, name in self.varying
        )
        return RowFilter(self.fixed, tuple(varying))


def cells_of(queries: Block, schema: Schema, name: str) -> pa.Array:
    if name in queries.others:
        return queries.others[name]
    return pa.array(queries.numbers[:, schema.spans[name].start], from_pandas=True)


def _place(name: str) -> str:
    return f"A query's {quote(name)}, which `where` reads,"


def _single_valued(schema: Schema) -> list[str]:
    columns = (column.plain for column in schema.columns)
    return [c.name for c in columns if c.type != "vector" and not pa.types.is_nested(c.dtype)]


def check_column(schema: Schema, name: str, field: str) -> None:
    """Refuse a column that cannot be compared. `field` is the request's field that names it."""
    if name not in (usable := _single_valued(schema)):
        raise InvalidInputError(
            f"`{field}` names {quote(name)}, which is no column of single values; use one of "
            f"{listing(usable)}.",
            columns=[name],
        )


def query_columns(where: dict[str, Any] | None, schema: Schema) -> tuple[str, ...]:
    """Check the columns of `where`, and return those that it reads from each query."""
    names = []
    for column, _, operand in conditions_of(where or {}):
        check_column(schema, column, "where")
        if isinstance(operand, dict):
            check_column(schema, operand["query"], "where")
            names.append(operand["query"])
    return tuple(dict.fromkeys(names))


def missing_markers(schema: Schema) -> frozenset[str]:
    return frozenset(MISSING if schema.markers is None else schema.markers)


def ordering_of(run: Runtime, table: Table, name: str, *, by_size: bool) -> Ordering:
    """Decide how a column compares. See `find_ordering`."""

    def find() -> Ordering:
        table.open(run.at(table).work)
        return find_ordering(table, name, missing_markers(table.schema), by_size=by_size)

    return run.cached(table, ("ordering", name, by_size), find)


def resolve_where(run: Runtime, table: Table, where: dict[str, Any] | None) -> Where | None:
    if not where:
        return None
    query_columns(where, table.schema)
    fixed, varying = [], []
    for column, operator, operand in conditions_of(where):
        ordering = ordering_of(run, table, column, by_size=operator in BY_SIZE)
        if isinstance(operand, dict):
            varying.append((ordering, operator, operand["query"]))
            continue
        values, lasts = operand if isinstance(operand, list) else [operand], None
        if ordering.kind == "date":
            ranked, lasts = rank_periods(values, ordering, "`where`")
        else:
            ranked = rank_values(values, ordering, "`where`")
        if operator in BY_SIZE and ranked.ranks[0] == MISSING_RANK:
            raise InvalidInputError(
                f"`where` has {quote(operand)} for {quote(column)}, which stands for a missing "
                f"cell, and nothing is `{operator}` that; use `eq` or `ne`."
            )
        fixed.append(Condition(ordering, operator, ranked, lasts))
    return Where(tuple(fixed), tuple(varying))


def check_cells(run: Runtime, table: Table, where: dict[str, Any] | None) -> None:
    """Raise unless `where` can compare every cell that it reads from a local table."""
    if (resolved := resolve_where(run, table, where)) is None:
        return
    orderings = [own.ordering for own in resolved.fixed] + [own[0] for own in resolved.varying]
    for ordering in dict.fromkeys(orderings):
        for segment in table.local:
            ranks_of(segment, ordering, run.cache)


def resolve_weights(
    run: Runtime, table: Table, name: str | None, field: str = "row_weights"
) -> WeightColumn | None:
    """Check every row's weight in the column `name`, which the request's `field` gives."""
    if name is None:
        return None
    check_column(table.schema, name, field)
    column = WeightColumn(field, Ordering(name, "number", missing_markers(table.schema)))

    def build() -> WeightColumn:
        table.open(run.at(table).work)
        table.map(check_weights, column, run.cache)
        return column

    return run.cached(table, column, build)
