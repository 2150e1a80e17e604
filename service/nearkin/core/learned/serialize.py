"""A `LearnedFit` as bytes: a NumPy .npz archive of plain arrays, with a JSON header.

These bytes are stored, so every later release must read them and give the same points.
The models' *inputs* are a row's coordinates, with each text as its components, and then its dates'
parts, its group statistics and its ridge estimates. A stored row's fold is the hash of its features
(`Segment.hash_columns`) modulo 5. The archive is compressed, has no pickles, and holds:

header
    UTF-8 JSON with `_SCALARS`, `task`, `embedders` (each embedded column's model and revision),
    `targets` (`classes`, `center`, `unit`, the `plausible` range, `is_never_negative` and the rare
    classes that stand `apart`) and `features` (each with its `name`, `type`, `width`,
    `flags_missing`, `levels`, `is_compact` and `markers`).
scales.means, .knots, .heights, .idf
    Each number's and date's mean, and the piecewise-linear map to its coordinate. Each text
    column's IDF of 1,024 hashed trigrams.
recipe.groups.pairs, .priors, .keys, .running
    Each grouping's two features and shrinkage, the sorted hash of each group and fold, and the
    running count and sums.
recipe.texts.idf, .components, .ridges
    For each text column and each of 32,768 hashed n-grams: its IDF, its components and each fold's
    coefficients.
recipe.owners
    The features that each input comes from.
trees.starts, .trees
    Each fold's first tree. Each tree's first output, root node and depth.
trees.nodes, .values, .tests, .level_sets, .categories
    As `Trees` describes them. From its low end, a node has 11 bits for the distance to its left
    child, 21 for its test and 32 for its threshold.
network.first, .second, .third
    Each fold's layers, with the bias as the last row and ReLU between them.
network.starts, .knots
    Each input's rows in the first layer, and the values between which they are interpolated.
bias
    Added to the sum of the trees and the network. For classes, a point holds the square root of
    that sum's softmax.
later.trees.*, later.network.*, later.bias
    The second score, if there are dates.
near.score.*, near.reaches, near.jump
    Any score for the days after the last, how many days it serves for each date, and its drift.
trends.ends, .slopes, .drifts, .jump, .has_line
    Each feature's range, and how the score and the interval change beyond it.
weights, importance
    The weight of each feature's squared differences, and lastly of the score's. Each feature's
    importance.
ks, losses
    The candidates for k, and the plain vote's leave-one-out loss under `uniform`, `distance`,
    `triangular` and `gaussian` votes.
adjusting.score_votes, .losses
    For the same candidates, the score's votes where a neighbor at distance 0 has 1, and the
    adjusted vote's loss.

A fit of stored format 2 has no `targets`, `is_compact`, `recipe`, `later`, `trends`, `adjusting`,
`network.starts` or `network.knots`. Its inputs are its coordinates. A category is one-hot there,
with its width in `trees.categories`. Its trees are the arguments of `pack_trees`.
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
from nearkin.core.learned.trees import pack_trees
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
_UNPACKED = ("starts", "trees", "nodes", "thresholds", "values", "level_sets", "categories")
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
    for name in [name for name in arrays if name.endswith("trees.thresholds")]:  # Not yet packed.
        prefix = name.removesuffix("thresholds")
        packed = pack_trees(*(arrays[prefix + field] for field in _UNPACKED))
        arrays.update(named_arrays(packed, prefix[:-1]))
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
