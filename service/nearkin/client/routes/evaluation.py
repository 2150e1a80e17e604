"""Evaluations and plots."""

from typing import Any

from ..session import Progress, Reply, segment
from .base import RouteGroup


class EvaluationRoutes(RouteGroup):
    async def evaluate(self, /, *, progress: Progress | None = None, **fields: Any) -> Reply:
        """Evaluate a k-NN model, or any model's `y_score` or `y_pred` against `y_true`."""
        return await self._compute("/evaluate", progress, fields)

    async def curves(self, /, *, progress: Progress | None = None, **fields: Any) -> Reply:
        """Trace the ROC, precision-recall and calibration curves."""
        return await self._compute("/curves", progress, fields)

    async def thresholds(self, /, *, progress: Progress | None = None, **fields: Any) -> Reply:
        """Find the threshold that meets a `goal`."""
        return await self._compute("/thresholds", progress, fields)

    async def tune(self, /, *, progress: Progress | None = None, **fields: Any) -> Reply:
        """Find the best k, metric, scaling and weighting in a `grid`."""
        return await self._compute("/tune", progress, fields)

    async def compare(self, /, *, progress: Progress | None = None, **fields: Any) -> Reply:
        """Test whether the models `a` and `b` differ on the same rows."""
        return await self._compute("/compare", progress, fields)

    async def audit(self, /, *, progress: Progress | None = None, **fields: Any) -> Reply:
        """List the stored rows whose targets are most likely wrong."""
        return await self._compute("/audit", progress, fields)

    async def bayes_error(self, /, *, progress: Progress | None = None, **fields: Any) -> Reply:
        """Estimate bounds on the lowest error that any classifier could reach."""
        return await self._compute("/bayes-error", progress, fields)

    async def plot(
        self, /, kind: str, format: str = "svg", *, progress: Progress | None = None, **fields: Any
    ) -> bytes:
        """Draw a chart as `svg`, `png` or `vega-lite`, from the fields of the matching route."""
        request = await self._json(fields, format=format)
        return (await self._session.compute(f"/plots/{segment(kind)}", progress, **request)).content
