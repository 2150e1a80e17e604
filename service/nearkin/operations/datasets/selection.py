"""Finding stored rows by number, by id or by conditions on their cells."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import TypeAdapter, ValidationError

from nearkin.core.arrays import Ints
from nearkin.core.cache import Cache
from nearkin.core.ingest.spelling import all_match
from nearkin.core.model.columns import resolve_where
from nearkin.core.table import edits
from nearkin.core.table.filters import RowFilter
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.errors import InvalidInputError, NotFoundError, listing
from nearkin.operations.context import Context
from nearkin.schemas.datasets import RowSelection
from nearkin.schemas.where import Where
from nearkin.store.records import Dataset

_UUID = r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"
_WHERE = TypeAdapter[dict[str, object]](Where)


def select_rows(
    context: Context, dataset: Dataset, which: RowSelection, outcome: str
) -> Ints | None:
    """Return the ascending positions of the selected rows, or None if nothing selects any.

    `outcome` ends the error about an unknown row.
    """
    rows, table = None, dataset.table
    if which.row or which.id:
        named = (
            rows_numbered(dataset, which.numbers, outcome),
            rows_with_ids(dataset, which.id, outcome),
        )
        rows = np.union1d(*named)
    where = None if which.where is None else fixed_filter(context, table, which.where)
    if rows is None and where is None:
        return None
    context.require_for_each_row(table, 16, "Selecting among")
    return positions_of(table, rows, where, context.cache)


def no_rows_named() -> InvalidInputError:
    return InvalidInputError(
        "No rows are named; send `row` or `id`, once for each row, or `where`."
    )


def positions_of(table: Table, rows: Ints | None, where: RowFilter | None, cache: Cache) -> Ints:
    """Return the ascending positions of the rows that have one of the numbers, and that match."""
    parts = table.map(_positions, rows, where, cache)
    return np.concatenate([own + start for own, start in zip(parts, table.starts, strict=False)])


def _positions(segment: Segment, rows: Ints | None, where: RowFilter | None, cache: Cache) -> Ints:
    kept = np.ones(len(segment), np.bool_) if rows is None else np.isin(segment.rows, rows)
    return np.flatnonzero(kept if where is None else kept & where.matches(segment, cache))


def fixed_filter(context: Context, table: Table, text: str) -> RowFilter | None:
    try:
        where = resolve_where(context, table, _WHERE.validate_json(text))
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Value error, ")
        raise InvalidInputError(f"`where` is not a JSON object of conditions: {reason}.") from None
    if where is not None and where.varying:
        raise InvalidInputError("There is no query here for `where` to read; compare with values.")
    return None if where is None else RowFilter(where.fixed)


def find_ids(table: Table, name: str, ids: pa.Array) -> Ints:
    """Like `find_rows`, but a UUID also finds the row that has it without dashes."""
    rows = edits.find_rows(table, name, ids)
    if ids.type == pa.large_string() and (rows < 0).any() and all_match(ids, _UUID):
        plain = edits.find_rows(table, name, pc.replace_substring(ids, "-", ""))
        rows = np.where(rows < 0, plain, rows)
    return rows


def id_spellings(ids: Sequence[str]) -> pa.Array:
    """Return the ids, and each UUID among them without dashes too."""
    plain = [own.replace("-", "") for own in ids if re.match(_UUID, own)]
    return pa.array([*ids, *plain], pa.large_string())


def require_id_column(dataset: Dataset, ids: Sequence[str]) -> str | None:
    """Return the name of the id column, which must exist if there are any `ids`."""
    if (column := dataset.table.schema.id) is None and ids:
        raise InvalidInputError(f"{dataset.name!r} has no id column; name rows by `row` instead.")
    return column.name if column else None


def rows_with_ids(dataset: Dataset, ids: Sequence[str], outcome: str) -> Ints:
    """Return the row number for each id."""
    return _find(
        dataset, require_id_column(dataset, ids), pa.array(ids, pa.large_string()), outcome
    )


def rows_numbered(dataset: Dataset, rows: Sequence[int], outcome: str) -> Ints:
    """Return `rows`, once they are known to exist."""
    return _find(dataset, None, pa.array(rows, pa.int64()), outcome)


def _find(dataset: Dataset, column: str | None, keys: pa.Array, outcome: str) -> Ints:
    if not len(keys):
        return np.zeros(0, np.int64)
    coded, table = keys.dictionary_encode(), dataset.table
    distinct = coded.dictionary
    rows = find_ids(table, column, distinct) if column else edits.find_rows(table, None, distinct)
    if unknown := distinct.filter(rows < 0).to_pylist():
        how = "with the id" if column else "numbered"
        raise NotFoundError(f"{dataset.name!r} has no row {how} {listing(unknown)}, so {outcome}.")
    return np.asarray(rows[coded.indices.to_numpy()])
