"""The index of a table whose rows are in this process."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.cache import Cache
from nearkin.core.features.encoding import Encoding, digest
from nearkin.core.features.metric import (
    COSINE,
    EPSILON,
    MINKOWSKI,
    QUADRATIC,
    Metric,
    product_error,
)
from nearkin.core.neighbors.bounds import Prefilter, make_prefilter
from nearkin.core.neighbors.cpu import BYTE_PRODUCT
from nearkin.core.neighbors.frame import Frame, centered, fit_frame, log_scale_range
from nearkin.core.neighbors.pack import Pack, pack_bytes, pack_floats
from nearkin.core.neighbors.search import Visit, search
from nearkin.core.neighbors.steps import ABS, BYTES, DIFFER, DOT, MAX, POWER, SQUARE
from nearkin.core.table.schema import Task
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.core.work import Work

# Rows are repacked once appends have changed the columns' relative scaling by this much, in log₂.
_MAX_DRIFT = 0.01
_FRAMES_KEPT = 4
# The BYTES prefilter is used only at these sizes. On smaller tables, its extra candidates cost more
# than it saves. On wider ones, its sums could overflow 32 bits.
_BYTE_WIDTHS, _LEAST_BYTE_CELLS = range(12, 16_385), 2**17


@dataclass
class FilterStats:
    """A moving average of the share of rows that searches had to scan. It affects only speed."""

    scanned_share: float = 1.0


@dataclass(frozen=True, eq=False)
class LocalIndex:
    """A small object: the large arrays (points and packs) live in the cache, owned by segments.

    `prefilters` runs from the cheapest to the most precise. If `is_shard`, an overflowing distance
    is returned as infinity and is not an error, because other shards may have nearer rows.
    """

    cache: Cache
    encoding: Encoding
    metric: Metric
    frame: Frame
    prefilters: tuple[Prefilter, ...]
    segments: tuple[Segment, ...]
    starts: list[int]
    targets: Floats
    n_classes: int
    filter_stats: FilterStats = field(default_factory=FilterStats)
    is_shard: bool = False

    @property
    def n_rows(self) -> int:
        return self.starts[-1]

    @property
    def nbytes(self) -> int:
        return self.targets.nbytes + self.metric.matrix.nbytes + 256 * self.encoding.width

    def search(self, queries: Floats, k: int, work: Work, visit: Visit) -> None:
        search(self, queries, k, work, visit)

    @cached_property
    def _fingerprints(self) -> list[bytes]:
        return [self.encoding.fingerprint(segment.has_missing) for segment in self.segments]

    def points(self) -> list[Floats]:
        return [self.encoding.points_of(segment, self.cache) for segment in self.segments]

    def packs(self, step: int, points: list[Floats], work: Work) -> list[Pack]:
        """Return each segment's pack for the prefilter `step`, building any that are not cached."""
        packs = self.cached_packs(step)
        if all(packs):
            return packs
        return work.without_progress().map(
            lambda i: self._pack(step == BYTES, i, points[i]), range(len(packs))
        )

    def cached_packs(self, step: int) -> list[Pack]:
        """Like `packs`, with None for each that would have to be built."""
        return [
            self.cache.peek((segment, self.frame), step == BYTES, fingerprint)
            for segment, fingerprint in zip(self.segments, self._fingerprints, strict=True)
        ]

    def _pack(self, as_bytes: bool, i: int, points: Floats) -> Pack:
        def build() -> Pack:
            if as_bytes:
                return pack_bytes(self.frame, self._pack(False, i, points))
            return pack_floats(self.frame, points)

        return self.cache.get(
            (self.segments[i], self.frame), as_bytes, build, self._fingerprints[i]
        )

    def projection_error(self, queries: Floats) -> Floats:
        """Bound, for each query, how much rounding in the projection can lengthen a distance."""
        if self.metric.kind == COSINE:
            return np.full(len(queries), (self.encoding.width + 8) * EPSILON)
        if self.metric.kind != QUADRATIC:
            return np.zeros(len(queries))
        # The frame multiplies each point by the matrix, but the metric multiplies their difference.
        with np.errstate(all="ignore"):
            sizes = np.abs(centered(self.metric, queries)).sum(axis=1) + self._extent
            projection_error = sizes * self._quadratic_error
        return np.where(sizes * np.abs(self.metric.matrix).max() < 1e300, projection_error, np.inf)

    @cached_property
    def _extent(self) -> float:
        summary = self.encoding.summary
        corners = np.array([self.encoding.from_numbers(c, 0) for c in (summary.low, summary.high)])
        return float(np.abs(centered(self.metric, corners)).max(axis=0).sum())

    @cached_property
    def _quadratic_error(self) -> float:
        return self.metric.noise + 3 * product_error(self.metric)


def check_room(table: Table, encoding: Encoding, cache: Cache) -> None:
    """Refuse a table whose points and packs would not fit the memory budget."""
    encoded = sum(len(segment) for segment in table.local if encoding.copies(segment))
    needed = encoding.width * (5 * table.n_rows + 8 * encoded)
    cache.check(needed, f"Preparing {table.n_rows:,} rows of {encoding.width:,} coordinates")


def build_local_index(
    table: Table, encoding: Encoding, metric: Metric, task: Task, cache: Cache
) -> LocalIndex:
    """`encoding`, `metric` and `task` belong to `table`, or to a larger one that includes it."""
    points = [encoding.points_of(segment, cache) for segment in table.local]
    frame = _find_frame(table, encoding, metric, points, cache)
    steps = _steps(metric, frame.width, table.n_rows)
    prefilters = tuple(
        make_prefilter(step, metric, frame, *log_scale_range(frame, metric)) for step in steps
    )
    targets = np.concatenate(table.map(Segment.targets, task))
    rows = (table.local, table.starts, targets, len(task.classes))
    return LocalIndex(cache, encoding, metric, frame, prefilters, *rows)


def _find_frame(
    table: Table, encoding: Encoding, metric: Metric, points: list[Floats], cache: Cache
) -> Frame:
    """Reuse a recent frame that still fits the metric, and so its packs, or else fit a new one."""
    projection = (metric.center, metric.spread, metric.factor, metric.matrix)
    key = (encoding.key, metric.kind)
    fingerprint = digest(encoding.layout, *(() if metric.kind == MINKOWSKI else projection))
    kept = [cache.peek(table.lineage, (key, i), fingerprint) for i in range(_FRAMES_KEPT)]
    recent: list[Frame] = [frame for frame in kept if frame]
    for frame in recent:
        least, greatest = log_scale_range(frame, metric)
        if greatest - least <= _MAX_DRIFT and table.n_rows <= 4 * frame.n_rows:
            return frame
    stride = -(-table.n_rows // min(max(2**20 // encoding.width, 16), 2048))
    frame = fit_frame(metric, np.concatenate([part[::stride] for part in points]), table.n_rows)
    for i, newer in enumerate([frame, *recent][:_FRAMES_KEPT]):
        cache.put(table.lineage, (key, i), newer, fingerprint)
    return frame


def _steps(metric: Metric, width: int, n_rows: int) -> list[int]:
    if metric.p != 2:
        # High powers of small differences underflow in float32, and MAX is then close to the norm.
        by_largest = metric.p > (24 if width > 4 else 4)
        return [{0.0: DIFFER, 1.0: ABS}.get(metric.p, MAX if by_largest else POWER)]
    pays = BYTE_PRODUCT != "plain" and width in _BYTE_WIDTHS and width * n_rows >= _LEAST_BYTE_CELLS
    return [BYTES] * pays + [DOT] * (width > 4) + [SQUARE]
