"""Deleting rows, and erasing them from every version of their dataset.

A row is traced through history by its number, back to the last upload, and through earlier uploads
by its id. A generation in which rows cannot be traced is erased whole.
"""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Bools, Ints
from nearkin.core.cache import Cache
from nearkin.core.table.filters import RowFilter
from nearkin.core.table.levels import level_of
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning
from nearkin.errors import ConflictError, InvalidInputError, NotFoundError, listing
from nearkin.operations.caller import name_models
from nearkin.operations.context import Context
from nearkin.operations.datasets.edit import remove_rows
from nearkin.operations.datasets.selection import (
    fixed_filter,
    id_spellings,
    no_rows_named,
    require_id_column,
)
from nearkin.operations.models.guard import models_on
from nearkin.operations.models.snapshot import fields_of
from nearkin.schemas.datasets import DeleteRowsQuery
from nearkin.store import erasure, history
from nearkin.store.generation import Generation
from nearkin.store.records import Dataset
from nearkin.store.write import Write

_NO_NUMBERS, _NO_IDS = np.zeros(0, np.int64), pa.array([], pa.large_string())


class _Keys(NamedTuple):
    """Rows that are known by their `numbers`, or by their `ids` in the column `column`."""

    column: str | None
    numbers: Ints = _NO_NUMBERS
    ids: pa.Array = _NO_IDS

    def of(self, rows: Segment, mask: Bools) -> "_Keys":
        return _Keys(self.column, rows.rows[mask], self._ids(rows).filter(mask).drop_null())

    def matches(self, rows: Segment) -> Bools:
        has_id = pc.is_in(self._ids(rows), self.ids).to_numpy(zero_copy_only=False)
        return np.asarray(np.isin(rows.rows, self.numbers) | has_id)

    def _ids(self, rows: Segment) -> pa.Array:
        if self.column is None:
            return pa.nulls(len(rows), pa.large_string())
        cells = rows.column(self.column)
        if pa.types.is_floating(cells.type):  # They were a feature before a retype.
            return pa.array(list(map(level_of, cells.to_pylist())), pa.large_string())
        return cells.cast(pa.large_string())

    def without(self, other: "_Keys") -> "_Keys":
        ids = self.ids.filter(pc.invert(pc.is_in(self.ids, other.ids)))
        return _Keys(self.column, np.setdiff1d(self.numbers, other.numbers), ids)

    def joined(self, parts: list["_Keys"]) -> "_Keys":
        numbers = np.unique(np.concatenate([_NO_NUMBERS, *(part.numbers for part in parts)]))
        ids = pa.concat_arrays([_NO_IDS, *(part.ids for part in parts)]).unique()
        return _Keys(self.column, numbers, ids)


@dataclass(frozen=True, eq=False)
class _Selection:
    """The rows that are `named`, or all if none are, and that match `where`."""

    named: _Keys
    is_named: bool
    where: RowFilter | None

    def matches(self, rows: Segment, cache: Cache) -> Bools:
        kept = self.named.matches(rows) if self.is_named else np.ones(len(rows), np.bool_)
        return kept if self.where is None else kept & self.where.matches(rows, cache)


class _Found(NamedTuple):
    """What a search of history found.

    `traced` has the selection for each generation in which rows can be traced. `rows` has the rows
    that ever matched, under each numbering.
    """

    traced: dict[Generation, _Selection]
    untraced: list[Generation]
    rows: dict[int, _Keys]
    numbering: int

    @property
    def ever(self) -> _Keys:
        """All the ids that were found, and the numbers under the present `numbering`."""
        own = self.rows[self.numbering]
        return own._replace(ids=own.joined(list(self.rows.values())).ids)


def purge_rows(context: Context, write: Write, dataset: Dataset, which: DeleteRowsQuery) -> Dataset:
    """Delete the selected rows and erase their history. They may have been deleted already."""
    table, name, selection = dataset.table, dataset.name, _read_selection(context, dataset, which)
    found = _search_history(context, write, dataset, selection, which)
    ever = found.ever
    if selection.where is None:
        _refuse_unknown(name, which.row, [] if found.untraced else which.id, ever)
    if not (found.untraced or len(ever.numbers) or len(ever.ids)):
        return dataset
    context.require_for_each_row(table, 16, "Selecting among")
    now = ever.joined(table.map(_selected, selection, context.cache))
    live = ever.joined(table.map(_selected, _Selection(ever, True, None), context.cache))
    pins = {model.pinned for model in models_on(write.state, name) if model.pinned}
    before = {version: history.count_rows(write.connection, name, version) for version in pins}
    if len(now.numbers):
        dataset = remove_rows(write, dataset, now.numbers)
    dataset = write.mark_purged(dataset)
    _erase_traced(context, found, live.without(now))
    write.warnings += _erase_whole(found.untraced)
    write.warnings += _check_models(context, write, name, before, which.force)
    return dataset


def _read_selection(context: Context, dataset: Dataset, which: DeleteRowsQuery) -> _Selection:
    key, is_named = require_id_column(dataset, which.id), bool(which.row or which.id)
    where = None if which.where is None else fixed_filter(context, dataset.table, which.where)
    if where is None and not is_named:
        raise no_rows_named()
    named = _Keys(key, np.array(which.row, np.int64), id_spellings(which.id))
    return _Selection(named, is_named, where)


