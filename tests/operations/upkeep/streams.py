"""A seeded stream of rows with ids, and the calls that a model's year is made of."""

import numpy as np

from tests.servers import until

FEATURES = "a", "b", "kind"


class Stream:
    """`y` follows from `a`, `b` and `kind`. The attributes may be changed between batches."""

    def __init__(self, task="regression", seed=0):
        self.task, self.random, self.n = task, np.random.default_rng(seed), 0
        self.noise, self.slope = 0.5, 2

    def rows(self, n):
        rows = []
        for key in range(self.n, self.n + n):
            a, b, kind = *self.random.normal(size=2).tolist(), int(self.random.integers(3))
            y = self.slope * a + b * (kind - 1) + self.noise * self.random.normal()
            y = y if self.task == "regression" else "yes" if y > 0 else "no"
            rows.append({"key": key, "a": a, "b": b, "kind": f"k{kind}", "y": y})
        self.n += n
        return rows

    def scrambled(self, n):
        rows = self.rows(n)
        others = self.random.permutation(n)
        return [row | {"y": rows[i]["y"]} for row, i in zip(rows, others, strict=True)]


def only(rows, *names):
    return [{name: row[name] for name in names} for row in rows]


def call(client, method, path, status=None, **options):
    reply = client.request(method, path, **options)
    assert reply.status_code == status if status else reply.is_success, reply.text
    return reply.json() if reply.content else None


def begin(client, rows, name="m", **fields):
    call(client, "POST", "/datasets", json={"name": "d", "rows": rows, "target": "y", "id": "key"})
    return save(client, name, dataset="d", **fields)


def save(client, name, status=None, **fields):
    return call(client, "PUT", f"/models/{name}", status, json=fields)


def send(client, rows):
    return call(client, "POST", "/datasets/d/rows", json={"rows": rows})


def predict(client, rows, name="m", **fields):
    body = {"rows": only(rows, *FEATURES)} | fields
    return call(client, "POST", f"/models/{name}/predict", json=body)


def performance(client, name="m", **query):
    return call(client, "GET", f"/models/{name}/performance", params=query)


def history(client, name="m"):
    return call(client, "GET", f"/models/{name}/versions")


def refit(client, name="m", status=None):
    return call(client, "POST", f"/models/{name}/refit", status)


def settled(client, name="m"):
    return until(lambda: not (found := performance(client, name))["refit_due"] and found)


def rmse(reply, rows):
    return np.sqrt(np.mean((np.array(reply["predictions"]) - [row["y"] for row in rows]) ** 2))


def n_covered(reply, rows):
    if "sets" in reply:
        return sum(row["y"] in own for row, own in zip(rows, reply["sets"], strict=True))
    pairs = zip(rows, reply["intervals"], strict=True)
    return sum(low <= row["y"] <= high for row, (low, high) in pairs)
