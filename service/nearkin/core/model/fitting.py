"""Fitting a model to a table, from its spec or from its bytes."""

from collections.abc import Mapping, Sequence

import orjson

from nearkin.core.ingest import Roles, cells_from_records, infer
from nearkin.core.learned.serialize import read_fit
from nearkin.core.model.calibration import calibrated
from nearkin.core.model.columns import resolve_weights, resolve_where
from nearkin.core.model.defaults import resolve
from nearkin.core.model.fitted import FittedModel, index_rows
from nearkin.core.model.learning import with_learned_metric
from nearkin.core.model.novelty import with_novelty
from nearkin.core.model.pairs import Pairs
from nearkin.core.model.recalibration import recalibrated
from nearkin.core.model.spec import ModelSpec, check_k
from nearkin.core.model.targets import voting_rows
from nearkin.core.runtime import Runtime
from nearkin.core.table.edits import new_table
from nearkin.core.table.table import Table
from nearkin.errors import InvalidInputError


def table_of(rows: Sequence[Mapping[str, object]], target: str) -> Table:
    """Return a table of JSON rows, whose columns are typed as an upload's are."""
    schema, block, _ = infer(cells_from_records(rows), Roles(target=target))
    return new_table(schema, block)


def check(table: Table, spec: ModelSpec, run: Runtime) -> None:
    """Raise what would keep a spec from fitting, as far as that is quick to see."""
    check_k(spec.k, table.n_rows)
    spec.rule(table.task)
    resolve_where(run, table, spec.where)
    resolve_weights(run, table, spec.row_weights)


def fit(
    table: Table, spec: ModelSpec, run: Runtime | None = None, recent: Pairs | None = None
) -> FittedModel:
    """Learn any metric that `spec` lacks, index the rows, and calibrate what it asks for.

    Each of these steps is kept in the runtime's cache, for as long as the table lives. If there
    are enough `recent` outcomes, it is calibrated on those.
    """
    run = run or Runtime()
    table = voting_rows(table, spec.target, spec.task, run)
    check(table, spec, run)
    model = index_rows(table, with_learned_metric(table, spec, run.part(0, 10, 9)), run)
    if "farthest" in (spec.abstain or ()):
        model = with_novelty(model, run)
    if spec.coverage is None:
        return model
    run = run.without_progress()
    return calibrated(model, run) if recent is None else recalibrated(model, recent, run)


def load(content: bytes, table: Table, run: Runtime | None = None) -> FittedModel:
    """Return the model that wrote `content` with `to_bytes`, with the rows of `table` voting."""
    fields, _, learned = content.partition(b"\n")
    spec, run = resolve(orjson.loads(fields), table), run or Runtime()
    table = voting_rows(table, spec.target, spec.task, run)
    if learned:
        if not (own := read_fit(learned)).suits(table.schema):
            raise InvalidInputError("The metric was learned from other columns than this table's.")
        spec = spec.with_fit(own, table.n_rows)
    return fit(table, spec, run)
