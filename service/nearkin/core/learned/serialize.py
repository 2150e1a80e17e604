"""A `LearnedFit` as bytes: a NumPy .npz archive of plain arrays, with a JSON header.

These bytes are stored, so every later release must read them and give the same points.
docs/learned-metric.md describes them.
"""

import io
from typing import Any

import numpy as np
import orjson

from nearkin.core.learned.columns import Feature, Scales
from nearkin.core.learned.fit import Embedding, LearnedFit
from nearkin.core.learned.scores import Network, Trees
from nearkin.core.table.schema import Embedder

_PARTS: dict[str, Any] = {"scales": Scales, "trees": Trees, "network": Network}
_SCALARS = ("target", "n_rows", "score_share", "is_fallback", "dataset_version")
_ARRAYS = ("weights", "importance", "ks", "losses")


def write_fit(fit: LearnedFit) -> bytes:
    embedding = fit.embedding
    header = {name: getattr(fit, name) for name in _SCALARS}
    header |= {"task": embedding.task, "features": [f._asdict() for f in embedding.features]}
    header["embedders"] = {name: list(embedder) for name, embedder in fit.embedders.items()}
    arrays = {name: getattr(fit, name) for name in _ARRAYS}
    arrays |= {"header": np.frombuffer(orjson.dumps(header), np.uint8), "bias": embedding.bias}
    for part in _PARTS:
        arrays |= {f"{part}.{n}": array for n, array in getattr(embedding, part)._asdict().items()}
    np.savez_compressed(content := io.BytesIO(), allow_pickle=False, **arrays)
    return content.getvalue()


def read_fit(content: bytes) -> LearnedFit:
    with np.load(io.BytesIO(content), allow_pickle=False) as arrays:
        header = orjson.loads(arrays["header"].tobytes())
        parts = {
            part: kind._make(arrays[f"{part}.{name}"] for name in kind._fields)
            for part, kind in _PARTS.items()
        }
        if (trees := parts["trees"]).values.ndim == 1:
            parts["trees"] = trees._replace(values=trees.values.reshape(-1, 1))
        features = tuple(Feature(**feature) for feature in header["features"])
        embedding = Embedding(features, header["task"], bias=arrays["bias"], **parts)
        fields = {name: header[name] for name in _SCALARS} | {n: arrays[n] for n in _ARRAYS}
    embedders = {name: Embedder(*entry) for name, entry in header.get("embedders", {}).items()}
    return LearnedFit(embedding, **fields, embedders=embedders)
