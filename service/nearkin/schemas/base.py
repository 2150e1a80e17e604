"""What every request and reply has in common."""

from enum import StrEnum
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainValidator

from nearkin.errors import quote
from nearkin.schemas.codes import ERRORS, WARNINGS

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$"


class Request(BaseModel):
    """Refuses unknown fields, values of another type, NaN and infinity."""

    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False, frozen=True)


class Response(BaseModel):
    """Describes a reply. Operations build replies as plain dicts, which may hold numpy arrays."""


Reply = dict[str, Any]


def _label(value: object) -> str | int | bool:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str | int):
        return value
    raise ValueError(f"a label is a string, an integer or a boolean, but {quote(value)} came")


Label = Annotated[str | int | bool, PlainValidator(_label, json_schema_input_type=str | int | bool)]
Name = Annotated[str, Field(pattern=NAME_PATTERN)]
Version = Annotated[int, Field(ge=1, lt=2**63)]
Numbers = Annotated[list[float], Field(fail_fast=True)]
Matrix = Annotated[list[Numbers], Field(fail_fast=True)]
ColumnNames = Annotated[list[str], Field(fail_fast=True)]
Seed = Annotated[int, Field(ge=0, le=2**32 - 1, description="Seeds the random choices.")]


WarningCode = StrEnum("WarningCode", list(WARNINGS))  # type: ignore[misc]
ErrorCode = StrEnum("ErrorCode", list(ERRORS))  # type: ignore[misc]


class Subjects(Response):
    """What a warning or an error is about. A field that does not apply is left out."""

    columns: list[str] | None = Field(None, description="The columns that it is about.")
    rows: list[int] | None = Field(None, description="The first rows that it applies to.")
    models: list[str] | None = Field(None, description="The stored models that it affects.")
    options: list[str] | None = Field(None, description="The request's fields that it names.")


class WarningEntry(Subjects):
    code: WarningCode = Field(description="A stable name for the kind of warning.")
    message: str = Field(description="What was noticed and what to do about it.")


Warnings = Annotated[list[WarningEntry], Field(description="What may make the result misleading.")]


class FieldError(Response):
    loc: list[str | int] = Field(description="The path to the field.")
    msg: str = Field(description="What is wrong with it.")


class Decision(Response):
    """A refit or a promotion. The figures are null if no test was made."""

    time: str = Field(description="When it was made, in UTC, as in RFC 3339.")
    kind: Literal["refit", "promote"] = Field(description="What was tried.")
    trigger: Literal["rows", "degraded", "request"] = Field(description="What set it off.")
    outcome: Literal["replaced", "kept", "degraded"] = Field(
        description="`degraded` means that the model was kept, and that nothing beat the baseline."
    )
    reason: str = Field(description="The outcome, as a sentence.")
    model_version: int = Field(description="The revision that was challenged.")
    new_version: int | None = Field(description="The revision that replaced it, if one did.")
    dataset_version: int = Field(description="The version of the dataset that was used.")
    n: int = Field(description="The number of test rows.")
    figure: Literal["brier", "rmse"] | None = Field(description="The figure. Lower is better.")
    current: float | None = Field(description="The figure of the revision that was challenged.")
    challenger: float | None = Field(description="That of the new fit, or of the candidate.")
    baseline: float | None = Field(description="That of a constant prediction.")
    p_value: float | None = Field(description="Two-sided, for no difference between the models.")


class Problem(Subjects):
    """An error, in the format of RFC 9457."""

    title: str = Field(description="The name of the HTTP status.")
    status: int = Field(description="The HTTP status.")
    code: ErrorCode = Field(description="A stable name for the kind of error.")
    detail: str = Field(description="What was wrong and how to fix it.")
    errors: list[FieldError] | None = Field(None, description="At most 20 faulty fields.")
    harms: list[str] | None = Field(None, description="What `force=true` would let the write do.")
    decision: Decision | None = Field(None, description="The figures of a refused promotion.")
