"""Bounds on how far a prefilter's value can exceed the true distance. They make the search exact.

Let a row x lie within r of a query q, and let ρ be r in the frame's units. Every prefilter's value
for x, and for any box that contains x, is at most

    growth·(ρ + radius)^power + floor

where `radius` and `floor` depend only on the query. Below, δ = x − q has d coordinates, u = 2⁻²⁴
is float32's unit roundoff, and γ = (d + 8)u. The prefilters are defined in `steps`.

Rounding to float32 moves coordinate j of x by at most u|xⱼ| + TINY, and |xⱼ| ≤ |qⱼ| + |δⱼ|. So by
the triangle inequality the rounded points are within D = (1 + u)ρ + 2u‖q‖ + 2d·TINY of each other.

SQUARE, ABS and MAX combine d rounded terms, so their relative error is below γ.
DOT errs by at most γ(‖x‖² + 2‖x‖‖q‖). As ‖x‖ ≤ ‖q‖ + D, that is at most γ(4‖q‖² + 5D²).
BYTES sums integers exactly. Quantizing moves x and q by errors that are measured, and clamping only
  brings them closer. The sum is below 3d·128² grid steps², and has relative error u in float32.
AXES works on reduced points. Reducing lengthens no distance, and its rounding moves a point by less
  than η = 2⁻¹⁵ of its length. (The worst step takes a root of the difference of two float64 sums.)
  So D grows to at most (1 + η)D + 2η‖q‖. A box gets its value from SQUARE. A row's value is a lower
  bound on its own distance between the rounded points, and so at most D². Only the rows that pass
  BYTES on the reduced points get a value. For that test the limit is widened by the grid's errors.
DIFFER never counts too many coordinates, because equal numbers round to equal numbers.
POWER subtracts the rounding error from each |δⱼ|. Its cubic approximations then err by a known
  factor. A term too small for them counts as 2^LEAST_POWER, or as 2^(−126p) if δⱼ is 0.
If p is too large for POWER, MAX is used instead. It never exceeds any p-norm.

Unequal category codes add their penalties to the value. Each penalty is first shrunk by more than
the rounding error of their sum, so the sum is at most what the categories add to ρ^power. Adding
it rounds the rest of the value once more, which γ and BYTES' floor allow for.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Bools, Floats, Singles
from nearkin.core.features.metric import COSINE, Metric
from nearkin.core.jit import helper, inline, kernel, reduction
from nearkin.core.neighbors.prefilter.frame import CLAMP, Frame
from nearkin.core.neighbors.prefilter.pack import on_grid
from nearkin.core.neighbors.prefilter.quantized import Codes
from nearkin.core.neighbors.simd.cpu import MAX_CODE
from nearkin.core.neighbors.simd.steps import (
    ABS,
    AXES,
    BYTE_STEPS,
    DIFFER,
    DOT,
    EXP_ERROR,
    GREATEST_POWER,
    LEAST_POWER,
    LOG_ERROR,
    MAX,
    POWER,
    ROUNDOFF,
    SQUARE,
    TINY,
)

# The indices of a query's `terms`. A row's value is gain·sum + OFFSET, and the row is dropped if
# that exceeds LIMIT. LIMIT falls as nearer rows are found. RADIUS and FLOOR are defined above.
# SHORTFALL estimates how far a value can fall below the true distance. WIDENING is for AXES.
OFFSET, RADIUS, FLOOR, SHORTFALL, LIMIT, WIDENING = range(_N_TERMS := 6)
# η, as defined above.
_AXES_ERROR = 2.0**-15


class Prefilter(NamedTuple):
    """The constants of one prefilter for one metric. `step` is its kind, from `steps`.

    ρ is 2^log_scale times the distance (for cosine, times the chord). `margin` estimates the
    largest ratio of ρ to the distance that the prefilter sees. If it is infinite, LIMIT is fixed.
    `penalties` is what a differing code in each category adds to the value, per unit of size.
    """

    step: int
    power: float
    gain: float
    growth: float
    log_scale: float
    is_cosine: bool
    margin: float
    grid_step: float
    weights: Singles
    grid_origin: Singles
    penalties: Singles


def make_prefilter(
    step: int, metric: Metric, frame: Frame, least: float, greatest: float
) -> Prefilter:
    """`least` and `greatest` come from `log_scale_range(frame, metric)`."""
    gamma = 1.1 * (frame.width + 8) * ROUNDOFF
    power = 2.0 if step in (DOT, SQUARE, *BYTE_STEPS) else metric.p if step == POWER else 1.0
    growth = 1 + (7 if step == DOT else 2) * gamma
    margin = 2 ** min(greatest - least, 0.02)
    weights = np.zeros(frame.padded_width, np.float32)
    if step == POWER:
        growth *= 2 ** (power * (LOG_ERROR + 1e-4)) * (1 + EXP_ERROR)
    elif step == AXES:
        growth *= 1 + 3 * _AXES_ERROR
    elif step == MAX:
        margin *= min(frame.width, 8) ** (1 / metric.p)
    elif step == DIFFER:
        heaviest = metric.weights.max() or 1
        weights[: frame.width] = (
            np.where(metric.weights > 1e-30 * heaviest, metric.weights, 0) / heaviest
        )
        greatest, margin = -math.log2(heaviest), 1.0
    origin, grid_step = frame.grid_for(step)
    gain = 2.0 if step == DOT else 2 * grid_step**2 if step in BYTE_STEPS else 1.0
    margin *= growth ** (1 / power) * (1 + 1e-6)
    is_cosine = metric.kind == COSINE
    grid = (grid_step, weights, origin, _penalties(step, metric, frame, weights))
    return Prefilter(step, float(power), gain, growth, greatest, is_cosine, float(margin), *grid)


def _penalties(step: int, metric: Metric, frame: Frame, weights: Singles) -> Singles:
    """Two unequal codes differ in two one-hot coordinates. See `Placed` for cosine."""
    lengths = frame.scale[metric.coded].clip(max=CLAMP)
    if step == DIFFER:
        penalties = 2 * weights[metric.coded].astype(np.float64)
    elif metric.kind == COSINE:
        penalties = np.full(len(lengths), 2.0)
    else:
        penalties = 2 ** (1 / metric.p) * lengths if step == MAX else 2 * lengths**metric.p
    penalties = np.where(penalties >= 2.0**LEAST_POWER, penalties.clip(max=2.0**GREATEST_POWER), 0)
    return (penalties * (1 - (len(penalties) + 8) * ROUNDOFF)).astype(np.float32)


@inline
def _frame_length(prefilter: Prefilter, length: float) -> float:
    # The added constant covers distances that underflow. The last factor covers rounding here.
    return float(np.exp2(np.log2(length + 1e-290) + prefilter.log_scale) * (1 + 1e-9))


@inline
def guess_limit(prefilter: Prefilter, terms: Floats, kth: float) -> float:
    """Guess a LIMIT from the k-th smallest value so far. `check_limits` verifies it later."""
    if prefilter.step == POWER:
        return float(
            (kth + terms[FLOOR]) * prefilter.margin**prefilter.power * prefilter.growth
            + terms[FLOOR]
        )
    seen = math.sqrt(max(kth + terms[FLOOR], 0.0)) if prefilter.power == 2 else kth + terms[FLOOR]
    rho = (seen + terms[SHORTFALL]) * prefilter.margin + terms[RADIUS]
    return float(prefilter.growth * (rho * rho if prefilter.power == 2 else rho) + terms[FLOOR])


@inline
def cutoff_of(prefilter: Prefilter, terms: Floats) -> float:
    """Convert LIMIT to a raw sum, as the tile computes it."""
    limit = terms[LIMIT]
    if prefilter.step == AXES:
        limit = (math.sqrt(max(limit, 0.0)) + terms[WIDENING]) ** 2
    return float((limit - terms[OFFSET]) / prefilter.gain)


@kernel
def check_limits(prefilter: Prefilter, terms: Floats, bounds: Floats) -> Bools:
    """Return whether each query's LIMIT provably kept every row within the distance in `bounds`.

    `terms` is indexed [part, query, term]. Each part of the scan has its own limits.
    """
    proven = np.ones(len(bounds), np.bool_)
    for part in range(len(terms)):
        for i in range(len(bounds)):
            proven[i] &= _safe_limit(prefilter, terms[part, i], bounds[i]) <= terms[part, i, LIMIT]
    return proven


@inline
def _safe_limit(prefilter: Prefilter, terms: Floats, bound: float) -> float:
    if bound == np.inf:
        return np.inf
    rho = _frame_length(prefilter, math.sqrt(2 * bound) if prefilter.is_cosine else bound)
    return float(prefilter.growth * (rho + terms[RADIUS]) ** prefilter.power + terms[FLOOR])


@kernel
def start_terms(
    prefilter: Prefilter,
    coords: Singles,
    projection_error: Floats,
    bounds: Floats,
    row_error: float,
    n_parts: int,
) -> tuple[Floats, Singles]:
    """Return the initial terms for each part of the scan, and the queries as the tile takes them.

    `coords` is `Placed.scanned`, and `projection_error` comes from `LocalIndex`. `bounds` holds a
    distance that each query's neighbors lie within. `row_error` is the largest `Pack.error`.
    """
    n_queries, width = coords.shape
    terms = np.zeros((n_parts, n_queries, _N_TERMS))
    has_grid = prefilter.step in BYTE_STEPS
    codes = np.zeros((n_queries, width if has_grid else 0), np.int8)
    for i in range(n_queries):
        own = terms[0, i]
        _rounding_terms(prefilter, coords[i], own)
        own[RADIUS] += _frame_length(prefilter, projection_error[i]) if projection_error[i] else 0.0
        own[SHORTFALL] = own[RADIUS]
        if has_grid:
            _grid_terms(prefilter, coords[i], row_error, own, codes[i])
        own[LIMIT] = _safe_limit(prefilter, own, bounds[i])
        for part in range(1, n_parts):
            for term in range(_N_TERMS):
                terms[part, i, term] = own[term]
    return terms, codes.view(np.float32) if has_grid else coords


@reduction
def _sums_of(query: Singles) -> tuple[float, float]:
    squares, sizes = 0.0, 0.0
    for j in range(len(query)):
        squares += np.float64(query[j]) ** 2
        sizes += abs(np.float64(query[j]))
    return squares, sizes


@helper
def _rounding_terms(prefilter: Prefilter, query: Singles, terms: Floats) -> None:
    width, (squares, sizes) = len(query), _sums_of(query)
    terms[FLOOR] = width * 2.0**LEAST_POWER
    if prefilter.step == POWER:
        terms[FLOOR] = 2 * max(terms[FLOOR], width * 2.0 ** (-126 * prefilter.power))
    elif prefilter.step != DIFFER:
        length = sizes if prefilter.step == ABS else math.sqrt(squares)
        terms[RADIUS] = 3 * ROUNDOFF * length + 4 * width * TINY
    if prefilter.step == AXES:
        terms[RADIUS] += 2.1 * _AXES_ERROR * math.sqrt(squares) + 5 * len(prefilter.weights) * TINY
    if prefilter.step == DOT:
        terms[OFFSET] = squares
        terms[FLOOR] += 4.4 * (width + 8) * ROUNDOFF * squares


@helper
def _grid_terms(
    prefilter: Prefilter, query: Singles, row_error: float, terms: Floats, codes: Codes
) -> None:
    step = prefilter.grid_step
    offset, squared_error = _negated_codes(query, prefilter.grid_origin, 1 / step, codes)
    error = math.sqrt(squared_error) * step
    radius = (error + row_error) * (1 + 1e-9) + 1e-9 * step
    floor = 12 * len(query) * 128**2 * ROUNDOFF * step**2
    terms[OFFSET] = offset * step**2
    if prefilter.step == AXES:
        terms[WIDENING], terms[OFFSET] = radius, terms[OFFSET] - floor
        return
    terms[RADIUS] += radius
    terms[FLOOR] += floor
    terms[SHORTFALL] += 1.5 * step


@reduction
def _negated_codes(
    query: Singles, origin: Singles, per_step: float, codes: Codes
) -> tuple[float, float]:
    offset, squared_error = 0.0, 0.0
    for j in range(len(origin)):
        exact = on_grid(query[j], origin[j], per_step)
        code = np.rint(exact)
        codes[j] = -np.int32(code)
        # Row codes are stored unsigned, with MAX_CODE + 1 added. The offset cancels that.
        offset += code * (code + 2 * (MAX_CODE + 1))
        squared_error += (exact - code) ** 2
    return offset, squared_error
