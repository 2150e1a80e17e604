"""Working through many parsed JSON values in batches, since each call into C holds the GIL."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, Literal

import numpy as np

from nearkin.core.arrays import Floats

_BATCH_VALUES = 2**17


def cell_types(rows: Sequence[Sequence[Any]]) -> set[type]:
    """Return the types of the cells of one or more rows of about equal length."""
    step, types = _BATCH_VALUES // (len(rows[0]) or 1) or 1, set[type]()
    for start in range(0, len(rows), step):
        types.update(map(type, chain.from_iterable(rows[start : start + step])))
    return types


def as_matrix(rows: Sequence[Sequence[Any]], order: Literal["C", "F"] = "C") -> Floats:
    """Return one or more rows of equal length as float64, with NaN for None."""
    step = _BATCH_VALUES // (len(rows[0]) or 1) or 1
    matrix = np.empty((len(rows), len(rows[0])), order=order)
    for start in range(0, len(rows), step):
        matrix[start : start + step] = rows[start : start + step]
    return matrix
