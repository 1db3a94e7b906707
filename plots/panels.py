"""Panels: what a result shows, as data."""

import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..sweep import Array

Result = dict[str, Any]
FRAME = str.maketrans("─│┌┐└┘┬┴├┤┼…", "-|+++++++++~")


class Series(NamedTuple):
    label: str
    x: Any
    y: Any
    style: str = "line"  # or "dots" or "text"
    band: Any = None  # (low, high)
    texts: Sequence[str] = ()


class Chart(NamedTuple):
    title: str
    x_label: str
    series: list[Series]
    log: bool = False


class Grid(NamedTuple):
    title: str
    rows: Sequence[Any]
    columns: Sequence[Any]
    values: Array
    marked: Array | None = None
    limits: tuple[float, float] | None = None  # fixed limits also ask for shades, not numbers


class Words(NamedTuple):
    title: str
    lines: list[str]


Panel = Chart | Grid | Words
Views = dict[str, list[Panel]]


def safe(text: Any, ascii: bool = False) -> str:
    r"""Make users' text harmless in a terminal.

    >>> safe("\x1b[31mred")
    '?[31mred'
    """
    text = "".join("?" if unicodedata.category(c)[0] == "C" else c for c in str(text))
    return text.translate(FRAME).encode("ascii", "replace").decode() if ascii else text


def _label(value: Any) -> str:
    return f"{value:.6g}" if isinstance(value, float) else safe(value)


def _array(value: Any) -> Array:
    return np.array(value, float)  # null becomes NaN


def _mean(values: Any) -> Array:
    return np.ma.masked_invalid(_array(values)).mean(0).filled(np.nan)


def _figure(value: float | None, interval: Sequence[float] | None = None, form: str = ".2f") -> str:
    if value is None:
        return "-"
    return f"{value:{form}}" + (
        f" ({interval[0]:{form}} to {interval[1]:{form}})" if interval else ""
    )


def _table(title: str, rows: Sequence[Sequence[Any]]) -> Words:
    widths = [max(len(str(cell)) for cell in column) for column in zip(*rows)]
    return Words(
        title, ["  ".join(str(c).ljust(w) for c, w in zip(row, widths)).rstrip() for row in rows]
    )


def _curve(label: str, x: Any, by_seed: Any) -> Series:
    """Return the mean over seeds, in a band of two standard errors."""
    y = _array(by_seed)
    half = 2 * y.std(0, ddof=1) / np.sqrt(len(y)) if len(y) > 1 else 0
    return Series(label, x, y.mean(0), band=(y.mean(0) - half, y.mean(0) + half))
