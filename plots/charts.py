"""Draw a chart as lines of text, with plotext."""

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from rich.text import Text

from ..support import Array
from .panels import FRAME, Chart, floats, safe

if TYPE_CHECKING:
    from plotext._plotter.plot import plot_class as Figure

COLOURS = "blue", "red", "green", "magenta", "cyan"  # legible on light and dark, in 16 colours
MARKS = "*+xo#%@&="
FINE = "braille"  # plotext's finest mark. Only one line has it, since two would look alike.
BAND = "."
LEAST_HEIGHT = 6


class Layer(NamedTuple):
    """Points that are drawn with one mark."""

    x: Array
    y: Array
    style: str
    mark: str
    colour: str
    label: str = ""
    texts: Sequence[str] = ()


def draw_chart(chart: Chart, width: int, height: int, ascii: bool) -> list[Text]:
    """Return the legend, and then the plot."""
    import plotext  # it is slow to import, and a report in words needs none of it

    layers = _layers(chart, ascii)
    legend = _legend(layers, width, ascii)
    if not any(len(layer.x) for layer in layers):
        return [Text("nothing to show yet", "dim")]
    if height - len(legend) < LEAST_HEIGHT:
        return [Text("too small to draw", "dim")]

    plotext.terminal.limit(False, False)
    figure = plotext.figure
    figure.clear()
    figure.theme("colorless").plot_size(width, height - len(legend))
    figure.label(safe(chart.x_label, ascii))
    has_texts = chart.series[0].style == "text"
    xs = np.concatenate([layer.x for layer in layers])
    ys = np.concatenate([layer.y for layer in layers])
    _set_axis(figure, "x", _limits(xs, has_texts), width // 9, log=False)
    _set_axis(figure, "y", _limits(ys, has_texts), height // 3, log=chart.log)

    # Bands lie at the back, then lines, and dots in front.
    for layer in sorted(layers, key=lambda layer: (layer.mark != BAND, layer.style != "line")):
        most = 2 * width if layer.style == "line" else 1000
        stride = len(layer.x) // most + 1
        x = layer.x[::stride].tolist()
        y = layer.y[::stride].tolist()
        if layer.style == "text":
            for across, up, text in zip(x, y, layer.texts[::stride]):
                name = safe(text, ascii)[:10] or "?"
                figure.draw(figure.text(across, up, name, alignment="center"))
        elif x:
            marker = plotext.marker(layer.mark, plotext.pixel(layer.colour))
            figure.draw(figure.signal(x, y, marker=marker).lines(layer.style == "line"))

    drawn = figure.build().string().rstrip("\n")
    if ascii:
        drawn = drawn.translate(FRAME)
    return [*legend, *Text.from_ansi(drawn).split("\n")]


def _layers(chart: Chart, ascii: bool) -> list[Layer]:
    """Return a layer for each series, and one for each edge of its band."""
    layers: list[Layer] = []
    marks = itertools.cycle(MARKS)
    is_fine_free = not ascii
    for series, colour in zip(chart.series, itertools.cycle(COLOURS)):
        if series.style == "line" and is_fine_free:
            mark = FINE
            is_fine_free = False
        elif series.style == "dots" and not layers:
            mark = "o"
        else:
            mark = next(marks)
        x = floats(series.x)
        if series.band is not None:
            layers += [Layer(x, edge, "dots", BAND, colour) for edge in floats(series.band)]
        y = floats(series.y)
        layers.append(Layer(x, y, series.style, mark, colour, series.label, series.texts))
    return [_visible(layer, chart.log) for layer in layers]


def _visible(layer: Layer, log: bool) -> Layer:
    """Put a layer on the axis's scale, and drop the points that cannot be shown."""
    y = layer.y
    if log:
        y = np.log10(np.where(y >= 1e-3, y, np.nan))
    shown = np.isfinite(y)
    texts = list(itertools.compress(layer.texts, shown))
    return layer._replace(x=layer.x[shown], y=y[shown], texts=texts)


def _legend(layers: Sequence[Layer], width: int, ascii: bool) -> list[Text]:
    """Return up to three lines of marks and their labels."""
    lines: list[Text] = []
    for layer in layers:
        if not layer.label:
            continue
        mark = "⠒" if layer.mark == FINE else layer.mark
        entry = Text(f"{mark} {safe(layer.label, ascii)}  ", layer.colour)
        if not lines or lines[-1].cell_len + entry.cell_len - 2 > width:
            lines.append(Text())
        lines[-1].append(entry)
    return lines[:3]


def _limits(values: Array, has_texts: bool) -> tuple[float, float]:
    """Return the ends of an axis. Texts need room at its ends, and so does a single value."""
    spread = np.ptp(values)
    share = 0.08 if has_texts or spread == 0 else 0.01
    margin = share * (spread or abs(values[0]) or 1)
    return values.min() - margin, values.max() + margin


def _set_axis(
    figure: "Figure", axis: str, limits: tuple[float, float], most_ticks: int, log: bool
) -> None:
    ticks = _ticks(*limits, most_ticks)
    names = [f"{10**tick:.2g}" if log else _short(tick) for tick in ticks]
    figure.ruler(axis).lim(*limits).ticks(ticks, names)


def _short(number: float) -> str:
    return f"{number / 1000:g}k" if abs(number) >= 1000 else f"{number:g}"


def _ticks(low: float, high: float, most: int) -> list[float]:
    """Return round numbers from low to high.

    >>> _ticks(-0.1, 1.04, 3)
    [0.0, 0.5, 1.0]
    """
    rough = (high - low) / max(most, 2)
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * k for k in (1, 2, 5, 10) if unit * k >= rough)
    first = math.ceil(low / step)
    last = math.floor(high / step)
    return [round(k * step, 12) for k in range(first, last + 1)]
