"""A model's fields, complete and checked against a table."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from nearkin.core.learned.fit import LearnedFit
from nearkin.core.metrics.base import MetricSpec, Parameters, Scaling
from nearkin.core.predict.abstention import Limits
from nearkin.core.predict.decisions import DecisionRule, class_index, make_rule
from nearkin.core.predict.voting import VoteConfig, Weighting
from nearkin.core.table.schema import Label, Task, TaskName
from nearkin.core.table.table import Table
from nearkin.errors import InvalidInputError

# Fields by name, in their JSON form.
Fields = Mapping[str, Any]

# Which rows are a query's neighbors, and how they vote.
NEIGHBOR_FIELDS = (
    *("target", "task", "k", "metric", "scaling", "features", "where", "row_weights"),
    *("weighting", "class_weights", "ties", "vote_ties"),
)
# What becomes of the vote.
DECISION_FIELDS = (
    *("positive_label", "threshold", "strict", "costs"),
    *("abstain", "coverage", "adaptive"),
)
# No request sends these. They are stored, so that a later release can change its own methods.
METHOD_FIELDS = ("vote", "encoding", "calibration")
FIELDS = (*NEIGHBOR_FIELDS, *DECISION_FIELDS, *METHOD_FIELDS)

_K_FOR_CHOSEN_VOTERS, _SCORE_VOTES_AMONG_CHOSEN = 20, 0.25


@dataclass(frozen=True, eq=False)
class ModelSpec:
    """Every one of `FIELDS`, as `resolve` returns them.

    `inputs` are the columns of a query: the features, and then any others that `where` reads.

    `target` and `task` are None where they are the dataset's own.

    A learned metric can search only once `with_fit` has set `learned`. It then chooses the fields
    that `chosen` names, which until then have placeholders.
    """

    target: str | None
    task: TaskName | None
    k: int
    metric: Parameters
    scaling: Scaling
    features: tuple[str, ...]
    where: dict[str, Any] | None
    row_weights: str | None
    weighting: Weighting
    class_weights: Literal["balanced"] | list[dict[str, Any]] | None
    ties: Literal["share", "first"]
    vote_ties: Literal["first", "nearest"]

    positive_label: Label | None
    threshold: float | None
    strict: bool
    costs: Mapping[str, Any] | None
    abstain: Limits | None
    coverage: float | None
    adaptive: bool

    vote: Literal["plain", "adjusted"]
    encoding: Literal["as_spelled"]
    calibration: Literal["leave_one_out", "as_used"]

    metric_spec: MetricSpec
    inputs: tuple[str, ...]
    chosen: tuple[str, ...]
    learned: LearnedFit | None = None

    @property
    def is_learned(self) -> bool:
        return self.metric_spec.is_learned

    @property
    def needs_learning(self) -> bool:
        return self.is_learned and self.learned is None

    @property
    def is_adjusted(self) -> bool:
        return self.vote == "adjusted" and bool(self.learned and self.learned.adjusting)

    @property
    def chooses_voters(self) -> bool:
        """The neighbors must then decide, since a learned score knows no filter and no weights."""
        return bool(self.where) or self.row_weights is not None

    @property
    def may_abstain(self) -> bool:
        """A filter can leave a query without neighbors, and weights of 0 without votes."""
        return self.abstain is not None or self.chooses_voters

    def score_votes(self, k: int, weighting: Weighting) -> float:
        assert self.learned is not None
        best = self.learned.score_votes(k, weighting)
        return min(best, _SCORE_VOTES_AMONG_CHOSEN) if self.chooses_voters else best

    @cached_property
    def key(self) -> tuple[bytes, str]:
        """A cache key, equal for specs that give the same votes from the same table."""
        voting = self.k, self.weighting, self.class_weights, self.ties, self.vote_ties, self.vote
        return self.metric_spec.key, repr((self.chosen, voting, self.where, self.row_weights))

    def fields(self) -> dict[str, Any]:
        """Return the fields that resolve to this spec, whatever the defaults are."""
        own = {name: getattr(self, name) for name in FIELDS}
        return own | {"features": list(self.features)} | dict.fromkeys(self.chosen)

    def with_fit(self, learned: LearnedFit, n_rows: int) -> "ModelSpec":
        """A chosen k stays below the `n_rows` training rows, so that one can be left out."""
        usual = _K_FOR_CHOSEN_VOTERS if self.vote == "adjusted" and self.chooses_voters else None
        k, weighting = learned.best_votes(
            usual if "k" in self.chosen else self.k,
            None if "weighting" in self.chosen else self.weighting,
            adjusted=self.vote == "adjusted",
        )
        k = max(1, min(k, n_rows - 1)) if "k" in self.chosen else k
        return replace(
            self, k=k, weighting=weighting, metric_spec=learned.metric_spec, learned=learned
        )

    def at_last_level(self) -> "ModelSpec":
        """Return the model that takes later dates to be like its last ones, if it reads any."""
        if self.learned is None or self.learned.score_map.later is None:
            return self
        learned = replace(self.learned, score_map=self.learned.score_map.at_last_level())
        return replace(self, metric_spec=learned.metric_spec, learned=learned)

    def with_k(self, k: int) -> "ModelSpec":
        return replace(self, k=k, chosen=tuple(name for name in self.chosen if name != "k"))

    def importance(self) -> dict[str, float] | None:
        if self.learned is None:
            return None
        shares = zip(self.features, self.learned.importance.tolist(), strict=True)
        return dict(sorted(shares, key=lambda entry: -entry[1]))

    def rule(self, task: Task) -> DecisionRule:
        return rule_of(vars(self), task)

    def vote_config(self, training: Table, task: Task) -> VoteConfig:
        """Return how the `training` rows vote. They may lack some of the task's classes."""
        own, classes = training.task.classes, task.classes
        columns, weights = np.arange(len(own)), np.ones(len(own))
        if len(own) < len(classes):
            place = {label: i for i, label in enumerate(classes)}
            columns = np.array([place[label] for label in own])
        if self.class_weights == "balanced":
            weights = training.n_rows / (len(own) * training.class_counts)
        elif isinstance(self.class_weights, list):
            given = {entry["label"]: entry["weight"] for entry in self.class_weights}
            weights = np.array([given.get(label, 1.0) for label in own], np.float64)
        tracks_nearest = task.is_classification and self.vote_ties == "nearest"
        return VoteConfig(columns, weights, len(classes), self.ties == "share", tracks_nearest)


