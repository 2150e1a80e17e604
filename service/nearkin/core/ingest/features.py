"""Choosing the type of each column other than the target and the id."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.ingest import hints, identifiers, levels, markers, numeric, spelling, vectors
from nearkin.core.ingest.cells import STRING, RawColumn, count_present, is_string
from nearkin.core.ingest.dates import look_like_dates, read_dates
from nearkin.core.ingest.ignored import read_ignored
from nearkin.core.table.dates import DayOrder, is_native
from nearkin.core.table.schema import Column, ColumnType
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, quote

MAX_FREE_LEVELS = 50
MIN_TEXTS = 10
MIN_TEXT_WORDS = 3
MIN_PROSE_WORDS = 8
MAX_UNSEEN_NAMES = 2000
_OVERRIDE = ", or list the column under `category` or `ignore`"


@dataclass(frozen=True)
class TypedColumn:
    """A column and its cells. A number or vector column may still have any numeric Arrow type."""

    column: Column
    values: pa.ChunkedArray
    warnings: list[ApiWarning] = field(default_factory=list)


def feature_as(raw: RawColumn, kind: ColumnType, order: DayOrder = None) -> TypedColumn:
    """Type a column as the user asked: number, category, text, date or ignore."""
    if kind == "date":
        cells, order, warnings = read_dates(raw, order)
        return TypedColumn(Column(raw.name, kind, cells.type, day_order=order), cells, warnings)
    if kind == "number":
        if vectors.holds_vectors(raw):
            return _vector(raw)
        raw = raw.as_spelled()
        return _number(raw, numeric.read_numbers(raw, ", or take the column out of `number`"))
    read = {"category": levels.read_category, "text": levels.read_text, "ignore": read_ignored}
    values = read[kind](raw)
    has_strings = kind == "category" and values.type == STRING
    warnings = markers.lost_level_warnings(raw, values) if has_strings else []
    return TypedColumn(Column(raw.name, kind, values.type), values, warnings)


def infer_feature(raw: RawColumn, is_first: bool = False, order: DayOrder = None) -> TypedColumn:
    """Infer a column's type from its cells."""
    dtype = raw.values.type
    if raw.unnamed:
        return ignored(raw, "has no name in the header", "`number` or `category`")
    if raw.declared == "index":
        return ignored(raw, "is the index of a data frame", "`number` or `category`")
    if raw.declared == "period":
        return ignored(raw, "holds periods of time", "`category`")
    if raw.declared == "category":
        return feature_as(raw, "category")
    if raw.origin == "mixed":
        raise raw.refuse(
            raw.odd_row, f"which differs in type from other cells; give them one type{_OVERRIDE}"
        )
    if raw.is_empty:
        return ignored(raw, "has no values", "`number` or `category`")
    if vectors.holds_vectors(raw):
        return _vector(raw)
    if (numbers := numeric.find_numbers(raw, _OVERRIDE)) is not None:
        if not count_present(numbers):
            return ignored(raw, "has no values", "`number` or `category`")
        typed = _number(raw, numbers)
        # Given the mean for its blanks, a column of 1 or blank would be constant.
        has_blanks = numbers.null_count and len(numbers) > 2
        if has_blanks and pc.min_max(numbers).as_py() == {"min": 1, "max": 1}:
            return TypedColumn(Column(raw.name, "category", pa.int64()), numbers.cast(pa.int64()))
        is_quantity = identifiers.names_quantity(raw.name) or hints.date_like(raw.name)
        if typed.warnings and not is_quantity and numeric.first_fraction(numbers) is None:
            # These integers are so long that they would be rounded, so they are taken as codes.
            return _from_levels(raw, levels.read_category(raw))
        if typed.column.dtype == pa.int64():
            typed.warnings.extend(identifiers.among_numbers(raw.name, numbers, is_first))
        typed.warnings.extend(hints.date_like(raw.name))
        return typed
    if is_native(dtype):
        return _from_dates(raw, order)
    if pa.types.is_temporal(dtype):
        return ignored(raw, "holds times of day or durations", "`category`")
    if pa.types.is_boolean(dtype):
        return feature_as(raw, "category")
    if raw.origin == "nested" or not is_string(dtype):
        return ignored(raw, "holds neither numbers nor strings", "`category`")
    values = levels.read_category(raw)
    if values.type != STRING:
        return TypedColumn(Column(raw.name, "category", values.type), values)
    if "version" not in raw.name.lower() and look_like_dates(values):  # 1.2.10 reads as a date.
        return _from_dates(raw, order)
    if _is_text(values):
        message = (
            f"Column {quote(raw.name)} was read as free text; "
            "list it under `ignore` or `category` if it is not."
        )
        return replace(feature_as(raw, "text"), warnings=[raw.warn("text_inferred", message)])
    return _from_levels(raw, values)


