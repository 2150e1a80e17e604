"""The score's kernels against the training code, and a fit as bytes."""

import tracemalloc

import numpy as np
import pytest

from nearkin.core.cache import Cache
from nearkin.core.ingest import Roles, cells_from_records, infer
from nearkin.core.learned import ALL_FOLDS, N_FOLDS, cost, training
from nearkin.core.learned.boosting import TreeTrainer, shapes_for
from nearkin.core.learned.copies import balanced_folds, row_keys
from nearkin.core.learned.effects import average_output, input_effects
from nearkin.core.learned.groups import N_PARTS, Grouping, tabulate
from nearkin.core.learned.growing import Binned, Shape, grow_tree, make_room
from nearkin.core.learned.network import no_network, train_network
from nearkin.core.learned.problem import CODE, ORDERED, UNUSED, Problem
from nearkin.core.learned.scores import raw_scores
from nearkin.core.learned.serialize import read_fit, write_fit
from nearkin.core.table.edits import new_table
from nearkin.core.work import Work
from tests.learnable import learnable_rows


@pytest.mark.parametrize("is_oblivious", [False, True])
def test_a_tree_has_the_splits_and_the_values_of_a_search_by_brute_force(is_oblivious):
    random = np.random.default_rng(0)
    bins, is_code = random.integers(8, size=(300, 3), dtype=np.uint8), np.arange(3) == 1
    signal = (bins[:, 0] > 4) * (bins[:, 1] == 3) + bins[:, 2] / 9 - 0.4
    gradients = (signal + 0.1 * random.normal(size=(2, 300))).astype(np.float32)
    hessians, raw = random.random((2, 300), np.float32), np.zeros((2, 300), np.float32)
    data, shape = (
        Binned(bins, np.full(3, 8), is_code, 300),
        Shape(3, 0.5, 2.0, 1.0, 1.0, 8, 0.0, 0.0, 0, is_oblivious),
    )
    grow_tree(data, shape, gradients, hessians, raw, make_room(data, shape, 2, 0))

    def sums(rows):
        return gradients[:, rows].sum(axis=1), hessians[:, rows].sum(axis=1) + 2

    def split(nodes):
        tests = [bins[:, j] == b if is_code[j] else bins[:, j] <= b for j, b in np.ndindex(3, 8)]
        ways = [[node & side for node in nodes for side in (test, ~test)] for test in tests]
        return max(ways, key=lambda way: sum((g**2 / h).sum() for g, h in map(sums, way)))

    leaves = [np.ones(300, bool)]
    for _ in range(3):
        leaves = split(leaves) if is_oblivious else [own for n in leaves for own in split([n])]
    expected = sum(np.outer(0.5 * np.divide(*sums(leaf)), leaf) for leaf in leaves)
    np.testing.assert_allclose(raw, expected, atol=1e-5)


def problem_of(n_classes, n_rows=600):
    """A number, a category, an unused input and another number."""
    random = np.random.default_rng(n_classes)
    a, b, unused, code = *random.normal(size=(3, n_rows)), random.integers(20, size=n_rows)
    value = a * b + (code % 3 == 0) + 0.1 * random.normal(size=n_rows)
    labels = np.digitize(value, np.linspace(0.2, 1, n_classes - 1))
    targets = np.eye(n_classes)[labels] if n_classes > 1 else value[:, None]
    inputs, kinds = (
        np.float32(np.c_[a, code, unused, b]),
        np.array([ORDERED, CODE, UNUSED, ORDERED]),
    )
    return Problem([inputs] * N_FOLDS, kinds, targets, random.integers(5, size=n_rows))


