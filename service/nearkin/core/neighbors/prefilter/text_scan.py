"""The prefilter for text: sparse rows against a dense block of queries, in float32.

It computes a squared distance as ‖x‖² + ‖q‖² − 2x·q. With n terms in x·q and the unit roundoff u,
rounding moves that by at most (n + 16)u(‖x‖² + ‖q‖²), since the terms' sizes add up to at most
‖x‖‖q‖. So each row has a lower and an upper bound. A row is kept unless its lower bound exceeds the
k-th smallest upper bound, and no neighbor can be lost.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints, Ints32, Shorts, Singles
from nearkin.core.features.trigrams import Trigrams
from nearkin.core.jit import helper, inline, kernel
from nearkin.core.neighbors.prefilter.candidates import heap_push
from nearkin.core.neighbors.prefilter.pack import aligned
from nearkin.core.neighbors.simd.cpu import PANEL
from nearkin.core.neighbors.simd.lanes import add_sparse_products, lanes_within
from nearkin.core.neighbors.simd.steps import ROUNDOFF
from nearkin.core.neighbors.simd.tile import lowest_bit

# Above this squared length float32 could overflow, so such a row or query is always a candidate.
_HUGE = 1e30
_UNDERFLOW = 1e-25
LEAST_ROOM = 2**16


class ShortPoints(NamedTuple):
    """Points in which a category or a text is a direction, of which only the length is given.

    For a stored row, `text_sizes` is also divided by the length of its TF-IDF vector. `squares` is
    each point's whole squared length.
    """

    numbers: Singles
    code_sizes: Singles
    text_sizes: Singles
    codes: Ints32
    squares: Floats


class SparseTexts(NamedTuple):
    """The `Trigrams` of several columns. `offsets` and `frequencies` have a row for each."""

    offsets: Ints
    buckets: Shorts
    picks: Shorts
    frequencies: Singles

    @classmethod
    def of(cls, columns: Sequence[Trigrams]) -> Self:
        first, *more = columns
        frequencies = np.zeros((len(columns), max(len(c.frequencies) for c in columns)), np.float32)
        for row, column in zip(frequencies, columns, strict=True):
            row[: len(column.frequencies)] = column.frequencies
        if not more:
            return cls(first.offsets[None], first.buckets, first.picks, frequencies)
        starts = np.cumsum([0, *(len(column.buckets) for column in columns[:-1])])
        offsets = np.array([column.offsets for column in columns]) + starts[:, None]
        buckets, picks = [c.buckets for c in columns], [c.picks for c in columns]
        return cls(offsets, np.concatenate(buckets), np.concatenate(picks), frequencies)


class TextQueries(NamedTuple):
    """Queries with one in each vector lane, so their last axis is padded to the number of lanes.

    `texts` is (n_texts, TEXT_WIDTH, lanes), and includes the IDF that the stored rows lack.
    `floor` bounds the part of the error that does not grow with the points' lengths.
    """

    numbers: Singles
    code_sizes: Singles
    codes: Ints32
    texts: Singles
    squares: Floats
    floor: float

    @classmethod
    def of(cls, short: ShortPoints, texts: Floats, n_lanes: int, shift: float) -> Self:
        """`texts` is (n_texts, n_queries, TEXT_WIDTH).

        Earlier rounding has changed a distance d by at most `shift`. That changes d² by at most
        2·d·shift + shift², which is below d²/10⁶ + 2·10⁶·shift².
        """
        n, is_sane = len(short.squares), short.squares < _HUGE

        def in_lanes(values: np.ndarray) -> Singles:
            out = aligned(*values.shape[:-1], n_lanes)
            out[..., :n] = np.where(is_sane, values, 0)
            return out

        codes = np.zeros((short.codes.shape[1], n_lanes), np.int32)
        codes[:, :n] = short.codes.T
        with np.errstate(all="ignore"):
            scaled = texts.transpose(0, 2, 1) * short.text_sizes.T[:, None]
        sizes = in_lanes(short.numbers.T), in_lanes(short.code_sizes.T)
        return cls(*sizes, codes, in_lanes(scaled), short.squares, _UNDERFLOW + 2e6 * shift**2)


class TextCandidates(NamedTuple):
    """The first `size[0]` entries of `queries`, `positions` and `lower` are the candidates.

    `heaps` has each query's k smallest upper bounds, the largest first.
    """

    heaps: Floats
    queries: Ints32
    positions: Ints32
    lower: Floats
    size: Ints

    def by_query(self, n_queries: int) -> tuple[Ints, Ints]:
        """Return offsets and positions, as `candidates.survivors` does."""
        queries, positions = self.queries[: self.size[0]], self.positions[: self.size[0]]
        kept = np.flatnonzero(self.lower[: len(queries)] <= self.heaps[queries, 0])
        kept = kept[np.argsort(queries[kept], kind="stable")]
        offsets = queries[kept].searchsorted(np.arange(n_queries + 1))
        return offsets, positions[kept].astype(np.int64)


def most_candidates(n_queries: int, k: int, n_rows: int) -> int:
    """There is always room for every row of a single query."""
    return min(n_queries * n_rows, max(n_rows, LEAST_ROOM + 8 * k * n_queries))


def new_candidates(n_queries: int, k: int, n_rows: int) -> TextCandidates:
    room = most_candidates(n_queries, k, n_rows)
    entries = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
    return TextCandidates(np.full((n_queries, k), np.inf), *entries, np.zeros(1, np.int64))


@kernel
def scan_texts(
    texts: SparseTexts,
    rows: ShortPoints,
    start: int,
    queries: TextQueries,
    kept: Bools,
    ranks: Singles,
    ranges: Singles,
    found: TextCandidates,
) -> bool:
    """Add candidates from the `rows`, which begin at position `start`. False means no room is left.

    `kept`, `ranks` and `ranges` come from a `RowFilter`, and are empty without one.
    """
    every = np.arange(rows.numbers.shape[1]).astype(np.uint16)
    scratch = np.full((3, PANEL), -np.inf, np.float32)
    return _scan_rows(texts, rows, start, queries, kept, ranks, ranges, found, every, scratch)


@helper
def _scan_rows(
    texts: SparseTexts,
    rows: ShortPoints,
    start: int,
    queries: TextQueries,
    kept: Bools,
    ranks: Singles,
    ranges: Singles,
    found: TextCandidates,
    every: Shorts,
    scratch: Singles,
) -> bool:
    n_lanes, n_queries = queries.numbers.shape[1], len(queries.squares)
    products, least, margins = scratch[0, :n_lanes], scratch[1], scratch[2]
    n_terms = len(every) + len(queries.codes) + queries.texts.shape[0] * queries.texts.shape[1]
    # The extra tenth covers the tolerance for ties, and the shift in `TextQueries.of`.
    gamma = 1.1 * (n_terms + 32) * ROUNDOFF
    all_queries = -1 if n_queries == 64 else (1 << n_queries) - 1
    for q in range(n_queries):
        least[q] = _least_product(queries.squares[q], found.heaps[q, 0] + queries.floor, gamma)
    for i in range(len(rows.squares)):
        if len(kept) and not kept[i]:
            continue
        _multiply(texts, rows, i, queries, every, products)
        half = np.float32(rows.squares[i] * (1 - 2 * gamma) / 2)
        for q in range(n_lanes):
            margins[q] = products[q] - half - least[q]
        is_sane = rows.squares[i] < _HUGE
        mask = lanes_within(margins, np.float32(0), np.float32(np.inf)) if is_sane else -1
        mask &= all_queries
        while mask:
            q = lowest_bit(mask)
            mask &= mask - 1
            if ranges.shape[1] and not _is_in_range(ranks[i], ranges[q]):
                continue
            squares, lower, upper = rows.squares[i] + queries.squares[q], -np.inf, np.inf
            if is_sane and queries.squares[q] < _HUGE:
                value, error = squares - 2.0 * products[q], gamma * squares + queries.floor
                lower, upper = value - error, value + error
            if not _add(found, q, start + i, lower):
                return False
            heap_push(found.heaps[q], upper)
            least[q] = _least_product(queries.squares[q], found.heaps[q, 0] + queries.floor, gamma)
    return True


@inline
def _multiply(
    texts: SparseTexts, rows: ShortPoints, i: int, queries: TextQueries, every: Shorts, out: Singles
) -> None:
    """Write the dot product of row i with each query."""
    for q in range(len(out)):
        out[q] = 0
    add_sparse_products(out, queries.numbers, every, every, rows.numbers[i], np.float32(1))
    for c in range(len(queries.codes)):
        code, size = rows.codes[i, c], rows.code_sizes[i, c]
        for q in range(len(out)):
            out[q] += size * queries.code_sizes[c, q] * np.float32(queries.codes[c, q] == code)
    for t in range(len(queries.texts)):
        own = slice(texts.offsets[t, i], texts.offsets[t, i + 1])
        sparse = texts.buckets[own], texts.picks[own], texts.frequencies[t]
        add_sparse_products(out, queries.texts[t], *sparse, rows.text_sizes[i, t])


@inline
def _least_product(square: float, limit: float, gamma: float) -> float:
    """Return a value that x·q − ‖x‖²/2 reaches if the row's lower bound is within `limit`."""
    return (square * (1 - 2 * gamma) - limit * (1 + gamma)) / 2 if square < _HUGE else -np.inf


@inline
def _is_in_range(ranks: Singles, ranges: Singles) -> bool:
    matches = True
    for c in range(len(ranks)):
        matches &= (ranges[c, 0] <= ranks[c] <= ranges[c, 1]) != (ranges[c, 2] != 0)
    return matches


@inline
def _add(found: TextCandidates, q: int, position: int, lower: float) -> bool:
    """Append a candidate. If they are full, first drop those that have been ruled out since."""
    count = found.size[0]
    if count == len(found.lower):
        count = 0
        for c in range(len(found.lower)):
            found.queries[count], found.positions[count] = found.queries[c], found.positions[c]
            found.lower[count] = found.lower[c]
            count += found.lower[c] <= found.heaps[found.queries[c], 0]
        if count > len(found.lower) // 2:
            return False
    found.queries[count], found.positions[count], found.lower[count] = q, position, lower
    found.size[0] = count + 1
    return True
