"""The learned metric beside default CatBoost: the time to fit, and the calibration."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

from benchmarks.harness import Row, show, timed
from benchmarks.service import stored
from benchmarks.tables import PublicTable, calibration_error, output_of, public_tables
from nearkin import Client
from tests.servers import Server

# CatBoost takes about 40 minutes of one core for it.
_TOO_SLOW = "fars"
_TEXT_COMPONENTS = 64


def catboost() -> Iterator[Row]:
    """Each fit is timed once, on all cores. Ours includes the upload and storing the fit."""
    tables = [own for own in public_tables("raw-tables") if own.name != _TOO_SLOW]
    if not tables:
        return
    times, calibrations = [], []
    with stored() as (folder, store), Server(folder, store=store) as server:
        client = Client(server.url, key="")
        tables[0].save(client, pd.read_csv(tables[0].train)[:200])  # It loads the kernels.
        for table in tables:
            (train, y), (test, actual) = frames_for_boosting(table)
            ours, model = timed(partial(table.save, client, table.train))
            theirs, peer = timed(partial(default_catboost, table, train, y))
            times.append((ours, theirs))
            yield Row(
                f"Fit {table.name}", show(ours), "CatBoost", show(theirs), theirs / ours, None
            )
            if model["classes"]:
                output = output_of(client.predict(table.test, model=table.name))
                outputs = (output, model["classes"]), (peer.predict_proba(test), peer.classes_)
                calibrations.append([calibration_error(actual, *own) for own in outputs])
        ours, theirs = np.exp(np.log(times).mean(axis=0))
        yield Row("Fit, geometric mean", show(ours), "CatBoost", show(theirs), theirs / ours, 1)
        ours, theirs = np.mean(calibrations, axis=0)
        yield Row(
            "Mean calibration error", f"{ours:.4f}", "CatBoost", f"{theirs:.4f}", theirs / ours, 1
        )


def frames_for_boosting(table: PublicTable) -> list[tuple[pd.DataFrame, np.ndarray]]:
    """Return the training and the test rows, with a date in parts and a text as components."""
    frames = [pd.read_csv(path) for path in (table.train, table.test)]
    if table.text:
        grams = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4))
        components = make_pipeline(grams, TruncatedSVD(_TEXT_COMPONENTS, random_state=0))
        components.fit(frames[0][table.text].fillna(""))
    found = []
    for frame in frames:
        y = frame.pop(table.target).to_numpy()
        if table.date:
            dates = pd.to_datetime(frame.pop(table.date), format="mixed")
            frame["trend"] = (dates - pd.Timestamp(0)).dt.days
            frame["year_day"], frame["weekday"] = dates.dt.day_of_year, dates.dt.day_of_week
        parts = components.transform(frame.pop(table.text).fillna("")) if table.text else None
        words = dict.fromkeys(frame.select_dtypes(exclude="number"), "")
        found.append((frame.fillna(words).join(pd.DataFrame(parts).add_prefix("text_")), y))
    return found


def default_catboost(
    table: PublicTable, train: pd.DataFrame, y: np.ndarray
) -> CatBoostClassifier | CatBoostRegressor:
    kind = CatBoostRegressor if table.task == "regression" else CatBoostClassifier
    words = list(train.select_dtypes(exclude="number"))
    return kind(cat_features=words, verbose=False, allow_writing_files=False).fit(train, y)
