"""Running this server's jobs, and keeping their records in the store up to date."""

import threading
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace

import orjson
import sqlalchemy as sa
from fastapi import Response

from nearkin.api.messages.problems import describe
from nearkin.api.messages.replies import Answer, as_response, json_response, to_json
from nearkin.api.messages.resources import Held
from nearkin.api.state.job_ids import may_see
from nearkin.core.budget import Ledger
from nearkin.core.work import CancelToken
from nearkin.errors import (
    CancelledError,
    ErasedError,
    NotFoundError,
    ServiceError,
    StoreFullError,
    StoreUnavailableError,
    quote,
)
from nearkin.operations.caller import Caller
from nearkin.store.jobs import PART_BYTES, UNFINISHED, JobRecord, JobStore, end_job

_JOB_THREADS = 2
# A store that takes heartbeats but fails to take a result this often is refusing that result.
_MAX_REFUSALS = 3


@dataclass
class _Job:
    """A job of this server. It holds its request's `resources` until its `reply` is stored."""

    task: Callable[[CancelToken], Answer] | None
    resources: ExitStack
    ledger: Ledger
    purges: Mapping[str, int]
    token: CancelToken = field(default_factory=CancelToken)
    state: str = "queued"
    reply: Response | None = None
    refusals: int = 0
    saving: threading.Lock = field(default_factory=threading.Lock)

    def fail(self, error: Exception) -> None:
        self.reply, self.state = json_response(describe(error)), "failed"
        self.release()

    def release(self) -> None:
        self.task = None
        self.resources.close()


def _first_part(response: Response) -> bytes:
    return to_json(dict(response.headers)) + b"\n" + response.body[:PART_BYTES]


def split_first_part(part: bytes) -> tuple[dict[str, str], bytes]:
    """Return a stored reply's headers and the start of its body."""
    headers, _, start = part.partition(b"\n")
    return orjson.loads(headers), start


_STOPPED = StoreUnavailableError("The server that ran this job stopped; send it again.")
ERASED = (
    "This job's reply was erased, since it may have quoted rows that were purged or deleted with "
    "their dataset. A job that is done has taken effect; send any other again."
)


class JobRunner:
    def __init__(self, store: JobStore) -> None:
        self._store = store
        self._pool = ThreadPoolExecutor(_JOB_THREADS, "nearkin-job")
        self._local_jobs: dict[str, _Job] = {}
        # Held while a job leaves the queue, by starting or by being cancelled.
        self._queue_lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._local_jobs)

    def start(
        self,
        job_id: str,
        task: Callable[[CancelToken], Answer],
        held: Held,
        purges: Mapping[str, int],
    ) -> JobRecord:
        """Queue a job, unless a copy of its request has. It takes over what the request `held`.

        The task fills `purges`, for `JobStore.finish`.
        """
        if self._store.add(job_id):
            self._local_jobs[job_id] = _Job(task, held.resources.pop_all(), held.ledger, purges)
            self._pool.submit(self._run, job_id)
        return JobRecord(job_id, "queued", 0.0, None)

    def finish_within(
        self, connection: sa.Connection, job_id: str, reply: Response, datasets: Iterable[str]
    ) -> None:
        """End a job in the transaction of its write, which rolls back if it has ended already."""
        rest = memoryview(reply.body)[PART_BYTES:]
        if not end_job(connection, job_id, "done", _first_part(reply), rest, datasets):
            raise CancelledError("The job was cancelled or given up, so nothing was written.")

    def _run(self, job_id: str) -> None:
        with self._queue_lock:
            if (job := self._local_jobs.get(job_id)) is None or job.token.cancelled:
                return
            job.state = "running"
        try:
            assert job.task is not None
            reply, job.task = as_response(job.task(job.token)), None
            job.ledger.count(len(reply.body))
            job.reply, job.state = reply, "done"
        except Exception as error:
            job.fail(_STOPPED if job.token.cancelled else error)
        with suppress(ServiceError):  # The next `report` tries again.
            self._save_reply(job_id, job)
        if job_id not in self._local_jobs:
            job.release()

    def _save_reply(self, job_id: str, job: _Job) -> None:
        if not job.saving.acquire(blocking=False):
            return
        try:
            assert job.reply is not None
            rest = memoryview(job.reply.body)[PART_BYTES:]
            self._store.finish(job_id, job.state, _first_part(job.reply), rest, job.purges)
        except (StoreFullError, StoreUnavailableError) as error:
            job.refusals += 1
            if job.state == "done" and (
                isinstance(error, StoreFullError) or job.refusals >= _MAX_REFUSALS
            ):
                job.fail(type(error)(f"The store refused this job's result. {error}"))
        else:
            job.release()
            self._local_jobs.pop(job_id, None)
        finally:
            job.saving.release()

    def report(self) -> None:
        """Save the jobs' progress and replies, and stop any that another server has cancelled."""
        own = dict(self._local_jobs)
        alive = {
            i: ("queued" if j.state == "queued" else "running", j.token.progress)
            for i, j in own.items()
            if j.state != "failed"
        }
        try:
            for job_id in self._store.report(alive) if alive else ():
                self._stop(job_id)
        except StoreFullError:
            pass  # Saving a result will meet this too, and end its job.
        for job_id, job in own.items():
            if job.state not in UNFINISHED and job_id in self._local_jobs:
                self._save_reply(job_id, job)

    def _stop(self, job_id: str) -> None:
        with self._queue_lock:
            if job := self._local_jobs.pop(job_id, None):
                job.token.cancelled = True
                if job.state != "running":
                    job.release()

    def get(self, job_id: str, caller: Caller) -> JobRecord:
        if not may_see(caller, job_id) or (record := self.find(job_id)) is None:
            raise _no_job(job_id)
        return record

    def find(self, job_id: str) -> JobRecord | None:
        """Return a job. It is `done` only once the store has its result."""
        job, record = self._local_jobs.get(job_id), self._store.get(job_id)
        if record is None:
            return None
        if record.state in ("lost", "failed") and record.reply is None:
            error = _STOPPED if record.state == "lost" else ErasedError(ERASED)
            return replace(
                record, state="failed", reply=_first_part(json_response(describe(error)))
            )
        if job is None or record.state not in UNFINISHED:
            return record
        if (state := job.state) == "failed" and job.reply:
            return JobRecord(job_id, state, job.token.progress, _first_part(job.reply))
        return JobRecord(job_id, "running" if state == "done" else state, job.token.progress, None)

    def later_parts(self, job_id: str, n_bytes: int) -> Generator[bytes, None, None]:
        """Yield the `n_bytes` of a result that follow its first part."""
        for number in range(-(-n_bytes // PART_BYTES)):
            if (part := self._store.read_part(job_id, number)) is None:
                raise _no_job(job_id)
            yield part

    def cancel(self, job_id: str, caller: Caller) -> JobRecord:
        if self.get(job_id, caller).state in UNFINISHED:
            self._store.cancel(job_id)
            self._stop(job_id)
        return self.get(job_id, caller)

    def close(self) -> None:
        for job in list(self._local_jobs.values()):
            job.token.cancelled = True
        self._pool.shutdown()
        for job_id, job in list(self._local_jobs.items()):
            if job.reply is None:
                job.fail(_STOPPED)
            self._save_reply(job_id, job)
            if job_id in self._local_jobs:  # The store is down, and would keep the others waiting.
                return


def _no_job(job_id: str) -> NotFoundError:
    return NotFoundError(f"There is no job {quote(job_id)}; it may have expired.")
