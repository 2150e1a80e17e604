"""Exact k-nearest-neighbor prediction and evaluation as a service.

The names in `__all__` are the public Python interface. Every other module is private.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearkin.app import create_app

__all__ = ["create_app"]


def __getattr__(name: str) -> Any:
    # Importing the package must not load the server and its compiler.
    if name == "create_app":
        from nearkin.app import create_app

        return create_app
    raise AttributeError(f"module 'nearkin' has no attribute {name!r}")
