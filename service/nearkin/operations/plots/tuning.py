"""The plot of `/tune`."""

import numpy as np

from nearkin.charts import tuning as charts
from nearkin.charts.style import figure, plain
from nearkin.core.evaluation.objectives import LOWER_IS_BETTER
from nearkin.core.warnings import ApiWarning
from nearkin.operations.context import Context
from nearkin.operations.evaluation.tune import tune
from nearkin.operations.plots.plot import Plot, messages, metric_name, thinned
from nearkin.schemas.base import Reply
from nearkin.schemas.tune import TuneRequest

MAX_METRICS = 5
MAX_FAINT_POINTS = 2000


def plot_tuning(context: Context, request: TuneRequest) -> Plot:
    """Tune, and draw the score against k for each metric, at its best scaling and weighting."""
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
    facts = {field: reply[field] for field in reply if field not in ("results", "warnings")}
    return Plot(chart, facts, [*reply["warnings"], *left_out])


def _sweeps(
    reply: Reply, request: TuneRequest
) -> tuple[list[int], list[charts.Sweep], list[ApiWarning]]:
    """Arrange the cells, which run by k, metric, scaling and weighting, with the best first."""
    cells = reply["results"]
    # Metrics that differ only in a matrix look alike in the reply, so they are told by place.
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
