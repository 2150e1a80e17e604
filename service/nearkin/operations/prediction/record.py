"""Testing a stored model on each outcome, as it stood just before the write that brought it.

The record follows from the dataset's history alone. So any request may bring it up to date in
memory and gets the same pairs, and `save_record` only spares later ones that work.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from nearkin.core.arrays import Floats, Ints
from nearkin.core.model.fitting import fit
from nearkin.core.model.pairs import Pairs, pairs_of, relabelled
from nearkin.core.table.changes import Changes, find_changes
from nearkin.core.table.schema import Label
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.core.table.views import under_schema, with_target
from nearkin.errors import (
    InvalidInputError,
    ShardUnavailableError,
    StoreUnavailableError,
    TooLargeError,
    TooLongError,
)
from nearkin.operations.context import Context
from nearkin.operations.models.binding import Binding, bind_fields
from nearkin.operations.prediction.stored_rows import fetch_rows, new_queries
from nearkin.store import history, outcomes, persistence
from nearkin.store.chunks import extents_of
from nearkin.store.outcomes import Record
from nearkin.store.records import Dataset, StoredModel

# A learned model that stores no `coverage` is tested at this one.
USUAL_COVERAGE = 0.9
# If more writes than this are waiting, the oldest are tested as one.
MAX_BEHIND = 1000
# A prediction tests this many waiting writes itself before it calibrates, and leaves any more.
_FEW_BEHIND = 4
_ROWS_AT_ONCE = 4096


class Tested(NamedTuple):
    """A record, and the version of its dataset that it has reached if that has been loaded."""

    record: Record
    dataset: Dataset | None


def _key(name: str) -> tuple[str, str]:
    return "record", name


def _lock(context: Context, name: str) -> threading.Lock:
    return context.cache.get(context.catalog, ("testing", name), threading.Lock)


def known_record(context: Context, name: str) -> Record | None:
    """Return the stored record, with what this server has tested since."""
    catalog = context.catalog
    with _lock(context, name):
        known = context.cache.peek(catalog, _key(name))
        if (record := catalog.read(outcomes.read, name, known)) is not known:
            context.cache.put(catalog, _key(name), record)
    catalog.refresh()  # Or rows that have been purged from the record could be tested again.
    return record


def catch_up(
    context: Context, name: str, goes_on: Callable[[], bool] = lambda: True
) -> Tested | None:
    """Test the waiting writes for as long as it `goes_on`. Return None if the model is gone."""
    context, catalog = context.without_progress(), context.catalog
    if (record := known_record(context, name)) is None:
        return None
    if (newest := catalog.state.datasets.get(record.dataset)) is None:
        return Tested(record, None)
    with context.cache.scope():
        before, revisions = catalog.held_version(newest, record.version), dict[int, StoredModel]()
        while record.version < newest.version and goes_on():
            with _lock(context, name):
                known = context.cache.peek(catalog, _key(name))
                if known and known.stamp == record.stamp and known.version > record.version:
                    record, before = known, catalog.held_version(before or newest, known.version)
                elif step := _next_step(context, name, record, before or newest, revisions):
                    record, before = _test_write(context, record, before, step), step.after
                    if known is None or known.stamp == record.stamp:
                        context.cache.put(catalog, _key(name), record)
                else:
                    break
    return Tested(record, before)


def save_record(context: Context, name: str, record: Record) -> None:
    """Store a record, unless another server has stored one or its version has expired meanwhile."""

    def save(connection: sa.Connection) -> int | None:
        is_kept = history.count_rows(connection, record.dataset, record.version)
        return outcomes.write(connection, name, record) if is_kept else None

    stamp = context.catalog.keep(save)
    with _lock(context, name):
        known = context.cache.peek(context.catalog, _key(name))
        if stamp is None:
            context.cache.discard(context.catalog, _key(name))
        elif known and known.stamp == record.stamp and known.version >= record.version:
            dirty = frozenset[int]() if known is record else known.dirty
            context.cache.put(context.catalog, _key(name), replace(known, stamp=stamp, dirty=dirty))


class _Step(NamedTuple):
    """A write, the version that it made, and the model's revision until then."""

    write: sa.Row[Any]
    after: Dataset
    revision: StoredModel | None


