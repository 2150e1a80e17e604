"""Features as float64 coordinates. Nothing is scaled here: a metric subtracts first."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Floats, Ints
from nearkin.core.cache import Cache
from nearkin.core.features.text import (
    TEXT_WIDTH,
    Trigrams,
    count_trigrams,
    smoothed_idf,
    write_text,
)
from nearkin.core.jit import kernel
from nearkin.core.table.block import Block
from nearkin.core.table.levels import Level, level_of
from nearkin.core.table.schema import Column, Schema
from nearkin.core.table.segment import Segment
from nearkin.core.table.summary import Summary
from nearkin.core.table.table import Table


@dataclass(frozen=True, eq=False)
class Encoding:
    """Where each of `columns` lies among the coordinates, and what was fitted for it.

    A category takes one coordinate for each of its `levels`, and a last one for unseen levels.
    `summary` is that of the training table, and so follows `schema.spans`.
    """

    schema: Schema
    columns: tuple[Column, ...]
    n_rows: int
    summary: Summary
    levels: Mapping[str, Mapping[Level, int]]
    idf: Mapping[str, Floats]

    @cached_property
    def names(self) -> bytes:
        """Equal for encodings of the same columns."""
        return digest(ascii([column.name for column in self.columns]).encode())

    @cached_property
    def widths(self) -> list[int]:
        fitted = {name: len(levels) + 1 for name, levels in self.levels.items()}
        fitted |= dict.fromkeys(self.idf, TEXT_WIDTH)
        return [fitted.get(column.name, column.width) for column in self.columns]

    @cached_property
    def width(self) -> int:
        return sum(self.widths)

    @cached_property
    def spans(self) -> dict[str, slice]:
        stops = np.cumsum(self.widths).tolist()
        return {
            column.name: slice(stop - width, stop)
            for column, width, stop in zip(self.columns, self.widths, stops, strict=True)
        }

    @cached_property
    def numeric(self) -> tuple[Ints, Ints]:
        """The numbers' places in `Block.numbers`, and their places among the coordinates."""
        names = [column.name for column in self.columns if column.name in self.schema.spans]
        source, place = (
            np.array([i for name in names for i in range(s[name].start, s[name].stop)], np.int64)
            for s in (self.schema.spans, self.spans)
        )
        return source, place

    @cached_property
    def is_plain(self) -> bool:
        """Whether `Block.numbers` has just these coordinates, in this order."""
        return self.width == self.schema.width and np.array_equal(
            self.numeric[0], np.arange(self.width)
        )

    @cached_property
    def layout(self) -> bytes:
        """Equal for encodings whose coordinates mean the same."""
        meaning = [(c.name, list(self.levels.get(c.name, ()))) for c in self.columns]
        return digest(ascii(meaning).encode())

    def fingerprint(self, summary: Summary, n_rows: int) -> bytes | None:
        """Return what the points of `n_rows` rows depend on, or None if they are their numbers."""
        source = self.numeric[0]
        gaps = source[summary.count[source] < n_rows]
        if self.is_plain and not len(gaps):
            return None
        return digest(self.layout, self.summary.mean[gaps], *self.idf.values())

    def per_coordinate(self, values: Sequence[float] | Floats) -> Floats:
        """Repeat one value for each column over its coordinates."""
        return np.repeat(np.asarray(values, np.float64), self.widths)

    def from_numbers(self, values: Floats | Ints, elsewhere: float) -> Floats:
        """Rearrange values that follow `Block.numbers` to follow the coordinates."""
        out = np.full(self.width, elsewhere, np.float64)
        out[self.numeric[1]] = values[self.numeric[0]]
        return out


def digest(*parts: bytes | Floats) -> bytes:
    hasher = hashlib.blake2b(digest_size=16)
    for part in parts:
        hasher.update(part if isinstance(part, bytes) else part.tobytes())
    return hasher.digest()


def fit_encoding(table: Table, features: Sequence[str], cache: Cache) -> Encoding:
    columns = tuple(table.schema.by_name[name] for name in features)
    levels, idf = {}, {}
    for column in columns:
        if column.type == "category":
            counts = table.levels(column.name)
            order = sorted(counts, key=lambda level: (level is None, level))
            levels[column.name] = {level: counts[level] for level in order}
        elif column.type == "text":
            parts = table.map(_rows_with_trigram, column.name, cache)
            idf[column.name] = smoothed_idf(np.sum(parts, axis=0), table.n_rows)
    return Encoding(table.schema, columns, table.n_rows, table.summary, levels, idf)


def encode(encoding: Encoding, block: Block, cache: Cache) -> Floats:
    """Return the (n_rows, width) points of `block`, which may be its own numbers, uncopied."""
    if encoding.is_plain and block.numbers.flags.carray and not _has_gaps(block.numbers):
        return block.numbers
    source, place = encoding.numeric
    with cache.reserve(8 * len(block) * (encoding.width + len(source)), "Encoding the rows"):
        numbers = block.numbers.take(source, axis=1)
        np.copyto(numbers, encoding.summary.mean[source], where=np.isnan(numbers))
        if len(source) == encoding.width:
            return numbers
        points = np.zeros((len(block), encoding.width))
        points[:, place] = numbers
    for name, levels in encoding.levels.items():
        places = encoding.spans[name].start + level_codes(levels, block.others[name])
        points[np.arange(len(block)), places] = 1
    for name, idf in encoding.idf.items():
        write_text(_trigrams(block, name, cache), idf, points[:, encoding.spans[name]])
    return points


def points_of(
    encoding: Encoding, segment: Segment, fingerprint: bytes | None, cache: Cache
) -> Floats:
    """Return the points of training rows, which are kept while their `fingerprint` holds."""
    if fingerprint is None:
        return segment.block.numbers
    return cache.get(
        segment, encoding.names, lambda: encode(encoding, segment.block, cache), fingerprint
    )


def level_codes(levels: Mapping[Level, int], cells: pa.Array) -> Ints:
    """Return each cell's index among `levels`, or their number if it is none of them."""
    index = {level: i for i, level in enumerate(levels)}
    coded = pc.dictionary_encode(cells, null_encoding="encode")
    codes = [index.get(level_of(value), len(index)) for value in coded.dictionary.to_pylist()]
    return np.asarray(np.array(codes, np.int64)[coded.indices.to_numpy()])


def _trigrams(block: Block, name: str, cache: Cache) -> Trigrams:
    return cache.get(block, ("trigrams", name), lambda: count_trigrams(block.others[name]))


def _rows_with_trigram(segment: Segment, name: str, cache: Cache) -> Ints:
    return _trigrams(segment.block, name, cache).rows_with


@kernel
def _has_gaps(numbers: Floats) -> bool:
    found = False
    for number in numbers.flat:
        found |= number != number
    return found
