"""The index of rows with text, under the cosine or the Euclidean distance.

A text fills only a few of its coordinates. So the rows are kept as trigram counts, which no append
changes, and only the candidates of a search are ever expanded into points.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints, Singles
from nearkin.core.cache import NotCachedError
from nearkin.core.features.encoders import TextEncoder
from nearkin.core.features.encoding import Encoding, digest
from nearkin.core.features.metric import COSINE, EPSILON, QUADRATIC, Metric
from nearkin.core.features.trigrams import (
    TEXT_WIDTH,
    Trigrams,
    text_lengths,
    trigrams_of,
    write_tf_idf,
)
from nearkin.core.neighbors.cost import rerank_seconds
from nearkin.core.neighbors.exact import directions, rerank
from nearkin.core.neighbors.local.rows import IndexedRows
from nearkin.core.neighbors.local.schedule import schedule
from nearkin.core.neighbors.local.search import FEW_NEIGHBORS, FEW_QUERIES
from nearkin.core.neighbors.prefilter.text_scan import (
    ShortPoints,
    SparseTexts,
    TextCandidates,
    TextQueries,
    most_candidates,
    new_candidates,
    scan_texts,
)
from nearkin.core.neighbors.result import Neighbors, Visit, rank
from nearkin.core.neighbors.simd.cpu import LANES, PANEL
from nearkin.core.table.filters import NO_RANGES, RowFilter
from nearkin.core.table.segment import Segment
from nearkin.core.work import Work

_CELLS_AT_ONCE, _CANDIDATE_BYTES = 2**17, 48
_NO_RANKS = np.zeros((0, 0), np.float32)


def dense_width(encoding: Encoding) -> int:
    return encoding.width - TEXT_WIDTH * len(encoding.texts)


def suits_text_index(encoding: Encoding, metric: Metric) -> bool:
    is_euclidean = metric.p == 2 and metric.kind != QUADRATIC
    return bool(encoding.texts) and is_euclidean and dense_width(encoding) < 2**16 - 1


@dataclass(frozen=True, eq=False)
class _Part:
    """What a search needs of one segment. `others` has the coordinates that are not text."""

    others: Floats
    trigrams: list[Trigrams]
    texts: SparseTexts
    short: ShortPoints
    kept: Bools
    ranks: Singles
    ranges: Singles


class TextIndex(IndexedRows):
    def seconds(self, n_queries: int, k: int) -> float:
        """A pass over the rows serves a vector of queries."""
        n_terms = self.n_rows * dense_width(self.encoding) + self._n_trigrams
        scanning = 5e-10 * n_terms * max(1, n_queries / LANES)
        return scanning + rerank_seconds(2 * n_queries * k, self.metric)

    @cached_property
    def _n_trigrams(self) -> int:
        blocks = (segment.block.others for segment in self.segments)
        return sum(others[name].nbytes for others in blocks for name in self.encoding.texts)

    def search_few(self, queries: Floats, k: int) -> Neighbors | None:
        if not (0 < len(queries) <= min(FEW_QUERIES, PANEL) and k <= FEW_NEIGHBORS):
            return None
        try:
            parts = [self._part(segment, None, False) for segment in self.segments]
        except NotCachedError:
            return None
        return self._find(parts, queries, np.arange(len(queries)), k, 4 * k + 256)

    def search(
        self, queries: Floats, k: int, work: Work, visit: Visit, where: RowFilter | None = None
    ) -> None:
        parts = [self._part(segment, where) for segment in self.segments]
        plan = schedule(queries, where, work.without_progress())

        def run(groups: Ints) -> None:
            work.check()
            which = plan.first_queries(groups)
            if (found := self._find(parts, queries[which], which, k, self.n_rows)) is None:
                for half in np.array_split(groups, 2):  # So many rows tie that they need more room.
                    run(half)
                return
            members, group = plan.members(groups)
            visit(members, found.pick(group))

        groups = np.arange(len(plan.cuts) - 1)
        blocks = np.split(groups, range(PANEL, len(groups), PANEL))
        n_candidates = min(most_candidates(PANEL, k, self.n_rows), len(groups) * self.n_rows)
        per_block = 8 * _CELLS_AT_ONCE + _CANDIDATE_BYTES * n_candidates
        n_bytes = min(work.threads, len(blocks)) * per_block
        with self.cache.reserve(n_bytes, f"Searching with `k` of {k:,}"):
            work.map(run, blocks)

    def _find(
        self, parts: list[_Part], queries: Floats, which: Ints, k: int, most: int
    ) -> Neighbors | None:
        """Return None if there are too many candidates, or over `most` for each query."""
        if (candidates := self._scan(parts, queries, which, k)) is None:
            return None
        offsets, positions = candidates.by_query(len(queries))
        if len(positions) > most * len(queries):
            return None
        distances = self._rerank(parts, queries, offsets, positions)
        bounds, everyone = rank(offsets, distances, positions, k), np.ones(len(queries), np.bool_)
        return self.neighbors(offsets, distances, positions, bounds, everyone, k)

    @cached_property
    def _spans(self) -> list[slice]:
        return [self.encoding.spans[name] for name in self.encoding.texts]

    @cached_property
    def _other_coordinates(self) -> Ints:
        return np.delete(np.arange(self.encoding.width), np.r_[tuple(self._spans)])

    @cached_property
    def _short_metric(self) -> Metric:
        """The metric on points in which each text is one last coordinate: 1, or 0 if empty."""
        metric, others = self.metric, self._other_coordinates
        at = np.append(others, [span.start for span in self._spans])
        scaling = {name: getattr(metric, name)[at] for name in ("center", "spread", "factor")}
        return metric._replace(coded=others.searchsorted(metric.coded), **scaling)

    @cached_property
    def _origin_and_scale(self) -> tuple[Floats, float]:
        """A shift and a factor that bring typical points to a length near 1, for float32."""
        segment, metric = self.segments[0], self._short_metric
        sample = self._others(segment)[:: -(-len(segment) // 256)]
        with np.errstate(all="ignore"):
            points = self._project(np.hstack([sample, np.ones((len(sample), len(self._spans)))]))
            origin = np.nan_to_num(np.median(points, axis=0), posinf=0, neginf=0)
            origin[metric.coded] = origin[sample.shape[1] :] = 0
            typical = np.median(np.abs((points - origin) * self._gains).max(axis=1))
        return origin, float(1 / typical) if 1e-100 < typical < 1e100 else 1.0

    @cached_property
    def _gains(self) -> Floats:
        metric = self._short_metric
        return (
            np.ones(len(metric.spread)) if metric.kind == COSINE else metric.factor / metric.spread
        )

    def _project(self, points: Floats) -> Floats:
        metric = self._short_metric
        if metric.kind == COSINE:
            return directions(
                np.ascontiguousarray(points), metric.center, metric.spread, metric.coded
            )
        points[:, metric.coded] = 1
        return points

    def _shorten(self, others: Floats, lengths: Floats) -> ShortPoints:
        """`lengths` is (n, n_texts), and has what each text must be divided by, or 0 if empty."""
        (origin, scale), coded = self._origin_and_scale, self._short_metric.coded
        n_others = others.shape[1]
        with np.errstate(all="ignore"):
            projected = self._project(np.hstack([others, lengths > 0]))
            # Under cosine, a zero vector counts as a unit vector at right angles to all others.
            is_zero = ~projected.any(axis=1, keepdims=True) & (self.metric.kind == COSINE)
            points = (projected - origin) * (self._gains * scale)
            numbers = np.hstack([np.delete(points[:, :n_others], coded, axis=1), is_zero * scale])
            squares = (points**2).sum(axis=1) + numbers[:, -1] ** 2
            sizes = np.where(lengths > 0, points[:, n_others:] / lengths, 0)
            singles = [a.astype(np.float32, order="C") for a in (numbers, points[:, coded], sizes)]
            codes = others[:, coded].astype(np.int32, order="C")
            return ShortPoints._make([*singles, codes, squares])

    def _others(self, segment: Segment, may_build: bool = True) -> Floats:
        encoding, at = self.encoding, self._other_coordinates
        if not len(at):
            return np.zeros((len(segment), 0))

        def build() -> Floats:
            self.cache.require(8 * len(segment) * len(at), f"Encoding {len(segment):,} rows")
            others, size = (
                np.empty((len(segment), len(at))),
                1 + 8 * _CELLS_AT_ONCE // encoding.width,
            )
            for rows in np.split(np.arange(len(segment)), range(size, len(segment), size)):
                others[rows] = encoding.transform_stored(segment.take(rows), self.cache)[:, at]
            return others

        get = self.cache.get if may_build else self.cache.get_ready
        return get(segment, (encoding.key, "besides text"), build, self._fingerprints[segment])

    @cached_property
    def _fingerprints(self) -> dict[Segment, bytes]:
        encoding = self.encoding
        encoders = [e for e in encoding.encoders if not isinstance(e, TextEncoder)]
        return {
            own: digest(encoding.layout, *(e.fingerprint(own.has_missing) for e in encoders))
            for own in self.segments
        }

    def _part(self, segment: Segment, where: RowFilter | None, may_build: bool = True) -> _Part:
        cache, texts, others = self.cache, self.encoding.texts, self._others(segment, may_build)
        trigrams = [trigrams_of(segment, name, cache, may_build) for name in texts]
        get = cache.get if may_build else cache.get_ready

        def shorten() -> ShortPoints:
            rows, idfs = np.arange(len(segment)), (encoder.idf for encoder in texts.values())
            lengths = [text_lengths(t, rows, idf) for t, idf in zip(trigrams, idfs, strict=True)]
            with cache.reserve(5 * others.nbytes, f"Preparing {len(segment):,} rows"):
                return self._shorten(others, np.column_stack(lengths))

        if len(trigrams) == 1:
            sparse = SparseTexts.of(trigrams)
        else:
            sparse = get(segment, ("texts", *texts), lambda: SparseTexts.of(trigrams))
        # `targets` stands for this index, and is shared by the copies that a shard makes of it.
        rows = others, trigrams, sparse, get((segment, self.targets), "short", shorten)
        if where is None:
            return _Part(*rows, np.zeros(0, np.bool_), _NO_RANKS, NO_RANGES)
        varying = where.ranks(segment, cache), where.ranges(segment, cache)
        return _Part(*rows, where.matches(segment, cache), *varying)

    def _scan(
        self, parts: list[_Part], queries: Floats, which: Ints, k: int
    ) -> TextCandidates | None:
        """Return the candidates of up to PANEL queries, or None if there are too many."""
        units = np.stack([queries[:, span] for span in self._spans])
        short = self._shorten(queries[:, self._other_coordinates], np.sign(units.max(axis=2).T))
        idfs = np.array([encoder.idf for encoder in self.encoding.texts.values()])
        n_lanes = LANES if len(queries) <= LANES else PANEL
        shift = 2 * (self.encoding.width + 8) * EPSILON * (self.metric.kind == COSINE)
        block = TextQueries.of(
            short, units * idfs[:, None], n_lanes, shift * self._origin_and_scale[1]
        )
        candidates = new_candidates(len(queries), k, self.n_rows)
        for part, start in zip(parts, self.starts, strict=False):
            ranges = part.ranges[which] if part.ranges.size else NO_RANGES
            filtering = part.kept, part.ranks, ranges
            if not scan_texts(part.texts, part.short, start, block, *filtering, candidates):
                return None
        return candidates

    def _rerank(
        self, parts: list[_Part], queries: Floats, offsets: Ints, positions: Ints
    ) -> Floats:
        distances, owners = (
            np.empty(len(positions)),
            np.arange(len(queries)).repeat(np.diff(offsets)),
        )
        segments = np.searchsorted(self.starts, positions, "right") - 1
        size = 1 + _CELLS_AT_ONCE // self.encoding.width
        for i in np.unique(segments).tolist():
            found = np.flatnonzero(segments == i)
            for own in np.split(found, range(size, len(found), size)):
                points, out = (
                    self._expand(parts[i], positions[own] - self.starts[i]),
                    distances[own],
                )
                first, stop = owners[own[0]], owners[own[-1]] + 1
                cuts = owners[own].searchsorted(np.arange(first, stop + 1))
                rerank(self.metric, points, 0, queries[first:stop], cuts, np.arange(len(own)), out)
                distances[own] = out
        return distances

    def _expand(self, part: _Part, rows: Ints) -> Floats:
        """Return the same points as `Encoding.transform_stored` does."""
        points = np.zeros((len(rows), self.encoding.width))
        points[:, self._other_coordinates] = part.others[rows]
        for trigrams, (name, encoder) in zip(
            part.trigrams, self.encoding.texts.items(), strict=True
        ):
            write_tf_idf(trigrams, rows, encoder.idf, points[:, self.encoding.spans[name]])
        return points
