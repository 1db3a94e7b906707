"""Lay panels out as lines of text."""

import itertools
import textwrap
from collections.abc import Sequence

from rich.text import Text

from .charts import draw_chart
from .grids import GridDrawing
from .panels import Grid, Panel, Words, safe

ROOM_FOR_TWO = 78


def wrap(lines: Sequence[str], width: int, ascii: bool = False) -> list[Text]:
    """Break lines to fit a width, and keep the blank ones."""
    wrapped = []
    for line in lines:
        parts = textwrap.wrap(safe(line, ascii), max(width, 10)) or [""]
        wrapped += [Text(part) for part in parts]
    return wrapped


def draw(panel: Panel, width: int, height: int, ascii: bool = False) -> list[Text]:
    """Return a panel's lines. A chart fills the height; the others take what they need."""
    title = [Text(safe(panel.title, ascii), "bold")] if panel.title else []
    if isinstance(panel, Words):
        return title + wrap(panel.lines, width, ascii)
    if isinstance(panel, Grid):
        return title + GridDrawing(panel, width, ascii).lines(height - 1)
    return title + draw_chart(panel, width, height - 1, ascii)


def arrange(panels: Sequence[Panel], width: int, height: int, ascii: bool = False) -> list[Text]:
    """Set panels two abreast where they fit, in rows of about `height` lines."""
    lines = []
    waiting = list(panels)
    while waiting:
        pictures = [panel for panel in waiting[:2] if not isinstance(panel, Words)]
        if width >= ROOM_FOR_TWO and len(pictures) == 2:
            widths = [width // 2 - 1, width - width // 2]
        else:
            widths = [width]
        columns = [draw(waiting.pop(0), each, height, ascii) for each in widths]
        lines += _abreast(columns, widths)
        if waiting:
            lines.append(Text())
    return lines


def _abreast(columns: Sequence[list[Text]], widths: Sequence[int]) -> list[Text]:
    lines = []
    for row in itertools.zip_longest(*columns, fillvalue=Text()):
        parts = [part.copy() for part in row]
        for part, width in zip(parts, widths):
            part.truncate(width, overflow="crop", pad=True)
        line = Text(" ").join(parts)
        line.rstrip()
        lines.append(line)
    return lines
