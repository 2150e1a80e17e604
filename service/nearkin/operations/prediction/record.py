"""Testing a stored model on each outcome, as it stood just before the write that brought it.

The record follows from the dataset's history alone. So any request may bring it up to date in
memory and gets the same pairs, and `save_record` only spares later ones that work.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import sqlalchemy as sa

from nearkin.core.model.pairs import Pairs
from nearkin.errors import (
    ShardUnavailableError,
    StoreUnavailableError,
    TooLargeError,
    TooLongError,
)
from nearkin.operations.context import Context
from nearkin.operations.models.binding import Binding
from nearkin.operations.prediction.testing import Step, calibrating_pairs, record_write
from nearkin.store import history, outcomes, persistence
from nearkin.store.outcomes import Record
from nearkin.store.records import Dataset, StoredModel

# If more writes than this are waiting, the oldest are tested as one.
MAX_BEHIND = 1000
# A prediction tests this many waiting writes itself before it calibrates, and leaves any more.
_FEW_BEHIND = 4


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
                    record, before = record_write(context, record, before, step), step.after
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


def settle_records(context: Context, dataset: str) -> None:
    """Test and store all that waits, before a purge takes away the revisions that it needs."""
    state = context.catalog.refresh()
    for name, (version, _) in context.catalog.read(outcomes.overview).items():
        is_on = name in state.models and state.models[name].fields["dataset"] == dataset
        with suppress(ShardUnavailableError, TooLargeError, TooLongError):
            if is_on and (tested := catch_up(context, name)) and tested.record.version > version:
                save_record(context, name, tested.record)


def _next_step(
    context: Context, name: str, record: Record, like: Dataset, revisions: dict[int, StoredModel]
) -> Step | None:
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
    return Step(write, after, revision) if write and after else None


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
    return calibrating_pairs(record, binding) if record else None
