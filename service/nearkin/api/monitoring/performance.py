"""The series in `/metrics` about how the stored models do on their outcomes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from nearkin.api.monitoring.drift import MAX_LABEL_LENGTH, MAX_MODELS
from nearkin.operations.caller import visible
from nearkin.store.records import State

_GAUGES = {
    "outcomes": "The outcomes in a stored model's record.",
    "degraded": "1 if its errors are clearly above what validation claimed, and else 0.",
    "error": "Its RMSE or Brier score on the latest 1,000 outcomes.",
    "expected_error": "The same figure in validation.",
    "coverage": "The share of the latest 1,000 outcomes that its sets or intervals held.",
}
_BY_COLUMN = {
    "shift": ("drift", "How far a column of its queries has moved, from 0 to 1."),
    "missing": ("missing_share", "The share of its queries that lack a column which has moved."),
}


@dataclass(frozen=True)
class PerformanceMetrics:
    """Every server shows the same, since the `summaries` come from the store."""

    state: State
    summaries: Mapping[str, dict[str, Any]]

    def collect(self) -> Iterator[Metric]:
        names = sorted(self.summaries.keys() & visible(self.state.models).keys())
        names = sorted(names, key=lambda name: -self.summaries[name]["outcomes"])[:MAX_MODELS]
        shown = {name: self.summaries[name] for name in names}
        for field, meaning in _GAUGES.items() if shown else ():
            gauge = GaugeMetricFamily(f"nearkin_model_{field}", meaning, labels=["model"])
            for name, own in shown.items():
                value = own["status"] == "degraded" if field == "degraded" else own.get(field)
                if value is not None:
                    gauge.add_metric([name], float(value))
            yield gauge
        for field, (series, meaning) in _BY_COLUMN.items() if shown else ():
            gauge = GaugeMetricFamily(
                f"nearkin_model_{series}", meaning, labels=["model", "column"]
            )
            for name, own in shown.items():
                by_label = {drift["column"][:MAX_LABEL_LENGTH]: drift for drift in own["drift"]}
                for column, drift in by_label.items():
                    gauge.add_metric([name, column], drift[field])
            yield gauge
