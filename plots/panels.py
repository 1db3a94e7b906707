"""Panels: what a result shows, as data. The terminal and matplotlib draw the same panels."""

import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from rich.cells import cell_len, set_cell_size

from ..support import Array

FRAME = str.maketrans("─│┌┐└┘┬┴├┤┼…", "-|+++++++++~")
Colour = tuple[int, int, int]
Swatches = Callable[[float], Colour]  # the colour of a stimulus that is one


class Series(NamedTuple):
    """One set of points in a chart."""

    label: str
    x: ArrayLike
    y: ArrayLike
    style: Literal["line", "dots", "text"] = "line"
    band: ArrayLike | None = None  # (low, high)
    band_is: str = "95% interval"
    texts: Sequence[str] = ()
    colours: Sequence[Colour] = ()  # of the stimuli that the texts name
    group: str | None = None  # the series of one group share a colour


class Chart(NamedTuple):
    """Series on shared axes. The title says what is up, unless there is a `y_label`."""

    title: str
    x_label: str
    series: list[Series]
    log: bool = False
    y_label: str = ""
    swatches: Swatches | None = None  # along the horizontal axis


class Ruler(NamedTuple):
    """Named points on one line."""

    title: str
    x_label: str
    places: ArrayLike
    names: Sequence[str]
    colours: Sequence[Colour] = ()


class Grid(NamedTuple):
    """A matrix, shown as a heat map. The title says what its values are."""

    title: str
    rows: Sequence[object]
    columns: Sequence[object]
    values: Array
    down: str = ""
    across: str = ""
    marked: Array | None = None
    limits: tuple[float, float] | None = None
    numbered: bool = True  # whether its values are written out, where they fit
    row_colours: Sequence[Colour] = ()
    column_colours: Sequence[Colour] = ()
    cursor: tuple[int, int] | None = None
    quantity: str = ""  # what the rows and columns are values of, for a figure's axes

    def heading(self) -> str:
        """Return the title, with what lies each way."""
        return (
            f"{self.title}: {self.down} (down), {self.across} (across)" if self.down else self.title
        )


class Words(NamedTuple):
    """Lines of text."""

    title: str
    lines: list[str]


Drawn = Chart | Ruler | Grid
Panel = Drawn | Words
Views = dict[str, list[Panel]]


def groups_of(series: Sequence[Series]) -> list[int]:
    """Number each series by its colour."""
    keys = [place if each.group is None else each.group for place, each in enumerate(series)]
    return [list(dict.fromkeys(keys)).index(key) for key in keys]


def shortened(text: str, width: int, ascii: bool = False) -> str:
    """Return text that fits a width, cut between words if it can be, and marked as cut.

    >>> shortened("one two three", 10), shortened("0.00012", 5, ascii=True)
    ('one two…', '0.00~')
    """
    if cell_len(text) <= width:
        return text
    kept = set_cell_size(text, max(width, 1))
    words = kept.rpartition(" ")[0].rstrip(" ,:;(")
    return (words or set_cell_size(text, max(width - 1, 0))) + ("~" if ascii else "…")


def told_apart(values: Sequence[object], width: int, ascii: bool = False) -> list[str]:
    """Return labels that fit a width. Long ones first lose the start that they all share.

    >>> told_apart(["checkpoint_level_9", "checkpoint_level_10"], 12)
    ['…9', '…10']
    """
    names = [safe(label(value), ascii) for value in values]
    start = os.path.commonprefix(names)  # noqa: RUF071  (these are no paths)
    shared = re.match(r"(.*[\W_])?", start)
    if shared and shared[0] and len(names) > 1 and max(map(cell_len, names)) > width:
        names = [("~" if ascii else "…") + name.removeprefix(shared[0]) for name in names]
    return [shortened(name, width, ascii) for name in names]


def safe(text: object, ascii: bool = False) -> str:
    r"""Make users' text harmless in a terminal.

    >>> safe("\x1b[31mred")
    '?[31mred'
    >>> safe("rougé", ascii=True)
    'rouge'
    """
    harmless = "".join("?" if unicodedata.category(c)[0] == "C" else c for c in str(text))
    if ascii:
        parts = unicodedata.normalize("NFD", harmless.translate(FRAME))
        unaccented = "".join(c for c in parts if not unicodedata.combining(c))
        return unicodedata.normalize("NFC", unaccented).encode("ascii", "replace").decode()
    return harmless


def label(value: object) -> str:
    """Return a stimulus or a setting as short, harmless text."""
    if isinstance(value, list | tuple):
        return ",".join(map(label, value))
    return f"{value:.6g}" if isinstance(value, float) else safe(value)


def floats(values: object) -> Array:
    """Return a result's numbers as an array, with NaN where JSON has null."""
    return np.array(values, float)


def known_mean(values: object) -> Array:
    """Return the mean over the first axis of what is known."""
    return np.asarray(np.ma.filled(np.ma.masked_invalid(floats(values)).mean(0), np.nan))


def number_form(values: Array) -> str:
    """Return the format in which to write all of a matrix's numbers."""
    known = values[np.isfinite(values)]
    largest = abs(known).max(initial=0)
    if largest >= 20 or not (known % 1).any():
        return ".0f"
    if largest < 0.05:
        return ".2g"
    return ".1f" if largest >= 2 else ".2f"


def figure(value: float | None, interval: Sequence[float] | None = None, form: str = ".2f") -> str:
    """Return a number with its interval.

    >>> figure(1.234, [1, 1.5]), figure(None)
    ('1.23 (1.00 to 1.50)', '-')
    """
    if value is None:
        return "-"
    form = re.sub(r"^(\+?)", r"\1z", form) if "." in form else form  # so that no 0 has a minus
    if not interval:
        return f"{value:{form}}"
    low, high = interval
    return f"{value:{form}} ({low:{form}} to {high:{form}})"


def table(title: str, rows: Sequence[Sequence[object]]) -> Words:
    """Return rows of cells, in columns."""
    widths = [max(cell_len(str(cell)) for cell in column) for column in zip(*rows)]
    lines = []
    for row in rows:
        cells = (set_cell_size(str(cell), width) for cell, width in zip(row, widths))
        lines.append("  ".join(cells).rstrip())
    return Words(title, lines)


def mean_curve(name: str, x: ArrayLike, by_seed: object) -> Series:
    """Return the mean over seeds, in a band of two standard errors."""
    y = floats(by_seed)
    mean = y.mean(0)
    if len(y) == 1:
        return Series(name, x, mean)
    half = 2 * y.std(0, ddof=1) / np.sqrt(len(y))
    return Series(name, x, mean, band=(mean - half, mean + half), band_is="2 standard errors")
