"""Routes for jobs."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import orjson
from fastapi import APIRouter, Path, Request, Response
from pydantic import BaseModel, Field

from nearkin.api.bodies import header, resources_of
from nearkin.api.job_runner import deserialize_reply
from nearkin.api.replies import Answer, json_response
from nearkin.api.runner import runner_of
from nearkin.errors import ConflictError
from nearkin.operations.context import Context
from nearkin.schemas.base import Problem, Reply
from nearkin.store.jobs import JobRecord

router = APIRouter(tags=["Jobs"])


class Job(BaseModel):
    id: str = Field(description="The id to use in /jobs/{id}.")
    state: Literal["queued", "running", "done", "failed", "cancelled"] = Field(
        description="The job's state."
    )
    progress: float = Field(description="The share of the work that is done, from 0 to 1.")
    result: dict[str, Any] | None = Field(
        None, description="When done: the reply. For a file, its `media_type` and `location`."
    )
    error: Problem | None = Field(None, description="When failed: the error.")


JobId = Annotated[str, Path(pattern="^[A-Za-z0-9_-]{1,64}$", description="From the `Location`.")]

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


def wants_job(request: Request) -> bool:
    return "respond-async" in header(request, b"prefer")


async def start_job(request: Request, task: Callable[[Context], Answer]) -> Response:
    runner, resources = runner_of(request), resources_of(request)
    job = await runner.read(
        lambda _: runner.jobs.start(
            lambda token: runner.run_task(task, "job", token, None), resources
        )
    )
    headers = {"Location": f"/jobs/{job.id}", "Preference-Applied": "respond-async"}
    return json_response(_shown(job), 202, headers)


def _shown(job: JobRecord) -> Reply:
    shown: Reply = {"id": job.id, "state": job.state, "progress": job.progress}
    if job.state in ("done", "failed") and job.reply:
        response = deserialize_reply(job.reply)
        media_type = response.headers["content-type"].partition(";")[0]
        as_file = {"media_type": media_type, "location": f"/jobs/{job.id}/result"}
        is_json = media_type == "application/json"
        content = orjson.Fragment(bytes(response.body)) if is_json else as_file
        shown["result" if job.state == "done" else "error"] = content
    return shown


@router.get("/jobs/{id}", response_model=Job)
async def follow_job(request: Request, id: JobId) -> Response:
    """Return a job's state and progress, and at the end its result or error."""
    runner = runner_of(request)
    return await runner.read(lambda _: json_response(_shown(runner.jobs.get(id))))


@router.get("/jobs/{id}/result", response_class=Response, responses={200: {"content": {"*/*": {}}}})
async def fetch_job_result(request: Request, id: JobId) -> Response:
    """Return the body that the request would have got, had it not been a job."""
    runner = runner_of(request)
    job = await runner.read(lambda _: runner.jobs.get(id))
    if job.state != "done" or job.reply is None:
        raise ConflictError(f"The job is {job.state}, so it has no result; see /jobs/{id}.")
    return deserialize_reply(job.reply)


@router.delete("/jobs/{id}", response_model=Job)
async def cancel_job(request: Request, id: JobId) -> Response:
    """Cancel a job. A job that has already ended is not changed."""
    runner = runner_of(request)
    return await runner.read(lambda _: json_response(_shown(runner.jobs.cancel(id))))
