"""Learning a metric from a table, step by step."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from nearkin.core.arrays import Floats, Hashes, Ints
from nearkin.core.cache import Cache
from nearkin.core.features.encoding import Encoding
from nearkin.core.learned import N_FOLDS
from nearkin.core.learned.boosting import SHAPES, Boosted, TreeTrainer, most_rounds
from nearkin.core.learned.columns import fit_columns, make_encoders, most_coordinates
from nearkin.core.learned.copies import feature_hashes, first_copies, row_keys
from nearkin.core.learned.fit import Embedding, LearnedFit
from nearkin.core.learned.network import TrainedNetwork, most_batches, no_network, train_network
from nearkin.core.learned.problem import Problem
from nearkin.core.learned.scores import Network, Trees
from nearkin.core.learned.selection import choose
from nearkin.core.table.segment import Segment
from nearkin.core.table.table import Table
from nearkin.core.work import Work

LEAST_ROWS = 50
# A larger table is learned from a sample. The limits do not depend on the machine.
MAX_ROWS, MAX_CELLS = 200_000, 2**24
# At 1, the few most important features would decide the distance alone. At 0.5, accuracy is alike
# but neighbors share those features less often. Chosen on the accuracy benchmark's training rows.
_FOCUS = 0.75


class Cost(NamedTuple):
    """The sample's size, and estimates of the memory and the one-core time to learn from it."""

    n_rows: int
    width: int
    n_bytes: int
    seconds: float