def _erase_traced(context: Context, found: _Found, staying: _Keys) -> None:
    """The rows that are `staying` matched only in the past, and lose just those states."""
    gone = found.ever.without(staying)
    for generation, selection in found.traced.items():
        keys = gone
        if generation.numbering != found.numbering:
            keys = gone._replace(numbers=found.rows[generation.numbering].numbers)
        erasure.erase_rows(generation, partial(_is_erased, context, selection, keys))


def _selected(rows: Segment, selection: _Selection, cache: Cache) -> _Keys:
    return selection.named.of(rows, selection.matches(rows, cache))


def _is_erased(context: Context, selection: _Selection, keys: _Keys, rows: Segment) -> Bools:
    return keys.matches(rows) | selection.matches(rows, context.cache)


def _search_history(
    context: Context,
    write: Write,
    dataset: Dataset,
    selection: _Selection,
    which: DeleteRowsQuery,
) -> _Found:
    generations = erasure.generations_of(write.connection, dataset.name)
    current = next(own for own in generations if own.created == dataset.created)
    traced, untraced, seen = {}, [], defaultdict[int, list[_Keys]](list)
    for generation in generations:
        try:
            own = _translate(context, selection, which, current, generation)
            rows = erasure.every_row(generation) if own else ()
            found = [_selected(piece, own, context.cache) for piece in rows if own]
        except (InvalidInputError, pa.ArrowNotImplementedError):  # Its cells do not compare.
            if generation is current:
                raise
            own = None
        if own is None:
            untraced.append(generation)
        else:
            traced[generation] = own
            seen[generation.numbering] += found
    matched = {numbering: selection.named.joined(parts) for numbering, parts in seen.items()}
    return _Found(traced, untraced, matched, current.numbering)


def _translate(
    context: Context,
    selection: _Selection,
    which: DeleteRowsQuery,
    current: Generation,
    other: Generation,
) -> _Selection | None:
    """Return the selection as it applies to an `other` generation, if rows can be traced there."""
    named, where, schema = selection.named, selection.where, other.header.schema
    if other.numbering != current.numbering:
        if schema.id is None or schema.id.name != named.column:
            return None
        named = named._replace(numbers=_NO_NUMBERS)
    columns = {condition.ordering.column for condition in where.fixed} if where else set()
    if not columns <= schema.by_name.keys():  # No row can match, but rows are traced all the same.
        return _Selection(_Keys(named.column), True, None)
    if any(schema.by_name[name] != current.header.schema.by_name[name] for name in columns):
        sample = next(erasure.every_row(other))
        where = fixed_filter(context, Table(schema, (sample,), sample.last + 1), str(which.where))
    return _Selection(named, selection.is_named, where)


def _refuse_unknown(name: str, rows: list[int], ids: list[str], found: _Keys) -> None:
    known = set(found.ids.to_pylist())
    unknown_ids = [own for own in ids if known.isdisjoint(id_spellings([own]).to_pylist())]
    unknown_rows = np.setdiff1d(rows, found.numbers).tolist()
    for how, unknown in (("numbered", unknown_rows), ("with the id", unknown_ids)):
        if unknown:
            raise NotFoundError(
                f"No kept version of {name!r} has a row {how} {listing(unknown)}, so nothing was "
                "deleted."
            )


def _erase_whole(generations: list[Generation]) -> list[ApiWarning]:
    versions = sorted(mark.version for generation in generations for mark in generation.marks())
    for generation in generations:
        generation.erase()
    message = (
        f"The versions {listing(versions)} were erased whole, since the rows cannot be traced in "
        "them. That takes the same `id` column in every upload."
    )
    return [ApiWarning("versions_erased", message)] if versions else []


def _check_models(
    context: Context, write: Write, name: str, n_rows: dict[int, int], force: bool
) -> list[ApiWarning]:
    """Refuse to leave a pinned model too few rows. `n_rows` has the versions' former sizes."""
    models, warnings = models_on(write.state, name), []
    left = {version: history.count_rows(write.connection, name, version) for version in n_rows}
    pinned = [(m, m.pinned) for m in models if m.pinned and left[m.pinned] < n_rows[m.pinned]]
    broken = [m.name for m, version in pinned if left[version] < fields_of(context, m).k]
    if broken and not force:
        raise ConflictError(
            f"This would break the stored model {name_models(broken)} (its pinned version would be "
            "erased, or keep fewer than k rows); change or delete that first, or send `force=true`."
        )
    if pinned:
        message = (
            f"Rows were erased from the version that {name_models(m.name for m, _ in pinned)} is "
            "pinned to, so its answers may change."
        )
        warnings.append(ApiWarning("pinned_version_changed", message))
    if learned := [model.name for model in models if model.fit is not None]:
        message = (
            f"The learned metric of {name_models(learned)} may hold traces of the erased rows; "
            "save the model again, which erases that fit."
        )
        warnings.append(ApiWarning("fit_not_erased", message))
    return warnings
