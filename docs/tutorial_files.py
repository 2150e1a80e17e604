"""Write the tutorial's files of invented house sales into the current folder."""

import csv
import random
from datetime import date, timedelta
from pathlib import Path

PRICE_PER_FOOT = {"Harbor": 190, "Old Town": 160, "Northfield": 120, "Millbrook": 105}
rng = random.Random(0)


def sale(number: int, market: float) -> dict[str, object]:
    district = rng.choice(list(PRICE_PER_FOOT))
    area, built, garage = rng.randint(700, 2800), rng.randint(1920, 2020), rng.random() < 0.6
    value = 40_000 + area * PRICE_PER_FOOT[district] + 600 * (built - 1970) + 18_000 * garage
    price = round(market * value * rng.gauss(1, 0.13), -2)
    return {
        "listing": f"L{number}",
        "listed": f"{date(2022, 1, 3) + timedelta(days=number):%m/%d/%Y}",
        "district": district.upper() if rng.random() < 0.03 else district,
        "area": area,
        "built": "N/A" if rng.random() < 0.05 else built,
        "garage": "yes" if garage else "no",
        "sales_tax": f"${price / 100:,.0f}",
        "price": f"${price:,.0f}",
    }


def write(name: str, rows: list[dict[str, object]], columns: list[str], title: str = "") -> None:
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        file.write(title)
        writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


past = [sale(number, market=1) for number in range(800)]
later = [sale(number, market=1.3) for number in range(800, 1100)]
columns = list(past[0])
write("sales.csv", past, columns, title="Sales report\n")
write("listings.csv", later, columns[:-2])
write("outcomes.csv", later, ["listing", "price"])
