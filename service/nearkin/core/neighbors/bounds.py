"""How far a filter's value can exceed a true distance, which is what makes a search exact.

Let a row x lie within r of a query q, and let ρ be r in the frame's units. Each tier's value for x,
and for any box around x, is at most

    growth·(ρ + radius)^power + floor

where `radius` and `floor` depend on the query alone. With u = 2⁻²⁴, d coordinates and γ = (d + 8)u:

Rounding to float32 moves coordinate j of x by at most u|xⱼ| + TINY, and |xⱼ| ≤ |qⱼ| + |δⱼ|. So by
the triangle inequality the rounded points are within D = (1 + u)ρ + 2u‖q‖ + 2d·TINY of each other.

SQUARE, ABS and MAX add up d rounded terms, for a relative error below γ.
DOT errs by at most γ(‖x‖² + 2‖x‖‖q‖). As ‖x‖ ≤ ‖q‖ + D, that is at most γ(4‖q‖² + 5D²).
BYTES is exact in integers, but rounding to the grid moves x and q by their measured errors.
  Clamping only brings them closer. Converting its sum, below 3d·128² steps², to float32 costs u.
DIFFER counts no more than it should, since equal numbers round alike.
POWER takes the rounding error off each |δⱼ|. Its cubics then err by a known factor, and a term that
  is too small for them counts as 2^LEAST_POWER, or as 2^(−126p) if δⱼ is 0.
A p too large for POWER filters by MAX, which never exceeds any p-norm.
"""

import math
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Bools, Floats, Singles
from nearkin.core.features.metric import COSINE, Metric
from nearkin.core.jit import helper, inline, kernel
from nearkin.core.neighbors.cpu import BYTE_REACH
from nearkin.core.neighbors.frame import Frame
from nearkin.core.neighbors.pack import on_grid
from nearkin.core.neighbors.steps import (
    ABS,
    BYTES,
    DIFFER,
    DOT,
    EXP_ERROR,
    LEAST_POWER,
    LOG_ERROR,
    MAX,
    POWER,
    ROUNDOFF,
    SQUARE,
    TINY,
)

# A query's terms. Its value for a row is gain·sum + OFFSET. Rows above LIMIT are dropped, and LIMIT
# falls as nearer rows turn up. SPARE is a guess at how far a value can fall short of the truth.
OFFSET, RADIUS, FLOOR, SPARE, LIMIT = range(5)


class Prefilter(NamedTuple):
    """The constants of one filter for one metric.

    ρ is 2^log_stretch times the distance, or times the chord for cosine. `leeway` is a guess at
    the most by which ρ exceeds what the filter sees; if it is infinite, LIMIT never falls.
    """

    step: int
    power: float
    gain: float
    growth: float
    log_stretch: float
    is_cosine: bool
    leeway: float
    grid_step: float
    weights: Singles
    grid_origin: Singles


def make_prefilter(
    step: int, metric: Metric, frame: Frame, least: float, greatest: float
) -> Prefilter:
    """`least` and `greatest` are the frame's `stretch` for the metric."""
    gamma = 1.1 * (frame.width + 8) * ROUNDOFF
    power = 2.0 if step in (DOT, SQUARE, BYTES) else metric.p if step == POWER else 1.0
    growth = 1 + (7 if step == DOT else 2) * gamma
    leeway = 2 ** min(greatest - least, 0.02)
    weights = np.zeros(frame.padded_width, np.float32)
    if step == POWER:
        growth *= 2 ** (power * (LOG_ERROR + 1e-4)) * (1 + EXP_ERROR)
    elif step == MAX:
        leeway *= min(frame.width, 8) ** (1 / metric.p)
    elif step == DIFFER:
        heaviest = metric.weights.max() or 1
        weights[: frame.width] = (
            np.where(metric.weights > 1e-30 * heaviest, metric.weights, 0) / heaviest
        )
        greatest, leeway = -math.log2(heaviest), 1.0
    gain = 2.0 if step == DOT else 2 * frame.grid_step**2 if step == BYTES else 1.0
    leeway *= growth ** (1 / power) * (1 + 1e-6)
    is_cosine = metric.kind == COSINE
    grid = (frame.grid_step, weights, frame.grid_origin)
    return Prefilter(step, float(power), gain, growth, greatest, is_cosine, float(leeway), *grid)


