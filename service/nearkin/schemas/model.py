"""The fields that define a k-NN model and its decisions."""

from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, model_validator

from nearkin.schemas.base import ColumnNames, Label, Matrix, Name, Request, Response, Version
from nearkin.schemas.metrics import Metric
from nearkin.schemas.where import Where

MAX_K = 100_000

K = Annotated[int, Field(ge=1, le=MAX_K)]
Scaling = Literal["none", "standard", "minmax"]
Weighting = Literal["uniform", "distance", "triangular", "gaussian"]


class ClassWeight(Request):
    label: Label = Field(description="A class of the dataset.")
    weight: float = Field(
        ge=1e-100, le=1e100, description="Multiplies its votes. Other classes keep 1."
    )


ClassWeights = Annotated[
    Annotated[Literal["balanced"], Tag("name")]
    | Annotated[list[ClassWeight], Field(fail_fast=True), Tag("list")],
    Discriminator(lambda value: "list" if isinstance(value, list) else "name"),
]


class ModelFields(Request):
    """Which rows are a query's neighbors, and how they vote."""

    dataset: Name | None = Field(None, description="The dataset of training rows.")
    model: Name | None = Field(
        None, description="A stored model, which supplies the fields that are not sent."
    )
    target: str | None = Field(
        None,
        description="The column to predict: any of numbers or categories, and the dataset's target "
        "by default. Rows where it is empty or a marker do not vote. The dataset's own target "
        "is then a feature only if `features` lists it.",
    )
    task: Literal["classification", "regression"] | None = Field(
        None,
        description="Whether the target holds labels or amounts. By default as the dataset has it, "
        "and another column of numbers holds labels if it has up to 20 whole values.",
    )
    k: K = Field(5, description="How many neighbors vote. Unless sent, `learned` chooses it.")
    metric: Metric | None = Field(
        None,
        description="The distance. It is `learned` by default. It is `euclidean`, or `cosine` with "
        "text, if the request sends `k`, `scaling`, `weighting`, `ties` or a limit on distance, or "
        "the dataset has no target or only bare coordinates.",
    )
    scaling: Scaling = Field(
        "none",
        description="How number columns are rescaled, fitted on the training rows. If no metric "
        "or limit on distance is sent, columns on very unlike scales are standardized.",
    )
    features: Annotated[ColumnNames, Field(min_length=1)] | None = Field(
        None,
        description="The columns to use, in the order that arrays follow. All by default, but "
        "dates only under `learned`.",
    )
    where: Where | None = Field(
        None,
        description="Which stored rows may be neighbors: for each column a value, or an object of "
        '`eq`, `ne`, `lt`, `lte`, `gt`, `gte`, `in` and `not_in`. The operand `{"query": column}` '
        "stands for the query's own cell.",
    )
    row_weights: str | None = Field(
        None,
        description="A column of numbers, 0 or more, that multiply each stored row's vote. It is "
        "not a feature.",
    )
    weighting: Weighting = Field(
        "uniform",
        description="`distance` weighs each vote by 1/d. `triangular` and `gaussian` fall smoothly "
        "towards the k-th distance. Unless sent, `learned` chooses it.",
    )
    class_weights: ClassWeights | None = Field(
        None, description="Multiplies votes: `balanced`, or a weight for some classes."
    )
    min_version: int | None = Field(
        None, ge=0, description="Use at least this version of the dataset."
    )
    dataset_version: Version | None = Field(
        None,
        description="Use exactly this version of the dataset. A stored model then stays on it. "
        "Sending an old one needs a key that can write.",
    )
    model_version: Version | None = Field(
        None, description="Use this revision of `model`. An old one needs a key that can write."
    )
    ties: Literal["share", "first"] = Field(
        "share",
        description="Rows tied at the k-th distance `share` the remaining votes, or the `first` "
        "rows get them.",
    )
    vote_ties: Literal["first", "nearest"] = Field(
        "first",
        description="A tied vote goes to the `first` class, or to the one with the `nearest` row.",
    )


MODEL_FIELDS = tuple(ModelFields.model_fields)


