"""Draw charts as text or as figures, knowing no study.

    panels    what a result shows, as data: a Chart, a Grid or Words
    text      panels as lines for a terminal
    figures   the same panels, by matplotlib
    tables    records as CSV

>>> grid = Grid("Scores", ["a", "b"], ["x", "y"], floats([[1.0, 0.25], [None, 0.5]]))
>>> for line in draw(grid, width=20, height=5): print(line.plain.rstrip())
Scores
     x    y
a 1.00 0.25
b    - 0.50
"""

from .figures import picture
from .panels import (
    Chart,
    Grid,
    Panel,
    Series,
    Views,
    Words,
    figure,
    floats,
    known_mean,
    label,
    mean_curve,
    safe,
    table,
)
from .tables import Record, as_csv
from .text import arrange, draw, wrap

__all__ = [
    "Chart",
    "Grid",
    "Panel",
    "Record",
    "Series",
    "Views",
    "Words",
    "arrange",
    "as_csv",
    "draw",
    "figure",
    "floats",
    "known_mean",
    "label",
    "mean_curve",
    "picture",
    "safe",
    "table",
    "wrap",
]
