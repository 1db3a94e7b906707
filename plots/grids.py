"""Draw a matrix as a heat map: with its numbers if they fit, and otherwise in shades."""

import math
import re
from collections.abc import Sequence

import numpy as np
from rich.cells import cell_len
from rich.text import Text

from ..support import Array
from .canvas import Canvas, swatch
from .panels import Grid, number_form, shortened, told_apart

SHADES = {False: "·░▒▓█", True: ".:-=+*#%@"}  # by whether the text must be ASCII
# From dark to light, as in viridis, so that the order holds for the colour-blind too.
RAMP = np.array([[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]])
LEVELS = 9
MOST_NUMBERED_ROWS = 200
NARROWEST = 4  # a column of numbers, with the space before it
WIDEST = 8
TALLEST = 3
LONGEST_NAME = 16


def _heat(level: float) -> tuple[int, int, int]:
    place = round(min(max(level, 0), 1) * (LEVELS - 1)) / (LEVELS - 1) * (len(RAMP) - 1)
    red, green, blue = (int(np.interp(place, range(len(RAMP)), part)) for part in RAMP.T)
    return red, green, blue


def _style(level: float) -> str:
    """Return a cell's colours. The high ones are bold too, which shows without colour."""
    if np.isnan(level):
        return "dim"
    ink = "#000000" if level > 0.55 else "#ffffff"
    return f"{'bold ' if level > 0.75 else ''}{ink} {swatch(_heat(level))}"


