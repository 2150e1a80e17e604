"""Inferring the schema of a new dataset from its cells."""

from collections.abc import Mapping

from nearkin.core.ingest.assembly import TypedRows
from nearkin.core.ingest.bookkeeping import with_time_and_group, without_keys
from nearkin.core.ingest.cells import STRING, Cells, RawColumn, Roles, is_string, one_array
from nearkin.core.ingest.dates import names_date
from nearkin.core.ingest.features import TypedColumn, feature_as, infer_feature, with_details
from nearkin.core.ingest.keeping import keep_target, keep_type
from nearkin.core.ingest.levels import read_ids
from nearkin.core.ingest.markers import as_markers, with_markers
from nearkin.core.ingest.names import match_names
from nearkin.core.ingest.targets import require_labels
from nearkin.core.table.block import Block
from nearkin.core.table.dates import orders_shown
from nearkin.core.table.schema import Column, ColumnType, Schema, TaskName
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, listing, quote

MAX_WARNINGS_PER_CODE = 20


def infer(cells: Cells, roles: Roles) -> tuple[Schema, Block, list[ApiWarning]]:
    """Like `infer_types`, with the rows in one block."""
    rows, warnings = infer_types(cells, roles)
    return rows.schema, rows.block(), warnings


def infer_types(cells: Cells, roles: Roles) -> tuple[TypedRows, list[ApiWarning]]:
    """Type every column. The result has at least one row and one feature."""
    if not len(cells):
        raise cells.refuse("The table has no rows; send at least one")
    former = roles.former.plain.by_name if roles.former else {}
    _refuse_doubtful_header(cells, former)
    name, kinds, task = resolve_roles(cells, roles)
    markers = as_markers(roles.missing)
    cells = with_markers(cells, markers)
    spelled = {column for column, kind in kinds.items() if kind != "number"} - {name}
    spelled |= {own for own in cells.names if names_date(own)}
    spelled |= {own.name for own in former.values() if own.dtype == STRING}
    cells = cells.with_spelling(spelled | ({name} if name and task == "classification" else set()))
    warnings, given = list(cells.warnings), {}
    if name is not None:
        raw_target = cells.columns[cells.names.index(name)]
        target = keep_target(raw_target, task, kinds.get(name) == "number", roles)
        labels, task = require_labels(name, target.values), target.task
        given[name] = TypedColumn(target.column(name), labels, target.warnings)
    raws = list(cells.columns)
    typed = [
        given.get(raw.name) or type_column(raw, kinds.get(raw.name), i == 0, roles)
        for i, raw in enumerate(raws)
    ]
    typed = without_keys(
        typed, raws, [raw.name not in kinds and raw.name not in former for raw in raws]
    )
    typed = [with_details(each, former.get(each.column.name)) for each in typed]
    schema = Schema(tuple(each.column for each in typed), task or "none", markers)
    warnings += [warning for each in typed for warning in each.warnings]
    require_feature(schema, warnings)
    columns = {each.column.name: each.values for each in typed}
    schema = with_time_and_group(
        schema, columns, roles, roles.former if roles.is_followed else None
    )
    return TypedRows(schema, len(cells), columns), capped(warnings)


def type_column(
    raw: RawColumn, kind: ColumnType | None, is_first: bool, roles: Roles
) -> TypedColumn:
    if kind == "id":
        ids = read_ids(raw)
        return TypedColumn(Column(raw.name, "id", ids.type), ids)
    former = roles.former.plain.by_name.get(raw.name) if roles.former else None
    order = roles.day_order
    if former and former.day_order and not order:  # It stays, unless these dates show another.
        is_shown = is_string(raw.values.type) and orders_shown(one_array(raw.values))
        order = None if is_shown else former.day_order
    if kind is not None:
        return feature_as(raw, kind, order)
    if former is None:
        return infer_feature(raw, is_first, order)
    return keep_type(raw, former, is_first, order, roles)


def _refuse_doubtful_header(cells: Cells, former: Mapping[str, Column]) -> None:
    for warning in cells.warnings:
        if warning.code in ("numeric_header", "header_like_row") and set(cells.names) - set(former):
            raise InvalidInputError(warning.message)


def resolve_roles(
    cells: Cells, roles: Roles
) -> tuple[str | None, dict[str, ColumnType], TaskName | None]:
    """Return the target's name, the type that the user gave each named column, and the task.

    The target may also be listed under `number`, or under `category`, which means classification.
    """
    choices = listing(cells.names, limit=40)
    if roles.target is None and roles.task != "none":
        raise cells.refuse(
            f"`target` is required unless `task` is none; set it to one of {choices}"
        )
    if roles.target is not None and roles.task == "none":
        raise InvalidInputError(
            f"`task` is none, so there is no target; list {quote(roles.target)} under `ignore` to "
            "keep it out of the distance, or leave out `task`."
        )
    asked: list[tuple[str, ColumnType]] = [] if roles.target is None else [(roles.target, "target")]
    asked += [] if roles.id is None else [(roles.id, "id")]
    listed: tuple[ColumnType, ...] = ("ignore", "number", "category", "text", "date")
    asked += [(name, kind) for kind in listed for name in getattr(roles, kind)]
    matches = match_names((name for name, _ in asked), cells.names)
    kinds: dict[str, ColumnType] = {}
    for given, kind in asked:
        if given not in matches:
            raise cells.refuse(
                f"`{kind}` names {quote(given)}, which is no column; use one of {choices}"
            )
        earlier = kinds.get(matches[given], kind)
        if earlier != kind and not (earlier == "target" and kind in ("number", "category")):
            raise InvalidInputError(
                f"Column {quote(given)} is named by both `{earlier}` and `{kind}`; keep one.",
                columns=[given],
            )
        kinds[matches[given]] = kind
    if roles.target is None:
        return None, kinds, "none"
    target = matches[roles.target]
    task = roles.task or ("classification" if kinds[target] == "category" else None)
    return target, kinds, task


def require_feature(schema: Schema, warnings: list[ApiWarning]) -> None:
    if schema.features:
        return
    if cause := next((own for own in warnings if own.code == "ignore_inferred"), None):
        message = f"No column is left as a feature. {cause.message}"
        raise InvalidInputError(message, columns=cause.columns)
    raise InvalidInputError(
        "No column is left as a feature; "
        "send at least one that is not the target, the id or listed under `ignore`."
    )


def capped(warnings: list[ApiWarning]) -> list[ApiWarning]:
    """Keep the first few warnings of each code, so that a wide table gives a short reply."""
    by_code: dict[str, list[ApiWarning]] = {}
    for warning in warnings:
        by_code.setdefault(warning.code, []).append(warning)
    kept = []
    for code, group in by_code.items():
        kept += group[:MAX_WARNINGS_PER_CODE]
        if rest := group[MAX_WARNINGS_PER_CODE:]:
            message = f"The warning {code} also holds for {len(rest):,} more columns."
            columns = tuple(name for warning in rest for name in warning.columns)
            kept.append(ApiWarning(code, message, columns=columns))
    return kept
