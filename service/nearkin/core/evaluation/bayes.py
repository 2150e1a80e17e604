"""How low any classifier's error could go."""

import math


def cover_hart_lower(nn_error: float, n_classes: int) -> float:
    """Return the least Bayes error that an asymptotic 1-NN error allows, for two or more classes.

    The greatest is `nn_error` itself. An error above that of guessing counts as guessing.
    """
    guessing = (n_classes - 1) / n_classes
    return guessing * (1 - math.sqrt(max(0.0, 1 - nn_error / guessing)))
