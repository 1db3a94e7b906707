"""The rows and cells of a file, as pandas, R, Excel or a person saved it."""

import csv
import io
import math
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from ..support import Array, InputError, Json

MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", ".", "\u2013", "\u2014"}
MOST_CELLS = 6000**2
MOST_GROUPS = 24  # the tables that one file may split into
Cells = dict[str, list[str]]  # each column's cells, by its name


class Row(list[str]):
    """A row's cells, without the empty ones at its end."""

    line = 0  # in the file
    written = 0  # how many cells it had, empty ones included


class Table(NamedTuple):
    """What a file holds. Labels are numbers, if they all are."""

    values: Array  # [seed, row, column], with NaN where it is missing
    columns: Sequence[Hashable] | None
    layout: str
    rows: Sequence[Hashable] | None = None  # if they are not the columns again
    kind: str | None = None  # if the file says what its numbers are
    source: str = ""  # the columns that were used, in words
    group: str = ""  # which part of the file this is, if a column splits it
    options: Json = {}  # what the file says about its fit
    measure: str = ""  # the name of the column of scores
    excuses: Mapping[Hashable, str] = {}  # why a row is empty
    notes: Sequence[str] = ()
    seeds: Sequence[Hashable] | None = None  # their labels, if the file has any


def number(cell: str) -> float | None:
    """Return a cell's value, NaN if it is marked as missing, or None if it is text.

    >>> number("0,5"), number("25%"), number("NA"), number("red")
    (0.5, 0.25, nan, None)
    """
    try:
        return float(cell)
    except ValueError:
        if cell.lower() in MISSING:
            return math.nan
    try:
        value = float(cell.replace(",", ".").replace("\u2212", "-").removesuffix("%"))
    except ValueError:
        return None
    return value / 100 if cell.endswith("%") else value


def is_value(cell: str) -> bool:
    """Say whether a cell holds a number."""
    value = number(cell)
    return value is not None and not math.isnan(value)


def value_of(cell: str, where: str) -> float:
    """Return the number in a cell that must hold one, or be marked as missing."""
    value = number(cell)
    if value is None or math.isinf(value):
        raise InputError(f"{where} holds {cell[:40]!r}, which is not a finite number")
    return value


def as_labels(cells: Sequence[str]) -> list[Hashable]:
    """Return the labels as numbers if they all are, so that 15 and 15.0 are one stimulus."""
    found: dict[str, Hashable] = {}
    for cell in set(cells):
        value = number(cell)
        if value is None or not math.isfinite(value):
            return list(cells)
        found[cell] = int(value) if value == int(value) else value
    return [found[cell] for cell in cells]


def without_affixes(labels: Sequence[str]) -> list[str]:
    """Drop the words that all the labels begin or end with.

    >>> without_affixes(["Pred 10", "Pred 11"]), without_affixes(["X0.5", "X1"])
    (['10', '11'], ['0.5', '1'])
    """
    parts = [re.findall(r"[^\W\d_]+|-?[\d.]+|.", label, re.DOTALL) for label in labels]
    for end in 0, -1:
        while all(len(each) > 1 and each[end] == parts[0][end] for each in parts):
            if is_value(parts[0][end]):
                break
            for each in parts:
                each.pop(end)
    return ["".join(each) for each in parts]


def as_rows(lines: Iterable[tuple[int, Sequence[str]]]) -> list[Row]:
    """Return numbered lines of cells as rows, without blank ones or comments."""
    rows = []
    for line, cells in lines:
        row = Row(cell.strip() for cell in cells)
        row.line = line
        row.written = len(row)
        while row and not row[-1]:
            row.pop()
        if row and not row[0].startswith("# "):
            rows.append(row)
    return rows


def _split(text: str, delimiter: str) -> list[Row]:
    if delimiter == " ":
        text = re.sub(r" +$", "", text.replace("\t", " "), flags=re.MULTILINE)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    return as_rows((reader.line_num, cells) for cells in reader)


def split(text: str) -> tuple[list[Row], str]:
    """Return a text's rows, by the delimiter that leaves the most characters as numbers."""

    def fitness(delimiter: str) -> tuple[int, int]:
        rows = _split(text[:30_000], delimiter)
        in_numbers = sum(len(cell) + 1 for row in rows for cell in row if is_value(cell))
        return in_numbers, sum(len(row) > 1 for row in rows)

    delimiter = max("\t;, ", key=fitness)
    rows = _split(text, delimiter)
    commas = [cell for row in rows for cell in row if "," in cell and is_value(cell)]
    may_be_thousands = all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in commas)
    if commas and may_be_thousands and delimiter != ";":
        raise InputError(
            f"the comma in {commas[0]} may mark thousands or decimals: remove it or use a point"
        )
    return rows, delimiter
