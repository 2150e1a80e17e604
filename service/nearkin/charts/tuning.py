"""The chart of score against k."""

from collections.abc import Sequence
from dataclasses import dataclass

from nearkin.charts import style
from nearkin.charts.style import Spec, layer, line_rows, plain, position


@dataclass(frozen=True)
class Sweep:
    """A metric's scores at each k. The first of `lines` is its best, which `name` describes."""

    name: str
    lines: Sequence[Sequence[float]]


def tuning(
    ks: Sequence[int],
    sweeps: Sequence[Sweep],
    best: tuple[int, float],
    objective: str,
    notes: Sequence[str],
) -> Spec:
    """`ks` ascends, and `best` is the winner's k and score."""
    leading = [row for i, sweep in enumerate(sweeps) for row in line_rows(i, ks, sweep.lines[0])]
    others = [
        row | {"line": j}
        for i, sweep in enumerate(sweeps)
        for j, scores in enumerate(sweep.lines[1:])
        for row in line_rows(i, ks, scores)
    ]
    x = position("x", values=list(ks[:: len(ks) // 20 + 1]), labelOverlap="greedy")
    x["axis"] |= {"labelExpr": "datum.value", "labelSeparation": 3, "tickCount": 20}
    x["scale"] = {"type": "log", "nice": False, "padding": 12}
    y = position("y", **style.ticks([best[1] or 1]))
    y["scale"] |= {"padding": 12}
    strokes = style.strokes(len(sweeps), always_named=True)
    faint = {"type": "line", "strokeWidth": 1, "opacity": 0.22}
    ring = {"type": "point", "size": 240, "color": style.INK, "strokeWidth": 1.5, "opacity": 1}
    dots = {"type": "circle", "size": 28, "opacity": 1}
    detail = {"field": "line", "type": "nominal"}
    return style.chart(
        "Score against k",
        notes,
        [
            layer("others", faint, x=x, y=y, detail=detail, **strokes),
            layer("leading", {"type": "line", "strokeWidth": 2}, x=x, y=y, **strokes),
            layer("leading", dots, x=x, y=y, fill=strokes["color"] | {"legend": None}),
            layer("best", ring, x=x, y=y),
        ],
        {"others": others, "leading": leading, "best": line_rows(0, [best[0]], [best[1]])},
        x="k",
        y=objective,
        series=[plain(sweep.name, 60) for sweep in sweeps],
    )
