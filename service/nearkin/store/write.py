"""Changes to the catalog, which take effect together or not at all."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import sqlalchemy as sa

from nearkin.core.arrays import Ints
from nearkin.core.cache import Cache
from nearkin.core.table.edits import LOCAL, Layout
from nearkin.core.table.segment import Segment
from nearkin.core.table.shard import Shard, StoredRows, profile_of
from nearkin.core.table.sizes import blame_column, column_sizes
from nearkin.core.table.table import Lineage, Part, Table
from nearkin.core.warnings import ApiWarning
from nearkin.store import fits, history, jobs, outcomes, persistence, receipts
from nearkin.store.chunks import choose_chunk_rows, shard_extent
from nearkin.store.erasure import KEPT_WARNING
from nearkin.store.generation import Generation
from nearkin.store.records import Author, Dataset, Retention, Sharding, State, StoredModel
from nearkin.store.tables import versions

# An edit holds three copies of a shard: the old one, the new one and an intermediate one.
_COPIES = 3
# How many restores of restores a version can be traced through.
_MAX_ORIGINS = 8


class Write:
    """One transaction on the catalog. `state` includes the changes made so far."""

    def __init__(
        self,
        state: State,
        connection: sa.Connection,
        cache: Cache,
        sharding: Sharding | None,
        author: Author,
        retention: Retention,
    ) -> None:
        self.state, self._is_streaming = state, False
        self._before, self.connection = state, connection
        self._cache, self._sharding = cache, sharding
        self._author, self._retention = author, retention

    @property
    def has_changes(self) -> bool:
        return self.state is not self._before

    def _advance(self, version: int | None = None, **changes: Any) -> None:
        clock = max(self.state.clock, version or self.state.clock + 1)
        self.state = replace(self.state, clock=clock, **changes)

    def layout(self, dataset: Dataset) -> Layout:
        """Return the layout for editing `dataset`. It loads shards within this transaction."""
        layout = self._sharding.layout if self._sharding else LOCAL
        return replace(layout, load=partial(self._load, dataset))

    def _load(self, dataset: Dataset, part: Part) -> Segment:
        if isinstance(part, Segment):
            return part
        self._cache.require(_COPIES * part.widened_bytes, f"Changing a shard of {dataset.name!r}")
        extent = shard_extent(part)
        return persistence.read_shard(self.connection, dataset.name, dataset.created, extent)

    def create(
        self, name: str, table: Table, warnings: tuple[ApiWarning, ...], *, renumbers: bool = True
    ) -> Dataset:
        """Create or replace a dataset. Unless it `renumbers`, its rows have kept their numbers."""
        version, old = self.state.clock + 1, self.state.datasets.get(name)
        written_versions, size = (version,) * len(table.segments), choose_chunk_rows(table)
        fields = written_versions, size, warnings, version, old.purged if old else version
        dataset, numbering = Dataset(name, version, version, table, *fields, (version, 0)), version
        if old and not renumbers:
            numbering = Generation.open(self.connection, old.created).numbering
        persistence.begin_generation(self.connection, dataset, numbering)
        return self._put(dataset, table.rows)

    def restore(self, old: Dataset) -> Dataset:
        """Make the content of `old`, which is loaded already, the newest version of its dataset."""
        name, version = old.name, self.state.clock + 1
        history.require_version(self.connection, name, old.version)
        generation = Generation.open(self.connection, old.created)
        newest = generation.marks(limit=1)[0]
        with persistence.reading(name):
            generation.rewind(generation.marks(versions.c.version == old.version)[0], newest)
        dataset = replace(
            old,
            version=version,
            table=replace(old.table, next_row=generation.next_row()),
            edited=version,
            changes=(version, 0),
            purged=self.state.datasets[name].purged,
            origins=(*old.origins, (old.edited, old.version))[-_MAX_ORIGINS:],
        )
        persistence.write_version(self.connection, dataset, self._author, old.version)
        self._advance(version, datasets={**self.state.datasets, name: dataset})
        return dataset

    def mark_purged(self, dataset: Dataset) -> Dataset:
        """Record a purge as a version, which makes every server drop its cached old versions."""
        warnings = tuple(warning for warning in dataset.warnings if warning.code == KEPT_WARNING)
        version, table = self._version_for(dataset), replace(dataset.table, lineage=Lineage())
        fits.erase(self.connection, dataset.name)
        marked = replace(dataset, purged=version, changes=(version, 0), warnings=warnings)
        return self.change(marked, table, np.zeros(0, np.int64))

    def _version_for(self, dataset: Dataset) -> int:
        return dataset.version if dataset.version > self._before.clock else self.state.clock + 1

    def change(self, dataset: Dataset, table: Table, rows: Ints) -> Dataset:
        """Give a dataset a new table, which differs in the rows numbered `rows`.

        Several changes in one write make one version.
        """
        version = self._version_for(dataset)
        earlier = dict(zip(dataset.table.segments, dataset.written_versions, strict=True))
        written_versions = tuple(earlier.get(segment, version) for segment in table.segments)
        changed = replace(dataset, version=version, table=table, written_versions=written_versions)
        changed = replace(changed, changes=(dataset.changes[0], dataset.changes[1] + len(rows)))
        if (rows < dataset.table.next_row).any():
            changed = replace(changed, edited=version, origins=())
        return self._put(changed, rows)

    def begin_stream(self) -> None:
        """Treat all rows written from now on as shards, so that none of them stay in memory."""
        self._is_streaming = True

    def end_stream(self, dataset: Dataset) -> Dataset:
        """Return the final dataset, loaded into memory if it has too few rows to be sharded."""
        self._is_streaming = False
        return self.change(dataset, dataset.table, np.zeros(0, np.int64))

    def _put(self, dataset: Dataset, rows: Ints) -> Dataset:
        sharding, table = self._sharding, dataset.table
        is_sharded = sharding and (self._is_streaming or table.n_rows > sharding.layout.max_rows)
        old = self._before.datasets.get(dataset.name)
        growth = (0 if is_sharded else table.nbytes) - (old.table.held_bytes if old else 0)
        remedy = blame_column(column_sizes(table)) if growth > self._cache.room else None
        self._cache.require(max(growth, 0), f"The dataset {dataset.name!r}", remedy)
        persistence.write_rows(self.connection, dataset, rows)
        persistence.write_version(self.connection, dataset, self._author)
        if is_sharded or table.executor:
            load = partial(self._load, dataset)
            parts = self._as_shards(dataset) if is_sharded else map(load, table.segments)
            dataset = replace(dataset, table=replace(table, segments=tuple(parts)))
        self._advance(dataset.version, datasets={**self.state.datasets, dataset.name: dataset})
        return dataset

    def _as_shards(self, dataset: Dataset) -> Iterator[Part]:
        assert self._sharding is not None
        executor = self._sharding.executor
        for part, version in zip(dataset.table.segments, dataset.written_versions, strict=True):
            if isinstance(part, Segment):
                source = StoredRows(dataset.name, dataset.created, version)
                part = Shard(executor, source, part.first, part.last, len(part), profile_of(part))
            yield part

    def delete(self, name: str) -> None:
        self._advance(datasets={n: d for n, d in self.state.datasets.items() if n != name})
        persistence.erase_dataset(self.connection, name)
        outcomes.erase_dataset(self.connection, name, self.state.clock)
        self.erase_replies(name)

    def erase_replies(self, dataset: str) -> None:
        """Erase the stored replies that may quote a dataset. Do it last, since jobs then wait."""
        outcomes.erase_reasons(self.connection, dataset)
        receipts.erase_replies(self.connection, dataset)
        jobs.erase_results(self.connection, dataset)

    def put_model(self, draft: StoredModel, restored: int | None = None) -> StoredModel:
        """Add a revision of a model. `restored` is the revision that it copies, if any."""
        return self._put_model(draft, self._author, restored)

    def _put_model(self, draft: StoredModel, author: Author, restored: int | None) -> StoredModel:
        self._cache.require(len(draft.fit or b""), f"The model {draft.name!r}")
        version, dataset = self.state.clock + 1, self.state.datasets[draft.fields["dataset"]]
        number = old.revision + 1 if (old := self.state.models.get(draft.name)) else 1
        model = replace(draft, version=version, origin=draft.origin or version, revision=number)
        outcomes.begin(self.connection, model.name, dataset.name, dataset.version)
        self._advance(models={**self.state.models, model.name: model})
        persistence.write_model(self.connection, model, author, restored)
        history.drop_marked_fits(self.connection)
        return model

    def replace_fit(self, model: StoredModel) -> None:
        """Erase a model's newest revision, and put `model`, with another fit, in its place."""
        self._put_model(model, self._author._replace(kind="purge"), None)
        history.drop_revision(self.connection, model.version)

    def delete_model(self, name: str) -> None:
        self._advance(models={n: m for n, m in self.state.models.items() if n != name})
        persistence.erase_model(self.connection, name)
        outcomes.erase_model(self.connection, name)

    def expire(self) -> None:
        history.drop_expired(self.connection, self._retention, None)
        self._advance()

    def finish(self) -> None:
        """Drop the history that this write has pushed past the retention, and count the write."""
        if self.has_changes:
            self.state = persistence.write_clock(self.connection, self.state)
        if self.state.models is not self._before.models:
            history.drop_expired(self.connection, self._retention, None)
        for name, dataset in self.state.datasets.items():
            if dataset.version > self._before.clock:
                history.drop_expired(self.connection, self._retention, name)
