"""The route that names a file's columns, so that a caller can choose among them."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from nearkin.api.files import file_content, receive_file
from nearkin.api.replies import json_response
from nearkin.api.runner import runner_of
from nearkin.operations.datasets.upload import name_columns
from nearkin.schemas.datasets import ColumnsResponse, FileQuery

router = APIRouter(tags=["Datasets"])

_FILE = {"required": True, "content": file_content("grams,colour,kind\n150,red,apple\n")}


@router.post("/columns", response_model=ColumnsResponse, openapi_extra={"requestBody": _FILE})
async def list_columns(request: Request, query: Annotated[FileQuery, Query()]) -> Response:
    """Name the columns of a file as an upload would read them, and store nothing."""
    upload = await receive_file(request, query)
    reply = await runner_of(request).run(
        "long", lambda context: name_columns(context, upload()), request
    )
    return json_response(reply)
