"""The reasons in a prediction's reply: the columns that raised or lowered each answer most."""

from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.core.learned.reasons import score_effects
from nearkin.core.learned.score_map import LearnedEncoding
from nearkin.core.model.answers import Answers
from nearkin.core.model.fitted import FittedModel, Queries
from nearkin.core.model.spec import ModelSpec
from nearkin.core.predict.scores import ClassScores
from nearkin.core.table.block import Block
from nearkin.core.table.levels import level_of
from nearkin.core.table.schema import Schema
from nearkin.errors import InvalidInputError
from nearkin.operations.context import Context
from nearkin.schemas.base import Reply

N_REASONS = 5
# Splitting a score among the columns takes this many times as long as computing it.
_SLOWER = 5
_BYTES_PER_QUERY, _BYTES_PER_CELL = 3000, 80


def check_reasons(spec: ModelSpec) -> None:
    if spec.learned is None:
        raise InvalidInputError(
            "`reasons` come from the learned metric, and this model has a plain one; send "
            '`"metric": "learned"`, or include `explanation` for the parts of each distance.'
        )
    if spec.learned.adjusting is None:
        raise InvalidInputError(
            "`reasons` cannot be read from a metric that release 0.2 learned; save the model again."
        )


def list_reasons(
    context: Context, model: FittedModel, queries: Queries, answers: Answers
) -> list[Reply | None]:
    """A query that got no prediction gets None."""
    block, learned, encoding = queries.block, model.spec.learned, model.encoding
    assert block is not None and learned is not None and isinstance(encoding, LearnedEncoding)
    names, n_queries, output = model.spec.features, len(block), answers.votes.output
    context.expect(_SLOWER * n_queries * encoding.row_seconds)
    n_bytes = n_queries * (_BYTES_PER_QUERY + _BYTES_PER_CELL * len(names)) + 2 * block.nbytes
    context.cache.require(n_bytes, "Listing `reasons`")
    labels, outputs = None, np.zeros(n_queries, np.int64)
    if isinstance(output, ClassScores):
        assert answers.winners is not None
        positive = model.rule.positive
        shown = answers.winners if positive is None else np.full(n_queries, positive)
        labels, output = [answers.classes[i] for i in shown.tolist()], output.of(shown)
        place = {label: i for i, label in enumerate(learned.targets.classes)}
        outputs = np.array([place.get(label, -1) for label in labels], np.int64)
    bases, effects = score_effects(encoding, learned.targets, block, queries.points, outputs)
    largest = np.argsort(-abs(effects), axis=1, kind="stable")[:, :N_REASONS]
    cells = {j: _cells(block, model.table.schema, names[j]) for j in np.unique(largest).tolist()}
    is_refused = ~answers.votes.has_votes() if answers.refused is None else answers.refused
    reasons: list[Reply | None] = []
    for i, (base, total) in enumerate(zip(bases.tolist(), output.tolist(), strict=True)):
        listed = [
            {"column": names[j], "value": cells[j][i], "effect": effect}
            for j, effect in zip(largest[i].tolist(), effects[i, largest[i]].tolist(), strict=True)
            if effect
        ]
        other = total - base - sum(own["effect"] for own in listed)
        own = {"base": base, "effects": listed, "other": other}
        reasons.append(None if is_refused[i] else {"label": labels[i]} | own if labels else own)
    return reasons


def _cells(block: Block, schema: Schema, name: str) -> list[Any]:
    """Return the queries' own cells. A vector is too long to repeat, and gives None."""
    column = schema.by_name[name]
    if name in block.others:
        cells = block.others[name]
        return list((cells.cast(pa.string()) if column.type == "date" else cells).to_pylist())
    if column.type == "vector":
        return [None] * len(block)
    numbers, is_whole = block.numbers[:, schema.spans[name].start], column.dtype == pa.int64()
    return [
        None if x != x else int(x) if is_whole and x.is_integer() and abs(x) < 2**53 else x
        for x in numbers.tolist()
    ]


def reason_columns(reasons: list[Reply | None], label_type: pa.DataType | None) -> Reply:
    """Return a file's columns, which are the same whatever the queries are."""
    rows, columns = [own or {"effects": []} for own in reasons], dict[str, pa.Array]()
    if label_type is not None:
        columns["reason_label"] = pa.array([own.get("label") for own in rows], label_type)
    columns["reason_base"] = pa.array([own.get("base") for own in rows], pa.float64())
    for rank in range(N_REASONS):
        listed: list[Reply] = [
            own["effects"][rank] if rank < len(own["effects"]) else {} for own in rows
        ]
        values = [level_of(own.get("value")) for own in listed]
        name = f"reason_{rank + 1}"
        columns[f"{name}_column"] = pa.array([own.get("column") for own in listed], pa.string())
        columns[f"{name}_value"] = pa.array(values, pa.string())
        columns[f"{name}_effect"] = pa.array([own.get("effect") for own in listed], pa.float64())
    return columns | {"reason_other": pa.array([own.get("other") for own in rows], pa.float64())}
