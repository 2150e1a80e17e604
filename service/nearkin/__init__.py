"""Exact k-nearest-neighbor prediction and evaluation as a service.

The names in `__all__` are the public Python interface, and `nearkin.client` has the client's too.
Every other module is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearkin.app import create_app
    from nearkin.client import (
        AsyncClient,
        Client,
        NearkinError,
        RequestError,
        ServerError,
        UnreachableError,
    )
    from nearkin.estimators import NearkinClassifier, NearkinImputer, NearkinRegressor

__all__ = [
    "AsyncClient",
    "Client",
    "NearkinClassifier",
    "NearkinError",
    "NearkinImputer",
    "NearkinRegressor",
    "RequestError",
    "ServerError",
    "UnreachableError",
    "create_app",
]

_MODULES = {
    "create_app": "app",
    "NearkinClassifier": "estimators",
    "NearkinImputer": "estimators",
    "NearkinRegressor": "estimators",
}


def __getattr__(name: str) -> Any:
    # Importing the package must not load the server, its compiler or scikit-learn.
    if name in __all__:
        return getattr(import_module(f"nearkin.{_MODULES.get(name, 'client')}"), name)
    raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
