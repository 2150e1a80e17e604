"""Resolving a model's fields. Every default is here."""

import re
from collections.abc import Mapping
from typing import Any

from nearkin.core.features.checks import has_numbers, scale_warnings
from nearkin.core.features.encoding import fit_encoding
from nearkin.core.metrics import METRICS
from nearkin.core.metrics.base import Scaling
from nearkin.core.model.columns import check_column, query_columns
from nearkin.core.model.learning import can_learn
from nearkin.core.model.spec import FIELDS, Fields, ModelSpec, check_class_weights
from nearkin.core.model.targets import voting_rows
from nearkin.core.runtime import Runtime
from nearkin.core.table.schema import FEATURE_TYPES, Schema
from nearkin.core.table.table import Table
from nearkin.errors import InvalidInputError, listing, quote

_COMMON = {"scaling": "none", "ties": "share", "vote_ties": "first", "strict": False}
_COMMON |= {"encoding": "as_spelled", "calibration": "as_used"}
# These depend on whether the metric is learned. None leaves the choice to the learned fit.
_PLAIN = {"k": 5, "weighting": "uniform", "adaptive": False, "vote": "plain"}
_LEARNED = {"k": None, "weighting": None, "adaptive": True, "vote": "adjusted"}
# Until there is a fit. A k of 1 suits any table.
_PLACEHOLDERS = {"k": 1, "weighting": "uniform"}
# A request that sends one of these describes the neighbors itself, and gets the textbook k-NN.
_DESCRIBING = ("k", "scaling", "weighting", "ties")
_UNNAMED = re.compile(r"x\d+")


def resolve(
    fields: Fields,
    table: Table,
    stored: Fields | None = None,
    set_aside: Mapping[str | None, str] | None = None,
    run: Runtime | None = None,
) -> ModelSpec:
    """Check `fields` against a table, and fill in those that are absent or None.

    `stored` has the defaults with which a model was saved, and they come before today's. The
    columns in `set_aside`, each with the field that names it, are features only if they are listed.
    """
    stored, run = dict(stored or {}), run or Runtime()
    sent = {name: fields[name] for name in FIELDS if fields.get(name) is not None}
    table = voting_rows(table, sent.get("target"), sent.get("task") or stored.get("task"), run)
    schema = table.schema
    sent |= {"task": schema.task} if "target" in sent else {}
    features = _features(schema, sent, stored.get("features"), set_aside or {})
    # A limit on distance is in the columns' own units, which learning or scaling would change.
    has_limit = "max_distance" in sent.get("abstain", ()) or fields.get("radius") is not None
    metric = sent.get("metric") or stored.get("metric")
    if is_open := metric is None and not (stored or has_limit):
        is_textbook = bool(sent.keys() & _DESCRIBING) or _are_coordinates(schema, features)
        metric = "learned" if not is_textbook and can_learn(table, features, run) else None
    metric = metric or textbook_metric(schema, features)
    metric = {"type": metric} if isinstance(metric, str) else metric
    kind = METRICS[metric["type"]]
    if not (kind.is_learned or "features" in sent):
        features = _without_dates(schema, features)
    if is_open and not kind.is_learned and "scaling" not in sent:
        sent["scaling"] = _suitable_scaling(table, features, run)
    defaults: dict[str, Any] = _COMMON | (_LEARNED if kind.is_learned else _PLAIN)
    if stored.get("metric") and METRICS[stored["metric"]["type"]].is_learned != kind.is_learned:
        stored = {name: value for name, value in stored.items() if name not in _PLAIN}
    stored = {name: value for name, value in stored.items() if name in defaults}
    own: dict[str, Any] = dict.fromkeys(FIELDS) | defaults | stored | sent
    own |= {"metric": metric, "features": features}
    own |= {"scaling": "none"} if kind.is_learned else {}  # It scales the columns itself.
    read = query_columns(own["where"], schema)
    check_class_weights(own["class_weights"], table.task)
    metric_spec = kind.resolve(metric, own["scaling"], schema, features)
    if not metric_spec.imputes:
        raise InvalidInputError(
            '`"missing": "skip"` works in /distances only, because the neighbor search needs the '
            "same columns for every pair of rows; leave it out to impute."
        )
    chosen = {name: value for name, value in _PLACEHOLDERS.items() if own[name] is None}
    inputs = (*features, *(name for name in read if name not in features))
    own |= chosen
    return ModelSpec(**own, metric_spec=metric_spec, inputs=inputs, chosen=tuple(chosen))


def vary(spec: ModelSpec, table: Table, **changes: Any) -> ModelSpec:
    """Return a spec with some fields changed. It keeps any learned fit."""
    kept = {name: value for name, value in spec.fields().items() if name not in _PLAIN}
    varied = resolve(kept | changes, table, spec.fields())
    if spec.learned is None or not varied.is_learned:
        return varied
    return varied.with_fit(spec.learned, table.n_rows)


def _are_coordinates(schema: Schema, features: tuple[str, ...]) -> bool:
    """Return whether the features are one vector, or columns that came without names."""
    if len(features) == 1 and schema.by_name[features[0]].type == "vector":
        return True
    return "x0" in schema.by_name and all(map(_UNNAMED.fullmatch, features))


def _suitable_scaling(table: Table, features: tuple[str, ...], run: Runtime) -> Scaling:
    """Standardize the numbers if a few columns would otherwise decide the distance."""

    def choose() -> Scaling:
        table.open(run.at(table).work)
        encoding = fit_encoding(table, features, run.cache)
        return "standard" if has_numbers(encoding) and scale_warnings(encoding, None) else "none"

    return run.cached(table, ("scaling", features), choose)


def textbook_metric(schema: Schema, features: tuple[str, ...]) -> str:
    return "euclidean" if schema.plain.text_names.isdisjoint(features) else "cosine"


def _without_dates(schema: Schema, features: tuple[str, ...]) -> tuple[str, ...]:
    if own := tuple(name for name in features if schema.by_name[name].type != "date"):
        return own
    raise InvalidInputError(
        f"The only features are dates; list {listing(features)} under `features`, or use the "
        "metric learned."
    )


def _features(
    schema: Schema, sent: Fields, stored: list[str] | None, set_aside: Mapping[str | None, str]
) -> tuple[str, ...]:
    asked, weights = sent.get("features"), sent.get("row_weights")
    if weights is not None:
        check_column(schema, weights, "row_weights")
    # The columns that serve another purpose, each with the field that names it.
    taken = {**({} if asked else set_aside), weights: "row_weights"}
    usable = tuple(name for name in schema.feature_names if name not in taken)
    if not (asked or stored or schema.feature_names):
        raise InvalidInputError(
            f"`target` takes {quote(schema.target_name)}, the only feature; name another column."
        )
    if not asked:
        every = stored or schema.feature_names
        if not (asked := [name for name in every if name not in taken]):
            raise InvalidInputError(
                f"`{taken[every[-1]]}` takes {quote(every[-1])}, the only feature; name another "
                "column."
            )
    seen = set()
    for name in asked:
        column = schema.by_name.get(name)
        if column is None:
            fault = "is not a column"
        elif column.type not in FEATURE_TYPES:
            fault = "is ignored" if column.type == "ignore" else f"is the {column.type}"
        elif name in taken or name in seen:
            fault = f"`{taken[name]}` uses" if name in taken else "stands there twice"
        else:
            seen.add(name)
            continue
        raise InvalidInputError(
            f"`features` has {quote(name)}, which {fault}; choose from {listing(usable)}."
        )
    return tuple(asked)
