"""Indexing a model's rows before its first query comes."""

from contextlib import suppress

import numpy as np

from nearkin.core.model.fitted import FittedModel, index_rows
from nearkin.errors import ShardUnavailableError, TooLargeError, TooLongError
from nearkin.operations.context import Context
from nearkin.operations.models.binding import Binding

# A request will meet these errors itself, if they last.
PASSING = ShardUnavailableError, TooLargeError, TooLongError


def make_ready(context: Context, binding: Binding) -> None:
    with suppress(*PASSING):
        try_out(context, index_rows(binding.table, binding.spec, context))


def try_out(context: Context, model: FittedModel) -> None:
    """Search for one of the model's own rows, which builds and compiles what a query needs."""
    first = np.zeros(1, np.int64)
    queries = model.leave_out(model.table.fetch(first), first, context)
    model.vote(queries._replace(own=None), context, lists_voters=False)
