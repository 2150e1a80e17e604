"""The plot of one figure in each segment, with its interval."""

import math

import numpy as np

from nearkin.charts import evaluation as charts
from nearkin.charts.style import figure, plain
from nearkin.errors import InvalidInputError, listing
from nearkin.operations.context import Context
from nearkin.operations.evaluation.evaluate import evaluate
from nearkin.operations.plots.plot import Plot, messages, source_line, thinned
from nearkin.schemas.plots import SegmentsRequest

MAX_SEGMENTS = 30


def plot_segments(context: Context, request: SegmentsRequest) -> Plot:
    """Draw a figure and its interval for each segment of `by`, beside the figure of all rows.

    It shows 30 segments at most.
    """
    if request.by is None:
        raise InvalidInputError("This plot draws segments; send `by`.")
    reply = evaluate(context, request)
    defined = [name for name, value in reply["metrics"].items() if math.isfinite(value)]
    name = request.figure or next((n for n in ("roc_auc", "accuracy") if n in defined), "rmse")
    if name not in defined:
        raise InvalidInputError(f"`{name}` is undefined here; use one of {listing(defined)}.")
    segments = [s for s in reply["segments"] if math.isfinite(s["metrics"].get(name, math.nan))]
    largest = np.argsort([-own["n"] for own in segments], kind="stable")[:MAX_SEGMENTS]
    segments, left_out = [segments[i] for i in sorted(largest)], []
    if n_hidden := len(reply["segments"]) - len(segments):
        left_out.append(thinned(f"{n_hidden} small segments, or ones without it, are not shown."))
    rows = [
        {"segment": i, "x": own["metrics"][name]}
        | dict(zip(("low", "high"), own["intervals"].get(name) or (None, None), strict=True))
        for i, own in enumerate(segments)
    ]
    names = [f"{_label(own['value'])} ({own['n']:,})" for own in segments]
    pooled, tested = reply["metrics"][name], source_line(reply["spec"], reply["n"])
    notes = [f"The dashed line is all rows: {figure(pooled)}", tested, *messages(left_out)]
    chart = charts.segments(names, rows, pooled, name, notes)
    return Plot(chart, {"spec": reply["spec"]}, [*reply["warnings"], *left_out])


def _label(value: object) -> str:
    if isinstance(value, list):
        return " to ".join(map(_label, value))
    return "(missing)" if value is None else plain(f"{value:g}" if type(value) is float else value)
