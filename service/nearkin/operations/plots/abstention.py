"""The plot of accuracy or error against the share of rows answered."""

import numpy as np

from nearkin.charts import curves as charts
from nearkin.core.evaluation.regression import error_figures
from nearkin.errors import InvalidInputError
from nearkin.operations.context import Context
from nearkin.operations.evaluation.abstention import trade_offs
from nearkin.operations.evaluation.eval_set import ClassificationSet, RegressionSet
from nearkin.operations.evaluation.inputs import score_all_rows
from nearkin.operations.plots.plot import Plot, padded, tested_line
from nearkin.schemas.plots import CurvePlotRequest


def plot_abstention(context: Context, request: CurvePlotRequest) -> Plot:
    """Draw accuracy or RMSE against the share of rows answered, with the point of `abstain`."""
    tested = score_all_rows(context, request)
    name, title = (
        ("rmse", "RMSE") if isinstance(tested, RegressionSet) else ("accuracy", "Accuracy")
    )
    lines = {
        limit: (curve["answered"].tolist(), curve[name].tolist())
        for limit, curve in trade_offs(tested, request.max_points).items()
        if curve
    }
    if not lines:
        raise InvalidInputError(
            "Abstaining needs distances or probabilities, and this output has neither; name a "
            "`dataset`, or send probabilities in `y_score`."
        )
    point = _point(tested.answered()) if tested.limits else None
    heights = np.concatenate([*(ys for _, ys in lines.values()), point[1:] if point else ()])
    domain = padded(heights[np.isfinite(heights)])
    chart = charts.abstention(lines, point, title, domain, [tested_line(tested)])
    return Plot(chart, {"spec": tested.spec}, tested.warnings)


def _point(answered: ClassificationSet | RegressionSet) -> tuple[float, float]:
    share: float = answered.counts()["answered"]
    if isinstance(answered, RegressionSet):
        return share, error_figures(answered.actual, answered.predicted)["rmse"]
    return share, float(np.mean(answered.decisions() == answered.actual))
