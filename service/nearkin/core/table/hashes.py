"""64-bit hashes of rows, for finding duplicates."""

from collections.abc import Callable
from hashlib import blake2b
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Floats, Hashes
from nearkin.core.jit import kernel


@kernel
def hash_numbers(numbers: Floats) -> Hashes:
    """Return a hash of each row. 0 and −0 hash alike, and so do all missing cells."""
    hashes = np.empty(len(numbers), np.uint64)
    for i in range(len(numbers)):
        total = np.uint64(0)
        for j in range(numbers.shape[1]):
            x = numbers[i, j] + 0.0
            bits = np.float64(x if x == x else np.inf).view(np.uint64)
            column_salt = np.uint64(j + 1) * np.uint64(0x9E3779B97F4A7C15)
            bits = (bits ^ (bits >> np.uint64(32))) + column_salt
            bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
            bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
            total += bits ^ (bits >> np.uint64(31))
        hashes[i] = total
    return hashes


def hash_cells(cells: pa.Array, spelled: Callable[[Any], Any] | None = None) -> Hashes:
    """Return a hash of each cell, the same in every process."""
    if pa.types.is_floating(cells.type):
        numbers = np.array(cells.to_numpy(zero_copy_only=False), np.float64)
        return hash_numbers(numbers.reshape(-1, 1))
    coded = pc.dictionary_encode(cells, null_encoding="encode")
    values = coded.dictionary.to_pylist()
    blank, distinct = blake2b(digest_size=8), bytearray()
    for value in map(spelled, values) if spelled else values:
        own = blank.copy()  # This is faster than setting up a new one.
        own.update(repr(value).encode())
        distinct += own.digest()
    return np.asarray(np.frombuffer(distinct, np.uint64)[coded.indices.to_numpy()])
