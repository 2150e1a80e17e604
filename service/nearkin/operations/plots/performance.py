"""The plot of a stored model's live figure over time, beside what was expected."""

import math

from nearkin.charts import evaluation as charts
from nearkin.charts.style import figure, plain
from nearkin.errors import InvalidInputError, listing
from nearkin.operations.context import Context
from nearkin.operations.plots.plot import Plot, messages, thinned
from nearkin.operations.upkeep.performance import performance
from nearkin.schemas.upkeep import PerformancePlotRequest

MAX_PERIODS = 60


def plot_performance(context: Context, request: PerformancePlotRequest) -> Plot:
    """Draw a stored model's figure on its outcomes in each period, and what validation claimed.

    It shows 60 periods at most.
    """
    reply = performance(context, request.model, request.period)
    name = request.figure or ("error_rate" if reply["classes"] else "rmse")
    defined = [own for own, value in reply["metrics"].items() if math.isfinite(value)]
    if defined and name not in defined:
        raise InvalidInputError(f"`{name}` is undefined here; use one of {listing(defined)}.")
    periods = [own for own in reply["periods"] if math.isfinite(own["metrics"].get(name, math.nan))]
    left_out = [thinned(f"Only the latest {MAX_PERIODS} periods are shown.")] * (
        len(periods) > MAX_PERIODS
    )
    periods = periods[-MAX_PERIODS:]
    rows = [
        {"period": i, "y": own["metrics"][name]}
        | dict(zip(("low", "high"), own["intervals"].get(name) or (None, None), strict=True))
        for i, own in enumerate(periods)
    ]
    expected = reply["expected"] and reply["expected"]["metrics"].get(name)
    notes = [f"{plain(request.model)}, {reply['n']:,} outcomes, status {reply['status']}"]
    notes += (
        []
        if expected is None
        else [f"The dashed line is what validation claimed: {figure(expected)}"]
    )
    names = [own["start"].replace("T", " ") for own in periods]
    chart = charts.over_time(names, rows, expected, name, [*notes, *messages(left_out)])
    return Plot(chart, {"model_version": reply["model_version"]}, left_out)
