"""Choosing the type of each column other than the target and the id."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.ingest import identifiers, levels, markers, numeric, quantities, spelling, vectors
from nearkin.core.ingest.amounts import without_unit
from nearkin.core.ingest.cells import (
    MISSING,
    STRING,
    RawColumn,
    count_present,
    first_present,
    is_string,
)
from nearkin.core.ingest.dates import look_like_dates, names_date, read_dates
from nearkin.core.ingest.ignored import read_ignored
from nearkin.core.ingest.spellings import choose_spellings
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


def feature_as(
    raw: RawColumn, kind: ColumnType, order: DayOrder = None, unit: str = ""
) -> TypedColumn:
    """Type a column as the user asked: number, category, text, date or ignore."""
    if kind == "date":
        cells, order, warnings = read_dates(raw, order)
        warnings += markers.marker_warnings(raw, cells, MISSING)
        return TypedColumn(Column(raw.name, kind, cells.type, day_order=order), cells, warnings)
    if kind == "number":
        if vectors.holds_vectors(raw):
            return _vector(raw)
        if not unit and is_string(raw.values.type):
            unit = quantities.shared_unit(spelling.present(raw.values, raw.missing))
        raw = without_unit(raw, unit)
        return _number(raw, numeric.read_numbers(raw, ", or take the column out of `number`"), unit)
    read = {"category": levels.read_category, "text": levels.read_text, "ignore": read_ignored}
    raw, warnings = (raw, []) if kind == "ignore" else markers.with_marker_levels(raw)
    values = read[kind](raw)
    return TypedColumn(Column(raw.name, kind, values.type), values, warnings)


def with_details(typed: TypedColumn, former: Column | None) -> TypedColumn:
    """Note a number column's markers, and the spellings of a category's or a target's levels."""
    column, values, warnings = typed.column, typed.values, typed.warnings
    if column.type == "number":
        column = replace(column, markers=markers.find_marker_numbers(values))
    elif column.has_spelled_levels:
        former = former if former and former.has_spelled_levels else None
        spellings, more = choose_spellings(column.name, values, former)
        column, warnings = replace(column, spellings=spellings), warnings + more
    return TypedColumn(column, values, warnings)


def infer_feature(raw: RawColumn, is_first: bool = False, order: DayOrder = None) -> TypedColumn:
    """Infer a column's type from its cells."""
    if raw.unnamed:
        return ignored(raw, "has no name in the header", "`number` or `category`")
    if raw.declared == "index":
        return ignored(raw, "is the index of a data frame", "`number` or `category`")
    if raw.declared == "period":
        return ignored(raw, "holds periods of time", "`category`")
    if raw.declared == "category":
        return feature_as(raw, "category")
    is_dated = raw.origin == "spelled" and names_date(raw.name)
    if is_dated and look_like_dates(levels.read_strings(raw), raw.name):
        return _from_named_dates(raw, order)
    raw = numeric.find_quoted_numbers(raw)
    if raw.origin == "mixed":
        raise raw.refuse(
            raw.odd_row, f"which differs in type from other cells; give them one type{_OVERRIDE}"
        )
    if raw.is_empty:
        return ignored(raw, "has no values", "`number` or `category`")
    if vectors.holds_vectors(raw):
        return _vector(raw)
    if (numbers := numeric.find_numbers(raw, _OVERRIDE)) is not None:
        return _from_numbers(raw, numbers, is_first)
    if is_native(dtype := raw.values.type):
        return _from_dates(raw, order)
    if pa.types.is_temporal(dtype):
        return ignored(raw, "holds times of day or durations", "`category`")
    if pa.types.is_boolean(dtype):
        return feature_as(raw, "category")
    if raw.origin == "nested" or not is_string(dtype):
        return ignored(raw, "holds neither numbers nor strings", "`category`")
    return _from_strings(raw, order)


def _from_numbers(raw: RawColumn, numbers: pa.ChunkedArray, is_first: bool) -> TypedColumn:
    if not count_present(numbers):
        return ignored(raw, "has no values", "`number` or `category`")
    typed = _number(raw, numbers)
    # Given the mean for its blanks, a column of 1 or blank would be constant.
    has_blanks = numbers.null_count and len(numbers) > 2
    if has_blanks and pc.min_max(numbers).as_py() == {"min": 1, "max": 1}:
        return TypedColumn(Column(raw.name, "category", pa.int64()), numbers.cast(pa.int64()))
    is_rounded = any(warning.code == "rounded_integers" for warning in typed.warnings)
    is_quantity = identifiers.names_quantity(raw.name) or names_date(raw.name)
    if is_rounded and not is_quantity and numeric.first_fraction(numbers) is None:
        # These integers are so long that they would be rounded, so they are taken as codes.
        return _from_levels(raw, feature_as(raw, "category"))
    if typed.column.dtype == pa.int64():
        typed.warnings.extend(identifiers.among_numbers(raw.name, numbers, is_first))
    return typed


