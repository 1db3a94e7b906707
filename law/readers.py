"""Read a matrix from a file, as pandas, R, Excel or a person saved it.

    read_matrix   a square matrix, a triangle, a long table or a .npy array
    guess_kind    whether the numbers are scores, similarities or dissimilarities

>>> matrix = parse("My study\\n\\n;b;a\\na;0,5;1\\nb;1;0,25\\n")
>>> matrix.labels, matrix.values.tolist()
(['a', 'b'], [[[1.0, 0.5], [0.25, 1.0]]])
"""

import csv
import io
import math
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..support import InputError

__all__ = ["Matrix", "guess_kind", "parse", "read_matrix"]

Rows = list[list[str]]

MAX_BYTES, MAX_CELLS = 300 * 10**6, 6000**2
MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", ".", "\u2013", "\u2014"}
COLUMNS = {
    "train": "train trained trainedon training source from row var1",
    "test": "test tested testedon testing target to column col var2",
    "learned": "learned",  # gengrad's own tables mark the agents that failed
    "seed": "seed run replicate rep subject",
    "score": "score return returns reward value similarity dissimilarity distance freq",
}


class Matrix(NamedTuple):
    values: NDArray[np.float64]  # (seeds, n, n), NaN where missing
    labels: list[Any] | None  # numbers, if they all are
    layout: str


def read_matrix(path: str | Path) -> Matrix:
    """Read a file. Whatever is wrong or ambiguous raises a ValueError that names it."""
    path = Path(path)
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"the file is larger than {MAX_BYTES // 10**6} MB")
        if path.suffix.lower() != ".npy":
            return parse(path.read_text("utf-8-sig"))
        with path.open("rb") as file:
            values = np.lib.format.read_array(file, allow_pickle=False)
        if values.dtype.kind not in "fiub" or values.ndim not in (2, 3) or not values.size:
            raise InputError(f"it holds {values.dtype} of shape {values.shape}, not a matrix")
        if values.shape[-1] != values.shape[-2]:
            raise InputError(f"the array is not square: its shape is {values.shape}")
        return Matrix(values.reshape(-1, *values.shape[-2:]).astype(float), None, "an array")
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text; save it as CSV in UTF-8") from None
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None


def _number(cell: str) -> float | None:
    """Return a cell's value, NaN if it is marked as missing, or None if it is text."""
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


def _is_value(cell: str) -> bool:
    return (value := _number(cell)) is not None and not math.isnan(value)


def _split(text: str, delimiter: str) -> Rows:
    """Split into rows of cells, without blank rows, comments or empty cells at a row's end."""
    text = text.replace("\t", " ") if delimiter == " " else text
    rows = []
    for line in csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True):
        row = [cell.strip() for cell in line]
        while row and not row[-1]:
            row.pop()
        if row and not row[0].startswith("# "):
            rows.append(row)
    return rows


def parse(text: str) -> Matrix:
    """Read the text of a file."""

    def fitness(delimiter: str) -> int:
        cells = [cell for row in _split(text[:30_000], delimiter) for cell in row]
        return sum(len(cell) + 1 for cell in cells if _is_value(cell))

    delimiter = max("\t;, ", key=fitness)  # the one that leaves the most characters as numbers
    rows = _split(text, delimiter)
    if not any(_is_value(cell) for row in rows for cell in row):
        raise InputError("there are no numbers in it")
    while not any(row[0] for row in rows):
        rows = [row[1:] for row in rows]
    if commas := [cell for row in rows for cell in row if "," in cell and _is_value(cell)]:
        thousands = all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in commas)
        if thousands and delimiter != ";":
            raise InputError(
                f"the comma in {commas[0]} may mark thousands or decimals: remove it or use a point"
            )
    for start, row in enumerate(rows[:20]):
        names = [re.sub(r"[\W_]", "", cell.lower()) for cell in row]
        roles = {
            role: i
            for i, name in enumerate(names)
            for role in COLUMNS
            if name in COLUMNS[role].split()
        }
        if {"train", "test"} <= roles.keys() and len(row) > 2:
            return _long(row, rows[start + 1 :], roles)
    return _square(rows, spaced=delimiter == " ")


def _value(cell: str, where: str) -> float:
    if (value := _number(cell)) is None or math.isinf(value):
        raise InputError(f"{where} holds {cell[:40]!r}, which is not a finite number")
    return value


def _labels(cells: list[str]) -> list[Any]:
    """Return the labels as numbers if they all are, so that 15 and 15.0 are one stimulus."""
    numbers = [_number(cell) for cell in cells]
    if not all(number is not None and math.isfinite(number) for number in numbers):
        return list(cells)
    return [
        int(number) if number == int(number) else number for number in numbers if number is not None
    ]


