"""Draw a chart as lines of text.

Bands are shaded at the back, lines lie over them, and dots are in front. Where lines meet they take
turns, column by column, so that none is hidden. Each has its own mark as well as its own colour.
"""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len
from rich.text import Text

from ..support import Array
from .axes import Axis, draw_across, draw_swatches, short
from .canvas import Canvas, swatch
from .panels import Chart, Ruler, Series, floats, groups_of, safe, shortened, told_apart

COLOURS = "bright_blue", "red", "cyan", "magenta", "green"  # legible on light and dark
MARKS = {False: "●▲■◆x+o#%@", True: "*+x#%@&=v^"}  # by whether the text must be ASCII
DOT = {False: "•", True: "o"}
SHADE = {False: "░", True: ":"}
BRAILLE = np.array([[1, 8], [2, 16], [4, 32], [64, 128]])  # each dot's bit, by row and column
LEAST_HEIGHT = 3
LONGEST_NAME = 12


class Layer(NamedTuple):
    """A series as it is drawn."""

    series: Series
    x: Array
    y: Array
    band: Array | None
    mark: str
    colour: str


def _layers(chart: Chart, ascii: bool) -> list[Layer]:
    def scaled(y: Array) -> Array:
        return np.log10(np.where(y >= 1e-3, y, np.nan)) if chart.log else y

    groups = groups_of(chart.series)
    styles = [series.style for series in chart.series]
    layers = []
    for series, group in zip(chart.series, groups):
        mark = MARKS[ascii][group % len(MARKS[ascii])]
        if styles.count(series.style) == 1 and series.style != "line":
            mark = DOT[ascii]
        elif styles.count(series.style) == 1 and not ascii:
            mark = ""  # one line needs no mark
        x = floats(series.x)
        y = scaled(floats(series.y))
        shown = np.isfinite(x + y)
        band = None
        if series.band is not None:
            edges = floats(series.band)
            band = scaled(edges.clip(min=1e-3) if chart.log else edges)[:, shown]
        kept = series._replace(
            texts=told_apart(list(itertools.compress(series.texts, shown)), LONGEST_NAME, ascii),
            colours=list(itertools.compress(series.colours, shown)),
        )
        layers.append(Layer(kept, x[shown], y[shown], band, mark, COLOURS[group % len(COLOURS)]))
    return layers


def _legend(layers: Sequence[Layer], width: int, ascii: bool) -> list[Text]:
    """Return the marks and their labels, and what a shade means."""
    entries = []
    for layer in layers:
        sample = layer.mark
        if layer.series.style == "line":
            sample = layer.mark * 2 if ascii else f"⠒{layer.mark or '⠒'}"
        if layer.series.label:
            name = shortened(safe(layer.series.label, ascii), width - 3, ascii)
            entries.append(Text.assemble((sample, layer.colour), " ", name))
    banded = [layer for layer in layers if layer.band is not None]
    if banded:
        colour = banded[0].colour if len(banded) == 1 else "dim"
        edges = np.concatenate([np.ravel(layer.band) for layer in banded if layer.band is not None])
        shown = _heights(layers)
        is_cut = ((edges < shown.min()) | (edges > shown.max())).any()
        meaning = banded[0].series.band_is + (", cut off" if is_cut else "")
        entries.append(Text.assemble((SHADE[ascii] * 2, colour), " ", meaning))
    lines: list[Text] = []
    for entry in entries:
        if lines and lines[-1].cell_len + 2 + entry.cell_len <= width:
            lines[-1].append("  ").append(entry)
        else:
            lines.append(entry)
    return lines


