"""Typed cells for some rows of a dataset, or for queries."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Ints
from nearkin.core.table.precision import Numbers, narrowed


@dataclass(frozen=True, eq=False)
class Block:
    """Rows whose columns follow a `Schema`.

    `numbers` is C-contiguous, (n_rows, schema.width), with NaN for a missing cell and never an
    infinity. `others` holds every other column as one `pa.Array` of its `dtype`, with null for a
    missing cell. Queries need to hold only their features.

    The `numbers` of queries are float64. Those of stored rows may be float32: see `precision.py`.
    """

    numbers: Numbers
    others: Mapping[str, pa.Array]

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def nbytes(self) -> int:
        return int(self.numbers.nbytes + sum(cells.nbytes for cells in self.others.values()))

    @property
    def widened_bytes(self) -> int:
        """The bytes that the block takes if its numbers are float64."""
        return self.nbytes + (8 - self.numbers.itemsize) * self.numbers.size

    def narrowed(self) -> "Block":
        return Block(narrowed(self.numbers), self.others)

    def take(self, positions: Ints) -> "Block":
        """Return a copy of the rows at `positions`."""
        others = {name: cells.take(positions) for name, cells in self.others.items()}
        return Block(self.numbers[positions], others)


def join_blocks(blocks: Sequence[Block]) -> Block:
    """Return the rows of one or more blocks, in order."""
    if len(blocks) == 1:
        return blocks[0]
    others = {
        name: pa.concat_arrays([block.others[name] for block in blocks])
        for name in blocks[0].others
    }
    return Block(np.concatenate([block.numbers for block in blocks]), others)
