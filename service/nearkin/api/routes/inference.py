"""Routes of the Open Inference Protocol (KServe V2), over stored models."""

from typing import Annotated

from fastapi import APIRouter, Path, Request, Response

from nearkin.api.handling.computing import compute, is_short
from nearkin.api.messages.bodies import parse_json, read_body
from nearkin.api.messages.described import (
    BINARY,
    described,
    named_content,
)
from nearkin.api.messages.headers import header, wants_job
from nearkin.api.messages.replies import json_response, to_json
from nearkin.api.routes.datasets import FLOWER, name_in_path
from nearkin.api.state.runner import runner_of
from nearkin.errors import InvalidInputError, quote
from nearkin.operations.context import Context
from nearkin.operations.kserve.infer import LATEST, describe_model, run_inference
from nearkin.schemas import inference as schemas
from nearkin.schemas.base import Reply

router = APIRouter(prefix="/v2", tags=["Open Inference Protocol"])

ModelName = Annotated[str, name_in_path("flowers")]
Version = Annotated[
    str,
    Path(
        description=f"A revision of the model, or `{LATEST}`.",
        openapi_examples={LATEST: {"value": LATEST}},
    ),
]

_JSON_LENGTH = "Inference-Header-Content-Length"
_BINARY = "application/octet-stream"
_REMEDY = "send fewer rows at a time, or raise NEARKIN_MAX_JSON_BYTES"

_EXAMPLES = {
    "One tensor": [{"name": "X", "shape": [1, 4], "datatype": "FP64", "data": [*FLOWER.values()]}],
    "A tensor for each feature": [
        {"name": name, "shape": [1], "datatype": "FP64", "data": [value]}
        for name, value in FLOWER.items()
    ],
}
_BODY = named_content(
    schemas.InferRequest, {title: {"inputs": own} for title, own in _EXAMPLES.items()}
)
_BODY |= {_BINARY: {"schema": BINARY}}
_LENGTH_PARAMETER = {
    "name": _JSON_LENGTH,
    "in": "header",
    "description": "The bytes of JSON at the start of the body, if binary tensors follow it.",
    "schema": {"type": "integer", "minimum": 0},
}
_INFER = described(
    schemas.InferResponse, _BODY, {200: {"content": {_BINARY: {}}}}, parameters=[_LENGTH_PARAMETER]
)


@router.get("", response_model=schemas.ServerMetadata)
async def server_metadata(request: Request) -> Response:
    """Name the server, its release and the protocol's extensions that it serves."""
    extensions = ["binary_tensor_data"]
    return json_response(
        {"name": "nearkin", "version": request.app.version, "extensions": extensions}
    )


@router.get("/health/live", response_model=schemas.ServerLive)
async def server_live() -> Response:
    """Answer 200 while the process is running."""
    return json_response({"live": True})


@router.get("/health/ready", response_model=schemas.ServerReady)
async def server_ready(request: Request) -> Response:
    """Answer 200 once the stored data is loaded and the stored models can answer."""
    runner_of(request).require_ready()
    return json_response({"ready": True})


@router.get("/models/{name}", response_model=schemas.ModelMetadata)
async def model_metadata(request: Request, name: ModelName) -> Response:
    """List a stored model's inputs and outputs."""
    return await model_version_metadata(request, name, LATEST)


@router.get("/models/{name}/ready", response_model=schemas.ModelReady)
async def model_ready(request: Request, name: ModelName) -> Response:
    """Answer 200 if a stored model can predict, and else with the reason."""
    return await model_version_ready(request, name, LATEST)


@router.post("/models/{name}/infer", **_INFER)
async def infer(request: Request, name: ModelName) -> Response:
    """Predict from one tensor of all features, or one for each, as JSON or binary data."""
    return await infer_with_version(request, name, LATEST)


@router.get("/models/{name}/versions/{version}", response_model=schemas.ModelMetadata)
async def model_version_metadata(request: Request, name: ModelName, version: Version) -> Response:
    """List the inputs and outputs of a revision of a stored model."""
    return json_response(await _metadata(request, name, version, lists_versions=True))


@router.get("/models/{name}/versions/{version}/ready", response_model=schemas.ModelReady)
async def model_version_ready(request: Request, name: ModelName, version: Version) -> Response:
    """Answer 200 if this revision of a stored model can predict."""
    runner_of(request).require_ready()
    await _metadata(request, name, version, lists_versions=False)
    return json_response({"name": name, "ready": True})


@router.post("/models/{name}/versions/{version}/infer", **_INFER)
async def infer_with_version(request: Request, name: ModelName, version: Version) -> Response:
    """Predict from tensors, with a revision of a stored model."""
    body = await read_body(request, runner_of(request).settings.max_json_bytes, _REMEDY)
    json_length = header(request, _JSON_LENGTH.lower().encode())
    # A job's outputs are always JSON, so that they can be embedded in the job's status.
    may_be_binary = not wants_job(request)

    def task(context: Context) -> Response:
        end = _json_end(json_length, len(body))
        fields = parse_json(context, body if end == len(body) else body[:end], schemas.InferRequest)
        binary = memoryview(body)[end:]
        return _render(
            *run_inference(context, name, version, fields, binary, may_be_binary=may_be_binary)
        )

    return await compute(request, task, is_short=is_short(body))


async def _metadata(request: Request, name: str, version: str, *, lists_versions: bool) -> Reply:
    return await runner_of(request).read(
        lambda c: describe_model(c, name, version, lists_versions=lists_versions)
    )


def _json_end(declared: str, size: int) -> int:
    if not declared:
        return size
    if not (declared.isdecimal() and len(declared) < 20 and int(declared) <= size):
        raise InvalidInputError(
            f"`{_JSON_LENGTH}` is {quote(declared)} but the body has {size:,} bytes; give the "
            "length of the JSON at its start."
        )
    return int(declared)


def _render(reply: Reply, blobs: list[bytes]) -> Response:
    if warnings := reply.pop("warnings"):
        reply["parameters"]["warnings"] = to_json(warnings).decode()
    if not blobs:
        return json_response(reply)
    start = to_json(reply)
    return Response(b"".join([start, *blobs]), 200, {_JSON_LENGTH: str(len(start))}, _BINARY)