def draw_chart(chart: Chart, width: int, height: int, ascii: bool) -> list[Text]:
    """Return the legend and the plot, which together fill the height."""
    layers = _layers(chart, ascii)
    if not any(len(layer.x) for layer in layers):
        return [Text("nothing to show yet", "dim")]
    legend = _legend(layers, width, ascii)
    has_swatches = chart.swatches is not None
    rows = max(height - len(legend) - 3 - has_swatches, LEAST_HEIGHT)
    margin = 0.06 if any(layer.series.style == "text" for layer in layers) else 0
    up = Axis.around(_heights(layers), rows, margin)
    ticks = up.ticks(rows // 2)
    if chart.log and sum(tick % 1 == 0 for tick in ticks) > 1:
        ticks = [tick for tick in ticks if tick % 1 == 0]
    names = [f"{10**tick:.2g}" if chart.log else short(tick) for tick in ticks]
    left = max(map(len, names), default=0) + 1
    across = Axis.around(np.concatenate([x.x for x in layers]), max(width - left, 4), margin)

    canvas = Canvas(width, rows + 3 + has_swatches)
    plot = _Plot(canvas, left, across, up, ascii)
    plot.shade(layers)
    plot.draw_lines([layer for layer in layers if layer.series.style == "line" and len(layer.x)])
    plot.draw_dots([layer for layer in layers if layer.series.style != "line"])
    for row in range(rows):
        canvas.put(row, left - 1, "│", "dim")
    for tick, name in zip(ticks, names):
        canvas.write(int(plot.row(tick)), 0, f"{name:>{left - 1}}┤", "dim")
    canvas.put(rows, left - 1, "└", "dim")
    draw_across(canvas, rows, left, across)
    if chart.swatches:
        draw_swatches(canvas, rows + 2, left, across, chart.swatches)
    name = shortened(safe(chart.x_label, ascii), width, ascii)
    start = min(left + (across.cells - cell_len(name)) // 2, width - cell_len(name))
    canvas.write(rows + 2 + has_swatches, start, name)
    return legend + canvas.lines()


def _heights(layers: Sequence[Layer]) -> Array:
    """Return what the vertical axis must hold. A very wide band may not crush its curve."""
    y = np.concatenate([layer.y for layer in layers])
    edges = np.concatenate([[], *(x.band.ravel() for x in layers if x.band is not None)])
    slack = 0.25 * np.ptp(y) or np.inf
    return np.append(y, edges[np.isfinite(edges)].clip(y.min() - slack, y.max() + slack))


class _Plot(NamedTuple):
    """The part of a canvas inside the axes."""

    canvas: Canvas
    left: int
    across: Axis
    up: Axis
    ascii: bool

    def row(self, y: Array | float) -> Array:
        return self.up.cells - 1 - self.up.cell(y)

    def take_turns(self, claims: Sequence[dict[tuple[int, int], tuple[str, str]]]) -> None:
        """Draw the cells that each layer claims. Those that several claim go to each in turn."""
        for row, column in {cell for each in claims for cell in each}:
            rivals = [each[row, column] for each in claims if (row, column) in each]
            self.canvas.put(row, self.left + column, *rivals[column % len(rivals)])

    def shade(self, layers: Sequence[Layer]) -> None:
        """Shade the cells whose middles lie within a band."""
        columns = np.linspace(self.across.low, self.across.high, self.across.cells)
        heights = np.linspace(self.up.high, self.up.low, self.up.cells)[:, None]
        claims = []
        for layer in layers:
            if layer.band is None or not len(layer.x):
                continue
            order = np.argsort(layer.x)
            low, high = (np.interp(columns, layer.x[order], edge[order]) for edge in layer.band)
            first, last = self.across.cell(layer.x[order[[0, -1]]])
            is_inside = (low <= heights) & (heights <= high)
            cells = [(i, j) for i, j in np.argwhere(is_inside).tolist() if first <= j <= last]
            claims.append(dict.fromkeys(cells, (SHADE[self.ascii], f"dim {layer.colour}")))
        self.take_turns(claims)

    def trace(self, layer: Layer) -> dict[tuple[int, int], int]:
        """Return the cells that a line passes through, each with its braille dots."""
        x = 2 * self.across.place(layer.x)
        y = 4 * (self.up.cells - self.up.place(layer.y))
        travelled = np.append(0, np.maximum(abs(np.diff(x)), abs(np.diff(y))).cumsum())
        steps = np.linspace(0, travelled[-1], int(travelled[-1]) + 2)
        dots = np.unique([np.interp(steps, travelled, z).astype(int) for z in (y, x)], axis=1)
        cells: dict[tuple[int, int], int] = {}
        for down, along in dots.T.tolist():
            cell = down // 4, along // 2
            cells[cell] = cells.get(cell, 0) | int(BRAILLE[down % 4, along % 2])
        return cells

    def draw_lines(self, layers: Sequence[Layer]) -> None:
        """Draw lines in braille, with each one's mark now and then; or in ASCII, in marks alone."""
        traces = [self.trace(layer) for layer in layers]
        claims = []
        for layer, cells in zip(layers, traces):
            claim = {}
            for cell in cells:
                dots = functools.reduce(operator.or_, (each.get(cell, 0) for each in traces))
                claim[cell] = layer.mark if self.ascii else chr(0x2800 + dots), layer.colour
            claims.append(claim)
        self.take_turns(claims)
        pitch = max(2 * len(layers), 6)
        for number, (layer, cells) in enumerate(zip(layers, traces)):
            marked = {j: i for i, j in cells if j % pitch == number * pitch // len(layers)}
            for column, row in marked.items() if layer.mark and not self.ascii else ():
                self.canvas.put(row, self.left + column, layer.mark, layer.colour)

    def draw_dots(self, layers: Sequence[Layer]) -> None:
        """Draw the points, and then the name of each that has one, wherever there is room."""
        claims = []
        for layer in layers:
            cells = zip(self.row(layer.y).tolist(), self.across.cell(layer.x).tolist())
            claims.append(dict.fromkeys(cells, (layer.mark, layer.colour)))
        self.take_turns(claims)
        for layer in layers:
            for i, text in enumerate(layer.series.texts):
                row = int(self.row(layer.y[i]))
                column = self.left + int(self.across.cell(layer.x[i]))
                if layer.series.colours:
                    style = f"black {swatch(layer.series.colours[i])}"
                    self.canvas.put(row, column, layer.mark, style)
                self.name(row, column, text)

    def name(self, row: int, column: int, text: str) -> None:
        size = cell_len(text)
        centred = column - size // 2
        beside = [(row, column + 2), (row, column - 1 - size)]
        for down, start in [*beside, (row - 1, centred), (row + 1, centred)]:
            if (
                start > self.left
                and down < self.up.cells
                and self.canvas.is_free(down, start, size)
            ):
                self.canvas.write(down, start, text)
                return


def draw_ruler(ruler: Ruler, width: int, ascii: bool) -> list[Text]:
    """Return named points on one line. Each name stands over its point, as low as it can."""
    places = floats(ruler.places)
    axis = Axis.around(places, width, margin=0.03)
    columns = axis.cell(places).tolist()
    lanes = min(len(places), 12)
    canvas = Canvas(width, lanes + 4)
    names = told_apart(ruler.names, LONGEST_NAME, ascii)
    stems = []
    for i in np.argsort(places):
        name = names[i]
        size = cell_len(name)
        start = min(max(columns[i] - size // 2, 0), width - size)
        row = next((x for x in range(lanes)[::-1] if canvas.is_free(x, start, size)), None)
        if row is not None:
            canvas.write(row, start, name)
            stems += [(below, columns[i]) for below in range(row + 1, lanes)]
        style = f"black {swatch(ruler.colours[i])}" if ruler.colours else COLOURS[0]
        canvas.put(lanes, columns[i], DOT[ascii], style)
    for row, column in stems:
        if canvas.cells[row][column][0] == " ":
            canvas.put(row, column, "│", "dim")
    draw_across(canvas, lanes + 1, 0, axis)
    canvas.write(lanes + 3, (width - len(ruler.x_label)) // 2, ruler.x_label)
    return list(itertools.dropwhile(lambda line: not line, canvas.lines()))
