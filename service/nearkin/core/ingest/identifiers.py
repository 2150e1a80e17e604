"""Warnings about features that look like identifiers, which tell rows apart and predict nothing."""

import re
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.warnings import ApiWarning
from nearkin.errors import quote

MIN_ROWS = 20
# An identifier of customers or patients repeats, but each value stays rare.
MAX_REPEATS = 5
MAX_NAMED_REPEATS = 20
_SAMPLE_ROWS = 4096
_KEYS = r"id|key|index|idx|no|nr|number|row|row\.?names?|code|customer|user|patient|subject|account"
_NAME = re.compile(rf"(?i:(^|[\W_])({_KEYS})\.?$|^id[\W_]|^unnamed: \d+$)|[a-z](I[dD]|Code)$")
# Quantities whose integers may be as large and as varied as keys, or whose names end as keys do.
_QUANTITY = re.compile(
    r"(?i)(^|[\W_])(per[\W_].*|salary|wage|income|revenue|sales|price|cost|amount|balance"
    r"|age|population|area|mileage|weight|(heat|mass|price|quality|uv)[\W_]index)$"
)
_CODE = re.compile(r"(?i)(^|[\W_])(sku|product|item|invoice|order|ticket|shop|store|zip|postcode)$")


def names_codes(name: str) -> bool:
    """Return whether a column is named as if its digits were codes, and no quantity."""
    return bool(_NAME.search(name) or _CODE.search(name)) and not _QUANTITY.search(name)


def names_key(name: str) -> bool:
    return bool(_NAME.search(name))


def names_quantity(name: str) -> bool:
    return bool(_QUANTITY.search(name))


def among_numbers(name: str, integers: pa.ChunkedArray, is_first: bool) -> list[ApiWarning]:
    """Warn about integers that are named like a key, count the rows, or lead the table as codes."""
    n_rows, is_named = len(integers) - integers.null_count, _NAME.search(name)
    if n_rows < (3 if is_named else MIN_ROWS) or _QUANTITY.search(name):
        return []
    head = integers.slice(0, _SAMPLE_ROWS).drop_null()
    if pc.count_distinct(head).as_py() * MAX_NAMED_REPEATS < len(head):
        return []
    low, high = pc.min_max(integers).as_py().values()
    is_dense, is_code = high - low < 2 * n_rows, is_first and low >= 1000
    has_room = (high - low + 1) * MAX_REPEATS >= n_rows  # Spares most columns the count below.
    if not (is_named or (has_room and (is_dense or is_code))):
        return []
    counts = pc.value_counts(integers.drop_null()).field("counts")
    n_values, is_even = len(counts), pc.count_distinct(counts).as_py() == 1
    is_unique = n_values > 0.9 * n_rows
    counts_groups = is_even and n_values >= MIN_ROWS and n_rows <= MAX_REPEATS * n_values
    if (is_named and _is_rare(n_values, n_rows)) or (
        (is_dense or is_code) and (is_unique or counts_groups)
    ):
        return [_warning(name, n_values, n_rows)]
    return []


def among_levels(name: str, n_levels: int, n_rows: int) -> list[ApiWarning]:
    """Warn about a category in which each level has only a few rows."""
    is_named = _NAME.search(name) and n_rows >= 3 and _is_rare(n_levels, n_rows)
    is_sparse = n_levels >= MIN_ROWS and n_rows <= MAX_REPEATS * n_levels
    return (
        [_warning(name, n_levels, n_rows)]
        if is_named or is_sparse or n_levels == n_rows >= 6
        else []
    )


def used_by(features: Iterable[str], warnings: Iterable[ApiWarning]) -> list[ApiWarning]:
    """Return those of a dataset's `id_like` warnings that are about one of `features`."""
    used = set(features)
    return [own for own in warnings if own.code == "id_like" and used.intersection(own.columns)]


def _is_rare(n_values: int, n_rows: int) -> bool:
    return 2 * n_values > n_rows or (
        n_values >= MIN_ROWS and n_rows <= MAX_NAMED_REPEATS * n_values
    )


def _warning(name: str, n_values: int, n_rows: int) -> ApiWarning:
    advice = "set `id` to it or list it under `ignore`"
    if n_values < n_rows:
        advice = "list it under `ignore`, and make it the dataset's `group`"
    message = (
        f"Column {quote(name)} has {n_values:,} different values in {n_rows:,} rows, like an "
        f"identifier, but counts as a feature; if it is one, {advice}."
    )
    return ApiWarning("id_like", message, columns=(name,))
