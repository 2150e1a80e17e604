"""How alike two cells of a column are, and how much that says about their rows.

*Evidence* is the log of how much likelier a pair of cells is for one thing entered twice than for
two rows drawn at random, as in Fellegi and Sunter's record linkage.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearkin.core.arrays import Floats, Hashes, Ints

# The grades of a pair of cells. One is CLOSE if it is the other rounded, or has a small typo.
DIFFERENT, SIMILAR, CLOSE, EQUAL, GAP = range(5)
# How often the cells of true duplicates are taken to have each grade.
_RATES = np.array([0.06, 0.06, 0.12, 0.76, 1])
# The least shares of their letters and pairs that SIMILAR and CLOSE texts have in common, and the
# least parts of the way from what unrelated texts have in common to all.
_SHARES, _ABOVE_USUAL = (0.6, 0.8), np.array([0.3, 0.6])
_LEAST_LETTERS, _MOST_LETTERS, _BITS = 4, 200, 256
_RANDOM_PAIRS, _COPIES_A_ROW = 50_000, 3
# A tiny table cannot show how rare a word is, so this many rows without it are assumed.
_UNSEEN_ROWS = 100


@dataclass(frozen=True, eq=False)
class Likeness:
    """`codes` has each row's index among the column's distinct values, which are sorted.

    A gap has the last index. The other arrays have an entry for each distinct value: the evidence
    of sharing it, a bit for each letter and pair of letters, and its rank when read backwards.
    `numbers` is NaN for a text, and `margins` is how far rounding may have moved a number.
    """

    codes: Ints
    rarity: Floats
    bits: Hashes
    backwards: Ints
    numbers: Floats
    margins: Floats

    @cached_property
    def is_numeric(self) -> bool:
        return bool(self.margins.any())

    def grades(self, a: Ints, b: Ints) -> Ints:
        """Compare the values with the indices `a` to those with the indices `b`."""
        return self._compare(a, b)[0]

    def evidence(self, a: Ints, b: Ints) -> Floats:
        """A near match earns a part of what an exact one on the commoner value would."""
        grades, parts = self._compare(a, b)
        rarity = parts * np.minimum(self.rarity[a], self.rarity[b])
        return np.asarray(np.minimum(rarity, self._most_evidence[grades]) + np.log(_RATES)[grades])

    def _compare(self, a: Ints, b: Ints) -> tuple[Ints, Floats]:
        grades, parts = np.zeros(len(a), np.int64), np.zeros(len(a))
        if self._has_bits:
            shares, (similar, close) = self._shares(a, b), self._least_shares
            parts = np.sqrt((shares - similar).clip(0) / (1 - similar))
            # Numbers that differ in a digit may be a typo, but are more often other numbers.
            grades[shares >= (close if self.is_numeric else similar)] = SIMILAR
            grades[shares >= close] += not self.is_numeric
        if self.is_numeric:
            margins = np.maximum(self.margins[a], self.margins[b])
            is_rounded = abs(self.numbers[a] - self.numbers[b]) <= margins
            grades[is_rounded], parts[is_rounded] = CLOSE, 1
        is_equal = a == b
        grades[is_equal], parts[is_equal] = EQUAL, 1
        grades[np.maximum(a, b) == len(self.rarity) - 1] = GAP
        return grades, parts

    def _shares(self, a: Ints, b: Ints) -> Floats:
        shared = sum(np.bitwise_count(own[a] & own[b]).astype(np.int16) for own in self.bits)
        return np.asarray(2 * shared / (self._n_bits[a] + self._n_bits[b] + 1e-9))

    @cached_property
    def _least_shares(self) -> Floats:
        """Where unrelated values have much in common, similar ones need more."""
        a, b = np.random.default_rng(0).integers(len(self.rarity), size=(2, _RANDOM_PAIRS))
        usual = min(np.quantile(self._shares(a, b) * (a != b), 0.95), _SHARES[1])
        return np.asarray(np.maximum(_SHARES, usual + (1 - usual) * _ABOVE_USUAL))

    @cached_property
    def _has_bits(self) -> bool:
        return bool(self.bits.any())

    @cached_property
    def _n_bits(self) -> Ints:
        return np.asarray(np.bitwise_count(self.bits).sum(axis=0), np.int64)

    @cached_property
    def _most_evidence(self) -> Floats:
        """How rare each grade is between random rows."""
        pairs = np.random.default_rng(0).choice(np.sort(self.codes), (2, _RANDOM_PAIRS))
        counts = np.bincount(self.grades(*pairs), minlength=GAP + 1)
        # Some of those pairs may be duplicates.
        chance = counts / max(counts[:GAP].sum(), 1) - _COPIES_A_ROW / len(self.codes)
        most = -np.log(chance.clip(1e-300))
        most[[DIFFERENT, EQUAL, GAP]] = 0, np.inf, 0
        return np.asarray(most)


def likeness_of(cells: pa.Array) -> Likeness:
    """`cells` are float64 or strings."""
    is_numeric = pa.types.is_floating(cells.type)
    cells = pc.add(cells, 0.0) if is_numeric else _plain(cells)
    values = pc.unique(cells).drop_null().sort()
    codes = pc.index_in(cells, values).fill_null(len(values)).to_numpy().astype(np.int64)
    values = pa.concat_arrays([values, pa.nulls(1, values.type)])
    texts = values.cast(pa.large_string()).fill_null("")
    counts = np.bincount(codes, minlength=len(values))
    rarity = np.log(len(codes) / np.maximum(counts - 1, 1))
    numbers = values.to_numpy(zero_copy_only=False) if is_numeric else np.full(len(values), np.nan)
    if not is_numeric and 2 * len(values) > counts[:-1].sum():
        rarity = np.maximum(rarity, _rarity_of_words(texts, counts))
    backwards = pc.rank(pc.utf8_reverse(texts)).to_numpy().astype(np.int64)
    return Likeness(codes, rarity, _letter_pairs(texts), backwards, numbers, _margins(numbers))


def _plain(texts: pa.Array) -> pa.Array:
    """Drop letter case, accents and punctuation, and sort each text's words."""
    lower = pc.utf8_lower(pc.utf8_normalize(texts, "NFKD"))
    bare = pc.replace_substring_regex(lower, r"[\x{300}-\x{36f}'’]", "")
    spaced = pc.utf8_trim_whitespace(pc.replace_substring_regex(bare, r"[\pP\pZ\s]+", " "))
    lists = pc.utf8_split_whitespace(spaced.fill_null(""))
    words = pa.table({"text": pc.list_parent_indices(lists), "word": lists.flatten()})
    ordered = words.sort_by([("text", "ascending"), ("word", "ascending")])["word"]
    lists = pa.ListArray.from_arrays(lists.offsets, ordered.combine_chunks())
    joined = pc.binary_join(lists, pa.scalar(" ", texts.type))
    return pc.if_else(pc.equal(joined, ""), None, joined)


