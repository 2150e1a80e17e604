"""Finding the rows that are probably one thing entered twice.

Summing the columns' evidence overrates a pair, since real columns depend on each other. So a pair
must also stand out from its rows' other matches, by more than such matches usually differ.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csgraph

from nearkin.core.arrays import Floats, Ints
from nearkin.core.cleaning.likeness import CLOSE, GAP, Likeness
from nearkin.core.work import Work

# Each row is compared with its `_WINDOW` successors in `_ORDERS` sort orders, and keeps its best
# matches. Those from `_UNRELATED` on are taken to be other things.
_ORDERS, _KEYS, _WINDOW, _KEPT, _UNRELATED = 24, 8, 3, 16, 7
_CHUNK = 2**15
# The evidence that a pair needs beyond the log of the number of rows, which chance alone gives.
_MARGIN = 5.0
# How far a pair must stand out if no cells conflict, if some do, and further for a conflict in a
# column that tells look-alikes apart. Chosen on the cleaning benchmark's development tables.
_AGREEING, _CONFLICTING, _TELLING, _IN_THE_TABLE = 2.5, 7.0, 6.0, 8.0
# Those hold while about this share of the rows has a duplicate.
_FEW = 0.03
# A column is taken to agree in this many pairs of look-alikes beside those that are seen.
_PRIOR_PAIRS = 10
# Rows that conflict in more columns than this, and than this share of them, are two things.
_MOST_CONFLICTS, _CONFLICTING_SHARE = 6, 0.15


class Group(NamedTuple):
    """The ascending `positions` of some rows, and the evidence of the weakest link between them."""

    positions: Ints
    score: float


def find_duplicates(columns: Sequence[Likeness], n_own: int | None, work: Work) -> list[Group]:
    """Return the groups, surest first.

    With `n_own`, a group must have rows both before that position and from it on.
    """
    codes = np.column_stack([column.codes for column in columns])
    _, rows, kinds = np.unique(codes, return_index=True, return_inverse=True, axis=0)
    least, exact = np.log(len(codes)) + _MARGIN, _evidence(columns, rows, rows)
    a, b, evidence = _links(columns, rows, least, work)
    copies = np.flatnonzero((exact[kinds] > least) | np.isin(kinds, [a, b]))
    a, b = np.append(rows[a], copies), np.append(rows[b], rows[kinds[copies]])
    evidence = np.append(evidence, exact[kinds[copies]])
    links = coo_array((np.ones(len(a)), (a, b)), (len(codes),) * 2)
    n_groups, labels = csgraph.connected_components(links, directed=False)
    scores, sizes = np.full(n_groups, np.inf), np.bincount(labels)
    np.minimum.at(scores, labels[a], evidence)
    n_before = np.bincount(labels[:n_own], minlength=n_groups)
    listed = np.flatnonzero(sizes > 1 if n_own is None else (n_before > 0) & (n_before < sizes))
    members, stops = np.argsort(labels, kind="stable"), np.cumsum(sizes)
    groups = [Group(members[stops[g] - sizes[g] : stops[g]], float(scores[g])) for g in listed]
    return sorted(groups, key=lambda group: -group.score)


def _links(
    columns: Sequence[Likeness], rows: Ints, least: float, work: Work
) -> tuple[Ints, Ints, Floats]:
    """Return the pairs of indices into the distinct `rows` that are one thing, and the evidence."""
    found, scores = _best_matches(columns, rows, work)
    usual, scale = _usual_matches(scores)
    a, rank = np.nonzero(scores > least - _MARGIN)
    b, evidence = found[a, rank], scores[a, rank]
    lead = (evidence - np.maximum(usual[a], usual[b])) / scale
    # A thing that was entered very often is its own usual match, but stands out in the table.
    is_alike = (lead > _AGREEING) | (evidence - np.median(usual) > _IN_THE_TABLE * scale)
    a, b, evidence, lead = a[is_alike], b[is_alike], evidence[is_alike], lead[is_alike]
    n_conflicts, n_telling = np.zeros((2, len(a)))
    for column in columns:
        grades = column.grades(column.codes[rows[a]], column.codes[rows[b]])
        n_conflicts += (conflicts := grades < CLOSE)
        # Look-alikes that mostly conflict here are siblings, as a family's members differ in age.
        if 2 * conflicts.sum() > (grades != GAP).sum() + _PRIOR_PAIRS:
            n_telling += conflicts * (CLOSE - grades) / CLOSE
    lead -= _TELLING * n_telling * np.maximum(n_telling, 1)
    lead[n_conflicts > max(_MOST_CONFLICTS, _CONFLICTING_SHARE * len(columns))] = 0
    agrees, ease = n_conflicts == 0, 0.0
    for _ in range(4):  # The more rows have a duplicate, the less a pair needs.
        is_link = (evidence > least - ease) & (agrees | (lead > _CONFLICTING - ease))
        ease = np.log1p(len(np.unique(a[is_link])) / len(rows) / _FEW)
    return a[is_link], b[is_link], evidence[is_link]


def _usual_matches(scores: Floats) -> tuple[Floats, float]:
    """Return each row's best score with another thing, and the scale on which such scores vary."""
    is_full = np.isfinite(scores[:, -1])
    if not is_full.any():
        return np.zeros(len(scores)), 1.0
    # Under an exponential tail, the i-th best score exceeds the next by the scale ÷ i.
    steps = -np.diff(scores[is_full, _UNRELATED:]) * np.arange(_UNRELATED + 1, _KEPT)
    best = scores[:, : _UNRELATED + 1]
    return best.min(axis=1, where=np.isfinite(best), initial=np.inf), max(steps.mean(), 1)


