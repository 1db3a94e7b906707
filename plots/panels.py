"""Panels: what a result shows, as data. The terminal and matplotlib draw the same panels."""

import unicodedata
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..support import Array

FRAME = str.maketrans("─│┌┐└┘┬┴├┤┼…", "-|+++++++++~")


class Series(NamedTuple):
    """One set of points in a chart."""

    label: str
    x: ArrayLike
    y: ArrayLike
    style: Literal["line", "dots", "text"] = "line"
    band: ArrayLike | None = None  # (low, high)
    texts: Sequence[str] = ()


class Chart(NamedTuple):
    """Series on shared axes."""

    title: str
    x_label: str
    series: list[Series]
    log: bool = False


class Grid(NamedTuple):
    """A matrix, shown as numbers or as shades."""

    title: str
    rows: Sequence[object]
    columns: Sequence[object]
    values: Array
    marked: Array | None = None
    limits: tuple[float, float] | None = None  # fixed limits also ask for shades, not numbers


class Words(NamedTuple):
    """Lines of text."""

    title: str
    lines: list[str]


Panel = Chart | Grid | Words
Views = dict[str, list[Panel]]


def safe(text: object, ascii: bool = False) -> str:
    r"""Make users' text harmless in a terminal.

    >>> safe("\x1b[31mred")
    '?[31mred'
    """
    harmless = "".join("?" if unicodedata.category(c)[0] == "C" else c for c in str(text))
    if ascii:
        return harmless.translate(FRAME).encode("ascii", "replace").decode()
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


def figure(value: float | None, interval: Sequence[float] | None = None, form: str = ".2f") -> str:
    """Return a number with its interval.

    >>> figure(1.234, [1, 1.5]), figure(None)
    ('1.23 (1.00 to 1.50)', '-')
    """
    if value is None:
        return "-"
    if not interval:
        return f"{value:{form}}"
    low, high = interval
    return f"{value:{form}} ({low:{form}} to {high:{form}})"


def table(title: str, rows: Sequence[Sequence[object]]) -> Words:
    """Return rows of cells, in columns."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows)]
    lines = []
    for row in rows:
        cells = (str(cell).ljust(width) for cell, width in zip(row, widths))
        lines.append("  ".join(cells).rstrip())
    return Words(title, lines)


def mean_curve(name: str, x: ArrayLike, by_seed: object) -> Series:
    """Return the mean over seeds, in a band of two standard errors."""
    y = floats(by_seed)
    mean = y.mean(0)
    half = 2 * y.std(0, ddof=1) / np.sqrt(len(y)) if len(y) > 1 else 0
    return Series(name, x, mean, band=(mean - half, mean + half))
