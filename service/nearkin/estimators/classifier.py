"""`NearkinClassifier`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from nearkin.client.values import plain
from nearkin.errors import listing, quote
from nearkin.estimators.base import NearkinEstimator
from nearkin.estimators.inputs import encode_labels
from nearkin.estimators.training import Fields


@dataclass(eq=False, repr=False, kw_only=True)
class NearkinClassifier(ClassifierMixin, NearkinEstimator):  # type: ignore[misc]
    """A k-nearest-neighbor classifier of arrays, data frames or strings.

    The parameters from `ignore` to `embedding` are the options of an upload, and the others but
    `url` and `prefix` are the fields of a stored model. None leaves one at its default.
    `class_weights` may also be a dict from labels to weights.

    Without `url` the model runs in this process. With it, `fit` stores a dataset and a model on
    that server, under `prefix` and a random suffix, until the estimator is dropped or closed.
    """

    vote_ties: str | None = None
    class_weights: Any = None
    positive_label: Any = None
    threshold: float | None = None
    goal: Any = None
    strict: bool | None = None
    costs: Any = None

    def fit(self, X: Any, y: Any) -> Self:
        """Store the rows, and learn the metric if it is `learned`."""
        self._forget()
        # The model sees only the classes' indices, so a label can be any object.
        self.classes_, indices = encode_labels(y, self)
        return self._fit(X, indices, "classification", self._class_fields())

    def _class_fields(self) -> Fields:
        fields = self._given("vote_ties", "threshold", "goal", "strict")
        if self.positive_label is not None:
            fields["positive_label"] = self._index(self.positive_label, "positive_label")
        if (weights := self.class_weights) is not None:
            if isinstance(weights, Mapping):
                weights = [{"label": label, "weight": weight} for label, weight in weights.items()]
            if isinstance(weights, list):
                weights = [
                    entry | {"label": self._index(entry.get("label"), "class_weights")}
                    if isinstance(entry, dict)
                    else entry
                    for entry in weights
                ]
            fields["class_weights"] = plain(weights)
        if (costs := self.costs) is not None:
            if isinstance(costs, dict) and "classes" in costs:
                costs = costs | {"classes": [self._index(c, "costs") for c in costs["classes"]]}
            fields["costs"] = plain(costs)
        return fields

    def _index(self, label: Any, field: str) -> int:
        for index, known in enumerate(self.classes_):
            if known == label:
                return index
        raise ValueError(
            f"`{field}` has {quote(label)}, which is not in y; use one of "
            f"{listing(self.classes_.tolist())}."
        )

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each row's label. If the model refuses a row, that is None, in an object array."""
        indices = self._ask(X)["predictions"]
        labels: NDArray[Any] = self.classes_[[index or 0 for index in indices]]
        if None in indices:
            labels = labels.astype(object)
            labels[[index is None for index in indices]] = None
        return labels

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return each class's share of the vote, as (n_rows, n_classes) in `classes_` order."""
        reply = self._ask(X, "probabilities")
        shares = np.zeros((len(reply["predictions"]), len(self.classes_)))
        shares[:, list(reply["classes"])] = reply["probabilities"]
        return shares
