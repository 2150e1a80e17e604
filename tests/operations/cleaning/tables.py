"""Seeded tables of people and of homes."""

import numpy as np

_SYLLABLES = ["ka", "lor", "ben", "mi", "tos", "ru", "val", "den", "shi", "po", "gar", "lin", "wex"]


def people(n_rows, seed=0):
    rng = np.random.default_rng(seed)

    def word():
        return "".join(rng.choice(_SYLLABLES, 3)).title()

    towns = [word() for _ in range(12)]
    return [
        {
            "name": f"{word()} {word()}",
            "address": f"{rng.integers(1, 200)} {word()} Street",
            "town": str(rng.choice(towns)),
            "income": round(rng.uniform(20_000, 90_000), 2),
            "age": int(rng.integers(18, 90)),
        }
        for _ in range(n_rows)
    ]


def homes(n_rows, seed=0):
    """The price follows the area, the rooms follow it too, and the city decides the state."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(n_rows):
        area, city = int(rng.integers(30, 200)), str(rng.choice(["Ely", "Rye", "Ayr", "Oban"]))
        rows.append(
            {
                "area": area,
                "rooms": area // 40 + 1,
                "city": city,
                "state": "England" if city in ("Ely", "Rye") else "Scotland",
                "age": int(rng.integers(5, 90)),
                "price": round(1000 * area * rng.lognormal(0, 0.05)),
            }
        )
    return rows


def with_markers(rows, name, step=4):
    return [row | {name: 999} if i % step == 3 else row for i, row in enumerate(rows)]


def store(client, rows, name="d", **options):
    options = options if "target" in options else {"task": "none"} | options
    return client.ask("/datasets", name=name, rows=rows, **options)
