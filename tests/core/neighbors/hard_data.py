"""Seeded tables and queries that are hard on a filter, and a way to search them."""

import numpy as np
import pyarrow as pa
from pydantic import TypeAdapter

from nearkin.core.cache import Cache
from nearkin.core.features.encoding import fit_encoding
from nearkin.core.metrics import METRICS
from nearkin.core.neighbors.index import build_index
from nearkin.core.predict.voting import NeighborVotes, VoteConfig
from nearkin.core.table.block import Block
from nearkin.core.table.edits import new_table
from nearkin.core.table.schema import Column, Schema
from nearkin.core.work import Work
from nearkin.schemas.metrics import Metric

N_CLASSES = 3


def _outliers(random, shape):
    x = random.normal(size=shape)
    x[random.random(shape) < 0.3 / shape[1]] *= 1e7
    return x


def _far_queries(random, shape):
    x = random.normal(size=shape)
    x[-8:] *= 10.0 ** np.arange(1, 9)[:, None]
    return x


def _shell(random, shape):
    """Rows whose distances from the last query differ by less than float32 can tell."""
    x = random.normal(size=shape)
    x *= (1 + 1e-8 * random.random((len(x), 1))) / np.linalg.norm(x, axis=1, keepdims=True)
    x[-1] = 0
    return x + 0.3


KINDS = {
    "normal": lambda r, s: r.normal(size=s),
    "clusters": lambda r, s: (
        r.normal(size=s) + 5 * r.normal(size=(7, s[1]))[r.integers(7, size=s[0])]
    ),
    "offset": lambda r, s: 1.7e9 + r.normal(size=s) * 100,
    "two offsets": lambda r, s: r.normal(size=s) + 1e9 * r.integers(2, size=(s[0], 1)),
    "outliers": _outliers,
    "log-normal": lambda r, s: r.lognormal(sigma=2, size=s),
    "mixed scales": lambda r, s: r.normal(size=s) * 10.0 ** r.integers(-9, 10, size=s[1]),
    "tiny": lambda r, s: r.normal(size=s) * 1e-250,
    "huge": lambda r, s: r.normal(size=s) * 1e250,
    "duplicates": lambda r, s: r.normal(size=(4, s[1]))[r.integers(4, size=s[0])],
    "grid": lambda r, s: r.integers(3, size=s) * 0.1,
    "sparse": lambda r, s: r.normal(size=s) * (r.random(s) < 1 / s[1]),
    "sorted": lambda r, s: np.sort(r.normal(size=s), axis=0),
    "far queries": _far_queries,
    "near ties": _shell,
}


def draw(kind, n_rows, width, n_queries, seed=0):
    """Return rows, their classes, and queries of which the first few are rows."""
    random = np.random.default_rng([seed, n_rows, width])
    both = KINDS[kind](random, (n_rows + n_queries, width))
    rows, queries = both[:n_rows].copy(), both[n_rows:].copy()
    queries[:2] = rows[[0, -1]]
    y = random.integers(N_CLASSES, size=n_rows)
    y[:N_CLASSES] = range(N_CLASSES)
    return rows, y, queries


def block_of(rows, y):
    return Block(rows, {"y": pa.array(y)})


def table_of(rows, y):
    columns = [Column(f"x{j}", "number", pa.float64()) for j in range(rows.shape[1])]
    schema = Schema((*columns, Column("y", "target", pa.int64())), "classification")
    return new_table(schema, block_of(rows, y))


def index_of(table, metric, scaling="none", cache=None):
    cache, names = cache or Cache(2**33), table.schema.feature_names
    sent = dict(TypeAdapter(Metric).validate_python(metric))
    metric_spec = METRICS[sent["type"]].resolve(sent, scaling, table.schema, names)
    encoding = fit_encoding(table, names, cache)
    return build_index(table, encoding, metric_spec, cache)


def ask(index, queries, k, work=None, ties="share", weighting="uniform"):
    """Return the probabilities, and the listed neighbors' distances and positions."""
    vote_config = VoteConfig(
        np.arange(N_CLASSES), np.ones(N_CLASSES), N_CLASSES, ties == "share", False
    )
    found = [np.full((len(queries), size), np.nan) for size in (N_CLASSES, k, k)]

    def visit(rows, neighbors):
        predictions, voters = NeighborVotes(neighbors, vote_config).count(
            k, weighting, list_voters=True
        )
        assert np.isnan(found[0][rows]).all(), "a query was visited twice"
        for whole, part in zip(
            found, (predictions.output.table(), voters.distances, voters.positions), strict=True
        ):
            whole[rows] = part

    index.search(queries, k, work or Work(), visit)
    return found
