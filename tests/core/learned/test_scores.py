"""The score's kernel against training, and the points against a brute-force search."""

import numpy as np
import pytest

from nearkin.core.cache import Cache
from nearkin.core.ingest import Roles, cells_from_records, infer
from nearkin.core.learned import N_FOLDS, training
from nearkin.core.learned.boosting import TreeTrainer
from nearkin.core.learned.columns import Feature
from nearkin.core.learned.copies import balanced_folds, row_keys
from nearkin.core.learned.network import no_network, train_network
from nearkin.core.learned.problem import Problem
from nearkin.core.learned.scores import ALL_FOLDS, write_scores
from nearkin.core.learned.serialize import read_fit, write_fit
from nearkin.core.table.edits import new_table
from nearkin.core.work import Work
from tests.learnable import learnable_rows


def problem_of(n_classes, n_rows=600):
    """A number, a category of 200 levels, and another number."""
    random = np.random.default_rng(n_classes)
    a, b, code = *random.normal(size=(2, n_rows)), random.integers(200, size=n_rows) // 10 * 10
    value = a * b + (code % 30 == 0) + 0.1 * random.normal(size=n_rows)
    labels = np.digitize(value, [0.2, 1][: n_classes - 1])
    targets = np.eye(n_classes)[labels] if n_classes > 1 else value[:, None]
    number, category = (
        Feature("a", "number", 1, False, []),
        Feature("c", "category", 1, False, [""] * 200),
    )
    inputs = np.column_stack([a, np.eye(201)[code], b])
    return Problem((number, category, number), inputs, targets, random.integers(5, size=n_rows))


def scores(problem, trees, network, folds):
    points = np.hstack([problem.inputs, np.zeros(problem.targets.shape)])
    write_scores(trees, network, np.zeros(problem.targets.shape[1]), False, folds, points)
    return points[:, problem.inputs.shape[1] :]


@pytest.mark.parametrize("n_classes", [1, 2, 3])
def test_the_kernel_gives_the_out_of_fold_outputs_of_training(n_classes):
    problem = problem_of(n_classes)
    trainer, width = TreeTrainer(problem), problem.inputs.shape[1]
    shallow, deep = trainer.train(Work())
    trees = trainer.export([shallow, deep], np.array([0.25, 2]))
    assert (trees.nodes[:, 1] > 128).any(), "no tree split on a level past the first two words"
    found = scores(problem, trees, no_network(width, n_classes), problem.folds)
    np.testing.assert_allclose(found, 0.25 * shallow.raw + 2 * deep.raw, atol=1e-4)

    trained, no_trees = train_network(problem, np.ones(3), Work()), trainer.export([], np.zeros(0))
    found = scores(problem, no_trees, trained.network, problem.folds)
    np.testing.assert_allclose(found, trained.raw, atol=1e-4)
    assert problem.loss(trained.raw + problem.baseline) < 0.8 * problem.loss(
        0 * found + problem.baseline
    )

    n_rows = len(problem.folds)
    each = [scores(problem, trees, trained.network, np.full(n_rows, f)) for f in range(N_FOLDS)]
    query = scores(problem, trees, trained.network, np.full(n_rows, ALL_FOLDS))
    np.testing.assert_allclose(query, np.mean(each, axis=0), atol=1e-12)


def learn(rows):
    schema, block, _ = infer(cells_from_records(rows), Roles("y"))
    table = new_table(schema, block)
    return table, training.learn(table, None, schema.feature_names, Cache(2**30), Work())


def test_a_sample_ignores_the_row_order_and_survives_as_bytes(monkeypatch):
    monkeypatch.setattr(training, "MAX_ROWS", 150)
    rows = learnable_rows(400, 0, "classes") * 2
    (table, fit), (_, other) = learn(rows), learn(rows[::-1])
    assert fit.n_rows == 150 and not fit.is_fallback
    assert write_fit(fit) == write_fit(other)
    read, block, cache = read_fit(write_fit(fit)), table.local[0].block, Cache(2**30)
    assert read.metric_spec.key == fit.metric_spec.key
    points = (own.embedding.encoding(table).transform(block, cache) for own in (fit, read))
    np.testing.assert_array_equal(*points)


def test_copies_share_a_fold_unless_their_features_are_common():
    hashes = np.concatenate([np.repeat(np.arange(1000, 1100), 3), np.full(100, 7)]).astype(
        np.uint64
    )
    targets = np.random.default_rng(0).integers(2, size=400).astype(float)
    folds = balanced_folds(row_keys(hashes, targets), targets, 5)
    assert (np.ptp(folds[:300].reshape(100, 3), axis=1) == 0).all()
    assert np.bincount(folds[300:]).min() >= 19
