"""`NearkinRegressor`."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin

from nearkin.estimators.base import NearkinEstimator
from nearkin.estimators.inputs import numeric_targets


class NearkinRegressor(RegressorMixin, NearkinEstimator):  # type: ignore[misc]
    """A k-nearest-neighbor regressor of arrays, data frames or strings.

    Its parameters are those of `NearkinClassifier` that are not about classes.
    """

    def __init__(
        self,
        k: int | None = None,
        *,
        metric: Any = None,
        scaling: str | None = None,
        weighting: str | None = None,
        features: Any = None,
        where: Any = None,
        row_weights: str | None = None,
        ties: str | None = None,
        abstain: Any = None,
        ignore: Any = None,
        number: Any = None,
        category: Any = None,
        text: Any = None,
        date: Any = None,
        day_first: bool | None = None,
        missing: Any = None,
        embedding: str | None = None,
        url: str | None = None,
        prefix: str = "sklearn",
    ) -> None:
        self.k = k
        self.metric = metric
        self.scaling = scaling
        self.weighting = weighting
        self.features = features
        self.where = where
        self.row_weights = row_weights
        self.ties = ties
        self.abstain = abstain
        self.ignore = ignore
        self.number = number
        self.category = category
        self.text = text
        self.date = date
        self.day_first = day_first
        self.missing = missing
        self.embedding = embedding
        self.url = url
        self.prefix = prefix

    def fit(self, X: Any, y: Any) -> Self:
        """Store the rows, and learn the metric if it is `learned`."""
        self._forget()
        return self._fit(X, numeric_targets(y, self), "regression", {})

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Return each row's number, or NaN if the model refuses the row."""
        return np.array(self._ask(X)["predictions"], np.float64)
