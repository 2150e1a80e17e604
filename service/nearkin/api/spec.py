"""The OpenAPI document: FastAPI's own, with this service's errors and working examples."""

from typing import Any

from fastapi import FastAPI

from nearkin.api.problems import MEDIA_TYPE
from nearkin.schemas.base import Problem

_PROBLEM = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
# Query models cannot give a parameter the example that Swagger UI fills in.
_EXAMPLES = {("upload_dataset", "target"): "kind", ("delete_rows", "row"): [149]}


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
    problem = Problem.model_json_schema(ref_template="#/components/schemas/{model}")
    schemas |= problem.pop("$defs") | {"Problem": problem}
    for operation in (o for methods in spec["paths"].values() for o in methods.values()):
        operation["operationId"] = operation["summary"].lower().replace(" ", "_")
        responses = operation["responses"]
        responses.pop("422", None)
        responses.setdefault("4XX", {"description": "The request is at fault", "content": _PROBLEM})
        responses.setdefault("5XX", {"description": "The server cannot now", "content": _PROBLEM})
        for parameter in operation.get("parameters", ()):
            if example := _EXAMPLES.get((operation["operationId"], parameter["name"])):
                parameter["example"] = example
    return spec
