"""Collecting predictions within the memory budget."""

from collections.abc import Iterator
from contextlib import contextmanager

from nearkin.core.predict.predictions import Collector
from nearkin.core.table.schema import Task
from nearkin.operations.context import Context
from nearkin.operations.models.spec import Model


@contextmanager
def collecting(context: Context, model: Model, n_rows: int, task: Task) -> Iterator[Collector]:
    """Yield a collector of `n_rows` predictions, whose memory stays reserved within the block."""
    with context.cache.step() as ledger:
        tracks_nearest = model.fields.vote_ties == "nearest"
        yield Collector(n_rows, len(task.classes), model.fields.k, tracks_nearest, ledger)
