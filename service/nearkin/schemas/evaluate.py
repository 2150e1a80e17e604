"""The request and reply of `/evaluate`."""

from typing import Annotated, Literal

from pydantic import Field

from nearkin.schemas.base import Label, Request, Response, Warnings
from nearkin.schemas.model import Answered, CoverageField, DecisionFields, Importance, Spec
from nearkin.schemas.outputs import Confidence, SourceFields
from nearkin.schemas.validation import Tested

ShownLabel = str | int | bool
Interval = Annotated[list[float], Field(min_length=2, max_length=2)]
SpecIfAny = Annotated[
    Spec | None, Field(description="The k-NN model as resolved; null for another model's output.")
]


_Weight = Annotated[float, Field(ge=0)]


class ConfusionCell(Request):
    actual: Label = Field(description="The rows' class.")
    predicted: Label = Field(description="The class that they were predicted as.")


class ReportRequest(DecisionFields, SourceFields):
    confidence: Confidence = 0.95
    include: Annotated[list[Literal["rows"]], Field(fail_fast=True)] = Field(
        [], description="`rows` adds each test row's actual and predicted value."
    )


class EvaluateRequest(CoverageField, ReportRequest):
    by: str | Annotated[list[str | bool | int | float | None], Field(fail_fast=True)] | None = (
        Field(None, description="Adds `segments`: a column, or with `y_true` a value for each row.")
    )
    bins: int = Field(
        5, ge=1, le=200, description="The quantile bins of `by`, if it has many numbers or dates."
    )
    sample_weight: str | Annotated[list[_Weight], Field(fail_fast=True)] | None = Field(
        None, description="How much each test row counts: a column, or with `y_true` a list."
    )
    cell: ConfusionCell | None = Field(
        None, description="List just the `rows` in this cell of the confusion matrix."
    )

    @property
    def lists_rows(self) -> bool:
        return "rows" in self.include or self.cell is not None


class Confusion(Response):
    rows: Literal["actual"] = Field(description="What a row of `matrix` stands for.")
    columns: Literal["predicted"] = Field(description="What a column of `matrix` stands for.")
    matrix: list[list[int]] | None = Field(
        description="Counts, in the order of `classes`; null if too large for a reply."
    )
    normalized: list[list[float]] | None = Field(description="`matrix` divided by its sum.")
    tp: int | None = Field(description="Positive rows predicted positive.")
    fp: int | None = Field(description="Negative rows predicted positive.")
    tn: int | None = Field(description="Negative rows predicted negative.")
    fn: int | None = Field(description="Positive rows predicted negative.")


class Metrics(Response):
    """The figures that apply to the task. `tpr` and those after it need a positive label."""

    accuracy: float | None = Field(None, description="The share of rows predicted correctly.")
    error_rate: float | None = Field(None, description="The empirical 0-1 risk.")
    balanced_accuracy: float | None = Field(None, description="The mean recall of the classes.")
    mcc: float | None = Field(None, description="Matthews' correlation coefficient.")
    macro_f1: float | None = Field(None, description="The mean F1 of the classes.")
    brier: float | None = Field(
        None, description="The mean of (s − y)² for the positive class, or summed over classes."
    )
    log_loss: float | None = Field(
        None, description="The mean of −ln p for the actual class, with p at least 2.2e-16."
    )
    risk: float | None = Field(None, description="With `costs`: the mean cost of a row.")
    mse: float | None = Field(None, description="Regression: the mean squared error.")
    rmse: float | None = Field(None, description="Regression: the root of `mse`.")
    mae: float | None = Field(None, description="Regression: the mean absolute error.")
    r2: float | None = Field(None, description="Regression: the share of variance explained.")
    tpr: float | None = Field(None, description="tp / (tp + fn).")
    fpr: float | None = Field(None, description="fp / (fp + tn).")
    tnr: float | None = Field(None, description="tn / (fp + tn), or specificity.")
    fnr: float | None = Field(None, description="fn / (tp + fn).")
    recall: float | None = Field(None, description="The same as `tpr`, or sensitivity.")
    precision: float | None = Field(None, description="tp / (tp + fp).")
    npv: float | None = Field(None, description="tn / (tn + fn).")
    f1: float | None = Field(None, description="2tp / (2tp + fp + fn).")
    roc_auc: float | None = Field(None, description="The area under the ROC curve.")
    average_precision: float | None = Field(
        None, description="The step-wise area under the precision-recall curve."
    )