@pytest.mark.parametrize("n_classes", [1, 2, 3, 6])
def test_the_kernels_give_the_outputs_of_training_and_effects_that_add_up(n_classes):
    problem = problem_of(n_classes)
    trainer, inputs = TreeTrainer(problem), np.float64(problem.inputs[0])
    shallow, deep = (trainer.train(shape, Work()) for shape in shapes_for(600))
    trees = trainer.export([shallow, deep], np.array([0.25, 2]))
    assert trees.tests[:, 1].any(), "no tree split on a level"
    found = raw_scores(trees, no_network(4, n_classes), problem.folds, inputs)
    np.testing.assert_allclose(found, 0.25 * shallow.raw + 2 * deep.raw, atol=1e-4)

    network, raw = train_network(problem, np.ones(4), Work())
    found = raw_scores(trainer.export([], np.zeros(0)), network, problem.folds, inputs)
    np.testing.assert_allclose(found, raw, atol=1e-4)
    for own in raw, deep.raw:
        assert problem.loss(own + problem.baseline) < 0.9 * problem.loss(0 * own + problem.baseline)

    each = [raw_scores(trees, network, np.full(600, fold), inputs) for fold in range(N_FOLDS)]
    query = raw_scores(trees, network, everyone := np.full(600, ALL_FOLDS), inputs)
    np.testing.assert_allclose(query, np.sum(each, axis=0), atol=1e-10)

    directions = np.random.default_rng(0).normal(size=query.shape)
    effects = input_effects(trees, network, everyone, inputs, directions)
    change = query / N_FOLDS - average_output(trees, network)
    np.testing.assert_allclose(effects.sum(axis=1), (change * directions).sum(axis=1), atol=1e-6)
    assert not effects[:, 2].any()


def test_a_groups_statistics_leave_out_the_rows_own_fold():
    random = np.random.default_rng(0)
    values, parts = (
        np.float64(random.integers(9, size=(200, 2))),
        random.integers(N_PARTS, size=200),
    )
    signals, folds = random.normal(size=(200, 1)), parts % N_FOLDS
    groups = tabulate([(0, 1)], np.array([2.0]), values, folds, signals)
    is_shared = (values[:, None] == values).all(axis=2)

    def expected(is_seen, share):
        counts, sums = (is_seen @ np.c_[np.ones(200), signals] / share).T
        return np.c_[counts**0.25, sums / (counts + 2)]

    stored = expected(is_shared & (folds[:, None] != folds), 0.8)
    np.testing.assert_allclose(groups.inputs(values, folds), stored, atol=1e-3)
    query = groups.inputs(values, np.full(200, ALL_FOLDS))
    np.testing.assert_allclose(query, expected(is_shared, 1), atol=1e-3)
    trained = Grouping.of((0, 1), values, parts, signals).training_inputs(parts, 2, 3)
    np.testing.assert_allclose(trained[folds == 3], stored[folds == 3])
    inner = expected(is_shared & (folds != 3) & (parts[:, None] != parts), 11 / 15)
    np.testing.assert_allclose(trained[folds != 3], inner[folds != 3], atol=1e-12)


def learn(rows):
    schema, block, _ = infer(cells_from_records(rows), Roles("y", text=["note"]))
    table = new_table(schema, block)
    return table, training.learn(table, None, schema.feature_names, Cache(2**30), Work())


def test_a_sample_ignores_the_row_order_and_survives_as_bytes(monkeypatch):
    monkeypatch.setattr(cost, "MAX_ROWS", 150)
    rows = learnable_rows(400, 0, "classes", text=True) * 2
    (table, fit), (_, other) = learn(rows), learn(rows[::-1])
    assert fit.n_rows == 150 and not fit.is_fallback
    assert write_fit(fit) == write_fit(other)
    read, block, cache = read_fit(write_fit(fit)), table.local[0].block, Cache(2**30)
    assert read.metric_spec.key == fit.metric_spec.key
    points = (own.score_map.encoding(table).transform(block, cache) for own in (fit, read))
    np.testing.assert_array_equal(*points)


def test_copies_share_a_fold_unless_their_features_are_common():
    hashes = np.concatenate([np.repeat(np.arange(1000, 1100), 3), np.full(100, 7)]).astype(
        np.uint64
    )
    targets = np.random.default_rng(0).integers(2, size=400).astype(float)
    folds = balanced_folds(row_keys(hashes, targets), targets, 5)
    assert (np.ptp(folds[:300].reshape(100, 3), axis=1) == 0).all()
    assert np.bincount(folds[300:]).min() >= 19


@pytest.mark.slow
@pytest.mark.parametrize("task", ["binary", "classes"])
def test_learning_stays_within_the_memory_that_it_reserves(task):
    rows = learnable_rows(800, 0, task, text=True)
    rows = [
        row | {"shop": f"s{i % 90}", "day": f"2020-03-{i % 28 + 1}"} for i, row in enumerate(rows)
    ]
    learn(rows[:100])  # Loading the kernels is not a part of it.
    tracemalloc.start()
    table, _ = learn(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < cost.cost_of(table, table.schema.feature_names, 800).n_bytes
