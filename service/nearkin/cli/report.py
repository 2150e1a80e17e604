"""An evaluation as one self-contained HTML file."""

import json
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from nearkin.client import Client, RequestError

Reply = Mapping[str, Any]

_NOT_PLOTTED = {"include", "by", "bins", "sample_weight", "cell", "coverage", "adaptive"}
_NAMES = {
    "accuracy": "Accuracy",
    "error_rate": "Error rate",
    "balanced_accuracy": "Balanced accuracy",
    "risk": "Mean cost",
    "recall": "Recall (TPR)",
    "fpr": "False-positive rate",
    "tnr": "Specificity (TNR)",
    "fnr": "False-negative rate",
    "precision": "Precision",
    "npv": "Negative predictive value",
    "f1": "F1",
    "macro_f1": "Macro F1",
    "mcc": "Matthews' coefficient",
    "roc_auc": "ROC AUC",
    "average_precision": "Average precision",
    "brier": "Brier score",
    "log_loss": "Log loss",
    "rmse": "RMSE",
    "mae": "MAE",
    "mse": "MSE",
    "r2": "R²",
}
_FIELDS = {
    "dataset_version": "Dataset version",
    "k": "Neighbors (k)",
    "where": "Filter",
    "weighting": "Votes",
    "ties": "Tied distances",
    "vote_ties": "Tied votes",
    "validation": "Test method",
}
# With more classes, a confusion matrix scrolls on a small screen, since it cannot shrink legibly.
_MOST_CLASSES_SHRUNK = 10
# A longer word in a header, as in the name of a class, may break anywhere.
_LONGEST_WORD = 14
_STYLE = """
body { max-width: 960px; margin: 32px auto; padding: 0 16px; color: #1b2430;
  font: 15px/1.45 system-ui, "Liberation Sans", sans-serif; overflow-wrap: break-word }
h1 { margin-bottom: 4px; font-size: 24px }
h2 { margin: 28px 0 8px; font-size: 18px }
div { overflow-x: auto }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 5px 14px 5px 0; border-bottom: 1px solid #e7eaef; text-align: left;
  font-weight: normal; vertical-align: top }
td:nth-child(2):last-child, th.long { overflow-wrap: anywhere }
thead th, p { color: #5b6673 }
ul { padding: 0; list-style: none }
li { margin: 6px 0; padding: 7px 12px; border-left: 4px solid #e69f00; background: #fff8e6 }
figure { display: inline-block; max-width: 100%; margin: 0; vertical-align: top }
figure, tr { break-inside: avoid }
svg { max-width: 100%; height: auto }
figure.wide { overflow-x: auto }
@media screen { figure.wide svg { max-width: none } }
@media (max-width: 600px) {
  body { margin: 16px auto; padding: 0 10px }
  th, td { padding-right: 6px; font-size: 12px }
  thead th:nth-child(n + 4) { overflow-wrap: anywhere }
  li { font-size: 13px }
}
"""


def write_report(client: Client, fields: Reply, evaluation: Reply, path: Path) -> None:
    """Write the `evaluation` that `/evaluate` gave for `fields`, with plots that `client` gets."""
    spec = evaluation["spec"]
    title = escape(f"Evaluation of {spec['dataset'] if spec else 'a model’s output'}")
    target = _target(client, spec) if spec else None
    decision = _decision(client, spec, fields) if spec else {}
    warnings = "".join(f"<li>{escape(own['message'])}</li>" for own in evaluation["warnings"])
    sections = {
        "Figures": _figures(evaluation, fields.get("confidence") or 0.95),
        "Coverage": _coverage(evaluation),
        "Warnings": warnings and f"<ul>{warnings}</ul>",
        "Plots": _plots(client, fields, evaluation),
        "Each class": _classes(evaluation["per_class"]),
        "Model": _model(spec, decision, target, evaluation.get("validation_reason")),
    }
    body = "\n".join(f"<h2>{name}</h2>\n{html}" for name, html in sections.items() if html)
    path.write_text(
        f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n"
        f"<h1>{title}</h1>\n<p>{escape(_summary(evaluation, target))}</p>\n{body}\n</html>\n",
        encoding="utf-8",
    )


def _target(client: Client, spec: Reply) -> str | None:
    """Return the target's name, or None if the key may not describe that version of the dataset."""
    try:
        return str(client.dataset(spec["dataset"], version=spec["dataset_version"])["target"])
    except RequestError:
        return None


def _decision(client: Client, spec: Reply, fields: Reply) -> Reply:
    """Return the decision fields in force that the evaluation does not repeat."""
    stored = client.model(spec["model"], version=spec["model_version"]) if "model" in spec else {}
    # A threshold in the request replaces the model's costs.
    own = {**stored, **({"costs": None} if "threshold" in fields else {}), **fields}
    return {name: own.get(name) for name in ("costs", "abstain", "coverage")}