def keep_type(raw: RawColumn, inferred: TypedColumn, former: Column) -> TypedColumn:
    """Give a column its `former` type, where only the rules of inference would change it.

    Cells of another kind, such as words in place of numbers, keep the type that they suggest.
    """
    new, old = inferred.column, former.type
    is_whole = new.type in ("number", "category") and new.dtype == pa.int64()
    if new.type == old or raw.is_empty or old in ("vector", "id", "target"):
        return inferred
    if old == "number":
        is_same_kind = True  # Words are refused below.
    elif new.type in ("number", "vector"):
        was_padded = raw.origin == "spelled" and pc.any(spelling.zero_padded(raw.values)).as_py()
        is_same_kind = old == "category" and is_whole and (former.dtype != STRING or was_padded)
    else:
        is_same_kind = True
    if is_same_kind:
        with suppress(InvalidInputError):
            kept = feature_as(raw, old, new.day_order)
            message = (
                f"Column {quote(raw.name)} keeps the type {old} for the stored models that use "
                f"this dataset; list it under `{new.type}` to change that."
            )
            return replace(kept, warnings=[*kept.warnings, raw.warn("type_kept", message)])
    return inferred


def _from_dates(raw: RawColumn, order: DayOrder) -> TypedColumn:
    try:
        return feature_as(raw, "date", order)
    except InvalidInputError as error:
        message = f"{error} Until then, the column is kept but is no feature."
        return replace(feature_as(raw, "ignore"), warnings=[raw.warn("ignore_inferred", message)])


def _from_levels(raw: RawColumn, values: pa.Array) -> TypedColumn:
    """Return a category of any number of levels, unless it is a key, in which nothing repeats."""
    distinct, n_cells, warnings = values.unique().drop_null(), count_present(values), []
    if values.type == STRING:
        warnings = markers.placeholder_warnings(raw, values)
        warnings = warnings or hints.numbers_as_strings(raw, values)
    if MAX_FREE_LEVELS < len(distinct) == n_cells:
        reason = f"has {n_cells:,} distinct values in {n_cells:,} cells"
        typed = ignored(raw, reason, "`category` or `text`")
        return replace(typed, warnings=typed.warnings + warnings)
    if values.type == STRING:
        warnings += hints.similar_levels(raw.name, distinct)
        warnings += markers.lost_level_warnings(raw, values)
    warnings += identifiers.among_levels(raw.name, len(distinct), n_cells)
    return TypedColumn(Column(raw.name, "category", values.type), values, warnings)


def _is_text(values: pa.Array) -> bool:
    """Tell free text from names of several words, by what varies least with the number of rows."""
    tally = pc.value_counts(values.drop_null())
    counts = tally.field("counts").to_numpy()
    if len(counts) < MIN_TEXTS:
        return False
    words = pc.count_substring_regex(tally.field("values"), f"[^{spelling.SPACES}]+").to_numpy()
    n_words, n_cells = np.average(words, weights=counts), counts.sum()
    if n_words <= MIN_TEXT_WORDS:
        return False
    if len(counts) > numeric.MOSTLY * n_cells:
        return True
    # Chao's estimate of how many other values there are, from those seen once and twice.
    n_unseen = np.count_nonzero(counts == 1) ** 2 / (2 * np.count_nonzero(counts == 2) + 2)
    is_open = n_unseen > MAX_UNSEEN_NAMES and 2 * len(counts) > n_cells
    return bool(len(counts) > MAX_FREE_LEVELS and (n_words > MIN_PROSE_WORDS or is_open))


def _number(raw: RawColumn, numbers: pa.ChunkedArray) -> TypedColumn:
    whole = count_present(numbers) > 0 and numeric.are_exact_integers(numbers)
    column = Column(raw.name, "number", pa.int64() if whole else pa.float64())
    return TypedColumn(column, numbers, numeric.rounding_warnings(raw, numbers))


def _vector(raw: RawColumn) -> TypedColumn:
    lists, width = vectors.read_vectors(raw)
    return TypedColumn(Column(raw.name, "vector", pa.float64(), width), lists)


def ignored(raw: RawColumn, reason: str, options: str) -> TypedColumn:
    message = (
        f"Column {quote(raw.name)} {reason}, so it is kept but is no feature; "
        f"list it under {options} to use it."
    )
    return replace(feature_as(raw, "ignore"), warnings=[raw.warn("ignore_inferred", message)])