class Baseline(Metrics):
    """The figures of a constant prediction. Those that are undefined for it are null."""

    prediction: str | float | bool = Field(description="The label or number predicted.")


class Baselines(Response):
    majority: Baseline | None = Field(None, description="Predicting the commonest class.")
    always_positive: Baseline | None = Field(None, description="Predicting the positive class.")
    always_negative: Baseline | None = Field(
        None, description="Predicting the commonest of the other classes."
    )
    mean: Baseline | None = Field(None, description="Regression: predicting the mean target.")


class ClassFigures(Response):
    label: ShownLabel = Field(description="The class.")
    support: int = Field(description="The number of rows in this class.")
    predicted: int = Field(description="The number of rows predicted as this class.")
    precision: float | None = Field(description="The correct share of its predictions.")
    recall: float | None = Field(description="The share of its rows that were found.")
    f1: float | None = Field(description="The harmonic mean of precision and recall.")
    intervals: dict[str, Interval | None] = Field(description="For the three figures, by name.")


class ScoredRow(Response):
    row: int = Field(description="The row's number in its dataset, or its place in `y_true`.")
    id: str | float | bool | None = Field(None, description="Its key, if there is an id column.")
    actual: str | float | bool = Field(description="Its target.")
    predicted: str | float | bool | None = Field(
        description="The model's prediction. Null if it abstained."
    )
    probabilities: list[float] | None = Field(description="In the order of `classes`.")


class Report(Tested):
    task: Literal["classification", "regression"] = Field(description="The kind of target.")
    n: int = Field(description="The number of test rows.")
    answered: Answered
    classes: list[ShownLabel] | None = Field(description="The sorted labels.")
    positive_label: ShownLabel | None = Field(description="The positive class, if there is one.")
    threshold: float | None = Field(description="The decision threshold, if one was used.")
    strict: bool = Field(description="Whether scores were compared with > instead of ≥.")
    confusion: Confusion | None = Field(description="Actual against predicted classes.")
    metrics: Metrics = Field(description="The figures. An undefined one is null.")
    intervals: dict[str, Interval | None] = Field(
        description="[low, high] by figure, at the level `confidence`."
    )
    per_class: list[ClassFigures] | None = Field(description="Each class against the rest.")
    baselines: Baselines = Field(description="What a constant prediction gets on the same rows.")
    spec: SpecIfAny
    warnings: Warnings


class Reached(Response):
    reached: float | None = Field(description="The share of targets in their set or interval.")
    mean_size: float | None = Field(description="The mean number of labels, or the mean width.")


class Coverage(Reached):
    level: float = Field(description="The coverage that was asked for.")
    adaptive: bool = Field(description="Whether the sets or intervals were adaptive.")


class SegmentFigures(Response):
    value: str | float | bool | list[str | float] | None = Field(
        description="Its value, a bin's lowest and highest value, or null for missing cells."
    )
    n: int = Field(description="The number of its test rows.")
    answered: Answered
    metrics: Metrics = Field(description="Its figures. Empty if none of its rows was scored.")
    intervals: dict[str, Interval | None] = Field(description="[low, high] by figure.")
    coverage: Reached | None = Field(None, description="With `coverage`: its own figures.")


class Leak(Response):
    column: str = Field(description="It predicts the target almost alone, and the others do not.")
    is_empty: bool = Field(description="Whether it is enough to know if its cell is empty.")
    without: Metrics = Field(description="The figures of the same model without the leaks.")


class EvaluateResponse(Report):
    leaks: list[Leak] = Field([], description="The columns that seem to give the answer away.")
    segments: list[SegmentFigures] | None = Field(None, description="With `by`, sorted by value.")
    coverage: Coverage | None = Field(None, description="With `coverage`: how well it held.")
    importance: Importance = None
    rows: list[ScoredRow] | None = Field(None, description="The test rows, if included.")
