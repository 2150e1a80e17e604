"""Predicting the rows of a file, and replying with a file."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import orjson
import pyarrow as pa
from fastapi import APIRouter, Query, Request, Response

from nearkin.api.handling.computing import compute
from nearkin.api.handling.files import receive_file
from nearkin.api.messages.described import (
    described,
    file_content,
)
from nearkin.api.messages.headers import choose_media_type
from nearkin.api.messages.replies import Answer, warnings_header
from nearkin.api.routes.datasets import FLOWER
from nearkin.core.features.flags import count_rows
from nearkin.errors import InvalidInputError, quote
from nearkin.formats import MEDIA_TYPES, write_file
from nearkin.operations.context import Context
from nearkin.operations.models.snapshot import take_snapshot
from nearkin.operations.prediction.batch import Scored, as_table, predict_file
from nearkin.operations.prediction.predict import Prepared, prepare
from nearkin.schemas.predict import PredictFields, PredictResponse
from nearkin.schemas.stored_models import PredictFileQuery, ScoredFileQuery

router = APIRouter(tags=["Prediction"])

_FILES: dict[str, Any] = {MEDIA_TYPES[format]: format for format in ("csv", "parquet", "arrow")}
_BODY = file_content(f"{','.join(FLOWER)}\n5,3.3,1.5,0.3\n")

SCORED: dict[int, Any] = {200: {"content": {media_type: {} for media_type in _FILES}}}


@router.post("/predict/file", name="predict_file", **described(PredictResponse, _BODY, SCORED))
async def predict_with_fields(
    request: Request, query: Annotated[PredictFileQuery, Query()]
) -> Response:
    """Predict a file with no stored model. `Accept` picks JSON, CSV, Parquet or Arrow."""
    return await score_file(
        request, query, lambda: PredictFields.model_validate(_loads(query.fields))
    )


def _loads(fields: str) -> dict[str, Any]:
    with suppress(orjson.JSONDecodeError):
        if isinstance(loaded := orjson.loads(fields), dict):
            return loaded
    raise InvalidInputError(
        f'`fields` is {quote(fields)}; send a JSON object, such as {{"dataset": "iris", "k": 7}}.'
    )


async def score_file(
    request: Request, query: ScoredFileQuery, read_fields: Callable[[], PredictFields]
) -> Response:
    """Predict the file in the request's body."""
    media_type = choose_reply(request, keep_columns=query.keep_columns, has_file=True)
    upload = await receive_file(request, query)

    def task(context: Context) -> Answer:
        context, fields = take_snapshot(context, read_fields())
        prepared = prepare(context, fields)
        scored = predict_file(
            context, prepared, upload(), as_json=media_type is None, keep_columns=query.keep_columns
        )
        return render(prepared, scored, media_type)

    return await compute(request, task, is_short=False)


def choose_reply(request: Request, *, keep_columns: bool, has_file: bool) -> str | None:
    """Return the file type that the `Accept` header prefers, or None for JSON."""
    media_type = choose_media_type(request, ["application/json", *_FILES])
    if keep_columns and not (has_file and media_type in _FILES):
        raise InvalidInputError(
            "`keep_columns` copies a file's columns into a file reply; send a file, and an "
            "`Accept` such as text/csv."
        )
    return media_type if media_type in _FILES else None


def render(prepared: Prepared, scored: Scored, media_type: str | None) -> Answer:
    reply, ids, _ = scored
    if media_type is None:
        return reply if ids is None else reply | {"ids": ids.to_pylist()}
    headers = {
        "Nearkin-Dataset-Version": str(reply["spec"]["dataset_version"]),
        **warnings_header(reply["warnings"]),
    }
    if "model_version" in reply["spec"]:
        headers["Nearkin-Model-Version"] = str(reply["spec"]["model_version"])
    if "flags" in reply:
        counts = count_rows(reply["flags"]).items()
        headers["Nearkin-Flagged-Rows"] = ", ".join(f"{flag}={n}" for flag, n in counts)
    return file_reply(as_table(prepared, scored), media_type, headers)


def file_reply(table: pa.Table, media_type: str, headers: dict[str, str]) -> Response:
    return Response(b"".join(write_file([table], _FILES[media_type])), 200, headers, media_type)
