"""What every request and reply has in common."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PlainValidator

from nearkin.errors import quote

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


class WarningEntry(Response):
    code: str = Field(description="A stable name for the kind of warning.")
    message: str = Field(description="What was noticed and what to do about it.")
    rows: list[int] | None = Field(None, description="The first rows that it applies to.")


Warnings = Annotated[list[WarningEntry], Field(description="What may make the result misleading.")]


class FieldError(Response):
    loc: list[str | int] = Field(description="The path to the field.")
    msg: str = Field(description="What is wrong with it.")


class Problem(Response):
    """An error, in the format of RFC 9457."""

    title: str = Field(description="The name of the HTTP status.")
    status: int = Field(description="The HTTP status.")
    code: str = Field(description="A stable name for the kind of error.")
    detail: str = Field(description="What was wrong and how to fix it.")
    errors: list[FieldError] | None = Field(None, description="At most 20 faulty fields.")