def _from_strings(raw: RawColumn, order: DayOrder) -> TypedColumn:
    typed = feature_as(raw, "category")
    if (values := typed.values).type != STRING:
        return typed
    if look_like_dates(values, raw.name):
        return _from_dates(raw, order)
    if (row := quantities.find_unclear_cell(raw, values)) is not None:
        if unit := quantities.shared_unit(values):
            return feature_as(raw, "number", unit=unit)
        raise raw.refuse(row, f"{quantities.ADVICE}{_OVERRIDE}")
    if _is_text(values):
        message = (
            f"Column {quote(raw.name)} was read as free text; "
            "list it under `ignore` or `category` if it is not."
        )
        return replace(feature_as(raw, "text"), warnings=[raw.warn("text_inferred", message)])
    return _from_levels(raw, typed)


def _from_dates(raw: RawColumn, order: DayOrder) -> TypedColumn:
    try:
        return feature_as(raw, "date", order)
    except InvalidInputError as error:
        message = f"{error} Until then, the column is kept but is no feature."
        return replace(feature_as(raw, "ignore"), warnings=[raw.warn("ignore_inferred", message)])


def _from_named_dates(raw: RawColumn, order: DayOrder) -> TypedColumn:
    typed = _from_dates(raw, order)
    if typed.column.type == "date" and spelling.all_match(typed.values, r"^\d{5}([.,]\d+)?$"):
        message = (
            f"{raw.cell(first_present(typed.values))}, which was read as a spreadsheet's date "
            "because of the column's name; list it under `number` if it is an amount."
        )
        typed.warnings.append(raw.warn("date_inferred", message))
    return typed


def _from_levels(raw: RawColumn, category: TypedColumn) -> TypedColumn:
    """Return a category of any number of levels, unless it is a key, in which nothing repeats."""
    n_levels, n_cells = pc.count_distinct(category.values).as_py(), count_present(category.values)
    if MAX_FREE_LEVELS < n_levels == n_cells:
        reason = f"has {n_cells:,} distinct values in {n_cells:,} cells"
        return ignored(raw, reason, "`category` or `text`")
    category.warnings.extend(identifiers.among_levels(raw.name, n_levels, n_cells))
    return category


def _is_text(values: pa.Array) -> bool:
    """Tell free text from names of several words, by what varies least with the number of rows."""
    tally = pc.value_counts(values.drop_null())
    counts = tally.field("counts").to_numpy()
    if len(counts) < MIN_TEXTS:
        return False
    spaced = pc.replace_substring(tally.field("values"), "\N{ZERO WIDTH SPACE}", " ")
    words = pc.list_value_length(pc.utf8_split_whitespace(spaced)).to_numpy()
    n_words, n_cells = np.average(words, weights=counts), counts.sum()
    if n_words <= MIN_TEXT_WORDS:
        return False
    if len(counts) > numeric.MOSTLY * n_cells:
        return True
    # Chao's estimate of how many other values there are, from those seen once and twice.
    n_unseen = np.count_nonzero(counts == 1) ** 2 / (2 * np.count_nonzero(counts == 2) + 2)
    is_open = n_unseen > MAX_UNSEEN_NAMES and 2 * len(counts) > n_cells
    return bool(len(counts) > MAX_FREE_LEVELS and (n_words > MIN_PROSE_WORDS or is_open))


def _number(raw: RawColumn, numbers: pa.ChunkedArray, unit: str = "") -> TypedColumn:
    whole = count_present(numbers) > 0 and numeric.are_exact_integers(numbers)
    column = Column(raw.name, "number", pa.int64() if whole else pa.float64(), unit=unit)
    warnings = markers.marker_warnings(raw, numbers, MISSING)
    return TypedColumn(column, numbers, warnings + numeric.rounding_warnings(raw, numbers))


def _vector(raw: RawColumn) -> TypedColumn:
    lists, width = vectors.read_vectors(raw)
    return TypedColumn(Column(raw.name, "vector", pa.float64(), width), lists)


def ignored(raw: RawColumn, reason: str, options: str) -> TypedColumn:
    message = (
        f"Column {quote(raw.name)} {reason}, so it is kept but is no feature; "
        f"list it under {options} to use it."
    )
    return replace(feature_as(raw, "ignore"), warnings=[raw.warn("ignore_inferred", message)])
