"""The plots of a classifier's scores: ROC, precision-recall and calibration."""

import math
from collections.abc import Callable, Sequence
from decimal import ROUND_DOWN, ROUND_HALF_EVEN, ROUND_UP
from decimal import Context as Precision
from functools import partial

import numpy as np

from nearkin.charts import curves as charts
from nearkin.charts.style import MAX_SERIES, Spec, figure
from nearkin.core.arrays import Bools
from nearkin.core.evaluation.curves import calibrate, partial_auc, trace
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError
from nearkin.operations.context import Context
from nearkin.operations.evaluation.eval_set import ClassificationSet, ranking_of, warnings_of
from nearkin.operations.evaluation.inputs import score_classes
from nearkin.operations.evaluation.intervals import area_intervals, show_interval
from nearkin.operations.plots.plot import Plot, commonest, messages, tested_line, thinned
from nearkin.schemas.plots import CurvePlotRequest

MAX_POINTS = 4000

_Draw = Callable[[Sequence[charts.Traced], charts.Point | None, Sequence[str]], Spec]


def plot_roc(context: Context, request: CurvePlotRequest) -> Plot:
    """Draw the ROC curve with its area, the chance diagonal and the point of `threshold`.

    It shows the ten commonest classes and 4,000 points at most, as `/plots/pr` does.
    """
    eval_set = score_classes(context, request, "Curves need")
    notes = []
    if request.max_fpr is not None and eval_set.rule.positive is not None:
        area = partial_auc(ranking_of(context, eval_set, eval_set.rule.positive), request.max_fpr)
        notes.append(f"Area up to a false-positive rate of {request.max_fpr:g}: {figure(area)}")
    return _plot(context, request, eval_set, charts.roc, notes)


def plot_pr(context: Context, request: CurvePlotRequest) -> Plot:
    """Draw precision against recall as steps, with the chance line and the point of `threshold`."""
    eval_set = score_classes(context, request, "Curves need")
    return _plot(context, request, eval_set, charts.pr, [])


def plot_calibration(context: Context, request: CurvePlotRequest) -> Plot:
    """Draw how often a class is true against its score, in ten bins."""
    eval_set = score_classes(context, request, "Calibration needs")
    if not eval_set.are_probabilities:
        raise InvalidInputError(
            "`y_score` leaves [0, 1], so it has no calibration; send probabilities."
        )
    labels, left_out = _labels(eval_set)
    chart = charts.calibration(
        [eval_set.classes[label] for label in labels],
        [calibrate(ranking_of(context, eval_set, label)) for label in labels],
        [tested_line(eval_set), *messages(left_out)],
    )
    return Plot(chart, {"spec": eval_set.spec}, [*eval_set.warnings, *left_out])


def _labels(eval_set: ClassificationSet) -> tuple[list[int], list[ApiWarning]]:
    if eval_set.rule.positive is not None:
        return [eval_set.rule.positive], []
    return commonest(np.bincount(eval_set.actual, minlength=len(eval_set.classes)), MAX_SERIES)


def _plot(
    context: Context,
    request: CurvePlotRequest,
    eval_set: ClassificationSet,
    draw: _Draw,
    notes: list[str],
) -> Plot:
    labels, left_out = _labels(eval_set)
    limit, traced, is_thinned = min(request.max_points, MAX_POINTS // len(labels)), [], False
    for label in labels:
        context.work.check()
        ranking = ranking_of(context, eval_set, label)
        is_thinned |= len(ranking.tp) > limit
        intervals = area_intervals(context, eval_set, label, request.confidence)
        auc, precision = (show_interval(intervals[n]) for n in ("roc_auc", "average_precision"))
        chance = ranking.n_positive / len(eval_set.actual)
        curve = trace(ranking, limit)
        traced.append(charts.Traced(eval_set.classes[label], curve, auc, precision, chance))
    if is_thinned:
        left_out.append(thinned(f"Thinned to {limit:,} points a curve; areas are exact."))
    notes = [*notes, tested_line(eval_set), *messages(left_out)]
    chart = draw(traced, _point(eval_set), notes)
    return Plot(chart, {"spec": eval_set.spec}, [*warnings_of(eval_set), *left_out])


def _shortened(threshold: float, flags: Callable[[float], Bools]) -> str:
    """Return a short form of `threshold` that flags the same rows, as plain rounding may not."""
    flagged = flags(threshold)
    for digits in range(4, 16):
        for rounding in ROUND_HALF_EVEN, ROUND_DOWN, ROUND_UP:
            short = float(Precision(digits, rounding).create_decimal(repr(float(threshold))))
            if np.array_equal(flags(short), flagged):
                return f"{short:.{digits}g}"
    return repr(float(threshold))


def _point(eval_set: ClassificationSet) -> charts.Point | None:
    rule = eval_set.rule
    if rule.positive is None or (rule.threshold is None and rule.costs is None):
        return None
    if rule.threshold is None:
        flagged, words = eval_set.decisions() == rule.positive, "least cost"
    else:
        scores = eval_set.scores_of(rule.positive)
        flags = partial(np.greater if rule.strict else np.greater_equal, scores)
        flagged = flags(rule.threshold)
        words = f"score {'>' if rule.strict else '≥'} {_shortened(rule.threshold, flags)}"
    is_positive = eval_set.actual == rule.positive

    def share(part: np.ndarray, whole: np.ndarray) -> float:
        return float(part[whole].mean()) if whole.any() else math.nan

    fpr, recall = share(flagged, ~is_positive), share(flagged, is_positive)
    return charts.Point(words, fpr, recall, share(is_positive, flagged))
