"""The ways to choose test rows."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from nearkin.schemas.base import Label, Name, Request, Response, Seed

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


class Auto(Request):
    """Test the model as it will be used: on later rows, on new customers, and never on copies."""

    type: Literal["auto"] = Field(description="The kind of validation.")


class _Together(Request):
    """The rows that stay on one side of every split."""

    group: Group = None
    group_is_feature: bool = Field(False, description="Keep `group` among the default features.")
    copies: bool = Field(False, description="The copies of a row never train each other.")


class LeaveOneOut(_Together):
    """Each row is tested against all others. Encoding and scaling are fitted once, on all rows."""

    type: Literal["leave_one_out"] = Field(description="The kind of validation.")
    refit: bool = Field(
        True,
        description="A learned metric is tested on five folds, and learned anew for each. If this "
        "is false and there is no `group`, it is learned once, and each row is tested with its "
        "out-of-fold score.",
    )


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


class InTime(_Together):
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


# The validations that test a dataset on its own rows.
OwnRows = LeaveOneOut | Holdout | KFold | InTime | SplitColumn
ValidationObject = Annotated[Auto | OwnRows | OtherDataset, Field(discriminator="type")]
Validation = Annotated[
    ValidationObject,
    BeforeValidator(
        lambda value: {"type": value} if isinstance(value, str) else value,
        json_schema_input_type=Literal["auto", "leave_one_out", "holdout", "kfold"]
        | ValidationObject,
    ),
]


class ValidationField(Request):
    validation: Validation = Field(
        Auto(type="auto"), description="Which rows are tested. `auto` by default."
    )


class Tested(Response):
    """How a k-NN model was tested. Another model's output has none of these."""

    validation: dict[str, Any] | None = Field(
        None, description="The validation as resolved, which can be sent back."
    )
    validation_reason: str | None = Field(
        None, description="A sentence that says how the rows were tested, and under `auto` why."
    )
    n_in_training: int | None = Field(
        None, description="The rows of a test dataset that were left out as training rows."
    )
