"""The neighbors in a prediction's reply, and the explanation of their distances."""

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.learned.fit import SCORE
from nearkin.core.predict.explanation import distance_shares
from nearkin.core.predict.voting import Voters
from nearkin.core.table.table import Table
from nearkin.operations.context import Context
from nearkin.operations.models.fit import Fitted
from nearkin.operations.models.spec import Model
from nearkin.schemas.base import Reply

# As Python objects and then as JSON, without the column's name.
_BYTES_PER_NEIGHBOR, _BYTES_PER_CONTRIBUTION = 700, 100


def check_room_to_list(context: Context, model: Model, n_queries: int, *, explains: bool) -> None:
    names = model.features if explains else ()
    size = _BYTES_PER_NEIGHBOR + sum(_BYTES_PER_CONTRIBUTION + len(name) for name in names)
    n_neighbors = n_queries * model.fields.k
    purpose = f"{'Explaining' if explains else 'Listing'} {n_neighbors:,} neighbors"
    context.cache.require(n_neighbors * size, purpose, "lower `k`, or `include` less")


def list_neighbors(
    context: Context, table: Table, fitted: Fitted, voters: Voters, points: Floats | None
) -> Reply:
    """Return the reply's fields about neighbors. With the queries' `points`, explain them too."""
    lengths = (voters.positions >= 0).sum(axis=1).tolist()
    # Row 0 stands in for the neighbors that a query lacks, and is cut from the lists at the end.
    voters = voters._replace(positions=np.maximum(voters.positions, 0))
    positions, back = np.unique(voters.positions.ravel(), return_inverse=True)
    found, k = table.row_metadata(positions), voters.positions.shape[1]
    targets = found.targets[back]
    if table.task.is_classification:
        targets = np.array(table.task.classes, object)[targets.astype(np.int64)]
    columns = {"row": found.rows[back].tolist()}
    if found.ids is not None:
        columns["id"] = found.ids.take(back).to_pylist()
    columns["distance"] = voters.distances.ravel().tolist()
    columns["target"] = targets.tolist()
    columns["weight"] = voters.weights.ravel().tolist()
    reply: Reply = {"unlisted_weight": voters.unlisted}
    if points is not None:
        parts = _contributions(context, table, fitted, voters, points)
        names = [name for name in fitted.encoding.spans if name != SCORE]
        columns["contributions"] = [dict(zip(names, row.tolist(), strict=False)) for row in parts]
        if SCORE in fitted.encoding.spans:
            columns["score_contribution"] = parts[:, -1].tolist()
        reply["effective_k"] = voters.effective
    entries = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return {"neighbors": [entries[i * k : i * k + n] for i, n in enumerate(lengths)], **reply}


def _contributions(
    context: Context, table: Table, fitted: Fitted, voters: Voters, points: Floats
) -> Floats:
    """Return (n_queries × k, n_columns) parts, which add up to each neighbor's distance."""
    encoding, k = fitted.encoding, voters.positions.shape[1]
    parts = np.empty((len(points), k, len(encoding.columns)))
    batch = max(1, context.piece_bytes // (8 * k * encoding.width))
    for start in range(0, len(points), batch):
        context.work.check()
        positions, back = np.unique(voters.positions[start : start + batch], return_inverse=True)
        rows = encoding.transform_stored(table.fetch(positions), context.cache)
        for i, own in enumerate(back.reshape(-1, k), start):
            parts[i] = distance_shares(fitted.index.metric, encoding.widths, points[i], rows[own])
    return (parts * voters.distances[..., None]).reshape(-1, parts.shape[2])
