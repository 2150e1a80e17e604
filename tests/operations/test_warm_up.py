"""The warm-up compiles every kernel, so that no request has to."""

import subprocess
import sys

import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher


@pytest.mark.slow
def test_a_ready_server_compiles_nothing_more():
    script = "from tests.operations.test_warm_up import exercise; exercise()"
    ended = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=900
    )
    assert ended.returncode == 0, ended.stderr


def exercise():
    """Runs in a process of its own, where no other test has loaded a kernel."""
    from benchmarks.service import as_file
    from nearkin import create_app
    from tests.checked_client import CheckedClient

    def signatures():
        modules = [m for name, m in sys.modules.items() if name.startswith("nearkin.")]
        return {
            (f.py_func.__name__, str(s))
            for m in modules
            for f in vars(m).values()
            if isinstance(f, Dispatcher) and not f.targetoptions.get("no_cpython_wrapper")
            for s in f.signatures
        }

    with CheckedClient(create_app(store="memory", samples=True)) as client:
        before = signatures()
        rows = np.random.default_rng(0).normal(size=(8000, 40))
        client.upload("wide", as_file(rows, "parquet"), target="y", format="parquet")
        singles = as_file(rows.astype(np.float32), "parquet")
        client.upload("singles", singles, target="y", format="parquet")
        client.upload("one", as_file(rows[:, :1], "csv"), target="y")
        client.upload(
            "mixed", "x,c,t,y\n1,a,hi there,p\n,b,so long,q\n3,,,p\n", target="y", text="t"
        )
        for name in ("wide", "singles", "one", "mixed", "diabetes"):
            client.put("/models/m", json={"dataset": name, "k": 2, "vote_ties": "nearest"})
            for _ in range(2):
                client.ask("/neighbors", dataset=name, k=2, ids=[0])
            table = client.get(f"/datasets/{name}/rows?format=arrow&limit=50").content
            client.post(
                "/models/m/predict?format=arrow&coverage=0.5", content=table
            ).raise_for_status()
            client.post(f"/datasets/{name}/rows?format=arrow", content=table).raise_for_status()
            for metric in ("cosine", "hamming", {"type": "minkowski", "p": 3}):
                client.ask("/evaluate", model="m", metric=metric, validation={"type": "holdout"})
        correlated = rows[:2500, :6] @ rows[:6].repeat(4, axis=1)
        client.upload("correlated", as_file(correlated, "parquet"), target="y", format="parquet")
        client.ask("/evaluate", dataset="correlated")
        client.ask("/predict", dataset="correlated", rows=correlated[:1].tolist())
        for path in ("/evaluate", "/curves", "/tune", "/bayes-error"):
            client.ask(path, dataset="two_gaussians")
        for _ in range(2):
            client.ask(
                "/predict",
                dataset="two_gaussians",
                metric="mahalanobis",
                rows=[[0, 0]],
                threshold=0.2,
            )
        client.ask("/evaluate", y_true=[0, 1], y_score=[0.2, 0.6])
        client.ask("/distances", X=[[1, 2]])
        assert not signatures() - before, signatures() - before
