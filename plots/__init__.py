"""Turn results into text or figures.

    views    a result's panels, by view; `live` gives those of a run in progress
    arrange  panels as lines of text
    report   what the command line prints
    save     a .csv of the numbers, or a figure

A panel is data: a Chart, a Grid or Words. The terminal and matplotlib draw the same panels.

>>> import numpy as np
>>> grid = Grid("Scores", ["a", "b"], ["x", "y"], np.array([[1.0, 0.25], [np.nan, 0.5]]))
>>> for line in draw(grid, width=20, height=5): print(line.plain.rstrip())
Scores
     x    y
a 1.00 0.25
b    - 0.50
"""

from .panels import FRAME, Chart, Grid, Panel, Result, Series, Views, Words, safe
from .reports import KINDS, check_destination, headline, live, notes, report, save, status, views
from .text import COLOURS, MARKS, SHADES, arrange, draw, wrap

__all__ = [
    "COLOURS",
    "FRAME",
    "KINDS",
    "MARKS",
    "SHADES",
    "Chart",
    "Grid",
    "Panel",
    "Result",
    "Series",
    "Views",
    "Words",
    "arrange",
    "check_destination",
    "draw",
    "headline",
    "live",
    "notes",
    "report",
    "safe",
    "save",
    "status",
    "views",
    "wrap",
]
