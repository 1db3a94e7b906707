"""Read a matrix or a triangle, with or without labels, a title and margins."""

import re
from collections.abc import Hashable, Sequence

import numpy as np

from ..support import Array, InputError
from .cells import MOST_CELLS, Row, Table, as_labels, is_value, number, value_of, without_affixes

MARGIN = re.compile(
    r"(grand |row |col(umn)? )?(all|totals?|sums?|means?|average|avg|support|\u03a3)", re.IGNORECASE
)


def read_wide(rows: list[Row], spaced: bool) -> Table:
    """Read rows that hold a matrix. If they were split at spaces, a title has many cells."""
    header, body = _take_header(rows)
    header, body = _without_named_margins(header, body)
    n = len(body)
    width = max(map(len, body))
    if n * width > MOST_CELLS + 6000:
        raise InputError(f"the table has more than {MOST_CELLS:,} cells")
    if rectangle := _as_rectangle(header, body):
        return rectangle
    has_labels = _has_row_labels(header, body)
    if spaced and header and not n <= len(header) <= n + has_labels:
        header = None  # the words of a title
    down = [row[0] for row in body] if has_labels else None
    cells = [row[has_labels:] for row in body]
    is_ragged = len({*map(len, body)}) > 1
    if width > n + has_labels or (width < n - 1 + has_labels and not is_ragged):
        return _unlabelled_rectangle(header, body)
    across = header[1:] if header and has_labels and len(header) == n + 1 else header
    if across and len(across) != n:
        raise InputError(f"the header has {len(across)} cells, but there are {n} columns")
    if not _is_triangle(cells):
        _refuse_short_rows(body, down)
    values, layout = _fill(cells, down, across)
    if len(values) > n:  # the triangle lacks the first row or the last
        labels = as_labels([*across, down[-1]]) if down and across else None
        return Table(values[None], labels, layout)
    return _labelled(values, down, across, layout)


def _is_data(row: Sequence[str]) -> bool:
    return any(map(is_value, row)) and all(number(cell) is not None for cell in row[1:])


def _take_header(rows: list[Row]) -> tuple[list[str] | None, list[Row]]:
    """Drop titles and footnotes. Return the header, if there is one, and the rows of data."""
    data = [i for i, row in enumerate(rows) if _is_data(row)]
    if not data:
        raise InputError(
            "no row holds just a label and numbers; for a long table, name its columns with "
            "--train, --test and --score"
        )

    def is_mostly_numbers(row: Row, like: Row) -> bool:  # a row with a typo is still a row
        return 2 * sum(map(is_value, row)) > len(like)

    first = data[0]
    last = data[-1] + 1
    # A triangle's first or last row may be a label alone.
    while first > 1 and rows[first - 1][0] and rows[first - 1][0] in rows[first - 2]:
        first -= 1
    while first and is_mostly_numbers(rows[first - 1], rows[first]):
        first -= 1
    labels = {*rows[first], *rows[max(first - 1, 0)]}
    while last < len(rows) and (
        rows[last][0] in labels or is_mostly_numbers(rows[last], rows[last])
    ):
        last += 1
    above: list[str] = rows[first - 1] if first else []
    top, *body = rows[first:last]
    width = max(map(len, body or [top]))
    fits = len(above) >= width - 1 or len(body) == width
    if len(above) > 1 and fits and (above[0] == "" or len(body) <= width or len(above) == width):
        return above, [top, *body]
    if not body:
        raise InputError("there is only one row of numbers")
    if _is_header_of_numbers(top, body):
        return top, body
    return None, [top, *body]


def _is_header_of_numbers(top: Row, body: list[Row]) -> bool:
    """A header of numbers looks like data. It shows as one row too many, or by its corner."""
    width = max(map(len, body))
    firsts = [row[0] for row in body]
    if any(MARGIN.fullmatch(cell) for cell in top[1:]):
        return True
    down = as_labels(firsts)
    across = as_labels(top[-len(body) :])
    if len(top) == len(body) and (width == len(body) or set(down) == set(across)):
        return True
    if is_value(top[0]) or not all(map(is_value, top[1:])):
        return False
    is_named = number(top[0]) is None
    if (
        len(top) != len(body) + 1
    ):  # a rectangle, whose corner is empty or the one word in its column
        return len(top) == width and (all(map(is_value, firsts)) and (is_named or top[0] == ""))
    has_diagonal = any(is_value(cell) for i, row in enumerate(body, 1) for cell in row[i : i + 1])
    if has_diagonal and top[0] == "" and width == len(top):
        return True
    if (is_named or has_diagonal) and set(down) == set(across):
        return True
    if top[0] == "" and down == across and len(set(across)) == len(across):
        raise InputError(
            "the first row may be labels or data: put a word in the corner for labels, or NA"
        )
    return False


