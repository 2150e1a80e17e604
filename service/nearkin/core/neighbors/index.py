"""A table prepared for searching under one metric."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.cache import Cache
from nearkin.core.features.encoding import Encoding, digest, encode
from nearkin.core.features.metric import (
    COSINE,
    EPSILON,
    MINKOWSKI,
    QUADRATIC,
    Metric,
    Recipe,
    fit_metric,
    product_error,
)
from nearkin.core.neighbors.bounds import Tier, make_tier
from nearkin.core.neighbors.frame import Frame, centred, fit_frame, stretch
from nearkin.core.neighbors.pack import Pack, pack_bytes, pack_floats
from nearkin.core.neighbors.steps import ABS, BYTES, DIFFER, DOT, MAX, POWER, SQUARE
from nearkin.core.neighbors.target import BYTE_PRODUCT
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.core.work import Work

# log₂ of how far the scaling may drift, through appends, before the rows are packed anew.
_MAX_DRIFT = 0.01
_FRAMES_KEPT = 8
# With fewer columns or cells, bytes save less than their extra candidates cost. With more columns
# their sums could leave 32 bits.
_BYTE_WIDTHS, _LEAST_BYTE_CELLS = range(12, 16_385), 2**19


@dataclass(frozen=True, eq=False)
class Index:
    """Holds nothing large of its own: points and packs are in the cache, under their segments.

    `tiers` are the filters to try, from the cheapest to the most precise.
    """

    cache: Cache
    encoding: Encoding
    metric: Metric
    frame: Frame
    tiers: tuple[Tier, ...]
    segments: tuple[Segment, ...]
    starts: list[int]
    targets: Floats
    n_classes: int

    @property
    def n_rows(self) -> int:
        return self.starts[-1]

    @cached_property
    def _keys(self) -> list[bytes | None]:
        return [self.encoding.key(segment.summary, len(segment)) for segment in self.segments]

    def points(self, i: int) -> Floats:
        return _points(self.cache, self.encoding, self.segments[i], self._keys[i])

    def is_packed(self, step: int) -> bool:
        """Whether `packs` and `points` would return at once."""
        return all(
            self.cache.peek(segment, (self.frame, key, step == BYTES)) is not None
            and (key is None or self.cache.peek(segment, key) is not None)
            for segment, key in zip(self.segments, self._keys, strict=True)
        )

    def packs(self, step: int, work: Work) -> list[Pack]:
        packs = [
            self.cache.peek(segment, (self.frame, key, step == BYTES))
            for segment, key in zip(self.segments, self._keys, strict=True)
        ]
        if all(packs):
            return packs
        return work.aside().map(partial(self._pack, step == BYTES), range(len(packs)))

    def _pack(self, as_bytes: bool, i: int) -> Pack:
        def build() -> Pack:
            if as_bytes:
                return pack_bytes(self.frame, self._pack(False, i))
            return pack_floats(self.frame, self.points(i))

        return self.cache.get(self.segments[i], (self.frame, self._keys[i], as_bytes), build)

    def slack(self, queries: Floats) -> Floats:
        """Return how much nearer than in the frame a row can be to each query, by rounding."""
        if self.metric.kind != QUADRATIC:
            error = (self.encoding.width + 8) * EPSILON if self.metric.kind == COSINE else 0.0
            return np.full(len(queries), error)
        # The frame multiplies each point by the matrix, and the metric their difference.
        with np.errstate(all="ignore"):
            sizes = np.abs(centred(self.metric, queries)).sum(axis=1) + self._extent
            slack = sizes * self._quadratic_error
        return np.where(sizes * np.abs(self.metric.matrix).max() < 1e300, slack, np.inf)

    @cached_property
    def _extent(self) -> float:
        summary = self.encoding.summary
        corners = np.array([self.encoding.from_numbers(c, 0) for c in (summary.low, summary.high)])
        return float(np.abs(centred(self.metric, corners)).max(axis=0).sum())

    @cached_property
    def _quadratic_error(self) -> float:
        return self.metric.noise + 3 * product_error(self.metric)


def build_index(table: Table, encoding: Encoding, recipe: Recipe, cache: Cache) -> Index:
    encoded = sum(len(s) for s in table.segments if encoding.key(s.summary, len(s)) is not None)
    needed = encoding.width * (5 * table.n_rows + 8 * encoded)
    needed += 32 * encoding.width**2 if recipe.family == "mahalanobis" else 0
    cache.require(needed, f"Preparing {table.n_rows:,} rows of {encoding.width:,} coordinates")

    def points() -> Iterator[Floats]:
        for segment in table.segments:
            yield _points(cache, encoding, segment, encoding.key(segment.summary, len(segment)))

    metric = fit_metric(recipe, encoding, points())
    frame = _find_frame(table, encoding, metric, points(), cache)
    steps = _steps(metric, frame.width, table.n_rows)
    tiers = tuple(make_tier(step, metric, frame, *stretch(frame, metric)) for step in steps)
    rows = (table.segments, table.starts, table.targets, len(table.classes or ()))
    return Index(cache, encoding, metric, frame, tiers, *rows)


def _points(cache: Cache, encoding: Encoding, segment: Segment, key: bytes | None) -> Floats:
    if key is None:
        return segment.block.numbers
    return cache.get(segment, key, lambda: encode(encoding, segment.block, cache))


def _find_frame(
    table: Table, encoding: Encoding, metric: Metric, points: Iterator[Floats], cache: Cache
) -> Frame:
    """Return a frame that still suits the metric, so that its packs serve again, or a new one."""
    projection = (metric.center, metric.spread, metric.factor, metric.matrix)
    family = (encoding.layout, metric.kind, metric.kind != MINKOWSKI and digest(*projection))
    frames: list[Frame] = [cache.peek(table.lineage, (*family, i)) for i in range(_FRAMES_KEPT)]
    for frame in filter(None, frames):
        least, greatest = stretch(frame, metric)
        if greatest - least <= _MAX_DRIFT and table.n_rows <= 4 * frame.n_rows:
            return frame
    stride = -(-table.n_rows // min(max(2**19 // encoding.width, 16), 2048))
    frame = fit_frame(metric, np.concatenate([part[::stride] for part in points]), table.n_rows)
    for i, kept in enumerate([frame, *filter(None, frames)][:_FRAMES_KEPT]):
        cache.put(table.lineage, (*family, i), kept)
    return frame


def _steps(metric: Metric, width: int, n_rows: int) -> list[int]:
    if metric.p != 2:
        # High powers of small differences vanish in float32, and by then the largest decides.
        by_largest = metric.p > (24 if width > 4 else 4)
        return [{0: DIFFER, 1: ABS}.get(metric.p, MAX if by_largest else POWER)]
    pays = BYTE_PRODUCT != "plain" and width in _BYTE_WIDTHS and width * n_rows >= _LEAST_BYTE_CELLS
    return [BYTES] * pays + [DOT] * (width > 4) + [SQUARE]