def check_k(k: int, n_rows: int) -> None:
    if k > n_rows:
        remedy = f"use k <= {n_rows}" if n_rows else "add rows"
        raise InvalidInputError(f"k is {k} but only {n_rows} rows can be neighbors; {remedy}.")


def check_class_weights(given: object, task: Task) -> None:
    if given is not None and not task.is_classification:
        raise _only_for_classes("class_weights", task)
    if isinstance(given, list):
        named = [class_index(task.classes, entry["label"], "class_weights") for entry in given]
        if len(set(named)) < len(named):
            raise InvalidInputError("`class_weights` has a label twice; give each class once.")


def rule_of(fields: Fields, task: Task) -> DecisionRule:
    """Check the decision fields, and return them as a rule."""
    given = {name: fields.get(name) for name in ("positive_label", "threshold", "costs")}
    if task.is_classification:
        label, threshold, costs = given.values()
        table = costs and (costs["classes"], costs["matrix"])
        return make_rule(task.classes, label, threshold, fields.get("strict", False), table)
    given["abstain.min_probability"] = (fields.get("abstain") or {}).get("min_probability")
    for name, value in given.items():
        if value is not None:
            raise _only_for_classes(name, task)
    return DecisionRule()


def _only_for_classes(field: str, task: Task) -> InvalidInputError:
    return InvalidInputError(
        f"`{field}` is for classes, but the task is {task.name}; leave it out, or set `task` to "
        "classification."
    )
