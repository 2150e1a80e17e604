"""Text as hashed character trigrams, weighted by TF-IDF."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Floats, Ints

TEXT_WIDTH = 1024


@dataclass(frozen=True, eq=False)
class Trigrams:
    """A sparse (n_rows, TEXT_WIDTH) matrix of counts, and the number of rows that use each."""

    counts: Any
    rows_with: Ints

    @property
    def nbytes(self) -> int:
        return int(self.counts.data.nbytes + self.counts.indices.nbytes + self.counts.indptr.nbytes)


@cache
def _hasher() -> Any:
    from sklearn.feature_extraction.text import HashingVectorizer

    return HashingVectorizer(
        analyzer="char_wb",
        ngram_range=(3, 3),
        n_features=TEXT_WIDTH,
        alternate_sign=False,
        norm=None,
    )


def count_trigrams(cells: pa.Array) -> Trigrams:
    """Count each cell's trigrams. A missing cell has none."""
    counts = _hasher().transform(cells.fill_null("").to_pylist())
    return Trigrams(counts, np.bincount(counts.indices, minlength=TEXT_WIDTH))


def smoothed_idf(rows_with: Ints, n_rows: int) -> Floats:
    return np.log((1 + n_rows) / (1 + rows_with)) + 1


def write_text(trigrams: Trigrams, idf: Floats, out: Floats) -> None:
    """Write each row's unit-length TF-IDF vector into `out`, which holds zeros."""
    counts = trigrams.counts
    rows = np.repeat(np.arange(len(out)), np.diff(counts.indptr))
    weights = (1 + np.log(counts.data)) * idf[counts.indices]
    lengths = np.sqrt(np.bincount(rows, weights**2, minlength=len(out)))
    out[rows, counts.indices] = weights / lengths[rows]
