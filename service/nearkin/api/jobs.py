"""Routes for jobs."""

from collections.abc import Callable, Generator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Request, Response
from pydantic import BaseModel, Field

from nearkin.api.job_ids import new_job_id
from nearkin.api.job_runner import ERASED, split_first_part
from nearkin.api.logs import access_fields, request_id, write_line
from nearkin.api.replies import Answer, json_response, to_json
from nearkin.api.resources import ledger_of, resources_of, streamed
from nearkin.api.runner import runner_of
from nearkin.core.work import CancelToken
from nearkin.errors import ConflictError, ErasedError
from nearkin.operations.caller import own_access
from nearkin.operations.context import Context
from nearkin.operations.predict_scope import restricted_error
from nearkin.schemas.base import Problem, Reply
from nearkin.store.jobs import PART_BYTES, JobRecord

router = APIRouter(tags=["Jobs"])


class Job(BaseModel):
    id: str = Field(description="The id to use in /jobs/{id}.")
    state: Literal["queued", "running", "done", "failed", "cancelled"] = Field(
        description="The job's state."
    )
    progress: float = Field(description="The share of the work that is done, from 0 to 1.")
    result: dict[str, Any] | None = Field(
        None,
        description="When done: the reply, if kept. For a file, its `media_type` and `location`.",
    )
    error: Problem | None = Field(None, description="When failed: the error.")


JobId = Annotated[str, Path(pattern="^[A-Za-z0-9_-]{1,64}$", description="From the `Location`.")]

# A download holds the first part, the one that is being sent, and the server's copy of that.
_PARTS_HELD = 3

_PREFER = {
    "name": "Prefer",
    "in": "header",
    "description": "`respond-async` runs this as a job, and answers 202 with its `Location`.",
    "schema": {"type": "string"},
}
AS_JOB: dict[str, Any] = {
    "responses": {202: {"model": Job, "description": "Started as a job"}},
    "openapi_extra": {"parameters": [_PREFER]},
}


async def start_job(
    request: Request, task: Callable[[Context], Answer], job_id: str | None = None
) -> Response:
    runner, ledger, logged = runner_of(request), ledger_of(request), request_id.get()
    access = own_access().copy()  # The request's own is logged while the job runs.
    purges: dict[str, int] = {}

    def run(token: CancelToken) -> Answer:
        known = {name: dataset.purged for name, dataset in runner.catalog.state.datasets.items()}
        try:
            return runner.run_task(task, "job", token, ledger, access)
        except Exception as error:
            raise restricted_error(access, error) from None
        finally:
            purges.update({name: known.get(name, 0) for name in access.datasets})
            if runner.settings.access_log:  # Only now are the names in its body known.
                write_line("info", "job", {"request_id": logged, **access_fields(access)})

    def queue(context: Context) -> JobRecord:
        context.catalog.refresh()  # Or the job could start on rows that another server has purged.
        own_id = job_id or new_job_id(context.caller)
        return runner.jobs.start(own_id, run, resources_of(request), ledger, purges)

    return accepted(await runner.read(queue))


def accepted(job: JobRecord) -> Response:
    headers = {"Location": f"/jobs/{job.id}", "Preference-Applied": "respond-async"}
    return json_response(_status(job), 202, headers)


def _status(job: JobRecord) -> Reply:
    return {"id": job.id, "state": job.state, "progress": job.progress}


def _shown(request: Request, job: JobRecord) -> Response:
    if job.state not in ("done", "failed") or job.reply is None:
        return json_response(_status(job))
    media_type = split_first_part(job.reply)[0]["content-type"].partition(";")[0]
    if media_type != "application/json":
        as_file = {"media_type": media_type, "location": f"/jobs/{job.id}/result"}
        return json_response(_status(job) | {"result": as_file})
    name = b"result" if job.state == "done" else b"error"
    return _stored_reply(request, job, to_json(_status(job))[:-1] + b',"%s":' % name, b"}")


def _stored_reply(
    request: Request, job: JobRecord, before: bytes = b"", after: bytes = b""
) -> Response:
    """Return a job's reply between `before` and `after`. A large one is read as it is sent."""
    headers, start = split_first_part(job.reply or b"")
    size = int(headers["content-length"])
    headers["content-length"] = str(len(before) + size + len(after))
    if len(start) == size:
        return Response(before + start + after, headers=headers)
    ledger_of(request).hold(_PARTS_HELD * PART_BYTES, "Sending the result")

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
