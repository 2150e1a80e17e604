"""A search under a filter is brute force over the rows that match."""

import operator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest

from nearkin.core.cache import Cache
from nearkin.core.neighbors.local import filtered, search
from nearkin.core.neighbors.simd import steps
from nearkin.core.table.block import Block
from nearkin.core.table.edits import append_rows
from nearkin.core.table.filters import Condition, RowFilter
from nearkin.core.table.ordering import Ordering, rank_values
from nearkin.core.work import Work
from tests import reference
from tests.core.neighbors.hard_data import draw, index_of
from tests.core.neighbors.mixed_data import assert_finds, dense_points, mixed_block, mixed_table
from tests.core.neighbors.test_exactness import with_filter

N_ROWS, N_QUERIES = 2500, 40


def case(kind, width, levels, n_texts, metric, cache=None):
    """The table has two segments, and two columns to filter by, with missing cells."""
    random, n = np.random.default_rng(width), N_ROWS // (1 + 3 * n_texts)
    rows, _, queries = draw(kind, n, width, N_QUERIES)
    both = mixed_block(np.vstack([rows, queries]), levels, n_texts)
    cells = {"i0": random.integers(1000, size=len(both)), "i1": random.geometric(0.2, len(both))}
    cells = {name: np.where(random.random(len(c)) < 0.05, np.nan, c) for name, c in cells.items()}
    more = {name: pa.array(c, from_pandas=True) for name, c in cells.items()}
    both = Block(both.numbers, {**both.others, **more})
    first, second, queries = map(both.take, np.split(np.arange(len(both)), [n - 90, n]))
    index = index_of(append_rows(mixed_table(first), second), metric, cache=cache)
    train, asked, _ = dense_points(both.take(np.arange(n)), queries)
    used = train.any(axis=0) | asked.any(axis=0)
    distances = reference.distance_matrix(asked[:, used], train[:, used], metric)
    return index, queries, distances, {name: np.split(c, [n]) for name, c in cells.items()}


def make_filter(conditions, cells):
    """Return the filter, and by plain comparisons which rows match each query."""
    fixed, varying, matches = [], [], True
    for name, test, operand in conditions:
        (stored, asked), ordering = cells[name], Ordering(name, "number")
        values = asked.tolist() if operand == "query" else np.ravel(operand).tolist()
        condition = Condition(ordering, test, rank_values(values, ordering, name))
        (varying if operand == "query" else fixed).append(condition)
        if test in ("in", "not_in"):
            matches = matches & (np.isin(stored, operand) == (test == "in"))
        else:
            compare = getattr(operator, test.replace("te", "e"))
            matches = matches & compare(stored, asked[:, None] if operand == "query" else operand)
    return RowFilter(tuple(fixed), tuple(varying)), matches


FILTERS = [
    *([("i0", "lt", limit)] for limit in (0, 2, 30, 200, 450, 900)),
    [("i0", "gte", 500), ("i1", "in", [1, 3, 99])],
    [("i0", "lte", 700), ("i0", "gt", 10), ("i1", "not_in", [2, 3]), ("i1", "ne", 1)],
    *([("i1", test, "query")] for test in ("eq", "ne", "lt", "lte", "gt", "gte")),
    [("i0", "lt", "query"), ("i1", "eq", "query"), ("i0", "gt", 600)],
    [("i0", "eq", "query")],
]


@pytest.mark.parametrize(
    "table",
    [
        ("normal", 2, [], 0, "euclidean"),
        ("duplicates", 3, [], 0, "manhattan"),
        ("clusters", 24, [5], 0, "cosine"),
        ("grid", 3, [7], 0, "chebyshev"),
        ("normal", 1, [], 1, "cosine"),
    ],
    ids=str,
)
@pytest.mark.parametrize("before_grouping", [0, 10**9])
def test_filters_of_any_selectivity_agree_with_brute_force(table, before_grouping, monkeypatch):
    monkeypatch.setattr(filtered, "QUERIES_BEFORE_GROUPING", before_grouping)
    index, queries, distances, cells = case(*table)
    for turn, conditions in enumerate(FILTERS):
        where, matches = make_filter(conditions, cells)
        expected, k, one = np.where(matches, distances, np.inf), (1, 6, 70)[turn % 3], np.array([3])
        assert_finds(index, queries.take(one), k, expected[one], where.take(one))
        assert_finds(index, queries, k, expected, where)


def test_bytes_and_threads_respect_a_filter(monkeypatch):
    monkeypatch.setattr(search, "SHARED_CELLS", 0)
    index, queries, distances, cells = case("normal", 16, [], 0, "euclidean")
    with ThreadPoolExecutor(3) as pool:
        for conditions in FILTERS:
            where, matches = make_filter(conditions, cells)
            for own in (np.arange(2), np.arange(N_QUERIES)):
                expected = np.where(matches, distances, np.inf)[own]
                given = queries.take(own), 5, expected, where.take(own), Work(pool, 3)
                assert_finds(with_filter(index, steps.BYTES), *given)


def test_a_new_filter_packs_no_rows_again(monkeypatch):
    index, queries, distances, cells = case("normal", 5, [], 0, "euclidean", Cache(2**26))
    assert_finds(index, queries, 5, distances)
    monkeypatch.setattr("nearkin.core.neighbors.local.packed.pack_rows", None)
    for conditions in FILTERS:
        where, matches = make_filter(conditions, cells)
        assert_finds(index, queries, 5, np.where(matches, distances, np.inf), where)
