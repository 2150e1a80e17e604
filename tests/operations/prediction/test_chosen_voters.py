"""A filter or weights decide a learned prediction, although the score knows neither."""

import numpy as np
import pytest

from tests.operations.validation.test_auto import coins, noise, upload


@pytest.mark.parametrize("task", ["regression", "classification"])
@pytest.mark.parametrize(
    "fields", [{"where": {"shop": 1}}, {"row_weights": "shop"}, {"row_weights": "tiny"}]
)
def test_the_chosen_rows_decide(client, task, fields):
    rows, shop = noise(400), coins(400)
    y = (rows["a"] > 0) == shop if task == "classification" else rows["a"] + 10 * shop
    upload(client, rows.assign(shop=shop, tiny=shop / 1e6, y=y), ignore=["shop", "tiny"])
    reply = client.ask("/predict", dataset="d", rows=[[1.2, 0, 0], [-1.2, 0, 0]], **fields)
    assert reply["spec"]["metric"] == "learned"
    if task == "regression":
        assert reply["predictions"] == pytest.approx([11.2, 8.8], abs=1)
    else:
        assert np.array(reply["probabilities"])[[0, 1], [1, 0]].min() > 0.8
