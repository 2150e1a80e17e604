"""One encoder for each type of column. An encoder turns cells into float64 coordinates."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Protocol, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.cache import Cache
from nearkin.core.features.trigrams import TEXT_WIDTH, count_trigrams, trigrams_of, write_tf_idf
from nearkin.core.table.block import Block
from nearkin.core.table.dates import days
from nearkin.core.table.levels import Level, level_of
from nearkin.core.table.schema import NUMERIC_TYPES, Column
from nearkin.core.table.segment import Segment
from nearkin.core.table.summary import Summary
from nearkin.core.table.table import Table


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
class DateEncoder:
    """One coordinate, which holds the days since 1970. A missing date takes the training mean."""

    column: Column
    summary: Summary
    layout = ()

    @classmethod
    def fit(cls, table: Table, name: str, cache: Cache) -> Self:
        return cls(table.schema.by_name[name], table.day_summary(name))

    @property
    def widths(self) -> list[int]:
        return [1]

    def fingerprint(self, has_missing: Bools) -> bytes:
        return self.summary.mean.tobytes()

    def days(self, block: Block) -> Floats:
        return days(block.others[self.column.name], self.column.day_order)

    def transform(self, block: Block, out: Floats, cache: Cache) -> None:
        out[:, 0] = np.nan_to_num(self.days(block), nan=self.summary.mean[0])


@dataclass(frozen=True, eq=False)
class CategoryEncoder:
    """One coordinate, which holds the index of the level in `counts`. Unseen levels share the next.

    Metrics only ask whether two codes are equal, so the number of levels costs nothing.
    """

    column: Column
    counts: Mapping[Level, int]

    @classmethod
    def fit(cls, table: Table, name: str, cache: Cache) -> Self:
        counts = table.levels(name)
        order = sorted(counts, key=lambda level: (level is None, level))
        return cls(table.schema.by_name[name], {level: counts[level] for level in order})

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def widths(self) -> list[int]:
        return [1]

    @cached_property
    def layout(self) -> dict[Level, int]:
        return {level: code for code, level in enumerate(self.counts)}

    def fingerprint(self, has_missing: Bools) -> bytes:
        return b""

    def transform(self, block: Block, out: Floats, cache: Cache) -> None:
        out[:, 0] = self.codes(block.others[self.name])

    def codes(self, cells: pa.Array) -> Ints:
        coded = pc.dictionary_encode(cells, null_encoding="encode")
        levels = map(level_of, coded.dictionary.to_pylist())
        codes = np.array([self.code_of[level] for level in levels], np.int64)
        return np.asarray(codes[coded.indices.to_numpy()])

    @cached_property
    def code_of(self) -> Mapping[Level, int]:
        return _Codes(self.column, self.layout)

    @property
    def unseen(self) -> int:
        """What the last coordinate holds for an unseen level."""
        return len(self.counts)


class _Codes(dict[Level, int]):
    """The code of any level. It remembers those that are spelled as the model has them."""

    def __init__(self, column: Column, layout: Mapping[Level, int]) -> None:
        self._column, self._layout = column, layout

    def __missing__(self, level: Level) -> int:
        code = self._layout.get(self._column.spelled(level), len(self._layout))
        return self.setdefault(level, code) if level in self._layout else code


class OneHotEncoder(CategoryEncoder):
    """A coordinate for each code, for models that need one, such as a neural network."""

    @property
    def widths(self) -> list[int]:
        return [len(self.counts) + 1]

    def transform(self, block: Block, out: Floats, cache: Cache) -> None:
        out[np.arange(len(block)), self.codes(block.others[self.name])] = 1

    @property
    def unseen(self) -> int:
        return 1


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
        write_tf_idf(count_trigrams(block.others[self.name]), np.arange(len(block)), self.idf, out)


def _rows_with_trigram(segment: Segment, name: str, cache: Cache) -> Ints:
    return trigrams_of(segment, name, cache).rows_with


_FITS: dict[str, Callable[[Table, str, Cache], ColumnEncoder]] = {
    "category": CategoryEncoder.fit,
    "text": TextEncoder.fit,
    "date": DateEncoder.fit,
}


def fit_encoders(table: Table, columns: Sequence[Column], cache: Cache) -> Iterator[ColumnEncoder]:
    for is_numeric, run in groupby(columns, lambda column: column.type in NUMERIC_TYPES):
        if is_numeric:
            yield NumberEncoder.fit(table, list(run))
        else:
            for column in run:
                yield _FITS[column.type](table, column.name, cache)
