"""The distances that a request can ask for."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, WrapValidator
from pydantic_core.core_schema import ValidatorFunctionWrapHandler

from nearkin.errors import quote
from nearkin.schemas.base import Matrix, Request

MAX_MATRIX_SIDE = 4096
PSD_TOLERANCE = 1e-8

MetricName = Literal[
    "euclidean",
    "manhattan",
    "chebyshev",
    "hamming",
    "minkowski",
    "mahalanobis",
    "cosine",
    "gower",
    "learned",
]


def _exponent(p: object) -> float | Literal["inf"]:
    if p == "inf":
        return "inf"
    if isinstance(p, int | float) and not isinstance(p, bool) and (p == 0 or 0.1 <= p < np.inf):
        return p
    raise ValueError(f'p is {quote(p)}, but it must be 0, a number of at least 0.1, or "inf"')


def _weights(value: object, validate: ValidatorFunctionWrapHandler) -> object:
    if not isinstance(value, list | dict):
        raise ValueError("weights are a list of numbers, or an object of numbers by column name")
    for place, weight in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(weight, bool) or not isinstance(weight, int | float) or not weight >= 0:
            raise ValueError(f"weight {quote(place)} is {quote(weight)}; use a number of 0 or more")
    return validate(value)


def _positive_semi_definite(rows: list[list[float]]) -> list[list[float]]:
    side = len(rows)
    for i, row in enumerate(rows):
        if len(row) != side:
            raise ValueError(f"A must be square, but it has {side} rows and {len(row)} in row {i}")
    matrix = np.array(rows)
    diagonal = matrix.diagonal()
    if diagonal.min() < 0:
        i = int(diagonal.argmin())
        raise ValueError(f"A must be positive semi-definite, but A[{i}][{i}] is {diagonal[i]:g}")
    flat = diagonal == 0
    beside_zero = (matrix != 0) & (flat[:, None] | flat)
    root = np.sqrt(np.where(flat, 1, diagonal))
    with np.errstate(over="ignore"):
        # An entry past 1 already fails; the clip only keeps the arithmetic finite.
        unit = np.clip(matrix / root[:, None] / root, -1e100, 1e100)
    for i, j in np.argwhere(np.abs(unit - unit.T) > PSD_TOLERANCE)[:1]:
        raise ValueError(
            f"A must be symmetric, but A[{i}][{j}] is {matrix[i, j]:.12g} "
            f"and A[{j}][{i}] is {matrix[j, i]:.12g}"
        )
    for i, j in np.argwhere(beside_zero)[:1]:
        raise ValueError(
            f"A must be positive semi-definite, but A[{i}][{j}] is {matrix[i, j]:g} "
            "beside a 0 on the diagonal"
        )
    lowest = np.linalg.eigvalsh(unit)[0]
    if lowest < -PSD_TOLERANCE:
        raise ValueError(
            f"A must be positive semi-definite, but it has the eigenvalue {lowest:.6g} "
            "once rescaled to a unit diagonal"
        )
    return rows


class _Weighted(Request):
    weights: Annotated[list[float] | dict[str, float], WrapValidator(_weights)] | None = Field(
        None, description="A weight for each feature, in order or by name. 1 by default; not all 0."
    )


class NamedMinkowski(_Weighted):
    """The Minkowski distance with p = 2, 1, infinity or 0."""

    type: Literal["euclidean", "manhattan", "chebyshev", "hamming"] = Field(
        description="The metric."
    )


class Minkowski(_Weighted):
    """(Σ wᵢ|δᵢ|ᵖ)^(1/p)."""

    type: Literal["minkowski"] = Field(description="The metric.")
    p: Annotated[
        float | Literal["inf"],
        PlainValidator(_exponent, json_schema_input_type=float | Literal["inf"]),
    ] = Field(2, description='At least 0.1, or 0 to count differences, or "inf" for the largest.')


class Gower(_Weighted):
    """The weighted mean of |δ|/range for numbers and of 0 or 1 for categories."""

    type: Literal["gower"] = Field(description="The metric.")
    missing: Literal["impute", "skip"] | None = Field(
        None,
        description="`impute`, the default, gives a missing number its column's mean. `skip` "
        "compares two rows in the columns that both have, and works in `/distances` only.",
    )


class Mahalanobis(Request):
    """√(δᵀAδ)."""

    type: Literal["mahalanobis"] = Field(description="The metric.")
    A: (
        Annotated[
            Matrix,
            Field(min_length=1, max_length=MAX_MATRIX_SIDE),
            AfterValidator(_positive_semi_definite),
        ]
        | None
    ) = Field(
        None,
        description="Symmetric and positive semi-definite. "
        "By default the inverse covariance of the training rows.",
    )


class Cosine(Request):
    """1 − cos."""

    type: Literal["cosine"] = Field(description="The metric.")


class Learned(Request):
    """A distance that is fitted to the targets. It also chooses `k` and `weighting` unless sent."""

    type: Literal["learned"] = Field(description="The metric.")


MetricObject = Annotated[
    NamedMinkowski | Minkowski | Gower | Mahalanobis | Cosine | Learned, Field(discriminator="type")
]
Metric = Annotated[
    MetricObject,
    BeforeValidator(
        lambda value: {"type": value} if isinstance(value, str) else value,
        json_schema_input_type=MetricName | MetricObject,
    ),
]


def show_metric(
    metric: MetricObject | Mapping[str, Any], *, in_full: bool
) -> str | dict[str, object]:
    """Return a metric as a request would give it, with or without its matrix and long weights."""
    fields = {name: value for name, value in dict(metric).items() if value is not None}
    if len(fields) == 1:
        return str(fields["type"])
    if not in_full:
        fields.pop("A", None)
        if len(fields.get("weights", ())) > 100:
            del fields["weights"]
    return fields