def _without_named_margins(
    header: list[str] | None, body: list[Row]
) -> tuple[list[str] | None, list[Row]]:
    """Drop a last row and a last column that are called All, Total or the like."""
    while len(body) > 1 and MARGIN.fullmatch(body[-1][0]):
        body = body[:-1]
    while header and len(header) > 1 and MARGIN.fullmatch(header[-1]):
        width = max(map(len, body)) - 1
        header = header[:-1]
        for row in body:
            del row[width:]
            row.written = min(row.written, width)
    return header, body


def without_totals(values: Array) -> Array:
    """Drop a last row and a last column that are the sums of the rest, by any name."""
    for axis in 0, 1:
        rest, last = np.split(values, [-1], axis)
        if rest.shape[axis] >= 3 and (last > 0).all() and np.allclose(rest.sum(axis), last.ravel()):
            values = rest
    return values


def _has_row_labels(header: list[str] | None, body: list[Row]) -> bool:
    n = len(body)
    firsts = [row[0] for row in body]
    if 2 * sum(number(cell) is None for cell in firsts) > n:
        return True
    is_ragged = len({*map(len, body)}) > 1
    has_room = max(map(len, body)) == n + 1 or (is_ragged and len(header or []) == n + 1)
    return has_room and len(set(firsts)) == n and not _ends_with_totals(body)


def _ends_with_totals(body: list[Row]) -> bool:
    if len({*map(len, body)}) > 1 or len(body) > 200:
        return False
    values = np.array([[number(cell) for cell in row] for row in body], float)
    return len(without_totals(values).T) < len(values.T)


def _as_rectangle(header: list[str] | None, body: list[Row]) -> Table | None:
    """Read a labelled table whose rows and columns are not as many, if they are of one kind."""
    width = max(map(len, body)) - 1
    if not header or len(header) not in (width, width + 1) or width == len(body):
        return None
    cells = [row[1:] for row in body]
    # A header as long as each row may lie over a square with no row labels. But a crosstab in
    # which one response was never given has that size too, and shows by its labels.
    firsts = {row[0] for row in body}
    is_labelled = len(firsts) == len(body) > 2 and set(header) - firsts == {header[0]}
    if _is_triangle(cells) or (len(header) == len(body) == width + 1 and not is_labelled):
        return None
    down, across = _matched([row[0] for row in body], header[-width:])
    are_numbers = not any(isinstance(label, str) for label in [*down, *across])
    are_row_numbers = down == list(range(len(down))) or down == list(range(1, len(down) + 1))
    are_nested = set(down) <= set(across) or set(across) <= set(down)
    if not (are_nested or (are_numbers and not are_row_numbers)):
        return None
    _refuse_short_rows(body, [row[0] for row in body])
    values = _numbers(cells, [row[0] for row in body], width)
    return Table(values[None], _distinct(across), "a table", rows=_distinct(down))


def _unlabelled_rectangle(header: list[str] | None, body: list[Row]) -> Table:
    """Read a table that is square but for its totals, or refuse it."""
    is_wordy = number(body[0][0]) is None
    cells = [row[is_wordy:] for row in body]
    width = max(map(len, cells))
    if abs(width - len(cells)) == 1 and all(is_value(cell) for row in cells for cell in row):
        values = without_totals(_numbers(cells, None, width))
        if len(values) == values.shape[1] and not is_wordy and not header:
            return Table(values[None], None, "a square matrix")
    _refuse_short_rows(body, None)
    raise InputError(
        f"the table is not square: it has {len(cells)} rows of {width} numbers, and no labels that "
        "say which stimuli were trained and tested on; for a long table, use --test and --score"
    )


def _is_triangle(cells: Sequence[Sequence[str]]) -> bool:
    """Say whether each row has one cell more than the last, or one less."""
    steps = set(np.diff([len(row) for row in cells]).tolist())
    return steps in ({1}, {-1})


