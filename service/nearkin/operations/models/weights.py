"""A request's column of weights, resolved against a table."""

from nearkin.core.table.ordering import Ordering
from nearkin.core.table.table import Table
from nearkin.core.table.weights import WeightColumn, check_weights
from nearkin.operations.context import Context
from nearkin.operations.models.where import check_column, missing_markers


def resolve_weights(
    context: Context, table: Table, name: str | None, field: str = "row_weights"
) -> WeightColumn | None:
    """Check every row's weight in the column `name`, which the request's `field` gives."""
    if name is None:
        return None
    check_column(table.schema, name, field)
    column = WeightColumn(field, Ordering(name, "number", missing_markers(table.schema)))

    def build() -> WeightColumn:
        table.open(context.at(table).work)
        table.map(check_weights, column, context.cache)
        return column

    return context.cached(table, column, build)
