"""A fitted learned metric, and the encoding that it gives to a table."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.cache import Cache
from nearkin.core.features.encoding import Encoding, digest
from nearkin.core.learned import N_FOLDS
from nearkin.core.learned.columns import Feature, Scales, make_encoders
from nearkin.core.learned.scores import ALL_FOLDS, Network, Trees, write_scores
from nearkin.core.metrics.learned import Learned
from nearkin.core.predict.voting import WEIGHTINGS, Weighting
from nearkin.core.table.block import Block
from nearkin.core.table.schema import Column, Embedder, Schema, TaskName
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table

# Stands for the score among an encoding's columns. No real column can have this name.
SCORE = "\0score"
# The weightings that are chosen from. The others win only by chance, and give coarser results.
SMOOTH = [WEIGHTINGS.index("triangular"), WEIGHTINGS.index("gaussian")]


@dataclass(frozen=True, eq=False)
class Embedding:
    """The map from a row to its point, before the coordinates are weighted."""

    features: tuple[Feature, ...]
    task: TaskName
    scales: Scales
    trees: Trees
    network: Network
    bias: Floats

    @cached_property
    def key(self) -> bytes:
        arrays = map(np.asarray, (*self.scales, *self.trees, *self.network, self.bias))
        return digest(ascii((self.features, self.task)).encode(), *arrays)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    def encoding(self, table: Table) -> "LearnedEncoding":
        schema, score = table.schema, Column(SCORE, "vector", pa.float64(), len(self.bias))
        columns = (*map(schema.by_name.__getitem__, self.names), score)
        encoders = tuple(make_encoders(self.features, self.scales, schema))
        return LearnedEncoding(schema, columns, table.n_rows, table.summary, encoders, self)

    def metric_spec(self, weights: Floats) -> Learned:
        """`weights` has an entry for each feature, and a last one for the score."""
        return Learned(self.names, weights=weights, score_map=self)


@dataclass(frozen=True, eq=False)
class LearnedEncoding(Encoding):
    """Unlike other encodings, it gives a stored row another point than an equal query."""

    embedding: Embedding

    @cached_property
    def row_seconds(self) -> float:
        """The time for a query. A stored row needs only one of the five models."""
        n_weights = sum(layer.size for layer in self.embedding.network)
        return 5e-9 * len(self.embedding.trees.trees) + 2e-10 * n_weights

    @cached_property
    def key(self) -> bytes:
        return self.embedding.key

    @cached_property
    def widths(self) -> list[int]:
        features = self.embedding.features
        return [*(feature.n_coordinates for feature in features), len(self.embedding.bias)]

    def fingerprint(self, has_missing: Bools) -> bytes:
        return self.key

    def transform(self, block: Block, cache: Cache) -> Floats:
        return self._points(block, np.full(len(block), ALL_FOLDS), cache)

    def transform_stored(self, segment: Segment, cache: Cache) -> Floats:
        """A row's fold follows from its features, so appended rows and shards need no record."""
        folds = segment.hash_columns(self.embedding.names) % np.uint64(N_FOLDS)
        return self._points(segment.block, folds.astype(np.int64), cache)

    def _points(self, block: Block, folds: Ints, cache: Cache) -> Floats:
        points, own = super().transform(block, cache), self.embedding
        write_scores(own.trees, own.network, own.bias, own.task == "classification", folds, points)
        return points


@dataclass(frozen=True, eq=False)
class LearnedFit:
    """All that learning produced from `n_rows` rows of a dataset with the column `target`.

    `weights` weighs each feature's squared differences, and lastly the score's. `importance` is
    each feature's share of the mean squared distance between two rows. It includes the feature's
    part in the score, whose own share is `score_share`. `losses` is the leave-one-out loss at each
    of `ks` and each of `WEIGHTINGS`. `is_fallback` means that there was too little to learn from.
    `embedders` has the sentence model of each embedded column.
    """

    embedding: Embedding
    target: str
    n_rows: int
    weights: Floats
    importance: Floats
    score_share: float
    ks: Ints
    losses: Floats
    is_fallback: bool
    dataset_version: int = 0
    embedders: Mapping[str, Embedder] = field(default_factory=dict)

    @cached_property
    def metric_spec(self) -> Learned:
        return self.embedding.metric_spec(self.weights)

    def suits(self, schema: Schema) -> bool:
        """Return whether a dataset still has the columns and the task that were learned from."""
        return (schema.target_name, schema.task) == (self.target, self.embedding.task) and all(
            (column := schema.by_name.get(feature.name))
            and (column.type, column.width) == (feature.type, feature.width)
            and column.embedder == self.embedders.get(feature.name)
            for feature in self.embedding.features
        )

    def best_votes(self, k: int | None, weighting: Weighting | None) -> tuple[int, Weighting]:
        """Return `k` and `weighting`, with the best value in place of each that is None."""
        rows = range(len(self.ks)) if k is None else [int(np.abs(np.log(self.ks / k)).argmin())]
        columns = SMOOTH if weighting is None else [WEIGHTINGS.index(weighting)]
        _, row, column = min((self.losses[r, c], r, c) for r in rows for c in columns)
        return k or int(self.ks[row]), weighting or WEIGHTINGS[column]
