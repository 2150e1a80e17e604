"""Seeded tables with every type of column, whose target a plain metric predicts poorly."""

import numpy as np


def learnable_rows(n_rows, seed, task="binary", text=False):
    """`signal`, `kind`, `vector` and any `note` decide the target. `noise` is far larger."""
    random, rows = np.random.default_rng(seed), []
    for _ in range(n_rows):
        signal, kind, vector = random.normal(), random.integers(6), random.normal(size=2)
        is_urgent = text and random.random() < 0.5
        value = 2 * signal + 1.5 * (kind % 2) + vector[0] + 3 * is_urgent + 0.3 * random.normal()
        target = {"binary": str(value > 1), "classes": "abc"[int(value > 0) + int(value > 2)]}
        words = [*random.choice(["red", "green", "owl", "fox"], 2), ["calm", "urgent"][is_urgent]]
        rows.append(
            {
                "signal": signal,
                "noise": None if random.random() < 0.1 else 1000 * random.lognormal(),
                "kind": None if kind == 0 else f"kind {kind}",
                "vector": vector.tolist(),
                **({"note": " ".join(words)} if text else {}),
                "y": target.get(task, value),
            }
        )
    return rows


def create(client, name, rows):
    text = ["note"] if "note" in rows[0] else []
    return client.ask("/datasets", name=name, rows=rows, target="y", text=text)


def save(client, name, **fields):
    response = client.put(f"/models/{name}", json={"metric": "learned", **fields})
    assert response.is_success, response.text
    return response.json()


def codes(reply):
    return {warning["code"] for warning in reply["warnings"]}
