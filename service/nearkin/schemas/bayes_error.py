"""The request and reply of `/bayes-error`."""

from pydantic import Field

from nearkin.schemas.base import Warnings
from nearkin.schemas.evaluate import Interval
from nearkin.schemas.model import Answered, ModelFields, Spec
from nearkin.schemas.outputs import Confidence
from nearkin.schemas.validation import Tested, ValidationField


class BayesErrorRequest(ValidationField, ModelFields):
    """The bounds use plain 1-NN, so `k`, `weighting` and `class_weights` are ignored."""

    confidence: Confidence = 0.95


class BayesErrorResponse(Tested):
    n: int = Field(description="The number of test rows.")
    answered: Answered
    nn_error: float = Field(
        description="The 1-NN error on the test rows. Tied neighbors share the vote equally."
    )
    lower: float = Field(description="Cover and Hart's asymptotic lower bound on the Bayes error.")
    upper: float = Field(description="Their upper bound, which is `nn_error`.")
    interval: Interval = Field(description="The bounds, widened by Wilson's interval of the error.")
    spec: Spec = Field(description="The 1-NN model as resolved.")
    warnings: Warnings
