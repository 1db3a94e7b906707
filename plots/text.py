"""Lay panels out as lines of text."""

import itertools
from collections.abc import Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from .charts import draw_chart, draw_ruler
from .grids import GridDrawing
from .panels import FRAME, Chart, Grid, Panel, Ruler, Words, safe

ROOM_FOR_TWO = 78
GAP = 2


def wrap(lines: Sequence[str], width: int, ascii: bool = False) -> list[Text]:
    """Break lines between words to fit a width. After a term and two spaces, the rest hangs."""
    console = Console(width=max(width, 10))
    wrapped = []
    for line in lines:
        line = safe(line, ascii)
        term, gap, rest = line.partition("  ")
        hang = cell_len(line) - cell_len(rest.lstrip())
        if not (term and gap) or hang > width // 3 or cell_len(line) <= width:
            hang, rest = 0, line
        parts = Text(rest.lstrip() if hang else rest).wrap(console, console.width - hang)
        for number, part in enumerate(parts):
            start = term + " " * (hang - cell_len(term)) if hang and not number else " " * hang
            wrapped.append(Text(start + part.plain.rstrip()))
    return wrapped


def draw(panel: Panel, width: int, height: int, ascii: bool = False) -> list[Text]:
    """Return a panel's lines. A chart or a grid fills the height; words take what they need."""
    heading = panel.heading() if isinstance(panel, Grid) else panel.title
    title = [Text(line.plain, "bold") for line in wrap([heading], width, ascii) if heading]
    height -= len(title)
    if isinstance(panel, Words):
        return title + wrap(panel.lines, width, ascii)
    if isinstance(panel, Grid):
        lines = GridDrawing(panel, width, ascii).lines(height)
    elif isinstance(panel, Ruler):
        lines = draw_ruler(panel, width, ascii)
    else:
        lines = draw_chart(panel, width, height, ascii)
    for line in lines if ascii else ():
        line.plain = line.plain.translate(FRAME)
    return title + lines


def _fits_in_half(panel: Panel, width: int) -> bool:
    """Say whether a panel loses nothing but size beside another."""
    half = (width - GAP) // 2
    if not isinstance(panel, Grid):
        return isinstance(panel, Chart) and width >= ROOM_FOR_TWO
    numbered = [GridDrawing(panel, each, False).fitting_cells() for each in (half, width)]
    return width >= ROOM_FOR_TWO and (numbered[0] is not None or numbered[1] is None)


def in_rows(panels: Sequence[Panel], width: int) -> list[Sequence[Panel]]:
    """Set panels two abreast where they fit."""
    rows = []
    while panels:
        count = 2 if all(_fits_in_half(panel, width) for panel in panels[:2]) else 1
        rows.append(panels[:count])
        panels = panels[count:]
    return rows


def arrange(panels: Sequence[Panel], width: int, height: int, ascii: bool = False) -> list[Text]:
    """Return the lines of rows of panels, each about `height` lines tall."""
    lines: list[Text] = []
    for row in in_rows(panels, width):
        each = (width - GAP * (len(row) - 1)) // len(row)
        if lines:
            lines.append(Text())
        lines += abreast([draw(panel, each, height, ascii) for panel in row], each)
    return lines


def abreast(columns: Sequence[list[Text]], width: int) -> list[Text]:
    """Join columns of lines, each of one width."""
    lines = []
    for row in itertools.zip_longest(*columns, fillvalue=Text()):
        parts = [part.copy() for part in row]
        while len(parts) > 1 and not parts[-1]:
            parts.pop()
        for number, part in enumerate(parts, 1):
            part.truncate(width, overflow="crop", pad=number < len(parts))
        lines.append(Text(" " * GAP).join(parts))
    return lines
