"""Seeded tables of numbers, categories and text, with their points as scikit-learn makes them."""

import numpy as np
import pyarrow as pa
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer

from nearkin.core.table.block import Block
from nearkin.core.table.edits import new_table
from nearkin.core.table.schema import Column, Schema
from nearkin.core.work import Work

HASHER = HashingVectorizer(
    analyzer="char_wb", ngram_range=(3, 3), n_features=1024, alternate_sign=False, norm=None
)


def draw_texts(random, n):
    """Some are missing, and some are copies of others."""
    words = ["".join(random.choice(list("abcdeé日"), random.integers(1, 8))) for _ in range(60)]
    texts = [" ".join(random.choice(words, random.integers(0, 7))) or None for _ in range(n)]
    texts[5:90:7] = texts[3:4] * len(texts[5:90:7])
    return texts


def mixed_block(numbers, levels=(), n_texts=0, seed=0):
    random, n = np.random.default_rng(seed), len(numbers)
    others = {f"c{j}": random.integers(count, size=n).astype(str) for j, count in enumerate(levels)}
    others |= {f"t{j}": draw_texts(random, n) for j in range(n_texts)}
    others = {name: pa.array(cells, pa.large_string()) for name, cells in others.items()}
    return Block(numbers, others | {"y": pa.array(np.arange(n) % 3)})


def mixed_table(block):
    columns = [Column(f"x{j}", "number", pa.float64()) for j in range(block.numbers.shape[1])]
    kinds = {"c": "category", "t": "text", "y": "target", "i": "ignore"}
    columns += [Column(name, kinds[name[0]], cells.type) for name, cells in block.others.items()]
    return new_table(Schema(tuple(columns), "classification"), block)


def dense_points(rows, queries):
    """Return the one-hot and TF-IDF points of both blocks, and the width of each column."""
    parts, widths = [np.vstack([rows.numbers, queries.numbers])], [1] * rows.numbers.shape[1]
    for name, cells in rows.others.items():
        both = cells.to_pylist() + queries.others[name].to_pylist()
        if name[0] == "c":
            parts.append(1.0 * (np.array(both)[:, None] == np.unique(both)))
        elif name[0] == "t":
            counts = HASHER.transform([text or "" for text in both])
            scaler = TfidfTransformer(sublinear_tf=True).fit(counts[: len(rows)])
            parts.append(scaler.transform(counts).toarray())
        widths += [parts[-1].shape[1]] * (name[0] in "ct")
    return *np.split(np.hstack(parts), [len(rows)]), widths


def assert_finds(index, queries, k, distances, where=None, work=None):
    """Check the index against a matrix of distances, in which a row to leave out is infinite."""
    points, seen = index.encoding.transform(queries, index.cache), []

    def visit(rows, neighbors):
        for i, start, stop in zip(rows, neighbors.starts, neighbors.stops, strict=True):
            seen.append(i)
            found, positions, _, counts = (values[start:stop] for values in neighbors[2:6])
            expected = np.sort(distances[i][np.isfinite(distances[i])])
            close = {"rtol": 1e-9, "atol": 1e-14 * (index.metric.kind == 1)}
            np.testing.assert_allclose(found.repeat(counts)[:k], expected[:k], **close)
            listed = positions < len(distances[i])
            np.testing.assert_allclose(found[listed], distances[i][positions[listed]], **close)
            if len(expected) >= k:  # Every row that ties with the k-th is there.
                kth = expected[k - 1]
                assert counts.sum() >= np.sum(expected <= kth * (1 + 1e-11) - close["atol"])

    index.search(points, k, work or Work(), visit, where)
    assert sorted(seen) == list(range(len(points)))
