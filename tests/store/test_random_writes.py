"""Random writes, retries, purges and restores leave the rows of a plain model of the store."""

import json
import random

import pytest

from tests.api.test_jobs_and_load import ASYNC, ended

COLUMNS = {
    "x": lambda draw: draw.choice([None, *range(6)]),
    "c": lambda draw: draw.choice([None, "red", "green", "blue"]),
    "note": lambda draw: draw.choice([None, "one", "two"]),
    "y": lambda draw: draw.choice("ab"),
}


class Model:
    """Every version of a dataset, as its rows by id. Each method returns a request."""

    def __init__(self, draw):
        self.draw, self.versions, self.next = draw, {}, None

    @property
    def rows(self):
        return self.versions[max(self.versions)]

    def cells(self, names=COLUMNS):
        return {name: COLUMNS[name](self.draw) for name in names}

    def upload(self):
        self.next = {key: self.cells() for key in self.draw.sample(range(1, 30), 8)}
        self.next[0] = {"x": 99, "c": "red", "note": "one", "y": "a"}  # No write selects it.
        path = "/datasets/d?target=y&id=k&ignore=note&number=x&category=c"
        return "PUT", path, {"json": [{"k": key} | row for key, row in self.next.items()]}

    def upsert(self):
        self.next, sent = dict(self.rows), []
        for key in self.draw.sample(range(1, 30), self.draw.randint(1, 4)):
            cells = self.cells()
            if key in self.rows:
                cells = self.cells(self.draw.sample(list(COLUMNS), self.draw.randint(1, 3)))
            self.next[key] = self.rows.get(key, {}) | cells
            sent.append({"k": key} | ({"y": None} if self.draw.random() < 0.3 else {}) | cells)
        return "POST", f"/datasets/d/rows{self.draw.choice(['', '?format=json'])}", {"json": sent}

    def patch(self):
        key, cells = self.draw.choice(list(self.rows)), self.cells(["c", "note"])
        self.next = self.rows | {key: self.rows[key] | cells}
        return "PATCH", "/datasets/d/rows", {"json": [{"k": key} | cells]}

    def delete(self):
        x = self.draw.randrange(7)
        left = {key: row for key, row in self.rows.items() if row["x"] != x}
        self.next = left if left != self.rows else None
        return "DELETE", f"/datasets/d/rows?where={json.dumps({'x': x})}", {}

    def purge(self):
        """A row that matched only in the past loses those states. Any other match loses all."""
        name, value = self.draw.choice(
            [("x", self.draw.randrange(7)), ("k", self.draw.randrange(1, 30))]
        )

        def matches(key, row):
            return (row | {"k": key})[name] == value

        ever = {k for rows in self.versions.values() for k, row in rows.items() if matches(k, row)}
        gone = {key for key in ever if key not in self.rows or matches(key, self.rows[key])}
        self.versions = {
            version: {k: row for k, row in rows.items() if k not in gone and not matches(k, row)}
            for version, rows in self.versions.items()
        }
        self.next = self.rows if ever else None
        return "DELETE", f"/datasets/d/rows?purge=true&where={json.dumps({name: value})}", {}

    def restore(self):
        version = self.draw.choice(list(self.versions))
        self.next = self.versions[version]
        return "POST", "/datasets/d/restore", {"json": {"version": version}}


def stored(client, **query):
    rows = client.get("/datasets/d/rows", params=query).json()["rows"]
    by_id = {row["values"].pop("k"): row["values"] for row in rows}
    assert len(by_id) == len(rows)
    return by_id


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_store_keeps_the_rows_of_a_plain_model(make_client, store_url, seed):
    draw, sent, last_purge = random.Random(seed), [], 0
    model, servers = Model(draw), [make_client(store=store_url, refresh_seconds=600) for _ in "12"]
    writes = [*[model.upsert] * 3, model.patch, model.delete, model.purge, model.restore]
    for turn in range(60):
        write = model.upload if turn % 23 == 0 else draw.choice(writes)
        (method, path, body), client = write(), draw.choice(servers)
        key = {"Idempotency-Key": f"write {turn}"}
        as_job = ASYNC if draw.random() < 0.25 else {}
        reply = client.request(method, path, **body, headers=key | as_job).raise_for_status()
        is_job = reply.status_code == 202
        first = ended(client, reply.headers["location"])["result"] if is_job else reply.json()
        if model.next is not None:
            assert first["version"] > max(model.versions, default=0)
            model.versions[first["version"]] = model.next
            last_purge = turn if write == model.purge else last_purge
        sent.append((method, path, body | {"headers": key}, first))
        if turn % 20 == 10:
            servers[draw.randrange(2)] = make_client(store=store_url, refresh_seconds=600)
        for earlier in (turn, draw.randint(0, turn)):
            method, path, body, first = sent[earlier]
            again = draw.choice(servers).request(method, path, **body)
            assert again.status_code == 410 if earlier < last_purge else again.json() == first
        listed = draw.choice(servers).get("/datasets/d/versions").json()["versions"]
        assert {own["version"]: own["n_rows"] for own in listed} == {
            version: len(rows) for version, rows in model.versions.items()
        }
        for version in (max(model.versions), draw.choice(list(model.versions))):
            assert stored(draw.choice(servers), version=version) == model.versions[version]
    restarted = make_client(store=store_url)
    assert {own: stored(restarted, version=own) for own in model.versions} == model.versions
