"""Decision rules, which pick one class from the class probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.jit import kernel
from nearkin.core.table.schema import Label
from nearkin.errors import InvalidInputError, listing, quote

VOTE_TOLERANCE = 1e-10

_NO_DISTANCES = np.zeros((0, 0))


@dataclass(frozen=True, eq=False)
class DecisionRule:
    """Picks the least expected cost, else applies `threshold`, else the most probable class.

    `positive` is a class index, and `costs` is indexed [actual, predicted].
    """

    positive: int | None = None
    threshold: float | None = None
    strict: bool = False
    costs: Floats | None = None


def class_index(classes: Sequence[Label], label: Label, field: str) -> int:
    """Return the index of `label`. Types must match, so true, 1 and "1" are different labels."""
    if type(label) is type(classes[0]) and label in classes:
        return classes.index(label)
    raise InvalidInputError(
        f"`{field}` has {quote(label)}, which is not a class; use one of {listing(classes)}."
    )


def positive_index(classes: Sequence[Label], label: Label | None) -> int | None:
    """Return the index of `label`. Without one, 1 or true is positive in 0/1, −1/1 or booleans."""
    if label is not None:
        return class_index(classes, label, "positive_label")
    return 1 if list(classes) in ([0, 1], [-1, 1]) else None


def make_rule(
    classes: Sequence[Label],
    positive_label: Label | None = None,
    threshold: float | None = None,
    strict: bool = False,
    costs: tuple[Sequence[Label], Sequence[Sequence[float]]] | None = None,
) -> DecisionRule:
    """Validate a request's decision fields. `costs` is (class order, cost matrix)."""
    positive = positive_index(classes, positive_label)
    if threshold is not None and costs is not None:
        raise InvalidInputError("Both `threshold` and `costs` came, and each decides; send one.")
    if threshold is not None and positive is None:
        raise InvalidInputError(
            f"`threshold` needs to know the positive class; set `positive_label` to one of "
            f"{listing(classes)}."
        )
    if costs is None:
        return DecisionRule(positive, threshold, strict)
    order = [class_index(classes, label, "costs.classes") for label in costs[0]]
    if sorted(order) != list(range(len(classes))):
        raise InvalidInputError(f"`costs.classes` must list each class once: {listing(classes)}.")
    matrix = np.empty((len(classes), len(classes)))
    matrix[np.ix_(order, order)] = costs[1]
    return DecisionRule(positive, None, strict, matrix)


def decide(rule: DecisionRule, probabilities: Floats, nearest: Floats | None = None) -> Ints:
    """Return a class for each row of `probabilities`, which is (n_rows, n_classes).

    `nearest` has the same shape, and holds the distance to each class's nearest voting neighbor.
    If it is given, a tie goes to the class with the nearest one. Any tie left goes to the first.
    """
    if rule.costs is not None:
        # einsum rather than BLAS, whose rounding depends on the size of the batch.
        expected = np.einsum("ra,ap->rp", probabilities, rule.costs)
        size = np.einsum("ra,ap->rp", probabilities, np.abs(rule.costs))
        return _best(-expected, size, nearest)
    if rule.threshold is None or rule.positive is None:
        return _best(probabilities, probabilities, nearest)
    score = probabilities[:, rule.positive]
    others = probabilities.copy()
    others[:, rule.positive] = -np.inf
    passes = score > rule.threshold if rule.strict else score >= rule.threshold
    return np.where(passes, rule.positive, _best(others, probabilities, nearest))


def _best(scores: Floats, size: Floats, nearest: Floats | None) -> Ints:
    """Return each row's highest-scoring class. The tolerance for ties is relative to `size`."""
    return _first_best(
        _kernel_array(scores),
        _kernel_array(size),
        _NO_DISTANCES if nearest is None else _kernel_array(nearest),
    )


def _kernel_array(array: Floats) -> Floats:
    """Return a writable C-order array, because numba would compile again for any other kind."""
    return array if array.flags.carray else np.array(array, order="C")


@kernel
def _first_best(scores: Floats, size: Floats, nearest: Floats) -> Ints:
    winners = np.empty(len(scores), np.int64)
    for i in range(len(scores)):
        best, closest = 0, np.inf
        for c in range(scores.shape[1]):
            best = c if scores[i, c] > scores[i, best] else best
        floor = scores[i, best] - VOTE_TOLERANCE * abs(size[i, best])
        for c in range(nearest.shape[1]):
            closest = min(closest, nearest[i, c]) if scores[i, c] >= floor else closest
        for c in range(scores.shape[1] - 1, -1, -1):
            is_near = not nearest.size or nearest[i, c] <= closest * (1 + VOTE_TOLERANCE)
            best = c if scores[i, c] >= floor and is_near else best
        winners[i] = best
    return winners