class GridDrawing:
    """A grid, with its labels and its scale."""

    def __init__(self, grid: Grid, width: int, ascii: bool) -> None:
        self.grid = grid
        self.width = width
        self.ascii = ascii
        self.rows = told_apart(grid.rows, width // 3, ascii)
        self.columns = told_apart(grid.columns, LONGEST_NAME, ascii)
        self.names_width = max(map(cell_len, self.rows))
        self.margin = self.names_width + (3 if grid.row_colours else 0)
        self.room = width - self.margin
        self.known = grid.values[np.isfinite(grid.values)]
        self.low, self.high = grid.limits or _range_of(self.known)
        self.level = (grid.values - self.low) / (self.high - self.low or 1)
        self.marked = np.zeros(grid.values.shape, bool) if grid.marked is None else grid.marked

    def fitting_cells(self) -> tuple[list[list[str]], int] | None:
        """Return full numbers or brief ones, and the width of a column, if either fit."""
        is_small = len(self.rows) <= MOST_NUMBERED_ROWS
        if not (is_small and self.grid.numbered and NARROWEST * len(self.columns) <= self.room):
            return None
        for brief in False, True:
            cells = self.cells(brief)
            size = max(NARROWEST, *(len(cell) + 1 for row in cells for cell in row))
            if size * len(self.columns) <= self.room:
                return cells, size
        return None

    def lines(self, height: int) -> list[Text]:
        """Return the numbers, or else the shades."""
        fitting = self.fitting_cells()
        return self.numbers(*fitting, height) if fitting else self.shades(height)

    def cells(self, brief: bool) -> list[list[str]]:
        """Write each number, with an o before a marked one. Briefly, 0.25 is .25."""
        form = "z" + number_form(self.grid.values)
        cells = []
        for values, marks in zip(self.grid.values, self.marked):
            row = ["-" if np.isnan(value) else f"{value:{form}}" for value in values]
            if brief:
                row = [re.sub(r"^0(?=\.)|(?<=^1\.0)0$", "", cell) for cell in row]
            cells.append([f"o{cell}" if mark else cell for cell, mark in zip(row, marks)])
        return cells

    def name_row(self, canvas: Canvas, row: int, i: int, tall: int = 1) -> None:
        """Write a row's name, beside its stimulus if that is a colour."""
        canvas.write(row + (tall - 1) // 2, self.names_width - cell_len(self.rows[i]), self.rows[i])
        for line in range(tall) if self.grid.row_colours else ():
            canvas.write(row + line, self.names_width + 1, " ", swatch(self.grid.row_colours[i]))

    def numbers(self, cells: Sequence[Sequence[str]], least: int, height: int) -> list[Text]:
        """Set the numbers in cells that grow to fill the room."""
        longest = max(map(cell_len, self.columns)) + 1
        size = max(least, min(max(longest, WIDEST), self.room // len(self.columns)))
        # Long names take turns on several lines, so that each stays whole.
        header = min(math.ceil(longest / size), 3)
        top = header + bool(self.grid.column_colours)
        tall = min(max((height - top) // len(self.rows), 1), TALLEST, size // 2)
        canvas = Canvas(self.width, top + tall * len(self.rows))
        indent = (size - least + 1) // 2  # after the numbers
        for j, name in enumerate(self.columns):
            left = self.margin + j * size
            name = shortened(name, size * header - 1, self.ascii)
            end = left + max(size - indent, (size + cell_len(name) + 1) // 2)
            canvas.write(j % header, max(min(end, self.width) - cell_len(name), 0), name)
            if self.grid.column_colours:
                canvas.write(
                    header, left + 1, " " * (size - 2), swatch(self.grid.column_colours[j])
                )
        for i, row in enumerate(cells):
            self.name_row(canvas, top + i * tall, i, tall)
            for j, cell in enumerate(row):
                style = _style(self.level[i, j])
                text = f"{cell:>{size - indent}}".ljust(size)
                if (i, j) == self.grid.cursor:
                    text = f"{'>' + cell:>{size - indent}}".ljust(size)
                    style = "bold reverse"
                for line in range(tall):
                    shown = text if line == (tall - 1) // 2 else " " * size
                    canvas.write(top + i * tall + line, self.margin + j * size, shown, style)
        return canvas.lines()

    def shades(self, height: int) -> list[Text]:
        """Shade the cells, averaged in blocks that are as small as will fit."""
        room = max(self.room - 1, 1)
        top = 1 + bool(self.grid.column_colours)
        down = math.ceil(len(self.rows) / max(height - top - 1, 1))
        across = math.ceil(len(self.columns) / room)
        rows = range(0, len(self.rows), down)
        columns = range(0, len(self.columns), across)
        wide = min(room // len(columns), 2 * TALLEST)
        tall = min(max((height - top - 1) // len(rows), 1), max(wide // 2, 1))
        left = self.margin + 1
        canvas = Canvas(self.width, top + tall * len(rows) + 1)
        for place, j in enumerate(columns):
            if canvas.is_free(0, left + place * wide - 1, cell_len(self.columns[j]) + 1):
                canvas.write(0, left + place * wide, self.columns[j])
            if self.grid.column_colours:
                canvas.write(
                    1, left + place * wide, " " * wide, swatch(self.grid.column_colours[j])
                )
        for row, i in zip(range(top, top + tall * len(rows), tall), rows):
            self.name_row(canvas, row, i, tall)
            for place, j in enumerate(columns):
                character, style = self.shade(range(i, i + down), range(j, j + across))
                for line in range(tall):
                    canvas.write(row + line, left + place * wide, character * wide, style)
        *lines, _ = canvas.lines()
        key = Text(f"{self.low:.3g} ")
        for level in np.linspace(0, 1, len(SHADES[self.ascii])):
            key.append(*self.shaded(level))
        key.append(f" {self.high:.3g}")
        blocks = f", in blocks of {down} x {across}"
        if down * across > 1 and key.cell_len + len(blocks) <= self.width:
            key.append(blocks)
        return [*lines, key]

    def shade(self, rows: range, columns: range) -> tuple[str, str]:
        """Return a block's character and style."""
        block = np.s_[rows.start : rows.stop, columns.start : columns.stop]
        if self.grid.cursor and self.grid.cursor[0] in rows and self.grid.cursor[1] in columns:
            return "X", "bold reverse"
        if self.marked[block].any():
            return "o", "bold red"
        known = self.level[block][np.isfinite(self.level[block])]
        return self.shaded(float(np.clip(known.mean(), 0, 1))) if len(known) else (" ", "")

    def shaded(self, level: float) -> tuple[str, str]:
        """Return a level's shade, which with colour melts into its background."""
        shades = SHADES[self.ascii]
        colour = swatch(_heat(level))
        return shades[round(level * (len(shades) - 1))], f"{colour.removeprefix('on ')} {colour}"


def _range_of(known: Array) -> tuple[float, float]:
    return (known.min(), known.max()) if len(known) else (0, 1)
