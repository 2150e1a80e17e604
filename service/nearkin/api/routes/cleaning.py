"""Routes that find a dataset's duplicates and outliers, and fill its gaps."""

from contextlib import suppress

import orjson
from fastapi import APIRouter, Request, Response

from nearkin.api.handling.computing import add_computing_route, compute, is_short
from nearkin.api.handling.writes import run_write
from nearkin.api.messages.bodies import parse_json, read_json_body
from nearkin.api.messages.described import described, named_content
from nearkin.api.messages.replies import json_response, warnings_header
from nearkin.api.routes.scoring import SCORED, choose_reply, file_reply
from nearkin.api.state.runner import runner_of
from nearkin.operations.cleaning.completed import check_into, completed_table, store_completed
from nearkin.operations.cleaning.duplicates import duplicates
from nearkin.operations.cleaning.fill import fill
from nearkin.operations.cleaning.outliers import outliers
from nearkin.operations.context import Context
from nearkin.operations.models.versions import open_dataset
from nearkin.schemas import cleaning as schemas

router = APIRouter(tags=["Cleaning"])

add_computing_route(
    router,
    "/duplicates",
    duplicates,
    schemas.DuplicatesRequest,
    schemas.DuplicatesResponse,
    {"Flowers that were measured twice": {"dataset": "iris"}},
)
add_computing_route(
    router,
    "/outliers",
    outliers,
    schemas.OutliersRequest,
    schemas.OutliersResponse,
    {
        "The stored rows": {"dataset": "iris", "limit": 3},
        "A length in millimeters": {"dataset": "iris", "rows": [[51, 3.5, 1.4, 0.2]]},
    },
)

_FLOWER = {"sepal_length": 6.1, "sepal_width": 2.8, "petal_length": 4.9, "petal_width": None}
_GAPS = named_content(
    schemas.FillRequest, {"A row with a gap": {"dataset": "iris", "rows": [_FLOWER]}}
)


@router.post("/fill", name="fill", **described(schemas.FillResponse, _GAPS, SCORED))
async def fill_gaps(request: Request) -> Response:
    """Fill the missing cells of the stored rows, or of sent ones.

    With `Accept` for CSV, Parquet or Arrow, the reply is the completed table.
    """
    media_type = choose_reply(request, keep_columns=False, has_file=False)
    body = await read_json_body(request, runner_of(request).settings)

    def task(context: Context) -> Response:
        asked = parse_json(context, body, schemas.FillRequest)
        check_into(context, asked)
        dataset = open_dataset(context, asked.dataset, asked.dataset_version, asked.min_version)
        reply = (filling := fill(context, dataset, asked)).reply
        table = completed_table(context, dataset.table, filling) if media_type else None
        if asked.into is not None:
            reply["into"] = store_completed(context, dataset, asked.into, filling)
        if media_type is None:
            return json_response(reply)
        headers = {"Nearkin-Dataset-Version": str(dataset.version)}
        return file_reply(table, media_type, headers | warnings_header(reply["warnings"]))

    if _writes(body):
        return await run_write(request, task, body, is_long=True)
    return await compute(request, task, is_short=False)


def _writes(body: bytearray) -> bool:
    """A request that writes has no rows, so it is short enough to parse on the event loop."""
    with suppress(orjson.JSONDecodeError):
        if is_short(body) and isinstance(fields := orjson.loads(body), dict):
            return fields.get("into") is not None
    return False
