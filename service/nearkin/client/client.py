"""`Client`: each route as a method that blocks."""

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

import httpx

from .connections import Connections
from .routes import Routes
from .session import Session

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    route: Callable[Concatenate[Routes, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["Client", P], T]:
    """Return a method that runs `route`. Under `Session` it never suspends, so one step ends it."""

    @wraps(route)
    def method(self: "Client", /, *arguments: P.args, **keywords: P.kwargs) -> T:
        try:
            route(self._routes, *arguments, **keywords).send(None)
        except StopIteration as end:
            result: T = end.value
            return result
        raise AssertionError(f"{route.__name__} awaited something other than its session")

    return method


class Client:
    """A connection to a server. It is safe to share between threads.

    Keyword arguments are the route's fields or options, and replies are its JSON as dicts.
    `progress` is called with the fraction done, and makes a computation run as a job.

    `url` and `key` default to NEARKIN_URL and NEARKIN_API_KEY. `timeout` is the seconds to wait for
    a reply, and does not limit a job. `retries` limits the repeats after `Retry-After` or a lost
    connection. `http` is an httpx client to use, which keeps its own timeout and base URL and is
    left open.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        timeout: float | None = 600,
        retries: int = 3,
        http: httpx.Client | None = None,
    ) -> None:
        self._own = None if http else Connections(timeout)
        self._routes = Routes(Session(http or self._own, url, key, retries))

    def close(self) -> None:
        if self._own:
            self._own.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    datasets = _blocking(Routes.datasets)
    dataset = _blocking(Routes.dataset)
    columns = _blocking(Routes.columns)
    create_dataset = _blocking(Routes.create_dataset)
    upload = _blocking(Routes.upload)
    append = _blocking(Routes.append)
    retype = _blocking(Routes.retype)
    rows = _blocking(Routes.rows)
    export = _blocking(Routes.export)
    patch_rows = _blocking(Routes.patch_rows)
    delete_rows = _blocking(Routes.delete_rows)
    delete_dataset = _blocking(Routes.delete_dataset)
    dataset_versions = _blocking(Routes.dataset_versions)
    restore_dataset = _blocking(Routes.restore_dataset)

    models = _blocking(Routes.models)
    model = _blocking(Routes.model)
    save_model = _blocking(Routes.save_model)
    model_versions = _blocking(Routes.model_versions)
    restore_model = _blocking(Routes.restore_model)
    performance = _blocking(Routes.performance)
    refit = _blocking(Routes.refit)
    promote = _blocking(Routes.promote)
    delete_model = _blocking(Routes.delete_model)

    predict = _blocking(Routes.predict)
    predict_file = _blocking(Routes.predict_file)
    neighbors = _blocking(Routes.neighbors)
    distances = _blocking(Routes.distances)

    evaluate = _blocking(Routes.evaluate)
    curves = _blocking(Routes.curves)
    thresholds = _blocking(Routes.thresholds)
    tune = _blocking(Routes.tune)
    compare = _blocking(Routes.compare)
    audit = _blocking(Routes.audit)
    bayes_error = _blocking(Routes.bayes_error)
    plot = _blocking(Routes.plot)

    duplicates = _blocking(Routes.duplicates)
    outliers = _blocking(Routes.outliers)
    fill = _blocking(Routes.fill)

    start_job = _blocking(Routes.start_job)
    job = _blocking(Routes.job)
    job_result = _blocking(Routes.job_result)
    cancel_job = _blocking(Routes.cancel_job)
    live = _blocking(Routes.live)
    ready = _blocking(Routes.ready)
    metrics = _blocking(Routes.metrics)
    server_metadata = _blocking(Routes.server_metadata)
    model_metadata = _blocking(Routes.model_metadata)
    model_ready = _blocking(Routes.model_ready)
    infer = _blocking(Routes.infer)
