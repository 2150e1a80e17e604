"""What a model says about some queries."""

from typing import NamedTuple

import numpy as np

from nearkin.core.arrays import Bools, Floats, Ints
from nearkin.core.evaluation.conformal import Coverer
from nearkin.core.predict.predictions import Predictions
from nearkin.core.predict.voting import Voters
from nearkin.core.table.schema import Label


class Answers(NamedTuple):
    """`winners` are indices into `classes`. A part that the model was not asked for is None.

    `spreads` are the roots of the likely errors, which recalibrated intervals are in proportion to.
    When errors grow, both these and the calibration follow, and the roots halve that overshoot.
    """

    classes: tuple[Label, ...]
    votes: Predictions
    voters: Voters | None
    winners: Ints | None
    refused: Bools | None
    novelty: Floats | None
    intervals: Floats | None
    coverer: Coverer | None
    spreads: Floats | None

    @property
    def predictions(self) -> list[Label | None] | Floats:
        """A label or a number for each query. A refused one has None or NaN."""
        if self.winners is None:
            numbers = np.asarray(self.votes.output)
            return numbers if self.refused is None else np.where(self.refused, np.nan, numbers)
        labels: list[Label | None] = [self.classes[i] for i in self.winners.tolist()]
        for row in () if self.refused is None else np.flatnonzero(self.refused):
            labels[row] = None
        return labels
