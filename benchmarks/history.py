"""How much a SQLite store's file grows with one-row writes to a dataset of 100 MB."""

import io
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from fastapi.testclient import TestClient

from nearkin import create_app

N_ROWS, WIDTH, N_WRITES = 125_000, 100, 1000


def main() -> None:
    random, content = np.random.default_rng(0), io.BytesIO()
    columns = {f"x{j}": random.random(N_ROWS) for j in range(WIDTH)}
    pq.write_table(pa.table(columns | {"y": random.integers(2, size=N_ROWS)}), content)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "store.db"
        # Keep every version, so that no expiry hides growth.
        app = create_app(store=f"sqlite:///{file}", history_versions=10**6, access_log=False)
        client, path = TestClient(app), "/datasets/d/rows"
        client.put("/datasets/d?target=y&format=parquet", content=content.getvalue())
        print(f"upload: {file.stat().st_size / 1e6:.1f} MB", flush=True)
        writes = {
            "appends": lambda _: client.post(path, json={"X": [[0.5] * WIDTH], "y": [0]}),
            "patches": lambda row: client.patch(path, json=[{"row": row, "x0": 2}]),
        }
        for (kind, write), count in zip(writes.items(), (N_WRITES, N_WRITES // 10), strict=True):
            before = file.stat().st_size
            for row in random.choice(N_ROWS, count, replace=False).tolist():
                write(row).raise_for_status()
            print(f"{count:,} {kind}: {(file.stat().st_size - before) / 1e6:+.2f} MB", flush=True)


if __name__ == "__main__":
    main()
