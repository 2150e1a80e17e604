"""Scores, curves and intervals for predictions. An undefined value is NaN in these modules."""

import numpy as np

from nearkin.core.evaluation.ranking import rank
from nearkin.core.evaluation.sequential import Bar
from nearkin.core.predict.scores import ClassScores


def compile_kernels() -> None:
    """Run each kernel once, so that no request waits for the compiler."""
    rank(np.array([0.0, 1.0]), np.array([False, True]))
    scores = ClassScores.from_table(np.eye(2))
    scores.of(0)
    scores.largest()
    Bar([1.0], [1.0]).rise(np.ones(1))
