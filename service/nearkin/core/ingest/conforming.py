"""Typing cells to match the schema of an existing dataset."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Bools, Floats
from nearkin.core.ingest import dates, levels, numeric, spelling
from nearkin.core.ingest.amounts import refuse_doubtful_points, without_unit
from nearkin.core.ingest.assembly import TypedRows, assemble
from nearkin.core.ingest.cells import (
    MISSING,
    STRING,
    Cells,
    RawColumn,
    first_present,
    is_string,
    one_array,
)
from nearkin.core.ingest.ignored import read_ignored, read_ignored_as
from nearkin.core.ingest.markers import blank_marked, marker_warnings, with_markers
from nearkin.core.ingest.matching import (
    HasLevel,
    keep_stored,
    match_levels,
    no_levels,
    read_query_text,
)
from nearkin.core.ingest.names import match_names
from nearkin.core.ingest.targets import conform_target
from nearkin.core.ingest.vectors import read_vectors
from nearkin.core.table.block import Block
from nearkin.core.table.dates import DayOrder
from nearkin.core.table.schema import Column, Schema
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, listing, quote


class Upsert(NamedTuple):
    """Typed rows, some of which may update stored ones.

    For some columns, `unsent` marks the rows that did not send a cell. `needed` has the ids of the
    rows that are too incomplete to be new.
    """

    block: Block
    warnings: list[ApiWarning]
    unsent: dict[str, Bools]
    needed: pa.Array


def conform(
    cells: Cells, schema: Schema, has_level: HasLevel = no_levels
) -> tuple[Block, list[ApiWarning]]:
    """Type rows to append. An absent target or ignored column is null.

    Without `has_level` the rows are part of an upload, which may hold a few cells that are no date.
    """
    return conform_upsert(cells, schema, has_level, None)[:2]


def conform_upsert(
    cells: Cells,
    schema: Schema,
    has_level: HasLevel,
    has_ids: Callable[[pa.Array], Bools] | None,
    order: DayOrder = None,
) -> Upsert:
    """Like `conform`, but a row whose id is stored may lack any other column.

    It keeps its target unless it sends one. `order` is that of these rows' dates, if it was given.
    """
    required = [column.name for column in schema.columns if column.type not in ("ignore", "target")]
    key = schema.id if has_ids and cells.naming == "name" else None
    raws = _matched(cells, schema, [key.name] if key else required, schema.by_name)

    raw = raws[schema.id.name] if schema.id else None
    if schema.id and raw and schema.id.dtype == STRING and raw.origin == "spelled":
        ids = keep_stored(raw, _read_any_ids(raw, schema.id), schema.id.name, has_level)
        raws[schema.id.name] = replace(raw, values=ids, origin="typed")

    def is_stored() -> Bools:
        if key is None or has_ids is None:
            return np.zeros(len(cells), np.bool_)
        return has_ids(_read_any_ids(raws[key.name], key))

    unsent = {name: np.ones(len(cells), np.bool_) for name in schema.by_name.keys() - raws.keys()}
    unsent |= {name: raw.absent for name, raw in raws.items() if raw.absent is not None}
    lacking = [name for name in required if name not in raws]
    is_partial = np.full(len(cells), bool(lacking))
    if key and unsent.keys() >= set(schema.feature_names):  # Such as an outcome among whole rows.
        is_partial |= np.all([unsent[name] for name in schema.feature_names], axis=0)
    if is_partial.any() and (is_new := is_partial & ~is_stored()).any():
        assert key is not None
        raise raws[key.name].refuse(
            int(is_new.argmax()),
            f"which is a new id, and the rows lack {listing(lacking or schema.feature_names)}; for "
            "a new row send each of these columns, with an empty cell or null where a value is "
            "missing",
        )
    raws |= {name: RawColumn(name, pa.nulls(len(cells))) for name in lacking}
    warnings, typed, n_rows = list(cells.warnings), {}, len(cells)
    if (name := schema.target_name) is not None:
        raw_target = raws.pop(name, None) or RawColumn(name, pa.nulls(n_rows))
        target = conform_target(raw_target, schema, has_level)
        unsent[name] = pc.is_null(target.values).to_numpy(zero_copy_only=False)
        warnings += target.warnings
        typed[name] = target.values
    for column in schema.columns:
        if (raw := raws.get(column.name)) is not None:
            if column.type == "date":
                is_known = bool if has_level is no_levels else partial(has_level, column.name)
                read = dates.read_query_dates(raw, column, order, is_known, warnings)
                typed[column.name] = dates.as_stored(raw, read, column)
                continue
            typed[column.name] = values = _read(raw, column, warnings)
            is_spelled = column.dtype == STRING and is_string(raw.values.type)
            if column.type in ("category", "text") and is_spelled:
                typed[column.name] = keep_stored(raw, values, column.name, has_level)
        elif column.type == "ignore":
            typed[column.name] = pa.nulls(n_rows, column.dtype)
    block = TypedRows(schema, n_rows, typed).block()
    needed = block.others[key.name].filter(is_partial) if key else pa.nulls(0)
    return Upsert(block, warnings, unsent, needed)


def _read_any_ids(raw: RawColumn, column: Column) -> pa.Array:
    """Read ids that may repeat, be missing or not fit the column's dtype."""
    if raw.origin == "spelled" and column.dtype == STRING:
        return one_array(spelling.trimmed(raw.values).cast(STRING))
    return levels.read_leniently(raw, column.dtype)


