"""Reading the predictions or scores that a user sends in place of a k-NN model."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.model.spec import rule_of
from nearkin.core.predict.scores import ClassScores
from nearkin.core.table.schema import Label, Task
from nearkin.core.warnings import ApiWarning, about_rows
from nearkin.errors import InvalidInputError, listing, quote
from nearkin.operations.evaluation.eval_set import ClassificationSet, RegressionSet
from nearkin.operations.models.binding import sent_fields
from nearkin.schemas.model import ScoreFields
from nearkin.schemas.outputs import OutputFields, TruthFields

MAX_INFERRED_CLASSES = 20
MAX_SCORE = 1e300
_SUM_TOLERANCE = 0.02
_KIND_NAMES = {str: "strings", bool: "booleans", int: "numbers"}


def read_outputs(
    truth: TruthFields, sides: Sequence[tuple[OutputFields, ScoreFields]]
) -> list[ClassificationSet] | list[RegressionSet]:
    """Return an `EvalSet` for each model's output. They share one task and one set of classes."""
    y_true = truth.y_true
    if y_true is None:
        raise InvalidInputError("A model's output came without `y_true`; send the true targets.")
    for output, _ in sides:
        _check_shape(output, len(y_true))
    predictions = [output.y_pred for output, _ in sides if output.y_pred is not None]
    if any(_kind(y_pred[0]) is not _kind(y_true[0]) for y_pred in predictions):
        raise InvalidInputError(
            f"`y_true` holds {_KIND_NAMES[_kind(y_true[0])]} and `y_pred` does not; use one type."
        )
    positive_label = sides[0][1].positive_label
    has_scores = len(predictions) < len(sides)
    regresses, warnings = _infer_task(truth, predictions, has_scores, positive_label)
    if regresses:
        for _, decision in sides:
            rule_of(sent_fields(decision), Task("regression"))
        actual = np.array(y_true, np.float64)
        return [
            RegressionSet(
                actual, np.array(y_pred, np.float64), warnings=warnings, limits=side[1].limits
            )
            for y_pred, side in zip(predictions, sides, strict=True)
        ]
    order = _classes(truth.classes, set(chain(y_true, *predictions)), positive_label)
    return [_scored_labels(y_true, order, *side, warnings) for side in sides]


def _kind(value: object) -> type:
    return int if isinstance(value, float) else type(value)


def _check_shape(output: OutputFields, n_rows: int) -> None:
    if (output.y_score is None) == (output.y_pred is None):
        came = "neither" if output.y_score is None else "both"
        raise InvalidInputError(f"`y_true` goes with one of `y_score` and `y_pred`; {came} came.")
    for name, values in (("y_score", output.y_score), ("y_pred", output.y_pred)):
        if values is not None and len(values) != n_rows:
            raise InvalidInputError(
                f"`y_true` has {n_rows} rows and `{name}` has {len(values)}; send one for each row."
            )


def _infer_task(
    truth: TruthFields, predictions: list[list[Any]], has_scores: bool, positive_label: Label | None
) -> tuple[bool, tuple[ApiWarning, ...]]:
    """Return whether the task is regression, with a warning if that was a guess."""
    assert truth.y_true is not None
    are_numbers = _kind(truth.y_true[0]) is int
    if truth.task == "regression":
        if has_scores or truth.classes is not None or not are_numbers:
            raise InvalidInputError(
                "Regression takes numbers in `y_true` and `y_pred`, and no `y_score` or `classes`; "
                "send those, or leave `task` out."
            )
        return True, ()
    if truth.task or has_scores or truth.classes or positive_label is not None or not are_numbers:
        return False, ()
    actual, *others = (np.array(values, np.float64) for values in (truth.y_true, *predictions))
    if any((values != np.floor(values)).any() for values in (actual, *others)):
        return True, ()
    n_values = len(np.unique(actual))
    task = "regression" if n_values > MAX_INFERRED_CLASSES else "classification"
    message = (
        f"`y_true` holds integers with {n_values} distinct values, so the task was taken to be "
        f"{task}; set `task` to choose."
    )
    return task == "regression", (ApiWarning("task_inferred", message),)


