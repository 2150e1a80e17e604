"""What the score reads from a text: its main components, and ridge regressions of the signals.

Both are linear in the TF-IDF of the text's hashed byte 3-, 4- and 5-grams.
"""

from dataclasses import dataclass
from itertools import accumulate, combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearkin.core.arrays import Bools, Floats, Ints, Ints32, Singles
from nearkin.core.cache import Cache
from nearkin.core.jit import kernel
from nearkin.core.learned import ALL_FOLDS, N_FOLDS
from nearkin.core.neighbors.simd.tile import lowest_bit
from nearkin.core.table.block import Block
from nearkin.core.work import Work

N_COMPONENTS, BUCKET_BITS, MAX_CHARACTERS = 16, 15, 2000
_TEXTS_AT_ONCE, _ROWS_FOR_COMPONENTS = 256, 5000
_PENALTY, _ITERATIONS = 2.0, 12


class Texts(NamedTuple):
    """An entry for each text column, with a row for each bucket.

    `ridges` is (n_columns, N_FOLDS, n_buckets, n_signals), and each was fitted without its fold.
    """

    idf: Singles
    components: Singles
    ridges: Singles


class Grams(NamedTuple):
    """Sparse rows of length 1. Row i has the entries from `offsets[i]` up to `offsets[i + 1]`."""

    values: Singles
    buckets: Ints32
    offsets: Ints

    @classmethod
    def of(cls, cells: pa.Array, idf: Singles) -> "Grams":
        """A repeated n-gram counts once."""
        words = ((text or "")[:MAX_CHARACTERS].lower().split() for text in cells.to_pylist())
        texts = [f" {' '.join(own)} ".encode() for own in words]
        stops = np.array([*accumulate(map(len, texts))], np.int64)
        return _hash_grams(np.frombuffer(bytearray().join(texts), np.uint8), stops, idf)


def tf_idf(cells: pa.Array, idf: Singles) -> Any:
    """Return the `Grams` as a matrix."""
    from scipy.sparse import csr_array

    pieces = range(0, len(cells), _TEXTS_AT_ONCE)
    found = [Grams.of(cells.slice(start, _TEXTS_AT_ONCE), idf) for start in pieces]
    values, buckets = (np.concatenate([own[i] for own in found]) for i in (0, 1))
    sizes = np.concatenate([[0], *(np.diff(own.offsets) for own in found)])
    return csr_array((values, buckets, sizes.cumsum(dtype=np.int32)), (len(cells), len(idf)))


