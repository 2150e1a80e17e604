"""All that learning produces."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.learned.score_map import ScoreMap
from nearkin.core.metrics.learned import Learned
from nearkin.core.predict.voting import WEIGHTINGS, Weighting
from nearkin.core.table.schema import Embedder, Label, Schema

# The weightings that are chosen from. The others win only by chance, and give coarser results.
SMOOTH = [WEIGHTINGS.index("triangular"), WEIGHTINGS.index("gaussian")]
# The adjusted vote is chosen among these, with Gaussian weights.
FEWEST_ADJUSTED, MOST_ADJUSTED = 5, 40
_LEAST_PROBABILITY = 1e-7


class Targets(NamedTuple):
    """What the score predicts: the `classes`, or (number − `center`) ÷ `unit`.

    A number outside `plausible` is taken for a typo. `is_never_negative` describes the others.
    The classes that stand `apart` are rare ones that their neighbors find better than the score.
    """

    classes: tuple[Label, ...] = ()
    center: float = 0.0
    unit: float = 1.0
    plausible: tuple[float, float] | None = None
    is_never_negative: bool = False
    apart: tuple[Label, ...] = ()

    def scores(self, points: Floats, classes: tuple[Label, ...]) -> Floats:
        """Return the points' scores as numbers, or as probabilities of today's `classes`."""
        if not classes:
            return self.center + self.unit * points[:, -1:]
        shares = np.maximum(points[:, -len(self.classes) :] ** 2, _LEAST_PROBABILITY)
        if classes != self.classes:
            place = {label: i for i, label in enumerate(self.classes)}
            shares = np.hstack([shares, np.full((len(shares), 1), _LEAST_PROBABILITY)])
            shares = shares.take([place.get(label, -1) for label in classes], axis=1)
        return np.asarray(shares / shares.sum(axis=1, keepdims=True))


class Adjusting(NamedTuple):
    """The best weight of the score in the adjusted vote, and its loss, laid out as `losses` are."""

    score_votes: Floats
    losses: Floats


@dataclass(frozen=True, eq=False)
class LearnedFit:
    """All that learning produced from `n_rows` rows of a dataset with the column `target`.

    `weights` weighs each feature's squared differences, and lastly the score's. `importance` is
    each feature's share of the variance of all effects on the score. `score_share` is the score's
    share of the mean squared distance between two rows. `losses` is the plain vote's leave-one-out
    loss at each of `ks` and each of `WEIGHTINGS`. `is_fallback` means that there was too little to
    learn from. `embedders` has the sentence model of each embedded column.

    Fits of stored format 2 have no `adjusting`, and their `targets` say nothing.
    """

    score_map: ScoreMap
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
    targets: Targets = field(default_factory=Targets)
    adjusting: Adjusting | None = None

    @cached_property
    def metric_spec(self) -> Learned:
        return self.score_map.metric_spec(self.weights)

    def suits(self, schema: Schema) -> bool:
        """Return whether a dataset still has the columns and the task that were learned from."""
        return (schema.target_name, schema.task) == (self.target, self.score_map.task) and all(
            (column := schema.by_name.get(feature.name))
            and (column.type, column.width) == (feature.type, feature.width)
            and column.embedder == self.embedders.get(feature.name)
            for feature in self.score_map.features
        )

    def best_votes(
        self, k: int | None, weighting: Weighting | None, *, adjusted: bool = False
    ) -> tuple[int, Weighting]:
        """Return `k` and `weighting`, with the best value in place of each that is None."""
        rows = [*range(len(self.ks))] if k is None else [self._nearest(k)]
        columns, losses = SMOOTH, self.losses
        if adjusted and self.adjusting:
            columns, losses = [WEIGHTINGS.index("gaussian")], self.adjusting.losses
            rows = [r for r in rows if FEWEST_ADJUSTED <= self.ks[r] <= MOST_ADJUSTED] or rows
        columns = columns if weighting is None else [WEIGHTINGS.index(weighting)]
        _, row, column = min((losses[r, c], r, c) for r in rows for c in columns)
        return k or int(self.ks[row]), weighting or WEIGHTINGS[column]

    def score_votes(self, k: int, weighting: Weighting) -> float:
        assert self.adjusting is not None
        return float(self.adjusting.score_votes[self._nearest(k), WEIGHTINGS.index(weighting)])

    def _nearest(self, k: int) -> int:
        return int(np.abs(np.log(self.ks / k)).argmin())
