"""The request and reply of `/tune`."""

from typing import Annotated, Any, Literal

from pydantic import Field

from nearkin.schemas.base import Request, Response, Warnings
from nearkin.schemas.metrics import Metric
from nearkin.schemas.model import Answered, DecisionFields, K, ModelFields, Scaling, Spec, Weighting
from nearkin.schemas.validation import Tested, ValidationField

ObjectiveName = Literal[
    "accuracy",
    "error_rate",
    "balanced_accuracy",
    "mcc",
    "macro_f1",
    "brier",
    "log_loss",
    "risk",
    "tpr",
    "fpr",
    "tnr",
    "fnr",
    "recall",
    "precision",
    "npv",
    "f1",
    "roc_auc",
    "average_precision",
    "mse",
    "rmse",
    "mae",
    "r2",
]

_AXIS = Field(min_length=1, max_length=1000, fail_fast=True)


class Grid(Request):
    """The values to try. Each list defaults to the request's own field, if that is given."""

    k: Annotated[list[K], _AXIS] | None = Field(
        None,
        description="The fallback is a range from 1 to 101, or to 321 with `learned`.",
    )
    metric: Annotated[list[Metric], _AXIS] | None = Field(
        None,
        description="The fallback is `euclidean` and `manhattan`, or `cosine` with text. It "
        "includes `learned` where that is the default metric and the grid has no other list.",
    )
    scaling: Annotated[list[Scaling], _AXIS] | None = Field(
        None, description="The fallback is all three, if there is a number column."
    )
    weighting: Annotated[list[Weighting], _AXIS] | None = Field(
        None, description="Or else `uniform` and `distance`, or all four with `learned`."
    )


class TuneRequest(DecisionFields, ValidationField, ModelFields):
    objective: ObjectiveName | None = Field(
        None,
        description="The figure to optimize. By default `rmse`, `risk` with `costs`, or "
        "`accuracy`. If a class has twice the rows of another, it is `roc_auc` with a positive "
        "class, and else `balanced_accuracy`.",
    )
    grid: Grid = Field(Grid(), description="The values to try, in every combination.")


class Cell(Response):
    k: int = Field(description="How many neighbors voted.")
    metric: str | dict[str, Any] = Field(description="The distance.")
    scaling: Scaling = Field(description="How number columns were rescaled.")
    weighting: Weighting = Field(description="How votes were weighed by distance.")
    score: float | None = Field(description="The objective, as `/evaluate` gives it.")
    answered: float | None = Field(
        None, description="The share of rows answered. Present if any cell refuses a row."
    )


class TuneResponse(Tested):
    objective: ObjectiveName = Field(description="The figure that was optimized.")
    n: int = Field(description="The number of test rows.")
    answered: Answered
    best: dict[str, Any] = Field(
        description="The complete model fields of the best combination, with any decision fields "
        "that were sent, ready for `/predict`. The earliest wins a tie."
    )
    score: float = Field(description="The best score. Picking the best makes it optimistic.")
    corrected_score: float | None = Field(description="The score to expect on new rows.")
    results: list[Cell] = Field(description="All results, by k, metric, scaling, then weighting.")
    spec: Spec = Field(description="The best model.")
    warnings: Warnings
