"""How the learned metric encodes the features. Nothing here looks at the targets."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.cache import Cache
from nearkin.core.features.encoders import (
    CategoryEncoder,
    ColumnEncoder,
    OneHotEncoder,
    TextEncoder,
)
from nearkin.core.features.trigrams import TEXT_WIDTH
from nearkin.core.jit import kernel
from nearkin.core.learned.texts import BUCKET_BITS, N_COMPONENTS, ComponentEncoder, Texts
from nearkin.core.table.block import Block
from nearkin.core.table.dates import days
from nearkin.core.table.levels import Level
from nearkin.core.table.precision import for_kernels, widened
from nearkin.core.table.schema import NUMERIC_TYPES, Column, ColumnType, Schema
from nearkin.core.table.summary import summarize
from nearkin.core.table.table import Table

_QUANTILES = np.linspace(0, 1, 33)
_N_KNOTS = len(_QUANTILES) + 2
_CLIP_SIGMAS = 5


class Feature(NamedTuple):
    """A feature column. `width` is a vector's length, and 1 for other types.

    A number or vector that `flags_missing` has one more coordinate, which is 1 where it is missing.
    A number has another for each of its `markers`, which otherwise count as its mean.
    If it `is_compact`, a category is one code and a text is its main components.
    Otherwise they are one-hot and TF-IDF, as in all fits of stored format 2.
    """

    name: str
    type: ColumnType
    width: int
    flags_missing: bool
    levels: Sequence[Level]
    is_compact: bool = False
    markers: Sequence[float] = ()

    @property
    def n_coordinates(self) -> int:
        if self.type in (*NUMERIC_TYPES, "date"):
            return self.width + self.flags_missing + len(self.markers)
        if self.is_compact:
            return N_COMPONENTS if self.type == "text" else 1
        return TEXT_WIDTH if self.type == "text" else len(self.levels) + 1


class Scales(NamedTuple):
    """A row for each number and each element of a vector, and in `idf` for each text column.

    A number's coordinate is interpolated linearly between `knots`, where it equals `heights`. It is
    constant beyond the first and the last knot. A missing number is replaced by its mean first.
    """

    means: Floats
    knots: Floats
    heights: Floats
    idf: Floats


def fit_columns(
    sample: Table, names: Sequence[str], cache: Cache
) -> tuple[tuple[Feature, ...], Scales, Texts]:
    """The texts have no ridges yet."""
    numbers, summary = sample.local[0].block.numbers, sample.summary
    features, fills, maps, texts = [], list[float](), [], []
    for column in map(sample.schema.by_name.__getitem__, names):
        flags_missing, levels = False, []
        if column.type == "category":
            counts = sample.levels(column.name)
            levels = sorted(counts, key=lambda level: (-counts[level], level is None, level))
        elif column.type == "text":
            texts.append(ComponentEncoder.fit(column.name, sample.local[0].column(column.name)))
        elif column.type == "date":
            own = sample.day_summary(column.name)
            fills.append(own.mean[0])
            flags_missing = bool(own.count[0] < sample.n_rows)
            maps.append(
                _number_map(sample.local[0].days(column.name), own.mean[0], own.deviation[0])
            )
        else:
            span = sample.schema.spans[column.name]
            means, deviations = summary.mean[span], summary.deviation[span]
            flags_missing = bool(summary.count[span.start] < sample.n_rows)
            if column.type == "number":
                cells = widened(numbers[:, span.start])
                if column.markers:
                    cells = np.where(np.isin(cells, column.markers), np.nan, cells)
                    rest = summarize(cells.reshape(-1, 1))
                    means, deviations = rest.mean, rest.deviation
                maps.append(_number_map(cells, means[0], deviations[0]))
            else:
                maps += _vector_maps(means, deviations)
            fills += means.tolist()
        features.append(
            Feature(
                column.name, column.type, column.width, flags_missing, levels, True, column.markers
            )
        )
    knots, heights = np.array(maps).reshape(-1, 2, _N_KNOTS).transpose(1, 0, 2).copy()
    means = np.array(fills, np.float64)
    idf = np.array([own.idf for own in texts], np.float32).reshape(-1, 2**BUCKET_BITS)
    components = np.array([own.components for own in texts], np.float32)
    trigrams = [TextEncoder.fit(sample, own.name, cache).idf for own in texts]
    scales = Scales(means, knots, heights, np.array(trigrams).reshape(-1, TEXT_WIDTH))
    return tuple(features), scales, Texts(idf, components, np.zeros(0, np.float32))


def _number_map(cells: Floats, mean: float, deviation: float) -> Floats:
    """Return the knots and heights of the mean of a number's z-score and its standardized rank.

    The rank spreads out a skewed column, and the z-score keeps large values apart.
    """
    if not deviation:
        return np.zeros((2, _N_KNOTS))
    quantiles = np.nanquantile(cells, _QUANTILES, method="nearest")
    distinct, which = np.unique(quantiles, return_inverse=True)
    ranks = np.bincount(which, _QUANTILES) / np.bincount(which)
    knots = np.sort([*quantiles, mean - _CLIP_SIGMAS * deviation, mean + _CLIP_SIGMAS * deviation])
    z_scores = np.clip((knots - mean) / deviation, -_CLIP_SIGMAS, _CLIP_SIGMAS)
    rank_at_knots = np.interp((knots - mean) / deviation, (distinct - mean) / deviation, ranks)
    return np.array([knots, (z_scores + (rank_at_knots - 0.5) * np.sqrt(12)) / 2])


def _vector_maps(means: Floats, deviations: Floats) -> list[Floats]:
    """Center a vector and give it a total variance of 1. Its elements keep their proportions."""
    largest = deviations.max()
    length = largest * np.linalg.norm(deviations / largest) if largest else 1.0
    steps = np.linspace(-_CLIP_SIGMAS, _CLIP_SIGMAS, _N_KNOTS) * largest
    return [np.array([mean + steps, steps / length]) for mean in means]


@dataclass(frozen=True, eq=False)
class ScaledNumberEncoder:
    """Applies `Scales` to a run of adjacent number and vector columns.

    Each row of `places` has a number's index in `Block.numbers`, the index of its coordinate, and
    that of its missing-value flag or −1. Each of `markers` has a row of `places`, a value, and the
    index of that value's flag.
    """

    widths: list[int]
    places: Ints
    means: Floats
    knots: Floats
    heights: Floats
    markers: list[tuple[int, float, int]]
    layout = ()

    def fingerprint(self, has_missing: Bools) -> bytes:
        return b"".join(array.tobytes() for array in (self.means, self.knots, self.heights))

    def transform(self, block: Block, out: Floats, cache: Cache) -> None:
        numbers = for_kernels(block.numbers)
        # The kernel is compiled for contiguous arrays only.
        scaled = out if out.flags.c_contiguous else np.zeros(out.shape)
        _interpolate(numbers, self.places, self.means, self.knots, self.heights, scaled)
        for j, value, flag in self.markers:
            rows = widened(numbers[:, self.places[j, 0]]) == value
            scaled[rows, self.places[j, 1]] = np.interp(
                self.means[j], self.knots[j], self.heights[j]
            )
            scaled[rows, flag] = 1
        if scaled is not out:
            out[:] = scaled

    @classmethod
    def joined(cls, runs: Sequence[tuple["ScaledNumberEncoder", slice]]) -> "ScaledNumberEncoder":
        """Return one encoder that writes each run into its span of whole points."""
        places, markers = list[Ints](), list[tuple[int, float, int]]()
        for run, span in runs:
            first = sum(map(len, places))
            markers += [(first + j, value, span.start + flag) for j, value, flag in run.markers]
            places.append(run.places + span.start * (run.places >= 0) * [0, 1, 1])
        scales = zip(*((run.means, run.knots, run.heights) for run, _ in runs), strict=True)
        means, knots, heights = map(np.concatenate, scales)
        return cls([], np.concatenate(places), means, knots, heights, markers)


@dataclass(frozen=True, eq=False)
class ScaledDateEncoder(ScaledNumberEncoder):
    """Applies `Scales` to a date's days since 1970."""

    column: Column

    def transform(self, block: Block, out: Floats, cache: Cache) -> None:
        numbers = days(block.others[self.column.name], self.column.day_order)
        super().transform(Block(numbers.reshape(-1, 1), {}), out, cache)


