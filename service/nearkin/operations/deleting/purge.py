"""Deleting rows, and erasing them from every version of their dataset.

A row is traced through history by its number, back to the last upload, and through earlier uploads
by its id. A generation in which rows cannot be traced must be erased whole, which needs `force`.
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
from nearkin.core.table.schema import Label
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError, NotFoundError, listing
from nearkin.operations.context import Context
from nearkin.operations.datasets.edit import remove_rows
from nearkin.operations.datasets.selection import (
    fixed_filter,
    id_spellings,
    no_rows_named,
    require_id_column,
)
from nearkin.operations.deleting.purge_effects import Effects
from nearkin.operations.deleting.relearn import Relearning
from nearkin.operations.models.guard import harms_of, refuse
from nearkin.operations.models.losses import rows_after
from nearkin.schemas.datasets import DeleteRowsQuery
from nearkin.store import erasure, history, outcomes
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
    that ever matched, under each numbering. `elsewhere` has what matched in the `untraced`
    generations, or is None if the cells of one do not compare.
    """

    traced: dict[Generation, _Selection]
    untraced: list[Generation]
    rows: dict[int, _Keys]
    numbering: int
    elsewhere: _Keys | None

    @property
    def ever(self) -> _Keys:
        """All the ids that were found, and the numbers under the present `numbering`."""
        own = self.rows[self.numbering]
        return own._replace(ids=own.joined(list(self.rows.values())).ids)


def purge_rows(
    context: Context, write: Write, old: Dataset, which: DeleteRowsQuery, relearning: Relearning
) -> tuple[Dataset, list[ApiWarning]]:
    """Delete the selected rows and erase their history. They may have been deleted already."""
    table, name, selection = old.table, old.name, _read_selection(context, old, which)
    found = _search_history(context, write, old, selection, which)
    ever, elsewhere = found.ever, found.elsewhere
    if selection.where is None:
        known = ever._replace(ids=ever.joined([ever, elsewhere or ever]).ids)
        _refuse_unknown(name, which.numbers, which.id if elsewhere else [], known)
    if elsewhere and not (len(ever.numbers) or len(ever.ids) or len(elsewhere.numbers)):
        return old, []
    context.require_for_each_row(table, 16, "Selecting among")
    now = ever.joined(table.map(_selected, selection, context.cache))
    live = ever.joined(table.map(_selected, _Selection(ever, True, None), context.cache))
    sizes = history.sizes(write.connection, name)
    dataset = write.mark_purged(remove_rows(write, old, now.numbers) if len(now.numbers) else old)
    _erase_traced(context, found, live.without(now))
    numbers, classes_of = np.union1d(ever.numbers, live.numbers), partial(_classes, context, write)
    outcomes.erase_rows(write.connection, name, found.numbering, numbers, classes_of)
    listed = {row.version for row in history.list_versions(write.connection, name)}
    whole = sorted(listed & {mark.version for own in found.untraced for mark in own.marks()})
    for generation in found.untraced:
        generation.erase()
    effects = Effects.of(write, name, sizes)
    if not which.force:
        refuse(effects.losses(whole) + harms_of(context, write, old))
    for _, version in effects.lost:
        history.drop_revision(write.connection, version)
    relearning.replace_fits(context, write, old, effects.stale)
    write.erase_replies(name)
    return dataset, effects.warnings()


def _classes(context: Context, write: Write, name: str) -> tuple[Label, ...]:
    """Return the classes that a model has on the rows that the write leaves."""
    model = write.state.models[name]
    try:
        rows = rows_after(context, write, model, write.state.datasets[model.fields["dataset"]])
    except InvalidInputError:  # It is broken.
        return ()
    return rows.task.classes


def _read_selection(context: Context, dataset: Dataset, which: DeleteRowsQuery) -> _Selection:
    key, is_named = require_id_column(dataset, which.id), bool(which.row or which.id)
    where = None if which.where is None else fixed_filter(context, dataset.table, which.where)
    if where is None and not is_named:
        raise no_rows_named()
    named = _Keys(key, np.array(which.numbers, np.int64), id_spellings(which.id))
    return _Selection(named, is_named, where)


def _erase_traced(context: Context, found: _Found, staying: _Keys) -> None:
    """The rows that are `staying` matched only in the past, and lose just those states."""
    gone, spared = found.ever.without(staying), staying._replace(numbers=_NO_NUMBERS)
    for generation, selection in found.traced.items():
        keys = gone
        if generation.numbering != found.numbering:
            keys = gone._replace(numbers=found.rows[generation.numbering].numbers)
        erasure.erase_rows(generation, partial(_is_erased, context, selection, keys, spared))


def _selected(rows: Segment, selection: _Selection, cache: Cache) -> _Keys:
    return selection.named.of(rows, selection.matches(rows, cache))


def _is_erased(
    context: Context, selection: _Selection, keys: _Keys, spared: _Keys, rows: Segment
) -> Bools:
    return (keys.matches(rows) & ~spared.matches(rows)) | selection.matches(rows, context.cache)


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
    elsewhere, compares = list[_Keys](), True
    for generation in generations:
        try:
            own = _translate(context, selection, which, current, generation)
            found = [_selected(rows, own, context.cache) for rows in erasure.every_row(generation)]
        except (InvalidInputError, pa.ArrowNotImplementedError):  # Its cells do not compare.
            if generation is current:
                raise
            untraced.append(generation)
            compares = False
            continue
        key = generation.header.schema.id
        if generation.numbering == current.numbering or (
            key and key.name == selection.named.column
        ):
            traced[generation] = own
            seen[generation.numbering] += found
        else:
            untraced.append(generation)
            elsewhere += found
    join = selection.named.joined
    matched = {numbering: join(parts) for numbering, parts in seen.items()}
    return _Found(
        traced, untraced, matched, current.numbering, join(elsewhere) if compares else None
    )


def _translate(
    context: Context,
    selection: _Selection,
    which: DeleteRowsQuery,
    current: Generation,
    other: Generation,
) -> _Selection:
    """Return the selection as it applies to an `other` generation."""
    named, where, schema = selection.named, selection.where, other.header.schema
    if other.numbering != current.numbering:
        named = named._replace(numbers=_NO_NUMBERS)
    if named.column not in schema.by_name:
        named = named._replace(column=None)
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
