"""The plots of a classifier's scores: ROC, precision-recall and calibration."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from nearkin.charts import curves as charts
from nearkin.charts.style import MAX_SERIES, Spec, figure
from nearkin.core.evaluation.curves import calibrate, partial_auc, trace
from nearkin.core.notices import Notice
from nearkin.errors import InvalidInputError
from nearkin.operations.context import Context
from nearkin.operations.plots.plot import Plot, commonest, messages, source_line, thinned
from nearkin.operations.report import area_intervals, show_interval
from nearkin.operations.scored import ScoredLabels, notices_of, ranking_of
from nearkin.operations.sources import score_classes
from nearkin.schemas.plots import CurvePlotRequest

MAX_POINTS = 4000

_Draw = Callable[[Sequence[charts.Traced], charts.Point | None, Sequence[str]], Spec]


def plot_roc(context: Context, request: CurvePlotRequest) -> Plot:
    """Draw the ROC curve with its area, the chance diagonal and the point of `threshold`."""
    scored = score_classes(context, request, request, "Curves need")
    notes = []
    if request.max_fpr is not None and scored.rule.positive is not None:
        area = partial_auc(ranking_of(context, scored, scored.rule.positive), request.max_fpr)
        notes.append(f"Area up to a false-positive rate of {request.max_fpr:g}: {figure(area)}")
    return _plot(context, request, scored, charts.roc, notes)


def plot_pr(context: Context, request: CurvePlotRequest) -> Plot:
    """Draw precision against recall as steps, with the chance line and the point of `threshold`."""
    scored = score_classes(context, request, request, "Curves need")
    return _plot(context, request, scored, charts.pr, [])


def plot_calibration(context: Context, request: CurvePlotRequest) -> Plot:
    """Draw how often a class is true against its score, in ten bins."""
    scored = score_classes(context, request, request, "Calibration needs")
    if not scored.are_probabilities:
        raise InvalidInputError(
            "`y_score` leaves [0, 1], so it has no calibration; send probabilities."
        )
    labels, left_out = _labels(scored)
    chart = charts.calibration(
        [scored.classes[label] for label in labels],
        [calibrate(ranking_of(context, scored, label)) for label in labels],
        [source_line(scored.spec, len(scored.actual)), *messages(left_out)],
    )
    return Plot(chart, {"spec": scored.spec}, [*scored.notices, *left_out])


def _labels(scored: ScoredLabels) -> tuple[list[int], list[Notice]]:
    if scored.rule.positive is not None:
        return [scored.rule.positive], []
    return commonest(np.bincount(scored.actual, minlength=len(scored.classes)), MAX_SERIES)


def _plot(
    context: Context, request: CurvePlotRequest, scored: ScoredLabels, draw: _Draw, notes: list[str]
) -> Plot:
    labels, left_out = _labels(scored)
    limit, traced, is_thinned = min(request.max_points, MAX_POINTS // len(labels)), [], False
    for label in labels:
        context.work.check()
        ranking = ranking_of(context, scored, label)
        is_thinned |= len(ranking.tp) > limit
        intervals = area_intervals(context, scored, label, request.confidence)
        auc, precision = (show_interval(intervals[n]) for n in ("roc_auc", "average_precision"))
        chance = ranking.n_positive / len(scored.actual)
        curve = trace(ranking, limit)
        traced.append(charts.Traced(scored.classes[label], curve, auc, precision, chance))
    if is_thinned:
        left_out.append(thinned(f"Thinned to {limit:,} points a curve; areas are exact."))
    notes = [*notes, source_line(scored.spec, len(scored.actual)), *messages(left_out)]
    chart = draw(traced, _point(scored), notes)
    return Plot(chart, {"spec": scored.spec}, [*notices_of(scored), *left_out])


def _point(scored: ScoredLabels) -> charts.Point | None:
    rule = scored.rule
    if rule.positive is None or (rule.threshold is None and rule.costs is None):
        return None
    if rule.threshold is None:
        flagged, words = scored.decisions() == rule.positive, "least cost"
    else:
        scores = scored.scores_of(rule.positive)
        flagged = scores > rule.threshold if rule.strict else scores >= rule.threshold
        words = f"score {'>' if rule.strict else '≥'} {rule.threshold:.4g}"
    is_positive = scored.actual == rule.positive

    def share(part: np.ndarray, whole: np.ndarray) -> float:
        return float(part[whole].mean()) if whole.any() else math.nan

    fpr, recall = share(flagged, ~is_positive), share(flagged, is_positive)
    return charts.Point(words, fpr, recall, share(is_positive, flagged))
