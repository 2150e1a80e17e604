"""Comparing codes gives the distances of one-hot coordinates."""

import numpy as np
import pytest
from pydantic import TypeAdapter

from nearkin.core.cache import Cache
from nearkin.core.metrics import METRICS
from nearkin.core.neighbors.simd import steps
from nearkin.core.work import Work
from nearkin.schemas.metrics import Metric
from tests import reference
from tests.core.neighbors.hard_data import draw, index_of
from tests.core.neighbors.mixed_data import assert_finds, dense_points, mixed_block, mixed_table
from tests.core.neighbors.test_exactness import with_filter

SHAPES = [(2, [3, 40]), (0, [2, 3, 4]), (20, [90]), (1, [1])]


def case(kind, width, levels, n_rows=900):
    rows, _, queries = draw(kind, n_rows, max(width, 1), 12)
    rows = mixed_block(rows[:, :width].copy(), levels)
    return rows, mixed_block(queries[:, :width].copy(), [n + 1 for n in levels], seed=1)


def one_hot_distances(rows, queries, metric):
    train, asked, widths = dense_points(rows, queries)
    weights = np.array(metric.get("weights", [1] * len(widths)), float)
    if metric.get("p") == 0:  # Two levels differ in two coordinates, but in one column.
        weights[rows.numbers.shape[1] :] /= 2
    return reference.distance_matrix(asked, train, metric | {"weights": weights.repeat(widths)})


@pytest.mark.parametrize("kind", ["normal", "grid", "mixed scales", "offset", "tiny", "huge"])
@pytest.mark.parametrize(("width", "levels"), SHAPES)
def test_every_metric_agrees_with_one_hot_coordinates(kind, width, levels):
    rows, queries = case(kind, width, levels, 400)
    table = mixed_table(rows)
    weights = np.resize([1, 30, 0.001, 0], width + len(levels)).tolist()
    metrics = [{"type": "minkowski", "p": p} for p in (0, 0.5, 1, 2, 3, 100, "inf")]
    metrics += [metric | {"weights": weights} for metric in metrics[:5]]
    for turn, metric in enumerate([*metrics, {"type": "cosine"}]):
        distances = one_hot_distances(rows, queries, metric)
        assert_finds(index_of(table, metric), queries, (1, 7, 70)[turn % 3], distances)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize(("width", "levels"), SHAPES)
def test_every_l2_prefilter_allows_for_codes(metric, width, levels):
    rows, queries = case("clusters", width, levels, 4000)
    index = index_of(mixed_table(rows), metric)
    distances = one_hot_distances(rows, queries, {"type": metric})
    for step in (steps.BYTES, steps.DOT, steps.SQUARE):
        assert_finds(with_filter(index, step), queries, 10, distances)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_a_category_has_the_share_of_its_one_hot_coordinates(metric):
    rows, queries = case("normal", 2, [3, 5], 30)
    index = index_of(mixed_table(rows), metric)
    points, asked = (index.encoding.transform(block, index.cache) for block in (rows, queries))
    train, dense, widths = dense_points(rows, queries)
    if metric == "cosine":
        train, dense = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (train, dense))
    terms = np.abs(train - dense[0]) ** (1 if metric == "manhattan" else 2)
    expected = np.add.reduceat(terms, np.cumsum([0, *widths[:-1]]), axis=1)
    sent, schema = dict(TypeAdapter(Metric).validate_python(metric)), mixed_table(rows).schema
    spec = METRICS[sent["type"]].resolve(sent, "none", schema, schema.feature_names)
    starts = [span.start for span in index.encoding.spans.values()]
    found = np.add.reduceat(spec.terms(index.metric, asked[0], points), starts, axis=1)
    shares = found / found.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(shares, expected / expected.sum(axis=1, keepdims=True), atol=1e-12)


def test_memory_does_not_depend_on_the_number_of_levels():
    sizes = []
    for n_levels in (10, 2000):
        rows, queries = case("normal", 5, [n_levels], 20_000)
        table, cache = mixed_table(rows), Cache(2**23)
        index = index_of(table, "euclidean", cache=cache)
        index.search(index.encoding.transform(queries, cache), 5, Work(), lambda *_: None)
        sizes.append(cache.cached_bytes)
    assert sizes[0] == sizes[1] > 20_000 * 6 * 12
