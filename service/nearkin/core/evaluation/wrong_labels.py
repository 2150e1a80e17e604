"""Scoring how likely each row's label is wrong, from its out-of-sample probabilities.

As in confident learning (Northcutt, Jiang and Chuang 2021), a class is judged against its own usual
confidence: the mean probability that its rows get for it. A rare class is seldom the likeliest, so
a plain vote would call most of its rows wrong.
"""

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.predict.scores import ClassScores

# A row is suspect below this share of its class's usual confidence.
_DOUBTFUL = 0.5
# A class whose usual confidence goes less of the way than this, from its share of the rows to 1,
# is one that the model cannot recognize. Nothing then speaks against any of its rows.
_LEAST_SKILL = 0.05


def doubts(probabilities: ClassScores, actual: Ints) -> tuple[Ints, Floats]:
    """Return each row's likeliest other class, and a score up to 1 that is positive if suspect."""
    own, counts = probabilities.of(actual), np.bincount(actual, minlength=probabilities.n_classes)
    usual = np.bincount(actual, own, len(counts)) / np.maximum(counts, 1)
    shares = counts / len(actual)
    is_judged = usual - shares > _LEAST_SKILL * (1 - shares)
    # A label that only one row has cannot be recognized either, but may well be a typo.
    is_judged |= counts == 1
    rivals, done = np.empty(len(actual), np.int64), 0
    for chunk in probabilities.chunks():
        table, part = chunk.table(), slice(done, done + len(chunk))
        table[np.arange(len(chunk)), actual[part]] = -1
        rivals[part], done = table.argmax(axis=1), part.stop
    usual = np.where(usual > 0, usual, 1)
    for_own, for_rival = own / usual[actual], probabilities.of(rivals) / usual[rivals]
    is_suspect = is_judged[actual] & (for_own < _DOUBTFUL) & (rivals != actual)
    return rivals, np.where(is_suspect, np.minimum(for_rival, 1) - for_own, 0)
