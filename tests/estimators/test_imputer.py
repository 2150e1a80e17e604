"""`NearkinImputer`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import check_estimator

from nearkin import NearkinImputer
from tests.operations.cleaning.tables import homes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.mark.slow
def test_scikit_learns_checks_pass():
    check_estimator(NearkinImputer(), on_skip=None)


def test_a_frame_keeps_its_index_its_types_and_its_known_cells(server):
    truth = pd.DataFrame(homes(200), range(1000, 1200)).astype({"city": "category"})
    frame = truth.assign(
        state=truth.state.mask(truth.age < 20), price=truth.price.mask(truth.age > 75)
    )
    imputer = NearkinImputer().fit(frame)
    filled = imputer.transform(frame)
    assert filled.dtypes.equals(frame.dtypes) and frame.price.isna().any()
    assert filled.drop(columns="price").equals(truth.drop(columns="price"))
    assert filled.price.to_numpy() == pytest.approx(truth.price, rel=0.25)
    assert filled.price[truth.age <= 75].equals(frame.price.dropna())
    assert pickle.loads(pickle.dumps(imputer)).transform(frame).equals(filled)
    remote = NearkinImputer(url=server).fit(frame)
    assert remote.transform(frame).equals(filled)
    remote.close()


def test_an_array_is_filled_from_the_fitted_rows_in_the_named_columns():
    x = np.random.default_rng(0).uniform(size=200)
    X, new = np.c_[x, 10 * x], np.array([[0.5, -1], [np.nan, 2]])
    filled = NearkinImputer(missing=[-1], columns=["x1"]).fit(X).transform(new)
    assert filled == pytest.approx(np.array([[0.5, 5], [np.nan, 2]]), abs=0.2, nan_ok=True)
    assert new[0, 1] == -1


def test_gaps_that_stay_empty_are_warned_of():
    frame = pd.DataFrame({"x": [1.5, 2.5, 3.5], "once": [7.5, np.nan, np.nan]})
    with pytest.warns(UserWarning, match="2 gaps in 'once' stay empty"):
        assert NearkinImputer().fit_transform(frame).equals(frame)
