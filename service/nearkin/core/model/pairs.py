"""Pairs of what a model answered and what then came true, as a numpy structured array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.model.answers import Answers
from nearkin.core.predict.scores import ClassScores
from nearkin.core.table.schema import Label

Pairs = NDArray[Any]


def pair_type(n_classes: int) -> np.dtype[Any]:
    """These fields are stored. A class is an index into a list that is kept beside the pairs."""
    return np.dtype(
        [
            ("number", "<i8"),  # Counts the pairs of one record.
            ("row", "<i8"),  # The row's number, or −1 once it has left the dataset.
            ("version", "<i8"),  # The write that gave it its target.
            ("origin", "<i8"),  # The saved revision that answered, or whose refit did.
            ("time", "<f8"),  # The row's date, or else that of the write, in seconds since 1970.
            ("is_own", "?"),  # False if a promotion brought it from another model's record.
            ("actual", "<f8"),
            ("predicted", "<f8"),  # NaN if the model abstained.
            ("output", "<f8", (max(n_classes, 1),)),  # The vote, which is NaN if nobody voted.
            ("spread", "<f8"),  # What an adaptive interval's width was in proportion to.
            ("level", "<f8"),  # The coverage of its interval or set, or NaN without one.
            ("ends", "<f8", (2,)),
            ("members", "?", (n_classes,)),
        ]
    )


def pairs_of(answers: Answers, level: float | None) -> Pairs:
    """Return pairs that have only the model's side."""
    output, n_rows = answers.votes.output, len(answers.votes.distances)
    pairs = np.zeros(n_rows, pair_type(len(answers.classes)))
    pairs["level"], pairs["spread"], pairs["is_own"] = level or np.nan, np.nan, True
    if isinstance(output, ClassScores):
        pairs["output"], pairs["predicted"] = output.table(), answers.winners
        if answers.coverer and level:
            pairs["members"] = np.concatenate(list(answers.coverer.sets(output, level)))
    else:
        pairs["output"][:, 0] = pairs["predicted"] = output
        pairs["ends"] = np.nan if answers.intervals is None else answers.intervals
        pairs["spread"] = np.nan if answers.spreads is None else answers.spreads
    pairs["output"][~answers.votes.has_votes()] = np.nan
    if answers.refused is not None:
        pairs["predicted"][answers.refused] = np.nan
    return pairs


def relabelled(pairs: Pairs, old: tuple[Label, ...], new: tuple[Label, ...]) -> Pairs:
    """Return pairs whose classes index `new`. Those whose actual class it lacks are dropped."""
    if old == new:
        return pairs
    place = {label: i for i, label in enumerate(new)}
    places = np.array([*(place.get(label, np.nan) for label in old), np.nan])
    kept = np.flatnonzero(~np.isnan(places))
    moved = np.zeros(len(pairs), pair_type(len(new)))
    for name in moved.dtype.names or ():
        if name in ("output", "members"):
            moved[name][:, places[kept].astype(np.int64)] = pairs[name][:, kept]
        elif name in ("actual", "predicted"):
            moved[name] = places[np.nan_to_num(pairs[name], nan=-1).astype(np.int64)]
        else:
            moved[name] = pairs[name]
    return np.compress(~np.isnan(moved["actual"]), moved)


def has_votes(pairs: Pairs) -> Bools:
    return np.asarray(~np.isnan(pairs["output"]).any(axis=1))


def has_classes(pairs: Pairs) -> bool:
    return bool(pairs.dtype["members"].shape[0])


def actual_classes(pairs: Pairs) -> Ints:
    return np.asarray(pairs["actual"], np.int64)


def errors_of(output: Floats, actual: Floats, *, are_classes: bool) -> Floats:
    """Return each row's absolute error, or the root of its Brier score summed over the classes."""
    if not are_classes:
        return np.asarray(np.abs(output[:, 0] - actual))
    truth = np.arange(output.shape[1]) == actual[:, None]
    return np.asarray(np.linalg.norm(output - truth, axis=1))


def pair_errors(pairs: Pairs) -> Floats:
    return errors_of(pairs["output"], pairs["actual"], are_classes=has_classes(pairs))


def covered(pairs: Pairs) -> tuple[Bools, Floats]:
    """Return whether each set or interval held the target, and its size."""
    if has_classes(pairs):
        members = pairs["members"]
        return members[np.arange(len(pairs)), actual_classes(pairs)], members.sum(axis=1) * 1.0
    (low, high), actual = pairs["ends"].T, pairs["actual"]
    return ~((actual < low) | (actual > high)), high - low
