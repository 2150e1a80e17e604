"""One module for each metric, with all that is particular to it."""

from nearkin.core.metrics.base import MetricSpec
from nearkin.core.metrics.cosine import Cosine
from nearkin.core.metrics.gower import Gower
from nearkin.core.metrics.learned import Learned
from nearkin.core.metrics.mahalanobis import Mahalanobis
from nearkin.core.metrics.minkowski import Minkowski

# By the `type` that a request sends.
METRICS: dict[str, type[MetricSpec]] = {
    "euclidean": Minkowski,
    "manhattan": Minkowski,
    "chebyshev": Minkowski,
    "hamming": Minkowski,
    "minkowski": Minkowski,
    "mahalanobis": Mahalanobis,
    "cosine": Cosine,
    "gower": Gower,
    "learned": Learned,
}
