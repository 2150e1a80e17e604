"""Compiling kernels and indexing stored models before a request needs them."""

from contextlib import suppress
from functools import cache

import numpy as np

from nearkin.core import evaluation
from nearkin.core.arrays import Ints
from nearkin.core.cache import Cache
from nearkin.core.neighbors.local.dense import LocalIndex
from nearkin.core.neighbors.prefilter.frame import along_axes
from nearkin.core.neighbors.prefilter.quantized import quantize_queries, quantize_rows
from nearkin.core.neighbors.prefilter.sketch import choose_pivots, sketch
from nearkin.core.neighbors.result import Neighbors
from nearkin.core.neighbors.shards.merge import compact, merge
from nearkin.core.neighbors.simd.steps import BYTES
from nearkin.errors import InvalidInputError, NotFoundError
from nearkin.formats import json_pieces
from nearkin.operations.context import Context
from nearkin.operations.datasets.write import create_dataset
from nearkin.operations.models.readying import PASSING, try_out
from nearkin.operations.models.snapshot import take_snapshot
from nearkin.operations.prediction.predict import predict, prepare
from nearkin.schemas.datasets import CreateRequest
from nearkin.schemas.predict import PredictFields, PredictRequest
from nearkin.settings import Settings
from nearkin.store.catalog import Catalog


def warm_up_model(name: str, context: Context) -> None:
    """Do all that a stored model's first request would. A broken one is passed over.

    So is any model once the cache is half full, since it could push out others that are in use.
    """
    if context.cache.cached_bytes > context.cache.room // 2:
        return
    with suppress(InvalidInputError, NotFoundError, *PASSING):
        context, fields = take_snapshot(context, PredictFields(model=name))
        try_out(context, prepare(context, fields).model)


def _private_context() -> Context:
    """It has the default settings, since the operator's limits could refuse even tiny requests."""
    own = Cache(2**26)
    return Context(Settings.model_construct(), Catalog(None, own), cache=own)


def _learn(context: Context) -> None:
    rows = np.arange(120.0).reshape(60, 2).tolist()
    created = {"name": "learned", "X": rows, "y": [0] * 30 + [1] * 30}
    create_dataset(context, CreateRequest.model_validate(created))
    fields = {"dataset": "learned", "metric": "learned", "include": ["reasons"], "rows": rows[:1]}
    predict(*take_snapshot(context, PredictRequest.model_validate(fields)))


@cache
def warm_up() -> None:
    """A few tiny requests on private datasets reach every signature of every kernel.

    Kernels belong to the process, so once is enough.
    """
    context = _private_context()
    whole = np.arange(24.0).reshape(8, 3) ** 2
    # Whole numbers are held as float32, for which the search has a second signature.
    for name, rows in ("float64", (whole / 10).tolist()), ("float32", whole.tolist()):
        created = {"name": name, "X": rows, "y": [0, 1] * 4}
        create_dataset(context, CreateRequest.model_validate(created))
        request = PredictRequest.model_validate({"dataset": name, "metric": "cosine", "rows": rows})
        context, request = take_snapshot(context, request)
        for _ in range(2):  # The first call packs the rows, so the second takes the fused path.
            predict(context, request)
        index = prepare(context, request).model.index
        index.search(np.array(rows[:1]), 1, context.work, _merge_with_itself)
    assert isinstance(index, LocalIndex)
    index.packs(BYTES, index.points(), context.work)
    sketch(choose_pivots(placed := np.eye(32, dtype=np.float32), 10_000), placed)
    along_axes(np.eye(32, 15), placed)
    quantize_rows(placed)
    quantize_queries(placed)
    index.search(np.array(rows), 1, context.work, _merge_with_itself)
    predict(context, request.model_copy(update={"include": ["novelty"]}))
    predict(context, request.model_copy(update={"where": {"x0": 0}}))
    _search_text(context)
    _learn(context)
    json_pieces.compile_kernels()
    evaluation.compile_kernels()


def _search_text(context: Context) -> None:
    rows = [["a b", "2020-01-01"], ["b c", "2020-01-02"]]
    created = {"name": "t", "X": rows, "y": [0, 1], "text": ["x0"], "date": ["x1"]}
    create_dataset(context, CreateRequest.model_validate(created))
    for metric in "cosine", "learned":
        fields = {"dataset": "t", "metric": metric, "k": 1, "rows": [{"x0": "a", "x1": None}]}
        predict(*take_snapshot(context, PredictRequest.model_validate(fields)))


def _merge_with_itself(_: Ints, neighbors: Neighbors) -> None:
    merge(own := compact(neighbors), own, 2, 1)
