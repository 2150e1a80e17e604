"""Decision rules, which pick one class from the class probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nearkin.core.arrays import Floats, Ints, Ints32
from nearkin.core.jit import kernel
from nearkin.core.predict.scores import ClassScores
from nearkin.core.table.schema import Label
from nearkin.errors import InvalidInputError, listing, quote

VOTE_TOLERANCE = 1e-10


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


def decide(rule: DecisionRule, scores: ClassScores) -> Ints:
    """Return a class for each row.

    If the scores track `nearest`, a tie goes to the class with the nearest voting neighbor. Any tie
    left goes to the first class.
    """
    if rule.costs is not None:
        return np.concatenate([_least_cost(rule.costs, chunk) for chunk in scores.chunks()])
    if rule.threshold is None or rule.positive is None or scores.n_classes == 1:
        return _best(scores, scores.values)
    score = scores.of(rule.positive)
    passes = score > rule.threshold if rule.strict else score >= rule.threshold
    return np.where(passes, rule.positive, _best(scores, scores.values, rule.positive))


def likeliest(scores: ClassScores, winners: Ints, count: int) -> list[list[tuple[int, float]]]:
    """Return up to `count` (class, probability) pairs for each row, most probable first.

    A class without votes is left out. Among tied classes, the row's winner comes first.
    """
    listed = []
    for start, stop, winner in zip(scores.starts, scores.stops, winners, strict=True):
        labels, values = scores.labels[start:stop], scores.values[start:stop]
        keys = values * (1 + VOTE_TOLERANCE * (labels == winner))
        order = np.argsort(-keys, kind="stable")[:count]
        listed.append(list(zip(labels[order].tolist(), values[order].tolist(), strict=True)))
    return listed


def _least_cost(costs: Floats, scores: ClassScores) -> Ints:
    probabilities = scores.table()
    # einsum rather than BLAS, whose rounding depends on the size of the batch.
    expected = np.einsum("ra,ap->rp", probabilities, costs)
    size = np.einsum("ra,ap->rp", probabilities, np.abs(costs))
    return _best(ClassScores.from_table(-expected, scores.nearest_table()), size.ravel())


def _best(scores: ClassScores, sizes: Floats, barred: int = -1) -> Ints:
    """Return each row's highest-scoring class, other than `barred`.

    The tolerance for ties is relative to `sizes`, which has a number for each entry.
    """
    entries = scores.labels, scores.values, scores.nearest
    return _first_best(scores.starts, scores.stops, *entries, sizes, barred)


@kernel
def _first_best(
    starts: Ints,
    stops: Ints,
    labels: Ints32,
    values: Floats,
    nearest: Floats,
    sizes: Floats,
    barred: int,
) -> Ints:
    winners = np.empty(len(starts), np.int64)
    for i in range(len(starts)):
        best, closest = -1, np.inf
        for e in range(starts[i], stops[i]):
            best = e if labels[e] != barred and (best < 0 or values[e] > values[best]) else best
        if best < 0:  # All the classes that may win tie at 0.
            winners[i] = barred == 0
            continue
        floor = values[best] - VOTE_TOLERANCE * abs(sizes[best])
        for e in range(starts[i], stops[i] if len(nearest) else 0):
            if labels[e] != barred and values[e] >= floor:
                closest = min(closest, nearest[e])
        for e in range(starts[i], stops[i]):
            is_near = not len(nearest) or nearest[e] <= closest * (1 + VOTE_TOLERANCE)
            if labels[e] != barred and values[e] >= floor and is_near:
                best = e
                break
        winners[i] = labels[best]
    return winners
