"""The packed trees and the hashed n-grams, against slow and simple readings of the same rules."""

import numpy as np
import pyarrow as pa
import pytest

from nearkin.core.learned import ALL_FOLDS, N_FOLDS
from nearkin.core.learned.calendar import HOUR, MONTH_DAY, WEEKDAY, date_inputs
from nearkin.core.learned.network import no_network
from nearkin.core.learned.scores import raw_scores
from nearkin.core.learned.texts import BUCKET_BITS, ComponentEncoder, tf_idf
from nearkin.core.learned.trees import pack_trees
from nearkin.core.table.block import Block

CELLS = [-np.inf, -1e300, -1.5, -1e-40, -0.0, 0.0, 1e-46, 0.25, 0.25 - 1e-12, 1e300, np.inf]


@pytest.mark.parametrize("n_outputs", [1, 3])
@pytest.mark.filterwarnings("ignore:overflow")
def test_packed_trees_reach_the_leaves_of_a_plain_walk(n_outputs):
    """The inputs are two numbers, a level's code, and another level as one-hot."""
    random, nodes, thresholds = np.random.default_rng(n_outputs), [], []
    members = np.vstack([np.zeros(256, bool), random.random((5, 256)) < 0.5])

    def grow(depth):
        nodes.append([0, 0, node := len(nodes), node])
        thresholds.append(np.inf)
        if depth and random.random() < 0.8:
            column = random.integers(4)
            nodes[node][:2] = column, (column > 1) * random.integers(1, 6)
            thresholds[node] = np.inf if column > 1 else random.choice(CELLS[1:-2])
            nodes[node][3], nodes[node][2] = grow(depth - 1), grow(depth - 1)
        return node

    starts = np.cumsum([0, 0, 1, 8, 9, 21])
    listed = np.array([[random.integers(n_outputs), grow(6)] for _ in range(starts[-1])], np.int32)
    values, thresholds = random.normal(size=(len(nodes), 1)).astype("f4"), np.float32(thresholds)
    sets, categories = np.packbits(members, 1, "little").view("u8"), np.array([[2, 0], [3, 4]])
    trees = pack_trees(starts, listed, np.int32(nodes), thresholds, values, sets, categories)
    codes = np.column_stack([random.integers(256, size=1500), random.integers(4, size=1500)])
    numbers = random.choice([*CELLS, np.nan], (1500, 2))
    folds, expected = random.choice([*range(N_FOLDS), ALL_FOLDS], 1500), np.zeros((1500, n_outputs))
    for i, singles in enumerate(np.float32(numbers)):
        own = slice(None) if folds[i] == ALL_FOLDS else slice(*starts[folds[i] : folds[i] + 2])
        for output, node in listed[own]:
            while nodes[node][2] != node:
                j, level_set, left, right = nodes[node]
                goes = (
                    members[level_set, codes[i, j - 2]] if j > 1 else singles[j] >= thresholds[node]
                )
                node = right if goes else left
            expected[i, output] += values[node, 0]
    inputs = np.column_stack([numbers, codes[:, 0], np.eye(4)[codes[:, 1]]])
    found = raw_scores(trees, no_network(7, n_outputs), folds, inputs)
    np.testing.assert_array_equal(found, expected)


def test_a_text_has_each_of_its_hashed_grams_once():
    random = np.random.default_rng(0)
    texts = [None, "", "a", "Grün  grün\tgrün", "猫"]
    texts += ["".join(random.choice(list("abC é"), random.integers(40))) for _ in range(300)]
    idf, expected = random.random(2**BUCKET_BITS, np.float32), np.zeros((305, 2**BUCKET_BITS))
    for row, text in zip(expected, texts, strict=True):
        letters = f" {' '.join((text or '').lower().split())} ".encode()
        for gram in (letters[i : i + n] for n in (3, 4, 5) for i in range(len(letters) - n + 1)):
            hashed = gram[0]
            for letter in gram[1:]:
                hashed = (hashed * 0x01000193 + letter) * 0x9E3779B1 % 2**32
            row[hashed >> 32 - BUCKET_BITS] = idf[hashed >> 32 - BUCKET_BITS]
        row /= np.linalg.norm(row) or 1
    cells, components = pa.array(texts), random.standard_normal((len(idf), 16), np.float32)
    assert abs(tf_idf(cells, idf) - expected).max() < 1e-6
    found = ComponentEncoder("t", idf, components).of(Block(np.zeros((305, 0)), {"t": cells}))
    np.testing.assert_allclose(found, expected @ components, atol=1e-5)


def test_a_dates_parts_are_those_of_the_calendar():
    days = np.arange(-719_162, 2_932_897, 7.3)
    parts, dates = date_inputs(days[:, None]), np.floor(days).astype(np.int64).astype("M8[D]")
    assert (parts[:, MONTH_DAY] + 15 == (dates - dates.astype("M8[M]")).astype(int)).all()
    assert ((parts[:, WEEKDAY] < 5) == np.is_busday(dates)).all()
    np.testing.assert_allclose(parts[:, HOUR], 24 * (days % 1), atol=1e-6)
    missing, both = date_inputs(np.array([[np.nan, 3], [1, 3.5]]))
    assert not missing[:5].any() and (missing[-1], both[-1]) == (0, 2.5)