@kernel
def _hash_grams(letters: NDArray[np.uint8], stops: Ints, idf: Singles) -> Grams:
    values, buckets = np.empty(3 * len(letters), np.float32), np.empty(3 * len(letters), np.int32)
    offsets, seen = np.zeros(len(stops) + 1, np.int64), np.zeros(2**BUCKET_BITS // 64, np.int64)
    end = 0
    for i in range(len(stops)):
        for start in range(stops[i - 1] if i else 0, stops[i]):
            hashed = np.int64(letters[start])
            for last in range(start + 1, min(start + 5, stops[i])):
                hashed = (hashed * 0x01000193 + letters[last]) * 0x9E3779B1 & 0xFFFFFFFF
                bucket = hashed >> 32 - BUCKET_BITS
                seen[bucket >> 6] |= (last >= start + 2) << (bucket & 63)
        squares = 0.0
        for word in range(len(seen)):
            while seen[word]:
                buckets[end] = 64 * word + lowest_bit(seen[word])
                seen[word] &= seen[word] - 1
                squares += idf[buckets[end]] * idf[buckets[end]]
                end += 1
        offsets[i + 1], length = end, max(np.sqrt(squares), 1e-9)
        for e in range(offsets[i], end):
            values[e] = idf[buckets[e]] / length
    return Grams(values[:end], buckets[:end], offsets)


@kernel
def _times(grams: Grams, matrix: Singles) -> Singles:
    out = np.zeros((len(grams.offsets) - 1, matrix.shape[1]), np.float32)
    for i in range(len(out)):
        for e in range(grams.offsets[i], grams.offsets[i + 1]):
            row, value, own = matrix[grams.buckets[e]], grams.values[e], out[i]
            for j in range(len(own)):
                own[j] += value * row[j]
    return out


@dataclass(frozen=True, eq=False)
class ComponentEncoder:
    """Gives a text the coordinates of its main components."""

    name: str
    idf: Singles
    components: Singles
    layout = ()

    @classmethod
    def fit(cls, name: str, cells: pa.Array) -> "ComponentEncoder":
        grams = tf_idf(cells, np.ones(2**BUCKET_BITS, np.float32))
        rows_with = np.bincount(grams.indices, minlength=2**BUCKET_BITS)
        # Under the full IDF, many rare words would drown a common one that decides the target.
        idf = np.sqrt(np.log((1 + len(cells)) / (1 + rows_with)) + 1) * (rows_with > 1)
        some = cells.take(np.arange(0, len(cells), -(-len(cells) // _ROWS_FOR_COMPONENTS)))
        rows = tf_idf(some, idf.astype(np.float32))
        # A few steps of subspace iteration, with the rows centered.
        left = np.random.default_rng(0).normal(size=(len(some), N_COMPONENTS + 4))
        for _ in range(4):
            left = rows @ (rows.T @ (left - left.mean(axis=0)))
            left, sizes, _ = np.linalg.svd(left - left.mean(axis=0), full_matrices=False)
        components, n_kept = np.zeros((len(idf), N_COMPONENTS)), (sizes > 1e-6).sum()
        own = rows.T @ left[:, : min(n_kept, N_COMPONENTS)]
        components[:, : own.shape[1]] = own / np.linalg.norm(own, axis=0)
        components /= np.sqrt((rows @ components).var(axis=0).sum()) or 1
        return cls(name, idf.astype(np.float32), components.astype(np.float32))

    @property
    def widths(self) -> list[int]:
        return [N_COMPONENTS]

    def fingerprint(self, has_missing: Bools) -> bytes:
        return self.components.tobytes()

    def of(self, block: Block) -> Floats:
        cells = block.others[self.name]
        pieces = (cells.slice(i, _TEXTS_AT_ONCE) for i in range(0, len(cells), _TEXTS_AT_ONCE))
        found = [_times(Grams.of(own, self.idf), self.components) for own in pieces]
        return np.concatenate(found, dtype=np.float64)

    def transform(self, block: Block, out: Floats, cache: Cache) -> None:
        out[:] = self.of(block)


def ridge_inputs(grams: Grams, ridges: Singles, folds: Ints) -> Floats:
    """Return each row's estimates from the ridge of its fold, or the mean of all five."""
    shares = np.where(folds == ALL_FOLDS, 1 / N_FOLDS, folds == np.arange(N_FOLDS)[:, None])
    total = np.zeros((len(folds), ridges.shape[2]))
    for ridge, own in zip(ridges, shares[..., None], strict=True):
        total += _times(grams, ridge) * own
    return total


def fit_ridges(rows: Any, signals: Floats, folds: Ints, work: Work) -> tuple[Singles, Singles]:
    """Return each fold's ridge, and the (N_FOLDS, n_rows, n_signals) inputs of each fold's model.

    Such an input comes from a ridge that has seen neither that fold nor the row's own.
    """
    pairs = list(combinations_with_replacement(range(N_FOLDS), 2))
    ridges = np.empty((N_FOLDS, rows.shape[1], signals.shape[1]), np.float32)
    inputs = np.empty((N_FOLDS, *signals.shape), np.float32)

    def fit(pair: tuple[int, int]) -> None:
        is_seen = ~np.isin(folds, pair)
        ridge = _ridge(rows[is_seen], signals[is_seen].astype(np.float32))
        for fold, own in {pair, pair[::-1]}:
            inputs[fold, folds == own] = rows[folds == own] @ ridge
        if pair[0] == pair[1]:
            ridges[pair[0]] = ridge

    work.map(fit, pairs)
    return ridges, inputs


def _ridge(rows: Any, signals: Singles) -> Singles:
    """Solve the dual problem by conjugate gradients, for all signals at once."""
    dual, left, direction = np.zeros_like(signals), signals.copy(), signals.copy()
    size = (left**2).sum(axis=0) + 1e-20
    for _ in range(_ITERATIONS):
        image = rows @ (rows.T @ direction) + _PENALTY * direction
        step = size / ((direction * image).sum(axis=0) + 1e-20)
        dual += step * direction
        left -= step * image
        size, before = (left**2).sum(axis=0) + 1e-20, size
        direction = left + size / before * direction
    return np.asarray(rows.T @ dual)
