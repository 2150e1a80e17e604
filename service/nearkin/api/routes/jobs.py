"""Routes for jobs."""

from collections.abc import Generator
from typing import Annotated

from fastapi import APIRouter, Path, Request, Response

from nearkin.api.handling.jobs import status_of
from nearkin.api.messages.described import (
    Job,
)
from nearkin.api.messages.replies import json_response, to_json
from nearkin.api.messages.resources import held_by, streamed
from nearkin.api.state.job_runner import ERASED, split_first_part
from nearkin.api.state.runner import runner_of
from nearkin.errors import ConflictError, ErasedError
from nearkin.store.jobs import PART_BYTES, JobRecord

router = APIRouter(tags=["Jobs"])

JobId = Annotated[str, Path(pattern="^[A-Za-z0-9_-]{1,64}$", description="From the `Location`.")]

# A download holds the first part, the one that is being sent, and the server's copy of that.
_PARTS_HELD = 3


def _shown(request: Request, job: JobRecord) -> Response:
    if job.state not in ("done", "failed") or job.reply is None:
        return json_response(status_of(job))
    media_type = split_first_part(job.reply)[0]["content-type"].partition(";")[0]
    if media_type != "application/json":
        as_file = {"media_type": media_type, "location": f"/jobs/{job.id}/result"}
        return json_response(status_of(job) | {"result": as_file})
    name = b"result" if job.state == "done" else b"error"
    return _stored_reply(request, job, to_json(status_of(job))[:-1] + b',"%s":' % name, b"}")


def _stored_reply(
    request: Request, job: JobRecord, before: bytes = b"", after: bytes = b""
) -> Response:
    """Return a job's reply between `before` and `after`. A large one is read as it is sent."""
    headers, start = split_first_part(job.reply or b"")
    size = int(headers["content-length"])
    headers["content-length"] = str(len(before) + size + len(after))
    if len(start) == size:
        return Response(before + start + after, headers=headers)
    held_by(request).ledger.hold(_PARTS_HELD * PART_BYTES, "Sending the result")

    def pieces() -> Generator[bytes, None, None]:
        yield before + start
        yield from runner_of(request).jobs.later_parts(job.id, size - len(start))
        yield after

    return streamed(request, pieces(), headers)


@router.get("/jobs/{id}", response_model=Job)
async def follow_job(request: Request, id: JobId) -> Response:
    """Return a job's state and progress, and at the end its result or error."""
    runner = runner_of(request)
    return await runner.read(lambda c: _shown(request, runner.jobs.get(id, c.caller)))


@router.get("/jobs/{id}/result", response_class=Response, responses={200: {"content": {"*/*": {}}}})
async def fetch_job_result(request: Request, id: JobId) -> Response:
    """Return the body that the request would have got, had it not been a job."""
    runner = runner_of(request)
    job = await runner.read(lambda c: runner.jobs.get(id, c.caller))
    if job.state != "done":
        raise ConflictError(f"The job is {job.state}, so it has no result; see /jobs/{id}.")
    if job.reply is None:
        raise ErasedError(ERASED)
    return _stored_reply(request, job)


@router.delete("/jobs/{id}", response_model=Job)
async def cancel_job(request: Request, id: JobId) -> Response:
    """Cancel a job. A job that has already ended is not changed.

    Only `api_key` may cancel a job that another key started.
    """
    runner = runner_of(request)
    return await runner.read(lambda c: _shown(request, runner.jobs.cancel(id, c.caller)))
