"""Routes for the versions of datasets and the revisions of models."""

from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from nearkin.api.handling.writes import write_json
from nearkin.api.messages.described import (
    described,
    json_content,
)
from nearkin.api.messages.replies import json_response
from nearkin.api.routes.datasets import Conditions, Forced, Sample, versioned
from nearkin.api.routes.models import ModelName
from nearkin.api.state.runner import runner_of
from nearkin.operations.context import Context
from nearkin.operations.datasets import history
from nearkin.operations.models import registry
from nearkin.schemas.datasets import Description
from nearkin.schemas.history import (
    DatasetVersions,
    ModelVersions,
    RestoreModelRequest,
    RestoreRequest,
)
from nearkin.schemas.stored_models import ModelDescription

router = APIRouter(tags=["History"])


def _restoring(schema: type[RestoreRequest], reply: type[BaseModel]) -> dict[str, Any]:
    return described(reply, json_content(schema, {"version": 1}), may_be_job=False)


@router.get("/datasets/{name}/versions", response_model=DatasetVersions)
async def list_dataset_versions(request: Request, name: Sample) -> Response:
    """List the kept versions of a dataset. This needs a key that can write."""
    return json_response(await runner_of(request).read(lambda c: history.list_versions(c, name)))


@router.post("/datasets/{name}/restore", **_restoring(RestoreRequest, Description))
async def restore_dataset(request: Request, name: Sample, conditions: Forced) -> Response:
    """Make the content of an earlier version the newest version."""

    def restore(context: Context, which: RestoreRequest) -> Response:
        return versioned(history.restore_dataset(context, name, which.version, conditions))

    return await write_json(request, RestoreRequest, restore, may_be_job=False)


@router.get("/models/{name}/versions", response_model=ModelVersions)
async def list_model_versions(request: Request, name: ModelName) -> Response:
    """List the kept revisions of a model. This needs a key that can write."""
    return json_response(await runner_of(request).read(lambda c: registry.list_revisions(c, name)))


@router.post("/models/{name}/restore", **_restoring(RestoreModelRequest, ModelDescription))
async def restore_model(request: Request, name: ModelName, conditions: Conditions) -> Response:
    """Make an earlier revision the newest one, with its learned metric if it has one."""

    def restore(context: Context, which: RestoreModelRequest) -> Response:
        return versioned(registry.restore_model(context, name, which, conditions))

    return await write_json(request, RestoreModelRequest, restore, may_be_job=False)
