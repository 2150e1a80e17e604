"""Warnings about cells that were read as written, but that may be a mistake."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.ingest import spelling
from nearkin.core.ingest.cells import RawColumn, count_present, first_present, first_true, is_string
from nearkin.core.ingest.numeric import MOSTLY
from nearkin.core.warnings import ApiWarning
from nearkin.errors import quote

MIN_COUNTER_ROWS = 20
MIN_LABELS_TO_DOUBT = 50
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|index|idx|no|nr|number|row)\.?$|^id[\W_])|[a-z]I[dD]$")
_DATE_NAME = re.compile(r"(?i:(^|[\W_])(date|datum|timestamp)($|[\W_]))|[a-z]Date")
_TOTAL = re.compile(r"(grand )?(totals?|sum|average|mean):?", re.IGNORECASE)


def id_like(name: str, integers: pa.ChunkedArray) -> list[ApiWarning]:
    """Warn about unique integers that look like a row counter or are named like a key."""
    n_rows = len(integers)
    head = integers.slice(0, 256)
    if integers.null_count or n_rows < 3 or pc.count_distinct(head).as_py() < len(head):
        return []
    ends = pc.min_max(integers).as_py()
    counts = n_rows >= MIN_COUNTER_ROWS and ends["max"] - ends["min"] < 2 * n_rows
    if not (counts or _ID_NAME.search(name)) or pc.count_distinct(integers).as_py() < n_rows:
        return []
    message = (
        f"Column {quote(name)} has a different integer in every row, like an identifier, "
        "but counts as a feature; if it is one, set `id` to it or list it under `ignore`."
    )
    return [ApiWarning("id_like", message)]


def date_like(name: str) -> list[ApiWarning]:
    """Warn about a number column named like a date. Spreadsheets store dates as day counts."""
    if not _DATE_NAME.search(name):
        return []
    message = (
        f"Column {quote(name)} is named like a date but holds numbers, so it counts as a feature; "
        "list it under `ignore` if it should not."
    )
    return [ApiWarning("date_like", message)]


def numbers_as_strings(raw: RawColumn, text: pa.Array) -> list[ApiWarning]:
    """Warn about strings that mostly look like numbers, such as "12", 1,234.5, $5 or 7%."""
    numbers, _ = spelling.parse_numbers(text, raw.decimal)
    n_numbers, n_cells = count_present(numbers), count_present(text)
    if 2 * n_numbers <= n_cells and spelling.formatted_share(text) <= MOSTLY:
        return []
    row = first_true(pc.and_(pc.is_valid(text), pc.is_null(numbers)))
    if row is None:
        row, advice = first_present(text), "list it under `number`"
    else:
        advice = "write them plainly, without units or grouped digits,"
    message = f"{raw.cell(row)} and was read as strings; {advice} if its cells are quantities."
    return [ApiWarning("numbers_as_strings", message)]


def similar_levels(name: str, distinct: pa.Array) -> list[ApiWarning]:
    """Warn about two strings that differ only in case, spacing, width or a closing period."""
    plain = pc.utf8_lower(pc.utf8_normalize(distinct, "NFKD"))
    keys = pc.replace_substring_regex(
        plain, rf"[{spelling.SPACES}\x00]+|\.$", ""
    ).dictionary_encode()
    if len(keys.dictionary) == len(distinct):
        return []
    second = first_true(pc.not_equal(keys.indices, pa.arange(0, len(distinct)))) or 0
    first = keys.indices[second].as_py()
    message = (
        f"Column {quote(name)} has both {quote(distinct[first].as_py())} and "
        f"{quote(distinct[second].as_py())}, which count as different values; "
        "spell them alike if they are one."
    )
    return [ApiWarning("similar_levels", message)]


def doubtful_labels(name: str, labels: pa.Array) -> list[ApiWarning]:
    """Warn about string labels that are nearly alike, or nearly all different."""
    distinct = labels.unique().drop_null()
    if len(distinct) <= MIN_LABELS_TO_DOUBT or 2 * len(distinct) <= len(labels):
        return similar_levels(name, distinct)
    message = (
        f"The target {quote(name)} has {len(distinct):,} classes in {len(labels):,} rows; "
        "check `target`, and if it holds quantities, write them as plain numbers."
    )
    return [ApiWarning("many_classes", message)]


def total_row(raw: RawColumn) -> list[ApiWarning]:
    """Warn if a word such as "Total" appears in the last row of the first column, and no other."""
    last = len(raw.values) - 1
    if raw.origin != "spelled" or not is_string(raw.values.type):
        return []
    word = raw.values[last].as_py() or ""
    if not _TOTAL.fullmatch(word.strip()) or first_true(pc.equal(raw.values, word)) != last:
        return []
    message = f"{raw.cell(last)}, which was read as a row; remove it if it sums up the others."
    return [ApiWarning("total_row", message)]
