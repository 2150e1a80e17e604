"""Running this server's jobs, and keeping their records in the store up to date."""

import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace

import orjson
from fastapi import Response

from nearkin.api.problems import describe
from nearkin.api.replies import Answer, as_response, json_response, to_json
from nearkin.core.work import CancelToken
from nearkin.errors import NotFoundError, ServiceError, StoreUnavailableError, quote
from nearkin.store.jobs import UNFINISHED, JobRecord, JobStore

_JOB_THREADS = 2


@dataclass
class _Job:
    """A job of this server. `reply` is its result or error, as `_serialize` writes it."""

    token: CancelToken = field(default_factory=CancelToken)
    state: str = "queued"
    reply: bytes | None = None


def _serialize(response: Response) -> bytes:
    return to_json(dict(response.headers)) + b"\n" + response.body


def deserialize_reply(reply: bytes) -> Response:
    headers, _, body = reply.partition(b"\n")
    return Response(body, headers=orjson.loads(headers))


def _failure(error: Exception) -> bytes:
    return _serialize(json_response(describe(error)))


_LOST = _failure(StoreUnavailableError("The server that ran this job stopped; send it again."))


class JobRunner:
    def __init__(self, store: JobStore) -> None:
        self._store = store
        self._pool = ThreadPoolExecutor(_JOB_THREADS, "nearkin-job")
        self._local_jobs: dict[str, _Job] = {}

    def __len__(self) -> int:
        return len(self._local_jobs)

    def start(self, task: Callable[[CancelToken], Answer], resources: ExitStack) -> JobRecord:
        """Queue a job. It takes over the request's `resources`, and releases them when it ends."""
        job_id = secrets.token_hex(16)
        self._store.add(job_id)
        job = self._local_jobs[job_id] = _Job()
        held = resources.pop_all()
        self._pool.submit(self._run, job_id, job, task).add_done_callback(lambda _: held.close())
        return JobRecord(job_id, "queued", 0.0, None)

    def _run(self, job_id: str, job: _Job, task: Callable[[CancelToken], Answer]) -> None:
        if job.token.cancelled:
            return
        job.state = "running"
        try:
            job.reply, job.state = _serialize(as_response(task(job.token))), "done"
        except Exception as error:
            job.reply, job.state = _LOST if job.token.cancelled else _failure(error), "failed"
        with suppress(ServiceError):  # The next `report` tries again.
            self._save_reply(job_id, job)

    def _save_reply(self, job_id: str, job: _Job) -> None:
        self._store.finish(job_id, job.state, job.reply)
        self._local_jobs.pop(job_id, None)

    def report(self) -> None:
        """Save the jobs' progress, and stop any job that was cancelled on another server."""
        own = dict(self._local_jobs)
        unfinished = {
            i: (j.state, j.token.progress) for i, j in own.items() if j.state in UNFINISHED
        }
        for job_id in self._store.report(unfinished) if unfinished else ():
            self._stop(job_id)
        for job_id in own.keys() - unfinished.keys():
            self._save_reply(job_id, own[job_id])

    def _stop(self, job_id: str) -> None:
        if job := self._local_jobs.pop(job_id, None):
            job.token.cancelled = True

    def get(self, job_id: str) -> JobRecord:
        job, record = self._local_jobs.get(job_id), self._store.get(job_id)
        if record is None:
            raise NotFoundError(f"There is no job {quote(job_id)}; it may have expired.")
        if record.state == "lost":
            return replace(record, state="failed", reply=_LOST)
        if job is not None and record.state in UNFINISHED:
            state = job.state
            return JobRecord(
                job_id, state, 1.0 if state == "done" else job.token.progress, job.reply
            )
        return record

    def cancel(self, job_id: str) -> JobRecord:
        if self.get(job_id).state in UNFINISHED:
            self._store.finish(job_id, "cancelled")
            self._stop(job_id)
        return self.get(job_id)

    def close(self) -> None:
        for job in list(self._local_jobs.values()):
            job.token.cancelled = True
        self._pool.shutdown()
        with suppress(ServiceError):
            for job_id, job in list(self._local_jobs.items()):
                self._save_reply(job_id, job if job.reply else _Job(state="failed", reply=_LOST))
