"""The Python clients of the service. They load none of the server's code.

This folder is also installed by itself, as `nearkin_client`, so its imports are relative.
"""

from .async_client import AsyncClient
from .client import Client
from .errors import NearkinError, RequestError, ServerError, UnreachableError

__all__ = [
    "AsyncClient",
    "Client",
    "NearkinError",
    "RequestError",
    "ServerError",
    "UnreachableError",
]
