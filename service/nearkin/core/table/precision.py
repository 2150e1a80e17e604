"""Holding numbers as float32 where that changes none of them.

float32 is only a way to store numbers. Arithmetic on them must be in float64, so that no answer
depends on how they are held. numpy keeps float32 when the other operand is a Python number.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.core.arrays import Floats

# float32 or float64.
Numbers = NDArray[np.floating[Any]]

# A part of this many cells stays in the CPU cache.
_PART_CELLS = 2**16


def parts_of(numbers: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Yield the rows of an array as a few at a time."""
    size = max(256, _PART_CELLS // max(numbers[:1].size, 1))
    return (numbers[start : start + size] for start in range(0, len(numbers), size))


def fits_float32(numbers: NDArray[Any]) -> bool:
    """Return whether every number is exactly a float32, or is NaN."""
    if np.can_cast(numbers.dtype, np.float32):
        return True
    parts = chain([numbers[:4]], parts_of(numbers))  # The first rows usually settle it.
    with np.errstate(all="ignore"):
        return all(((part.astype(np.float32) == part) | (part != part)).all() for part in parts)


def narrowed(numbers: Numbers) -> Numbers:
    """Return the numbers as float32 if that changes none of them."""
    return numbers.astype(np.float32, copy=False) if fits_float32(numbers) else numbers


def widened(numbers: Numbers) -> Floats:
    return numbers.astype(np.float64, copy=False)


def for_kernels(numbers: Numbers) -> Floats:
    """Return a writable, contiguous float64 array, which is what the kernels are compiled for."""
    return numbers.astype(np.float64, "C", copy=not numbers.flags.writeable)