def _classes(given: list[Label] | None, seen: set[Any], positive_label: Label | None) -> list[Any]:
    """Return the classes in the order of the columns of `y_score`."""
    kind = _kind(next(iter(seen)))
    if kind is int:
        seen = set(map(_whole, seen))
    if given is None:
        if len(seen) == 1 and type(positive_label) is kind:
            seen.add(_whole(positive_label) if kind is int else positive_label)
            if seen == {1}:  # 1 and true have an obvious other class.
                seen.add(False if kind is bool else 0)
        return sorted(seen)
    if set(map(type, given)) != {kind} or len(set(given)) < len(given):
        raise InvalidInputError(
            f"`classes` is {listing(given)}, but it must list distinct {_KIND_NAMES[kind]}, "
            "like those in `y_true`."
        )
    if unknown := seen.difference(given):
        raise InvalidInputError(
            f"The labels {listing(sorted(unknown))} occur but are not in `classes`; add them."
        )
    return list(map(_whole, given)) if kind is int else given


def _whole(number: Any) -> int:
    if number != int(number) or not -(2**63) <= number < 2**63:
        raise InvalidInputError(
            f"{quote(number)} came as a class, but a label is a string, a boolean or a 64-bit "
            "integer; for numbers send `y_pred` with `task` set to regression."
        )
    return int(number)


def _indices(labels: list[Any], classes: Sequence[Label]) -> Ints:
    index = {label: place for place, label in enumerate(classes)}
    return np.fromiter(map(index.__getitem__, labels), np.int64, len(labels))


def _scored_labels(
    y_true: list[Any],
    order: list[Any],
    output: OutputFields,
    decision: ScoreFields,
    warnings: tuple[ApiWarning, ...],
) -> ClassificationSet:
    classes = tuple(sorted(order))
    rule = rule_of(sent_fields(decision), Task("classification", classes))
    values: Floats | Ints
    if output.y_pred is not None:
        if rule.threshold is not None:
            raise InvalidInputError("`threshold` needs scores, but `y_pred` came; send `y_score`.")
        values, are_probabilities = _indices(output.y_pred, classes), False
    else:
        values = _scores(output.y_score or [], order)
        if values.ndim == 1 and rule.positive is None:
            raise InvalidInputError(
                "`y_score` has one number a row, but for which class is unknown; set "
                f"`positive_label` to one of {listing(classes)}."
            )
        are_probabilities = bool(values.min() >= 0 and values.max() <= 1)
        if are_probabilities and values.ndim == 2:
            warnings += _unnormalized(values)
    actual = _indices(y_true, classes)
    scores = ClassScores.from_table(np.asarray(values, np.float64)) if values.ndim == 2 else values
    return ClassificationSet(
        classes, actual, scores, rule, are_probabilities, warnings=warnings, limits=decision.limits
    )


def _scores(y_score: list[Any], order: list[Any]) -> Floats:
    """Return the scores, with any columns in the order of the sorted classes."""
    if isinstance(y_score[0], list) and set(map(len, y_score)) != {len(order)}:
        place = next(i for i, row in enumerate(y_score) if len(row) != len(order))
        raise InvalidInputError(
            f"Row {place} of `y_score` has {len(y_score[place])} scores, but the classes are "
            f"{listing(order)}; send one for each, and name them in `classes`."
        )
    scores = np.array(y_score, np.float64)
    if max(scores.max(), -scores.min()) > MAX_SCORE:
        raise InvalidInputError(f"`y_score` has a number above {MAX_SCORE:g} in size; rescale it.")
    if scores.ndim == 2:
        return scores.take(sorted(range(len(order)), key=order.__getitem__), axis=1)
    return scores


def _unnormalized(scores: Floats) -> tuple[ApiWarning, ...]:
    rows = np.flatnonzero(np.abs(scores.sum(axis=1) - 1) > _SUM_TOLERANCE)
    message = f"{len(rows)} rows of `y_score` do not sum to 1, yet are read as probabilities."
    return (about_rows("unnormalized_scores", message, rows),) if len(rows) else ()
