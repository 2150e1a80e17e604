"""Reading the target column as class labels or regression targets."""

from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.ingest import numeric, spelling
from nearkin.core.ingest.cells import (
    STRING,
    RawColumn,
    count_present,
    first_present,
    first_true,
    is_number,
    is_string,
    one_array,
)
from nearkin.core.ingest.levels import read_as, read_strings
from nearkin.core.ingest.markers import placeholder_warnings
from nearkin.core.table.schema import TaskName
from nearkin.core.table.views import MAX_TARGET
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, listing, quote

MAX_INTEGER_CLASSES = 20


@dataclass(frozen=True)
class Target:
    """The target of every row, null where it is missing."""

    values: pa.Array
    task: TaskName
    warnings: list[ApiWarning] = field(default_factory=list)


def infer_target(raw: RawColumn, task: TaskName | None, as_numbers: bool = False) -> Target:
    """Type the target, and pick the task unless it is given."""
    _refuse_unfit(raw)
    if raw.declared == "category" and task is None and not as_numbers:
        task = "classification"
    if task == "regression":
        return _regression(raw, numeric.read_numbers(raw, ", or set `task` to classification"))
    if as_numbers:
        return _from_numbers(raw, numeric.read_numbers(raw), task)
    try:
        numbers = numeric.find_numbers(raw, ", or set `task` to classification for string labels")
    except InvalidInputError:
        if task is None or raw.origin != "spelled":
            raise
        numbers = None
    if task is None and numbers is not None and _has_unit(raw):
        return _regression(raw, numbers)
    if numbers is not None and (count_present(numbers) or raw.origin != "spelled"):
        return _from_numbers(raw, numbers, task)
    if raw.origin == "spelled":
        text = spelling.present(raw.values, raw.missing)
        booleans = spelling.parse_booleans(text)
        if booleans.null_count == text.null_count < len(text):
            return Target(one_array(booleans), "classification")
    elif pa.types.is_boolean(raw.values.type):
        return Target(one_array(raw.values), "classification")
    target = _strings(raw)
    return replace(target, warnings=target.warnings + placeholder_warnings(raw, target.values))


def conform_target(raw: RawColumn, dtype: pa.DataType, task: TaskName) -> Target:
    """Read the target with an existing dataset's `dtype` and `task`."""
    _refuse_unfit(raw)
    if task == "regression":
        return _regression(raw, numeric.read_numbers(raw))
    if dtype != STRING:
        return Target(read_as(raw, dtype), task)
    if not raw.is_empty and not is_string(raw.values.type):
        reason = "but the dataset's labels are strings; send it as a string"
        raise raw.refuse(first_present(raw.values), reason)
    return _strings(raw)


def require_labels(name: str, values: pa.Array) -> pa.Array:
    """Return the targets of a new dataset, whose type only a value can show."""
    if values.null_count == len(values):
        raise InvalidInputError(
            f"No row has a value in the target column {quote(name)}; "
            "send at least one row with a target.",
            columns=[name],
        )
    return values


def _refuse_unfit(raw: RawColumn) -> None:
    dtype = raw.values.type
    if raw.origin == "mixed":
        raise raw.refuse(
            raw.odd_row,
            "which differs in type from other targets; "
            "make them all strings, all numbers or all booleans",
        )
    fits = is_string(dtype) or is_number(dtype) or pa.types.is_boolean(dtype)
    if raw.origin == "nested" or not (fits or raw.is_empty):
        reason = "but a target is a string, a number or a boolean; convert it, or pick another"
        raise raw.refuse(first_present(raw.values), reason)


def _has_unit(raw: RawColumn) -> bool:
    """Return whether the first numbers are written as money or percentages, which are no labels."""
    head = raw.values.slice(0, 64)
    unit = f"{spelling.CURRENCY}|%"
    return is_string(head.type) and bool(pc.any(pc.match_substring_regex(head, unit)).as_py())


def _from_numbers(raw: RawColumn, numbers: pa.ChunkedArray, task: TaskName | None) -> Target:
    integers = numeric.as_integers(raw, numbers)
    if integers is None:
        if task is None:
            return _regression(raw, numbers)
        if raw.origin == "spelled":
            return Target(read_strings(raw), task)
        reason = "but labels are strings, booleans or 64-bit integers; set `task` to regression"
        row = numeric.first_fraction(numbers)
        raise raw.refuse(first_present(numbers) if row is None else row, reason)
    if task is not None:
        return Target(one_array(integers), task)
    n_values = pc.count_distinct(integers).as_py()
    classify = n_values <= MAX_INTEGER_CLASSES
    target = (
        Target(one_array(integers), "classification") if classify else _regression(raw, numbers)
    )
    message = (
        f"The target {quote(raw.name)} holds {n_values:,} distinct integers, so the task is "
        f"{target.task}; set `task` to {'regression' if classify else 'classification'} "
        "if that is wrong."
    )
    return replace(target, warnings=[raw.warn("task_inferred", message), *target.warnings])


def _regression(raw: RawColumn, numbers: pa.ChunkedArray) -> Target:
    values = one_array(numeric.as_floats(numbers))
    too_large = pc.greater(pc.abs(values), pa.scalar(MAX_TARGET, values.type))
    if (row := first_true(too_large)) is not None:
        raise raw.refuse(row, "but a regression target may be at most 1e150 in size; rescale it")
    return Target(values, "regression", numeric.rounding_warnings(raw, numbers))


def _strings(raw: RawColumn) -> Target:
    if raw.origin != "spelled" or raw.markers is not None:
        return Target(read_strings(raw), "classification")
    labels = one_array(spelling.composed(spelling.trimmed(raw.values)).cast(STRING))
    suspect = spelling.spells_missing(labels)
    if (row := first_true(suspect)) is None:
        return Target(labels, "classification")
    message = (
        f"The target {quote(raw.name)} keeps {listing(labels.filter(suspect).unique().to_pylist())}"
        f" as a label, first at {raw.locate(row)}; empty those cells, "
        "or list it under `missing`, if they mean no target."
    )
    return Target(labels, "classification", [raw.warn("missing_like_label", message, row)])