def make_encoders(
    features: Sequence[Feature], scales: Scales, texts: Texts | None, schema: Schema
) -> Iterator[ColumnEncoder]:
    idf, stop = iter(scales.idf), 0
    components = zip(texts.idf, texts.components, strict=True) if texts else iter(())
    for is_numeric, group in groupby(features, lambda feature: feature.type in NUMERIC_TYPES):
        run = list(group)
        if is_numeric:
            places = np.array(list(_places(run, schema)), np.int64)
            own, stop = slice(stop, stop + len(places)), stop + len(places)
            widths = [feature.n_coordinates for feature in run]
            means, knots, heights = (array[own] for array in scales[:3])
            yield ScaledNumberEncoder(widths, places, means, knots, heights, list(_markers(run)))
            continue
        for feature in run:
            if feature.type == "text" and feature.is_compact:
                yield ComponentEncoder(feature.name, *next(components))
            elif feature.type == "text":
                yield TextEncoder(feature.name, next(idf))
            elif feature.type == "date":
                places = np.array([[0, 0, 1 if feature.flags_missing else -1]], np.int64)
                means, knots, heights = (array[stop : stop + 1] for array in scales[:3])
                widths, stop = [feature.n_coordinates], stop + 1
                column = schema.by_name[feature.name]
                yield ScaledDateEncoder(widths, places, means, knots, heights, [], column)
            else:
                kind = CategoryEncoder if feature.is_compact else OneHotEncoder
                yield kind(schema.by_name[feature.name], dict.fromkeys(feature.levels, 0))


def _places(run: Sequence[Feature], schema: Schema) -> Iterator[tuple[int, int, int]]:
    start = 0
    for feature in run:
        flag = start + feature.width if feature.flags_missing else -1
        first = schema.spans[feature.name].start
        yield from ((first + i, start + i, flag) for i in range(feature.width))
        start += feature.n_coordinates


def _markers(run: Sequence[Feature]) -> Iterator[tuple[int, float, int]]:
    place = stop = 0
    for feature in run:
        stop += feature.n_coordinates
        yield from ((place, value, stop - 1 - i) for i, value in enumerate(feature.markers))
        place += feature.width


@kernel
def _interpolate(
    numbers: Floats, places: Ints, means: Floats, knots: Floats, heights: Floats, out: Floats
) -> None:
    for i in range(len(numbers)):
        for j in range(len(places)):
            x = numbers[i, places[j, 0]]
            if x != x:
                x = means[j]
                if places[j, 2] >= 0:
                    out[i, places[j, 2]] = 1.0
            low, high = 0, knots.shape[1] - 1
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if knots[j, middle] <= x else (low, middle)
            if x >= knots[j, high] or x <= knots[j, low]:
                height = heights[j, high if x >= knots[j, high] else low]
            else:
                between = (x - knots[j, low]) / (knots[j, high] - knots[j, low])
                height = heights[j, low] + between * (heights[j, high] - heights[j, low])
            out[i, places[j, 1]] = height