def _long(header: list[str], rows: Rows, roles: dict[str, int]) -> Matrix:
    """Read one score a row. Without a seed column, a pair's repeats count as its seeds."""
    if "score" not in roles:
        rest = [i for i, name in enumerate(header) if name and i not in roles.values()]
        if len(rest) != 1:
            raise InputError("cannot tell which column holds the scores: name it score")
        roles = roles | {"score": rest[0]}
    while rows and len(rows[-1]) == 1:  # a footnote
        rows = rows[:-1]
    rows = [row for row in rows if not MISSING.issuperset(cell.lower() for cell in row[:3])]
    if not rows:
        raise InputError("the table has a header but no rows")
    width = max(map(len, rows))
    shift = width == len(header) + 1 and len({row[0] for row in rows}) == len(rows)  # R's row names
    if width > len(header) + shift:
        raise InputError(f"the header has {len(header)} cells but a row has {width}")
    column = {
        role: [(row + [""] * len(header))[i + shift] for row in rows] for role, i in roles.items()
    }
    if "" in column["train"] + column["test"]:
        raise InputError("a row lacks its training or test stimulus")
    stimuli = _labels(column["train"] + column["test"])
    labels = list(dict.fromkeys(stimuli))
    index = {
        label: i for i, label in enumerate(labels if isinstance(labels[0], str) else sorted(labels))
    }
    cells: dict[tuple[Any, int, int], float] = {}
    repeats: dict[tuple[int, int], int] = {}
    for r, (train, test) in enumerate(zip(stimuli, stimuli[len(rows) :])):
        pair = index[train], index[test]
        repeats[pair] = repeats.get(pair, 0) + 1
        key = column["seed"][r] if "seed" in column else repeats[pair], *pair
        if key in cells:
            raise InputError(f"train {train}, test {test}, seed {key[0]} stands twice")
        cells[key] = _value(column["score"][r], f"the score of train {train}, test {test}")
        if "learned" in column and column["learned"][r].lower() == "false":
            cells[key] = math.nan
    seeds = {seed: s for s, seed in enumerate(sorted({key[0] for key in cells}))}
    if len(seeds) * len(index) ** 2 > MAX_CELLS:
        raise InputError(f"{len(seeds):,} seeds of {len(index):,} stimuli pass {MAX_CELLS:,} cells")
    values = np.full((len(seeds), len(index), len(index)), np.nan)
    for (seed, i, j), value in cells.items():
        values[seeds[seed], i, j] = value
    return Matrix(values, list(index), "a long table")


def _take_header(rows: Rows) -> tuple[list[str] | None, Rows]:
    """Drop titles and footnotes; return the header, if there is one, and the rows of data."""

    def is_data(row: list[str]) -> bool:
        return any(map(_is_value, row)) and all(_number(cell) is not None for cell in row[1:])

    data = [i for i, row in enumerate(rows) if is_data(row)]
    if not data:
        raise InputError(
            "no row holds just a label and numbers; "
            "a long table needs columns named train, test and score"
        )
    first, last = data[0], data[-1] + 1
    # A triangle's first or last row may be a label alone, and a row with a typo is still a row.
    while first > 1 and rows[first - 1][0] and rows[first - 1][0] in rows[first - 2]:
        first -= 1
    while first and 2 * sum(map(_is_value, rows[first - 1])) > len(rows[first]):
        first -= 1
    known = {*rows[first], *rows[max(first - 1, 0)]}
    while last < len(rows) and (
        rows[last][0] in known or 2 * sum(map(_is_value, rows[last])) > len(rows[last])
    ):
        last += 1
    above, (top, *body) = rows[first - 1] if first else [], rows[first:last]
    if not body:
        raise InputError("there is only one row of numbers")
    width = max(map(len, body))
    fits = len(above) >= width - 1 or len(body) == width
    if len(above) > 1 and fits and (above[0] == "" or len(body) <= width):
        return above, [top, *body]
    # A header of numbers looks like data. It shows as one row too many, or by its corner.
    down, across = _labels([row[0] for row in body]), _labels(top[-len(body) :])
    if len(top) == len(body) and (width == len(body) or set(down) == set(across)):
        return top, body
    if len(top) == len(body) + 1 and not _is_value(top[0]) and all(map(_is_value, top[1:])):
        diagonal = any(_is_value(cell) for i, row in enumerate(body, 1) for cell in row[i : i + 1])
        named = _number(top[0]) is None
        if diagonal and top[0] == "" and width == len(top):
            return top, body
        if (named or diagonal) and set(down) == set(across):
            return top, body
        if top[0] == "" and down == across == sorted(set(across)):
            raise InputError(
                "the first row may be labels or data: put a word in the corner for labels, or NA"
            )
    return None, [top, *body]


