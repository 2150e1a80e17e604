"""The training rows as the score's models see them, and the training loop that they share."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.special import log_softmax

from nearkin.core.arrays import Bools, Floats, Ints, Singles
from nearkin.core.work import Work

# The kinds of input. The network takes a STRAIGHT one only linearly, and trees skip a WIDE one too.
UNUSED, ORDERED, CODE, STRAIGHT, WIDE = range(5)
# A loss counts as improved only if it falls by this share, and by a least amount. Without the
# latter, the log loss of classes that never overlap would keep improving on its way to 0.
_LEAST_SHARE, _LEAST_LOG_LOSS, _LEAST_SQUARED_ERROR = 5e-4, 1e-4, 2e-6
_MOST_WATCHED = 25_000


@dataclass(frozen=True, eq=False)
class Problem:
    """`inputs` has all rows' inputs for each fold's model, and `kinds` the kind of each input.

    `targets` is one-hot (n, n_classes) for classification, and standardized (n, 1) for regression.
    A model's raw output has the same shape, and holds logits or numbers.
    """

    inputs: Sequence[Singles]
    kinds: Ints
    targets: Floats
    folds: Ints

    @property
    def is_classification(self) -> bool:
        return bool(self.targets.shape[1] > 1)

    @cached_property
    def baseline(self) -> Floats:
        """The best constant raw output."""
        means: Floats = self.targets.mean(axis=0)
        return np.log(means.clip(1e-9)) if self.is_classification else means

    def without(self, inputs: Bools) -> "Problem":
        return replace(self, kinds=np.where(inputs, UNUSED, self.kinds))

    def loss(self, raw: Floats) -> float:
        if self.is_classification:
            return float(-(log_softmax(raw, axis=1) * self.targets).sum() / len(raw))
        return float(((raw - self.targets) ** 2).mean())

    def improvements(
        self, folds: Sequence["Learner"], n_steps: int, patience: int, work: Work
    ) -> Iterator[None]:
        """Train all folds in step, and yield whenever their out-of-fold outputs improve.

        Training stops after `patience` steps with no improvement, or more if it has run for long.
        """
        best, best_step = np.inf, 0
        least = _LEAST_LOG_LOSS if self.is_classification else _LEAST_SQUARED_ERROR
        watched = np.flatnonzero(self.is_watched)
        tested = replace(self, targets=self.targets[watched], folds=self.folds[watched])
        for step in range(n_steps):
            loss = tested.loss(tested.out_of_fold(_step(folds, work.part(step, n_steps))))
            if loss < min(best * (1 - _LEAST_SHARE), best - least):
                best, best_step = loss, step
                yield
            elif step - best_step >= patience + best_step // 10:
                return

    @cached_property
    def is_watched(self) -> Bools:
        """The rows whose loss decides when training stops."""
        return np.asarray(np.arange(len(self.folds)) % -(-len(self.folds) // _MOST_WATCHED) == 0)

    def out_of_fold(self, outputs: Sequence[Floats]) -> Floats:
        """Join each fold's outputs on its own rows."""
        raw = np.empty(self.targets.shape)
        for fold, own in enumerate(outputs):
            raw[self.folds == fold] = own
        return raw


class Learner(Protocol):
    def train_half_step(self) -> None: ...

    def watched_outputs(self) -> Floats: ...


def _step(folds: Sequence[Learner], work: Work) -> list[Floats]:
    """Five whole steps would leave one of two or four threads idle, so each is taken in halves."""
    locks, halves, outputs = [threading.Lock() for _ in folds], [0] * len(folds), {}

    def run(fold: int) -> None:
        with locks[fold]:
            folds[fold].train_half_step()
            halves[fold] += 1
            if halves[fold] == 2:
                outputs[fold] = folds[fold].watched_outputs()

    work.map(run, [*range(len(folds))] * 2)
    return [outputs[fold] for fold in range(len(folds))]
