"""The training rows as the score's models see them, and the training loop that they share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import log_softmax

from nearkin.core.arrays import Floats, Ints
from nearkin.core.learned import N_FOLDS
from nearkin.core.learned.columns import Feature
from nearkin.core.work import Work

# A loss counts as improved only if it falls by this share, and by a least amount. Without the
# latter, the log loss of classes that never overlap would keep improving on its way to 0.
_LEAST_SHARE, _LEAST_LOG_LOSS, _LEAST_SQUARED_ERROR = 5e-4, 1e-4, 2e-6


@dataclass(frozen=True, eq=False)
class Problem:
    """`inputs` are the rows' unweighted feature coordinates, and `folds` their folds.

    `targets` is one-hot (n, n_classes) for classification, and standardized (n, 1) for regression.
    A model's raw output has the same shape, and holds logits or numbers.
    """

    features: tuple[Feature, ...]
    inputs: Floats
    targets: Floats
    folds: Ints

    @property
    def is_classification(self) -> bool:
        return bool(self.targets.shape[1] > 1)

    @cached_property
    def starts(self) -> Ints:
        """The first coordinate of each feature, and then the number of coordinates."""
        return np.cumsum([0, *(feature.n_coordinates for feature in self.features)])

    @cached_property
    def variances(self) -> Floats:
        """The total variance of each feature's coordinates."""
        return np.add.reduceat(self.inputs.var(axis=0), self.starts[:-1])

    @cached_property
    def baseline(self) -> Floats:
        """The best constant raw output."""
        means: Floats = self.targets.mean(axis=0)
        return np.log(means) if self.is_classification else means

    def weights(self, importance: Floats, power: float) -> Floats:
        """Return feature weights under which the variances sum to 1 at most.

        A feature's variance is made proportional to its `importance` to the given `power`. Nearly
        constant features, such as rare flags, are not inflated to reach that.
        """
        shares = importance**power * (self.variances > 0)
        return np.asarray(shares / (shares.sum() or 1) / np.maximum(self.variances, 0.05))

    def loss(self, raw: Floats) -> float:
        if self.is_classification:
            return float(-(log_softmax(raw, axis=1) * self.targets).sum() / len(raw))
        return float(((raw - self.targets) ** 2).mean())

    def improvements(
        self, advance: Callable[[int], Floats], n_steps: int, patience: int, work: Work
    ) -> Iterator[Floats]:
        """Train all folds in step, and yield the out-of-fold outputs whenever they improve.

        `advance(fold)` trains that fold's model a little more, and returns its output on the fold.
        Training stops after `patience` steps with no improvement.
        """
        best, best_step = np.inf, 0
        least = _LEAST_LOG_LOSS if self.is_classification else _LEAST_SQUARED_ERROR
        for step in range(n_steps):
            raw = np.empty(self.targets.shape)
            for fold, own in enumerate(work.part(step, n_steps).map(advance, range(N_FOLDS))):
                raw[self.folds == fold] = own
            if (loss := self.loss(raw)) < min(best * (1 - _LEAST_SHARE), best - least):
                best, best_step = loss, step
                yield raw
            elif step - best_step >= patience:
                return
