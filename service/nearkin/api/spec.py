"""The OpenAPI document: FastAPI's own, with this service's errors and working examples."""

import json
from collections.abc import Iterator
from typing import Any

from fastapi import FastAPI
from fastapi.encoders import jsonable_encoder
from pydantic.json_schema import models_json_schema

from nearkin.api.access import needs_key
from nearkin.api.messages.described import NAMED_BODIES
from nearkin.api.messages.problems import MEDIA_TYPE
from nearkin.schemas.base import Problem
from nearkin.schemas.codes import ERRORS, WARNINGS
from nearkin.schemas.inference import InferenceError

_PROBLEM = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
_V2_ERROR = {"application/json": {"schema": {"$ref": "#/components/schemas/InferenceError"}}}
_KEY = {
    "type": "http",
    "scheme": "bearer",
    "description": "Needed if the server has keys. A key's scope is `predict`, `read` or `write`, "
    "and patterns may limit the names that it reaches. Anything else gets 403.",
}
_IDEMPOTENCY_KEY = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A new random text for each write. For a day, a retry with the same key gets "
    "the first reply and changes nothing. Another request with that key gets 422.",
    "schema": {"type": "string", "maxLength": 255},
}
_ANY_OBJECT = {"type": "object", "additionalProperties": True}
# Query models cannot give a parameter the example that Swagger UI fills in.
_EXAMPLES = {
    ("upload_dataset", "target"): "kind",
    ("delete_rows", "row"): [149],
    ("predict_file", "fields"): '{"dataset": "iris", "k": 7}',
}


def complete_spec(app: FastAPI) -> None:
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        if app.openapi_schema is None:
            app.openapi_schema = _completed(generate())
        return app.openapi_schema

    app.openapi = openapi  # type: ignore[method-assign]


def _completed(spec: dict[str, Any]) -> dict[str, Any]:
    schemas = spec["components"]["schemas"]
    for name in ("HTTPValidationError", "ValidationError"):
        schemas.pop(name, None)
    # Bodies that routes parse themselves, and so FastAPI does not know.
    unseen = [(model, "validation") for model in (Problem, InferenceError, *NAMED_BODIES)]
    _, more = models_json_schema(unseen, ref_template="#/components/schemas/{model}")  # type: ignore[arg-type]
    schemas |= jsonable_encoder(more["$defs"], exclude_none=True) | schemas
    for name, meanings in (("WarningCode", WARNINGS), ("ErrorCode", ERRORS)):
        schemas[name]["x-enum-descriptions"] = list(meanings.values())
    spec["components"]["securitySchemes"] = {"key": _KEY}
    routes = ((path, *own) for path, item in spec["paths"].items() for own in item.items())
    for path, method, operation in routes:
        if needs_key(path) or path == "/metrics":
            operation["security"] = [{"key": []}, {}]
        operation["operationId"] = operation["summary"].lower().replace(" ", "_")
        responses = operation["responses"]
        responses.pop("422", None)
        error = _V2_ERROR if path.split("/")[1] == "v2" else _PROBLEM
        responses.setdefault("4XX", {"description": "The request is at fault", "content": error})
        responses.setdefault("5XX", {"description": "The server cannot now", "content": error})
        if path.startswith(("/datasets", "/models")) and method != "get" and "/predict" not in path:
            operation["parameters"] = [*operation.get("parameters", ()), _IDEMPOTENCY_KEY]
        for parameter in operation.get("parameters", ()):
            if example := _EXAMPLES.get((operation["operationId"], parameter["name"])):
                parameter["example"] = example
    for part in list(_parts(spec)):
        for field in part.get("properties", {}).values():
            _describe_default(field, field)
        if "in" in part:
            _describe_default(part, part["schema"])
        if "*/*" in part:  # Generators skip a reply that has no media type which they know.
            part.setdefault("application/json", {"schema": _ANY_OBJECT})
        if part.get("type") == "object" and "properties" not in part:
            part.setdefault("additionalProperties", True)  # Or TypeScript allows no key at all.
    return spec


def _parts(part: Any) -> Iterator[dict[str, Any]]:
    """Yield the objects of the document at every depth, but not the data in its examples."""
    if isinstance(part, list):
        for item in part:
            yield from _parts(item)
    elif isinstance(part, dict):
        yield part
        for key, item in part.items():
            if key not in ("default", "example", "examples"):
                yield from _parts(list(item.values()) if key == "properties" else item)


def _describe_default(field: dict[str, Any], schema: dict[str, Any]) -> None:
    """Move a default from the schema to the description.

    Generated clients send a schema's default, or require the field. But a field that is sent
    overrides a stored model's value, and the learned metric's choice.
    """
    default, description = schema.pop("default", None), field.get("description", "")
    if default not in (None, [], {}) and "default" not in description:
        field["description"] = f"{description} Default: `{json.dumps(default)}`.".lstrip()
