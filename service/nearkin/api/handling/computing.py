"""Routes that take JSON, compute and answer JSON."""

from collections.abc import Callable, Coroutine, Mapping
from typing import Any, TypeVar, cast

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from nearkin.api.handling.jobs import start_job
from nearkin.api.messages.bodies import load_json, parse_json, read_json_body
from nearkin.api.messages.described import (
    described,
    named_content,
)
from nearkin.api.messages.headers import wants_job
from nearkin.api.messages.replies import Answer, as_response
from nearkin.api.messages.resources import held_by
from nearkin.api.state.runner import runner_of
from nearkin.core.blas import one_blas_thread
from nearkin.operations.context import Context, HandOff, Lane
from nearkin.operations.models.snapshot import take_snapshot
from nearkin.operations.prediction.predict import Question
from nearkin.schemas.base import Reply

M = TypeVar("M", bound=BaseModel)
Handler = Callable[[Request], Coroutine[Any, Any, Response]]

_TINY_BODY = 16_384


async def compute(
    request: Request, task: Callable[[Context], Answer | Question], *, is_short: bool
) -> Response:
    """Run `task` and return its reply, or start it as a job if the request asks for that.

    If `is_short`, the task is first tried on the event loop, because passing it to a thread costs
    more than a small search. It raises `HandOff` if it needs a thread after all. Only there may it
    return a `Question`, which is answered together with any others.
    """
    runner, on_thread = runner_of(request), cast(Callable[[Context], Answer], task)
    if wants_job(request):
        return await start_job(runner, held_by(request), on_thread)
    lane: Lane = "quick" if is_short else "long"
    if is_short and runner.is_warm:
        context = runner.loop_context()
        try:
            with one_blas_thread:
                found: Answer | Question | Lane = task(context)
                if isinstance(found, Question):
                    found = await runner.batches.join(context, found)
        except HandOff as hand_off:
            found = hand_off.lane
        if not isinstance(found, str):
            return as_response(found)
        lane = found
    return await runner.run(lane, lambda c: as_response(on_thread(c)), request)


def add_computing_route(
    router: APIRouter,
    path: str,
    operation: Callable[[Context, M], Reply],
    schema: type[M],
    reply: type[BaseModel],
    examples: Mapping[str, object],
    *,
    often_tiny: bool = False,
    from_json: Callable[[Context, Any], Reply | Question] | None = None,
) -> Handler:
    """Serve `operation` at `path`, under its own name and docstring.

    `from_json` is a quicker way to the same reply, which validates the parsed body itself.
    """

    async def handle(request: Request) -> Response:
        body = await read_json_body(request, runner_of(request).settings)

        def task(context: Context) -> Reply | Question:
            if from_json:
                return from_json(context, load_json(context, body))
            return operation(*take_snapshot(context, parse_json(context, body, schema)))

        return await compute(request, task, is_short=often_tiny and is_short(body))

    options = described(reply, named_content(schema, examples))
    router.post(path, name=operation.__name__, description=operation.__doc__, **options)(handle)
    return handle


def is_short(body: bytearray) -> bool:
    """Return whether a body is small enough to parse quickly, even if it holds a matrix."""
    return len(body) <= _TINY_BODY
