"""Running a write once, however often it is sent.

A write with an `Idempotency-Key`, or in a job, stays uncommitted until its reply is known. Its
receipt and its job's result then commit with it, so neither can disagree with the stored rows.
"""

import hashlib
import hmac
import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import sqlalchemy as sa
from fastapi import Request, Response
from pydantic import BaseModel

from nearkin.api.handling.jobs import accepted, start_job
from nearkin.api.messages.bodies import parse_json, read_json_body
from nearkin.api.messages.headers import wants_job
from nearkin.api.messages.replies import to_json
from nearkin.api.messages.resources import held_by
from nearkin.api.state.job_ids import new_job_id
from nearkin.api.state.job_runner import JobRunner, split_first_part
from nearkin.api.state.runner import runner_of
from nearkin.errors import ErasedError, InvalidInputError, ReusedKeyError, ServiceError, quote
from nearkin.operations.caller import own_access
from nearkin.operations.context import Context, OpenWrite
from nearkin.operations.datasets.upload import Upload
from nearkin.store import receipts

M = TypeVar("M", bound=BaseModel)
Task = Callable[[Context], Response]
# A JSON body, or a function that returns the file.
Body = bytes | bytearray | Callable[[], Upload]

_KEY = re.compile(r"[ -~]{1,255}")


class _Replay(Exception):
    """Rolls a write back, because another copy of its request has committed."""


class _Retry:
    """A request that has an `Idempotency-Key`. The store sees only hashes of both."""

    def __init__(self, request: Request, key: str, body: Body) -> None:
        if not _KEY.fullmatch(key):
            raise InvalidInputError(
                f"`Idempotency-Key` is {quote(key)}; use 1 to 255 characters of printable ASCII, "
                "such as a new UUID."
            )
        self._key, self._body = key.removeprefix('"').removesuffix('"'), body
        self.id = hashlib.sha256(to_json([own_access().caller.name, self._key])).hexdigest()
        query = sorted(request.query_params.multi_items(), key=lambda item: item[0])
        self._line = to_json([request.method, request.scope["path"], query])

    @cached_property
    def request(self) -> str:
        """A form's boundary does not count. The key salts the hash, which outlives a purge."""
        digest = hmac.new(self._key.encode(), self._line, "sha256")
        for piece in self._body().pieces() if callable(self._body) else (self._body,):
            digest.update(piece)
        return digest.hexdigest()

    def first_reply(self, context: Context) -> Response | None:
        request = self.request  # Before the write, which may destroy the file.
        if (receipt := context.catalog.read(receipts.find, self.id)) is None:
            return None
        if receipt.request != request:
            raise ReusedKeyError(
                f"The `Idempotency-Key` {quote(self._key)} came before with another route, query "
                "or body; send a new key with each new write."
            )
        context.catalog.refresh()  # So that this server shows the write that it acknowledges.
        if receipt.reply is None:
            raise ErasedError(
                f"This write was applied, by version {receipt.version}, and its reply has since "
                "been erased with rows of its dataset; do not send it again."
            )
        head, body = split_first_part(receipt.reply)
        return Response(body, int(head.pop("status")), head)

    def record(self, connection: sa.Connection, version: int, reply: Response) -> None:
        if receipts.find(connection, self.id):
            raise _Replay
        head = to_json({**reply.headers, "status": reply.status_code})
        receipt = receipts.Receipt(self.request, version, head + b"\n" + reply.body)
        receipts.add(connection, self.id, receipt, own_access().datasets if reply.body else ())


def _run_once(
    context: Context, task: Task, retry: _Retry | None, job: tuple[JobRunner, str] | None
) -> Response:
    if retry and (first := retry.first_reply(context)):
        return first
    try:
        with OpenWrite() as held:
            reply = task(replace(context, held=held))
            write = held.write or held.enter_context(context.write("none"))
            if retry:
                retry.record(write.connection, write.state.clock, reply)
            if job:
                job[0].finish_within(write.connection, job[1], reply, own_access().datasets)
            return reply
    # A copy that committed meanwhile may also be why a precondition failed.
    except (_Replay, ServiceError):
        if retry and (first := retry.first_reply(context)):
            return first
        raise


async def run_write(
    request: Request,
    task: Task,
    body: Body = b"",
    *,
    may_be_job: bool = True,
    is_long: bool = False,
) -> Response:
    """Run a write, as a job if asked to. One that `is_long` is cancelled when its client leaves."""
    runner, key = runner_of(request), request.headers.get("idempotency-key")
    retry = None if key is None else _Retry(request, key, body)
    if not (may_be_job and wants_job(request)):
        once = task if retry is None else lambda c: _run_once(c, task, retry, None)
        return await runner.run("write", once, request, may_cancel=is_long)
    job_id = new_job_id(own_access().caller)

    def find_earlier(context: Context) -> Response | None:
        nonlocal job_id
        assert retry is not None
        own_id = new_job_id(
            context.caller, hashlib.sha256((retry.id + retry.request).encode()).hexdigest()
        )
        if (job := runner.jobs.find(own_id)) is None:
            job_id = own_id
        first = retry.first_reply(context)
        return accepted(job) if job and job.state not in ("failed", "cancelled") else first

    if retry and (earlier := await runner.run("quick", find_earlier, request, may_cancel=False)):
        return earlier
    return await start_job(
        runner, held_by(request), lambda c: _run_once(c, task, retry, (runner.jobs, job_id)), job_id
    )


async def write_json(
    request: Request,
    schema: type[M],
    write: Callable[[Context, M], Response],
    array_as: str | None = None,
    **how: bool,
) -> Response:
    """Like `run_write`, for a write of the JSON body. See `parse_json` for `array_as`."""
    body = await read_json_body(request, runner_of(request).settings)
    return await run_write(
        request, lambda c: write(c, parse_json(c, body, schema, array_as)), body, **how
    )
