"""Changes to the catalog, which take effect together or not at all."""

from collections.abc import Iterator, Mapping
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
from nearkin.core.table.table import Part, Table
from nearkin.core.warnings import ApiWarning
from nearkin.store import persistence
from nearkin.store.chunks import choose_chunk_rows, shard_extent
from nearkin.store.records import Dataset, Sharding, State, StoredModel

# An edit holds three copies of a shard: the old one, the new one and an intermediate one.
_COPIES = 3


class Write:
    """One transaction on the catalog. `state` includes the changes made so far."""

    def __init__(
        self,
        state: State,
        connection: sa.Connection | None,
        cache: Cache,
        sharding: Sharding | None,
    ) -> None:
        self.state, self._is_streaming = state, False
        self._before, self._connection = state, connection
        self._cache, self._sharding = cache, sharding

    def _advance(self, version: int | None = None, **changes: Any) -> None:
        clock = max(self.state.clock, version or self.state.clock + 1)
        self.state = replace(self.state, clock=clock, **changes)
        if self._connection is not None:
            persistence.write_clock(self._connection, clock)

    def layout(self, dataset: Dataset) -> Layout:
        """Return the layout for editing `dataset`. It loads shards within this transaction."""
        layout = self._sharding.layout if self._sharding else LOCAL
        return replace(layout, load=partial(self._load, dataset))

    def _load(self, dataset: Dataset, part: Part) -> Segment:
        if isinstance(part, Segment):
            return part
        assert self._connection is not None
        self._cache.require(_COPIES * part.nbytes, f"Changing a shard of {dataset.name!r}")
        extent = shard_extent(part)
        return persistence.read_shard(self._connection, dataset.name, dataset.created, extent)

    def create(self, name: str, table: Table, warnings: tuple[ApiWarning, ...]) -> Dataset:
        """Create or replace a dataset."""
        version = self.state.clock + 1
        written_versions, size = (version,) * len(table.segments), choose_chunk_rows(table)
        return self._put(
            Dataset(name, version, version, table, written_versions, size, warnings, version), None
        )

    def change(self, dataset: Dataset, table: Table, rows: Ints) -> Dataset:
        """Give a dataset a new table, which differs in the rows numbered `rows`.

        Several changes in one write make one version.
        """
        version = dataset.version if dataset.version > self._before.clock else self.state.clock + 1
        earlier = dict(zip(dataset.table.segments, dataset.written_versions, strict=True))
        written_versions = tuple(earlier.get(segment, version) for segment in table.segments)
        edited = version if (rows < dataset.table.next_row).any() else dataset.edited
        changed = replace(
            dataset, version=version, table=table, written_versions=written_versions, edited=edited
        )
        return self._put(changed, rows)

    def begin_stream(self) -> None:
        """Treat all rows written from now on as shards, so that none of them stay in memory."""
        self._is_streaming = True

    def end_stream(self, dataset: Dataset) -> Dataset:
        """Return the final dataset, loaded into memory if it has too few rows to be sharded."""
        self._is_streaming = False
        return self.change(dataset, dataset.table, np.zeros(0, np.int64))

    def _put(self, dataset: Dataset, rows: Ints | None) -> Dataset:
        sharding, table = self._sharding, dataset.table
        is_sharded = sharding and (self._is_streaming or table.n_rows > sharding.layout.max_rows)
        old = self._before.datasets.get(dataset.name)
        growth = (0 if is_sharded else table.nbytes) - (old.table.held_bytes if old else 0)
        remedy = blame_column(column_sizes(table)) if growth > self._cache.room else None
        self._cache.require(max(growth, 0), f"The dataset {dataset.name!r}", remedy)
        if self._connection is not None:
            persistence.write_dataset(self._connection, dataset, rows)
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
        if self._connection is not None:
            persistence.erase_dataset(self._connection, name)

    def put_model(self, name: str, fields: Mapping[str, Any], fit: bytes | None) -> StoredModel:
        self._cache.require(len(fit or b""), f"The model {name!r}")
        model = StoredModel(name, self.state.clock + 1, fields, fit)
        self._advance(models={**self.state.models, name: model})
        if self._connection is not None:
            persistence.write_model(self._connection, model)
        return model

    def delete_model(self, name: str) -> None:
        self._advance(models={n: m for n, m in self.state.models.items() if n != name})
        if self._connection is not None:
            persistence.erase_model(self._connection, name)
