"""The axes of a text plot: where a number falls, and which round numbers are marked."""

import math
from typing import NamedTuple

import numpy as np

from ..support import Array
from .canvas import Canvas, swatch
from .panels import Swatches


class Axis(NamedTuple):
    """A range of numbers, laid over some cells so that its ends lie in their middles."""

    low: float
    high: float
    cells: int

    @classmethod
    def around(cls, values: Array, cells: int, margin: float = 0.0) -> "Axis":
        """Return an axis that holds all the values. A single one stands in its middle."""
        spread = float(np.ptp(values))
        if spread <= 1e-9 * abs(values).max():
            margin, spread = 0.1, abs(values[0]) or 1
        return cls(values.min() - margin * spread, values.max() + margin * spread, cells)

    def place(self, values: Array | float) -> Array:
        """Return how far along values lie, in cells."""
        return np.asarray(0.5 + (values - self.low) / (self.high - self.low) * (self.cells - 1))

    def cell(self, values: Array | float) -> Array:
        """Return the cells that values fall in."""
        return np.asarray(np.floor(self.place(values)).astype(int))

    def ticks(self, most: int) -> list[float]:
        """Return round numbers that fall in its cells.

        >>> Axis(0.01, 0.97, 12).ticks(3)
        [0.0, 0.5, 1.0]
        """
        rough = (self.high - self.low) / max(most, 2)
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * k for k in (1, 2, 5, 10) if unit * k >= rough)
        near = range(math.floor(self.low / step), math.ceil(self.high / step) + 1)
        ticks = [float(f"{k * step:.12g}") for k in near]
        return [tick for tick in ticks if 0 <= self.cell(tick) < self.cells]


def short(number: float) -> str:
    """Return a tick's name.

    >>> short(25000.0), short(-0.0), short(1005.0)
    ('25k', '0', '1005')
    """
    is_thousands = abs(number) >= 1000 and number % 100 == 0
    return f"{number / 1000:g}k" if is_thousands else f"{number + 0:g}"


def draw_across(canvas: Canvas, row: int, left: int, axis: Axis) -> None:
    """Draw a horizontal axis on one row, and its numbers on the next."""
    canvas.write(row, left, "─" * axis.cells, "dim")
    for tick in axis.ticks(axis.cells // 7):
        column = left + int(axis.cell(tick))
        name = short(tick)
        start = min(max(column - len(name) // 2, 0), canvas.width - len(name))
        if canvas.is_free(row + 1, start, len(name)):
            canvas.put(row, column, "┬", "dim")
            canvas.write(row + 1, start, name, "dim")


def draw_swatches(canvas: Canvas, row: int, left: int, axis: Axis, swatches: Swatches) -> None:
    """Paint each cell along an axis in the colour of the stimulus that lies there."""
    for column, value in enumerate(np.linspace(axis.low, axis.high, axis.cells)):
        canvas.put(row, left + column, " ", swatch(swatches(value)))
