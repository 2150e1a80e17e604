"""A server with shards and one without, which get the same requests and must answer alike."""

from dataclasses import dataclass

import numpy as np
import pytest

SHARD_ROWS = 90


def assert_alike(found, expected, place="reply"):
    """Equal but for rounding, and for versions, which count a store's writes."""
    if isinstance(expected, dict):
        assert found.keys() == expected.keys(), place
        for key in expected.keys() - {"version", "dataset_version"}:
            assert_alike(found[key], expected[key], f"{place}.{key}")
    elif isinstance(expected, list):
        assert len(found) == len(expected), place
        for i, pair in enumerate(zip(found, expected, strict=True)):
            assert_alike(*pair, f"{place}[{i}]")
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-9, abs=1e-12), place
    else:
        assert (type(found), found) == (type(expected), expected), place


@dataclass
class ServerPair:
    sharded: object
    single: object

    def send(self, method, path, status=None, **options):
        found, expected = (c.request(method, path, **options) for c in (self.sharded, self.single))
        assert expected.status_code == status if status else expected.is_success, expected.text
        assert found.status_code == expected.status_code, found.text
        if "json" not in expected.headers.get("content-type", ""):
            assert found.content == expected.content
            return found.content
        assert_alike(found.json(), expected.json())
        return found.json()

    def ask(self, path, status=None, **body):
        return self.send("POST", path, status, json=body)

    def n_shards(self, name):
        return len(self.sharded.app.state.runner.catalog.state.datasets[name].table.shards)


def mixed_rows(n_rows, seed, first_key=0):
    """Every type of column. The later rows drift, and have a level and a label of their own."""
    random, words = np.random.default_rng(seed), ["red fox", "slow green turtle", "owl", "grün"]
    return [
        {
            "key": f"k{first_key + i}",
            "a": None if random.random() < 0.05 else random.normal() + i / n_rows,
            "b": 1000 * random.lognormal(),
            "n": int(random.integers(4)),
            "v": random.normal(size=2).tolist(),
            "c": None if random.random() < 0.1 else str(random.choice(list("pqr"[: 2 + is_late]))),
            "t": " ".join(random.choice(words, 3)),
            "part": "test" if random.random() < 0.2 else "train",
            "site": int(random.integers(12)),
            "y": str(random.choice(["no", "yes", "maybe"][: 2 + is_late])),
        }
        for i in range(n_rows)
        for is_late in [i > 0.8 * n_rows]
    ]


MIXED = {"target": "y", "id": "key", "text": ["t"], "ignore": ["part", "site"]}
