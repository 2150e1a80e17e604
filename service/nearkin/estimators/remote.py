"""A model on a server, under a random name, for as long as its estimator lives."""

import atexit
import os
import secrets
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import httpx

from nearkin.client import Client, NearkinError, RequestError
from nearkin.estimators.training import Fields, Training

_DELETE_SECONDS = 30


@contextmanager
def _as_value_errors() -> Iterator[None]:
    try:
        yield
    except RequestError as error:
        if error.code in ("invalid_input", "too_large"):
            raise ValueError(error.message) from error
        raise


def _was_not_applied(error: BaseException) -> bool:
    return isinstance(error, RequestError) or isinstance(error.__cause__, httpx.ConnectError)


def _delete(url: str, key: str, name: str, owner: int) -> None:
    """Delete a model and its dataset, unless this process is a fork of the one that made them."""
    if os.getpid() != owner:
        return
    # The garbage collector can call this while another request holds a shared client's locks.
    with Client(url, key, timeout=_DELETE_SECONDS) as client:
        for delete in client.delete_model, client.delete_dataset:
            try:
                delete(name)
            except NearkinError as error:
                if error.code != "not_found":
                    message = f"{name!r} may be left on the server; delete it there. {error}"
                    warnings.warn(message, stacklevel=1)
                    return


class RemoteBackend:
    """`name` is that of both the dataset and the model, while they are stored."""

    def __init__(self, training: Training, url: str, prefix: str) -> None:
        self._training, self._url, self._prefix = training, url, prefix
        self.name: str | None = None
        self._release: Callable[[], object] | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy stores its own rows, so that neither depends on how long the other lives.
        return RemoteBackend, (self._training, self._url, self._prefix)

    def load(self) -> tuple[Fields, Fields]:
        training, name = self._training, f"{self._prefix}-{secrets.token_hex(12)}"
        client, key = self._client, os.environ.get("NEARKIN_API_KEY", "")
        # This comes first, since an upload may be applied although it is interrupted.
        release = self._release = weakref.finalize(self, _delete, self._url, key, name, os.getpid())
        dataset = None
        with _as_value_errors():
            try:
                dataset = client.upload(name, training.content, format="arrow", **training.options)
                model = client.save_model(name, dataset=name, **training.fields)
            except BaseException as error:
                if dataset is None and _was_not_applied(error):
                    release.detach()
                release()
                raise
        self.name = name
        return dataset, model

    def predict(self, content: bytes, include: list[str]) -> Fields:
        name = self._stored_name()
        with _as_value_errors():
            return self._client.predict(content, model=name, format="arrow", include=include)

    def fill(self, fields: Fields) -> Fields:
        name = self._stored_name()
        with _as_value_errors():
            return self._client.fill(dataset=name, **fields)

    def _stored_name(self) -> str | None:
        with self._lock:
            if self.name is None:
                self.load()
            return self.name

    @property
    def _client(self) -> Client:
        return _connection(self._url, os.environ.get("NEARKIN_API_KEY"), os.getpid())

    def close(self) -> None:
        self.name = None
        if self._release:
            self._release()


@cache
def _connection(url: str, key: str | None, process: int) -> Client:
    """Return a client that estimators share. A forked `process` must not share its sockets."""
    client = Client(url, key)
    atexit.register(client.close)
    return client
