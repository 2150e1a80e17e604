"""`sample_weight` in `/evaluate`: replacing a report's figures by weighted ones."""

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.evaluation import classification, weighted
from nearkin.core.evaluation.dependence import widened
from nearkin.core.evaluation.rates import critical_z, ratio
from nearkin.core.evaluation.weighted import Figures
from nearkin.operations.context import Context
from nearkin.operations.evaluation.eval_set import ClassificationSet, RegressionSet
from nearkin.operations.evaluation.intervals import RANGES, show_interval
from nearkin.schemas.base import Reply

_BY_CLASS = "class "


def weigh_report(
    context: Context,
    report: Reply,
    eval_set: ClassificationSet | RegressionSet,
    weights: Floats,
    confidence: float,
) -> None:
    """Change `report` in place. Its intervals must already allow for Kish's design effect.

    Each interval moves with its figure, and grows to hold the jackknife's interval too. The first
    holds where a rate is near 0 or 1, and the second where the weights go with the errors.
    """
    figures = _figures(eval_set)
    values, errors = (
        figures(weights),
        weighted.standard_errors(figures, weights, context.work.check),
    )
    z = critical_z(widened(confidence, eval_set.design_effect))

    def replace_figure(
        own: Reply, intervals: Reply, name: str, value: Floats, error: Floats
    ) -> None:
        if intervals.get(name) is not None:
            low, high = np.array(intervals[name]) - own[name]
            ends = value + np.array([np.fmin(low, -z * error), np.fmax(high, z * error)])
            intervals[name] = show_interval(np.clip(ends, *RANGES.get(name, (0, 1))))
        own[name] = float(value)

    for name, value in values.items():
        if not name.startswith(_BY_CLASS):
            replace_figure(report["metrics"], report["intervals"], name, value, errors[name])
            continue
        for entry, *own in zip(report["per_class"], value, errors[name], strict=True):
            replace_figure(entry, entry["intervals"], name.removeprefix(_BY_CLASS), *own)
    if isinstance(eval_set, RegressionSet):
        guesses = eval_set.guesses
        mean = float(np.average(eval_set.actual if guesses is None else guesses, weights=weights))
        guesses = np.full(len(weights), mean) if guesses is None else guesses
        guessed = weighted.error_figures(eval_set.actual, guesses, weights)
        report["baselines"]["mean"] = {"prediction": mean} | {
            n: float(v) for n, v in guessed.items()
        }
    elif (matrix := report["confusion"]["matrix"]) is not None:
        cells = eval_set.actual * len(matrix) + eval_set.decisions()
        shares = np.bincount(cells, weights / weights.sum(), matrix.size)
        report["confusion"]["normalized"] = shares.reshape(matrix.shape)


def _figures(eval_set: ClassificationSet | RegressionSet) -> Figures:
    if isinstance(eval_set, RegressionSet):
        return lambda weights: weighted.error_figures(eval_set.actual, eval_set.predicted, weights)
    actual, predicted, positive = eval_set.actual, eval_set.decisions(), eval_set.rule.positive
    losses, areas = {}, None
    if eval_set.are_probabilities:
        losses["brier"] = classification.brier_losses(eval_set.class_scores(), actual, positive)
        losses["log_loss"] = classification.log_losses(eval_set.class_scores(), actual)
    if eval_set.rule.costs is not None:
        losses["risk"] = eval_set.rule.costs[actual, predicted]
    if positive is not None and eval_set.has_scores:
        areas = weighted.area_figures(eval_set.scores_of(positive), actual == positive)

    def figures(weights: Floats) -> dict[str, Floats]:
        counts = weighted.tally(actual, predicted, len(eval_set.classes), weights)
        found = classification.overall_figures(counts) | (areas(weights) if areas else {})
        if positive is not None:
            found |= classification.binary_figures(counts, positive)
        found |= {_BY_CLASS + n: v for n, v in classification.class_figures(counts).items()}
        return found | {n: ratio(np.sum(weights * v), weights.sum()) for n, v in losses.items()}

    return figures
