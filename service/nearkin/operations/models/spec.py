"""A request's model fields, resolved against one version of a dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearkin.core.features.metric import MetricSpec
from nearkin.core.predict.decisions import Rule, class_index, make_rule
from nearkin.core.predict.voting import VoteConfig
from nearkin.core.table.schema import FEATURE_TYPES, Label, Schema
from nearkin.core.table.table import Table
from nearkin.errors import InvalidInputError, listing, quote
from nearkin.operations.context import Context
from nearkin.operations.models.metric import resolve_metric
from nearkin.schemas.base import Reply
from nearkin.schemas.metrics import Cosine, NamedMinkowski, show_metric
from nearkin.schemas.model import MODEL_FIELDS, ModelFields, PositiveLabelField
from nearkin.schemas.validation import KFold, OtherDataset, SplitColumn, ValidationObject
from nearkin.store.records import Dataset

MAX_ECHOED_FEATURES = 100

_EUCLIDEAN, _COSINE = NamedMinkowski(type="euclidean", weights=None), Cosine(type="cosine")
_NONE = np.zeros(0)


@dataclass(frozen=True, eq=False)
class Model:
    """`fields` has its `metric` and `features` filled in."""

    fields: ModelFields
    dataset: Dataset
    features: tuple[str, ...]
    metric_spec: MetricSpec

    def spec(self) -> Reply:
        spec = self._shown(bulk=False)
        if len(self.features) > MAX_ECHOED_FEATURES:
            del spec["features"]
        spec["dataset_version"] = self.dataset.version
        return spec

    def complete_fields(self) -> Reply:
        """Return fields that give this very model when they are sent again."""
        return self._shown(bulk=True)

    def _shown(self, *, bulk: bool) -> Reply:
        fields, weights = self.fields, self.fields.class_weights
        assert fields.metric is not None
        return {
            "dataset": self.dataset.name,
            "k": fields.k,
            "metric": show_metric(fields.metric, bulk=bulk),
            "scaling": fields.scaling,
            "features": fields.features,
            "weighting": fields.weighting,
            "class_weights": list(map(dict, weights)) if isinstance(weights, list) else weights,
            "ties": fields.ties,
            "vote_ties": fields.vote_ties,
        }

    def vary(self, **changes: Any) -> "Model":
        """Return a model of the same rows and features, with other valid fields."""
        return bind_model(self.fields.model_copy(update=changes), self.dataset)

    def vote_config(self, training: Table, classes: Sequence[Label] | None) -> VoteConfig:
        """Return how `training`, the dataset's rows or some of them, votes among `classes`."""
        fields, own = self.fields, training.classes
        rules = (fields.ties == "share", fields.vote_ties == "nearest")
        if own is None or classes is None:
            return VoteConfig(np.zeros(0, np.int64), _NONE, 0, rules[0], False)
        columns, weights = np.arange(len(own)), np.ones(len(own))
        if len(own) < len(classes):
            place = {label: i for i, label in enumerate(classes)}
            columns = np.array([place[label] for label in own])
        if fields.class_weights == "balanced":
            weights = training.n_rows / (len(own) * training.class_counts)
        elif isinstance(fields.class_weights, list):
            given = {entry.label: entry.weight for entry in fields.class_weights}
            weights = np.array([given.get(label, 1.0) for label in own])
        return VoteConfig(columns, weights, len(classes), *rules)


def resolve_model(
    context: Context, fields: ModelFields, validation: ValidationObject | None = None
) -> Model:
    if fields.dataset is None:
        raise InvalidInputError("No `dataset` came; name the training rows, or a stored `model`.")
    wanted = fields.min_version
    if wanted and isinstance(validation, OtherDataset):
        tested = context.state(wanted).datasets.get(validation.name)
        wanted = None if tested and tested.version >= wanted else wanted
    return bind_model(fields, context.dataset(fields.dataset, wanted), validation)


def bind_model(
    fields: ModelFields, dataset: Dataset, validation: ValidationObject | None = None
) -> Model:
    """Check `fields` against a dataset's columns and classes, and fill in their defaults."""
    schema = dataset.table.schema
    features = _features(schema, fields.features, _split_column(schema, validation))
    metric = fields.metric
    if metric is None:
        metric = _COSINE if not schema.text_names.isdisjoint(features) else _EUCLIDEAN
    _check_class_weights(fields, dataset.table.classes)
    own = {name: getattr(fields, name) for name in MODEL_FIELDS}
    own |= {"metric": metric, "features": list(features)}
    resolved = ModelFields.model_construct(**own)
    return Model(
        resolved, dataset, features, resolve_metric(metric, fields.scaling, schema, features)
    )


def _split_column(schema: Schema, validation: ValidationObject | None) -> str | None:
    name = validation.column if isinstance(validation, SplitColumn) else None
    name = validation.group if isinstance(validation, KFold) else name
    if name is not None and (name not in schema.by_name or schema.by_name[name].type == "vector"):
        usable = listing(column.name for column in schema.columns if column.type != "vector")
        raise InvalidInputError(
            f"`validation` names {quote(name)}, which is no column of single values; use one of "
            f"{usable}."
        )
    return name


def _features(schema: Schema, asked: list[str] | None, split: str | None) -> tuple[str, ...]:
    usable = schema.feature_names
    if split in usable:
        usable = tuple(name for name in usable if name != split)
    if not usable:
        raise InvalidInputError(
            f"`validation` takes {quote(split)}, the only feature; split by another column."
        )
    if asked is None:
        return usable
    seen = set()
    for name in asked:
        column = schema.by_name.get(name)
        if column is None:
            fault = "is not a column"
        elif column.type not in FEATURE_TYPES:
            fault = "is ignored" if column.type == "ignore" else f"is the {column.type}"
        elif name == split or name in seen:
            fault = "`validation` uses" if name == split else "stands there twice"
        else:
            seen.add(name)
            continue
        raise InvalidInputError(
            f"`features` has {quote(name)}, which {fault}; choose from {listing(usable)}."
        )
    return tuple(asked)


def _check_class_weights(fields: ModelFields, classes: Sequence[Label] | None) -> None:
    if fields.class_weights is not None and classes is None:
        raise InvalidInputError(_only_for_classes("class_weights"))
    if classes is not None and isinstance(fields.class_weights, list):
        named = [class_index(classes, e.label, "class_weights") for e in fields.class_weights]
        if len(set(named)) < len(named):
            raise InvalidInputError("`class_weights` has a label twice; give each class once.")


def resolve_rule(fields: PositiveLabelField, classes: Sequence[Label] | None) -> Rule:
    """Check the decision fields that a request has. `classes` is None for regression."""
    threshold, costs = getattr(fields, "threshold", None), getattr(fields, "costs", None)
    if classes is not None:
        strict, table = getattr(fields, "strict", False), costs and (costs.classes, costs.matrix)
        return make_rule(classes, fields.positive_label, threshold, strict, table)
    given = {"positive_label": fields.positive_label, "threshold": threshold, "costs": costs}
    for name, value in given.items():
        if value is not None:
            raise InvalidInputError(_only_for_classes(name))
    return Rule()


def _only_for_classes(field: str) -> str:
    return (
        f"`{field}` is for classes, but the task is regression; leave it out, or set `task` to "
        "classification."
    )
