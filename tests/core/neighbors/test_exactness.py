"""Every filter, under every metric, gives the answers of brute force."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from nearkin.core.cache import Cache
from nearkin.core.neighbors.exact import rerank
from nearkin.core.neighbors.local import search
from nearkin.core.neighbors.prefilter.bounds import make_prefilter
from nearkin.core.neighbors.prefilter.frame import log_scale_range
from nearkin.core.neighbors.simd import steps
from nearkin.core.table.edits import append_rows, delete_rows
from nearkin.core.work import Work
from nearkin.errors import InvalidInputError
from tests import reference
from tests.core.neighbors.hard_data import KINDS, ask, block_of, draw, index_of, table_of


def metrics(width):
    random = np.random.default_rng(width)
    weights = [1.0, *(random.choice([0, 0.001, 1, 30], width - 1).tolist())]
    root = random.normal(size=(width, width)) + 3 * np.eye(width)
    return [
        *("euclidean", "manhattan", "chebyshev", "hamming", "cosine", "gower"),
        *({"type": "minkowski", "p": p} for p in (0.1, 0.5, 3, 20, 100)),
        *({"type": "minkowski", "p": p, "weights": weights} for p in (0, 1, 1.5, 2, "inf")),
        {"type": "mahalanobis", "A": (root @ root.T).tolist()},
    ]


def assert_brute_force(index, rows, y, queries, k, metric, scaling="none", **rules):
    distances = reference.distance_matrix(queries, rows, metric, scaling)
    probabilities, listed, positions = ask(index, queries, k, **rules)
    # The angle between nearly parallel vectors is known to about 1e-16 only.
    atol = 1e-15 * np.sqrt(distances.max()) if metric == "cosine" else 0
    close = {"rtol": 2e-10, "atol": atol, "err_msg": str(metric)}
    np.testing.assert_allclose(listed, np.sort(distances)[:, :k], **close)
    np.testing.assert_allclose(
        listed, np.take_along_axis(distances, positions.astype(int), 1), **close
    )
    expected = reference.predict(distances, y, k, **rules)
    np.testing.assert_allclose(probabilities, expected, atol=1e-9, err_msg=str(metric))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n_rows", "width"), [(900, 2), (400, 13)])
def test_every_metric_agrees_with_brute_force(kind, n_rows, width):
    rows, y, queries = draw(kind, n_rows, width, 14)
    table = table_of(rows, y)
    for turn, metric in enumerate(metrics(width)):
        if metric == "cosine" and kind in ("offset", "two offsets"):
            continue  # Its ties there depend on rounding. `test_every_l2_filter…` covers it.
        scaling = (
            ("none", "standard", "minmax")[(turn + len(kind)) % 3] if metric != "cosine" else "none"
        )
        rules = {
            "ties": ("share", "first")[turn % 2],
            "weighting": ("uniform", "distance")[turn // 2 % 2],
        }
        k = (1, 7, 70)[turn % 3]
        assert_brute_force(
            index_of(table, metric, scaling), rows, y, queries, k, metric, scaling, **rules
        )


@pytest.mark.parametrize(
    "kind", ["normal", "clusters", "offset", "mixed scales", "tiny", "huge", "grid"]
)
def test_the_fitted_covariance_and_scaled_cosine_agree_with_brute_force(kind):
    rows, y, queries = draw(kind, 500, 9, 14)
    table = table_of(rows, y)
    assert_brute_force(index_of(table, "mahalanobis"), rows, y, queries, 5, "mahalanobis")
    assert_brute_force(index_of(table, "cosine", "minmax"), rows, y, queries, 5, "cosine", "minmax")


def with_filter(index, step):
    prefilter = make_prefilter(
        step, index.metric, index.frame, *log_scale_range(index.frame, index.metric)
    )
    index.frame.filter_scores.clear()
    return replace(index, prefilters=(prefilter, index.prefilters[-1]))


def measure_every_row(index, queries, k):
    """Return the exact distances of all rows, to the bit, and what they imply with no filter."""
    distances = np.empty((len(queries), index.n_rows))
    offsets = np.arange(len(queries) + 1) * index.n_rows
    everyone = np.tile(np.arange(index.n_rows), len(queries))
    rerank(index.metric, index.points()[0], 0, queries, offsets, everyone, distances.reshape(-1))
    positions = np.argsort(distances, kind="stable")[:, :k]
    probabilities = reference.predict(distances, index.targets, k)
    return np.hstack(
        [probabilities.round(12), np.take_along_axis(distances, positions, 1), positions]
    )


def filtered(index, queries, k):
    probabilities, *listed = ask(index, queries, k)
    return np.hstack([probabilities.round(12), *listed])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n_rows", "width"), [(5000, 5), (3000, 37), (300, 3000)])
def test_every_l2_filter_keeps_all_that_measuring_every_row_finds(kind, n_rows, width):
    rows, y, queries = draw(kind, n_rows, width, 13)
    table = table_of(rows, y)
    singular = {"type": "mahalanobis", "A": np.outer(*[np.arange(5) + 0.1] * 2).tolist()}
    for metric in ["euclidean", "cosine", *(["mahalanobis", singular] if width == 5 else [])]:
        index = index_of(table, metric)
        expected = measure_every_row(index, queries, 10)
        for step in (steps.BYTES, steps.DOT, steps.SQUARE):
            for own in (slice(None), slice(-1, None)):
                found = filtered(with_filter(index, step), queries[own], 10)
                np.testing.assert_array_equal(found, expected[own])


@pytest.mark.parametrize("kind", KINDS)
def test_the_other_filters_keep_all_that_measuring_every_row_finds(kind):
    rows, y, queries = draw(kind, 200, 1500, 9)
    table = table_of(rows, y)
    for p in (0, 0.3, 1, 7, "inf"):
        index = index_of(table, {"type": "minkowski", "p": p})
        expected = measure_every_row(index, queries, 3)
        np.testing.assert_array_equal(filtered(index, queries, 3), expected)


@pytest.mark.parametrize("metric", ["euclidean", "hamming", "cosine"])
@pytest.mark.parametrize("n_rows", [3, 64, 65, 700])
def test_k_may_be_every_row(metric, n_rows):
    rows, y, queries = draw("normal", n_rows, 6, 9)
    assert_brute_force(index_of(table_of(rows, y), metric), rows, y, queries, n_rows, metric)


@pytest.mark.parametrize("ties", ["share", "first"])
def test_ties_of_most_of_the_table_are_counted_in_full(ties):
    rows, y, queries = draw("duplicates", 30_000, 3, 9)
    index = index_of(table_of(rows, y), "manhattan")
    assert_brute_force(index, rows, y, queries, 5, "manhattan", ties=ties)


@pytest.mark.parametrize("kind", ["clusters", "grid", "log-normal"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_threads_and_batch_size_change_no_bit(kind, metric, monkeypatch):
    monkeypatch.setattr(search, "SHARED_CELLS", 0)
    rows, y, queries = draw(kind, 30_000, 20, 150)
    index = index_of(table_of(rows, y), metric, "standard")
    expected = np.hstack(ask(index, queries, 8, weighting="distance"))
    with ThreadPoolExecutor(5) as pool:
        for threads, size in [(2, 150), (5, 37), (3, 1), (1, 7)]:
            for start in range(0, min(150, 8 * size), size):
                own = slice(start, start + size)
                index.filter_stats.scanned_share = 1  # So that threads share even a lone query.
                found = ask(index, queries[own], 8, Work(pool, threads), weighting="distance")
                np.testing.assert_array_equal(np.hstack(found), expected[own])


@pytest.mark.parametrize("kind", ["normal", "grid", "duplicates"])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "hamming", "gower", "mahalanobis"])
def test_row_and_column_order_change_nothing(kind, metric):
    rows, y, queries = draw(kind, 1500, 3 if kind == "duplicates" else 7, 40)
    random = np.random.default_rng(1)
    down, across = random.permutation(len(rows)), random.permutation(rows.shape[1])
    expected = ask(index_of(table_of(rows, y), metric, "standard"), queries, 6)[0]
    shuffled = table_of(np.ascontiguousarray(rows[down][:, across]), y[down])
    found = ask(index_of(shuffled, metric, "standard"), np.ascontiguousarray(queries[:, across]), 6)
    np.testing.assert_array_equal(found[0], expected)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "mahalanobis"])
def test_appends_and_deletes_that_move_the_scaling_keep_answers_exact(metric):
    rows, y, queries = draw("clusters", 3000, 6, 12)
    rows[2600:, 0] *= 1.02
    rows[2990:] *= 50
    table, cache = table_of(rows[:2500], y[:2500]), Cache(2**30)
    for stop in (2501, 2502, 2600, 2700, 2990, 3000):
        table = append_rows(table, block_of(rows[table.n_rows : stop], y[table.n_rows : stop]))
        index = index_of(table, metric, "standard", cache)
        assert_brute_force(index, rows[:stop], y[:stop], queries, 9, metric, "standard")
    assert len(table.segments) > 1
    gone = np.arange(5, 3000, 7)
    index = index_of(delete_rows(table, gone), metric, "standard", cache)
    assert_brute_force(
        index, np.delete(rows, gone, 0), np.delete(y, gone), queries, 9, metric, "standard"
    )


def test_an_append_reuses_the_packs_although_every_deviation_moves():
    rows, y, _ = draw("normal", 20_001, 6, 2)
    table, cache = table_of(rows[:-1], y[:-1]), Cache(2**30)
    grown = append_rows(table, block_of(rows[-1:], y[-1:]))
    before, after = (index_of(t, "euclidean", "standard", cache) for t in (table, grown))
    assert (before.metric.spread != after.metric.spread).all()
    packs = [index.packs(steps.DOT, index.points(), Work())[0] for index in (before, after)]
    assert packs[0] is packs[1]


def test_a_filter_that_stops_rejecting_rows_is_replaced():
    rows, y, queries = draw("two offsets", 20_000, 40, 200)
    index = with_filter(index_of(table_of(rows, y), "euclidean"), steps.BYTES)
    ask(index, queries[:13], 5)
    assert search.choose_prefilter(index, 200).step == steps.SQUARE


def test_a_distance_beyond_float64_is_an_error():
    rows, y, queries = draw("huge", 50, 3, 2)
    index = index_of(table_of(rows, y), {"type": "manhattan", "weights": [1e100] * 3})
    with pytest.raises(InvalidInputError, match="beyond the range"):
        ask(index, queries, 5)


def test_the_cubics_are_within_their_stated_errors():
    x = np.linspace(0, 1, 10_001)
    assert np.abs(steps.LOG_CUBIC(1 + x) - np.log2(1 + x)).max() < steps.LOG_ERROR
    assert np.abs(steps.EXP_CUBIC(x) / np.exp2(x) - 1).max() < steps.EXP_ERROR


def test_pixels_need_no_second_search(monkeypatch):
    random, failures = np.random.default_rng(0), []
    pixels = random.integers(256, size=(1540, 700)).astype(float)
    index = index_of(table_of(pixels[:1500], np.arange(1500) % 3), "euclidean")
    monkeypatch.setattr(search, "record_search", lambda *counts: failures.append(counts[6]))
    filtered(with_filter(index, steps.BYTES), pixels[1500:], 10)
    assert sum(failures) <= 4
