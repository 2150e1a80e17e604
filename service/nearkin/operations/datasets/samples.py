"""Sample datasets: four that scikit-learn bundles, and one whose Bayes error is known."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from nearkin.core.ingest import Cells, RawColumn, Roles, infer
from nearkin.core.table.edits import new_table
from nearkin.operations.context import Context

Columns = dict[str, Any]


def _bundled(name: str, target: str, **options: bool) -> Columns:
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")(**options)
    names = [str(name).removesuffix(" (cm)").replace(" ", "_") for name in bunch.feature_names]
    values = bunch.target_names[bunch.target] if "target_names" in bunch else bunch.target
    return dict(zip(names, bunch.data.T, strict=True)) | {target: values.tolist()}


def _two_gaussians() -> Columns:
    """Draw two unit normals whose means are 2 apart, so the Bayes error is Φ(−1) = 0.1587."""
    # RandomState gives the same numbers in every numpy release.
    random = np.random.RandomState(0)
    y = random.randint(2, size=2000)
    x0, x1 = random.standard_normal((2, len(y))) + (2 * y - 1) / np.sqrt(2)
    return {"x0": x0, "x1": x1, "y": y}


_SAMPLES: dict[str, Callable[[], Columns]] = {
    "iris": lambda: _bundled("iris", "species"),
    "breast_cancer": lambda: _bundled("breast_cancer", "diagnosis"),
    "diabetes": lambda: _bundled("diabetes", "progression", scaled=False),
    "digits": lambda: _bundled("digits", "digit"),
    "two_gaussians": _two_gaussians,
}


def add_samples(context: Context) -> None:
    """Create the sample datasets, except those whose names are already in use."""
    with context.catalog.write() as write:
        for name in (name for name in _SAMPLES if name not in write.state.datasets):
            columns = _SAMPLES[name]()
            cells = Cells(tuple(RawColumn(n, pa.chunked_array([v])) for n, v in columns.items()))
            task = "regression" if name == "diabetes" else "classification"
            schema, block, warnings = infer(cells, Roles(cells.names[-1], task))  # type: ignore[arg-type]
            write.create(name, new_table(schema, block, context.catalog.layout), tuple(warnings))
