"""Whole points as small integers. They bound a distance closely at an eighth of float64's size.

Each point has a step of its own, so nothing is clamped and an outlier blurs no other point.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearkin.core.arrays import Floats, Ints32, Singles
from nearkin.core.jit import helper, inline, kernel, reduction
from nearkin.core.neighbors.simd.lanes import CODE_BLOCK, code_product
from nearkin.core.neighbors.simd.tile import prefetch

Codes = NDArray[np.signedinteger[Any]]

_STEP, _SQUARES, _ERROR = range(3)
_ROW_CODE = 127
# A rounding error points in no particular direction, so it hardly ever shifts a distance by more
# than this share of its length.
_LIKELY_SHIFT = 0.4


class Quantized(NamedTuple):
    """Point i is close to step × codes[i], which is padded with zeros.

    `terms[i]` has that step, the squared length of that product, and a bound on its distance from
    the point. The bound also covers the rounding in `squared_distances`.
    """

    codes: Codes
    terms: Floats


NO_ROWS = Quantized(np.zeros((0, 0), np.int8), np.zeros((0, 3)))
NO_QUERIES = Quantized(np.zeros((0, 0), np.int16), np.zeros((0, 3)))


def quantize_rows(coords: Singles) -> Quantized:
    return _quantize(coords, coords.view(np.int32), _ROW_CODE, _zeros(coords, np.int8))


def quantize_queries(coords: Singles) -> Quantized:
    """Use the finest 16-bit codes whose product with a row still fits in 32 bits."""
    largest = min(2**15, 2**31 // (_ROW_CODE * coords.shape[1])) - 1
    return _quantize(coords, coords.view(np.int32), largest, _zeros(coords, np.int16))


def _zeros(coords: Singles, kind: type[np.signedinteger[Any]]) -> Codes:
    return np.zeros((len(coords), -(-coords.shape[1] // CODE_BLOCK) * CODE_BLOCK), kind)


@kernel
def _quantize(coords: Singles, bits: Ints32, largest_code: int, codes: Codes) -> Quantized:
    terms = np.zeros((len(coords), 3))
    for i in range(len(coords)):
        largest = np.int32(_largest_size(bits[i])).view(np.float32)
        per_step = np.float32(largest_code / largest if largest else 1)
        squares, errors = _round(coords[i], per_step, codes[i])
        step = 1 / np.float64(per_step)
        terms[i, _STEP], terms[i, _SQUARES] = step, squares * step * step
        terms[i, _ERROR] = (1.001 * math.sqrt(errors) + 1e-6 * math.sqrt(squares)) * step
    return Quantized(codes, terms)


@helper
def _largest_size(bits: Ints32) -> np.int32:
    """Without their signs, floats are ordered as their bits are. That form can be vectorized."""
    largest = np.int32(0)
    for j in range(len(bits)):
        largest = max(largest, np.int32(bits[j] & 0x7FFFFFFF))
    return largest


@reduction
def _round(point: Singles, per_step: np.float32, codes: Codes) -> tuple[float, float]:
    squares, errors = 0.0, np.float32(0)
    for j in range(len(point)):
        exact = point[j] * per_step
        code = np.rint(exact)
        codes[j] = np.int32(code)
        squares += np.float64(code) * np.float64(code)
        errors += (exact - code) * (exact - code)
    return squares, np.float64(errors)


@inline
def prefetch_row(rows: Quantized, row: int) -> None:
    width = rows.codes.shape[1]
    prefetch(rows.terms, 3 * row)
    for j in range(0, min(width + 63, 1024), 64):
        prefetch(rows.codes, row * width + j)


@inline
def squared_distances(rows: Quantized, row: int, queries: Quantized, i: int) -> tuple[float, float]:
    """Return a proven lower bound on the squared distance, and a likely upper bound."""
    x, q = rows.terms[row], queries.terms[i]
    product = x[_STEP] * q[_STEP] * code_product(rows.codes[row], queries.codes[i])
    distance = math.sqrt(max(x[_SQUARES] + q[_SQUARES] - 2 * product, 0.0))
    error = x[_ERROR] + q[_ERROR]
    return max(distance - error, 0.0) ** 2, (distance + _LIKELY_SHIFT * error) ** 2
