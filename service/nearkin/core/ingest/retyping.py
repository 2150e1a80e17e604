"""Giving a dataset's stored cells other types and roles."""

from dataclasses import replace

import pyarrow as pa

from nearkin.core.arrays import Ints
from nearkin.core.ingest import spelling
from nearkin.core.ingest.amounts import first_doubtful_point
from nearkin.core.ingest.assembly import TypedRows
from nearkin.core.ingest.bookkeeping import with_time_and_group
from nearkin.core.ingest.cells import Cells, RawColumn, Roles, first_true, is_number, is_string
from nearkin.core.ingest.export import to_arrow
from nearkin.core.ingest.features import TypedColumn, feature_as, with_details
from nearkin.core.ingest.inference import capped, require_feature, resolve_roles, type_column
from nearkin.core.ingest.markers import as_markers
from nearkin.core.ingest.numeric import rounding_warnings
from nearkin.core.ingest.targets import infer_target, require_labels
from nearkin.core.table.block import Block
from nearkin.core.table.schema import ColumnType, Schema, TaskName
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError


def retype(
    schema: Schema, block: Block, rows: Ints, roles: Roles
) -> tuple[Schema, Block, list[ApiWarning]]:
    """Apply `roles` to the rows numbered `rows`. Columns that they do not name keep their types.

    A former target or id is ignored unless it is given a type, so that it cannot leak. The result
    is a plain schema, without embeddings.
    """
    markers = schema.markers if roles.missing is None else as_markers(roles.missing)
    table, schema = to_arrow(schema, block), schema.plain
    raws = (
        RawColumn(name, values, markers=markers).derive(values, lambda i: int(rows[i]))
        for name, values in zip(table.column_names, table.columns, strict=True)
    )
    cells = Cells(tuple(raws))
    given = roles
    if roles.target is None and roles.task != "none":
        task = roles.task or ("none" if schema.task == "none" else None)
        given = replace(roles, target=schema.target_name, task=task)
    target, kinds, task = resolve_roles(cells, given)
    new_task = "none" if target is None else schema.task
    typed, has_new_markers = [], markers != schema.markers
    for column, raw in zip(schema.columns, cells.columns, strict=True):
        kind = kinds.get(column.name, column.type)
        if column.name == target:
            is_same = column.type == "target" and kind != "number" and task in (None, schema.task)
            new = TypedColumn(column, raw.values)
            if has_new_markers or not is_same:
                own = schema.task if is_same else task
                new, new_task = _target(raw, own, kind, column.type == "ignore")
        elif kind == "target" or (kind == "id" and column.name not in kinds and roles.id):
            new = type_column(raw, "ignore", False, roles)
        elif kind == column.type == "date":
            order = roles.day_order or column.day_order
            new = (
                feature_as(raw, kind, order)
                if has_new_markers or roles.day_order
                else TypedColumn(column, raw.values)
            )
        elif kind == column.type and not (
            has_new_markers and kind in ("number", "category", "text")
        ):
            new = TypedColumn(column, raw.values)
        else:
            is_unread = column.type == "ignore" and kind != "id"
            new = type_column(_spelled(raw) if is_unread else raw, kind, False, roles)
        if new.column != column:
            _refuse_loss(raw, new)
        typed.append(with_details(new, column))
    retyped = Schema(tuple(each.column for each in typed), new_task, markers)
    warnings = [warning for each in typed for warning in each.warnings]
    require_feature(retyped, warnings)
    columns = {each.column.name: each.values for each in typed}
    retyped = with_time_and_group(retyped, columns, roles, schema)
    return retyped, TypedRows(retyped, len(block), columns).block(), capped(warnings)


def _spelled(raw: RawColumn) -> RawColumn:
    return replace(raw, origin="spelled") if is_string(raw.values.type) else raw


def _target(
    raw: RawColumn, task: TaskName | None, kind: ColumnType, is_unread: bool
) -> tuple[TypedColumn, TaskName]:
    if is_unread or task == "regression" or kind == "number":
        raw = _spelled(raw)
    target = infer_target(raw, task, as_numbers=kind == "number")
    require_labels(raw.name, target.values)
    return TypedColumn(target.column(raw.name), target.values, target.warnings), target.task


def _refuse_loss(raw: RawColumn, new: TypedColumn) -> None:
    """Refuse a type that drops digits or may misread a point."""
    if not is_number(new.values.type):
        return
    if pa.types.is_floating(new.values.type) or new.column.type == "number":
        for warning in rounding_warnings(raw, new.values):
            raise InvalidInputError(warning.message, columns=warning.columns, rows=warning.rows)
    if not is_string(raw.values.type):
        return
    if (row := first_doubtful_point(raw.values)) is not None:
        raise raw.refuse(
            row, "whose point may group digits; upload the file again with `decimal` instead"
        )
    if (row := first_true(spelling.zero_padded(raw.values))) is not None:
        raise raw.refuse(
            row, "whose leading zero a number would lose; upload the file again instead"
        )
