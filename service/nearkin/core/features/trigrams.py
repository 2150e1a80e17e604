"""The hashed character trigrams of texts, as sparse rows.

The counts equal those of scikit-learn's `HashingVectorizer` with `analyzer="char_wb"`, which loops
over trigrams in Python and so takes many times as long.
"""

import math
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nearkin.core.arrays import Floats, Ints, Shorts
from nearkin.core.cache import Cache
from nearkin.core.jit import inline, kernel
from nearkin.core.table.segment import Segment

TEXT_WIDTH = 1024

Bytes = NDArray[np.uint8]
_SPACE, _LOW_32 = ord(" "), 0xFFFFFFFF
_TEXTS_AT_ONCE = 4096


class Trigrams(NamedTuple):
    """Row i has the entries from `offsets[i]` up to `offsets[i + 1]`, in ascending order of bucket.

    An entry's term frequency, 1 + ln(count), is `frequencies[picks[entry]]`. `rows_with` counts the
    rows that have each bucket.
    """

    offsets: Ints
    buckets: Shorts
    picks: Shorts
    frequencies: Floats
    rows_with: Ints


def trigrams_of(segment: Segment, name: str, cache: Cache, may_build: bool = True) -> Trigrams:
    """They do not depend on other rows, so an append leaves them valid."""
    cells = segment.block.others[name]

    def count() -> Trigrams:
        n_entries = min(cells.nbytes, TEXT_WIDTH * len(cells))
        with cache.reserve(8 * n_entries, f"Counting the trigrams of {name!r}"):
            return count_trigrams(cells)

    return (cache.get if may_build else cache.get_ready)(segment.block, ("trigrams", name), count)


def count_trigrams(cells: pa.Array) -> Trigrams:
    parts, pick_of = [], {1: 0}
    for start in range(0, len(cells), _TEXTS_AT_ONCE):
        texts = cells.slice(start, _TEXTS_AT_ONCE).to_pylist()
        encoded = [f" {' '.join((text or '').lower().split())} ".encode() for text in texts]
        stops = np.cumsum([len(text) for text in encoded])
        sizes, buckets, counts = _count(np.frombuffer(bytearray().join(encoded), np.uint8), stops)
        picks, repeated = np.zeros(len(counts), np.uint16), np.flatnonzero(counts > 1)
        distinct, which = np.unique(counts[repeated], return_inverse=True)
        own = [pick_of.setdefault(count, len(pick_of)) for count in distinct.tolist()]
        picks[repeated] = np.array(own, np.uint16)[which]
        parts.append((sizes, buckets, picks, np.bincount(buckets, minlength=TEXT_WIDTH)))
    all_sizes, all_buckets, all_picks, rows_with = zip(*parts, strict=True)
    return Trigrams(
        np.cumsum(np.concatenate([[0], *all_sizes])),
        np.concatenate(all_buckets),
        np.concatenate(all_picks),
        np.array([1 + math.log(count) for count in pick_of]),
        sum(rows_with[1:], rows_with[0]),
    )


@kernel
def _count(text: Bytes, stops: Ints) -> tuple[Ints, Shorts, Ints]:
    """Count the trigrams of UTF-8 texts in which one space stands before and after each word."""
    room = min(len(text), TEXT_WIDTH * len(stops))
    sizes, tally = np.zeros(len(stops), np.int64), np.zeros(TEXT_WIDTH, np.int64)
    buckets, counts = np.empty(room, np.uint16), np.empty(room, np.int64)
    start, end = 0, 0
    for i in range(len(stops)):
        # The first bytes of the last three characters.
        first, second, third = -1, -1, start
        for at in range(start + 1, stops[i] + 1):
            if at == stops[i] or text[at] & 0xC0 != 0x80:
                if first >= 0 and text[second] != _SPACE:
                    tally[abs(_murmur3(text, first, at)) % TEXT_WIDTH] += 1
                first, second, third = second, third, at
        for bucket in range(TEXT_WIDTH):
            if tally[bucket]:
                buckets[end], counts[end], tally[bucket] = bucket, tally[bucket], 0
                sizes[i] += 1
                end += 1
        start = stops[i]
    return sizes, buckets[:end].copy(), counts[:end]


@inline
def _rotate(x: int, bits: int) -> int:
    return ((x << bits) | (x >> (32 - bits))) & _LOW_32


@inline
def _murmur3(text: Bytes, start: int, stop: int) -> int:
    """Return the signed 32-bit MurmurHash3 of some bytes, with the seed 0."""
    state = 0
    for at in range(start, stop, 4):
        word = 0
        for j in range(min(4, stop - at)):
            word |= int(text[at + j]) << (8 * j)
        state ^= _rotate(word * 0xCC9E2D51 & _LOW_32, 15) * 0x1B873593 & _LOW_32
        if stop - at >= 4:
            state = (_rotate(state, 13) * 5 + 0xE6546B64) & _LOW_32
    state ^= stop - start
    state = (state ^ (state >> 16)) * 0x85EBCA6B & _LOW_32
    state = (state ^ (state >> 13)) * 0xC2B2AE35 & _LOW_32
    state ^= state >> 16
    return state - (state >> 31 << 32)


@kernel
def text_lengths(trigrams: Trigrams, rows: Ints, idf: Floats) -> Floats:
    """Return the length of each row's TF-IDF vector before it is scaled to 1."""
    lengths = np.empty(len(rows))
    for i in range(len(rows)):
        squares = 0.0
        for e in range(trigrams.offsets[rows[i]], trigrams.offsets[rows[i] + 1]):
            squares += (trigrams.frequencies[trigrams.picks[e]] * idf[trigrams.buckets[e]]) ** 2
        lengths[i] = math.sqrt(squares)
    return lengths


def write_tf_idf(trigrams: Trigrams, rows: Ints, idf: Floats, out: Floats) -> None:
    """Write the unit vectors of `rows` into `out`, which holds zeros and may be a slice."""
    i, buckets, values = _tf_idf(trigrams, rows, idf, text_lengths(trigrams, rows, idf))
    out[i, buckets] = values


@kernel
def _tf_idf(
    trigrams: Trigrams, rows: Ints, idf: Floats, lengths: Floats
) -> tuple[Ints, Ints, Floats]:
    size, end = 0, 0
    for row in rows:
        size += trigrams.offsets[row + 1] - trigrams.offsets[row]
    owners, buckets, values = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size)
    for i in range(len(rows)):
        for e in range(trigrams.offsets[rows[i]], trigrams.offsets[rows[i] + 1]):
            owners[end], buckets[end] = i, trigrams.buckets[e]
            values[end] = trigrams.frequencies[trigrams.picks[e]] * idf[buckets[end]] / lengths[i]
            end += 1
    return owners, buckets, values
