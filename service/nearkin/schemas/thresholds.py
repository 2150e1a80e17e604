"""The request and reply of `/thresholds`."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from nearkin.schemas.base import Request
from nearkin.schemas.evaluate import Report
from nearkin.schemas.model import ScoreFields
from nearkin.schemas.outputs import Confidence, SourceFields


class BestFigure(Request):
    """The highest tpr − fpr (Youden's J), the highest F1, or the least fpr² + fnr²."""

    type: Literal["youden", "f1", "closest_to_corner"] = Field(description="The kind of goal.")


class LeastCost(Request):
    """The lowest total cost of mistakes."""

    type: Literal["cost"] = Field(description="The kind of goal.")
    fp: float = Field(ge=0, le=1e100, description="The cost of a false positive.")
    fn: float = Field(ge=0, le=1e100, description="The cost of a false negative.")

    @model_validator(mode="after")
    def _costs_something(self) -> Self:
        if self.fp == self.fn == 0:
            raise ValueError("`fp` and `fn` are both 0; give at least one mistake a cost")
        return self


class RequiredRate(Request):
    """A required recall, precision or false-positive rate.

    `min_recall` picks the highest threshold that meets it. The others pick the one with most
    recall.
    """

    type: Literal["min_recall", "min_precision", "max_fpr"] = Field(description="The kind of goal.")
    value: float = Field(ge=0, le=1, description="The rate required.")
    confidence: float | None = Field(
        0.95,
        ge=0.5,
        lt=1,
        description="Require the rate on new rows, with this confidence. "
        "With null, the rate need only hold on the test rows.",
    )


class TopShare(Request):
    """The most rows that fit in a share of them. Rows with equal scores stay together."""

    type: Literal["top_share"] = Field(description="The kind of goal.")
    value: float = Field(gt=0, le=1, description="The largest share of the rows to flag.")


GoalObject = Annotated[
    BestFigure | LeastCost | RequiredRate | TopShare, Field(discriminator="type")
]
Goal = Annotated[
    GoalObject,
    BeforeValidator(
        lambda value: {"type": value} if isinstance(value, str) else value,
        json_schema_input_type=Literal["youden", "f1", "closest_to_corner"] | GoalObject,
    ),
]


class ThresholdsRequest(ScoreFields, SourceFields):
    goal: Goal = Field(description="What the threshold is for.")
    confidence: Confidence = 0.95


class ThresholdsResponse(Report):
    """What `/evaluate` gives at the threshold picked."""

    threshold: float = Field(description="The lowest score that is predicted as positive.")
    flagged: float = Field(description="The share of the answered rows predicted as positive.")
    lift: float | None = Field(
        description="The precision divided by the share of positive rows. Null if none is flagged."
    )
    bound: float | None = Field(
        description="With the goal's `confidence`: the bound on its rate that holds for new rows."
    )
