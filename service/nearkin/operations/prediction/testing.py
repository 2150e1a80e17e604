"""What one write does to a model's record."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from nearkin.core.arrays import Floats, Hashes, Ints
from nearkin.core.model.fitting import fit
from nearkin.core.model.pairs import Pairs, pairs_of, relabelled
from nearkin.core.table.changes import Changes, find_changes
from nearkin.core.table.schema import Label
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.core.table.views import under_schema, with_target
from nearkin.errors import (
    BudgetBusyError,
    InvalidInputError,
    TooLargeError,
)
from nearkin.operations.context import Context
from nearkin.operations.models.binding import Binding, bind_fields
from nearkin.operations.prediction.stored_rows import fetch_rows, new_queries
from nearkin.store import outcomes
from nearkin.store.chunks import extents_of
from nearkin.store.outcomes import Record
from nearkin.store.records import Dataset, StoredModel

# A learned model that stores no `coverage` is tested at this one.
USUAL_COVERAGE = 0.9
_ROWS_AT_ONCE = 4096


class Step(NamedTuple):
    """A write, the version that it made, and the model's revision until then."""

    write: sa.Row[Any]
    after: Dataset
    revision: StoredModel | None


def record_write(context: Context, record: Record, before: Dataset | None, step: Step) -> Record:
    after, keeps_numbers = context.opened(step.after), record.numbering == step.write.numbering
    # A purge may have erased the revision that was live, and it brings no outcomes.
    revision = None if step.write.kind == "purge" else step.revision
    binding = _bind(context, revision, context.opened(before)) if before else None
    if binding and binding.stored:
        record = record.aimed_at(aim_of(binding))
        if record.origin != binding.stored.origin:
            record = replace(record, origin=binding.stored.origin, n_changed=0)
    record = replace(record, version=after.version, numbering=step.write.numbering)
    if before is None or not record.aim:
        return record if keeps_numbers else _untraced(record)
    keeps_numbers |= before.created == after.created
    try:
        changes = _changes(context, before, after, record.aim, keeps_numbers)
        n_changed, record = changes.n_changed, _corrected(context, record, changes, step)
        if len(record.left):
            is_news = ~np.isin(_identities(context, after, changes.new), record.left)
            changes = changes._replace(new=changes.new[is_news], waited=changes.waited[is_news])
        record = _with_left(context, record, binding, before, changes, step)
    except BudgetBusyError:
        raise
    except TooLargeError:
        record = replace(record, n_changed=record.n_changed + after.table.n_rows)
        return record if keeps_numbers else _untraced(record)
    except InvalidInputError:  # The target is gone, or holds other things.
        return _untraced(record)
    record = replace(record, n_changed=record.n_changed + n_changed)
    if record.classes and (changes.is_changed.any() or (changes.now < 0).any()):
        record = _without_lost_classes(record, _bind(context, revision, after))
    # Rows that a restore brings back are no news, and the model may have learned from them.
    if binding and len(changes.new) and step.write.kind != "restore":
        try:
            return _with_outcomes(context, record, binding, before, changes, step)
        except BudgetBusyError:
            raise
        except (InvalidInputError, TooLargeError):
            pass
    return record


def _identities(context: Context, dataset: Dataset, numbers: Ints) -> Hashes:
    """Hash each row's id, features and target."""
    key, hashes = dataset.table.schema.id, [np.zeros(0, np.uint64)]
    for start in range(0, len(numbers), _ROWS_AT_ONCE):
        rows = fetch_rows(context, dataset.table, numbers[start : start + _ROWS_AT_ONCE])
        hashes.append(rows.hashes + rows.hash_columns([key.name]) if key else rows.hashes)
    return np.concatenate(hashes)


def _with_left(
    context: Context,
    record: Record,
    binding: Binding | None,
    before: Dataset,
    changes: Changes,
    step: Step,
) -> Record:
    """Remember the rows that leave, if they keep their pairs or the fit has seen them."""
    learned, restored = binding.spec.learned if binding else None, step.write.restored
    numbers = changes.old[(changes.now < 0) | (changes.is_emptied & bool(learned))]
    is_unseen = restored and not (learned and learned.dataset_version > restored)
    # Without ids, new rows may just be like the old ones that make room for them.
    is_vague = step.write.kind == "delete" and not before.table.schema.id
    if is_unseen or is_vague or not len(numbers):
        return record
    hashes = _identities(context, before, numbers[-outcomes.MAX_OUTCOMES :])
    return record.with_left(np.append(record.left, hashes))


