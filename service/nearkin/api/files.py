"""A file in a request, as the raw body or as the multipart field `file`."""

import io
from collections.abc import Callable
from typing import Any

from fastapi import Request
from python_multipart import create_form_parser
from python_multipart.exceptions import FormParserError

from nearkin.api.bodies import media_type_of, read_body
from nearkin.api.runner import runner_of
from nearkin.errors import InvalidInputError, quote
from nearkin.operations.uploads import Upload
from nearkin.schemas.datasets import FileQuery

_BINARY = {"type": "string", "format": "binary"}


def file_content(example: str) -> dict[str, Any]:
    """Describe a file body for OpenAPI, with a small CSV file as the example."""
    form = {"type": "object", "properties": {"file": _BINARY}, "required": ["file"]}
    return {
        "text/csv": {"schema": {"type": "string"}, "example": example},
        "multipart/form-data": {"schema": form},
        "application/octet-stream": {"schema": _BINARY},
    }


async def receive_file(request: Request, options: FileQuery) -> Callable[[], Upload]:
    """Take in the body, and return a function that unwraps the file, to be called on a thread."""
    remedy = "append it in parts, or raise NEARKIN_MAX_UPLOAD_BYTES"
    body = await read_body(request, runner_of(request).settings.max_upload_bytes, remedy)
    if media_type_of(request) == "multipart/form-data":
        return lambda: _unwrap(request.headers["content-type"], body, options)
    return lambda: Upload(body, media_type_of(request), None, options)


def _unwrap(content_type: str, body: bytearray, options: FileQuery) -> Upload:
    parts: list[Any] = []
    try:
        headers = {"Content-Type": content_type.encode("latin-1")}
        config: Any = {"MAX_MEMORY_FILE_SIZE": len(body)}
        parser = create_form_parser(headers, parts.append, parts.append, config)
        for start in range(0, len(body), 2**20):
            parser.write(bytes(body[start : start + 2**20]))
        parser.finalize()
    except (FormParserError, ValueError) as error:
        raise InvalidInputError(f"The multipart body cannot be read ({error}).") from None
    body.clear()
    names = [(part.field_name or b"").decode(errors="replace") for part in parts]
    if names != ["file"]:
        raise InvalidInputError(
            f"The form has the fields {quote(names)}; send one field `file`, and the options as "
            "query parameters."
        )
    if not hasattr(parts[0], "file_object"):
        return Upload(memoryview(parts[0].value or b""), None, None, options)
    content: io.BytesIO = parts[0].file_object
    file_name = (parts[0].file_name or b"").decode(errors="replace")
    return Upload(content.getbuffer(), parts[0].content_type, file_name, options)
