"""The plots of `/evaluate` and `/tune`: confusion matrix, predicted against actual, score by k."""

import numpy as np

from nearkin.charts import evaluation as charts
from nearkin.charts.style import figure, plain
from nearkin.core.evaluation.objectives import LOWER_IS_BETTER
from nearkin.core.evaluation.regression import error_figures
from nearkin.core.warnings import ApiWarning
from nearkin.errors import InvalidInputError
from nearkin.operations.context import Context
from nearkin.operations.evaluation.eval_set import ClassificationSet, RegressionSet
from nearkin.operations.evaluation.inputs import score_source
from nearkin.operations.evaluation.tune import tune
from nearkin.operations.plots.plot import (
    Plot,
    commonest,
    messages,
    metric_name,
    padded,
    sample,
    tested_line,
    thinned,
)
from nearkin.schemas.base import Reply
from nearkin.schemas.evaluate import ReportRequest
from nearkin.schemas.plots import MAX_DRAWN_ROWS
from nearkin.schemas.tune import TuneRequest

MAX_CLASSES = 30
MAX_METRICS = 5
MAX_FAINT_POINTS = 2000


def plot_confusion(context: Context, request: ReportRequest) -> Plot:
    """Draw the confusion matrix, with actual classes as rows.

    It shows the 30 commonest classes at most.
    """
    eval_set = score_source(context, request)
    if not isinstance(eval_set, ClassificationSet):
        raise InvalidInputError(
            "A confusion matrix needs classes, but the task is regression; use /plots/predicted."
        )
    support = np.bincount(eval_set.actual, minlength=len(eval_set.classes))
    kept, left_out = commonest(support, MAX_CLASSES)
    side = len(kept) + 1  # The last row and column collect the classes that are left out.
    places = np.full(len(support), side - 1)
    places[kept] = range(len(kept))
    pairs = places[eval_set.actual] * side + places[eval_set.decisions()]
    chart = charts.confusion(
        {label: eval_set.classes[label] for label in kept},
        np.bincount(pairs, minlength=side**2).reshape(side, side)[:-1, :-1],
        support[kept],
        [tested_line(eval_set), *messages(left_out)],
    )
    return Plot(chart, {"spec": eval_set.spec}, [*eval_set.warnings, *left_out])


def plot_predicted(context: Context, request: ReportRequest) -> Plot:
    """Draw each test row's predicted number against its actual one, for regression.

    It shows a seeded sample of 2,000 rows at most.
    """
    eval_set = score_source(context, request)
    if not isinstance(eval_set, RegressionSet):
        raise InvalidInputError(
            "This plot needs numbers, but the task is classification; use /plots/confusion."
        )
    errors = error_figures(eval_set.actual, eval_set.predicted)
    shown, left_out = sample(len(eval_set.actual), MAX_DRAWN_ROWS)
    actual, predicted = eval_set.actual[shown], eval_set.predicted[shown]
    notes = [
        f"RMSE {figure(errors['rmse'])}, MAE {figure(errors['mae'])}, R² {figure(errors['r2'])}",
        tested_line(eval_set),
        *messages(left_out),
    ]
    chart = charts.predicted(actual, predicted, padded(np.append(actual, predicted)), notes)
    return Plot(chart, {"spec": eval_set.spec}, [*eval_set.warnings, *left_out])


def plot_tuning(context: Context, request: TuneRequest) -> Plot:
    """Tune, and draw the score against k for each metric, at its best scaling and weighting.

    It shows the five best metrics at most.
    """
    reply = tune(context, request)
    ks, sweeps, left_out = _sweeps(reply, request)
    best, name = (reply["best"]["k"], reply["score"]), reply["objective"]
    notes = [
        f"Best {figure(best[1])} at k = {best[0]}; "
        f"{figure(reply['corrected_score'])} once corrected for picking",
        f"{plain(reply['spec']['dataset'])}, {reply['n']:,} test rows",
    ]
    if any(len(sweep.lines) > 1 for sweep in sweeps):
        notes.append("Faint lines are the other scalings and weightings")
    chart = charts.tuning(ks, sweeps, best, name, [*notes, *messages(left_out)])
    metadata = {field: reply[field] for field in reply if field not in ("results", "warnings")}
    return Plot(chart, metadata, [*reply["warnings"], *left_out])


def _sweeps(
    reply: Reply, request: TuneRequest
) -> tuple[list[int], list[charts.Sweep], list[ApiWarning]]:
    """Group the results by metric, with each metric's best scaling and weighting first.

    The results come ordered by k, metric, scaling and weighting.
    """
    cells = reply["results"]
    # Metrics that differ only in a matrix look alike in the reply, so identify them by position.
    n_ks = len(request.grid.k or {cell["k"] for cell in cells})
    n_metrics = len(request.grid.metric or {str(cell["metric"]) for cell in cells})
    table = np.array(cells).reshape(n_ks, n_metrics, -1)
    ks, firsts = np.unique([cell["k"] for cell in table[:, 0, 0]], return_index=True)
    scores = np.array([cell["score"] for cell in cells]).reshape(table.shape)[firsts]
    losses = scores if reply["objective"] in LOWER_IS_BETTER else -scores
    losses = np.where(np.isnan(losses), np.inf, losses).min(axis=0)
    kept = sorted(np.argsort(losses.min(axis=1), kind="stable")[:MAX_METRICS])
    left_out = []
    if n_metrics > MAX_METRICS:
        left_out.append(thinned(f"Only the best {MAX_METRICS} of {n_metrics:,} metrics are shown."))
    n_lines = table.shape[2]
    if n_lines > 1 and len(kept) * (n_lines - 1) * len(ks) > MAX_FAINT_POINTS:
        left_out.append(thinned("Only each metric's best scaling and weighting is shown."))
        n_lines = 1
    sweeps = []
    for m in kept:
        order = np.argsort(losses[m], kind="stable")[:n_lines]
        cell = table[0, m, order[0]]
        name = (
            f"{metric_name(cell['metric'])}: scaling {cell['scaling']}, {cell['weighting']} votes"
        )
        sweeps.append(charts.Sweep(name, scores[:, m, order].T.tolist()))
    return ks.tolist(), sweeps, left_out