def _rarity_of_words(texts: pa.Array, counts: Ints) -> Floats:
    """A text of several rare words is rarer than its count can show."""
    lists = pc.utf8_split_whitespace(texts)
    owners = pc.list_parent_indices(lists).to_numpy()
    words = pc.dictionary_encode(lists.flatten()).indices.to_numpy()
    uses = np.maximum(np.bincount(words, counts[owners]) - 1, 1)
    rarity = np.log((counts.sum() + _UNSEEN_ROWS) / uses)
    return np.bincount(owners, rarity[words].clip(0), len(counts)).astype(np.float64)


def _letter_pairs(texts: pa.Array) -> Hashes:
    """Return (4, n_texts) words of bits. A pair has no order, so swapped letters change few."""
    starts = pc.utf8_slice_codeunits(texts, 0, _MOST_LETTERS).to_pylist()
    sizes = np.array([len(text) + 1 for text in starts])
    letters = np.frombuffer(f" {' '.join(starts)} ".encode("utf-32-le"), np.uint32)
    low, high = np.minimum(letters[:-1], letters[1:]), np.maximum(letters[:-1], letters[1:])
    is_set = np.zeros((len(sizes), _BITS), np.bool_)
    owners = np.repeat(np.arange(len(sizes)), sizes)
    for key in low * np.uint32(40_503) + high, letters[1:]:
        mixed = key * np.uint32(0x9E3779B1)
        is_set[owners, ((mixed ^ (mixed >> 15)) * np.uint32(0x85EBCA6B)) >> 24] = True
    is_set[sizes <= _LEAST_LETTERS] = False
    return np.packbits(is_set, axis=1).view(np.uint64).T.copy()


def _margins(numbers: Floats) -> Floats:
    """Return half a unit of each number's last digit. At least two digits are significant."""
    margins = np.zeros(len(numbers))
    with np.errstate(all="ignore"):
        leading = np.floor(np.log10(abs(numbers)))
        for n_digits in range(12, 1, -1):
            unit = 10.0 ** (leading + 1 - n_digits)
            is_round = np.isclose(numbers, unit * np.round(numbers / unit), 1e-14, 0)
            margins[is_round] = 0.5000001 * unit[is_round]
    return margins
