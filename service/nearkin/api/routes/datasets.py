"""Routes for datasets and their rows."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from pydantic import BaseModel

from nearkin.api.handling.computing import add_json_route
from nearkin.api.handling.files import file_content, receive_file, receive_rows
from nearkin.api.handling.jobs import AS_JOB
from nearkin.api.handling.writes import run_write
from nearkin.api.messages.bodies import parse_json, read_json_body
from nearkin.api.messages.headers import header, is_json
from nearkin.api.messages.replies import json_response
from nearkin.api.messages.resources import held_by, streamed
from nearkin.api.state.runner import runner_of
from nearkin.formats import MEDIA_TYPES
from nearkin.operations.context import Context, Preconditions, matches_tag
from nearkin.operations.datasets import describe, export, patch, retype, write
from nearkin.operations.datasets.upload import name_columns
from nearkin.operations.models.versions import open_dataset
from nearkin.schemas import datasets as schemas
from nearkin.schemas.base import NAME_PATTERN, Reply

router = APIRouter(tags=["Datasets"])
_APPLE = "grams,colour,kind\n150,red,apple\n"
_FILE_BODY = {"requestBody": {"required": True, "content": file_content(_APPLE)}}


def name_in_path(example: str) -> Any:
    return Path(
        pattern=NAME_PATTERN,
        description="Its name.",
        openapi_examples={example: {"value": example}},
    )


Sample = Annotated[str, name_in_path("iris")]
Scratch = Annotated[str, name_in_path("fruit")]
IfMatch = Annotated[
    str | None, Header(description="Write only if this is the current version, its `ETag`.")
]
IfNoneMatch = Annotated[
    str | None, Header(description="`*` writes only if the name is free. Otherwise it gets 412.")
]


async def _conditions(
    request: Request, if_match: IfMatch = None, if_none_match: IfNoneMatch = None
) -> Preconditions:
    """The parameters document the headers, but hold only their first lines."""
    if_match = if_match and header(request, b"if-match")
    return Preconditions(if_match, if_none_match and header(request, b"if-none-match"))


Conditions = Annotated[Preconditions, Depends(_conditions)]
MinVersion = Annotated[
    int | None,
    Query(ge=0, description=schemas.VersionQuery.model_fields["min_version"].description),
]
AtVersion = Annotated[
    int | None,
    Query(ge=1, lt=2**63, description=schemas.RowsQuery.model_fields["version"].description),
]

_FRUIT = "grams,colour,kind\n150,red,apple\n170,green,apple\n120,yellow,banana\n115,green,banana\n"
FLOWER = {"sepal_length": 5, "sepal_width": 3.3, "petal_length": 1.5, "petal_width": 0.3}


def versioned(reply: Reply, status: int = 200) -> Response:
    return json_response(reply, status, {"ETag": f'"{reply["version"]}"'})


def _json_body(schema: type[BaseModel], example: object) -> dict[str, Any]:
    """Describe a write that parses its own body, and that may run as a job."""
    content = {"application/json": {"schema": schema.model_json_schema(), "example": example}}
    return {**AS_JOB["openapi_extra"], "requestBody": {"required": True, "content": content}}


async def _create(request: Request) -> Response:
    runner = runner_of(request)
    body = await read_json_body(request, runner.settings)

    def create(context: Context) -> Response:
        reply = write.create_dataset(context, parse_json(context, body, schemas.CreateRequest))
        response = versioned(reply, 201)
        response.headers["Location"] = f"/datasets/{reply['name']}"
        return response

    return await run_write(request, create, body)


add_json_route(
    router,
    "/datasets",
    _create,
    schemas.CreateRequest,
    {
        "Arrays": {"name": "corners", "X": [[0, 0], [0, 1], [5, 5], [5, 6]], "y": [0, 0, 1, 1]},
        "Objects": {
            "name": "homes",
            "target": "price",
            "rows": [
                {"rooms": 2, "area": "north", "price": 210.5},
                {"rooms": 4, "area": "south", "price": 340.0},
            ],
        },
    },
    name="create_dataset",
    description="Create a dataset from JSON. The name must be free.",
    response_model=schemas.Description,
    status_code=201,
    **AS_JOB,
)


@router.get("/datasets", response_model=schemas.DatasetList)
async def list_datasets(request: Request) -> Response:
    """List the datasets."""
    return json_response(await runner_of(request).read(describe.list_datasets))


@router.put(
    "/datasets/{name}",
    response_model=schemas.Description,
    responses=AS_JOB["responses"] | {201: {"model": schemas.Description, "description": "Created"}},
    openapi_extra=AS_JOB["openapi_extra"]
    | {"requestBody": {"required": True, "content": file_content(_FRUIT)}},
)
async def upload_dataset(
    request: Request,
    name: Scratch,
    query: Annotated[schemas.UploadQuery, Query()],
    conditions: Conditions,
) -> Response:
    """Create or replace a dataset from a file, such as CSV, Parquet, JSON or a workbook."""
    preconditions = replace(conditions, force=query.force)
    upload = await receive_rows(request, query)

    def put(context: Context) -> Response:
        reply, is_new = write.put_dataset(context, name, upload(), query, preconditions)
        return versioned(reply, 201 if is_new else 200)

    return await run_write(request, put, upload)


@router.patch(
    "/datasets/{name}",
    response_model=schemas.Description,
    responses=AS_JOB["responses"],
    openapi_extra=_json_body(schemas.RetypeRequest, {"category": ["grams"]}),
)
async def retype_dataset(
    request: Request,
    name: Scratch,
    query: Annotated[schemas.ForceQuery, Query()],
    conditions: Conditions,
) -> Response:
    """Change the target, the task or column types, with no need for the original file."""
    runner, preconditions = runner_of(request), replace(conditions, force=query.force)
    body = await read_json_body(request, runner.settings)

    def change(context: Context) -> Response:
        options = parse_json(context, body, schemas.RetypeRequest)
        return versioned(retype.retype_dataset(context, name, options, preconditions))

    return await run_write(request, change, body)


@router.get("/datasets/{name}", response_model=schemas.Description)
async def describe_dataset(
    request: Request, name: Sample, min_version: MinVersion = None, version: AtVersion = None
) -> Response:
    """Describe a dataset: its columns, classes and warnings."""
    return await runner_of(request).read(
        lambda context: versioned(
            describe.describe(context, open_dataset(context, name, version, min_version))
        )
    )


@router.get(
    "/datasets/{name}/rows",
    response_model=schemas.RowsPage,
    responses={
        200: {"content": {MEDIA_TYPES[f]: {} for f in ("csv", "parquet", "arrow")}},
        304: {"description": "The rows are at the version in `If-None-Match`"},
    },
)
async def read_rows(
    request: Request,
    name: Sample,
    query: Annotated[schemas.RowsQuery, Query()],
    if_none_match: Annotated[
        str | None, Header(description="Answer 304 if this is the version, its `ETag`.")
    ] = None,
) -> Response:
    """Return a page of rows, or the rows as a file. `row`, `id` and `where` select some."""

    def read(context: Context) -> Response:
        dataset = open_dataset(context, name, query.version, query.min_version)
        headers = {"ETag": f'"{dataset.version}"'}
        if if_none_match and matches_tag(header(request, b"if-none-match"), dataset.version):
            return Response(status_code=304, headers=headers)
        if query.format == "json":
            return json_response(export.page_rows(context, dataset, query), 200, headers)
        headers["Content-Disposition"] = f'attachment; filename="{name}.{query.format}"'
        pieces = export.export_rows(context, dataset, query, query.format, held_by(request).ledger)
        return streamed(request, pieces, headers, MEDIA_TYPES[query.format])

    return await runner_of(request).read(read)


@router.post(
    "/datasets/{name}/rows",
    response_model=schemas.Description,
    responses=AS_JOB["responses"],
    openapi_extra=AS_JOB["openapi_extra"]
    | {
        "requestBody": {
            "required": True,
            "content": {
                "application/json": {
                    "schema": schemas.AppendRequest.model_json_schema(),
                    "example": {"rows": [FLOWER | {"species": "setosa"}]},
                },
                **file_content(f"{','.join(FLOWER)},species\n5,3.3,1.5,0.3,setosa\n"),
            },
        }
    },
)
async def append_rows(
    request: Request,
    name: Sample,
    query: Annotated[schemas.AppendQuery, Query()],
    conditions: Conditions,
) -> Response:
    """Append rows from JSON or a file. A known id updates the cells that are sent."""
    runner, preconditions = runner_of(request), replace(conditions, force=query.force)
    if is_json(request) and query.format is None:
        body = await read_json_body(request, runner.settings)

        def append(context: Context) -> Response:
            given = parse_json(context, body, schemas.AppendRequest, array_as="rows")
            return versioned(write.append_rows(context, name, given, preconditions))

        return await run_write(request, append, body)
    upload = await receive_rows(request, query)
    return await run_write(
        request, lambda c: versioned(write.append_rows(c, name, upload(), preconditions)), upload
    )


@router.patch(
    "/datasets/{name}/rows",
    response_model=schemas.Description,
    responses=AS_JOB["responses"],
    openapi_extra=_json_body(schemas.PatchRowsRequest, {"rows": [{"row": 7, "species": "setosa"}]}),
)
async def patch_rows(
    request: Request,
    name: Sample,
    query: Annotated[schemas.ForceQuery, Query()],
    conditions: Conditions,
) -> Response:
    """Change only the cells that are sent. If any row is unknown, none is changed."""
    runner, preconditions = runner_of(request), replace(conditions, force=query.force)
    body = await read_json_body(request, runner.settings)

    def change(context: Context) -> Response:
        given = parse_json(context, body, schemas.PatchRowsRequest, array_as="rows")
        return versioned(patch.patch_rows(context, name, given, preconditions))

    return await run_write(request, change, body)


@router.delete("/datasets/{name}/rows", response_model=schemas.Description, **AS_JOB)
async def delete_rows(
    request: Request,
    name: Sample,
    query: Annotated[schemas.DeleteRowsQuery, Query()],
    conditions: Conditions,
) -> Response:
    """Delete rows by number, by id or by `where`. If a named row is unknown, none is deleted."""
    preconditions = replace(conditions, force=query.force)
    return await run_write(
        request, lambda c: versioned(write.delete_rows(c, name, query, preconditions))
    )


@router.delete("/datasets/{name}", status_code=204)
async def delete_dataset(
    request: Request,
    name: Scratch,
    query: Annotated[schemas.ForceQuery, Query()],
    conditions: Conditions,
) -> Response:
    """Delete a dataset, and erase all its versions."""
    preconditions = replace(conditions, force=query.force)

    def delete(context: Context) -> Response:
        write.delete_dataset(context, name, preconditions)
        return Response(status_code=204)

    return await run_write(request, delete, may_be_job=False)


@router.post("/columns", response_model=schemas.ColumnsResponse, openapi_extra=_FILE_BODY)
async def list_columns(request: Request, query: Annotated[schemas.FileQuery, Query()]) -> Response:
    """Name the columns of a file as an upload would read them, and store nothing."""
    upload = await receive_file(request, query)
    reply = await runner_of(request).run(
        "long", lambda context: name_columns(context, upload()), request
    )
    return json_response(reply)
