"""A `LearnedFit` as bytes: a NumPy .npz archive of plain arrays, with a JSON header.

These bytes are stored, so every later release must read them and give the same points.
docs/learned-metric.md describes them.
"""

import io
from typing import Any, get_type_hints
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import orjson

from nearkin.core.learned.columns import Feature, Scales
from nearkin.core.learned.fit import Adjusting, LearnedFit, Targets
from nearkin.core.learned.inputs import Recipe
from nearkin.core.learned.score_map import Near, ScoreMap, named_arrays
from nearkin.core.learned.scores import Score
from nearkin.core.learned.trends import Trends
from nearkin.core.table.schema import Embedder

# The parts of a `ScoreMap`, with the name that their arrays start with.
_PARTS = {
    "scales": ("scales", Scales),
    "score": ("", Score),
    "later": ("later", Score),
    "recipe": ("recipe", Recipe),
    "trends": ("trends", Trends),
    "near": ("near", Near),
}
_SCALARS = ("target", "n_rows", "score_share", "is_fallback", "dataset_version")
_ARRAYS = ("weights", "importance", "ks", "losses")


def write_fit(fit: LearnedFit) -> bytes:
    score_map = fit.score_map
    header = {name: getattr(fit, name) for name in _SCALARS} | {"targets": fit.targets._asdict()}
    header |= {"task": score_map.task, "features": [f._asdict() for f in score_map.features]}
    header["embedders"] = {name: list(embedder) for name, embedder in fit.embedders.items()}
    arrays = {name: getattr(fit, name) for name in _ARRAYS}
    arrays["header"] = np.frombuffer(orjson.dumps(header), np.uint8)
    arrays.update(named_arrays(fit.adjusting, "adjusting"))
    for part, (name, _) in _PARTS.items():
        arrays.update(named_arrays(getattr(score_map, part), name))
    # `np.savez_compressed` has no quick level, and would take seconds over the trees.
    with ZipFile(content := io.BytesIO(), "w", ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as file:
                np.save(file, array, allow_pickle=False)
    return content.getvalue()


def read_fit(content: bytes) -> LearnedFit:
    with np.load(io.BytesIO(content), allow_pickle=False) as archive:
        arrays = dict(archive)
    header = orjson.loads(arrays["header"].tobytes())
    if "network.starts" not in arrays:  # Format 2 has one row for each input, and one value a node.
        starts = np.arange(arrays["network.first"].shape[1])
        arrays |= {"network.starts": starts, "network.knots": np.zeros(len(starts) - 1)}
        arrays["trees.values"] = arrays["trees.values"].reshape(-1, 1)
    parts = {part: _gather(kind, name, arrays) for part, (name, kind) in _PARTS.items()}
    features = tuple(
        Feature(**own | {"markers": tuple(own.get("markers", ()))}) for own in header["features"]
    )
    listed = header.get("targets", {}).items()
    targets: dict[str, Any] = {name: tuple(v) if type(v) is list else v for name, v in listed}
    return LearnedFit(
        ScoreMap(features, header["task"], **parts),
        **{name: header[name] for name in _SCALARS} | {name: arrays[name] for name in _ARRAYS},
        embedders={name: Embedder(*own) for name, own in header.get("embedders", {}).items()},
        targets=Targets(**targets),
        adjusting=_gather(Adjusting, "adjusting", arrays),
    )


def _gather(kind: Any, name: str, arrays: dict[str, Any]) -> Any:
    """Undo `named_arrays`. Return None for a part that the fit lacks."""
    if not hasattr(kind, "_fields"):
        return arrays.get(name)
    kinds = get_type_hints(kind)
    own = [_gather(kinds[field], f"{name}.{field}".lstrip("."), arrays) for field in kind._fields]
    return None if own[0] is None else kind(*own)
