"""Draw a matrix as lines of text: its numbers if they fit, and otherwise shades."""

import math
import re
from collections.abc import Sequence

import numpy as np
from rich.text import Text

from ..support import Array
from .panels import Grid, label, safe

SHADES = ".:-=+*#%@"
MOST_NUMBERED_ROWS = 200
NARROWEST = 4  # a column of numbers, with the space before it


class GridDrawing:
    """A grid, with its labels and its scale."""

    def __init__(self, grid: Grid, width: int, ascii: bool) -> None:
        self.grid = grid
        self.rows = [safe(label(row), ascii)[: width // 3] for row in grid.rows]
        self.columns = [safe(label(column), ascii) for column in grid.columns]
        self.margin = max(map(len, self.rows))
        self.room = width - self.margin
        self.known = grid.values[np.isfinite(grid.values)]
        self.low, self.high = grid.limits or _range_of(self.known)
        self.level = (grid.values - self.low) / (self.high - self.low or 1)
        self.marked = np.zeros(grid.values.shape, bool) if grid.marked is None else grid.marked

    def lines(self, height: int) -> list[Text]:
        """Return full numbers, brief numbers or shades: the first that fits."""
        may_fit = (
            len(self.rows) <= MOST_NUMBERED_ROWS and NARROWEST * len(self.columns) <= self.room
        )
        if may_fit and self.grid.limits is None:
            for brief in False, True:
                cells = self.cells(brief)
                size = max(NARROWEST, *(len(cell) + 1 for row in cells for cell in row))
                if size * len(self.columns) <= self.room:
                    return self.numbers(cells, size)
        return self.shades(height)

    def cells(self, brief: bool) -> list[list[str]]:
        """Write each number, with an o before a marked one. Briefly, 0.25 is .25."""
        digits = self.digits()
        cells = []
        for values, marks in zip(self.grid.values, self.marked):
            row = ["-" if np.isnan(value) else f"{value:.{digits}f}" for value in values]
            if brief:
                row = [re.sub(r"^0(?=\.)|(?<=^1\.0)0", "", cell) for cell in row]
            cells.append([f"o{cell}" if mark else cell for cell, mark in zip(row, marks)])
        return cells

    def digits(self) -> int:
        """Return how many decimals to show."""
        largest = max(abs(self.low), abs(self.high))
        if largest >= 20 or not (self.known % 1).any():
            return 0
        return 1 if largest >= 2 else 2

    def numbers(self, cells: Sequence[Sequence[str]], size: int) -> list[Text]:
        """Set cells in columns of at least `size`, and wider for long labels if there is room."""
        wanted = max(map(len, self.columns)) + 1
        size = max(size, min(wanted, self.room // len(self.columns)))
        header = " " * self.margin
        for name in self.columns:
            fitting = name if len(name) < size else name[: size - 2] + "~"
            header += fitting.rjust(size)
        lines = [Text(header, "dim")]
        for name, row, levels in zip(self.rows, cells, self.level):
            line = Text()
            line.append(name.rjust(self.margin), "dim")
            for cell, level in zip(row, levels):
                line.append(cell.rjust(size), _emphasis(level))
            lines.append(line)
        return lines

    def shades(self, height: int) -> list[Text]:
        """Shade the cells, averaged in blocks that are as small as will fit."""
        room = max(self.room - 1, 1)
        down = math.ceil(len(self.rows) / max(height - 2, 1))
        across = math.ceil(len(self.columns) / room)
        blocks = math.ceil(len(self.columns) / across)
        repeat = 2 if 2 * blocks <= room else 1  # a character is twice as tall as it is wide
        indent = " " * (self.margin + 1)
        first = self.columns[0]
        last = f" {self.columns[-1]}".rjust(blocks * repeat - len(first))
        lines = [Text(indent + first + last, "dim")]
        for i in range(0, len(self.rows), down):
            line = Text(self.rows[i].rjust(self.margin) + " ")
            for j in range(0, len(self.columns), across):
                block = np.s_[i : i + down, j : j + across]
                if self.marked[block].any():
                    line.append("o" * repeat, "bold red")
                else:
                    line.append(_shade(self.level[block]) * repeat)
            lines.append(line)
        lines.append(Text(f"{indent}{self.low:.3g} {SHADES} {self.high:.3g}", "dim"))
        return lines


def _range_of(known: Array) -> tuple[float, float]:
    return (known.min(), known.max()) if len(known) else (0, 1)


def _emphasis(level: float) -> str:
    if level > 0.75:
        return "bold"
    return "" if level > 0.25 else "dim"


def _shade(levels: Array) -> str:
    known = levels[np.isfinite(levels)]
    if not len(known):
        return " "
    level = float(np.clip(known.mean(), 0, 1))
    return SHADES[round(level * (len(SHADES) - 1))]
