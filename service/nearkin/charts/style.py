"""What the charts share: colours, layout, and a safe way to include users' text.

Vega-Lite pastes titles, field names and scale domains into expressions. To prevent injection, rows
carry numbers under fixed field names, and users' text is only the value of the parameter `text`.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

Spec = dict[str, Any]

SIDE = 340
INK, GREY, FAINT = "#1b2430", "#5b6673", "#aab2bd"
# Okabe and Ito's colours and three of Tol's. Series also differ in dash or shape, not colour alone.
COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"),
    *("#56b4e9", "#332288", "#882255", "#999933", "#000000"),
)
MAX_SERIES = len(COLOURS)
SHAPES = ("circle", "triangle-up", "square", "diamond", "cross", "triangle-down")
_DASHES = ([1, 0], [7, 3], [2, 2], [9, 3, 2, 3])

_CONFIG = {
    "font": "Liberation Sans, Arial, Helvetica, sans-serif",
    "view": {"stroke": "#d5dae1"},
    "mark": {"aria": False},
    "title": {
        "anchor": "start",
        "color": INK,
        "fontSize": 15,
        "offset": 10,
        "subtitleColor": GREY,
        "subtitleFontSize": 12,
        "subtitleLineHeight": 16,
        "subtitlePadding": 6,
    },
    "axis": {
        "domain": False,
        "gridColor": "#eceff3",
        "labelColor": GREY,
        "labelFontSize": 11,
        "tickColor": "#d5dae1",
        "titleColor": INK,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "titlePadding": 8,
    },
    "legend": {
        "direction": "vertical",
        "labelColor": INK,
        "labelFontSize": 12,
        "labelLimit": SIDE,
        "offset": 10,
        "orient": "bottom",
        "symbolOpacity": 1,
    },
}


def plain(value: object, limit: int = 28) -> str:
    """Return a label or a name as short text, with escapes for what cannot be printed.

    XML has no control characters, and vl-convert aborts the whole process when it meets one.
    """
    text = str(value).lower() if isinstance(value, bool) else str(value)
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text[: limit + 1])
    return text if len(text) <= limit else text[: limit - 1] + "…"


def figure(value: float) -> str:
    """Format a number for a title or a legend."""
    if not math.isfinite(value):
        return "undefined"
    if 1000 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:.3f}" if value == 0 or 0.01 <= abs(value) < 10 else f"{value:.4g}"


def chart(
    title: str,
    notes: Sequence[str],
    layers: Sequence[Spec],
    datasets: Mapping[str, Sequence[Spec]],
    **text: object,
) -> Spec:
    """Return a chart. `title` must be constant, and `notes` and `text` escaped with `plain`."""
    return {
        "$schema": "https://vega.github.io/schema/vega-lite/v6.json",
        "description": title,
        "title": {"text": title, "subtitle": {"expr": "text.notes"}},
        "params": [{"name": "text", "value": {"notes": list(notes), **text}}],
        "width": SIDE,
        "height": SIDE,
        "padding": 12,
        "background": "white",
        "config": _CONFIG,
        "datasets": dict(datasets),
        "layer": list(layers),
        # Dots take their colour as `fill`, which must not merge with the legend of the lines.
        "resolve": {"legend": {"fill": "independent"}},
    }


def layer(dataset: str, mark: Spec, **encoding: Spec) -> Spec:
    return {"data": {"name": dataset}, "mark": mark, "encoding": encoding}


def position(field: str, domain: Sequence[float] | None = None, **axis: object) -> Spec:
    """Return a number axis, whose title is the entry of `text` that is named like `field`."""
    scale: Spec = {"zero": False} | ({"domain": list(domain), "nice": False} if domain else {})
    axis = {"title": {"expr": f"text.{field}"}, "tickCount": 6, **axis}
    return {"field": field, "type": "quantitative", "scale": scale, "axis": axis}


def by_series(count: int, values: Sequence[object], legend: bool = True) -> Spec:
    """Return a channel that gives series i, which `text.series` names, the i-th of `values`."""
    shown = {"title": None, "labelExpr": "text.series[datum.value]", "columns": 1 + (count > 5)}
    scale = {"domain": list(range(count)), "range": [values[i % len(values)] for i in range(count)]}
    return {
        "field": "series",
        "type": "nominal",
        "scale": scale,
        "legend": shown if legend else None,
    }


def strokes(count: int, *, always_named: bool = False) -> Spec:
    """Return the channels that tell `count` lines apart, and draw each in the order of its rows."""
    is_named = always_named or count > 1
    colour = by_series(count, COLOURS, is_named)
    if is_named:
        colour["legend"] |= {"symbolSize": 400}  # Long enough to show the dashes.
    return {
        "color": colour,
        "strokeDash": by_series(count, _DASHES, is_named),
        "order": {"field": "step", "type": "quantitative"},
    }


def line_rows(series: int, xs: Sequence[float], ys: Sequence[float]) -> list[Spec]:
    """Return a line's rows, without its undefined points."""
    return [
        {"series": series, "step": step, "x": x, "y": y}
        for step, (x, y) in enumerate(zip(xs, ys, strict=True))
        if math.isfinite(x) and math.isfinite(y)
    ]


def guide(dataset: str, x: Spec, y: Spec) -> Spec:
    """Return a dashed reference line, such as chance or perfect prediction."""
    mark = {"type": "line", "color": FAINT, "strokeDash": [4, 4], "strokeWidth": 1.5}
    return layer(dataset, mark, x=x, y=y)


def ticks(domain: Sequence[float]) -> Spec:
    """Return axis options that keep very large and very small numbers short."""
    return {} if 1e-4 < max(map(abs, domain)) < 1e7 else {"format": ".4~g"}
