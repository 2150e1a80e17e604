"""Checking a request's metric against the features, and converting it to a `MetricSpec`."""

import math
from collections.abc import Sequence

import numpy as np

from nearkin.core.arrays import Floats
from nearkin.core.features.metric import MetricSpec
from nearkin.core.table.schema import NUMERIC_TYPES, Schema
from nearkin.errors import InvalidInputError, listing, quote
from nearkin.schemas.metrics import Cosine, Gower, Learned, Mahalanobis, MetricObject, Minkowski
from nearkin.schemas.model import Scaling

_EXPONENTS = {"euclidean": 2.0, "manhattan": 1.0, "chebyshev": math.inf, "hamming": 0.0}
_WEIGHT_RANGE = 1e-100, 1e100


def resolve_metric(
    metric: MetricObject, scaling: Scaling, schema: Schema, features: tuple[str, ...]
) -> MetricSpec:
    if isinstance(metric, Learned):
        if schema.task == "none":
            raise InvalidInputError(
                "The metric learned is fitted to a dataset's targets, and these rows have none; "
                "use another metric."
            )
        return MetricSpec(features, "minkowski")  # `Model.with_fit` replaces this.
    if isinstance(metric, Cosine):
        return MetricSpec(features, "cosine", scaling)
    if isinstance(metric, Mahalanobis):
        _allow_only((*NUMERIC_TYPES, "date"), "mahalanobis", schema, features)
        width = sum(schema.by_name[name].width for name in features)
        if metric.A is not None and len(metric.A) != width:
            raise InvalidInputError(
                f"`A` is {len(metric.A)} by {len(metric.A)} but the features have {width} "
                f"coordinates; send a {width} by {width} matrix."
            )
        return MetricSpec(
            features,
            "mahalanobis",
            scaling,
            matrix=None if metric.A is None else np.array(metric.A),
        )
    weights = None if metric.weights is None else _weights(metric.weights, features)
    if isinstance(metric, Gower):
        _allow_only(("number", "category", "date"), "gower", schema, features)
        return MetricSpec(features, "gower", weights=weights)
    p = float(metric.p) if isinstance(metric, Minkowski) else _EXPONENTS[metric.type]
    return MetricSpec(features, "minkowski", scaling, p, weights)


def _allow_only(types: Sequence[str], metric: str, schema: Schema, features: Sequence[str]) -> None:
    others = [name for name in features if schema.by_name[name].type not in types]
    if others:
        raise InvalidInputError(
            f"The metric {metric} takes only {', '.join(types[:-1])} and {types[-1]} columns, "
            f"unlike {listing(others)}; leave those out of `features`, or use another metric."
        )


def _weights(given: list[float] | dict[str, float], features: Sequence[str]) -> Floats:
    if isinstance(given, dict):
        for name in given.keys() - set(features):
            raise InvalidInputError(
                f"`weights` has {quote(name)}, which is no feature; use {listing(features)}."
            )
        given = [given.get(name, 1.0) for name in features]
    if len(given) != len(features):
        raise InvalidInputError(
            f"`weights` has {len(given)} entries but there are {len(features)} features; give one "
            f"for each of {listing(features)}."
        )
    if not any(given):
        raise InvalidInputError("`weights` are all 0; at least one must be positive.")
    least, most = _WEIGHT_RANGE
    for weight in given:
        if weight and not least <= weight <= most:
            raise InvalidInputError(
                f"`weights` has {weight:g}; use 0, or a number from {least:g} to {most:g}."
            )
    return np.array(given, np.float64)
