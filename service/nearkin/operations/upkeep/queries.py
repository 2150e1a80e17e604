"""Which columns of a stored model's recent queries differ from its training rows."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import sqlalchemy as sa

from nearkin.core.arrays import Ints
from nearkin.core.evaluation.shift import Shift, count_in, find_shifts, make_bins
from nearkin.core.model.pairs import Pairs
from nearkin.core.table.block import Block, join_blocks
from nearkin.core.table.views import under_schema
from nearkin.operations.context import Context
from nearkin.operations.datasets.selection import positions_of
from nearkin.operations.models.binding import Binding
from nearkin.store import history, outcomes
from nearkin.store.outcomes import Json

# Older queries fade, so that the counts stand for about this many of the latest.
_LATEST, _LEAST = 1000, 30
_TRAINING_ROWS, _GROWTH = 5000, 1.1

Sample = Sequence[Block]


def _training_rows(context: Context, binding: Binding, before: int | None = None) -> Block:
    """Return a sample of the rows that vote, or of those among the first `before` of them."""
    table = binding.table
    n_rows = before or table.n_rows
    size = min(n_rows, _TRAINING_ROWS, table.rows_within(context.piece_bytes))
    return table.fetch(np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))).block


def _blocks(sample: Sample) -> Iterator[Block]:
    """Queries of one kind are joined, since counting takes as long for one as for many."""
    kinds = dict[object, list[Block]]()
    for own in sample:
        kinds.setdefault(own.kind, []).append(own)
    yield from map(join_blocks, kinds.values())


def with_queries(context: Context, binding: Binding, seen: Json | None, sample: Sample) -> Json:
    """Add some queries to the counts that were `seen`. A refit keeps those, and their bins."""
    stored, schema = binding.stored, binding.table.schema
    assert stored is not None
    types = [schema.by_name[name].type for name in binding.spec.features]
    shape = [stored.origin, binding.dataset.created, types]
    # A plain model gets no new revisions, but its rows are renewed as well.
    growth = 0 if binding.spec.learned else int(math.log(binding.table.next_row, _GROWTH))
    revision = [stored.version, growth]
    if seen is None or seen["shape"] != shape:
        bins = make_bins(_training_rows(context, binding), schema, binding.spec.features)
        seen = {"shape": shape, "bins": bins, "revision": None, "n": 0, "counts": {}}
    if seen["revision"] != revision:
        expected = count_in(seen["bins"], _training_rows(context, binding), schema)
        seen = seen | {"revision": revision, "expected": expected}
    n_rows, counts = seen["n"], seen["counts"]
    for block in _blocks(sample):
        own = schema if block.numbers.shape[1] == schema.width else schema.plain
        if block.numbers.shape[1] != own.width or not block.others.keys() >= {*seen["bins"]} - {
            *own.spans
        }:
            continue
        kept = min(1, max(0, _LATEST - len(block)) / max(n_rows, 1))
        counts = {
            name: (kept * np.array(counts.get(name, 0.0)) + new).tolist()
            for name, new in count_in(seen["bins"], block, own).items()
        }
        n_rows = kept * n_rows + len(block)
    return seen | {"n": n_rows, "counts": counts}


def keep_queries(context: Context, binding: Binding, sample: Sample) -> None:
    """A sample is dropped if another server's, or a purge, has come between."""
    assert binding.stored is not None
    name, dataset = binding.stored.name, binding.dataset
    new = with_queries(
        context, binding, old := context.catalog.read(outcomes.get_note, name, "queries"), sample
    )

    def keep(connection: sa.Connection) -> None:
        is_same = history.last_purge(connection, dataset.name) == dataset.purged
        if is_same and outcomes.get_note(connection, name, "queries") == old:
            outcomes.put_note(connection, name, "queries", new)

    context.catalog.keep(keep)


def find_drift(context: Context, binding: Binding, pairs: Pairs) -> list[Shift]:
    """A model that has hardly been asked is judged by the rows of its latest outcomes."""
    assert binding.stored is not None
    name, tally = (
        binding.stored.name,
        context.tallies.get((binding.stored.name, binding.stored.version)),
    )
    seen = context.catalog.read(outcomes.get_note, name, "queries")
    sample = list(tally.queries.copy()) if tally else []
    seen = with_queries(context, binding, seen, sample) if seen or sample else None
    if seen and seen["n"] >= _LEAST:
        return find_shifts(seen["expected"], seen["counts"])
    return _drift_of_rows(context, binding, pairs["row"][pairs["row"] >= 0][-_LATEST:])


def _drift_of_rows(context: Context, binding: Binding, numbers: Ints) -> list[Shift]:
    newest, schema = context.catalog.state.datasets.get(binding.dataset.name), binding.table.schema
    if len(numbers) < _LEAST or newest is None or newest.created != binding.dataset.created:
        return []
    table = context.opened(newest).table
    positions = positions_of(
        table, numbers[-table.rows_within(context.piece_bytes) :], None, context.cache
    )
    if not len(positions):
        return []
    n_earlier = int(
        np.min(
            positions_of(binding.table, numbers, None, context.cache), initial=binding.table.n_rows
        )
    )
    training = _training_rows(context, binding, n_earlier if n_earlier >= _LEAST else None)
    bins, rows = (
        make_bins(training, schema, binding.spec.features),
        under_schema(table.fetch(positions), schema),
    )
    return find_shifts(count_in(bins, training, schema), count_in(bins, rows.block, schema))
