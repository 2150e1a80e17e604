"""The series about stored models in `/metrics`, from the tallies of one or all workers.

prometheus_client's own counters cannot be used here: with several workers they write to a file at
every change, and a series can never be removed.
"""

import secrets
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

import orjson
from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily

from nearkin.core.table.levels import level_of
from nearkin.core.table.schema import Label
from nearkin.operations.caller import visible
from nearkin.operations.drift import DISTANCE_LIMITS, Tallies, Tally
from nearkin.store.catalog import Catalog
from nearkin.store.records import State, StoredModel

MAX_MODELS, MAX_CLASSES, MAX_LABEL_LENGTH = 100, 20, 100

_COUNTERS = {
    "rows": ("rows", "Rows that a stored model was asked to predict."),
    "abstentions": ("abstentions", "Rows that got no prediction."),
    "unseen_category": ("unseen_category_rows", "Rows with a level that no training row has."),
    "out_of_range": ("out_of_range_rows", "Rows with a number far outside the training range."),
}
_LABELS = ("model", "version")
_CLASS = "class "

# A tally as one flat mapping, so that those of several workers can be stored and added.
Numbers = dict[str, float]


class DriftMetrics:
    """With several workers, each writes its tallies to a file in the shared `folder`.

    A scrape then reads only files, so that no count seems to fall when another worker answers.
    """

    def __init__(self, catalog: Catalog, folder: str | None) -> None:
        self.tallies: Tallies = {}
        self._catalog, self._lock = catalog, threading.Lock()
        self._file = Path(folder, f"drift_{secrets.token_hex(8)}.json") if folder else None
        self._written = b"{}"

    def publish(self) -> None:
        """Forget the models and classes that are gone, and share the counts of the others."""
        with self._lock:
            state = self._catalog.state
            for (name, version), tally in self.tallies.copy().items():
                if (stored := state.models.get(name)) and stored.version == version:
                    tally.count()
                    if (classes := _classes_now(state, stored)) is not None:
                        tally.keep_only(classes)
                elif version <= state.clock:  # Otherwise it was saved after `state` was read.
                    del self.tallies[name, version]
            if self._file and (content := orjson.dumps(self._own())) != self._written:
                self._file.with_suffix(".new").write_bytes(content)
                self._file.with_suffix(".new").replace(self._file)
                self._written = content

    def _own(self) -> dict[str, Numbers]:
        return {f"{n}/{v}": _as_numbers(tally) for (n, v), tally in self.tallies.copy().items()}

    def _totals(self) -> dict[str, Counter[str]]:
        self.publish()
        if self._file is None:
            parts = [self._own()]
        else:
            files = sorted(self._file.parent.glob("drift_*.json"))
            parts = [orjson.loads(file.read_bytes()) for file in files]
        totals: dict[str, Counter[str]] = defaultdict(Counter)
        for part in parts:
            for key, numbers in part.items():
                totals[key].update(numbers)
        return totals

    def collect(self) -> Iterator[Metric]:
        """Yield the series of the busiest models that the current request may see."""
        state = self._catalog.state
        if not (models := visible(state.models)):
            return
        totals = self._totals()
        counted = [(model, totals[f"{name}/{model.version}"]) for name, model in models.items()]
        counted = sorted(counted, key=lambda pair: (-pair[1]["rows"], pair[0].name))[:MAX_MODELS]
        for field, (name, meaning) in _COUNTERS.items():
            counter = CounterMetricFamily(f"nearkin_model_{name}", meaning, labels=_LABELS)
            for model, numbers in counted:
                counter.add_metric([model.name, str(model.version)], numbers[field])
            yield counter
        classes = CounterMetricFamily(
            "nearkin_model_predictions", "Rows by predicted class.", labels=[*_LABELS, "class"]
        )
        distances = HistogramMetricFamily(
            "nearkin_model_distance", "A row's distance to its nearest neighbor.", labels=_LABELS
        )
        for model, numbers in counted:
            labels = [model.name, str(model.version)]
            for label, count in _commonest_classes(state, model, numbers):
                classes.add_metric([*labels, label], count)
            counts = accumulate(numbers[f"bucket {i}"] for i in range(len(DISTANCE_LIMITS)))
            limits = (str(end).removesuffix(".0").replace("inf", "+Inf") for end in DISTANCE_LIMITS)
            distances.add_metric(
                labels, [*zip(limits, counts, strict=True)], numbers["distance_sum"]
            )
        yield from (classes, distances)


def _as_numbers(tally: Tally) -> Numbers:
    with tally.lock:
        numbers = {field: getattr(tally, field) for field in (*_COUNTERS, "distance_sum")}
        numbers |= {f"bucket {i}": count for i, count in enumerate(tally.buckets)}
        labels = tally.labels.copy()
    del labels[None]
    return numbers | {f"{_CLASS}{level_of(label)}": count for label, count in labels.items()}


def _classes_now(state: State, model: StoredModel) -> tuple[Label, ...] | None:
    """Return the classes of a model that follows its dataset, if this server knows them."""
    if model.pinned is not None or any(model.aim):
        return None
    if (dataset := state.datasets.get(model.fields["dataset"])) is None:
        return ()
    is_known = all(shard.is_open for shard in dataset.table.shards)
    return dataset.table.task.classes if is_known else None


def _commonest_classes(
    state: State, model: StoredModel, numbers: Counter[str]
) -> list[tuple[str, int]]:
    """Leave out classes whose rows are deleted, which the file of a dead worker may still have."""
    counts: Counter[str] = Counter()
    classes = _classes_now(state, model)
    known = None if classes is None else set(map(level_of, classes))
    for key in sorted(key for key in numbers if key.startswith(_CLASS)):
        if known is None or key.removeprefix(_CLASS) in known:
            counts[key.removeprefix(_CLASS)[:MAX_LABEL_LENGTH]] += numbers[key]
    return counts.most_common(MAX_CLASSES)