def conform_queries(
    cells: Cells,
    schema: Schema,
    features: Sequence[str],
    has_level: HasLevel = no_levels,
    order: DayOrder = None,
) -> tuple[Block, list[ApiWarning]]:
    """Read the `features` of a file's rows as queries, with the id column if it is there.

    Columns that the dataset lacks are passed over, if the file names its columns.
    """
    named = _named_by_position(cells, schema, features)
    raws = _matched(named, schema, features, features, cells.naming == "name")
    names = [*features, *([schema.id.name] if schema.id and schema.id.name in raws else [])]
    block, warnings = read_queries(
        schema, {name: raws[name] for name in names}, len(cells), None, has_level, order
    )
    return block, [*cells.warnings, *warnings]


def read_queries(
    schema: Schema,
    raws: Mapping[str, RawColumn],
    n_rows: int,
    numbers: Floats | None = None,
    has_level: HasLevel = no_levels,
    order: DayOrder = None,
) -> tuple[Block, list[ApiWarning]]:
    """Type the cells of queries, whether they came in a file, as JSON or as tensors.

    Cells that already came as numbers need no typing, and can be passed as `numbers`, laid out like
    `Block.numbers`. Categories and ids that do not fit their column's dtype become strings. Ids
    may repeat or be missing.
    """
    typed, warnings = {}, list[ApiWarning]()
    if numbers is not None and schema.markers:
        numbers = blank_marked(numbers, schema)
    for name, raw in raws.items():
        column = schema.by_name[name]
        if schema.markers is not None:
            raw = replace(raw, markers=schema.markers)
        if column.type == "category" and raw.origin != "nested" and is_string(raw.values.type):
            typed[name] = match_levels(raw, name, column.dtype, has_level)
        elif column.type == "text" and raw.origin == "typed" and raw.values.type == STRING:
            typed[name] = read_query_text(raw)
        elif column.type == "date":
            is_known = partial(has_level, name)
            typed[name] = dates.read_query_dates(raw, column, order, is_known, warnings)
        elif column.type == "id":
            typed[name] = _read_any_ids(raw, column)
        elif column.type in ("ignore", "target"):  # A filter reads these, by its own rules.
            typed[name] = read_ignored(raw)
        elif column.type == "category":
            _refuse_nested(raw)
            typed[name] = levels.read_leniently(raw, column.dtype)
        else:
            typed[name] = _read(raw, column, warnings)
    return assemble(schema, n_rows, typed, numbers), warnings