@inline
def _in_frame(prefilter: Prefilter, length: float) -> float:
    # The addend covers distances that underflow, and the factor their rounding.
    return float(np.exp2(np.log2(length + 1e-290) + prefilter.log_stretch) * (1 + 1e-9))


@inline
def guess_limit(prefilter: Prefilter, terms: Floats, kth: float) -> float:
    """Return a limit that should prove high enough, given the k-th smallest value so far."""
    if prefilter.step == POWER:
        return float(
            (kth + terms[FLOOR]) * prefilter.leeway**prefilter.power * prefilter.growth
            + terms[FLOOR]
        )
    seen = math.sqrt(max(kth + terms[FLOOR], 0.0)) if prefilter.power == 2 else kth + terms[FLOOR]
    reach = (seen + terms[SPARE]) * prefilter.leeway + terms[RADIUS]
    return float(
        prefilter.growth * (reach * reach if prefilter.power == 2 else reach) + terms[FLOOR]
    )


@kernel
def check_limits(prefilter: Prefilter, terms: Floats, bounds: Floats) -> Bools:
    """Return whether each query's filter has surely kept every row within its exact bound.

    `terms` is (n_parts, n_queries, 5), for a scan in parts.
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
    rho = _in_frame(prefilter, math.sqrt(2 * bound) if prefilter.is_cosine else bound)
    return float(prefilter.growth * (rho + terms[RADIUS]) ** prefilter.power + terms[FLOOR])


@kernel
def start_terms(
    prefilter: Prefilter,
    placed: Singles,
    slack: Floats,
    bounds: Floats,
    row_error: float,
    n_parts: int,
) -> tuple[Floats, Singles]:
    """Return the queries' terms, once for each part, and their codes if the tier is BYTES.

    `slack` is how far, before scaling, projecting may have moved each query and its neighbors
    apart. `bounds` is a distance that its neighbors are known to lie within.
    """
    n_queries, width = placed.shape
    terms = np.zeros((n_parts, n_queries, 5))
    codes = np.zeros((n_queries, width if prefilter.step == BYTES else 0), np.int8)
    for i in range(n_queries):
        own = terms[0, i]
        _rounding_terms(prefilter, placed[i], own)
        own[RADIUS] += _in_frame(prefilter, slack[i]) if slack[i] else 0.0
        own[SPARE] = own[RADIUS]
        if prefilter.step == BYTES:
            _grid_terms(prefilter, placed[i], row_error, own, codes[i])
        own[LIMIT] = _safe_limit(prefilter, own, bounds[i])
        for part in range(1, n_parts):
            for term in range(5):
                terms[part, i, term] = own[term]
    return terms, codes.view(np.float32)


@helper
def _rounding_terms(prefilter: Prefilter, query: Singles, terms: Floats) -> None:
    width, squares, sizes = len(query), 0.0, 0.0
    for j in range(width):
        squares += np.float64(query[j]) ** 2
        sizes += abs(np.float64(query[j]))
    terms[FLOOR] = width * 2.0**LEAST_POWER
    if prefilter.step == POWER:
        terms[FLOOR] = 2 * max(terms[FLOOR], width * 2.0 ** (-126 * prefilter.power))
    elif prefilter.step != DIFFER:
        length = sizes if prefilter.step == ABS else math.sqrt(squares)
        terms[RADIUS] = 3 * ROUNDOFF * length + 4 * width * TINY
    if prefilter.step == DOT:
        terms[OFFSET] = squares
        terms[FLOOR] += 4.4 * (width + 8) * ROUNDOFF * squares


@helper
def _grid_terms(
    prefilter: Prefilter,
    query: Singles,
    row_error: float,
    terms: Floats,
    codes: np.typing.NDArray[np.int8],
) -> None:
    step, offset, error = prefilter.grid_step, 0.0, 0.0
    for j in range(len(prefilter.grid_origin)):
        exact = on_grid(query[j], prefilter.grid_origin[j], 1 / step)
        code = np.rint(exact)
        codes[j] = np.int8(-code)
        # Rows are stored unsigned, raised by BYTE_REACH + 1, which this takes out again.
        offset += code * (code + 2 * (BYTE_REACH + 1))
        error += (exact - code) ** 2
    terms[OFFSET] = offset * step**2
    terms[RADIUS] += (math.sqrt(error) * step + row_error) * (1 + 1e-9) + 1e-9 * step
    terms[FLOOR] += 6 * len(query) * 128**2 * ROUNDOFF * step**2
    terms[SPARE] += 1.5 * step
