"""Changes to the catalog, which take effect together or not at all."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import sqlalchemy as sa

from nearkin.core.arrays import Ints
from nearkin.core.cache import Cache
from nearkin.core.table.edits import LOCAL, Layout
from nearkin.core.table.segment import Segment
from nearkin.core.table.shard import Shard, Stored, profile_of
from nearkin.core.table.table import Part, Table
from nearkin.core.warnings import ApiWarning
from nearkin.store import persistence
from nearkin.store.chunks import Extent, choose_chunk_rows
from nearkin.store.records import Dataset, Sharding, State, StoredModel

# An edit holds a shard, its new form and a copy between them.
_COPIES = 3


class Write:
    """`state` is the catalog with the changes so far.

    While a write `streams`, it holds no rows that it has stored, however few they still are.
    """

    def __init__(
        self,
        state: State,
        connection: sa.Connection | None,
        cache: Cache,
        sharding: Sharding | None,
    ) -> None:
        self.state, self.streams = state, False
        self._before, self._connection = state, connection
        self._cache, self._sharding = cache, sharding

    def _advance(self, version: int | None = None, **changes: Any) -> None:
        clock = max(self.state.clock, version or self.state.clock + 1)
        self.state = replace(self.state, clock=clock, **changes)
        if self._connection is not None:
            persistence.write_clock(self._connection, clock)

    def layout(self, dataset: Dataset) -> Layout:
        """Return the layout for an edit of `dataset`, which reads shards within this write."""
        layout = self._sharding.layout if self._sharding else LOCAL
        return replace(layout, load=partial(self._load, dataset))

    def _load(self, dataset: Dataset, part: Part) -> Segment:
        if isinstance(part, Segment):
            return part
        assert self._connection is not None and isinstance(part.source, Stored)
        self._cache.require(_COPIES * part.nbytes, f"Changing a shard of {dataset.name!r}")
        extent = Extent(part.first, part.last, part.count, part.source.written_version)
        return persistence.read_shard(self._connection, dataset.name, dataset.created, extent)

    def create(self, name: str, table: Table, warnings: tuple[ApiWarning, ...]) -> Dataset:
        """Create or replace a dataset."""
        version = self.state.clock + 1
        written_version, size = (version,) * len(table.segments), choose_chunk_rows(table)
        return self._put(
            Dataset(name, version, version, table, written_version, size, warnings, version), None
        )

    def change(self, dataset: Dataset, table: Table, rows: Ints) -> Dataset:
        """Give a dataset a new table, which differs in the rows numbered `rows`.

        Several changes in one write make one version.
        """
        version = dataset.version if dataset.version > self._before.clock else self.state.clock + 1
        earlier = dict(zip(dataset.table.segments, dataset.written_version, strict=True))
        written_version = tuple(earlier.get(segment, version) for segment in table.segments)
        edited = version if (rows < dataset.table.next_row).any() else dataset.edited
        changed = replace(
            dataset, version=version, table=table, written_version=written_version, edited=edited
        )
        return self._put(changed, rows)

    def _put(self, dataset: Dataset, rows: Ints | None) -> Dataset:
        sharding, table = self._sharding, dataset.table
        is_sharded = sharding and (self.streams or table.n_rows > sharding.layout.max_rows)
        old = self._before.datasets.get(dataset.name)
        growth = (0 if is_sharded else table.nbytes) - (old.table.held_bytes if old else 0)
        self._cache.require(max(growth, 0), f"The dataset {dataset.name!r}")
        if self._connection is not None:
            persistence.write_dataset(self._connection, dataset, rows)
        if is_sharded or table.executor:
            parts = self._as_shards(dataset) if is_sharded else self._as_segments(dataset)
            dataset = replace(dataset, table=replace(table, segments=tuple(parts)))
        self._advance(dataset.version, datasets={**self.state.datasets, dataset.name: dataset})
        return dataset

    def _as_shards(self, dataset: Dataset) -> Iterator[Part]:
        assert self._sharding is not None
        executor = self._sharding.executor
        for part, written_version in zip(
            dataset.table.segments, dataset.written_version, strict=True
        ):
            if isinstance(part, Segment):
                source = Stored(dataset.name, dataset.created, written_version)
                part = Shard(executor, source, part.first, part.last, len(part), profile_of(part))
            yield part

    def _as_segments(self, dataset: Dataset) -> Iterator[Part]:
        return (self._load(dataset, part) for part in dataset.table.segments)

    def delete(self, name: str) -> None:
        self._advance(datasets={n: d for n, d in self.state.datasets.items() if n != name})
        if self._connection is not None:
            persistence.erase_dataset(self._connection, name)

    def put_model(self, name: str, fields: Mapping[str, Any]) -> StoredModel:
        model = StoredModel(name, self.state.clock + 1, fields)
        self._advance(models={**self.state.models, name: model})
        if self._connection is not None:
            persistence.write_model(self._connection, model)
        return model

    def delete_model(self, name: str) -> None:
        self._advance(models={n: m for n, m in self.state.models.items() if n != name})
        if self._connection is not None:
            persistence.erase_model(self._connection, name)