def _evidence(columns: Sequence[Likeness], a: Ints, b: Ints) -> Floats:
    total = np.zeros(len(a))
    for start in range(0, len(a), _CHUNK):
        own = slice(start, start + _CHUNK)
        for column in columns:
            total[own] += column.evidence(column.codes[a[own]], column.codes[b[own]])
    return total


def _beside(columns: Sequence[Likeness], ordered: Ints, step: int) -> Floats:
    return _evidence(columns, ordered[:-step], ordered[step:])


def _best_matches(columns: Sequence[Likeness], rows: Ints, work: Work) -> tuple[Ints, Floats]:
    """Return the indices of the `rows` that are most like each, best first, and their evidence."""
    found, evidence = np.full((len(rows), _KEPT), -1), np.full((len(rows), _KEPT), -np.inf)
    rng, half = np.random.default_rng(0), _ORDERS // 2
    steps = range(1, _WINDOW + 1)
    rarest = sorted(columns, key=lambda column: -column.rarity[column.codes].mean())[:half]
    for turn in range(_ORDERS):
        others = [columns[j] for j in rng.permutation(len(columns))[: _KEYS - 1]]
        keys = [*others, rarest[turn % len(rarest)]]
        # A typo at the start of a text moves it far, but not in the order of the reversed texts.
        order = np.lexsort(
            [key.codes[rows] if turn < half else key.backwards[key.codes[rows]] for key in keys]
        )
        beside = work.part(turn, _ORDERS).map(partial(_beside, columns, rows[order]), steps)
        near = np.full((len(rows), 2 * _WINDOW), -1)
        scores = np.full(near.shape, -np.inf)
        for step, own in zip(steps, beside, strict=True):
            a, b = order[:-step], order[step:]
            near[a, step - 1], near[b, -step] = b, a
            scores[a, step - 1] = scores[b, -step] = own
        scores[(near[:, :, None] == found[:, None, :]).any(axis=2)] = -np.inf
        near, scores = np.hstack([found, near]), np.hstack([evidence, scores])
        best = np.argsort(-scores, axis=1, kind="stable")[:, :_KEPT]
        found, evidence = np.take_along_axis(near, best, 1), np.take_along_axis(scores, best, 1)
    return found, evidence
