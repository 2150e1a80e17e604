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

    def fit(self, X: Any, y: Any) -> Self:
        """Store the rows, and learn the metric if it is `learned`."""
        self._forget()
        return self._fit(X, numeric_targets(y, self), "regression", {})

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Return each row's number, or NaN if the model refuses the row."""
        return np.array(self._ask(X)["predictions"], np.float64)
