"""The map from a row to its point: its features' coordinates, and then its score."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.cache import Cache
from nearkin.core.features.encoders import ColumnEncoder
from nearkin.core.features.encoding import Encoding, digest
from nearkin.core.learned import ALL_FOLDS, N_FOLDS
from nearkin.core.learned.calendar import place_days
from nearkin.core.learned.columns import Feature, ScaledNumberEncoder, Scales, make_encoders
from nearkin.core.learned.effects import average_output
from nearkin.core.learned.inputs import Layout, Recipe
from nearkin.core.learned.scores import Score, finish, raw_scores
from nearkin.core.learned.texts import ComponentEncoder
from nearkin.core.learned.trends import Trends
from nearkin.core.metrics.learned import Learned
from nearkin.core.table.block import Block
from nearkin.core.table.precision import widened
from nearkin.core.table.schema import Column, TaskName
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.core.work import current_work

# Stands for the score among an encoding's columns. No real column can have this name.
SCORE = "\0score"
# Inputs are made for at most this many cells and rows at a time.
_CELLS_AT_ONCE, _ROWS_AT_ONCE, _TEXTS_AT_ONCE = 2**18, 1024, 2048


class Near(NamedTuple):
    """A score that stays at the last level of each date, for `reaches` days past its end.

    `jump` is the drift of such a row, as in `Trends`.
    """

    score: Score
    reaches: Floats
    jump: Floats


@dataclass(frozen=True, eq=False)
class ScoreMap:
    """Its points' coordinates are not weighted. A row with a date beyond the range gets `later`,
    unless it is `near`.

    Fits of stored format 2 have no `recipe` or `trends`. Their inputs are just the coordinates.
    """

    features: tuple[Feature, ...]
    task: TaskName
    scales: Scales
    score: Score
    later: Score | None = None
    recipe: Recipe | None = None
    trends: Trends | None = None
    near: Near | None = None

    @cached_property
    def key(self) -> bytes:
        parts = self.scales, self.score, self.later, self.recipe, self.trends, self.near
        arrays = (array for part in parts for _, array in named_arrays(part))
        return digest(ascii((self.features, self.task)).encode(), *arrays)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    @cached_property
    def in_points(self) -> tuple[Feature, ...]:
        """The features as a point has them. A text's few components would hide that it is novel."""
        return tuple(
            f._replace(is_compact=f.is_compact and f.type != "text") for f in self.features
        )

    @cached_property
    def _averages(self) -> dict[int, Floats]:
        scores = filter(None, [self.score, self.later, self.near and self.near.score])
        return {id(own): average_output(own.trees, own.network) + own.bias for own in scores}

    def average(self, score: Score) -> Floats:
        """Return the output from which the effects on one of the map's scores are measured."""
        return self._averages[id(score)]

    def at_last_level(self) -> "ScoreMap":
        """Return the map in which each date stays at its last level for half of its range."""
        assert self.trends is not None
        dates = [j for j, feature in enumerate(self.features) if feature.type == "date"]
        reaches = np.ptp(self.trends.ends[:, dates], axis=0) / 2
        near = self.near or Near(self.score, reaches, np.zeros(1))
        return replace(self, near=near._replace(reaches=reaches))

    def encoding(self, table: Table) -> "LearnedEncoding":
        schema, score = table.schema, Column(SCORE, "vector", pa.float64(), len(self.score.bias))
        columns = (*map(schema.by_name.__getitem__, self.names), score)
        encoders = tuple(make_encoders(self.in_points, self.scales, None, schema))
        return LearnedEncoding(schema, columns, table.n_rows, table.summary, encoders, self)

    def metric_spec(self, weights: Floats) -> Learned:
        """`weights` has an entry for each feature, and a last one for the score."""
        return Learned(self.names, weights=weights, score_map=self)


def named_arrays(part: object, name: str = "") -> Iterator[tuple[str, Floats]]:
    """Yield the arrays of nested named tuples, each under its path with dots between."""
    if isinstance(part, np.ndarray):
        yield name, part
    for field in getattr(part, "_fields", ()):
        yield from named_arrays(getattr(part, field), f"{name}.{field}".lstrip("."))


class Scored(NamedTuple):
    """Some `rows` of a block that get one `score`, with their `inputs` and `Trends.steps`."""

    rows: Ints
    score: Score
    inputs: Floats
    steps: Floats