def _refuse_short_rows(body: list[Row], down: Sequence[str] | None) -> None:
    """A row that lacks a cell would shift its numbers. An empty cell keeps its place."""
    width = max(map(len, body))
    full = sum(row.written >= width for row in body)
    for i, row in enumerate(body):
        is_odd = row.written < width if 2 * full >= len(body) else row.written >= width
        if is_odd:
            usual = width if row.written < width else min(each.written for each in body)
            name = f"{i + 1} ({down[i][:40]})" if down else str(i + 1)
            raise InputError(
                f"row {name}, on line {row.line}, has {row.written} cells where others have "
                f"{usual}: mark a missing one with NA"
            )


def _numbers(cells: Sequence[Sequence[str]], down: Sequence[str] | None, width: int) -> Array:
    values = np.full((len(cells), width), np.nan)
    for i, row in enumerate(cells):
        try:
            values[i, : len(row)] = np.array(row, float)
        except ValueError:
            name = down[i][:40] if down else i + 1
            values[i, : len(row)] = [value_of(cell, f"row {name}") for cell in row]
    return values


def _fill(
    cells: list[list[str]], down: list[str] | None, across: list[str] | None
) -> tuple[Array, str]:
    """Place the cells in a square, where a triangle may lack its diagonal or its indentation."""
    n = len(cells)
    lengths = [len(row) for row in cells]
    is_lower = lengths == list(range(1, n + 1))
    is_upper = lengths == list(range(n, 0, -1))
    lacks_diagonal = False
    if (is_lower or is_upper) and down and across:
        lacks_diagonal = is_lower and down[:-1] == across[1:]  # as R prints a dist
    elif (is_lower or is_upper) and not (down or across):
        edge = {number(row[-1 if is_lower else 0]) for row in cells}
        lacks_diagonal = len(edge) > 1  # a diagonal is constant
    if is_upper or lengths == list(range(n - 1, -1, -1)):
        size = n + lacks_diagonal
        cells = [[""] * (size - len(row)) + row for row in cells]
    values = _numbers(cells, down, n + lacks_diagonal)
    if lacks_diagonal:
        values = np.insert(values, 0 if is_lower else n, np.nan, axis=0)
    above = np.triu_indices_from(values, 1)
    if np.isnan(values[above]).all() or np.isnan(values.T[above]).all():
        return np.where(np.isnan(values), values.T, values), "a triangle"
    return values, "a square matrix"


def _matched(down: list[str], across: list[str]) -> tuple[list[Hashable], list[Hashable]]:
    """Return both sets of labels, without what tells "True 0" from "Pred 0", or "a" from "A"."""
    if not set(down) & set(across):
        bare_down = without_affixes(down)
        bare_across = without_affixes(across)
        if set(as_labels(bare_down)) & set(as_labels(bare_across)):
            down = bare_down
            across = bare_across
    if set(across) != set(down):
        spelled = {name.lower(): name for name in down}
        across = [spelled.get(name.lower(), name) for name in across]
    return as_labels(down), as_labels(across)


def _labelled(
    values: Array, down: list[str] | None, across: list[str] | None, layout: str
) -> Table:
    """Give a square its labels, with its columns in the order of its rows."""
    inner = without_totals(values)
    if inner.shape == (len(values) - 1,) * 2:
        values = inner
        down = down and down[:-1]
        across = across and across[:-1]
    n = len(values)
    if not (down and across):
        names = down or across
        return Table(values[None], _distinct(as_labels(names)) if names else None, layout)
    rows, columns = map(_distinct, _matched(down, across))
    if set(rows) == set(columns):
        place = {label: j for j, label in enumerate(columns)}
        return Table(values[None, :, [place[label] for label in rows]], rows, layout)
    if as_labels(down) in (list(range(n)), list(range(1, n + 1))):  # pandas' or R's row numbers
        return Table(values[None], as_labels(across), layout)
    if as_labels(across) == list(range(n)) or across == [f"V{j + 1}" for j in range(n)]:
        return Table(values[None], as_labels(down), layout)
    if not any(isinstance(label, str) for label in [*rows, *columns]):
        return Table(values[None], columns, "a table", rows=rows)
    odd = next(name for name in rows if name not in columns)
    raise InputError(f"the header and the row labels differ: no column is named {odd!r:.40}")


def _distinct(labels: list[Hashable]) -> list[Hashable]:
    if len(set(labels)) < len(labels):
        twice = next(label for label in labels if labels.count(label) > 1)
        raise InputError(f"the label {twice!r:.40} stands twice")
    return labels
