"""Collecting predictions within the memory budget."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from nearkin.core.predict.predictions import Collector
from nearkin.core.table.schema import Task
from nearkin.operations.context import Context
from nearkin.operations.models.spec import Model


@contextmanager
def collecting(context: Context, model: Model, n_rows: int, task: Task) -> Iterator[Collector]:
    """Yield a collector of `n_rows` predictions, whose memory stays reserved within the block."""
    with ExitStack() as stack:

        def reserve(n_bytes: int, purpose: str) -> None:
            stack.enter_context(context.cache.reserve(n_bytes, purpose))

        tracks_nearest = model.fields.vote_ties == "nearest"
        yield Collector(n_rows, len(task.classes), model.fields.k, tracks_nearest, reserve)