def _without_lost_classes(record: Record, binding: Binding | None) -> Record:
    """A wrong label that has been corrected is no class, unless it was ever predicted."""
    if binding is None:
        return record
    predicted = np.unique(record.pairs["predicted"])
    served = (record.classes[int(i)] for i in predicted[~np.isnan(predicted)])
    return record.only_classes({*binding.table.task.classes, *served})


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


def _corrected(context: Context, record: Record, changes: Changes, step: Step) -> Record:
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
    pairs, touched = record.pairs.copy(), record.pairs["number"][hit]
    pairs["row"][hit], numbers = changes.now[places], touched[is_changed]
    record = record.with_pairs(np.delete(pairs, hit[is_dropped]), touched)
    if not len(numbers):
        return record
    rows = fetch_rows(context, step.after.table, changes.now[places[is_changed]])
    record, actual = _targets(record, rows)
    pairs, is_kept = record.pairs.copy(), np.isin(numbers, record.pairs["number"])
    own, actual = pairs["number"].searchsorted(numbers[is_kept]), actual[is_kept]
    # If most of the training rows have changed as well, the target means something else now.
    is_other = ~np.isin(changes.old, np.append(pairs["row"], changes.old[places]))
    is_redefined = 2 * changes.is_changed[is_other].sum() > is_other.sum()
    if is_redefined and 2 * np.sum(pairs["actual"][own] != actual) > len(pairs):
        return record.emptied()
    pairs["actual"][own] = actual
    return record.with_pairs(pairs, numbers)


def _under_aim(record: Record, rows: Segment) -> Segment:
    name, task = record.aim
    schema = with_target(
        rows.schema, name, "regression" if task == "regression" else "classification"
    )
    return under_schema(rows, schema)


def _targets(record: Record, rows: Segment) -> tuple[Record, Floats]:
    """Return the rows' targets, and the record with their classes."""
    rows = _under_aim(record, rows)
    if record.aim[1] == "regression":
        return record, np.asarray(rows.column(record.aim[0]), np.float64)
    labels, codes = rows.labels
    record = record.with_classes(labels)
    place = {label: i for i, label in enumerate(record.classes)}
    return record, np.array([place[label] for label in labels], np.float64)[codes]


def _is_recordable(record: Record, rows: Segment) -> bool:
    """The labels must be of the model's type, and not so many new ones that pairs are lost."""
    if not record.classes:
        return True
    labels = (*record.classes, *_under_aim(record, rows).labels[0])
    room = outcomes.most_outcomes(len(set(labels)))
    is_flood = len(set(labels)) > 2 * len(record.classes) and room < len(record.pairs)
    return len(set(map(type, labels))) == 1 and not is_flood


def _with_outcomes(
    context: Context,
    record: Record,
    binding: Binding,
    before: Dataset,
    changes: Changes,
    step: Step,
) -> Record:
    assert binding.stored is not None
    spec, classes, after = binding.spec, binding.table.task.classes, step.after
    spec = replace(spec, coverage=tested_coverage(binding))
    recent = None if binding.stored.pinned else calibrating_pairs(record, binding)
    model, record = fit(binding.table, spec, context, recent), record.with_classes(classes)
    latest = np.arange(len(changes.new))[-outcomes.most_outcomes(len(classes)) :]
    for some in np.array_split(latest, len(latest) // _ROWS_AT_ONCE + 1):
        rows = fetch_rows(context, after.table, changes.new[some])
        if not _is_recordable(record, rows):
            break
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


def _times(rows: Segment, step: Step) -> Floats:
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


def calibrating_pairs(record: Record, binding: Binding) -> Pairs | None:
    classes: tuple[Label, ...] = binding.table.task.classes
    if binding.spec.calibration != "as_used" or not len(pairs := own_pairs(record, binding)):
        return None
    return relabelled(pairs[pairs["version"] <= binding.dataset.version], record.classes, classes)
