"""Keeping the types, the task and the classes of a dataset that an upload replaces.

Only cells of another kind change them: words in place of numbers, or fractions in place of words.
"""

from contextlib import suppress
from dataclasses import replace

import pyarrow as pa

from nearkin.core.ingest import numeric, spelling
from nearkin.core.ingest.cells import STRING, RawColumn, Roles, is_number, is_string
from nearkin.core.ingest.features import TypedColumn, feature_as, infer_feature
from nearkin.core.ingest.matching import keep_stored
from nearkin.core.ingest.targets import Target, conform_target, infer_target
from nearkin.core.table.dates import DayOrder
from nearkin.core.table.schema import Column, TaskName
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, quote


def keep_type(
    raw: RawColumn, former: Column, is_first: bool, order: DayOrder, roles: Roles
) -> TypedColumn:
    kept = inferred = None
    with suppress(InvalidInputError):
        inferred = infer_feature(raw, is_first, order)
    if inferred and (inferred.column.type, inferred.column.unit) == (former.type, former.unit):
        kept = inferred
    elif former.type not in ("vector", "id", "target") and not _is_other_kind(raw, former):
        with suppress(InvalidInputError):
            kept = feature_as(raw, former.type, order, former.unit)
    if kept is None:
        return inferred or infer_feature(raw, is_first, order)
    if inferred and (new := inferred.column.type) != kept.column.type:
        kept.warnings.append(_warning(raw, f"type {former.type}", f"list it under `{new}`"))
    if former.has_spelled_levels and is_string(raw.values.type) and kept.values.type == STRING:
        return replace(kept, values=keep_stored(raw, kept.values, raw.name, roles.had_level))
    return kept


def keep_target(raw: RawColumn, task: TaskName | None, as_numbers: bool, roles: Roles) -> Target:
    former, kept = roles.former, None
    if former and former.target_name == raw.name and task in (None, former.task) and not as_numbers:
        with suppress(InvalidInputError):
            if task or not _is_other_kind(raw, former.target):
                kept = conform_target(raw, former, roles.had_level)
    if kept is None:
        return infer_target(raw, task, as_numbers)
    with suppress(InvalidInputError):
        if infer_target(raw, task).task != kept.task:
            kept.warnings.append(_warning(raw, f"task {kept.task}", "set `task`"))
    return kept


def _is_other_kind(raw: RawColumn, former: Column) -> bool:
    """Return whether plain fractions or lists have come where the dataset had levels or text."""
    if former.type in ("number", "ignore") or former.dtype == pa.float64():
        return False
    if raw.origin == "spelled":
        numbers, other = spelling.parse_numbers(raw.values, raw.decimal, raw.missing)
        return other is None and numeric.first_fraction(numbers) is not None
    if is_number(raw.values.type):
        return numeric.first_fraction(numeric.read_numbers(raw)) is not None
    return bool(pa.types.is_nested(raw.values.type))


def _warning(raw: RawColumn, what: str, advice: str) -> ApiWarning:
    message = f"Column {quote(raw.name)} keeps the {what} that it had; {advice} to change that."
    return raw.warn("type_kept", message)