def _coverage(evaluation: Reply) -> str:
    if not (coverage := evaluation.get("coverage")):
        return ""
    size = "Mean width" if evaluation["task"] == "regression" else "Mean number of labels"
    names = {"level": "Asked for", "reached": "Reached", "mean_size": size}
    return _table(["Figure", "Value"], ([own, _figure(coverage[n])] for n, own in names.items()))


def _plots(client: Client, fields: Reply, evaluation: Reply) -> str:
    asked = {name: value for name, value in fields.items() if name not in _NOT_PLOTTED}
    plots = {kind: client.plot(kind, **asked) for kind in _plot_kinds(fields, evaluation)}
    if evaluation.get("segments"):
        plots["segments"] = client.plot("segments", **fields)
    wide = "confusion" if len(evaluation["classes"] or ()) > _MOST_CLASSES_SHRUNK else None
    return "".join(
        f'<figure class="{"wide" if kind == wide else ""}">{svg.decode()}</figure>'
        for kind, svg in plots.items()
    )


def _plot_kinds(fields: Reply, evaluation: Reply) -> list[str]:
    abstention = ["abstention"] if evaluation["answered"] < 1 else []
    if evaluation["task"] == "regression":
        return ["predicted", *abstention]
    if fields.get("y_pred") is not None:
        return ["confusion"]
    # Scores that are not probabilities have no Brier score and no calibration curve.
    calibration = [] if evaluation["metrics"]["brier"] is None else ["calibration"]
    return ["confusion", "roc", "pr", *calibration, *abstention]


def _summary(evaluation: Reply, target: str | None) -> str:
    subject = "" if target is None else f" of {target}"
    text = f"{evaluation['task'].capitalize()}{subject} on {evaluation['n']:,} test rows."
    if evaluation["answered"] < 1:
        text += f" The figures are for the {evaluation['answered']:.1%} that were answered."
    if evaluation["positive_label"] is not None:
        text += f" The positive class is {_text(evaluation['positive_label'])}"
        if evaluation["threshold"] is not None:
            sign = ">" if evaluation["strict"] else "≥"
            text += f", predicted when its score is {sign} {evaluation['threshold']}"
        text += "."
    return text


def _figures(evaluation: Reply, confidence: float) -> str:
    metrics, intervals = evaluation["metrics"], evaluation["intervals"]
    is_regression = evaluation["task"] == "regression"
    baselines = {
        "the mean" if is_regression else _text(baseline["prediction"]): baseline
        for baseline in evaluation["baselines"].values()
        if baseline
    }
    has_positive = evaluation["positive_label"] is not None
    rows = (
        [
            shown,
            _figure(metrics[name]),
            _span(intervals.get(name)),
            *(_figure(baseline.get(name)) for baseline in baselines.values()),
        ]
        for name, shown in _NAMES.items()
        if name in metrics and (metrics[name] is not None or has_positive or is_regression)
    )
    always = [f"Always {prediction}" for prediction in baselines]
    return _table(["Figure", "Model", f"{100 * confidence:g}% interval", *always], rows)


def _classes(per_class: Sequence[Reply] | None) -> str:
    if not per_class:
        return ""
    names = ("precision", "recall", "f1")
    rows = (
        [
            _text(own["label"]),
            f"{own['support']:,}",
            *(f"{_figure(own[name])} ({_span(own['intervals'][name])})" for name in names),
        ]
        for own in per_class
    )
    return _table(["Class", "Rows", "Precision", "Recall", "F1"], rows)


def _model(spec: Reply | None, decision: Reply, target: str | None, method: str | None) -> str:
    if spec is None:
        return ""
    shown = {"target": target, "validation": method, **spec, **decision}
    rows = (
        [_FIELDS.get(name, name.replace("_", " ").capitalize()), _words(value)]
        for name, value in shown.items()
        if value is not None
    )
    return _table(["Setting", "Value"], rows)


def _words(value: object) -> str:
    """Return a field's value as a phrase, with brackets only around its inner parts."""

    def part(own: object) -> str:
        return f"({_words(own)})" if isinstance(own, Mapping | list) else _text(own)

    if isinstance(value, Mapping):
        return ", ".join(f"{name}: {part(own)}" for name, own in value.items())
    return ", ".join(map(part, value)) if isinstance(value, list) else _text(value)


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def header(scope: str, text: str) -> str:
        is_long = any(len(word) > _LONGEST_WORD for word in text.split())
        return f'<th scope="{scope}" class="{"long" * is_long}">{escape(text)}</th>'

    top = "".join(header("col", name) for name in head)
    lines = "\n".join(
        f"<tr>{header('row', first)}"
        + "".join(f"<td>{escape(cell)}</td>" for cell in rest)
        + "</tr>"
        for first, *rest in rows
    )
    return f"<div><table><thead><tr>{top}</tr></thead>\n<tbody>{lines}</tbody></table></div>"


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _figure(value: float | None) -> str:
    if value is None:
        return "–"
    if 1000 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:.3f}" if value == 0 or 0.001 <= abs(value) < 10 else f"{value:.4g}"


def _span(ends: Sequence[float] | None) -> str:
    return f"{_figure(ends[0])} to {_figure(ends[1])}" if ends else "–"
