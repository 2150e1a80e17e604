"""The peer for accuracy: scikit-learn's gradient boosting, tuned on inner folds."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import KFold, StratifiedKFold

from nearkin.core.arrays import Floats

LEAVES, RATE, MAX_ROUNDS, PATIENCE = (6, 24), 0.05, 1000, 30


def tuned_boosting(train: pd.DataFrame, y: Floats, test: pd.DataFrame, regresses: bool) -> Floats:
    """Choose the leaves and the rounds on five folds, refit on all rows, and predict `test`."""
    words = train.select_dtypes(exclude="number")
    types = {name: pd.CategoricalDtype(words[name].dropna().unique()) for name in words}
    train = train.astype(types)
    test = test.assign(**{n: test[n].where(test[n].isin(t.categories)) for n, t in types.items()})
    kind = HistGradientBoostingRegressor if regresses else HistGradientBoostingClassifier
    folds = list(
        (KFold if regresses else StratifiedKFold)(5, shuffle=True, random_state=0).split(train, y)
    )
    results = []
    for leaves in LEAVES:
        model = kind(learning_rate=RATE, max_leaf_nodes=leaves, max_iter=MAX_ROUNDS, random_state=0)
        model.set_params(early_stopping=True, n_iter_no_change=PATIENCE)
        curves = [
            model.fit(train.iloc[a], y[a], X_val=train.iloc[b], y_val=y[b]).validation_score_
            for a, b in folds
        ]
        longest = max(map(len, curves))
        mean = np.mean(
            [np.pad(curve, (0, longest - len(curve)), "edge") for curve in curves], axis=0
        )
        results.append((mean.max(), leaves, max(int(mean.argmax()), 1)))
    _, leaves, rounds = max(results)
    model.set_params(max_leaf_nodes=leaves, max_iter=rounds, early_stopping=False).fit(train, y)
    return (model.predict if regresses else model.predict_proba)(test.astype(types))


def error(actual: Floats, output: Floats, classes: list | None) -> float:
    """Return the RMSE, 1 − AUC, or for more classes the log loss of 0.99 p + 0.01 / classes."""
    if classes is None:
        return float(np.sqrt(np.mean((actual - output) ** 2)))
    if len(classes) == 2:
        return 1 - roc_auc_score(actual == classes[1], output[:, 1])
    own = (output * (actual[:, None] == np.array(classes))).sum(axis=1)
    return float(-np.log(0.99 * own + 0.01 / len(classes)).mean())
