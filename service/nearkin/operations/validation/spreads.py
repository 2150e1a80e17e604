"""The spread of each test row's neighbors around its predicted number."""

from dataclasses import replace

import numpy as np

from nearkin.core.arrays import Floats, Ints
from nearkin.core.predict.predictions import Predictions
from nearkin.core.predict.spread import SPREAD_NEIGHBORS, spread
from nearkin.core.predict.voting import NeighborVotes
from nearkin.operations.context import Context
from nearkin.operations.models.spec import Model
from nearkin.operations.validation.cross_predict import ValidationPlan, search_test_rows


def cross_spreads(
    context: Context, model: Model, plan: ValidationPlan, predictions: Predictions
) -> Floats:
    def build() -> Floats:
        predicted, spreads = np.asarray(predictions.output), np.empty(len(plan.actual))

        def visit(_: Model, rows: Ints, votes: NeighborVotes) -> None:
            spreads[rows] = spread(votes, predicted[rows])

        search_test_rows(
            replace(context, work=context.work.without_progress()),
            model,
            plan,
            visit,
            SPREAD_NEIGHBORS,
        )
        return spreads

    return context.cache.get(predictions, "spreads", build)
