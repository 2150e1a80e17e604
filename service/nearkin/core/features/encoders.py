"""One encoder for each type of column. An encoder turns cells into float64 coordinates."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, Protocol, Self

import numpy as np
import pyarrow.compute as pc

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.cache import Cache
from nearkin.core.table.block import Block
from nearkin.core.table.levels import Level, level_of
from nearkin.core.table.schema import NUMERIC_TYPES, Column
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table

TEXT_WIDTH = 1024


class ColumnEncoder(Protocol):
    @property
    def widths(self) -> list[int]:
        """The number of coordinates of each column that it encodes."""

    @property
    def layout(self) -> object:
        """What the coordinates mean beyond the column's name, such as a category's levels."""

    def fingerprint(self, has_missing: Bools) -> bytes:
        """Return the fitted values that affect the coordinates of a given set of rows.

        `has_missing` says in which columns of `Block.numbers` those rows lack a value.
        """

    def transform(self, block: Block, out: Floats, cache: Cache) -> None:
        """Write the coordinates of the rows into `out`, which holds zeros."""


@dataclass(frozen=True, eq=False)
class NumberEncoder:
    """Copies numbers and vectors, and puts the training mean in place of a missing value.

    One encoder takes a whole run of adjacent columns, so that wide tables stay fast. `source` has
    their indices in `Block.numbers`.
    """

    widths: list[int]
    source: Ints
    means: Floats
    layout = ()

    @classmethod
    def fit(cls, table: Table, columns: Sequence[Column]) -> Self:
        spans = [table.schema.spans[column.name] for column in columns]
        source = np.array([i for span in spans for i in range(span.start, span.stop)], np.int64)
        return cls([column.width for column in columns], source, table.summary.mean[source])

    def fingerprint(self, has_missing: Bools) -> bytes:
        return self.means[has_missing[self.source]].tobytes()

    def transform(self, block: Block, out: Floats, cache: Cache) -> None:
        out[:] = block.numbers.take(self.source, axis=1)
        np.copyto(out, self.means, where=np.isnan(out))


@dataclass(frozen=True, eq=False)
class CategoryEncoder:
    """One-hot: a coordinate for each level in `counts`, and a last one for all unseen levels."""

    name: str
    counts: Mapping[Level, int]

    @classmethod
    def fit(cls, table: Table, name: str, cache: Cache) -> Self:
        counts = table.levels(name)
        order = sorted(counts, key=lambda level: (level is None, level))
        return cls(name, {level: counts[level] for level in order})

    @property
    def widths(self) -> list[int]:
        return [len(self.counts) + 1]

    @cached_property
    def layout(self) -> dict[Level, int]:
        return {level: code for code, level in enumerate(self.counts)}

    def fingerprint(self, has_missing: Bools) -> bytes:
        return b""

    def transform(self, block: Block, out: Floats, cache: Cache) -> None:
        cells = pc.dictionary_encode(block.others[self.name], null_encoding="encode")
        levels = map(level_of, cells.dictionary.to_pylist())
        codes = np.array([self.layout.get(level, len(self.counts)) for level in levels], np.int64)
        out[np.arange(len(block)), codes[cells.indices.to_numpy()]] = 1


@dataclass(frozen=True, eq=False)
class TextEncoder:
    """TF-IDF of hashed character trigrams, with smoothed IDF, sublinear TF and unit length."""

    name: str
    idf: Floats
    layout = ()

    @classmethod
    def fit(cls, table: Table, name: str, cache: Cache) -> Self:
        rows_with = np.sum(table.map(_rows_with_trigram, name, cache), axis=0)
        return cls(name, np.log((1 + table.n_rows) / (1 + rows_with)) + 1)

    @property
    def widths(self) -> list[int]:
        return [TEXT_WIDTH]

    def fingerprint(self, has_missing: Bools) -> bytes:
        return self.idf.tobytes()

    def transform(self, block: Block, out: Floats, cache: Cache) -> None:
        counts = _trigrams(block, self.name, cache).counts
        rows = np.repeat(np.arange(len(out)), np.diff(counts.indptr))
        weights = (1 + np.log(counts.data)) * self.idf[counts.indices]
        lengths = np.sqrt(np.bincount(rows, weights**2, minlength=len(out)))
        out[rows, counts.indices] = weights / lengths[rows]


@dataclass(frozen=True, eq=False)
class _Trigrams:
    """Sparse (n_rows, TEXT_WIDTH) `counts`, and the number of rows that contain each trigram."""

    counts: Any
    rows_with: Ints


def _trigrams(block: Block, name: str, cache: Cache) -> _Trigrams:
    def count() -> _Trigrams:
        from sklearn.feature_extraction.text import HashingVectorizer

        hasher = HashingVectorizer(
            analyzer="char_wb",
            ngram_range=(3, 3),
            n_features=TEXT_WIDTH,
            alternate_sign=False,
            norm=None,
        )
        counts = hasher.transform(block.others[name].fill_null("").to_pylist())
        return _Trigrams(counts, np.bincount(counts.indices, minlength=TEXT_WIDTH))

    return cache.get(block, ("trigrams", name), count)


def _rows_with_trigram(segment: Segment, name: str, cache: Cache) -> Ints:
    return _trigrams(segment.block, name, cache).rows_with


def fit_encoders(table: Table, columns: Sequence[Column], cache: Cache) -> Iterator[ColumnEncoder]:
    for is_numeric, run in groupby(columns, lambda column: column.type in NUMERIC_TYPES):
        if is_numeric:
            yield NumberEncoder.fit(table, list(run))
        else:
            for column in run:
                kind = CategoryEncoder if column.type == "category" else TextEncoder
                yield kind.fit(table, column.name, cache)
