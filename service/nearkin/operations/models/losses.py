"""Finding the stored models from which a write takes a class, or most of their rows."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from nearkin.core.cache import Cache
from nearkin.core.model.columns import resolve_where
from nearkin.core.table.filters import RowFilter
from nearkin.core.table.schema import Label
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.errors import InvalidInputError, listing
from nearkin.operations.context import Context
from nearkin.store.records import Dataset, StoredModel
from nearkin.store.write import Write

# The number of rows by class. Without classes, all are under None.
_Counts = Counter[Label | None]
_Filters = dict[str, dict[str, Any]]


def losses_of(
    context: Context, write: Write, old: Dataset, new: Dataset, models: list[StoredModel]
) -> dict[str, list[str]]:
    """Return each loss in words, with the names of its models.

    A model's rows are those that meet the fixed conditions of its `where`. It also loses a class
    that leaves the dataset, since its replies list them all.
    """
    filters = {model.name: where for model in models if (where := model.fields.get("where"))}
    before = _count_matches(context, old.table, filters)
    after = {name: _Counts() for name in before}
    for part in _readable_parts(write, old, new) if after else ():
        found = _count_matches(context, part, {name: filters[name] for name in after})
        after = {name: after[name] + counts for name, counts in found.items()}
    had, has, losses = _count_all(old.table), _count_all(new.table), defaultdict(list)
    for name in (model.name for model in models):
        own = (before[name], after[name]) if name in after else (had, has)
        if loss := _loss(*own, gone=had.keys() - has.keys(), classes=old.table.task.classes):
            losses[loss].append(name)
    return losses


def _loss(
    before: _Counts, after: _Counts, gone: set[Label | None], classes: tuple[Label, ...]
) -> str:
    losses, gone = [], gone | (before.keys() - after.keys())
    if 2 * after.total() < before.total():
        losses.append(f"leave {after.total():,} of the {before.total():,} rows")
    if lost := [label for label in classes if label in gone]:
        losses.append(f"remove {len(lost):,} of the {len(classes):,} classes ({listing(lost, 5)})")
    return " and ".join(losses)


def _readable_parts(write: Write, old: Dataset, new: Dataset) -> Iterator[Table]:
    """Workers cannot read an uncommitted write, so its shards are read here, one at a time."""
    if new.table.executor is None:
        yield new.table
        return
    committed, load = set(old.table.segments), write.layout(new).load
    if kept := tuple(shard for shard in new.table.segments if shard in committed):
        yield replace(new.table, segments=kept)
    for shard in new.table.segments:
        if shard not in committed:
            yield replace(new.table, segments=(load(shard),))


def _count_all(table: Table) -> _Counts:
    if not table.task.is_classification:
        return Counter({None: table.n_rows})
    return Counter(dict(zip(table.task.classes, table.class_counts.tolist(), strict=True)))


def _count_matches(context: Context, table: Table, filters: _Filters) -> dict[str, _Counts]:
    """Count the rows that each filter keeps. One that cannot compare the cells is left out."""
    counts = {}
    for name, where in filters.items():
        try:
            resolved = resolve_where(context, table, where)
            assert resolved is not None
            parts = table.map(_count_in, RowFilter(resolved.fixed), context.cache)
        except InvalidInputError:
            continue
        counts[name] = sum(parts, _Counts())
    return counts


def _count_in(rows: Segment, where: RowFilter, cache: Cache) -> _Counts:
    kept = where.matches(rows, cache)
    if rows.schema.task != "classification":
        return Counter({None: int(kept.sum())})
    labels, codes = rows.labels
    counts = np.bincount(codes[kept], minlength=len(labels))
    return Counter(dict(zip(labels, counts.tolist(), strict=True)))
