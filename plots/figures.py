"""Draw panels with matplotlib."""

import io
import logging
import math
import string
import textwrap
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import scipy

from ..support import InputError
from .panels import (
    Chart,
    Colour,
    Drawn,
    Grid,
    Ruler,
    Series,
    floats,
    groups_of,
    number_form,
    safe,
    told_apart,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which the colour-blind can tell apart. Dashes and markers differ too.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"
DASHES = "-", "--", "-.", ":"
MARKERS = "os^DvPX"
LONGEST_NAME = 14
MOST_MARKED = 25  # the points of a line, for each to be shown
MOST_NUMBERED = 12  # the side of a matrix
# Users' labels are never read as formulas, and all text stays text that can be edited.
PLAIN_TEXT = {"text.parse_math": False, "pdf.fonttype": 42, "svg.fonttype": "none"}


def picture(panels: Sequence[Drawn], form: str) -> bytes:
    """Return a file of the panels, as svg, png or pdf. One panel is a column of a paper wide."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    if not panels:
        raise InputError("this view has nothing to plot: choose another, or save it as .csv")
    columns = 2 if len(panels) == 4 else min(len(panels), 3)
    rows = math.ceil(len(panels) / columns)
    is_flat = all(isinstance(panel, Ruler) for panel in panels)
    file = io.BytesIO()
    with rc_context({**PLAIN_TEXT, "font.size": 8, "axes.titlesize": 8}):  # type: ignore[dict-item]
        size = 3.5 * columns, (1.6 if is_flat else 3.1) * rows
        figure = Figure(figsize=size, layout="constrained")
        for number, panel in enumerate(panels):
            axes = figure.add_subplot(rows, columns, number + 1)
            draw_on(axes, panel)
            if len(panels) == 1 and isinstance(panel, Chart) and panel.y_label:
                axes.set_title(safe(panel.title))
            elif len(panels) > 1:
                title = f"({string.ascii_lowercase[number % 26]}) {safe(panel.title)}"
                axes.set_title(textwrap.fill(title, 50), loc="left")
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            figure.savefig(file, format=form, dpi=300)
    if form != "svg" and any("Glyph" in str(each.message) for each in caught):
        logging.getLogger("gengrad").warning("The font lacks some characters: .svg keeps them.")
    return file.getvalue()


def draw_on(axes: "Axes", panel: Drawn) -> None:
    """Draw one panel on matplotlib's axes."""
    from matplotlib import rc_context

    with rc_context({"text.parse_math": False}):
        if isinstance(panel, Grid):
            _draw_grid(axes, panel)
        elif isinstance(panel, Ruler):
            _draw_ruler(axes, panel)
        else:
            _draw_chart(axes, panel)


def _draw_grid(axes: "Axes", grid: Grid) -> None:
    low, high = grid.limits or (None, None)
    image = axes.imshow(grid.values, "viridis", vmin=low, vmax=high, aspect="auto")
    axes.figure.colorbar(image, ax=axes, label=textwrap.fill(safe(grid.title), 40))
    across, down = (safe(f"{way} {grid.quantity}").strip() for way in (grid.across, grid.down))
    axes.set(xlabel=across, ylabel=down)
    places, names = _some_ticks(grid.columns)
    is_long = sum(len(name) + 1 for name in names) > 40
    axes.set_xticks(places, names, rotation=90 if is_long else 0, parse_math=False)
    axes.set_yticks(*_some_ticks(grid.rows), parse_math=False)
    if grid.marked is not None:
        rows, columns = np.nonzero(grid.marked)
        axes.plot(columns, rows, "o", markersize=3, color="white", markeredgecolor="black", mew=0.4)
    elif grid.numbered and max(grid.values.shape) <= MOST_NUMBERED:
        low, high = image.get_clim()
        form = number_form(grid.values)
        for (i, j), value in np.ndenumerate(grid.values):
            if np.isfinite(value):
                ink = "black" if value > low + 0.55 * (high - low) else "white"
                text = f"{value:{form}}"
                axes.text(j, i, text, ha="center", va="center", color=ink, fontsize="x-small")
    _swatches(axes, grid.column_colours, is_across=True)
    _swatches(axes, grid.row_colours, is_across=False)


def _swatches(axes: "Axes", colours: Sequence[Colour], is_across: bool) -> None:
    """Lay a strip of the stimuli's colours along an axis, between it and its numbers."""
    if not colours:
        return
    strip = np.array([colours], np.uint8)
    inset = axes.inset_axes((0, -0.035, 1, 0.025) if is_across else (-0.03, 0, 0.022, 1))
    inset.imshow(
        strip if is_across else strip.swapaxes(0, 1), aspect="auto", interpolation="nearest"
    )
    inset.set_axis_off()
    axes.tick_params("x" if is_across else "y", length=0, pad=9)


def _some_ticks(names: Sequence[object]) -> tuple[range, list[str]]:
    places = range(0, len(names), math.ceil(len(names) / 13))
    return places, told_apart([names[i] for i in places], LONGEST_NAME)


def _draw_ruler(axes: "Axes", ruler: Ruler) -> None:
    x = floats(ruler.places)
    _points(axes, x, np.zeros(len(x)), ruler.colours)
    order = np.argsort(x)[:: math.ceil(len(x) / MOST_MARKED)]
    names = told_apart(ruler.names, LONGEST_NAME)
    # Names that would overlap are spread out, each on a thread to its point.
    least = (np.ptp(x) or 1) * min(0.06, 1 / len(order)) * np.arange(len(order))
    spread = scipy.optimize.isotonic_regression(x[order] - least).x + least
    for i, place in zip(order, spread):
        thread = {"arrowstyle": "-", "color": "0.6", "linewidth": 0.5, "relpos": (0.5, 0)}
        axes.annotate(
            names[i], (x[i], 0), (place, 0.4), rotation=90, ha="center", arrowprops=thread
        )
    axes.set(xlabel=ruler.x_label, ylim=(-0.15, 1), yticks=[])
    axes.spines[["top", "right", "left"]].set_visible(False)


def _points(axes: "Axes", x: object, y: object, colours: Sequence[Colour]) -> None:
    fill = np.array(colours) / 255 if colours else COLOURS[0]
    axes.scatter(floats(x), floats(y), 22, fill, edgecolors="black", linewidths=0.4, zorder=3)


def _draw_series(axes: "Axes", series: Series, group: int) -> object:
    """Draw a series in its group's colour, and return what stands for it in a legend."""
    x = floats(series.x)
    y = floats(series.y)
    colour = COLOURS[group % len(COLOURS)]
    marker = MARKERS[group % len(MARKERS)]
    if series.style == "text":
        _points(axes, x, y, series.colours)
        axes.set_aspect("equal", "datalim")  # distances on a map mean the same each way
        for text, spot in zip(told_apart(series.texts, LONGEST_NAME), zip(x, y)):
            axes.annotate(safe(text), spot, (3, 3), textcoords="offset points")
        return None
    name = safe(series.label)
    if series.style == "dots":
        size = 5 if len(x) <= 15 else 3
        alpha = min(0.7, max(40 / max(len(x), 1), 0.08))  # so that a cloud does not hide its curve
        (line,) = axes.plot(x, y, marker, color=colour, ms=size, alpha=alpha, mew=0, label=name)
    else:
        marks = marker if len(x) <= MOST_MARKED else ""
        style = marks + DASHES[group % len(DASHES)]
        (line,) = axes.plot(x, y, style, color=colour, linewidth=1.3, markersize=3, label=name)
    if series.band is not None:
        low, high = floats(series.band)
        axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
    return line


def _draw_chart(axes: "Axes", chart: Chart) -> None:
    from matplotlib.patches import Patch

    axes.set(xlabel=safe(chart.x_label), ylabel=safe(chart.y_label or chart.title))
    axes.spines[["top", "right"]].set_visible(False)
    entries = []
    for series, group in zip(chart.series, groups_of(chart.series)):
        handle = _draw_series(axes, series, group)
        if series.label:
            entries.append((handle, safe(series.label)))
    if bands := [series.band_is for series in chart.series if series.band is not None]:
        shade = COLOURS[0] if len(bands) == 1 else "0.3"
        entries.append((Patch(color=shade, alpha=0.2, linewidth=0), bands[0]))
    if chart.log:
        axes.set_yscale("log")
        axes.set_ylim(1e-3, 1.5)
        axes.set_yticks([0.001, 0.01, 0.1, 1], ["0.001", "0.01", "0.1", "1"])
    if chart.swatches:
        colours = [chart.swatches(x) for x in np.linspace(*axes.get_xlim(), 200)]
        _swatches(axes, colours, is_across=True)
    if entries:
        handles, names = zip(*entries)
        legend = axes.legend(
            handles,
            ["-"] * len(names),
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            borderaxespad=5.5 if chart.swatches else 4.8,  # under the axis, where it hides no data
            ncols=max(min(52 // (max(map(len, names)) + 3), 3), 1),
            frameon=False,
            fontsize="small",
            columnspacing=1,
        )
        for text, name in zip(legend.get_texts(), names):  # a name may begin with an underscore
            text.set_text(textwrap.fill(name, 50))
