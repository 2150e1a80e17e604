"""Routes for stored models."""

from typing import Annotated

import pyarrow as pa
from fastapi import APIRouter, Query, Request, Response

from nearkin.api.handling.computing import compute, is_short
from nearkin.api.handling.writes import run_write, write_json
from nearkin.api.messages.bodies import load_json, parse_json, read_json_body
from nearkin.api.messages.described import (
    described,
    file_content,
    named_content,
)
from nearkin.api.messages.headers import is_json
from nearkin.api.messages.replies import Answer, json_response
from nearkin.api.routes.datasets import (
    FLOWER,
    AtVersion,
    Conditions,
    MinVersion,
    name_in_path,
    or_created,
    versioned,
)
from nearkin.api.routes.scoring import SCORED, choose_reply, render, score_file
from nearkin.api.state.runner import runner_of
from nearkin.operations.context import Context
from nearkin.operations.evaluation.thresholds import threshold_for
from nearkin.operations.models import registry
from nearkin.operations.models.snapshot import take_snapshot
from nearkin.operations.prediction.batch import Scored
from nearkin.operations.prediction.predict import Question, predict_body, predict_request, prepare
from nearkin.schemas import stored_models as schemas
from nearkin.schemas.predict import PredictFields, PredictRequest, PredictResponse

router = APIRouter(tags=["Models"])

ModelName = Annotated[str, name_in_path("flowers")]

_FILE_OPTIONS = set(schemas.ScoredFileQuery.model_fields)
_NO_OPTIONS = schemas.ScoreQuery()
_STORED = named_content(
    schemas.ModelRequest,
    {
        "A plain distance": {"dataset": "iris", "k": 7, "scaling": "standard"},
        "A model that looks after itself": {"dataset": "iris"},
    },
)
_ROWS = named_content(PredictRequest, {"A row": {"rows": [FLOWER]}})
_ROWS |= file_content(f"{','.join(FLOWER)}\n5,3.3,1.5,0.3\n6.4,3,5.5,2\n")


@router.get("/models", response_model=schemas.ModelList)
async def list_models(request: Request) -> Response:
    """List the stored models."""
    return json_response(await runner_of(request).read(registry.list_models))


@router.put(
    "/models/{name}",
    **described(schemas.ModelDescription, _STORED, or_created(schemas.ModelDescription)),
)
async def store_model(
    request: Request, name: ModelName, conditions: Conditions, min_version: MinVersion = None
) -> Response:
    """Store model and decision fields, so that a caller needs only this name and rows.

    The metric `learned` is fitted now, and again when enough rows are new.
    """

    def store(context: Context, fields: schemas.ModelRequest) -> Response:
        if min_version is not None:
            fields = fields.model_copy(update={"min_version": min_version})
        reply, is_new = registry.put_model(context, name, fields, conditions, threshold_for)
        return versioned(reply, 201 if is_new else 200)

    return await write_json(request, schemas.ModelRequest, store, is_long=True)


@router.get("/models/{name}", response_model=schemas.ModelDescription)
async def describe_model(
    request: Request, name: ModelName, min_version: MinVersion = None, version: AtVersion = None
) -> Response:
    """Return a model's fields, and how they resolve on its dataset now."""
    reply = await runner_of(request).read(
        lambda c: registry.describe_model(c, name, min_version, version)
    )
    return versioned(reply)


@router.post("/models/{name}/predict", **described(PredictResponse, _ROWS, SCORED))
async def predict_with_model(
    request: Request, name: ModelName, query: Annotated[schemas.ScoreQuery, Query()]
) -> Response:
    """Predict JSON rows or a file. `Accept` picks JSON, CSV, Parquet or Arrow for the reply."""
    options = {"model": name} | query.model_dump(exclude=_FILE_OPTIONS, exclude_none=True)
    if is_json(request) and query.format is None:
        media_type = choose_reply(request, keep_columns=query.keep_columns, has_file=False)
        body = await read_json_body(request, runner_of(request).settings)

        def from_json(context: Context) -> Answer | Question:
            if media_type is None:
                fields = load_json(context, body)
                return predict_body(
                    context, {"rows": fields} if type(fields) is list else fields, options
                )
            given = parse_json(context, body, PredictRequest, array_as="rows").model_copy(
                update=options
            )
            context, given = take_snapshot(context, given)
            prepared = prepare(context, given)
            reply = predict_request(context, prepared, given)
            ids = pa.array(map(str, given.ids)) if given.ids else None
            return render(prepared, Scored(reply, ids), media_type)

        return await compute(request, from_json, is_short=is_short(body) and media_type is None)

    return await score_file(request, query, lambda: PredictFields.model_validate(options))


@router.delete("/models/{name}", status_code=204)
async def delete_model(request: Request, name: ModelName, conditions: Conditions) -> Response:
    """Delete a model with all its revisions. Its dataset stays."""

    def delete(context: Context) -> Response:
        registry.delete_model(context, name, conditions)
        return Response(status_code=204)

    return await run_write(request, delete, may_be_job=False)


async def _predict_rows(request: Request) -> Response:
    return await predict_with_model(request, request.path_params["name"], _NO_OPTIONS)


SHORTCUTS = {("POST", "/models/{name}/predict"): _predict_rows}
