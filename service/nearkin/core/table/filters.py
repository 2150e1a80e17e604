"""Filters, which select stored rows by conditions on their cells."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Literal, NamedTuple

import numpy as np

from nearkin.core.arrays import Bools, Ints, Singles
from nearkin.core.cache import Cache
from nearkin.core.table.ordering import MISSING_RANK, Ordering, Ranked, ranks_of
from nearkin.core.table.segment import Segment

Operator = Literal["eq", "ne", "lt", "lte", "gt", "gte", "in", "not_in"]
BY_SIZE = ("lt", "lte", "gt", "gte")

_NEGATED = ("ne", "not_in")
NO_RANGES = np.zeros((0, 0, 3), np.float32)


class Condition(NamedTuple):
    """`operand` has the values that the column is compared with, or else one for each query.

    With `lasts`, each value stands for the range up to its entry there, such as a whole day.
    """

    ordering: Ordering
    operator: Operator
    operand: Ranked
    lasts: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class RowFilter:
    """A row matches if it meets every condition. The `varying` ones depend on the query.

    `ne` and `not_in` match exactly the rows that `eq` and `in` do not. A missing cell is neither
    less nor greater than anything. It equals a fixed null, but never a query's missing cell.
    """

    fixed: tuple[Condition, ...]
    varying: tuple[Condition, ...] = ()

    @cached_property
    def key(self) -> bytes:
        """The cache key of the fixed conditions."""
        listed = [
            (*own[:2], [np.asarray(a).tolist() for a in (*own.operand, own.lasts)])
            for own in self.fixed
        ]
        return blake2b(ascii(listed).encode(), digest_size=16).digest()

    def take(self, queries: Ints | slice) -> "RowFilter":
        """Return the filter for some of the queries."""
        varying = (Condition(o, op, Ranked(v, r[queries])) for o, op, (v, r), _ in self.varying)
        return RowFilter(self.fixed, tuple(varying))

    def matches(self, segment: Segment, cache: Cache) -> Bools:
        """Return which rows meet the fixed conditions."""
        kept = np.ones(len(segment), np.bool_)
        for condition in self.fixed:
            values, ranks = ranks_of(segment, condition.ordering, cache)
            spans = _spans(condition, values)
            if (condition.operand.ranks == MISSING_RANK).any():
                spans = np.append(spans, [[MISSING_RANK] * 2], axis=0)
            if len(spans) == 1:
                own = (ranks >= np.float32(spans[0, 0])) & (ranks <= np.float32(spans[0, 1]))
            else:
                is_listed = np.zeros(len(values) + 1, np.bool_)  # The last is for a missing cell.
                for low, high in spans.tolist():
                    is_listed[low : None if low == MISSING_RANK else high + 1] = True
                own = is_listed[ranks.astype(np.int64)]
            kept &= own != (condition.operator in _NEGATED)
        return kept

    def ranks(self, segment: Segment, cache: Cache) -> Singles:
        """Return the (n_rows, n_varying) ranks of the cells that the queries are compared with."""
        ranks = np.empty((len(segment), len(self.varying)), np.float32)
        for c, condition in enumerate(self.varying):
            ranks[:, c] = ranks_of(segment, condition.ordering, cache).ranks
        return ranks

    def ranges(self, segment: Segment, cache: Cache) -> Singles:
        """Return (low, high, is negated) for each query and varying condition.

        A row meets the condition if its rank is from low to high, or if negated, is not.
        """
        if not self.varying:
            return NO_RANGES
        ranges = np.empty((len(self.varying[0].operand.ranks), len(self.varying), 3), np.float32)
        for c, condition in enumerate(self.varying):
            spans = _spans(condition, ranks_of(segment, condition.ordering, cache).values)
            spans = np.append(spans, [[-2, -3]], axis=0)  # An empty range, at MISSING_RANK.
            ranges[:, c, :2] = spans[condition.operand.ranks.astype(np.int64)]
            ranges[:, c, 2] = condition.operator in _NEGATED
        return ranges

    def matches_itself(self, segment: Segment, cache: Cache) -> Bools:
        """Return whether each row matches, where the queries are these same rows."""
        kept = self.matches(segment, cache)
        if self.varying:
            ranks, ranges = self.ranks(segment, cache), self.ranges(segment, cache)
            low, high, is_negated = ranges.transpose(2, 0, 1)
            kept &= (((low <= ranks) & (ranks <= high)) != is_negated).all(axis=1)
        return kept


def _spans(condition: Condition, values: np.ndarray) -> Ints:
    """Return the first and last matching index of `values`, for each distinct operand."""
    operands, operator = condition.operand.values, condition.operator
    lasts = operands if condition.lasts is None else condition.lasts
    below, through = values.searchsorted(operands, "left"), values.searchsorted(lasts, "right")
    spans = np.empty((len(operands), 2), np.int64)
    spans[:, 0] = 0 if operator in ("lt", "lte") else through if operator == "gt" else below
    stops = len(values) if operator in ("gt", "gte") else below if operator == "lt" else through
    spans[:, 1] = stops - 1
    return spans
