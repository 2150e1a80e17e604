"""The sparse index of text gives the distances of scikit-learn's dense TF-IDF points."""

import numpy as np
import pyarrow as pa
import pytest

from nearkin.core.cache import Cache
from nearkin.core.features.trigrams import count_trigrams
from nearkin.core.neighbors.local.text import TextIndex
from nearkin.core.neighbors.prefilter import text_scan
from nearkin.core.table.edits import append_rows
from nearkin.core.work import Work
from tests import reference
from tests.core.neighbors.hard_data import draw, index_of
from tests.core.neighbors.mixed_data import (
    HASHER,
    assert_finds,
    dense_points,
    mixed_block,
    mixed_table,
)


def test_trigrams_are_those_of_scikit_learn():
    random = np.random.default_rng(0)
    letters = list("abcZ İßΣ\t\n\u00a0\u2003\x1c\x00é日😀")
    texts = ["".join(random.choice(np.array(letters, object), n % 40)) for n in range(5000)]
    texts += ["a", " ", "a" * 70_000, "ab " * 300]
    found, expected = count_trigrams(pa.array(texts)), HASHER.transform(texts)
    np.testing.assert_array_equal(found.offsets, expected.indptr)
    np.testing.assert_array_equal(found.buckets, expected.indices)
    np.testing.assert_allclose(found.frequencies[found.picks], 1 + np.log(expected.data), 1e-15)


def case(kind, width, levels, n_texts, n_rows=200, n_queries=20):
    rows, _, queries = draw(kind, n_rows, max(width, 1), n_queries)
    both = mixed_block(np.vstack([rows, queries])[:, :width].copy(), levels, n_texts)
    return both.take(np.arange(n_rows)), both.take(np.arange(n_rows, n_rows + n_queries))


def dense_distances(rows, queries, metric):
    train, asked, widths = dense_points(rows, queries)
    weights = np.repeat(metric.get("weights", [1] * len(widths)), widths)
    used = train.any(axis=0) | asked.any(axis=0)
    metric = metric | {"weights": weights[used]}
    return reference.distance_matrix(asked[:, used], train[:, used], metric)


@pytest.mark.parametrize(
    ("kind", "width", "levels", "n_texts"),
    [
        ("normal", 0, [], 1),
        ("normal", 0, [30], 2),
        *((kind, 3, [4], 1) for kind in ("normal", "offset", "far queries", "outliers", "huge")),
        ("sparse", 3, [], 1),
        ("tiny", 3, [], 1),
    ],
)
def test_text_beside_any_columns_agrees_with_brute_force(kind, width, levels, n_texts):
    rows, queries = case(kind, width, levels, n_texts)
    table = mixed_table(rows)
    weights = np.resize([5, 0.01, 0, 1], width + len(levels) + n_texts).tolist()
    for k, metric in [
        (5, {"type": "cosine"}),
        (1, {"type": "euclidean"}),
        (200, {"type": "euclidean", "weights": weights}),
    ]:
        index, distances = index_of(table, metric), dense_distances(rows, queries, metric)
        assert isinstance(index, TextIndex)
        assert_finds(index, queries, k, distances)
        assert_finds(index, queries.take(np.arange(1)), k, distances[:1])


def test_queries_with_more_ties_than_there_is_room_for_are_searched_apart(monkeypatch):
    monkeypatch.setattr(text_scan, "LEAST_ROOM", 0)
    rows, queries = case("normal", 0, [], 1, 600, 70)
    distances = dense_distances(rows, queries, {"type": "cosine"})
    assert (distances == 0).sum(axis=1).max() > 50
    assert_finds(index_of(mixed_table(rows), "cosine"), queries, 1, distances)


def test_an_append_changes_every_weight_but_copies_no_text():
    rows, queries = case("normal", 0, [], 1, 5001, 3)
    table, cache = mixed_table(rows.take(np.arange(5000))), Cache(2**22)
    before = index_of(table, "cosine", cache=cache)
    before.search(before.encoding.transform(queries, cache), 5, Work(), lambda *_: None)
    size = cache.cached_bytes
    assert size < 5000 * 1024 / 4

    after = index_of(append_rows(table, rows.take(np.array([5000]))), "cosine", cache=cache)
    assert_finds(after, queries, 5, dense_distances(rows, queries, {"type": "cosine"}))
    assert cache.cached_bytes - size < 5000 * 24
