"""What the store keeps under a name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from nearkin.core.table.edits import Layout
from nearkin.core.table.shard import ShardExecutor
from nearkin.core.table.table import Table
from nearkin.core.warnings import ApiWarning


@dataclass(frozen=True)
class Sharding:
    """A dataset of more than `layout.max_rows` rows is held by `executor`, as shards."""

    executor: ShardExecutor
    layout: Layout


@dataclass(frozen=True, eq=False)
class Dataset:
    """One version of a dataset.

    `created` is the version that last created or replaced it, and `warnings` come from that write.
    `written_versions` has the version that wrote each segment. `chunk_rows` is how many row numbers
    one stored chunk spans. Since version `edited`, rows have only been appended.
    """

    name: str
    version: int
    created: int
    table: Table
    written_versions: tuple[int, ...]
    chunk_rows: int
    warnings: tuple[ApiWarning, ...]
    edited: int


@dataclass(frozen=True, eq=False)
class StoredModel:
    """`fields` are the model and decision fields as they were sent, in JSON form.

    `fit` is its learned metric, if it has one, as `core.learned.serialize` writes it.
    """

    name: str
    version: int
    fields: Mapping[str, Any]
    fit: bytes | None


@dataclass(frozen=True, eq=False)
class State:
    """Everything in the store after `clock` writes. Versions are values of this counter."""

    clock: int = 0
    datasets: Mapping[str, Dataset] = field(default_factory=dict)
    models: Mapping[str, StoredModel] = field(default_factory=dict)
