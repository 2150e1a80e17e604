"""The requests of `/plots/{kind}`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from nearkin.schemas.base import Request
from nearkin.schemas.curves import CurvesRequest
from nearkin.schemas.datasets import Query
from nearkin.schemas.evaluate import EvaluateRequest
from nearkin.schemas.metrics import Metric
from nearkin.schemas.model import DecisionFields, ModelFields, Scaling
from nearkin.schemas.tune import ObjectiveName

MAX_DRAWN_ROWS = 2000

PlotFormat = Literal["svg", "png", "vega-lite"]
_Pair = Annotated[
    list[Annotated[float, Field(ge=-1e50, le=1e50)]], Field(min_length=2, max_length=2)
]
_Pairs = Annotated[list[_Pair], Field(min_length=1, max_length=1000, fail_fast=True)]
_Levels = Annotated[
    list[Annotated[float, Field(ge=1e-50, le=1e50)]], Field(min_length=1, max_length=6)
]


class PlotQuery(Query):
    format: PlotFormat = Field("svg", description="An image, or the chart's Vega-Lite spec.")


class CurvePlotRequest(DecisionFields, CurvesRequest):
    """The fields of `/curves`. `threshold` or `costs` marks its point on the ROC or PR curve."""


class SegmentsRequest(EvaluateRequest):
    """The fields of `/evaluate`, with `by`."""

    figure: ObjectiveName | None = Field(
        None, description="The figure to draw: `roc_auc`, or else `accuracy` or `rmse`."
    )


class RegionsRequest(DecisionFields, ModelFields):
    """`features` names the two number columns to fit on and draw: the first two by default."""

    resolution: int = Field(100, ge=2, le=150, description="The cells along each side of the grid.")
    max_rows: int = Field(
        1000, ge=0, le=MAX_DRAWN_ROWS, description="Draw a seeded sample of this many rows at most."
    )


class LevelSetsRequest(Request):
    """The fields of `/distances`, for two columns of numbers, with the rows optional."""

    metric: Metric | None = Field(None, description="The distance: `euclidean` by default.")
    metrics: Annotated[list[Metric], Field(min_length=1, max_length=5)] | None = Field(
        None, description="Several distances to draw together, in place of `metric`."
    )
    scaling: Scaling = Field("none", description="How the columns are rescaled. Needs rows.")
    X: _Pairs | None = Field(None, description="Rows to draw.")
    Z: _Pairs | None = Field(
        None, description="More rows to draw, and to fit the metric on. X by default."
    )
    center: _Pair | None = Field(
        None,
        description="The point to measure from. By default the mean of the fitted rows, "
        "or else (0, 0), or (1, 1) with `cosine`.",
    )
    levels: _Levels | None = Field(
        None, description="The distances to draw. By default some that suit the metric."
    )

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if self.metric is not None and self.metrics is not None:
            raise ValueError("send either `metric` or `metrics`")
        return self
