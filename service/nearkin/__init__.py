"""Exact k-nearest-neighbor prediction and evaluation as a service.

The names in `__all__` are the public Python interface, and `nearkin.client` has the client's too.
Every other module is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearkin.app import create_app
    from nearkin.client import Client, NearkinError, RequestError, ServerError, UnreachableError

__all__ = [
    "Client",
    "NearkinError",
    "RequestError",
    "ServerError",
    "UnreachableError",
    "create_app",
]


def __getattr__(name: str) -> Any:
    # Importing the package must not load the server and its compiler.
    if name == "create_app":
        from nearkin.app import create_app

        return create_app
    if name in __all__:
        return getattr(import_module("nearkin.client"), name)
    raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
