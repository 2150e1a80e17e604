"""A model in this process. It calls the operations directly, with no port, file or idle thread."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from nearkin.core.blas import one_blas_thread
from nearkin.core.cache import Cache
from nearkin.core.work import Work, working_as
from nearkin.errors import InvalidInputError, ServiceError, TooLargeError
from nearkin.estimators.training import Fields, Training
from nearkin.operations.cleaning.fill import fill
from nearkin.operations.context import Context, Preconditions
from nearkin.operations.datasets.upload import Upload
from nearkin.operations.datasets.write import put_dataset
from nearkin.operations.evaluation.thresholds import threshold_for
from nearkin.operations.models import registry
from nearkin.operations.models.snapshot import take_snapshot
from nearkin.operations.prediction.batch import predict_file
from nearkin.operations.prediction.predict import prepare
from nearkin.schemas.cleaning import FillRequest
from nearkin.schemas.datasets import FileQuery, UploadQuery
from nearkin.schemas.predict import PredictFields
from nearkin.schemas.stored_models import ModelRequest
from nearkin.settings import Settings
from nearkin.store.catalog import Catalog
from nearkin.store.records import StoredModel

_NAME = "training"


@contextmanager
def _working(idle: Context) -> Iterator[Context]:
    """Yield a context with threads, as a server gives to a job."""
    threads = idle.settings.threads
    with one_blas_thread, ThreadPoolExecutor(threads) as pool:
        work = Work(pool, threads)
        try:
            with idle.cache.step(), working_as(work):
                yield replace(idle, work=work)
        except ValidationError as error:
            faults = (f"`{'.'.join(map(str, e['loc']))}`: {e['msg']}" for e in error.errors())
            raise ValueError("; ".join(faults)) from None
        except ServiceError as error:
            kind = ValueError if isinstance(error, InvalidInputError | TooLargeError) else OSError
            raise kind(str(error)) from None
        finally:
            work.token.cancelled = True  # After Ctrl-C, the pool's threads must stop too.


def _upload(content: bytes, options: FileQuery) -> Upload:
    return Upload(memoryview(content), None, None, options)


class LocalBackend:
    def __init__(self, training: Training, stored: StoredModel | None = None) -> None:
        self._training, self._stored = training, stored
        self._idle: Context | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        # The stored model holds the learned metric, so that a copy need not learn it again.
        return LocalBackend, (self._training, self._stored)

    def load(self) -> tuple[Fields, Fields]:
        settings = Settings(store="memory", workers=1, cluster=None)
        memory, training = Cache(settings.memory_budget), self._training
        idle = Context(settings, Catalog(None, memory), "job", cache=memory)
        with _working(idle) as context:
            options = UploadQuery.model_validate(training.options | {"format": "arrow"})
            fields = ModelRequest.model_validate(training.fields | {"dataset": _NAME})
            upload = _upload(training.content, options)
            dataset = put_dataset(context, _NAME, upload, options, Preconditions())[0]
            if self._stored is None:
                registry.put_model(context, _NAME, fields, Preconditions(), threshold_for)
            else:
                with context.write("save") as write:
                    write.put_model(self._stored)
            model = registry.describe_model(context, _NAME, None, None)
        self._idle, self._stored = idle, idle.catalog.state.models[_NAME]
        return _as_json(dataset), _as_json(model)

    def _loaded(self) -> Context:
        with self._lock:
            if self._idle is None:
                self.load()
            assert self._idle is not None
            return self._idle

    def fill(self, fields: Fields) -> Fields:
        with _working(self._loaded()) as context:
            request = FillRequest.model_validate(fields | {"dataset": _NAME})
            return _as_json(fill(context, context.catalog.state.datasets[_NAME], request).reply)

    def predict(self, content: bytes, include: list[str]) -> Fields:
        with _working(self._loaded()) as context:
            fields = PredictFields.model_validate({"model": _NAME, "include": include})
            context, fields = take_snapshot(context, fields)
            upload = _upload(content, FileQuery(format="arrow"))
            prepared = prepare(context, fields)
            scored = predict_file(context, prepared, upload, as_json=False, keep_columns=False)
        return _as_json(scored.reply)

    def close(self) -> None:
        self._idle = None


def _as_json(reply: Fields) -> Fields:
    warnings = [{"code": each.code, "message": each.message} for each in reply["warnings"]]
    return reply | {"warnings": warnings}
