"""The ways to choose test rows."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from nearkin.schemas.base import Label, Name, Request, Seed

Stratify = Annotated[
    bool | None,
    Field(description="Keep the class proportions. On by default if the classes allow it."),
]
Group = Annotated[
    str | None,
    Field(
        description="Rows with equal values in this column never train each other. It is not a "
        "feature unless `features` lists it."
    ),
]


class LeaveOneOut(Request):
    """Each row is tested against all others. Encoding and scaling are fitted once, on all rows."""

    type: Literal["leave_one_out"] = Field(description="The kind of validation.")
    group: Group = None


class Holdout(Request):
    """A random part is tested, as scikit-learn's `train_test_split` picks it."""

    type: Literal["holdout"] = Field(description="The kind of validation.")
    test_fraction: float = Field(
        0.25, gt=0, lt=1, description="The share of rows to test, or of groups."
    )
    seed: Seed = 0
    stratify: Stratify = None
    group: Group = None


class KFold(Request):
    """Each fold is tested against a model fitted on the others, and the results are pooled."""

    type: Literal["kfold"] = Field(description="The kind of validation.")
    folds: int = Field(5, ge=2, le=1000, description="The number of folds.")
    seed: Seed = 0
    stratify: Stratify = None
    group: Group = None


class InTime(Request):
    """Each later period is tested against the strictly earlier rows, and the results are pooled."""

    type: Literal["time"] = Field(description="The kind of validation.")
    column: str = Field(description="The column of numbers or dates that orders the rows.")
    folds: int = Field(5, ge=1, le=1000, description="The number of periods to test.")
    start: str | int | float | None = Field(
        None, alias="from", description="Test the rows from this time on, in place of `folds`."
    )

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if self.start is not None and "folds" in self.model_fields_set:
            raise ValueError("send either `folds` or `from`")
        return self


class OtherDataset(Request):
    """Another dataset is tested, matched by column name."""

    type: Literal["dataset"] = Field(description="The kind of validation.")
    name: Name = Field(description="The dataset of test rows.")


class SplitColumn(Request):
    """Rows whose `column` equals `test` are tested against the others."""

    type: Literal["column"] = Field(description="The kind of validation.")
    column: str = Field(description="Marks the test rows. A feature only if `features` lists it.")
    test: Label = Field(description="Its value in the test rows.")


ValidationObject = Annotated[
    LeaveOneOut | Holdout | KFold | InTime | OtherDataset | SplitColumn, Field(discriminator="type")
]
Validation = Annotated[
    ValidationObject,
    BeforeValidator(
        lambda value: {"type": value} if isinstance(value, str) else value,
        json_schema_input_type=Literal["leave_one_out", "holdout", "kfold"] | ValidationObject,
    ),
]

LEAVE_ONE_OUT = LeaveOneOut(type="leave_one_out")


class ValidationField(Request):
    validation: Validation = Field(
        LEAVE_ONE_OUT,
        description="Which rows are tested. Leave-one-out by default.",
    )
