"""Draw panels as lines of text."""

import itertools
import math
import re
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from rich.text import Text

from ..support import Array
from .panels import FRAME, Chart, Grid, Panel, Words, floats, label, safe

COLOURS = "blue", "red", "green", "magenta", "cyan"  # legible on light and dark, in 16 colours
MARKS, SHADES = "*+xo#%@&=", ".:-=+*#%@"


def _ticks(low: float, high: float, most: int) -> list[float]:
    """Return round numbers from low to high.

    >>> _ticks(-0.1, 1.04, 3)
    [0.0, 0.5, 1.0]
    """
    rough = (high - low) / max(most, 2)
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * k for k in (1, 2, 5, 10) if unit * k >= rough)
    return [round(k * step, 12) for k in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _draw_chart(chart: Chart, width: int, height: int, ascii: bool) -> list[Text]:
    import plotext

    def scaled(y: Any) -> Array:
        return np.log10(np.where(floats(y) >= 1e-3, floats(y), np.nan)) if chart.log else floats(y)

    layers, legend, marks = list[tuple[Any, ...]](), [Text()], itertools.cycle(MARKS)
    for series, colour in zip(chart.series, itertools.cycle(COLOURS)):
        fine = (
            series.style == "line"
            and not ascii
            and not any(m == "braille" for *_, m, _, _ in layers)
        )
        mark = "braille" if fine else "o" if series.style == "dots" and not layers else next(marks)
        x = floats(series.x)
        layers += [
            (x, scaled(edge), "dots", ".", colour, ())
            for edge in ([] if series.band is None else floats(series.band))
        ]
        layers.append((x, scaled(series.y), series.style, mark, colour, series.texts))
        if series.label:
            entry = Text(f"{'⠒' if fine else mark} {safe(series.label, ascii)}  ", colour)
            legend += [Text()] * (legend[-1].cell_len + entry.cell_len - 2 > width)
            legend[-1].append(entry)
    legend = [line for line in legend[:3] if line]
    xs, ys = (
        np.concatenate([[], *(layer[i][np.isfinite(layer[1])] for layer in layers)]) for i in (0, 1)
    )
    if not len(xs) or height - len(legend) < 6:
        return [Text("too small to draw" if len(xs) else "nothing to show yet", "dim")]
    plotext.terminal.limit(False, False)
    figure = plotext.figure
    figure.clear()
    figure.theme("colorless").plot_size(width, height - len(legend))
    figure.label(safe(chart.x_label, ascii))
    for axis, values, most in ("x", xs, width // 9), ("y", ys, height // 3):
        spread = np.ptp(values) or abs(values[0]) or 1
        margin = spread * (0.08 if chart.series[0].style == "text" or not np.ptp(values) else 0.01)
        ticks = _ticks(values.min() - margin, values.max() + margin, most)
        names = [f"{t / 1000:g}k" if abs(t) >= 1000 else f"{t:g}" for t in ticks]
        if chart.log and axis == "y":
            names = [f"{10**t:.2g}" for t in ticks]
        figure.ruler(axis).lim(values.min() - margin, values.max() + margin).ticks(ticks, names)
    for x, y, style, mark, colour, texts in sorted(
        layers, key=lambda layer: (layer[3] != ".", layer[2] != "line")
    ):
        at = np.flatnonzero(np.isfinite(y))
        at = at[:: len(at) // (1000 if style != "line" else 2 * width) + 1]
        if style == "text":
            for i in at:
                figure.draw(
                    figure.text(x[i], y[i], safe(texts[i], ascii)[:10] or "?", alignment="center")
                )
        elif len(at):
            marker = plotext.marker(mark, plotext.pixel(colour))
            figure.draw(
                figure.signal(x[at].tolist(), y[at].tolist(), marker=marker).lines(style == "line")
            )
    drawn = figure.build().string().rstrip("\n")
    return [*legend, *Text.from_ansi(drawn.translate(FRAME) if ascii else drawn).split("\n")]


def _draw_grid(grid: Grid, width: int, height: int, ascii: bool) -> list[Text]:
    """Print the numbers if they fit, and otherwise shade the cells, averaging them in blocks."""
    values, rows = grid.values, [safe(label(row), ascii)[: width // 3] for row in grid.rows]
    columns, margin = [safe(label(c), ascii) for c in grid.columns], max(map(len, rows))
    known = values[np.isfinite(values)]
    low, high = grid.limits or ((known.min(), known.max()) if len(known) else (0, 1))
    level = (values - low) / (high - low or 1)
    top = max(abs(low), abs(high))
    digits = 0 if top >= 20 or not (known % 1).any() else 1 if top >= 2 else 2
    for brief in (False, True) if grid.limits is None else ():
        cells = [
            ["-" if np.isnan(v) else f"{v:.{digits}f}" for v in row] for row in values[:200, :60]
        ]
        cells = [
            [re.sub(r"^0(?=\.)|(?<=^1\.0)0", "", c) if brief else c for c in row] for row in cells
        ]
        for i, j in np.argwhere(grid.marked[:200, :60]) if grid.marked is not None else ():
            cells[i][j] = "o" + cells[i][j]
        size = max(3, *(len(cell) for row in cells for cell in row)) + 1
        if margin + size * len(columns) <= width and len(rows) <= 200:
            size = max(size, min(max(map(len, columns)) + 1, (width - margin) // len(columns)))
            names = (c if len(c) < size else c[: size - 2] + "~" for c in columns)
            lines = [Text(" " * margin + "".join(name.rjust(size) for name in names), "dim")]
            for name, row, levels in zip(rows, cells, level):
                styles = ["bold" if x > 0.75 else "" if x > 0.25 else "dim" for x in levels]
                lines.append(
                    Text.assemble(
                        (name.rjust(margin), "dim"),
                        *((c.rjust(size), s) for c, s in zip(row, styles)),
                    )
                )
            return lines
    down = math.ceil(len(rows) / max(height - 2, 1))
    across = math.ceil(len(columns) / max(width - margin - 1, 1))
    count = math.ceil(len(columns) / across)
    repeat = min(max((width - margin - 1) // count, 1), 2)
    ends = columns[0] + f" {columns[-1]}".rjust(count * repeat - len(columns[0]))
    lines = [Text(f"{'':{margin}} {ends}", "dim")]
    for i in range(0, len(rows), down):
        line = Text(f"{rows[i]:>{margin}} ")
        for j in range(0, len(columns), across):
            block = np.s_[i : i + down, j : j + across]
            x = level[block][np.isfinite(level[block])]
            shade = SHADES[round(np.clip(x.mean(), 0, 1) * (len(SHADES) - 1))] if len(x) else " "
            marked = grid.marked is not None and grid.marked[block].any()
            line.append(("o" if marked else shade) * repeat, "bold red" if marked else "")
        lines.append(line)
    return [*lines, Text(f"{'':{margin}} {low:.3g} {SHADES} {high:.3g}", "dim")]


def wrap(lines: Sequence[str], width: int, ascii: bool = False) -> list[Text]:
    return [
        Text(part)
        for line in lines
        for part in textwrap.wrap(safe(line, ascii), max(width, 10)) or [""]
    ]


def draw(panel: Panel, width: int, height: int, ascii: bool = False) -> list[Text]:
    """Return a panel's lines. A chart fills the height; the others take what they need."""
    title = [Text(safe(panel.title, ascii), "bold")] * bool(panel.title)
    if isinstance(panel, Words):
        return title + wrap(panel.lines, width, ascii)
    if isinstance(panel, Grid):
        return title + _draw_grid(panel, width, height - 1, ascii)
    return title + _draw_chart(panel, width, height - 1, ascii)


def arrange(panels: Sequence[Panel], width: int, height: int, ascii: bool = False) -> list[Text]:
    """Set panels two abreast where they fit, in rows of about `height` lines."""
    lines, todo = list[Text](), list(panels)
    while todo:
        abreast = width >= 78 and len(todo) > 1 and not any(isinstance(p, Words) for p in todo[:2])
        row, todo = todo[: 1 + abreast], todo[1 + abreast :]
        widths = [width // 2 - 1, width - width // 2] if abreast else [width]
        for parts in itertools.zip_longest(
            *(draw(p, w, height, ascii) for p, w in zip(row, widths)), fillvalue=Text()
        ):
            parts = tuple(part.copy() for part in parts)
            for part, size in zip(parts, widths):
                part.truncate(size, overflow="crop", pad=True)
            lines.append(Text(" ").join(parts))
            lines[-1].rstrip()
        lines += [Text()] * bool(todo)
    return lines