def _named_by_position(cells: Cells, schema: Schema, features: Sequence[str]) -> Cells:
    """Name the columns of a file without a header that lacks the target, or has only features."""
    if cells.naming != "position":
        return cells
    names = [column.name for column in schema.columns if column.type != "target"]
    if len(cells.columns) != len(names):
        names = list(features)
    if len(cells.columns) != len(names) or cells.names == names:
        return cells
    levels_of = {
        old for old, new in zip(cells.names, names, strict=True) if new not in schema.spans
    }
    cells = cells.with_spelling(levels_of if schema.markers is None else set(cells.names))
    columns = (replace(raw, name=name) for raw, name in zip(cells.columns, names, strict=True))
    return replace(cells, columns=tuple(columns), reread=None)


def _matched(
    cells: Cells,
    schema: Schema,
    required: Sequence[str],
    suggested: Iterable[str],
    allow_unknown: bool = False,
) -> dict[str, RawColumn]:
    """Return the columns of `cells`, keyed by the dataset's column names that they match."""
    if not len(cells):
        raise cells.refuse("The table has no rows; send at least one")
    cells = with_markers(cells, schema.markers)
    if cells.naming == "index":
        zeros, given = pa.array(np.zeros(len(cells))), set(cells.names)
        indexed = (n for n in required if n not in given and n[0] == "x" and n[1:].isdecimal())
        cells = replace(cells, columns=(*cells.columns, *(RawColumn(n, zeros) for n in indexed)))
    matches = match_names(cells.names, schema.by_name)
    unknown = [raw.name for raw in cells.columns if raw.name not in matches]
    found = set(matches.values())
    absent = [name for name in required if name not in found]
    if unknown and (absent or not allow_unknown):
        lacking = f", and lack {listing(absent)}" if absent else ""
        raise cells.refuse(
            f"The rows have columns that the dataset does not, {listing(unknown)}{lacking}; "
            f"use only {listing(suggested, limit=40)}",
            unknown + absent,
        )
    if absent:
        raise InvalidInputError(
            f"The rows lack {listing(absent)}; send each of these columns, "
            "with an empty cell or null where a value is missing.",
            columns=absent,
        )
    numbers = {*schema.spans, *([schema.target.name] if schema.task == "regression" else [])}
    cells = cells.with_spelling({given for given, name in matches.items() if name not in numbers})
    raws: dict[str, RawColumn] = {}
    for raw in (raw for raw in cells.columns if raw.name in matches):
        if (other := raws.setdefault(matches[raw.name], raw)) is not raw:
            raise InvalidInputError(
                f"Both {quote(other.name)} and {quote(raw.name)} stand for the column "
                f"{quote(matches[raw.name])}; keep one.",
                columns=[other.name, raw.name],
            )
    return raws


def _read(raw: RawColumn, column: Column, warnings: list[ApiWarning]) -> pa.ChunkedArray:
    if column.type == "number":
        numbers = numeric.read_numbers(raw := without_unit(raw, column.unit))
        if column.dtype == pa.int64():
            refuse_doubtful_points(raw)
        warnings += marker_warnings(raw, numbers, MISSING) + numeric.rounding_warnings(raw, numbers)
        return numbers
    if column.type == "vector":
        return read_vectors(raw, column.width)[0]
    if column.type == "id":
        return levels.read_ids(raw, column.dtype)
    if column.type == "ignore":
        return read_ignored_as(raw, column.dtype)
    _refuse_nested(raw)
    if column.dtype != STRING and is_string(raw.values.type):
        raw = replace(raw, origin="spelled")
    return levels.read_text(raw) if column.type == "text" else levels.read_as(raw, column.dtype)


def _refuse_nested(raw: RawColumn) -> None:
    if not raw.is_empty and (raw.origin == "nested" or pa.types.is_nested(raw.values.type)):
        raise raw.refuse(first_present(raw.values), "but it takes one value a row; send a string")
