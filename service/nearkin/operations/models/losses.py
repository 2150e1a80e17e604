"""Finding the stored models from which a write takes a class, or most of their rows."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from nearkin.core.cache import Cache
from nearkin.core.model.columns import resolve_where
from nearkin.core.model.targets import voting_rows
from nearkin.core.table.filters import RowFilter
from nearkin.core.table.schema import Label
from nearkin.core.table.segment import Segment
from nearkin.core.table.shard import Derived, Shard, profile_of
from nearkin.core.table.table import Table
from nearkin.errors import InvalidInputError, listing
from nearkin.operations.context import Context
from nearkin.store.records import Dataset, StoredModel
from nearkin.store.write import Write

# The number of rows by class. Without classes, all are under None.
_Counts = Counter[Label | None]


def losses_of(
    context: Context, write: Write, old: Dataset, new: Dataset, models: list[StoredModel]
) -> dict[str, list[str]]:
    """Return each loss in words, with the names of its models.

    A model's rows are those that meet the fixed conditions of its `where`. It also loses a class
    that leaves the dataset, since its replies list them all.
    """
    losses = defaultdict(list)
    for model in models:
        try:
            had, has = (
                voting_rows(old.table, *model.aim, context),
                rows_after(context, write, model, new),
            )
        except InvalidInputError:  # It was broken before.
            continue
        before, after = _count_all(had), _count_all(has)
        gone = before.keys() - after.keys()
        if where := model.fields.get("where"):
            with suppress(InvalidInputError):  # The filter cannot compare the cells.
                parts = _readable_parts(write, new, has)
                before, after = (
                    _count_matches(context, had, where),
                    sum((_count_matches(context, part, where) for part in parts), _Counts()),
                )
        if loss := _loss(before, after, gone, had.task.classes):
            losses[loss].append(model.name)
    return losses


def rows_after(context: Context, write: Write, model: StoredModel, new: Dataset) -> Table:
    """Return the rows that will vote in a model, with the profiles of any shards."""
    table = voting_rows(new.table, *model.aim, context)
    for shard in table.shards:
        if shard.profile is None and _is_committed(shard):
            replace(table, segments=(shard,)).open(context.work)
        elif shard.profile is None:
            shard.profile = profile_of(_read(write, new, shard))
    return table


def _is_committed(shard: Shard) -> bool:
    """Workers cannot read an uncommitted write, so its shards are read here, one at a time."""
    return (shard.source.parent if isinstance(shard.source, Derived) else shard).is_open


def _read(write: Write, new: Dataset, shard: Shard) -> Segment:
    if isinstance(source := shard.source, Derived):
        return source.make(_read(write, new, source.parent))
    return write.layout(new).load(shard)


def _loss(
    before: _Counts, after: _Counts, gone: set[Label | None], classes: tuple[Label, ...]
) -> str:
    losses, gone = [], gone | (before.keys() - after.keys())
    if 2 * after.total() < before.total():
        losses.append(f"leave {after.total():,} of the {before.total():,} rows")
    if lost := [label for label in classes if label in gone]:
        losses.append(f"remove {len(lost):,} of the {len(classes):,} classes ({listing(lost, 5)})")
    return " and ".join(losses)


def _readable_parts(write: Write, new: Dataset, table: Table) -> Iterator[Table]:
    if table.executor is None:
        yield table
    if kept := tuple(filter(_is_committed, table.shards)):
        yield replace(table, segments=kept)
    for shard in table.shards:
        if not _is_committed(shard):
            yield replace(table, segments=(_read(write, new, shard),))


def _count_all(table: Table) -> _Counts:
    if not table.task.is_classification:
        return Counter({None: table.n_rows})
    return Counter(dict(zip(table.task.classes, table.class_counts.tolist(), strict=True)))


def _count_matches(context: Context, table: Table, where: dict[str, Any]) -> _Counts:
    resolved = resolve_where(context, table, where)
    assert resolved is not None
    return sum(table.map(_count_in, RowFilter(resolved.fixed), context.cache), _Counts())


def _count_in(rows: Segment, where: RowFilter, cache: Cache) -> _Counts:
    kept = where.matches(rows, cache)
    if rows.schema.task != "classification":
        return Counter({None: int(kept.sum())})
    labels, codes = rows.labels
    counts = np.bincount(codes[kept], minlength=len(labels))
    return Counter(dict(zip(labels, counts.tolist(), strict=True)))