def _next_step(
    context: Context, name: str, record: Record, like: Dataset, revisions: dict[int, StoredModel]
) -> _Step | None:
    newest = context.catalog.state.models.get(name)

    def find(connection: sa.Connection) -> tuple[sa.Row[Any] | None, StoredModel | None]:
        skip = max(0, outcomes.count_pending(connection, record) - MAX_BEHIND)
        write = history.next_write(connection, record.dataset, record.version, skip)
        version = write and history.revision_before(connection, name, write.version)
        if newest and newest.version == version:
            return write, newest
        if version and version not in revisions:
            revisions.clear()
            revisions[version] = persistence.read_model(connection, version)
        return write, revisions.get(version or 0)

    write, revision = context.catalog.read(find)
    after = write and context.catalog.held_version(like, write.version)
    return _Step(write, after, revision) if write and after else None


def _test_write(context: Context, record: Record, before: Dataset | None, step: _Step) -> Record:
    after, keeps_numbers = context.opened(step.after), record.numbering == step.write.numbering
    binding = before and _bind(context, step.revision, context.opened(before))
    if binding and binding.stored:
        record = record.aimed_at(aim_of(binding))
        if record.origin != binding.stored.origin:
            record = replace(record, origin=binding.stored.origin, n_changed=0)
    record = replace(record, version=after.version, numbering=step.write.numbering)
    try:
        if before is None or not record.aim:
            return record if keeps_numbers else _untraced(record)
        keeps_numbers |= before.created == after.created
        changes = _changes(context, before, after, record.aim, keeps_numbers)
        record = _corrected(context, record, changes, step)
    except InvalidInputError:  # The target is gone, or holds other things.
        return _untraced(record)
    record = replace(record, n_changed=record.n_changed + changes.n_changed)
    # Rows that a restore brings back are no news, and the model may have learned from them.
    if binding and len(changes.new) and step.write.kind != "restore":
        with suppress(InvalidInputError):
            return _with_outcomes(context, record, binding, before, changes, step)
    return record


def aim_of(binding: Binding) -> tuple[str, ...]:
    return binding.table.schema.target.name, binding.table.schema.task


def _bind(context: Context, revision: StoredModel | None, before: Dataset) -> Binding | None:
    """Return None for a model that could not predict then, or that has learned from later rows."""
    if revision is None or revision.fields["dataset"] != before.name:
        return None
    dataset = (
        context.catalog.old_version(before, revision.pinned)
        if revision.pinned not in (None, before.version)
        else before
    )
    try:
        binding = bind_fields(context, revision.in_effect, context.opened(dataset), revision)
    except InvalidInputError:
        return None
    spec = binding.spec
    is_ready = binding.table.schema.task != "none" and not spec.needs_learning
    has_seen_more = spec.learned and spec.learned.dataset_version > before.version
    return binding if is_ready and not has_seen_more else None


def _untraced(record: Record) -> Record:
    pairs = record.pairs.copy()
    pairs["row"] = -1
    return record.with_pairs(pairs, record.pairs["number"][record.pairs["row"] >= 0])


def _changes(
    context: Context, before: Dataset, after: Dataset, aim: tuple[str, ...], keeps_numbers: bool
) -> Changes:
    """Only the segments that differ are read."""
    shared = (
        set(extents_of(before)) & set(extents_of(after)) if before.created == after.created else ()
    )

    def differing(dataset: Dataset) -> Table | None:
        column = dataset.table.schema.by_name.get(aim[0])
        if column is None or column.type not in ("target", "number", "category"):
            raise InvalidInputError("The target is gone.")
        pairs = zip(extents_of(dataset), dataset.table.segments, strict=True)
        parts = tuple(part for extent, part in pairs if extent not in shared)
        context.cache.require(200 * sum(map(len, parts)), "Finding the new outcomes")
        return replace(dataset.table, segments=parts) if parts else None

    return find_changes(differing(before), differing(after), aim[0], keeps_numbers=keeps_numbers)


def _corrected(context: Context, record: Record, changes: Changes, step: _Step) -> Record:
    """Follow the rows to their new numbers and targets. A restore takes its undone ones away."""
    old = np.append(changes.old, -2)
    places = changes.old.searchsorted(record.pairs["row"])
    is_moved = np.append((changes.now != changes.old) | changes.is_changed, False)[places]
    if not len(hit := np.flatnonzero(is_moved & (old[places] == record.pairs["row"]))):
        return record
    places = places[hit]
    is_dropped = changes.is_emptied[places]
    is_changed = changes.is_changed[places] & ~is_dropped
    if step.write.restored:
        is_undone = record.pairs["version"][hit] > step.write.restored
        is_dropped |= is_undone & (changes.now[places] < 0)
    actual: Floats = np.zeros(0)
    if is_changed.any():
        rows = fetch_rows(context, step.after.table, changes.now[places[is_changed]])
        record, actual = _targets(record, rows)
    if not len(pairs := record.pairs.copy()):  # The labels were retyped.
        return record
    pairs["row"][hit], pairs["actual"][hit[is_changed]] = changes.now[places], actual
    return record.with_pairs(np.delete(pairs, hit[is_dropped]), pairs["number"][hit])


