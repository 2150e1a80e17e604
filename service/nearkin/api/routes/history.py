"""Routes for the versions of datasets and the revisions of models."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from nearkin.api.handling.writes import run_write
from nearkin.api.messages.bodies import parse_json, read_json_body
from nearkin.api.messages.replies import json_response
from nearkin.api.routes.datasets import Conditions, Sample, versioned
from nearkin.api.routes.models import ModelName
from nearkin.api.state.runner import runner_of
from nearkin.operations.context import Context
from nearkin.operations.datasets import history
from nearkin.operations.models import registry
from nearkin.schemas.datasets import Description, ForceQuery
from nearkin.schemas.history import (
    DatasetVersions,
    ModelVersions,
    RestoreModelRequest,
    RestoreRequest,
)
from nearkin.schemas.stored_models import ModelDescription

router = APIRouter(tags=["History"])


def _body(schema: type[RestoreRequest]) -> dict[str, Any]:
    content = {"schema": schema.model_json_schema(), "example": {"version": 1}}
    return {"requestBody": {"required": True, "content": {"application/json": content}}}


@router.get("/datasets/{name}/versions", response_model=DatasetVersions)
async def list_dataset_versions(request: Request, name: Sample) -> Response:
    """List the kept versions of a dataset. This needs a key that can write."""
    return json_response(await runner_of(request).read(lambda c: history.list_versions(c, name)))


@router.post(
    "/datasets/{name}/restore", response_model=Description, openapi_extra=_body(RestoreRequest)
)
async def restore_dataset(
    request: Request, name: Sample, query: Annotated[ForceQuery, Query()], conditions: Conditions
) -> Response:
    """Make the content of an earlier version the newest version."""
    runner, preconditions = runner_of(request), replace(conditions, force=query.force)
    body = await read_json_body(request, runner.settings)

    def restore(context: Context) -> Response:
        version = parse_json(context, body, RestoreRequest).version
        return versioned(history.restore_dataset(context, name, version, preconditions))

    return await run_write(request, restore, body, may_be_job=False)


@router.get("/models/{name}/versions", response_model=ModelVersions)
async def list_model_versions(request: Request, name: ModelName) -> Response:
    """List the kept revisions of a model. This needs a key that can write."""
    return json_response(await runner_of(request).read(lambda c: registry.list_revisions(c, name)))


@router.post(
    "/models/{name}/restore",
    response_model=ModelDescription,
    openapi_extra=_body(RestoreModelRequest),
)
async def restore_model(request: Request, name: ModelName, conditions: Conditions) -> Response:
    """Make an earlier revision the newest one, with its learned metric if it has one."""
    runner = runner_of(request)
    body = await read_json_body(request, runner.settings)

    def restore(context: Context) -> Response:
        which = parse_json(context, body, RestoreModelRequest)
        return versioned(registry.restore_model(context, name, which, conditions))

    return await run_write(request, restore, body, may_be_job=False)
