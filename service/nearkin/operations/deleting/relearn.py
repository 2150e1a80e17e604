"""Learning again, from the rows that a purge leaves, the fits that saw the rows that it erases.

The new fits commit with the purge, so a model never lacks a fit and a kill changes nothing.
Learning is too slow to hold the write lock, so a purge first runs as a trial and is rolled back.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from nearkin.core.learned.cost import LEAST_ROWS
from nearkin.core.learned.fit import LearnedFit
from nearkin.core.learned.serialize import read_fit, write_fit
from nearkin.core.table.segment import Segment
from nearkin.core.table.shard import Shard
from nearkin.core.table.table import Table
from nearkin.errors import InvalidInputError
from nearkin.operations.context import Context
from nearkin.operations.evaluation.thresholds import threshold_for
from nearkin.operations.models.binding import bind_fields, forgetting
from nearkin.operations.models.snapshot import fields_of
from nearkin.store import history, persistence
from nearkin.store.chunks import shard_extent
from nearkin.store.records import Dataset, StoredModel
from nearkin.store.write import Write

# Workers cannot read an uncommitted write, so shards are sampled into this share of the budget.
_SAMPLE_SHARE = 1 / 8


def learned_version(model: StoredModel) -> int | None:
    """Return the version of its dataset that a model's fit has seen, if it has a fit."""
    return read_fit(model.fit).dataset_version if model.fit else None


class _Learned(NamedTuple):
    """A new fit, and the defaults that are derived from it."""

    fit: LearnedFit | None
    defaults: dict[str, float]

    def of(self, model: StoredModel, dataset_version: int) -> StoredModel:
        fit = write_fit(replace(self.fit, dataset_version=dataset_version)) if self.fit else None
        return replace(model, fit=fit, defaults={**model.defaults, **self.defaults})


def _learn(context: Context, model: StoredModel, rows: Dataset | None) -> _Learned:
    """A model that cannot work on the rows that are left gets no fit."""
    learned = _Learned(None, {})
    if rows is not None:
        with suppress(InvalidInputError):
            binding = bind_fields(context, model.fields, rows, replace(model, fit=None))
            binding = forgetting(context, binding, model.defaults.get("since"), LEAST_ROWS)
            binding = binding.learn(context)
            learned = _Learned(binding.spec.learned, {})
            if goal := fields_of(context, model).goal:
                learned.defaults["threshold"] = threshold_for(context, binding, goal)
    return learned


class TrialEnded(Exception):
    """Rolls back a purge whose fits are yet to be learned."""


class _Key(NamedTuple):
    """A revision, its dataset's latest purge, and how many rows its pinned version keeps."""

    revision: int
    purged: int
    n_pinned: int


@dataclass
class Relearning:
    """What one purge carries from its trial, on the dataset's version `tried`, to its real run."""

    tried: int | None = None
    _waiting: list[tuple[_Key, StoredModel, Dataset | None]] = field(default_factory=list)
    _fits: dict[_Key, _Learned] = field(default_factory=dict)

    def learn(self, context: Context) -> None:
        for index, (key, model, rows) in enumerate(self._waiting):
            self._fits[key] = _learn(context.part(index, len(self._waiting)), model, rows)
        self._waiting.clear()
        context.work.check()

    def replace_fits(
        self, context: Context, write: Write, old: Dataset, models: list[StoredModel]
    ) -> None:
        """Give `models` new fits, within the purge of `old`. In the trial, raise `TrialEnded`."""
        new, left = write.state.datasets[old.name], dict[int, Dataset | None]()
        for model in models:
            version = model.pinned or new.version
            n_pinned = history.count_rows(write.connection, old.name, model.pinned or 0)
            key = _Key(model.version, old.purged, n_pinned)
            if key in self._fits and (model.pinned or old.has_rows_of(self.tried or 0)):
                write.replace_fit(self._fits[key].of(model, version))
                continue
            if version not in left:
                left[version] = _rows_left(context, write, new, version)
            if self.tried is None:
                self._waiting.append((key, model, left[version]))
            else:  # A write came between. Learn under the lock, so that no other can.
                write.replace_fit(_learn(context, model, left[version]).of(model, version))
        if self._waiting:
            self.tried = old.version
            raise TrialEnded


def _rows_left(context: Context, write: Write, newest: Dataset, version: int) -> Dataset | None:
    """Return a version as the write leaves it, in this server's memory."""
    if not history.count_rows(write.connection, newest.name, version):
        return None

    def reserve(n_bytes: int) -> None:
        context.cache.require(n_bytes, f"Learning again from {newest.name!r}")

    sharding = context.catalog.sharding
    dataset = persistence.read_dataset(write.connection, version, newest, sharding, reserve)
    table, limit = dataset.table, int(_SAMPLE_SHARE * context.cache.budget)
    random = np.random.default_rng(0)

    def sampled(shard: Shard) -> Segment:
        reserve(limit + 2 * context.catalog.layout.max_bytes)
        extent = shard_extent(shard)
        rows = persistence.read_shard(write.connection, dataset.name, dataset.created, extent)
        share = limit * len(rows) / (rows.nbytes * table.n_rows)
        return rows.take(np.flatnonzero(random.random(len(rows)) < share))

    parts = (sampled(part) if isinstance(part, Shard) else part for part in table.segments)
    return replace(dataset, table=Table(table.schema, tuple(filter(len, parts)), table.next_row))
