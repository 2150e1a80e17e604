"""The encoders of all features, side by side. They turn a row into a point.

Points are not scaled here. A metric subtracts two points first and then scales, which is more
accurate.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import getitem
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.cache import Cache
from nearkin.core.features.encoders import (
    CategoryEncoder,
    ColumnEncoder,
    DateEncoder,
    NumberEncoder,
    TextEncoder,
    fit_encoders,
)
from nearkin.core.jit import kernel
from nearkin.core.table.block import Block, Listed
from nearkin.core.table.levels import Level
from nearkin.core.table.precision import Numbers
from nearkin.core.table.schema import Column, Schema
from nearkin.core.table.segment import Segment
from nearkin.core.table.summary import Summary, side_by_side
from nearkin.core.table.table import Table
from nearkin.errors import quote

_MAX_FLOAT32_CODE = 2**24


@dataclass(frozen=True, eq=False)
class Encoding:
    """`n_rows` and `summary` describe the training rows.

    `summary` has the columns of `Block.numbers`, followed by the `dates`.
    """

    schema: Schema
    columns: tuple[Column, ...]
    n_rows: int
    summary: Summary
    encoders: tuple[ColumnEncoder, ...]

    @property
    def row_seconds(self) -> float:
        """The estimated time to encode a row, beyond copying its coordinates."""
        return 0.0

    @cached_property
    def key(self) -> bytes:
        """A hash of the column names."""
        return digest(ascii([column.name for column in self.columns]).encode())

    @cached_property
    def layout(self) -> bytes:
        """A hash of what each coordinate means: the column names and the categories' levels."""
        return digest(self.key, ascii([encoder.layout for encoder in self.encoders]).encode())

    @cached_property
    def widths(self) -> list[int]:
        """The number of coordinates of each column."""
        return [width for encoder in self.encoders for width in encoder.widths]

    @cached_property
    def width(self) -> int:
        return sum(self.widths)

    @cached_property
    def remedy(self) -> str:
        """What to tell a user whose points do not fit the memory budget."""
        widths = {name: span.stop - span.start for name, span in self.spans.items()}
        # A learned metric's score is among the spans, but is no column of the dataset.
        widest = max(filter(self.schema.by_name.__contains__, widths), key=widths.__getitem__)
        return (
            f"name fewer `features` (the widest is {quote(widest)}, with {widths[widest]:,} of the "
            f"{self.width:,} coordinates)"
        )

    @cached_property
    def spans(self) -> dict[str, slice]:
        """The coordinates of each column."""
        stops = np.cumsum(self.widths).tolist()
        return {
            column.name: slice(stop - width, stop)
            for column, width, stop in zip(self.columns, self.widths, stops, strict=True)
        }

    @cached_property
    def categories(self) -> dict[str, CategoryEncoder]:
        return {e.name: e for e in self.encoders if isinstance(e, CategoryEncoder)}

    @cached_property
    def texts(self) -> dict[str, TextEncoder]:
        return {e.name: e for e in self.encoders if isinstance(e, TextEncoder)}

    @cached_property
    def dates(self) -> dict[str, DateEncoder]:
        return {e.column.name: e for e in self.encoders if isinstance(e, DateEncoder)}

    @cached_property
    def coded(self) -> Ints:
        """The coordinates that hold a category's code."""
        return np.array([self.spans[name].start for name in self._coders[0]], np.int64)

    @cached_property
    def numeric(self) -> tuple[Ints, Ints]:
        """For each numeric coordinate, its index in `summary` and its index in a point."""
        after = enumerate(self.dates, self.schema.width)
        spans = self.schema.spans | {name: slice(j, j + 1) for j, name in after}
        columns = [column for column in self.columns if column.name in spans]
        in_block, in_point = (
            np.array([s[c.name].start + i for c in columns for i in range(c.width)], np.int64)
            for s in (spans, self.spans)
        )
        return in_block, in_point

    @cached_property
    def is_plain(self) -> bool:
        """Whether a row of `Block.numbers` with no missing value is already a point."""
        return tuple(self.spans) == self.schema.numeric_names

    def fingerprint(self, has_missing: Bools) -> bytes:
        """Hash all that decides the points of rows that lack values where `has_missing` is true."""
        return digest(self.layout, *(encoder.fingerprint(has_missing) for encoder in self.encoders))

    def transform(self, block: Block, cache: Cache) -> Floats:
        """Return the (n_rows, width) float64 points of `block`. They may be `block.numbers`."""
        numbers = cast(Floats, block.numbers)
        is_ready = self.is_plain and numbers.itemsize == 8 and numbers.flags.carray
        return numbers if is_ready and not _has_nan(numbers) else self._encode(block, 8, cache)

    def _encode(self, block: Block, itemsize: int, cache: Cache) -> NDArray[Any]:
        n_bytes = itemsize * len(block) * (self.width + len(self.numeric[0]))
        with cache.reserve(n_bytes, "Encoding the rows", self.remedy):
            points = np.zeros((len(block), self.width), f"f{itemsize}")
            self._write(block, points, cache)
        return points

    def _write(self, block: Block, points: NDArray[Any], cache: Cache) -> None:
        """Each call takes a few microseconds, so a few queries have their codes read together."""
        listed = block.others if isinstance(block.others, Listed) else None
        for encoder, span in self.steps:
            if listed is None or type(encoder) is not CategoryEncoder:
                encoder.transform(block, points[:, span], cache)
        if listed is not None and len(self.coded):
            names, codes = self._coders
            places = [listed.places[name] for name in names]
            points[:, self.coded] = [
                list(map(getitem, codes, map(row.__getitem__, places))) for row in listed.rows
            ]

    @cached_property
    def steps(self) -> list[tuple[ColumnEncoder, slice]]:
        """Each encoder, with the coordinates that it writes."""
        stops = np.cumsum([sum(encoder.widths) for encoder in self.encoders]).tolist()
        return list(zip(self.encoders, map(slice, [0, *stops], stops), strict=False))

    @cached_property
    def _coders(self) -> tuple[list[str], list[Mapping[Level, int]]]:
        coded = {n: e.code_of for n, e in self.categories.items() if type(e) is CategoryEncoder}
        return list(coded), list(coded.values())

    def transform_stored(self, segment: Segment, cache: Cache) -> Floats:
        """Like `transform`, for the rows that are searched rather than for queries."""
        return self.transform(segment.block, cache)

    def copies(self, segment: Segment) -> bool:
        """Return whether encoding `segment` needs a new array."""
        return not self.is_plain or bool(np.count_nonzero(segment.has_missing))

    def coordinate_bytes(self, segment: Segment) -> int:
        """Return 4 if the segment's points hold only float32 numbers and codes, and else 8."""
        is_exact = all(
            (type(encoder) is NumberEncoder and not segment.has_missing[encoder.source].any())
            or (type(encoder) is CategoryEncoder and len(encoder.counts) <= _MAX_FLOAT32_CODE)
            for encoder in self.encoders
        )
        return segment.block.numbers.itemsize if is_exact and len(self.numeric[0]) else 8

    def points_of(self, segment: Segment, cache: Cache, fingerprint: bytes = b"") -> Numbers:
        """Return the points of stored rows. They are cached until their fingerprint changes.

        They equal those of `transform_stored`, but may be held as float32. A caller that has the
        segment's `fingerprint` can pass it, to save hashing it again.
        """
        if not self.copies(segment):
            return segment.block.numbers

        def encode() -> Numbers:
            if self.coordinate_bytes(segment) == 8:
                return self.transform_stored(segment, cache)
            return self._encode(segment.block, 4, cache)

        fingerprint = fingerprint or self.fingerprint(segment.has_missing)
        return cache.get(segment, self.key, encode, fingerprint)

    def per_coordinate(self, values: Sequence[float] | Floats) -> Floats:
        """Repeat each column's value for every coordinate of that column."""
        return np.repeat(np.asarray(values, np.float64), self.widths)

    def from_numbers(self, values: Floats | Ints, elsewhere: float) -> Floats:
        """Reorder `values` from the order of `summary` to point order, with `elsewhere` in gaps."""
        out = np.full(self.width, elsewhere, np.float64)
        out[self.numeric[1]] = values[self.numeric[0]]
        return out


def fit_encoding(table: Table, features: Sequence[str], cache: Cache) -> Encoding:
    columns = tuple(table.schema.by_name[name] for name in features)
    encoders = tuple(fit_encoders(table, columns, cache))
    dates = (encoder.summary for encoder in encoders if isinstance(encoder, DateEncoder))
    summary = side_by_side([table.summary, *dates])
    return Encoding(table.schema, columns, table.n_rows, summary, encoders)


def digest(*parts: bytes | Floats) -> bytes:
    hasher = hashlib.blake2b(digest_size=16)
    for part in parts:
        hasher.update(part if isinstance(part, bytes) else part.tobytes())
    return hasher.digest()


@kernel
def _has_nan(numbers: Floats) -> bool:
    found = False
    for number in numbers.flat:
        found |= number != number
    return found