def _square(rows: Rows, spaced: bool) -> Matrix:
    header, body = _take_header(rows)
    n, width = len(body), max(map(len, body))
    if n * width > MAX_CELLS + 6000:
        raise InputError(f"the table has more than {MAX_CELLS:,} cells")
    firsts = [row[0] for row in body]
    wordy = 2 * sum(_number(cell) is None for cell in firsts) > n
    ragged = len({*map(len, body)}) > 1
    labelled = wordy or (
        (width == n + 1 or (ragged and len(header or []) == n + 1)) and len(set(firsts)) == n
    )
    if spaced and header and not n <= len(header) <= n + labelled:
        header = None  # the words of a title
    if width > n + labelled or (width < n - 1 + labelled and not ragged):
        raise InputError(f"the table is not square: it has {n} rows of {width - wordy} numbers")
    down, body = (firsts, [row[1:] for row in body]) if labelled else (None, body)
    across = header[1:] if header and labelled and len(header) == n + 1 else header
    if across and len(across) != n:
        raise InputError(f"the header has {len(across)} cells, but there are {n} columns")
    values, layout = _fill(body, down, across)
    if len(values) > n:  # the triangle lacks the first row or the last
        labels = [*across, down[-1]] if down and across else None
        return Matrix(values[None], labels and _labels(labels), layout)
    if not (down and across):
        names = down or across
        return Matrix(values[None], names and _distinct(_labels(names)), layout)
    if all(re.fullmatch(r"X[\d.]+", name) for name in across):  # R's mark on a numeric name
        across = [name[1:] for name in across]
    if set(across) != set(down):  # a spreadsheet may have changed the header's case
        spelled = {name.lower(): name for name in down}
        across = [spelled.get(name.lower(), name) for name in across]
    lines, columns = _distinct(_labels(down)), _distinct(_labels(across))
    if set(lines) == set(columns):
        place = {label: j for j, label in enumerate(columns)}
        return Matrix(values[None, :, [place[label] for label in lines]], lines, layout)
    if lines in (list(range(n)), list(range(1, n + 1))):  # pandas' or R's row numbers
        return Matrix(values[None], columns, layout)
    if columns == list(range(n)) or across == [f"V{j + 1}" for j in range(n)]:
        return Matrix(values[None], lines, layout)
    odd = next(name for name in lines if name not in columns)
    raise InputError(f"the header and the row labels differ: no column is named {odd!r:.40}")


def _distinct(labels: list[Any]) -> list[Any]:
    if len(set(labels)) < len(labels):
        twice = next(label for label in labels if labels.count(label) > 1)
        raise InputError(f"the label {twice!r:.40} stands twice")
    return labels


def _fill(
    body: Rows, down: list[str] | None, across: list[str] | None
) -> tuple[NDArray[np.float64], str]:
    """Place the cells in a square, where a triangle may lack its diagonal or its indentation."""
    n, lengths = len(body), [len(row) for row in body]
    lower, upper = lengths == list(range(1, n + 1)), lengths == list(range(n, 0, -1))
    extra = 0
    if (lower or upper) and down and across:
        extra = lower and down[:-1] == across[1:]  # as R prints a dist
    elif (lower or upper) and not (down or across):
        edge = {_number(row[-1 if lower else 0]) for row in body}
        extra = len(edge) > 1  # a diagonal is constant
    elif lengths == list(range(n - 1, -1, -1)):
        body = [[""] * (i + 1) + row for i, row in enumerate(body)]
    values = np.full((n + extra, n + extra), np.nan)
    for i, row in enumerate(body):
        try:
            numbers = np.array(row, float)
        except ValueError:
            name = down[i][:40] if down else i + 1
            numbers = np.array([_value(cell, f"row {name}") for cell in row])
        start = i + extra if upper else 0
        values[i + (extra and lower), start : start + len(row)] = numbers
    above = np.triu_indices_from(values, 1)
    if np.isnan(values[above]).all() or np.isnan(values.T[above]).all():
        return np.where(np.isnan(values), values.T, values), "a triangle"
    return values, "a square matrix"


def _large_means_alike(matrix: NDArray[np.float64]) -> bool:
    """Alike stimuli relate alike to all the others. See whether large values go with that."""
    x = np.ma.masked_invalid(np.where(np.eye(len(matrix)), np.nan, matrix))
    i, j = np.triu_indices(len(x), 1)
    if len(x) < 8 or not x.std():
        return False
    return bool(np.ma.corrcoef(x[i, j], abs(x[i] - x[j]).mean(1))[0, 1] < -0.4)


def guess_kind(values: NDArray[np.float64]) -> tuple[str, str]:
    """Return the kind of the numbers and the reason, or raise a ValueError if it is unclear.

    >>> guess_kind(np.array([[[0.0, 3], [3, 0]]]))
    ('dissimilarity', 'the diagonal is 0')
    """
    diagonal = np.diagonal(values, axis1=1, axis2=2)
    symmetric = not (abs(values - values.mT) > 1e-9).any()
    ask = "say which with --kind scores, similarity or dissimilarity"
    if np.isnan(diagonal).all():
        raise InputError(f"with no diagonal these could be similarities or distances: {ask}")
    if not np.nan_to_num(diagonal).any():
        if not symmetric or (values < 0).any():
            raise InputError(
                f"the diagonal is 0, as for distances, but the rest is not like them: {ask}"
            )
        if _large_means_alike(values[0, :200, :200]):
            return "similarity", "the diagonal is 0, but pairs with large values have like rows"
        return "dissimilarity", "the diagonal is 0"
    if not symmetric or len(values) > 1:
        return "scores", "the matrix is not symmetric" if len(values) == 1 else "there are seeds"
    if np.nanmean(diagonal) < np.nanmean(values):
        raise InputError(f"the diagonal is small, as for distances, but not 0: {ask}")
    return "similarity", "the matrix is symmetric with a large diagonal"
