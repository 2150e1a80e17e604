"""Routes that answer with a picture."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel

from nearkin.api.handling.computing import compute
from nearkin.api.messages.bodies import parse_json, read_json_body
from nearkin.api.messages.described import (
    described,
    named_content,
)
from nearkin.api.messages.replies import to_json, warnings_header
from nearkin.api.state.runner import runner_of
from nearkin.charts import render
from nearkin.errors import NotFoundError, listing, quote
from nearkin.operations.context import Context
from nearkin.operations.models.snapshot import take_snapshot
from nearkin.operations.plots.abstention import plot_abstention
from nearkin.operations.plots.curves import plot_calibration, plot_pr, plot_roc
from nearkin.operations.plots.evaluation import plot_confusion, plot_predicted, plot_tuning
from nearkin.operations.plots.level_sets import plot_level_sets
from nearkin.operations.plots.performance import plot_performance
from nearkin.operations.plots.plot import Plot
from nearkin.operations.plots.regions import plot_regions
from nearkin.operations.plots.segments import plot_segments
from nearkin.schemas.evaluate import ReportRequest
from nearkin.schemas.plots import (
    CurvePlotRequest,
    LevelSetsRequest,
    PlotFormat,
    PlotQuery,
    RegionsRequest,
    SegmentsRequest,
)
from nearkin.schemas.tune import TuneRequest
from nearkin.schemas.upkeep import PerformancePlotRequest

M = TypeVar("M", bound=BaseModel)

router = APIRouter(tags=["Plots"])

_FORMATS: dict[PlotFormat, tuple[str, Callable[[bytes], bytes]]] = {
    "svg": ("image/svg+xml", render.to_svg),
    "png": ("image/png", render.to_png),
    "vega-lite": ("application/json", bytes),
}
_PICTURE = {"description": "The plot", "content": {kind: {} for kind, _ in _FORMATS.values()}}
_KINDS: list[str] = []


def _add_plot(
    kind: str, draw: Callable[[Context, M], Plot], schema: type[M], examples: Mapping[str, object]
) -> None:
    async def handle(request: Request, query: Annotated[PlotQuery, Query()]) -> Response:
        body = await read_json_body(request, runner_of(request).settings)

        def task(context: Context) -> Response:
            plot = draw(*take_snapshot(context, parse_json(context, body, schema)))
            context.work.check()
            return _respond(plot, query.format)

        return await compute(request, task, is_short=False)

    options = described(None, named_content(schema, examples), {200: _PICTURE})
    options |= {"name": draw.__name__, "description": draw.__doc__, "response_class": Response}
    router.post(f"/plots/{kind}", **options)(handle)
    _KINDS.append(kind)


def _respond(plot: Plot, format: PlotFormat) -> Response:
    media_type, convert = _FORMATS[format]
    metadata = (
        {"usermeta": plot.metadata | {"warnings": plot.warnings}} if format == "vega-lite" else {}
    )
    content = convert(to_json(plot.chart | metadata))
    return Response(content, 200, warnings_header(plot.warnings), media_type)


_SCREENING: dict[str, Any] = {"dataset": "breast_cancer", "k": 15, "positive_label": "malignant"}
_AT_A_THRESHOLD = {"At a threshold": _SCREENING | {"threshold": 0.3}}
_EACH_CLASS = {"Each class against the rest": {"dataset": "iris", "features": ["sepal_width"]}}
_SCORES = {"Another model's scores": {"y_true": [1, 1, 0, 0], "y_score": [0.9, 0.4, 0.6, 0.1]}}

_add_plot("roc", plot_roc, CurvePlotRequest, _AT_A_THRESHOLD | _EACH_CLASS | _SCORES)
_add_plot("pr", plot_pr, CurvePlotRequest, _AT_A_THRESHOLD | _EACH_CLASS)
_add_plot(
    "calibration",
    plot_calibration,
    CurvePlotRequest,
    {"Two classes": {"dataset": "two_gaussians", "k": 45}},
)
_add_plot(
    "abstention",
    plot_abstention,
    CurvePlotRequest,
    {"Refusing the farthest rows": {"dataset": "digits", "abstain": {"farthest": 0.05}}},
)
_add_plot(
    "confusion",
    plot_confusion,
    ReportRequest,
    _AT_A_THRESHOLD | {"Ten classes": {"dataset": "digits"}},
)
_add_plot(
    "predicted",
    plot_predicted,
    ReportRequest,
    {"Regression": {"dataset": "diabetes", "k": 15, "scaling": "standard"}},
)
_add_plot(
    "segments", plot_segments, SegmentsRequest, {"By age": {"dataset": "diabetes", "by": "age"}}
)
_add_plot(
    "performance", plot_performance, PerformancePlotRequest, {"Over time": {"model": "flowers"}}
)
_add_plot("tuning", plot_tuning, TuneRequest, {"The default grid": {"dataset": "breast_cancer"}})
_add_plot(
    "regions",
    plot_regions,
    RegionsRequest,
    {
        "Classes": {"dataset": "iris", "k": 15, "features": ["sepal_length", "sepal_width"]},
        "Regression": {
            "dataset": "diabetes",
            "k": 25,
            "scaling": "standard",
            "features": ["bmi", "s5"],
        },
    },
)
_add_plot(
    "level-sets",
    plot_level_sets,
    LevelSetsRequest,
    {
        "Diamond, circle and square": {
            "metrics": [{"type": "minkowski", "p": p} for p in (0.5, 1, 2, "inf")]
        },
        "The ellipse of a matrix": {"metric": {"type": "mahalanobis", "A": [[2, 1], [1, 1]]}},
    },
)


@router.post("/plots/{kind}", include_in_schema=False)
async def unknown_plot(kind: str) -> Response:
    raise NotFoundError(f"There is no plot {quote(kind)}; use one of {listing(_KINDS)}.")
