"""Bounds on the Bayes error, which is the lowest error that any classifier could reach."""

import math


def cover_hart_lower(nn_error: float, n_classes: int) -> float:
    """Return Cover and Hart's lower bound from an asymptotic 1-NN error, for two or more classes.

    The upper bound is `nn_error` itself. An error above that of random guessing is capped there.
    """
    guessing = (n_classes - 1) / n_classes
    return guessing * (1 - math.sqrt(max(0.0, 1 - nn_error / guessing)))