class Costs(Request):
    classes: Annotated[list[Label], Field(fail_fast=True)] = Field(
        description="Every class, in the order of `matrix`."
    )
    matrix: Matrix = Field(description="The cost of each decision, indexed [actual][predicted].")

    @model_validator(mode="after")
    def _is_square(self) -> Self:
        side = len(self.classes)
        if len(self.matrix) != side or any(len(row) != side for row in self.matrix):
            raise ValueError(f"`matrix` must be {side} by {side}, one row and column a class")
        if any(abs(cost) > 1e100 for row in self.matrix for cost in row):
            raise ValueError("a cost is above 1e100 in size; use smaller units")
        return self


class PositiveLabelField(Request):
    positive_label: Label | None = Field(
        None, description="The positive class: 1 or true by default for 0/1, −1/1 and booleans."
    )


class Abstain(Request):
    """A row that is beyond any of these limits gets no prediction."""

    max_distance: float | None = Field(
        None, ge=0, description="Refuse a row whose nearest neighbor is farther than this."
    )
    min_probability: float | None = Field(
        None, ge=0, le=1, description="Refuse a row whose likeliest class has less than this."
    )
    farthest: float | None = Field(
        None,
        gt=0,
        lt=1,
        description="With 0.05, refuse a row that lies farther from its nearest neighbor than 95% "
        "of the training rows lie from theirs.",
    )


class AbstainField(Request):
    abstain: Abstain | None = Field(None, description="When to refuse a row rather than predict.")

    @property
    def limits(self) -> dict[str, float]:
        """The limits that `abstain` sets."""
        sent = vars(self.abstain) if self.abstain else {}
        return {name: limit for name, limit in sent.items() if limit is not None}


class CoverageField(Request):
    coverage: float | None = Field(
        None,
        gt=0,
        lt=1,
        description="Add conformal label sets or intervals that cover this share of true targets.",
    )
    adaptive: bool | None = Field(
        None,
        description="With `coverage`: fit each interval's width to its row, and cover each class "
        "on its own. On by default under the metric `learned`.",
    )


class ScoreFields(AbstainField, PositiveLabelField):
    """The decision fields of the routes that try every threshold."""


class DecisionFields(ScoreFields):
    """How probabilities become a class. By default the most probable one wins."""

    threshold: float | None = Field(
        None, description="Predict the positive class when its score is at least this."
    )
    strict: bool = Field(False, description="Compare with > instead of ≥.")
    costs: Costs | None = Field(
        None, description="Predict the class of least expected cost. Not with `threshold`."
    )


class Spec(Response):
    """The model fields as resolved. A matrix, and over 100 names or weights, are left out."""

    dataset: str = Field(description="The dataset. Empty for a key that may only predict.")
    dataset_version: int = Field(description="The dataset version that this reply comes from.")
    fit_version: int | None = Field(
        None, description="Under `learned`: the dataset version that the metric was learned from."
    )
    model: str | None = Field(None, description="The stored model, if the request named one.")
    model_version: int | None = Field(None, description="The revision of that model.")
    target: str | None = Field(None, description="The column predicted, if the model names it.")
    task: str | None = Field(None, description="The task, if the model names it or its target.")
    k: int = Field(description="How many neighbors voted.")
    metric: str | dict[str, Any] = Field(description="The distance.")
    scaling: Scaling = Field(description="How number columns were rescaled.")
    features: list[str] | None = Field(None, description="The columns used.")
    where: dict[str, Any] | None = Field(None, description="The filter, if there is one.")
    row_weights: str | None = Field(None, description="The column of weights, if there is one.")
    weighting: Weighting = Field(description="How votes were weighed by distance.")
    class_weights: str | list[dict[str, Any]] | None = Field(description="The class weights.")
    ties: str = Field(description="The rule for tied distances.")
    vote_ties: str = Field(description="The rule for tied votes.")


Answered = Annotated[
    float,
    Field(description="The share of the test rows that got a prediction. Only those are scored."),
]
Importance = Annotated[
    dict[str, float] | None,
    Field(
        description="For the metric `learned`: each column's share of the variance of all "
        "effects on the score, largest first."
    ),
]
