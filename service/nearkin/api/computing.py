"""Routes that take JSON, compute and answer JSON."""

from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Body, Request, Response
from fastapi.openapi.models import Example
from fastapi.routing import APIRoute
from pydantic import BaseModel

from nearkin.api.bodies import parse_json, read_json_body
from nearkin.api.replies import json_response
from nearkin.api.runner import runner_of
from nearkin.operations.context import Context, HandOff
from nearkin.schemas.base import Reply

M = TypeVar("M", bound=BaseModel)
Handler = Callable[[Request], Coroutine[Any, Any, Response]]

_TINY_BODY = 16_384


def add_json_route(
    router: APIRouter,
    path: str,
    handle: Handler,
    schema: type[BaseModel],
    examples: Mapping[str, object],
    **options: Any,
) -> None:
    """Add a POST route that is documented as taking `schema`, and whose `handle` parses it.

    FastAPI would parse and validate on the event loop, where a large body stalls every request.
    """

    class Route(APIRoute):
        def get_route_handler(self) -> Handler:
            return handle

    def documented(request: BaseModel) -> None: ...

    shown = {name: Example(summary=name, value=value) for name, value in examples.items()}
    documented.__annotations__["request"] = Annotated[schema, Body(openapi_examples=shown)]
    router.add_api_route(path, documented, methods=["POST"], route_class_override=Route, **options)


def add_computing_route(
    router: APIRouter,
    path: str,
    operation: Callable[[Context, M], Reply],
    schema: type[M],
    reply: type[BaseModel],
    examples: Mapping[str, object],
    *,
    often_tiny: bool = False,
) -> None:
    """Serve `operation` at `path`, under its own name and docstring.

    With `often_tiny` a short request is first tried on the event loop, since a hand-off to a
    thread costs more than a small search. The operation raises `HandOff` if it is not tiny.
    """

    async def handle(request: Request) -> Response:
        runner = runner_of(request)
        body = await read_json_body(request, runner.settings)

        def answer(context: Context) -> Response:
            return json_response(operation(context, parse_json(body, schema)))

        if often_tiny and len(body) <= _TINY_BODY and not runner.unready:
            with suppress(HandOff):
                return answer(runner.context(on_event_loop=True))
        return await runner.run(answer)

    add_json_route(
        router,
        path,
        handle,
        schema,
        examples,
        name=operation.__name__,
        description=operation.__doc__,
        response_model=reply,
    )
