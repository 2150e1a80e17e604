"""Choosing the type of each column other than the target and the id."""

from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.ingest import hints, identifiers, levels, markers, numeric, spelling, vectors
from nearkin.core.ingest.cells import STRING, RawColumn, count_present, is_string
from nearkin.core.ingest.ignored import read_ignored
from nearkin.core.table.schema import Column, ColumnType
from nearkin.core.warnings import ApiWarning
from nearkin.errors import quote

MAX_FREE_LEVELS = 50
MIN_TEXTS = 10
MIN_TEXT_WORDS = 3
_OVERRIDE = ", or list the column under `category` or `ignore`"


@dataclass(frozen=True)
class TypedColumn:
    """A column and its cells. A number or vector column may still have any numeric Arrow type."""

    column: Column
    values: pa.ChunkedArray
    warnings: list[ApiWarning] = field(default_factory=list)


def feature_as(raw: RawColumn, kind: ColumnType) -> TypedColumn:
    """Type a column as the user asked: number, category, text or ignore."""
    if kind == "number":
        if vectors.holds_vectors(raw):
            return _vector(raw)
        if raw.origin != "nested" and is_string(raw.values.type):
            raw = replace(raw, origin="spelled")
        return _number(raw, numeric.read_numbers(raw, ", or take the column out of `number`"))
    read = {"category": levels.read_category, "text": levels.read_text, "ignore": read_ignored}
    values = read[kind](raw)
    has_strings = kind == "category" and values.type == STRING
    warnings = markers.lost_level_warnings(raw, values) if has_strings else []
    return TypedColumn(Column(raw.name, kind, values.type), values, warnings)


def infer_feature(raw: RawColumn, is_first: bool = False) -> TypedColumn:
    """Infer a column's type from its cells."""
    dtype = raw.values.type
    if raw.unnamed:
        return _ignored(raw, "has no name in the header", "`number` or `category`")
    if raw.declared == "index":
        return _ignored(raw, "is the index of a data frame", "`number` or `category`")
    if raw.declared == "period":
        return _ignored(raw, "holds periods of time", "`category`")
    if raw.declared == "category":
        return feature_as(raw, "category")
    if raw.origin == "mixed":
        raise raw.refuse(
            raw.odd_row, f"which differs in type from other cells; give them one type{_OVERRIDE}"
        )
    if raw.is_empty:
        return _ignored(raw, "has no values", "`number` or `category`")
    if vectors.holds_vectors(raw):
        return _vector(raw)
    if (numbers := numeric.find_numbers(raw, _OVERRIDE)) is not None:
        if not count_present(numbers):
            return _ignored(raw, "has no values", "`number` or `category`")
        typed = _number(raw, numbers)
        if typed.column.dtype == pa.int64():
            typed.warnings.extend(identifiers.among_numbers(raw.name, numbers, is_first))
        typed.warnings.extend(hints.date_like(raw.name))
        return typed
    if pa.types.is_temporal(dtype):
        return _ignored(raw, "holds dates or times", "`category`")
    if pa.types.is_boolean(dtype):
        return feature_as(raw, "category")
    if raw.origin == "nested" or not is_string(dtype):
        return _ignored(raw, "holds neither numbers nor strings", "`category`")
    return _from_strings(raw)


def _from_strings(raw: RawColumn) -> TypedColumn:
    values = levels.read_category(raw)
    if values.type != STRING:
        return TypedColumn(Column(raw.name, "category", values.type), values)
    distinct = values.unique().drop_null()
    if spelling.date_share(values) > numeric.MOSTLY:
        return _ignored(raw, "holds dates", "`category`")
    warnings = markers.placeholder_warnings(raw, values) or hints.numbers_as_strings(raw, values)
    repeats = 2 * len(distinct) <= count_present(values)
    # A few long labels are still levels, but not if nearly every row has its own.
    is_varied = len(distinct) >= MIN_TEXTS and len(distinct) > numeric.MOSTLY * count_present(
        values
    )
    if repeats or (len(distinct) <= MAX_FREE_LEVELS and not (is_varied and _is_text(values))):
        warnings += hints.similar_levels(raw.name, distinct)
        warnings += markers.lost_level_warnings(raw, values)
        warnings += identifiers.among_levels(raw.name, len(distinct), count_present(values))
        return TypedColumn(Column(raw.name, "category", STRING), values, warnings)
    if _is_text(values):
        message = (
            f"Column {quote(raw.name)} was read as free text; "
            "list it under `ignore` or `category` if it is not."
        )
        return replace(feature_as(raw, "text"), warnings=[ApiWarning("text_inferred", message)])
    reason = f"has {len(distinct):,} distinct strings in {count_present(values):,} cells"
    typed = _ignored(raw, reason, "`category` or `text`")
    return replace(typed, warnings=typed.warnings + warnings)


def _is_text(values: pa.Array) -> bool:
    words = pc.count_substring_regex(values, f"[^{spelling.SPACES}]+")
    return bool(pc.mean(words).as_py() > MIN_TEXT_WORDS)


def _number(raw: RawColumn, numbers: pa.ChunkedArray) -> TypedColumn:
    whole = count_present(numbers) > 0 and numeric.are_exact_integers(numbers)
    column = Column(raw.name, "number", pa.int64() if whole else pa.float64())
    return TypedColumn(column, numbers, numeric.rounding_warnings(raw, numbers))


def _vector(raw: RawColumn) -> TypedColumn:
    lists, width = vectors.read_vectors(raw)
    return TypedColumn(Column(raw.name, "vector", pa.float64(), width), lists)


def _ignored(raw: RawColumn, reason: str, options: str) -> TypedColumn:
    message = (
        f"Column {quote(raw.name)} {reason}, so it is kept but is no feature; "
        f"list it under {options} to use it."
    )
    return replace(feature_as(raw, "ignore"), warnings=[ApiWarning("ignore_inferred", message)])
