"""Draw charts as text or as figures, knowing no study.

    panels    what a result shows, as data: a Chart, a Ruler, a Grid or Words
    text      panels as lines for a terminal: charts and grids, with their axes, on a canvas
    figures   the same panels, by matplotlib
    tables    records as CSV

>>> grid = Grid("Scores", ["a", "b"], ["x", "y"], floats([[1.0, 0.25], [None, 0.5]]))
>>> for line in draw(grid, width=11, height=4): print(line.plain.rstrip())
Scores
     x    y
a 1.00 0.25
b    - 0.50
"""

from .figures import draw_on, picture
from .panels import (
    Chart,
    Drawn,
    Grid,
    Panel,
    Ruler,
    Series,
    Views,
    Words,
    figure,
    floats,
    known_mean,
    label,
    mean_curve,
    safe,
    shortened,
    table,
)
from .tables import Record, as_csv
from .text import abreast, arrange, draw, in_rows, wrap

__all__ = [
    "Chart",
    "Drawn",
    "Grid",
    "Panel",
    "Record",
    "Ruler",
    "Series",
    "Views",
    "Words",
    "abreast",
    "arrange",
    "as_csv",
    "draw",
    "draw_on",
    "figure",
    "floats",
    "in_rows",
    "known_mean",
    "label",
    "mean_curve",
    "picture",
    "safe",
    "shortened",
    "table",
    "wrap",
]
