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

    `created` is the version at which it was last created or replaced, and `warnings` the warnings
    from then. `written_version` is the version that wrote each segment. `chunk_rows` is how many
    row numbers one stored chunk spans. Since the version `edited`, rows have only been added.
    """

    name: str
    version: int
    created: int
    table: Table
    written_version: tuple[int, ...]
    chunk_rows: int
    warnings: tuple[ApiWarning, ...]
    edited: int


@dataclass(frozen=True, eq=False)
class StoredModel:
    """`fields` are the model and decision fields as they were sent, in JSON form."""

    name: str
    version: int
    fields: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class State:
    """Everything in the store as of write number `clock`, which is where versions come from."""

    clock: int = 0
    datasets: Mapping[str, Dataset] = field(default_factory=dict)
    models: Mapping[str, StoredModel] = field(default_factory=dict)
