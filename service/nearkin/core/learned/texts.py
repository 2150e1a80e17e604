"""What the score reads from a text: its main components, and ridge regressions of the signals.

Both are linear in the TF-IDF of the text's hashed byte 3-, 4- and 5-grams.
"""

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Bools, Floats, Ints, Singles
from nearkin.core.cache import Cache
from nearkin.core.learned import ALL_FOLDS, N_FOLDS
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


def tf_idf(cells: pa.Array, idf: Singles) -> Any:
    """Return a sparse row of length 1 for each text. A repeated n-gram counts once."""
    from scipy.sparse import csr_array

    pieces = range(0, len(cells), _TEXTS_AT_ONCE)
    found = [_buckets(cells.slice(start, _TEXTS_AT_ONCE), idf) for start in pieces]
    sizes, buckets, values = (np.concatenate(own) for own in zip(*found, strict=True))
    offsets = np.append(0, np.cumsum(sizes)).astype(np.int32)
    return csr_array((values, buckets, offsets), (len(cells), len(idf)))


def _buckets(cells: pa.Array, idf: Singles) -> tuple[Ints, Ints, Singles]:
    words = ((text or "")[:MAX_CHARACTERS].lower().split() for text in cells.to_pylist())
    texts = [f" {' '.join(own)} ".encode() for own in words]
    rows = np.repeat(np.arange(len(texts), dtype=np.uint32), [len(text) for text in texts])
    letters = np.frombuffer(b"".join(texts), np.uint8)
    hashes, entries = letters.astype(np.uint32), []
    for last in range(1, 5):
        hashes = (hashes[:-1] * np.uint32(0x01000193) + letters[last:]) * np.uint32(0x9E3779B1)
        if last >= 2:
            own = rows[last:] << BUCKET_BITS | hashes >> 32 - BUCKET_BITS
            entries.append(own[rows[last:] == rows[:-last]])
    every = np.sort(np.concatenate(entries))
    every = every[np.diff(every, prepend=~every[:1]) != 0]
    rows, buckets = every >> BUCKET_BITS, (every % 2**BUCKET_BITS).astype(np.int32)
    lengths = np.sqrt(np.bincount(rows, idf[buckets] ** 2, len(texts))).clip(1e-9)
    values = (idf[buckets] / lengths[rows]).astype(np.float32)
    return np.bincount(rows, minlength=len(texts)), buckets, values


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
        found = tf_idf(block.others[self.name], self.idf) @ self.components
        return np.asarray(found, np.float64)

    def transform(self, block: Block, out: Floats, cache: Cache) -> None:
        out[:] = self.of(block)


def ridge_inputs(rows: Any, ridges: Singles, folds: Ints) -> Floats:
    """Return each row's estimates from the ridge of its fold, or the mean of all five."""
    total = np.zeros((rows.shape[0], ridges.shape[2]))
    for fold, ridge in enumerate(ridges):
        total += (rows @ ridge) * np.where(folds == ALL_FOLDS, 1 / N_FOLDS, folds == fold)[:, None]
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
