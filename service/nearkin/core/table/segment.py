"""An immutable run of a dataset's rows, which keeps what has been learnt about them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow.compute as pc

from nearkin.core.arrays import Hashes, Ints
from nearkin.core.table.block import Block
from nearkin.core.table.hashes import hash_cells, hash_numbers
from nearkin.core.table.levels import Level, count_levels
from nearkin.core.table.schema import Label, Schema
from nearkin.core.table.summary import Summary, summarize

# Row numbers, hashes and coded targets, here and joined in the table.
_BOOKKEEPING_BYTES = 40


@dataclass(frozen=True, eq=False)
class Segment:
    """One or more rows. `rows` holds their numbers, ascending."""

    schema: Schema
    rows: Ints
    block: Block
    _levels: dict[str, dict[Level, int]] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def nbytes(self) -> int:
        return self.block.nbytes + _BOOKKEEPING_BYTES * len(self)

    @cached_property
    def summary(self) -> Summary:
        return summarize(self.block.numbers)

    @cached_property
    def labels(self) -> tuple[list[Label], Ints]:
        """The distinct labels of a class target, and each row's index among them."""
        coded = pc.dictionary_encode(self.block.others[self.schema.target.name])
        return coded.dictionary.to_pylist(), coded.indices.to_numpy().astype(np.int64)

    @cached_property
    def hashes(self) -> Hashes:
        """A hash of each row's features and target."""
        hashes = hash_numbers(self.block.numbers)
        for column in self.schema.columns:
            if column.type in ("category", "text", "target"):
                hashes = hashes * np.uint64(1_000_003) + hash_cells(self.block.others[column.name])
        return hashes

    def levels(self, name: str) -> dict[Level, int]:
        if name not in self._levels:
            self._levels[name] = count_levels(self.block.others[name])
        return self._levels[name]

    def take(self, positions: Ints) -> "Segment":
        return Segment(self.schema, self.rows[positions], self.block.take(positions))
