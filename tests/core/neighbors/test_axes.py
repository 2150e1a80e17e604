"""The prefilter along principal axes keeps every neighbor, whatever the axes and the data."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from nearkin.core.neighbors.local import axes_switch, search
from nearkin.core.neighbors.local.axes_switch import switch_to_axes
from nearkin.core.neighbors.prefilter import axes
from nearkin.core.neighbors.prefilter.axes import make_axes
from nearkin.core.neighbors.prefilter.frame import AxesUse, along_axes, to_frame
from nearkin.core.neighbors.prefilter.quantized import quantize_queries, quantize_rows
from nearkin.core.neighbors.simd import steps
from nearkin.core.work import Work
from nearkin.errors import CancelledError
from tests.core.neighbors.hard_data import KINDS, ask, draw, index_of, table_of
from tests.core.neighbors.mixed_data import assert_finds
from tests.core.neighbors.test_exactness import filtered, measure_every_row
from tests.core.neighbors.test_filters import FILTERS, case, make_filter


def with_axes(index, count=15):
    """Random axes serve for a proof. With count = width, nothing is left beside them."""
    random = np.random.default_rng(0).normal(size=(index.frame.width, count))
    sample, _ = to_frame(index.frame, index.points()[0], index.frame.width)
    use = AxesUse(axes=make_axes(np.linalg.qr(random)[0], sample, 1e9), is_ready=True)
    frame = replace(index.frame, axes_use=use, filter_scores={})
    return replace(index, frame=frame, prefilters=index.prefilters[-1:])


def switched(index):
    switch_to_axes(index, Work())
    return index


def correlated(n_rows, width, n_queries):
    """Points near a space of eight dimensions."""
    random = np.random.default_rng(1)
    both = random.normal(size=(n_rows + n_queries, 8)) @ random.normal(size=(8, width))
    both += 0.2 * random.normal(size=both.shape)
    return both[:n_rows], np.arange(n_rows) % 3, both[n_rows:]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("n_rows", "width"), [(3000, 15), (2000, 70), (300, 3000)])
def test_it_keeps_all_that_measuring_every_row_finds(kind, n_rows, width):
    rows, y, queries = draw(kind, n_rows, width, 13)
    table = table_of(rows, y)
    for metric in ["euclidean", "cosine", *["mahalanobis"] * (kind == "clusters" and width == 70)]:
        index = index_of(table, metric)
        expected, forced = measure_every_row(index, queries, 10), with_axes(index)
        for own in (slice(None), slice(-1, None)):
            forced.frame.filter_scores.clear()
            np.testing.assert_array_equal(filtered(forced, queries[own], 10), expected[own])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_it_respects_categories_filters_segments_and_threads(metric, monkeypatch):
    monkeypatch.setattr(search, "SHARED_CELLS", 0)
    index, queries, distances, cells = case("clusters", 24, [5, 2], 0, metric)
    forced = with_axes(index)
    with ThreadPoolExecutor(3) as pool:
        for conditions in FILTERS:
            where, matches = make_filter(conditions, cells)
            for own in (np.arange(2), np.arange(len(queries))):
                forced.frame.filter_scores.clear()
                expected = np.where(matches, distances, np.inf)[own]
                assert_finds(forced, queries.take(own), 5, expected, where.take(own), Work(pool, 3))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", {"type": "mahalanobis"}], ids=str)
def test_correlated_columns_are_searched_along_their_axes(metric, monkeypatch):
    rows, y, queries = correlated(6000, 256, 60)
    if isinstance(metric, dict):
        metric = metric | {"A": np.diag(np.linspace(1, 2, 256)).tolist()}
    index, searches = switched(index_of(table_of(rows, y), metric)), []
    monkeypatch.setattr(search, "record_search", lambda _, *counts: searches.append(counts))
    expected = measure_every_row(index, queries, 5)
    np.testing.assert_array_equal(filtered(index, queries, 5), expected)
    ((prefilter, n_queries, _, n_measured, n_extra, n_failed, _),) = searches
    assert (prefilter.step, n_failed) == (steps.AXES, 0)
    assert n_measured < 0.05 * n_queries * len(rows)
    assert n_extra < 5 * n_queries


def test_the_learned_metric_has_the_same_neighbors_along_its_axes(client, monkeypatch):
    rows, _, queries = correlated(400, 128, 30)
    monkeypatch.setattr(axes, "LEAST_ROWS", 0)
    monkeypatch.setattr(axes, "WORTHWHILE", np.inf)
    client.ask("/datasets", name="d", X=rows.tolist(), y=(rows[:, 0] > 0).tolist())
    fields = {
        "dataset": "d",
        "metric": "learned",
        "rows": queries.tolist(),
        "include": ["neighbors"],
    }
    every_row, used = client.ask("/predict", **fields, k=400)["neighbors"], []
    monkeypatch.setattr(axes_switch, "QUERIES_BEFORE_AXES", 0)
    monkeypatch.setattr(search, "record_search", lambda _, own, *counts: used.append(own.step))
    found = client.ask("/predict", **fields, k=5)["neighbors"]
    assert set(used) == {steps.AXES}
    for own, every in zip(found, every_row, strict=True):
        assert [(n["row"], n["distance"]) for n in own] == [
            (n["row"], n["distance"]) for n in every[:5]
        ]


@pytest.mark.parametrize("kind", ["normal", "clusters", "duplicates"])
def test_the_axes_are_not_used_where_they_would_save_nothing(kind):
    rows, y, _ = draw(kind, 6000, 256, 2)
    assert switched(index_of(table_of(rows, y), "euclidean")).frame.axes is None


@pytest.mark.parametrize(("size", "n_before"), [(1, 59), (640, 2), (2000, 0)])
def test_the_axes_replace_the_first_packs_once_enough_queries_have_come(size, n_before):
    rows, y, queries = correlated(6000, 256, size)
    table = table_of(rows, y)
    index, answers = index_of(table, "euclidean"), []
    for _ in range(n_before + 1):
        assert index.frame.axes is None
        answers.append(filtered(index, queries, 5))
    assert all(index.cached_packs(steps.AXES))
    assert not any(index.cached_packs(index.prefilters[0].step))
    np.testing.assert_array_equal(answers[0], answers[-1])


def test_a_cancelled_switch_leaves_the_rest_to_the_next_search():
    rows, y, queries = correlated(6000, 256, 20)
    table, work = table_of(rows, y), Work()
    index = index_of(table, "euclidean")
    expected, work.token.cancelled = filtered(index, queries, 5), True
    with pytest.raises(CancelledError):
        switch_to_axes(index, work)
    np.testing.assert_array_equal(filtered(index, queries, 5), expected)
    assert all(index.cached_packs(steps.AXES))


def test_extra_candidates_that_any_byte_scan_would_keep_leave_the_axes_on():
    rows, y, _ = correlated(6000, 256, 0)
    index = switched(index_of(table_of(rows, y), "euclidean"))
    n_pairs, n_measured, n_extra = 60 * 3000, 60 * 50, 60 * 20
    search.record_search(
        index, search.choose_prefilter(index, 60), 60, n_pairs, n_measured, n_extra, 0
    )
    assert search.choose_prefilter(index, 60).step == steps.AXES


def test_queries_unlike_the_rows_turn_the_axes_off():
    rows, y, queries = correlated(6000, 256, 60)
    index = switched(index_of(table_of(rows, y), "euclidean"))
    assert search.choose_prefilter(index, 60).step == steps.AXES
    ask(index, np.random.default_rng(0).normal(size=queries.shape) * 300, 5)
    assert search.choose_prefilter(index, 60).step != steps.AXES


@pytest.mark.parametrize("width", [15, 130, 16_384])
def test_rounding_stays_within_the_stated_errors(width):
    random = np.random.default_rng(width)
    coords = random.normal(size=(60, width)) * 10.0 ** random.integers(-15, 12, size=(60, 1))
    coords[0], coords[1], coords[2, 1:] = 0, -3, 0
    coords = coords.astype(np.float32)
    for codes, terms in quantize_rows(coords), quantize_queries(coords):
        rounded = codes[:, :width] * terms[:, :1]
        assert (np.linalg.norm(coords - rounded, axis=1) <= terms[:, 2]).all()
        np.testing.assert_allclose((rounded**2).sum(axis=1), terms[:, 1], rtol=1e-13)
    assert np.abs(codes[1].astype(int)).sum() * 127 < 2**31
    matrix = np.linalg.qr(random.normal(size=(width, 15)))[0]
    along = coords @ matrix
    reduced = np.column_stack([along, np.linalg.norm(coords - along @ matrix.T, axis=1)])
    spectrum = np.fft.fft(reduced, norm="ortho")
    allowed = 2**-15 * np.linalg.norm(coords.astype(float), axis=1) + 2**-57
    leading, mixed = along_axes(matrix, coords)
    for found, exact in (leading, along[:, :8]), (mixed, spectrum.real - spectrum.imag):
        assert (np.linalg.norm(found - exact, axis=1) <= allowed).all()
