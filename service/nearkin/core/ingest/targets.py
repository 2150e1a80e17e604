"""Reading the target column as class labels or regression targets."""

from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.ingest import numeric, quantities, spelling
from nearkin.core.ingest.amounts import without_unit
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
from nearkin.core.ingest.markers import marker_warnings, with_marker_levels
from nearkin.core.ingest.matching import HasLevel, keep_stored
from nearkin.core.table.schema import Column, Schema, TaskName
from nearkin.core.table.views import MAX_TARGET
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, quote

MAX_INTEGER_CLASSES = 20
_MIN_LABELS_TO_DOUBT = 50


@dataclass(frozen=True)
class Target:
    """The target of every row, null where it is missing."""

    values: pa.Array
    task: TaskName
    warnings: list[ApiWarning] = field(default_factory=list)
    unit: str = ""

    def column(self, name: str) -> Column:
        return Column(name, "target", self.values.type, unit=self.unit)


def infer_target(raw: RawColumn, task: TaskName | None, as_numbers: bool = False) -> Target:
    """Type the target, and pick the task unless it is given."""
    unit = ""
    if task != "classification" and raw.declared != "category":
        raw = _if_quantities(raw, task)
        if unit := _unit(raw, task):
            raw, task = without_unit(raw, unit), "regression"
    _refuse_unfit(raw)
    return replace(_noting_markers(raw, _infer(raw, task, as_numbers)), unit=unit)


def _unit(raw: RawColumn, task: TaskName | None) -> str:
    """Return the unit of targets such as "39.5 mm". A few that recur are labels by default."""
    if not is_string(raw.values.type):
        return ""
    text = spelling.present(raw.values, raw.missing)
    unit = quantities.shared_unit(text) if count_present(text) else ""
    is_label = unit and not task and quantities.find_unclear_cell(raw, one_array(text)) is None
    return "" if is_label else unit


def _if_quantities(raw: RawColumn, task: TaskName | None) -> RawColumn:
    """Let JSON's strings stand for numbers, unless they are labels such as "1" and "2"."""
    if (spelled := numeric.find_quoted_numbers(raw)) is raw:
        return raw
    return spelled if _infer(spelled, task, False).task == "regression" else raw


def _noting_markers(raw: RawColumn, target: Target) -> Target:
    return replace(target, warnings=target.warnings + marker_warnings(raw, target.values, ()))


def _infer(raw: RawColumn, task: TaskName | None, as_numbers: bool) -> Target:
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
    if task is None:
        _refuse_doubtful_labels(raw, target.values)
    return target


def _refuse_doubtful_labels(raw: RawColumn, labels: pa.Array) -> None:
    advice = "or set `task` to classification"
    if (row := quantities.find_unclear_cell(raw, labels)) is not None:
        raise raw.refuse(row, f"{quantities.ADVICE}, {advice}")
    n_classes = pc.count_distinct(labels).as_py()
    if n_classes > _MIN_LABELS_TO_DOUBT and 2 * n_classes > count_present(labels):
        raise InvalidInputError(
            f"The target {quote(raw.name)} has {n_classes:,} labels in {len(labels):,} rows; check "
            f"`target`, and write any quantities as plain numbers, {advice}.",
            columns=[raw.name],
        )


def conform_target(raw: RawColumn, schema: Schema, has_level: HasLevel) -> Target:
    """Read the target with an existing dataset's type, task and classes."""
    column, task = schema.target, schema.task
    raw = raw if column.dtype == STRING else numeric.find_quoted_numbers(raw)
    _refuse_unfit(raw)
    if task == "regression":
        raw = without_unit(raw, column.unit) if column.unit else raw
        target = replace(_regression(raw, numeric.read_numbers(raw)), unit=column.unit)
    elif column.dtype != STRING:
        target = Target(read_as(raw, column.dtype), task)
    elif is_string(raw.values.type):
        labels = keep_stored(raw, _strings(raw).values, column.name, has_level)
        target = Target(labels, task)
    elif raw.is_empty:
        target = Target(pa.nulls(len(raw.values), STRING), task)
    else:
        reason = "but the dataset's labels are strings; send it as a string"
        raise raw.refuse(first_present(raw.values), reason)
    return _noting_markers(raw, target)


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
    counts = pc.value_counts(integers.drop_null()).field("counts").to_numpy()
    n_values = len(counts)
    # LIBSVM's classes are about equally common, where a count has common and rare values.
    is_even = raw.declared == "label" and counts.mean() >= max(3, 2 * counts.std())
    classify = n_values <= MAX_INTEGER_CLASSES or is_even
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
    raw, warnings = with_marker_levels(raw)
    return Target(read_strings(raw), "classification", warnings)
