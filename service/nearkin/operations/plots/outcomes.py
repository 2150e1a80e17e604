"""The plots of `/evaluate`: the confusion matrix, and predicted against actual numbers."""

import numpy as np

from nearkin.charts import outcomes as charts
from nearkin.charts.style import figure
from nearkin.core.evaluation.regression import error_figures
from nearkin.errors import InvalidInputError
from nearkin.operations.context import Context
from nearkin.operations.evaluation.eval_set import ClassificationSet, RegressionSet
from nearkin.operations.evaluation.inputs import score_source
from nearkin.operations.plots.plot import Plot, commonest, messages, padded, sample, source_line
from nearkin.schemas.evaluate import EvaluateRequest
from nearkin.schemas.plots import MAX_DRAWN_ROWS

MAX_CLASSES = 30


def plot_confusion(context: Context, request: EvaluateRequest) -> Plot:
    """Draw the confusion matrix, with actual classes as rows."""
    eval_set = score_source(context, request, request)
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
        [source_line(eval_set.spec, len(eval_set.actual)), *messages(left_out)],
    )
    return Plot(chart, {"spec": eval_set.spec}, [*eval_set.warnings, *left_out])


def plot_predicted(context: Context, request: EvaluateRequest) -> Plot:
    """Draw each test row's predicted number against its actual one, for regression."""
    eval_set = score_source(context, request, request)
    if not isinstance(eval_set, RegressionSet):
        raise InvalidInputError(
            "This plot needs numbers, but the task is classification; use /plots/confusion."
        )
    errors = error_figures(eval_set.actual, eval_set.predicted)
    shown, left_out = sample(len(eval_set.actual), MAX_DRAWN_ROWS)
    actual, predicted = eval_set.actual[shown], eval_set.predicted[shown]
    notes = [
        f"RMSE {figure(errors['rmse'])}, MAE {figure(errors['mae'])}, R² {figure(errors['r2'])}",
        source_line(eval_set.spec, len(eval_set.actual)),
        *messages(left_out),
    ]
    chart = charts.predicted(actual, predicted, padded(np.append(actual, predicted)), notes)
    return Plot(chart, {"spec": eval_set.spec}, [*eval_set.warnings, *left_out])
