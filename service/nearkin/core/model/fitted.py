"""A fitted model, with the one path from a query to a vote."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import orjson

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.evaluation.conformal import Calibration, Coverer
from nearkin.core.features.checks import QueryCheck, QueryProblems, encoding_warnings
from nearkin.core.features.encoding import Encoding
from nearkin.core.ingest.few_queries import FewQueries
from nearkin.core.ingest.json_queries import queries_from_json
from nearkin.core.learned.score_map import LearnedEncoding
from nearkin.core.learned.serialize import write_fit
from nearkin.core.model.adjusting import make_adjuster, voting_weights
from nearkin.core.model.answers import Answers
from nearkin.core.model.columns import Where, resolve_weights, resolve_where
from nearkin.core.model.later import Later
from nearkin.core.model.learning import learning_warnings
from nearkin.core.model.spec import ModelSpec
from nearkin.core.model.targets import target_warnings
from nearkin.core.neighbors.index import Index, build_index
from nearkin.core.neighbors.result import Neighbors
from nearkin.core.predict import fused
from nearkin.core.predict.abstention import abstains, novelty
from nearkin.core.predict.adjusted import AdjustedVotes, Adjuster
from nearkin.core.predict.decisions import DecisionRule, decide
from nearkin.core.predict.predictions import Collector, Predictions
from nearkin.core.predict.scores import ClassScores
from nearkin.core.predict.spread import SPREAD_NEIGHBORS, spread
from nearkin.core.predict.voting import LeftOut, NeighborVotes, VoteConfig, Voters, in_pieces
from nearkin.core.runtime import Runtime
from nearkin.core.table.block import Block
from nearkin.core.table.filters import RowFilter
from nearkin.core.table.schema import Task
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.core.table.weights import RowWeights
from nearkin.core.warnings import ApiWarning
from nearkin.errors import TooLargeError, quote

# The mean size of a normal error, in standard deviations.
_MEAN_SIZE = 0.8


class Queries(NamedTuple):
    """Encoded queries, with what is unusual about them.

    If they are the model's own rows, `own` says which, so that each is left out of its own vote.
    New rows that were encoded from a `block` keep it.
    """

    points: Floats
    where: RowFilter | None = None
    problems: QueryProblems | None = None
    own: LeftOut | None = None
    block: Block | None = None

    @property
    def are_plain(self) -> bool:
        """Whether any row may be their neighbor."""
        return self.where is None and self.own is None


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A spec whose encoding, metric and index are fitted to the rows of `table`.

    Probabilities have a column for each class of `task`. With a `calibration`, answers have label
    sets or intervals, which `later` may widen. One that `is_recent` comes from outcomes instead of
    training rows. With a `reference` of distances between training rows, answers have a novelty.
    """

    spec: ModelSpec
    table: Table
    task: Task
    encoding: Encoding
    index: Index
    query_check: QueryCheck
    warnings: list[ApiWarning]
    where: Where | None
    weights: RowWeights | None
    adjuster: Adjuster | None
    calibration: Calibration | None = None
    later: Later | None = None
    is_recent: bool = False
    reference: Floats | None = None

    @cached_property
    def rule(self) -> DecisionRule:
        return self.spec.rule(self.task)

    @cached_property
    def vote_config(self) -> VoteConfig:
        """The adjusted vote weighs the classes afterwards."""
        spec = replace(self.spec, class_weights=None) if self.adjuster else self.spec
        return spec.vote_config(self.table, self.task)

    @cached_property
    def _few_queries(self) -> FewQueries | None:
        schema, inputs = self.table.schema.plain, self.spec.inputs
        is_usual = {*inputs} <= {*schema.feature_names}
        return FewQueries(schema, inputs, self.table.has_level) if is_usual else None

    def with_rows(self, table: Table, run: Runtime) -> "FittedModel":
        """Return the model with other rows voting, under the same learned fit and calibration."""
        model = index_rows(table, self.spec, run)
        kept = "calibration", "later", "is_recent", "reference"
        return replace(model, **{name: getattr(self, name) for name in kept})

    def to_bytes(self) -> bytes:
        """Return the fields as a line of JSON, and then any learned fit. The rows are left out."""
        fit = write_fit(self.spec.learned) if self.spec.learned else b""
        return orjson.dumps(self.spec.fields(), option=orjson.OPT_APPEND_NEWLINE) + fit

    def read(self, rows: Sequence[Any]) -> Block:
        """Type the cells of JSON rows: objects by column name, or arrays in `spec.inputs` order."""
        table, few = self.table, self._few_queries
        if few is not None and (block := few.read(rows)) is not None:
            return block
        schema = table.schema.plain
        return queries_from_json(rows, schema, self.spec.inputs, "rows", table.has_level)

    def encode(self, block: Block, run: Runtime, where: RowFilter | None = None) -> Queries:
        """Return new rows as queries. `where` replaces the filter that their cells would give."""
        run.expect(len(block) * self.encoding.row_seconds)
        if where is None and self.where is not None:
            run.leave_event_loop()
            where = self.where.for_queries(block, self.table.schema)
        points = self.encoding.transform(block, run.cache)
        return Queries(points, where, self.query_check.problems(block, points), block=block)

    def leave_out(
        self, rows: Segment, positions: Ints, run: Runtime, points: Floats | None = None
    ) -> Queries:
        """Return the model's own `rows`, which are at `positions`, as queries."""
        where = self.where.for_stored(rows) if self.where else None
        if where is not None:
            positions = np.where(where.matches_itself(rows, run.cache), positions, -1)
        weights = self.weights.of(rows, run.cache) if self.weights else np.ones(len(rows))
        points = self.encoding.transform_stored(rows, run.cache) if points is None else points
        return Queries(points, where, None, LeftOut(positions, rows.targets(self.task), weights))

    def scores(self, points: Floats) -> Floats:
        """Return the scores that the adjusted vote starts from, as (n_queries, n_outputs)."""
        assert self.spec.learned is not None
        return self.spec.learned.targets.scores(points, self.task.classes)

    def search(
        self, queries: Queries, k: int, visit: Callable[[Ints, NeighborVotes], None], run: Runtime
    ) -> None:
        """Call `visit(indices of some queries, their neighbors)` until all queries are covered.

        The calls come from several threads, in no fixed order.
        """
        own = queries.own

        def on_found(rows: Ints, neighbors: Neighbors) -> None:
            votes = neighbors, self.vote_config, own and own.pick(rows)
            if self.adjuster is None:
                visit(rows, NeighborVotes(*votes))
            else:
                scores = self.scores(queries.points[rows])
                visit(rows, AdjustedVotes(*votes, adjuster=self.adjuster, scores=scores))

        n_found = min(k + bool(own), self.table.n_rows)
        is_tiny = (
            queries.are_plain and self.index.seconds(len(queries.points), k) <= run.tiny_seconds
        )
        if is_tiny and (found := self.index.search_few(queries.points, n_found)):
            on_found(np.arange(len(queries.points)), found)
            return
        # A full search may be slow: it may have to pack the rows, or meet a huge number of ties.
        run.leave_event_loop()
        self.index.search(queries.points, n_found, run.work, in_pieces(on_found), queries.where)

    def vote(
        self, queries: Queries, run: Runtime, *, lists_voters: bool, radius: float | None = None
    ) -> tuple[Predictions, Voters | None]:
        """Find each query's k neighbors, and count the votes of those within `radius`."""
        k, weighting, n_rows = self.spec.k, self.spec.weighting, len(queries.points)
        run.at(self.table).expect(seconds := self.index.seconds(n_rows, k))
        if radius is None and seconds <= run.tiny_seconds and queries.are_plain:
            voting = k, self.vote_config, weighting, lists_voters or bool(self.adjuster)
            if found := fused.search_and_vote(self.index, queries.points, *voting):
                if self.adjuster is None or found[1] is None:
                    return found
                found = self.adjuster.vote(
                    self.scores(queries.points), found[0], found[1], k, weighting
                )
                return found[0], found[1] if lists_voters else None
        run.leave_event_loop()
        n_outputs = self.adjuster.scores.shape[1] if self.adjuster else 0
        voters = Voters.empty(n_rows, k, n_outputs) if lists_voters else None
        with run.cache.step() as ledger:
            tracks_nearest = self.spec.vote_ties == "nearest"
            sizes = n_rows, len(self.task.classes), max(k, n_outputs)
            collector = Collector(*sizes, tracks_nearest, ledger)

            def visit(rows: Ints, votes: NeighborVotes) -> None:
                part, listed = votes.within(radius).count(k, weighting, lists_voters)
                collector.add(rows, part)
                for every, own in zip(voters or (), listed, strict=False):
                    every[rows] = own

            self.search(queries, k, visit, run)
            return collector.finish(), voters

    def neighbors(self, queries: Queries, run: Runtime, radius: float | None = None) -> Voters:
        voters = self.vote(queries, run, lists_voters=True, radius=radius)[1]
        assert voters is not None
        return voters

    def predict(
        self,
        queries: Queries | Sequence[Any],
        run: Runtime | None = None,
        *,
        lists_voters: bool = False,
    ) -> Answers:
        """Vote, decide, abstain and give intervals. `queries` may be JSON rows."""
        run, limits = run or Runtime(), self.spec.abstain or {}
        if not isinstance(queries, Queries):
            queries = self.encode(self.read(queries), run)
        votes, voters = self.vote(queries, run, lists_voters=lists_voters)
        output, winners, rarity, refused, intervals = votes.output, None, None, None, None
        spreads = None
        coverer = self.coverer(self.are_later(queries), run) if self.calibration else None
        if isinstance(output, ClassScores):
            winners = decide(self.rule, output)
        elif coverer and self.spec.coverage:
            near = self._spreads(queries, output, run) if self.spec.adaptive else None
            drifts = self.drifts(queries)
            if near is not None:
                spreads = np.sqrt(near if drifts is None else np.hypot(near, _MEAN_SIZE * drifts))
            if self.is_recent:  # Its errors include those of drift.
                near, drifts = spreads, None
            intervals = coverer.intervals(output, near, self.spec.coverage, drifts)
        if self.reference is not None:
            rarity = novelty(self.reference, votes.distances)
        if self.spec.may_abstain:
            refused = abstains(limits, votes.measures(limits, rarity))
        classes = self.task.classes
        return Answers(
            classes, votes, voters, winners, refused, rarity, intervals, coverer, spreads
        )

    def are_later(self, queries: Queries) -> Bools:
        """A model that does not read the time takes every query to be of today."""
        later, block = self.later, queries.block
        if later is None or later.ordering.column not in self.spec.features:
            return np.full(len(queries.points), later is not None)
        if block is None:  # They are training rows.
            return np.zeros(len(queries.points), np.bool_)
        return later.among(block, self.table.schema)

    def coverer(self, is_later: Bools, run: Runtime) -> Coverer:
        assert self.calibration is not None
        later = (
            self.later.measure(run.without_progress()) if self.later and is_later.any() else None
        )
        return Coverer(self.calibration, later, is_later)

    def drifts(self, queries: Queries) -> Floats | None:
        """Return the error that each query may have for lying outside the training range."""
        learned, encoding = self.spec.learned, self.encoding
        if not (self.adjuster and learned and queries.block is not None):
            return None
        assert isinstance(encoding, LearnedEncoding)
        return learned.targets.unit * encoding.drift(queries.block)

    def _spreads(self, queries: Queries, predicted: Floats, run: Runtime) -> Floats:
        spreads, own, where = np.empty(len(predicted)), queries.own, queries.where

        def visit(part: Ints, rows: Ints, votes: NeighborVotes) -> None:
            spreads[part[rows]] = spread(votes, predicted[part[rows]])

        # Only a query that is left out needs one more neighbor.
        is_stored = own.positions >= 0 if own else np.zeros(len(predicted), np.bool_)
        for mask, left_out in (is_stored, own), (~is_stored, None):
            if len(part := np.flatnonzero(mask)):
                some = queries.points[part], where and where.take(part), None
                asked = Queries(*some, left_out and left_out.pick(part))
                self.search(asked, SPREAD_NEIGHBORS, partial(visit, part), run.without_progress())
        return spreads

    def contributions(self, queries: Queries, voters: Voters, run: Runtime) -> Floats:
        """Return (n_queries, k, n_columns) parts, which add up to each neighbor's distance.

        A metric is a function of a sum with one term for each coordinate, and a column's part
        follows its share of that sum.
        """
        encoding, k, terms_of = (
            self.encoding,
            voters.positions.shape[1],
            self.spec.metric_spec.terms,
        )
        starts = [span.start for span in encoding.spans.values()]
        terms = np.empty((len(queries.points), k, len(starts)))
        batch = max(1, run.piece_bytes // (8 * k * encoding.width))
        with np.errstate(all="ignore"):
            for start in range(0, len(terms), batch):
                run.work.check()
                listed = voters.positions[start : start + batch].clip(0)
                positions, back = np.unique(listed, return_inverse=True)
                rows = encoding.transform_stored(self.table.fetch(positions), run.cache)
                for i, own in enumerate(back.reshape(-1, k), start):
                    found = terms_of(self.index.metric, queries.points[i], rows[own])
                    terms[i] = np.add.reduceat(found, starts, axis=1)
            totals = terms.sum(axis=2, keepdims=True)
            return np.where(totals == 0, 0, terms / totals) * voters.distances[..., None]


@dataclass(frozen=True, eq=False)
class _Indexed:
    """The part of a model that depends only on the metric, which specs share."""

    encoding: Encoding
    index: Index
    query_check: QueryCheck
    warnings: list[ApiWarning]

    @property
    def nbytes(self) -> int:
        return self.index.nbytes


def index_rows(
    table: Table,
    spec: ModelSpec,
    run: Runtime,
    whole: Table | None = None,
    task: Task | None = None,
) -> FittedModel:
    """Fit a spec that needs no learning, without calibrating it.

    If `table` is a part of the table `whole`, that decides how filters and weights read cells.
    """
    metric_spec = spec.metric_spec

    def build() -> _Indexed:
        table.open(run.at(table).work)
        encoding = metric_spec.encoding(table, run.cache)
        check_width(encoding, run.max_width)
        seconds = metric_spec.fit_seconds(table.n_rows, encoding.width)
        run.at(table).check_duration(seconds + table.n_rows * encoding.row_seconds)
        index = build_index(table, encoding, metric_spec, run.cache)
        warnings = encoding_warnings(encoding, metric_spec.scaling) + metric_spec.warnings(encoding)
        return _Indexed(encoding, index, QueryCheck(encoding), warnings)

    where = resolve_where(run, whole or table, spec.where)
    sent = resolve_weights(run, whole or table, spec.row_weights)
    own = run.cached(table, metric_spec.key, build)
    index, weights, task = own.index, voting_weights(spec, table, sent), task or table.task
    if weights is not None:
        index = run.cached(table, (metric_spec.key, weights), lambda: own.index.weighted(weights))
    warnings = own.warnings + learning_warnings(spec) + target_warnings(table.schema)
    fitted = own.encoding, index, own.query_check, warnings
    adjuster = make_adjuster(spec, table, task, own.encoding, run)
    return FittedModel(spec, table, task, *fitted, where, weights, adjuster)


def check_width(encoding: Encoding, limit: float) -> None:
    if encoding.width > limit:
        widest = int(np.argmax(encoding.widths))
        raise TooLargeError(
            f"The features take {encoding.width:,} coordinates and the limit is {limit:,}; "
            f"{quote(encoding.columns[widest].name)} alone takes {encoding.widths[widest]:,}, so "
            "leave some columns out of `features`."
        )
