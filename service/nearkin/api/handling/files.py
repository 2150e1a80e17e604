"""A file in a request, as the raw body or as the multipart field `file`."""

import io
import mmap
from collections.abc import Callable
from functools import cache, partial
from typing import IO, Any

from fastapi import Request
from python_multipart import create_form_parser
from python_multipart.exceptions import FormParserError

from nearkin.api.messages.bodies import body_pieces, read_body
from nearkin.api.messages.headers import header, media_type_of
from nearkin.api.messages.resources import Held, held_by
from nearkin.api.state.runner import runner_of
from nearkin.errors import InvalidInputError, listing, quote
from nearkin.formats.spool import new_spool, spooling
from nearkin.operations.datasets.upload import Upload
from nearkin.operations.predict_scope import about_request
from nearkin.schemas.datasets import FileQuery

_REMEDY = "append it in parts, or raise NEARKIN_MAX_UPLOAD_BYTES"
_STEP = 2**20


async def receive_file(request: Request, options: FileQuery) -> Callable[[], Upload]:
    """Read the body. Return a function that extracts the file, to be called on a thread."""
    _refuse_repeats(request, options)
    body = await read_body(request, runner_of(request).settings.max_upload_bytes, _REMEDY)
    upload = Upload(body, media_type_of(request), None, options)
    return cache(partial(_unwrap, held_by(request), header(request, b"content-type"), upload))


async def receive_rows(request: Request, options: FileQuery) -> Callable[[], Upload]:
    """Like `receive_file`. With a cluster, a dataset's file may be larger than the memory."""
    _refuse_repeats(request, options)
    runner = runner_of(request)
    if runner.catalog.sharding is None:
        return await receive_file(request, options)
    held, content_type = held_by(request), header(request, b"content-type")
    spool = held.resources.enter_context(new_spool())
    async for piece in body_pieces(request, runner.settings.max_upload_bytes, _REMEDY):
        with spooling():
            spool.write(piece)
    on_disk = partial(_on_disk, spool, media_type_of(request), None, options)
    return cache(lambda: _unwrap(held, content_type, on_disk()))


def _refuse_repeats(request: Request, options: FileQuery) -> None:
    """Refuse several values for an option that takes one, of which only the last would count."""
    for name in request.query_params:
        values = list(dict.fromkeys(request.query_params.getlist(name)))
        if len(values) > 1 and not isinstance(getattr(options, name, []), list):
            raise InvalidInputError(
                f"`{name}` came as {listing(values)}, but takes one value; keep one."
            )


def _on_disk(
    file: IO[bytes], media_type: str | None, name: str | None, options: FileQuery
) -> Upload:
    with spooling():
        file.flush()
    if not file.seek(0, io.SEEK_END):
        return Upload(bytearray(), media_type, name, options)
    content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    return Upload(content, media_type, name, options, file)


@about_request
def _unwrap(held: Held, content_type: str, body: Upload) -> Upload:
    if body.media_type != "multipart/form-data":
        return body
    part = _only_part(held, content_type, body)
    if not hasattr(part, "file_object"):
        return Upload(memoryview(part.value or b""), None, None, body.options)
    file_name = (part.file_name or b"").decode(errors="replace")
    if part.in_memory:
        return Upload(part.file_object.getbuffer(), part.content_type, file_name, body.options)
    held.resources.callback(part.close)
    return _on_disk(part.file_object, part.content_type, file_name, body.options)


def _only_part(held: Held, content_type: str, body: Upload) -> Any:
    parts: list[Any] = []
    content, file = body.content, body.file
    if file is not None and b"filename" not in bytes(content[:4096]):
        held.ledger.hold(2 * len(content), "A form field that is no file")
    try:
        headers = {"Content-Type": content_type.encode("latin-1")}
        config: Any = {"MAX_MEMORY_FILE_SIZE": 1 if file else len(content)}
        parser = create_form_parser(headers, parts.append, parts.append, config)
        for start in range(0, len(content), _STEP):
            # Read from the file, because pages that are read through the map stay in memory.
            step = _read_at(file, start) if file else content[start : start + _STEP]
            with spooling():
                parser.write(bytes(step))
            if parts and len(content) - start > 2 * _STEP:
                raise _not_one_field(f"more than {_names(parts)}")
        parser.finalize()
    except (FormParserError, ValueError) as error:
        raise InvalidInputError(f"The multipart body cannot be read ({error}).") from None
    if isinstance(content, bytearray):
        content.clear()
    if _names(parts) != "['file']":
        raise _not_one_field(f"the fields {_names(parts)}")
    return parts[0]


def _read_at(file: IO[bytes], start: int) -> bytes:
    file.seek(start)
    return file.read(_STEP)


def _names(parts: list[Any]) -> str:
    return quote([(part.field_name or b"").decode(errors="replace") for part in parts])


def _not_one_field(found: str) -> InvalidInputError:
    return InvalidInputError(
        f"The form has {found}; send one field `file`, and the options as query parameters."
    )
