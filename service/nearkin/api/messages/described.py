"""What the OpenAPI document says of the bodies that routes parse themselves, and of jobs.

FastAPI would parse and validate on the event loop, where a large body stalls every request. So no
route has its body as a parameter.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pydantic import BaseModel, Field

from nearkin.schemas.base import Problem

Content = dict[str, Any]

BINARY = {"type": "string", "format": "binary"}
# The bodies that routes refer to by name, which the document must therefore define.
NAMED_BODIES: list[type[BaseModel]] = []


class Job(BaseModel):
    id: str = Field(description="The id to use in /jobs/{id}.")
    state: Literal["queued", "running", "done", "failed", "cancelled"] = Field(
        description="The job's state."
    )
    progress: float = Field(description="The share of the work that is done, from 0 to 1.")
    result: dict[str, Any] | None = Field(
        None,
        description="When done: the reply, if kept. For a file, its `media_type` and `location`.",
    )
    error: Problem | None = Field(None, description="When failed: the error.")


_PREFER = {
    "name": "Prefer",
    "in": "header",
    "description": "`respond-async` runs this as a job, and answers 202 with its `Location`.",
    "schema": {"type": "string"},
}


def json_content(schema: type[BaseModel], example: object) -> Content:
    """Describe a JSON body in place. Its schema must refer to no other."""
    return {"application/json": {"schema": schema.model_json_schema(), "example": example}}


def named_content(schema: type[BaseModel], examples: Mapping[str, object]) -> Content:
    """Describe a JSON body as one of the document's components, with examples by their titles."""
    NAMED_BODIES.append(schema)
    reference = {"$ref": f"#/components/schemas/{schema.__name__}"}
    shown = {title: {"summary": title, "value": value} for title, value in examples.items()}
    return {"application/json": {"schema": reference, "examples": shown}}


def file_content(example: str) -> Content:
    """Describe a file body, with a small CSV file as the example."""
    form = {"type": "object", "properties": {"file": BINARY}, "required": ["file"]}
    return {
        "text/csv": {"schema": {"type": "string"}, "example": example},
        "multipart/form-data": {"schema": form},
        "application/octet-stream": {"schema": BINARY},
    }


def described(
    reply: type[BaseModel] | None,
    body: Content | None = None,
    responses: Mapping[int, Any] | None = None,
    *,
    parameters: Sequence[Mapping[str, Any]] = (),
    may_be_job: bool = True,
) -> dict[str, Any]:
    """Return the keywords for a route's decorator. `responses` are those beside `reply`."""
    extra: dict[str, Any] = {"requestBody": {"required": True, "content": body}} if body else {}
    responses = dict(responses or {})
    if may_be_job:
        extra["parameters"] = [*parameters, _PREFER]
        responses[202] = {"model": Job, "description": "Started as a job"}
    return {"response_model": reply, "responses": responses, "openapi_extra": extra}
