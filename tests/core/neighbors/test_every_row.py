"""While the scan is being compiled, a small search gives the same bits without it."""

import threading

import numpy as np
import pytest

from nearkin.core.neighbors.local import dense, every_row
from nearkin.core.table.edits import append_rows
from tests.core.neighbors.hard_data import KINDS, ask, block_of, draw, index_of, table_of


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "mahalanobis"])
def test_it_gives_the_bits_of_a_full_search(metric, monkeypatch):
    compiling = threading.Event()
    compiling.set()
    for kind in KINDS:
        rows, y, queries = draw(kind, 2000, 5, 40)
        table = append_rows(table_of(rows[:-9], y[:-9]), block_of(rows[-9:], y[-9:]))
        index = index_of(table, metric)
        expected = np.hstack(ask(index, queries, 7, weighting="distance"))
        with monkeypatch.context() as patch:
            patch.setattr(every_row, "scan_is_compiling", compiling)
            patch.setattr(dense, "search", None)
            found = np.hstack(ask(index, queries, 7, weighting="distance"))
            assert not every_row.is_quicker_than_waiting(index, 10**6)
        np.testing.assert_array_equal(found, expected)
