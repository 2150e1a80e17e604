"""The public tables that accuracy is measured on, and the figures of a prediction for them."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from nearkin import Client
from nearkin.core.arrays import Floats

_CALIBRATION_BINS = 10


class PublicTable(NamedTuple):
    """`boosting` is its recorded error. `date` and `text` name a column, or are empty."""

    name: str
    target: str
    task: str
    train: Path
    test: Path
    boosting: float
    date: str
    text: str

    def save(self, client: Client, rows: Path | pd.DataFrame, **fields: object) -> dict:
        """Store the rows and a learned model of them, both under the table's name."""
        task = "regression" if self.task == "regression" else "classification"
        client.upload(self.name, rows, target=self.target, task=task, force=True)
        return client.save_model(self.name, dataset=self.name, metric="learned", **fields)


def public_tables(folder: str) -> list[PublicTable]:
    """`folder` is "raw-tables" or "tables". Without the reference data, there are none."""
    root = Path(os.environ.get("NEARKIN_REFERENCE_DATA", "")) / folder
    if not (root / "manifest.csv").exists():
        print(f"Skipped {folder}: NEARKIN_REFERENCE_DATA does not name the folder that holds them.")
        return []
    entries = pd.read_csv(root / "manifest.csv", keep_default_na=False)
    if "boosting" not in entries:
        entries = entries.merge(pd.read_csv(root / "reference.csv"), on="name")
    return [
        PublicTable(
            own["name"],
            own["target"],
            own["task"],
            *(next(root.glob(f"{own['name']}_{part}.csv*")) for part in ("train", "test")),
            own["boosting"],
            own.get("dates", ""),
            own.get("text", ""),
        )
        for own in entries.to_dict("records")
    ]


def output_of(reply: dict) -> Floats:
    return np.array(reply["predictions" if reply["classes"] is None else "probabilities"])


def _is_own(actual: np.ndarray, classes: list) -> np.ndarray:
    is_own = np.char.lower(actual.astype(str))[:, None] == [str(c).lower() for c in classes]
    assert is_own.any(axis=1).mean() > 0.99, "the labels are spelled differently"
    return is_own


def error(actual: np.ndarray, output: Floats, classes: list | None) -> float:
    """Return the RMSE, 1 − AUC, or for more classes the log loss of 0.99 p + 0.01 / classes."""
    if classes is None:
        return float(np.sqrt(np.mean((actual - output) ** 2)))
    is_own = _is_own(actual, classes)
    if len(classes) == 2:
        return 1 - roc_auc_score(is_own[:, 1], output[:, 1])
    return float(-np.log(0.99 * (output * is_own).sum(axis=1) + 0.01 / len(classes)).mean())


def calibration_error(actual: np.ndarray, output: Floats, classes: list) -> float:
    """Return the mean gap between the top probability and its accuracy, in bins of equal size."""
    is_right = _is_own(actual, classes)[np.arange(len(actual)), output.argmax(axis=1)]
    gaps = (is_right - output.max(axis=1))[np.argsort(output.max(axis=1), kind="stable")]
    return sum(abs(own.sum()) for own in np.array_split(gaps, _CALIBRATION_BINS)) / len(actual)
