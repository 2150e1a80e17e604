"""scikit-learn estimators, which work in this process or against a server."""

from nearkin.estimators.classifier import NearkinClassifier
from nearkin.estimators.imputer import NearkinImputer
from nearkin.estimators.regressor import NearkinRegressor

__all__ = ["NearkinClassifier", "NearkinImputer", "NearkinRegressor"]