def cost_of(table: Table, names: Sequence[str], n_rows: int) -> Cost:
    columns = [table.schema.by_name[name] for name in names]
    n_outputs, n_inputs = max(len(table.task.classes), 1), sum(c.width for c in columns)
    width = sum(most_coordinates(table, column) for column in columns) + n_outputs
    n_rows = min(n_rows, MAX_ROWS, max(MAX_CELLS // width, 2 * LEAST_ROWS))
    n_trees = N_FOLDS * len(SHAPES) * most_rounds(n_rows, n_inputs, n_outputs)
    n_batches, batch_size = most_batches(n_rows, width)
    tree_seconds = n_trees * (1e-4 + 2e-8 * n_rows + 1.5e-9 * n_rows * n_inputs)
    network_seconds = N_FOLDS * n_batches * batch_size * 1e-8 * (width + 100)
    n_bytes = n_rows * (36 * width + 70 * n_inputs * bool(n_trees) + 160 * n_outputs + 600)
    n_bytes += 25_000 * (width + 100) + 2000 * n_trees
    return Cost(n_rows, width, n_bytes, tree_seconds + network_seconds)


def learn(
    table: Table, positions: Ints | None, names: Sequence[str], cache: Cache, work: Work
) -> LearnedFit:
    """Learn from the rows at `positions`, or from all. The result ignores the order of the rows."""
    sample, keys = _sample(table, positions, names)
    features, scales = fit_columns(sample, names, cache)
    columns = tuple(map(sample.schema.by_name.__getitem__, names))
    encoders = tuple(make_encoders(features, scales, sample.schema))
    encoding = _Unweighted(sample.schema, columns, sample.n_rows, sample.summary, encoders)
    inputs = encoding.transform(sample.local[0].block, cache)
    folds = (keys % np.uint64(N_FOLDS)).astype(np.int64)
    problem = Problem(features, inputs, _targets(sample), folds)
    distinct = np.unique(first_copies(keys))
    is_fallback = not (
        len(distinct) >= LEAST_ROWS
        and len(np.unique(folds)) == N_FOLDS
        and problem.targets.any()
        and problem.variances.any()
    )
    score = _no_score(problem) if is_fallback else _train_score(problem, work.part(0, 10, 9))
    weights, variances = problem.weights(score.effects, _FOCUS), problem.variances
    del problem, inputs
    embedding = Embedding(features, sample.schema.task, scales, *score[:3])
    choice = choose(sample.take(distinct), embedding, weights, cache, work.part(9, 10))
    importance = (1 - choice.score_share) * _shares(weights * variances)
    importance += choice.score_share * _shares(score.effects)
    # k was chosen among distinct rows, but every copy will count as a neighbor.
    ks = np.minimum(choice.ks * sample.n_rows // len(distinct), 10 * choice.ks)
    described = sample.schema.target.name, sample.n_rows, choice.weights, importance
    return LearnedFit(embedding, *described, choice.score_share, ks, choice.losses, is_fallback)


class _Unweighted(Encoding):
    is_plain = False


def _sample(table: Table, positions: Ints | None, names: Sequence[str]) -> tuple[Table, Hashes]:
    """Return a seeded sample, sorted by the rows' content, with its `RowKeys.keys`."""
    positions = np.arange(table.n_rows) if positions is None else positions
    keys, order = row_keys(feature_hashes(table, names)[positions], table.targets[positions])
    if (size := cost_of(table, names, len(order)).n_rows) < len(order):
        order = order[np.sort(np.random.default_rng(0).choice(len(order), size, replace=False))]
    ascending = np.sort(order)
    block = table.fetch(positions[ascending]).block.take(np.searchsorted(ascending, order))
    return Table(table.schema, (Segment(table.schema, np.arange(size), block),), size), keys[order]


def _targets(sample: Table) -> Floats:
    """Return targets as `Problem` takes them. They are all 0 if there is only one value."""
    targets, n_classes = sample.targets, len(sample.task.classes)
    if n_classes > 1:
        return np.asarray(targets[:, None] == np.arange(n_classes), np.float64)
    targets = (targets - targets.min()) / (np.ptp(targets) or 1)
    return np.asarray((targets - targets.mean()) / (targets.std() or 1))[:, None]


def _shares(values: Floats) -> Floats:
    return values / values.sum() if values.any() else np.full(len(values), 1 / len(values))


class _Score(NamedTuple):
    """`effects` says how much of the score's variance each feature causes."""

    trees: Trees
    network: Network
    bias: Floats
    effects: Floats


def _no_score(problem: Problem) -> _Score:
    trees, network = TreeTrainer(problem).export([], np.zeros(0)), no_network(problem.starts[-1], 1)
    return _Score(trees, network, np.zeros(1), np.ones(len(problem.features)))


def _train_score(problem: Problem, work: Work) -> _Score:
    trainer = TreeTrainer(problem)
    boosted = trainer.train(work.part(0, 5, 3))
    guess = _shares(sum((_shares(b.effects) for b in boosted), np.zeros(len(problem.features))))
    # The features that trees did not see start as important. No feature starts as useless.
    guess = np.where(trainer.uses, guess, 1) + 1e-3 / len(guess)
    trained = train_network(problem, guess, work.part(3, 5, 2))
    members: list[Boosted | TrainedNetwork] = [*boosted, trained]
    weights, bias = _blend(problem, np.array([member.raw for member in members]))
    network = trained.network._replace(third=trained.network.third * np.float32(weights[-1]))
    if not weights[-1]:
        network = no_network(problem.starts[-1], len(bias))
    # The members mostly agree, so their standard deviations add up rather than their variances.
    effects = (weights @ np.sqrt([member.effects for member in members])) ** 2
    trees = trainer.export(boosted, weights[:-1])
    return _Score(trees, network, bias, effects if effects.any() else np.ones(len(effects)))


def _blend(problem: Problem, outputs: Floats) -> tuple[Floats, Floats]:
    """Return the non-negative weights and the bias that best combine out-of-fold `outputs`."""
    from scipy.optimize import minimize

    n = len(outputs)

    def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        raw = np.tensordot(parameters[:n], outputs, 1) + parameters[n:]
        targets = problem.targets
        error = softmax(raw, axis=1) - targets if problem.is_classification else 2 * (raw - targets)
        gradient = np.append(np.tensordot(outputs, error), error.sum(axis=0))
        return problem.loss(raw), gradient / len(raw)

    start = np.append(np.full(n, 1 / n), problem.baseline)
    # Without an upper bound, the weights would grow forever on classes that never overlap.
    bounds = [(0, 2)] * n + [(None, None)] * len(problem.baseline)
    best = minimize(loss_and_gradient, start, jac=True, bounds=bounds).x
    return best[:n], best[n:]
