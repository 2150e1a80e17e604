"""Matching the strings of queries and appended rows to a dataset's levels.

A string that is exactly a stored level means that level. Any other is read as a CSV cell is, so a
value means the same by every way in.
"""

import re
import unicodedata
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.ingest.cells import STRING, RawColumn, is_marker, one_array
from nearkin.core.ingest.spelling import NO_NUMBER, UNSIGNED
from nearkin.core.table.levels import Level, level_of

# Says whether a column, by name, has a level.
HasLevel = Callable[[str, str], bool]

_NUMBER = re.compile(rf"[+-]?(?!0\d){UNSIGNED}", re.ASCII)
_FEW_ROWS = 16


def no_levels(name: str, level: str) -> bool:
    return False


def match_levels(raw: RawColumn, name: str, dtype: pa.DataType, has_level: HasLevel) -> pa.Array:
    """Return the level that each string means in the column `name`, as text.

    It works on distinct values in Python, because each pyarrow call would slow a single query.
    """
    values = one_array(raw.values)
    distinct = values if len(values) <= _FEW_ROWS else values.unique()
    given = distinct.to_pylist()
    meant = [
        cell if cell is None or has_level(name, cell) else meant_level(cell, raw, dtype)
        for cell in given
    ]
    if meant == given and values.type == STRING:
        return values
    levels = pa.array(meant, STRING)
    return levels if distinct is values else levels.take(pc.index_in(values, distinct))


def meant_level(cell: str, raw: RawColumn, dtype: pa.DataType) -> Level:
    """Read a string that is no stored level."""
    text = unicodedata.normalize("NFC", cell.strip())
    if not text or is_marker(text, raw.missing):
        return None
    if dtype == STRING:
        return text
    if dtype == pa.bool_():
        return text.lower() if text.lower() in ("true", "false") else text
    number = text if raw.decimal == "." else text.replace(".", "_").replace(",", ".")
    if raw.markers is None and re.match(NO_NUMBER, text):
        return None
    if len(number) > 40 or not _NUMBER.fullmatch(number):
        return text
    return level_of(int(number) if number.lstrip("+-").isdecimal() else float(number))


def keep_stored(raw: RawColumn, read: pa.Array, name: str, has_level: HasLevel) -> pa.Array:
    """Return `read`, but with the strings of `raw` that are stored levels left as they were."""
    given = one_array(raw.values.cast(STRING))
    changed = given.filter(pc.fill_null(pc.not_equal(given, read), True)).unique().drop_null()
    stored = [cell for cell in changed.to_pylist() if has_level(name, cell)]
    return pc.if_else(pc.is_in(given, pa.array(stored, STRING)), given, read) if stored else read


def read_query_text(raw: RawColumn) -> pa.Array:
    """Return typed strings as `levels.read_text` does, at less cost for a single query."""
    given = raw.values.to_pylist()
    texts = [query_text(cell, raw) for cell in given]
    return one_array(raw.values) if texts == given else pa.array(texts, STRING)


def query_text(cell: str | None, raw: RawColumn) -> str | None:
    is_present = cell and cell.strip().lower() not in ("", *(raw.markers or ()))
    return unicodedata.normalize("NFC", cell) if cell and is_present else None
