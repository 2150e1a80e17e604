"""A Python client of the service. It loads none of the server's code."""

from nearkin.client.client import Client
from nearkin.client.errors import NearkinError, RequestError, ServerError, UnreachableError

__all__ = ["Client", "NearkinError", "RequestError", "ServerError", "UnreachableError"]