@dataclass(frozen=True, eq=False)
class LearnedEncoding(Encoding):
    """Unlike other encodings, it gives a stored row another point than an equal query."""

    score_map: ScoreMap

    @cached_property
    def row_seconds(self) -> float:
        """The time for a query. A stored row needs only one of the five models."""
        trees, network, _ = self.score_map.score
        n_weights = 2 * len(network.starts) * network.first[:, 0].size + network.second.size
        return 6e-9 * len(trees.trees) + 1e-10 * n_weights

    @cached_property
    def key(self) -> bytes:
        return self.score_map.key

    @cached_property
    def widths(self) -> list[int]:
        features = self.score_map.in_points
        return [*(feature.n_coordinates for feature in features), len(self.score_map.score.bias)]

    @cached_property
    def steps(self) -> list[tuple[ColumnEncoder, slice]]:
        """All numbers go through their kernel in one call."""
        every = super().steps
        runs = [(own, span) for own, span in every if type(own) is ScaledNumberEncoder]
        others = [step for step in every if type(step[0]) is not ScaledNumberEncoder]
        return [(ScaledNumberEncoder.joined(runs), slice(None)), *others] if runs else others

    @cached_property
    def places(self) -> Layout:
        return Layout(self.score_map.features, self.schema)

    @cached_property
    def _groups_by_text(self) -> bool:
        recipe = self.score_map.recipe
        return bool(recipe and np.isin(recipe.groups.pairs, self.places.texts).any())

    @cached_property
    def _components(self) -> dict[str, ComponentEncoder]:
        recipe, names = self.score_map.recipe, list(self.texts)
        own = zip(names, recipe.texts.idf, recipe.texts.components, strict=True) if recipe else ()
        return {name: ComponentEncoder(name, idf, components) for name, idf, components in own}

    def _coordinates(self, block: Block, points: Floats) -> Floats:
        """Return the features' coordinates as the score's models read them."""
        parts, start = list[Floats](), 0
        for name, encoder in self._components.items():
            parts += points[:, start : self.spans[name].start], encoder.of(block)
            start = self.spans[name].stop
        return np.concatenate([*parts, points[:, start : self.spans[SCORE].start]], axis=1)

    def stored_scores(self, segment: Segment, cache: Cache) -> Floats:
        """Return the last coordinates of `points_of`. Points with text are too wide to keep."""
        if not self.texts:
            return widened(self.points_of(segment, cache)[:, self.spans[SCORE]])

        def build() -> Floats:
            pieces = np.array_split(np.arange(len(segment)), len(segment) // _TEXTS_AT_ONCE + 1)
            each = (self.transform_stored(segment.take(rows), cache) for rows in pieces)
            return np.vstack([points[:, self.spans[SCORE]].copy() for points in each])

        return cache.get(segment, ("scores", self.key), build)

    def fingerprint(self, has_missing: Bools) -> bytes:
        return self.key

    def transform(self, block: Block, cache: Cache) -> Floats:
        return self._points(block, np.full(len(block), ALL_FOLDS), cache)

    def transform_stored(self, segment: Segment, cache: Cache) -> Floats:
        return self.transform_as(segment.block, segment, cache)

    def transform_as(self, block: Block, segment: Segment, cache: Cache) -> Floats:
        """Score each row of `block` in the fold of the stored row at its place in `segment`.

        A row's fold follows from its features, so appended rows and shards need no record.
        """
        folds = segment.hash_columns(self.score_map.names) % np.uint64(N_FOLDS)
        return self._points(block, folds.astype(np.int64), cache)

    def _points(self, block: Block, folds: Ints, cache: Cache) -> Floats:
        points, own = super().transform(block, cache), self.score_map

        def write_scores(scored: Scored) -> None:
            rows, score, inputs, steps = scored
            raw = raw_scores(score.trees, score.network, own_folds := folds[rows], inputs)
            finish(raw, own_folds, score.bias, own.task == "classification")
            if own.trends and steps.any():
                raw[:, 0] += own.trends.effects(steps).sum(axis=1)
            points[rows, self.spans[SCORE]] = raw

        self.score_rows(block, points, folds, write_scores)
        return points

    def score_rows(
        self, block: Block, points: Floats, folds: Ints, visit: Callable[[Scored], None]
    ) -> None:
        """Visit all rows, a few at a time on each thread. Their `points` need no scores yet."""
        score = self.score_map.score  # The reasons take 33 steps for each output.
        width = max(len(score.network.starts), 33 * len(score.bias))
        size = min(_CELLS_AT_ONCE // width + 1, _ROWS_AT_ONCE)

        def run(start: int) -> None:
            rows = np.arange(start, min(start + size, len(block)))
            piece = block.take(rows) if len(block) > size else block
            for scored in self._scored(rows, piece, points[start : start + size], folds[rows]):
                visit(scored)

        if 0 < len(block) <= size:
            run(0)
        else:
            current_work().map(run, range(0, len(block), size))

    def _scored(self, rows: Ints, piece: Block, points: Floats, folds: Ints) -> list[Scored]:
        own, coordinates = self.score_map, self._coordinates(piece, points)
        if own.recipe is None:
            return [Scored(rows, own.score, coordinates, coordinates[:, :0])]
        values = self.places.values(piece, coordinates, self._groups_by_text)
        inputs = own.recipe.inputs(self.places, piece, coordinates, values, folds)
        steps, is_later, is_near = self._outside(values)
        if own.later is None or not (is_outside := is_later | is_near).any():
            return [Scored(rows, own.score, inputs, steps)]
        near = own.near.score if own.near else own.later
        return [
            Scored(rows[chosen], score, inputs[chosen], steps[chosen])
            for score, chosen in ((own.score, ~is_outside), (own.later, is_later), (near, is_near))
            if chosen.any()
        ]

    def drift(self, block: Block) -> Floats:
        """Return each row's `Trends.drift`."""
        assert self.score_map.trends is not None
        values = self.places.values(block, None)
        (steps, is_later, is_near), near = self._outside(values), self.score_map.near
        drifts = self.score_map.trends.drift(steps, is_later)
        return np.hypot(drifts, is_near * near.jump) if near else drifts

    @cached_property
    def _day_bounds(self) -> tuple[Floats, Floats]:
        """Each date's range, and the end of the days after it that are near."""
        trends, near = self.score_map.trends, self.score_map.near
        assert trends is not None
        ranges = trends.ends[:, self.places.dates].T.copy()
        return ranges, ranges[:, 1] + (near.reaches if near else 0)

    def _outside(self, values: Floats) -> tuple[Floats, Bools, Bools]:
        """Return each row's `Trends.steps`, and whether it gets the score `later` or `near`."""
        trends, dates = self.score_map.trends, self.places.dates
        assert trends is not None
        if not len(dates):
            return trends.steps(values, nobody := np.zeros(len(values), np.bool_)), nobody, nobody
        is_later, is_near, counts = place_days(values, dates, *self._day_bounds)
        steps = trends.steps(values, is_later)
        steps[:, dates] *= counts
        return steps, is_later, is_near
