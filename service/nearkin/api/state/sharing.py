"""Letting the small predictions that arrive together share one batch on the event loop."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from nearkin.core.neighbors.local.search import FEW_QUERIES
from nearkin.core.table.block import Block
from nearkin.errors import ServiceError
from nearkin.operations.caller import Caller
from nearkin.operations.context import Context, HandOff, Lane
from nearkin.operations.prediction.predict import Prepared, Question, answer_together
from nearkin.schemas.base import Reply

_AT_ONCE = 15
_ALONE: Lane = "quick"
_Waiting = list[tuple[Block, asyncio.Future[Reply | Lane]]]


class SharedBatches:
    """A batch runs once a turn of the loop has added nothing to it. No timer is involved.

    Even those turns would slow a lone caller. So after a batch of one, most requests run at once.
    """

    def __init__(self) -> None:
        self._open: dict[tuple[Prepared, Caller], _Waiting] = {}
        self._n_at_once = 0

    def join(self, context: Context, question: Question) -> asyncio.Future[Reply | Lane]:
        """The result is the reply, or else the lane in which the request must run by itself.

        So no request gets the error of another.
        """
        loop, key = asyncio.get_running_loop(), (question.prepared, context.caller)
        batch, future = self._open.get(key), loop.create_future()
        if self._n_at_once and not batch:
            self._n_at_once -= 1
            self._run(context, question.prepared, [(question.rows, future)])
            return future
        if not batch or sum(len(rows) for rows, _ in batch) + len(question.rows) > FEW_QUERIES:
            batch = self._open[key] = []
            loop.call_soon(self._wait, context, question.prepared, batch, 0)
        batch.append((question.rows, future))
        return future

    def _wait(self, context: Context, prepared: Prepared, batch: _Waiting, size: int) -> None:
        if size < len(batch) < FEW_QUERIES:
            asyncio.get_running_loop().call_soon(self._wait, context, prepared, batch, len(batch))
        else:
            self._n_at_once = _AT_ONCE if len(batch) == 1 and len(self._open) == 1 else 0
            self._run(context, prepared, batch)

    def _run(self, context: Context, prepared: Prepared, batch: _Waiting) -> None:
        if self._open.get(key := (prepared, context.caller)) is batch:
            del self._open[key]
        shared = replace(context, n_requests=len(batch)) if len(batch) > 1 else context
        results: Sequence[Reply | Lane | Exception]
        try:
            results = answer_together(shared, prepared, [rows for rows, _ in batch])
        except HandOff as hand_off:
            results = [hand_off.lane] * len(batch)
        except ServiceError:
            results = [_ALONE] * len(batch)
        except Exception as error:
            results = [error] * len(batch)
        for (_, future), result in zip(batch, results, strict=True):
            if future.cancelled():
                continue
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)
