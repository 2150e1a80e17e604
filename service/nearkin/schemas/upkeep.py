"""A stored model's live performance, its refits and its promotions."""

from typing import Literal

from pydantic import Field

from nearkin.schemas.base import Decision, Name, Request, Response, Warnings
from nearkin.schemas.datasets import Query
from nearkin.schemas.evaluate import Confusion, Interval, Metrics, Reached, ShownLabel
from nearkin.schemas.stored_models import ModelDescription
from nearkin.schemas.tune import ObjectiveName
from nearkin.schemas.validation import Tested, Validation

Period = Literal["second", "minute", "hour", "day", "week", "month", "year"]


_PERIOD = "The length of the `periods`. By default the shortest that gives up to 24."


class PerformanceQuery(Query):
    period: Period | None = Field(None, description=_PERIOD)


class PerformancePlotRequest(Request):
    model: Name = Field(description="The stored model.")
    period: Period | None = Field(None, description=_PERIOD)
    figure: ObjectiveName | None = Field(
        None, description="The figure to draw: `error_rate` or `rmse` by default."
    )


class Figures(Response):
    n: int = Field(description="The number of rows.")
    answered: float | None = Field(description="The share that got a prediction. Only those count.")
    metrics: Metrics = Field(description="The figures. Empty if no row was scored.")
    intervals: dict[str, Interval | None] = Field(description="95% intervals, by figure.")


class LiveCoverage(Reached):
    level: float = Field(
        description="The model's `coverage`, or 0.9 if it is learned and has none."
    )


class LiveFigures(Figures):
    coverage: LiveCoverage | None = Field(description="How its label sets or intervals held.")


class PeriodFigures(LiveFigures):
    start: str = Field(description="When it began, in UTC, by the rows' date or else their writes.")


class Expected(Figures, Tested):
    dataset_version: int = Field(description="The version of the dataset that it was tested on.")


class ColumnDrift(Response):
    column: str = Field(description="A feature.")
    shift: float = Field(description="The share of its cells that would have to move back, to 1.")
    missing: float = Field(description="The share of the recent queries that lack it.")
    expected_missing: float = Field(description="The share of the training rows that lack it.")


class Performance(LiveFigures):
    model: str = Field(description="The stored model.")
    model_version: int = Field(description="Its present revision.")
    dataset_version: int = Field(description="The outcomes up to this version have been tested.")
    status: Literal["too_few", "ok", "degraded"] = Field(
        description="Whether its errors are clearly above those that were `expected`."
    )
    reason: str = Field(description="The status, as a sentence.")
    refit_due: bool = Field(description="Whether it is learning again by itself, or is about to.")
    classes: list[ShownLabel] | None = Field(description="The sorted labels. Null for regression.")
    confusion: Confusion | None = Field(description="Actual against predicted classes.")
    period: Period | None = Field(description="The length of each of the `periods`.")
    periods: list[PeriodFigures] = Field(description="The same figures over time, oldest first.")
    expected: Expected | None = Field(
        description="What validation claimed. Null if the model cannot be validated."
    )
    drift: list[ColumnDrift] = Field(description="The columns that have moved, the farthest first.")
    warnings: Warnings


class PromoteRequest(Request):
    model: Name = Field(description="The stored model that is to go live.")
    validation: Validation | None = Field(
        None,
        description="How to compare the two. By default on the outcomes that both have been tested "
        "on, or with fewer than 30 of those, under `auto`.",
    )


class Decided(ModelDescription):
    decision: Decision = Field(description="What was decided, and on which figures.")
