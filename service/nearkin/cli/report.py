"""An evaluation as one self-contained HTML file."""

import json
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from nearkin.client import Client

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
_STYLE = """
body { max-width: 960px; margin: 32px auto; padding: 0 16px; color: #1b2430;
  font: 15px/1.45 system-ui, "Liberation Sans", sans-serif; overflow-wrap: break-word }
h1 { margin-bottom: 4px; font-size: 24px }
h2 { margin: 28px 0 8px; font-size: 18px }
div { overflow-x: auto }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 5px 14px 5px 0; border-bottom: 1px solid #e7eaef; text-align: left;
  font-weight: normal; vertical-align: top }
tbody th { white-space: nowrap }
thead th, p { color: #5b6673 }
ul { padding: 0; list-style: none }
li { margin: 6px 0; padding: 7px 12px; border-left: 4px solid #e69f00; background: #fff8e6 }
figure { display: inline-block; max-width: 100%; margin: 0; vertical-align: top }
figure, tr { break-inside: avoid }
svg { max-width: 100%; height: auto }
"""


def write_report(client: Client, fields: Reply, evaluation: Reply, path: Path) -> None:
    """Write the `evaluation` that `/evaluate` gave for `fields`, with plots that `client` gets."""
    spec = evaluation["spec"]
    title = escape(f"Evaluation of {spec['dataset'] if spec else 'a model’s output'}")
    asked = {name: value for name, value in fields.items() if name not in _NOT_PLOTTED}
    plots = [client.plot(kind, **asked).decode() for kind in _plot_kinds(fields, evaluation)]
    if evaluation.get("segments"):
        plots.append(client.plot("segments", **fields).decode())
    warnings = "".join(f"<li>{escape(own['message'])}</li>" for own in evaluation["warnings"])
    sections = {
        "Figures": _figures(evaluation, fields.get("confidence") or 0.95),
        "Warnings": warnings and f"<ul>{warnings}</ul>",
        "Plots": "".join(f"<figure>{svg}</figure>" for svg in plots),
        "Each class": _classes(evaluation["per_class"]),
        "Model": _model(spec, fields),
    }
    body = "\n".join(f"<h2>{name}</h2>\n{html}" for name, html in sections.items() if html)
    path.write_text(
        f'<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        f"<title>{title}</title>\n<style>{_STYLE}</style>\n"
        f"<h1>{title}</h1>\n<p>{escape(_summary(evaluation))}</p>\n{body}\n</html>\n",
        encoding="utf-8",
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


def _summary(evaluation: Reply) -> str:
    text = f"{evaluation['task'].capitalize()} on {evaluation['n']:,} test rows."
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


def _model(spec: Reply | None, fields: Reply) -> str:
    if spec is None:
        return ""
    validation = fields.get("validation") or "leave_one_out"
    shown = {**spec, "validation": validation, "costs": fields.get("costs")}
    shown["abstain"] = fields.get("abstain")
    if "features" in spec:
        shown["features"] = ", ".join(spec["features"])
    rows = ([name, _text(value)] for name, value in shown.items() if value is not None)
    return _table(["Field", "Value"], rows)


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    top = "".join(f'<th scope="col">{escape(name)}</th>' for name in head)
    lines = "\n".join(
        f'<tr><th scope="row">{escape(first)}</th>'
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
    return f"{value:.3f}" if value == 0 or 0.001 <= abs(value) < 10 else f"{value:.4g}"


def _span(ends: Sequence[float] | None) -> str:
    return f"{_figure(ends[0])} to {_figure(ends[1])}" if ends else "–"
