"""Draw panels with matplotlib."""

import io
import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..support import InputError
from .panels import Chart, Grid, floats, label, safe

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DASHES = "-", "-", "--", ":", "-."


def picture(panels: Sequence[Chart | Grid], form: str) -> bytes:
    """Return a file of the panels, as svg, png or pdf."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    if not panels:
        raise InputError("this result has nothing to plot: save it as .csv")
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    file = io.BytesIO()
    # Users' labels are never read as formulas, and all text stays text that can be edited.
    with rc_context(
        {"text.parse_math": False, "font.size": 8, "pdf.fonttype": 42, "svg.fonttype": "none"}
    ):
        figure = Figure(figsize=(3.4 * columns, 2.7 * rows), layout="constrained")
        for number, panel in enumerate(panels, 1):
            axes = figure.add_subplot(rows, columns, number, title=safe(panel.title))
            if isinstance(panel, Grid):
                _draw_grid(axes, panel)
            else:
                _draw_chart(axes, panel)
        figure.savefig(file, format=form, dpi=300)
    return file.getvalue()


def _draw_grid(axes: "Axes", grid: Grid) -> None:
    low, high = grid.limits or (None, None)
    image = axes.imshow(grid.values, vmin=low, vmax=high, aspect="auto")
    axes.figure.colorbar(image)
    axes.set_xticks(*_some_ticks(grid.columns))
    axes.set_yticks(*_some_ticks(grid.rows))
    if grid.marked is not None:
        rows, columns = np.nonzero(grid.marked)
        axes.plot(columns, rows, "r.", markersize=3)


def _some_ticks(names: Sequence[object]) -> tuple[range, list[str]]:
    places = range(0, len(names), len(names) // 10 + 1)
    return places, [label(names[i]) for i in places]


def _draw_chart(axes: "Axes", chart: Chart) -> None:
    axes.set_xlabel(safe(chart.x_label))
    axes.spines[["top", "right"]].set_visible(False)
    for series, dashes in zip(chart.series, itertools.cycle(DASHES)):
        x = floats(series.x)
        y = floats(series.y)
        style = dashes if series.style == "line" else "."
        (line,) = axes.plot(x, y, style, label=safe(series.label))
        if series.band is not None:
            low, high = floats(series.band)
            axes.fill_between(x, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
        if series.style == "text":
            for text, spot in zip(series.texts, zip(x, y)):
                axes.annotate(text, spot, (2, 2), textcoords="offset points")
    if chart.log:
        axes.set_yscale("log")
        axes.set_ylim(1e-3, 1.5)
        axes.set_yticks([0.001, 0.01, 0.1, 1], ["0.001", "0.01", "0.1", "1"])
    if any(series.label for series in chart.series):
        axes.legend(frameon=False)
