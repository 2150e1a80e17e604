"""Requests that share a round, with a round that the test holds up."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nearkin.core.neighbors.result import Neighbors
from nearkin.core.neighbors.shards.sharing import SharedRounds
from nearkin.core.work import Work
from nearkin.errors import CancelledError, InvalidInputError
from tests.servers import until


class Queue:
    """Each query's one neighbor is at the query's own value. A negative value is an error."""

    def __init__(self, pool):
        self.rounds, self.sent, self.may_end = SharedRounds(), [], threading.Event()
        self._pool = pool
        self._submit(0, Work())
        until(lambda: self.sent)

    def _run_round(self, queries):
        self.sent.append(queries.ravel().tolist())
        self.may_end.wait(60)
        if (queries < 0).any():
            raise InvalidInputError("negative")
        order = np.arange(len(queries))
        return Neighbors(order, order + 1, queries.ravel(), order, queries.ravel(), order)

    def _submit(self, value, work):
        arguments = "key", np.array([[value]], float), 3, self._run_round, work
        return self._pool.submit(lambda: self.rounds.search(*arguments).distances.tolist())

    def add(self, value, work=None):
        n_waiting, reply = len(self.rounds._waiting), self._submit(value, work or Work())
        until(lambda: len(self.rounds._waiting) > n_waiting)
        return reply


@pytest.fixture
def queue():
    with ThreadPoolExecutor(8) as pool:
        yield (own := Queue(pool))
        own.may_end.set()


def test_waiting_requests_fill_rounds_in_the_order_that_they_came(queue):
    replies = [queue.add(value) for value in range(1, 6)]
    queue.may_end.set()
    assert [reply.result() for reply in replies] == [[1], [2], [3], [4], [5]]
    assert queue.sent == [[0], [1, 2, 3], [4, 5]]


def test_an_error_reaches_only_the_request_that_caused_it(queue):
    first, bad, last = map(queue.add, (1, -1, 2))
    queue.may_end.set()
    assert (first.result(), last.result(), str(bad.exception())) == ([1], [2], "negative")


def test_a_cancelled_request_leaves_without_waiting_for_the_round(queue):
    cancelled, other = queue.add(1, work := Work()), queue.add(2)
    work.token.cancelled = True
    assert isinstance(cancelled.exception(), CancelledError)
    queue.may_end.set()
    assert (other.result(), queue.sent) == ([2], [[0], [2]])