def _targets(record: Record, rows: Segment) -> tuple[Record, Floats]:
    """Return the rows' targets, and the record with their classes."""
    name, task = record.aim
    rows = under_schema(
        rows,
        with_target(rows.schema, name, "regression" if task == "regression" else "classification"),
    )
    if task == "regression":
        return record, np.asarray(rows.column(name), np.float64)
    labels, codes = rows.labels
    record = record.with_classes(labels)
    place = {label: i for i, label in enumerate(record.classes)}
    return record, np.array([place[label] for label in labels], np.float64)[codes]


def _with_outcomes(
    context: Context,
    record: Record,
    binding: Binding,
    before: Dataset,
    changes: Changes,
    step: _Step,
) -> Record:
    assert binding.stored is not None
    spec, classes, after = binding.spec, binding.table.task.classes, step.after
    spec = replace(spec, coverage=tested_coverage(binding))
    recent = None if binding.stored.pinned else _recent(record, binding)
    model, record = fit(binding.table, spec, context, recent), record.with_classes(classes)
    latest = np.arange(len(changes.new))[-outcomes.most_outcomes(len(classes)) :]
    for some in np.array_split(latest, len(latest) // _ROWS_AT_ONCE + 1):
        rows = fetch_rows(context, after.table, changes.new[some])
        record, actual = _targets(record, rows)
        pairs = np.zeros(len(some), record.pairs.dtype)
        for own, source, asked in _as_they_waited(context, before, after, changes, some):
            answers = model.predict(new_queries(context, binding, model, source, asked), context)
            pairs[own] = relabelled(pairs_of(answers, spec.coverage), classes, record.classes)
        pairs["row"], pairs["actual"], pairs["time"] = rows.rows, actual, _times(rows, step)
        pairs["version"], pairs["origin"] = after.version, binding.stored.origin
        record = record.extended(pairs)
    return record


def _as_they_waited(
    context: Context, before: Dataset, after: Dataset, changes: Changes, some: Ints
) -> Iterator[tuple[Ints, Dataset, Segment]]:
    """A row is predicted without the cells that came with its outcome, which may give it away."""
    has_waited = changes.waited[some] >= 0
    for mask, source, numbers in (
        (has_waited, before, changes.waited),
        (~has_waited, after, changes.new),
    ):
        if len(own := np.flatnonzero(mask)):
            yield own, source, fetch_rows(context, source.table, numbers[some[own]])


def _times(rows: Segment, step: _Step) -> Floats:
    time = rows.schema.time
    is_date = time is not None and rows.schema.by_name[time].type == "date"
    seconds = 86_400 * rows.days(str(time)) if is_date else np.full(len(rows), np.nan)
    return np.where(np.isnan(seconds), step.write.written_at, seconds)


def tested_coverage(binding: Binding) -> float | None:
    """Calibrating a plain model can take very long, so it is done only if it was asked for."""
    is_cheap = binding.spec.is_learned and binding.spec.k < binding.table.n_rows
    return binding.spec.coverage or (USUAL_COVERAGE if is_cheap else None)


def own_pairs(record: Record, binding: Binding) -> Pairs:
    """Return the outcomes that the model has been tested on since it was saved."""
    assert binding.stored is not None
    pairs = record.aimed_at(aim_of(binding)).pairs
    return np.compress(pairs["origin"] == binding.stored.origin, pairs)


def _recent(record: Record, binding: Binding) -> Pairs | None:
    classes: tuple[Label, ...] = binding.table.task.classes
    if binding.spec.calibration != "as_used" or not len(pairs := own_pairs(record, binding)):
        return None
    return relabelled(pairs[pairs["version"] <= binding.dataset.version], record.classes, classes)


def recent_outcomes(context: Context, binding: Binding) -> Pairs | None:
    """Return the outcomes that calibrate a stored model that follows its dataset.

    Predictions go on while the store or a shard is down, with the outcomes known until then.
    """
    assert binding.stored is not None
    name, catalog = binding.stored.name, context.catalog
    context.leave_event_loop()
    record = context.cache.peek(catalog, _key(name))
    with suppress(StoreUnavailableError, ShardUnavailableError, TooLargeError, TooLongError):
        record = known_record(context, name)
        if record and 0 < catalog.read(outcomes.count_pending, record) <= _FEW_BEHIND:
            record = tested.record if (tested := catch_up(context, name)) else None
    return _recent(record, binding) if record else None
