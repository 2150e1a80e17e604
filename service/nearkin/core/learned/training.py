"""Learning a metric from a table, step by step."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Floats, Hashes, Ints
from nearkin.core.cache import Cache
from nearkin.core.features.encoding import Encoding
from nearkin.core.learned import N_FOLDS
from nearkin.core.learned.blending import constant_score, sampled_effects, train_score
from nearkin.core.learned.calendar import day_ranges
from nearkin.core.learned.columns import Feature, Scales, fit_columns, make_encoders
from nearkin.core.learned.copies import feature_hashes, first_copies, row_keys
from nearkin.core.learned.cost import LEAST_ROWS, cost_of
from nearkin.core.learned.effects import by_feature
from nearkin.core.learned.fit import LearnedFit, Targets
from nearkin.core.learned.forward import lasting_parts
from nearkin.core.learned.groups import N_PARTS
from nearkin.core.learned.hiding import FEWEST_COPIED, size_with_copies, with_copies
from nearkin.core.learned.inputs import Layout
from nearkin.core.learned.preparation import Rows, direct_recipe, prepare
from nearkin.core.learned.problem import Problem
from nearkin.core.learned.score_map import Near, ScoreMap
from nearkin.core.learned.scores import Score
from nearkin.core.learned.selection import choose
from nearkin.core.learned.texts import Texts
from nearkin.core.learned.trends import Trends, fit_trends
from nearkin.core.learned.typos import find_typos
from nearkin.core.table.schema import TaskName
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.core.work import Work

# At 1, the few most important features would decide the distance alone. At 0.5, accuracy is alike
# but neighbors share those features less often. Chosen on the accuracy benchmark's training rows.
_FOCUS = 0.75
# Sharing one of many levels, such as a district, says more than sharing one of two. So a category's
# weight grows with its entropy.
_BITS_POWER, _MOST_BITS = 1.5, 5


def learn(
    table: Table,
    positions: Ints | None,
    names: Sequence[str],
    cache: Cache,
    work: Work,
    *,
    hides: bool = False,
) -> LearnedFit:
    """Learn from the rows at `positions`, or from all. The result ignores the order of the rows.

    If it `hides` cells, the score also learns from copies of the rows with gaps.
    """
    positions = np.arange(table.n_rows) if positions is None else positions
    size = cost_of(
        table, names, size_with_copies(len(positions)) if hides else len(positions)
    ).n_rows
    sample, keys = _sample(table, positions, names, size - hides * (size // 5))
    n_rows, encoded, plausible = sample.n_rows, _encode(sample, keys, names, cache), None
    if not sample.task.is_classification and encoded.can_learn:
        direct = encoded.rows.direct_problem()
        is_typo, plausible = find_typos(sample.targets, direct, work.without_progress())
        if is_typo.any():
            sample, keys = sample.take(np.flatnonzero(~is_typo)), keys[~is_typo]
            encoded = _encode(sample, keys, names, cache)
    if hides:
        del encoded
        encoded = _encode(*with_copies(sample, keys, names, size), names, cache, FEWEST_COPIED)
    targets, is_fallback = encoded.targets._replace(plausible=plausible), not encoded.can_learn
    score_map, effects = _train(encoded, work.part(0, 10, 9))
    weights = _feature_weights(encoded.rows, effects)
    del encoded
    distinct = sample.take(np.unique(first_copies(keys)))
    choice = choose(distinct, score_map, targets, weights, cache, work.part(9, 10))
    # k was chosen among distinct rows, but every copy will count as a neighbor.
    copies = min(sample.n_rows // distinct.n_rows, 10)
    return LearnedFit(
        score_map,
        sample.schema.target.name,
        n_rows,
        choice.weights,
        _shares(effects),
        choice.score_share,
        choice.ks * copies,
        choice.losses,
        is_fallback,
        targets=targets._replace(apart=choice.apart),
        adjusting=choice.adjusting._replace(score_votes=choice.adjusting.score_votes * copies),
    )


def _sample(table: Table, positions: Ints, names: Sequence[str], size: int) -> tuple[Table, Hashes]:
    """Return a seeded sample, sorted by the rows' content, with its `RowKeys.keys`."""
    keys, order = row_keys(feature_hashes(table, names)[positions], table.targets[positions])
    if (size := min(size, len(order))) < len(order):
        order = order[np.sort(np.random.default_rng(0).choice(len(order), size, replace=False))]
    ascending = np.sort(order)
    block = table.fetch(positions[ascending]).block.take(np.searchsorted(ascending, order))
    return Table(table.schema, (Segment(table.schema, np.arange(size), block),), size), keys[order]


class _Unweighted(Encoding):
    is_plain = False


class _Encoded(NamedTuple):
    features: tuple[Feature, ...]
    scales: Scales
    texts: Texts
    rows: Rows
    targets: Targets
    can_learn: bool


