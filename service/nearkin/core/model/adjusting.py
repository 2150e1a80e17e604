"""What a model with the adjusted vote needs beyond its index."""

from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.cache import Cache
from nearkin.core.features.encoding import Encoding
from nearkin.core.learned.fit import Targets
from nearkin.core.learned.score_map import LearnedEncoding
from nearkin.core.model.spec import ModelSpec
from nearkin.core.predict.adjusted import Adjuster
from nearkin.core.runtime import Runtime
from nearkin.core.table.schema import Label, Task
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.core.table.weights import RowWeights


class WithoutTypos(NamedTuple):
    """Weighs a row 0 if its target is outside a range, and otherwise as `others` does or 1."""

    low: float
    high: float
    others: RowWeights | None

    def of(self, segment: Segment, cache: Cache) -> Floats:
        targets = segment.targets(Task("regression"))
        weights = self.others.of(segment, cache) if self.others else 1.0
        return np.where((targets < self.low) | (targets > self.high), 0.0, weights)


def voting_weights(spec: ModelSpec, table: Table, sent: RowWeights | None) -> RowWeights | None:
    if not (spec.is_adjusted and spec.learned and spec.learned.targets.plausible):
        return sent
    (low, high), summary = spec.learned.targets.plausible, table.target_summary
    is_clean = low <= summary.low[0] and summary.high[0] <= high
    return sent if is_clean else WithoutTypos(low, high, sent)


def make_adjuster(
    spec: ModelSpec, table: Table, task: Task, encoding: Encoding, run: Runtime
) -> Adjuster | None:
    """The `table` may lack some of the task's classes."""
    if not (spec.is_adjusted and spec.learned):
        return None
    targets, classes = spec.learned.targets, task.classes

    def build() -> tuple[Floats, Floats]:
        purpose = f"Keeping the scores of {table.n_rows:,} rows"
        with run.cache.reserve(16 * table.n_rows * (len(classes) + 2), purpose):
            scores = table.map(_scores_of, encoding, targets, classes, run.cache)
            return np.concatenate(scores), np.concatenate(table.map(Segment.targets, task))

    scores, actual = run.cached(table, ("scores", encoding.key, classes), build)
    config, class_weights = spec.vote_config(table, task), np.ones(len(classes))
    class_weights[config.columns] = config.class_weights
    known = set(targets.classes) - set(targets.apart)
    is_unknown = np.array([label not in known for label in classes], np.bool_)
    is_bounded = not classes and targets.is_never_negative and table.target_summary.low[0] >= 0
    least = 0 if is_bounded else -np.inf
    return Adjuster(scores, actual, spec.score_votes, class_weights, is_unknown, least)


def _scores_of(
    segment: Segment, encoding: Encoding, targets: Targets, classes: tuple[Label, ...], cache: Cache
) -> Floats:
    assert isinstance(encoding, LearnedEncoding)
    return targets.scores(encoding.stored_scores(segment, cache), classes)
