"""The model: `resolve` makes a `ModelSpec`, and `fit` makes that a `FittedModel`."""

from nearkin.core.model.defaults import resolve
from nearkin.core.model.fitted import FittedModel
from nearkin.core.model.fitting import fit, load, table_of
from nearkin.core.model.spec import ModelSpec

__all__ = ["FittedModel", "ModelSpec", "fit", "load", "resolve", "table_of"]