def _encode(
    sample: Table, keys: Hashes, names: Sequence[str], cache: Cache, least_rows: int = LEAST_ROWS
) -> _Encoded:
    features, scales, texts = fit_columns(sample, names, cache)
    layout, block = Layout(features, sample.schema), sample.local[0].block
    encoders = tuple(make_encoders(features, scales, texts, sample.schema))
    columns = tuple(layout.columns)
    encoding = _Unweighted(sample.schema, columns, sample.n_rows, sample.summary, encoders)
    coordinates, (targets, outputs) = encoding.transform(block, cache), _targets(sample)
    parts = (keys % np.uint64(N_PARTS)).astype(np.int64)
    rows = Rows(layout, block, coordinates, layout.values(block, coordinates), outputs, parts)
    has_rows = len(np.unique(keys)) >= least_rows and len(np.unique(rows.folds)) == N_FOLDS
    can_learn = bool(has_rows and outputs.any() and np.ptp(coordinates, axis=0).any())
    return _Encoded(features, scales, texts, rows, targets, can_learn)


def _targets(sample: Table) -> tuple[Targets, Floats]:
    """Also return them as `Problem` takes them. They are all 0 if there is only one value."""
    numbers, classes = sample.targets, sample.task.classes
    if len(classes) > 1:
        return Targets(classes), np.asarray(numbers[:, None] == np.arange(len(classes)), np.float64)
    least, width = numbers.min(), np.ptp(numbers) or 1
    shares = (numbers - least) / width
    mean, deviation = shares.mean(), shares.std() or 1
    center, unit = float(least + width * mean), float(width * deviation)
    targets = Targets(classes, center, unit, is_never_negative=bool(least >= 0))
    return targets, ((shares - mean) / deviation)[:, None]


def _shares(values: Floats) -> Floats:
    return values / values.sum() if values.any() else np.full(len(values), 1 / len(values))


def _feature_weights(rows: Rows, effects: Floats) -> Floats:
    """Return weights under which the features' variances add up to 1 at most."""
    variances = np.add.reduceat(rows.coordinates.var(axis=0), rows.layout.starts[:-1])
    sizes = effects**_FOCUS
    for j in rows.layout.categories:
        shares = np.bincount(rows.values[:, j].astype(np.int64)) / len(rows.values)
        variances[j] = shares @ (1 - shares)  # As if it were one-hot.
        sizes[j] *= np.clip(-shares @ np.log2(shares), 1, _MOST_BITS) ** _BITS_POWER
    # Nearly constant features, such as rare flags, are not inflated to reach their share.
    return _shares(sizes * (variances > 0)) / np.maximum(variances, 0.05)


def _train(encoded: _Encoded, work: Work) -> tuple[ScoreMap, Floats]:
    """Also return how much of the score's variance each feature causes."""
    rows, n_features, later, near = encoded.rows, len(encoded.features), None, None
    slopes, jump = np.zeros(len(rows.layout.dates)), 0.0
    if encoded.can_learn:
        recipe, problem = prepare(rows, encoded.texts, work.part(0, 8))
        work, n_scores = work.part(1, 8, 7), 1 + 2 * bool(len(rows.layout.dates))
        score, loss = train_score(problem, work.part(0, n_scores))
        each = by_feature(sampled_effects(score, problem)[1], recipe.owners, n_features)
        effects = each.var(axis=0)
        if n_scores > 1:
            found = lasting_parts(rows, work)
            of_days = np.isin(recipe.owners[len(found.is_fleeting) :, 0], rows.layout.dates)
            unused, slopes = np.append(found.is_fleeting, of_days), found.slopes
            lasting = problem.without(unused)
            lasting = replace(lasting, targets=lasting.targets - found.offsets)
            later, later_loss = train_score(lasting, work.part(1, n_scores))
            jump = np.sqrt(max(found.loss - loss, later_loss - loss, 0))
            if found.reaches.any():
                unused[rows.layout.starts[rows.layout.dates]] = False
                level, level_loss = train_score(problem.without(unused), work.part(2, n_scores))
                near_jump = np.sqrt([max(found.near_loss - loss, level_loss - loss, 0)])
                near = Near(level, found.reaches, near_jump)
    else:
        recipe, problem = direct_recipe(rows, encoded.texts), rows.direct_problem()
        score, effects = constant_score(problem), np.zeros(n_features)
    task: TaskName = "classification" if encoded.targets.classes else "regression"
    trends = _trends(rows, problem, score, later, jump).with_lines(rows.layout.dates, slopes)
    score_map = ScoreMap(encoded.features, task, encoded.scales, score, later, recipe, trends, near)
    return score_map, effects if effects.any() else np.ones(n_features)


def _trends(rows: Rows, problem: Problem, score: Score, later: Score | None, jump: float) -> Trends:
    layout, ends = rows.layout, np.zeros((2, len(rows.layout.columns)))
    ends[:, layout.dates] = day_ranges(rows.days).T
    if problem.is_classification:
        return fit_trends(ends, rows.values[:0], rows.values[:0], 0)
    numbers = rows.values[:, layout.numbers]
    ends[:, layout.numbers] = np.nan_to_num([np.fmin.reduce(numbers), np.fmax.reduce(numbers)])
    sampled, effects = sampled_effects(score, problem)
    if later is not None:
        dated = layout.starts[layout.dates]
        effects[:, dated] = sampled_effects(later, problem)[1][:, dated]
    trends = fit_trends(ends, rows.values[sampled], effects[:, layout.starts[:-1]], jump)
    if not effects.any():
        # With no score to say which features matter, each may move the target by its whole range.
        trends.drifts[:] = np.ptp(rows.targets)
    return trends
