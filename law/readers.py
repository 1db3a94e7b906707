"""Read the tables in a file, and fit them.

>>> (table,) = parse("My study\\n\\n;b;a\\na;0,5;1\\nb;1;0,25\\n")
>>> table.columns, table.values.tolist()
(['a', 'b'], [[[1.0, 0.5], [0.25, 1.0]]])
"""

import csv
import io
import zipfile
from pathlib import Path

import numpy as np

from ..support import Array, InputError, Json
from .analysis import fit_law
from .cells import Row, Table, as_rows, is_value, split
from .columns import kind_named
from .kinds import KINDS, blanks_as_zeros, guess_kind, why_counts
from .long_tables import Asked, find_header, read_long
from .maps import fit_map
from .matrices import read_wide, without_totals
from .questions import checked_scores

MOST_BYTES = 300 * 10**6
MEASURES = {"scores": "the score", "counts": "confusions", "similarity": "similarity"}
NOTHING_ASKED = Asked()


def read_tables(path: str | Path, asked: Asked = NOTHING_ASKED) -> list[Table]:
    """Read a file. Whatever is wrong or ambiguous is refused by name."""
    path = Path(path)
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"the file is larger than {MOST_BYTES // 10**6} MB")
        if path.suffix.lower() == ".npy":
            return [_read_array(path, asked)]
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _read_workbook(path, asked)
        return parse(path.read_text("utf-8-sig"), asked)
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text; save it as CSV in UTF-8") from None
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None


def _read_array(path: Path, asked: Asked) -> Table:
    if asked != NOTHING_ASKED:
        raise InputError("an array has no named columns to choose from")
    try:
        with path.open("rb") as file:
            values = np.lib.format.read_array(file, allow_pickle=False)
    except ValueError as error:
        raise InputError(str(error)) from None
    if values.dtype.kind not in "fiub" or values.ndim not in (2, 3) or not values.size:
        raise InputError(f"it holds {values.dtype} of shape {values.shape}, not a matrix")
    if values.ndim == 2:
        inner = without_totals(values)
        values = inner if inner.shape[0] == inner.shape[1] else values
    if values.shape[-1] != values.shape[-2]:
        raise InputError(f"the array is not square: its shape is {values.shape}")
    return Table(values.reshape(-1, *values.shape[-2:]).astype(float), None, "an array")


def _read_workbook(path: Path, asked: Asked) -> list[Table]:
    """Read the sheet that the workbook opens on."""
    import openpyxl  # it takes a while to import

    try:
        book = openpyxl.load_workbook(path, data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError):
        raise InputError("this is not an Excel workbook") from None
    lines = ([str(x) if x is not None else "" for x in row] for row in book.active.values)
    tables = _interpret(as_rows(enumerate(lines, 1)), asked, spaced=False)
    if len(book.sheetnames) == 1:
        return tables
    note = f"Of the workbook's {len(book.sheetnames)} sheets, this is {book.active.title}."
    return [table._replace(notes=[*table.notes, note]) for table in tables]


def read_frame(frame: object, asked: Asked) -> list[Table]:
    """Read a pandas frame as the text that it would save, so that its labels are kept."""
    if not hasattr(frame, "to_csv"):
        raise InputError(f"fit takes a file or a pandas frame, not {type(frame).__name__}")
    lines = csv.reader(io.StringIO(frame.to_csv()))
    return _interpret(as_rows(enumerate(lines, 1)), asked, spaced=False)


def table_of(scores: object, kind: str | None, floor: float | None) -> Table:
    """Return an array as a table of scores, unless it is plainly one of counts."""
    values = checked_scores(scores)
    is_single = len(values) == 1 and values.shape[1] == values.shape[2]
    are_counts = kind is None and floor is None and is_single and why_counts(values[0])
    return Table(values, None, "an array", kind=None if are_counts else "scores")


def parse(text: str, asked: Asked = NOTHING_ASKED) -> list[Table]:
    """Read the text of a file."""
    rows, delimiter = split(text)
    return _interpret(rows, asked, spaced=delimiter == " ")


def _interpret(rows: list[Row], asked: Asked, spaced: bool) -> list[Table]:
    while rows and not any(row[0] for row in rows):  # an empty first column
        for row in rows:
            del row[0]
            row.written -= 1
    header = find_header(rows, asked) if rows else None
    if header is not None:
        return read_long(rows[header], rows[header + 1 :], asked)
    if not any(is_value(cell) for row in rows for cell in row):
        raise InputError("there are no numbers in it, and no columns named stimulus and response")
    return [read_wide(rows, spaced)]


def choose_kind(table: Table, kind: str | None, options: Json) -> tuple[str, str]:
    """Return what a table's numbers are, and the reason."""
    if kind is not None:
        if kind not in KINDS:
            raise InputError(f"kind must be one of {', '.join(KINDS)}, not {kind!r}")
        return kind, "as asked"
    if table.kind is not None:
        if kind_named(table.measure) == table.kind:
            return table.kind, "by the column's name"
        return table.kind, "counted" if table.kind == "counts" else "the default"
    if table.rows is not None:
        are_nested = set(table.columns or ()) < set(table.rows)
        if are_nested and why_counts(np.nan_to_num(_squared(table).values[0])):
            return "counts", "whole numbers, largest on the diagonal"
        return "scores", "its rows are not its columns"
    found, reason = guess_kind(table.values)
    if found == "counts" and options.get("floor") is not None:
        return "scores", "a floor is given"
    return found, reason


def _squared(table: Table) -> Table:
    """Return a table with every stimulus both as a row and as a column."""
    if table.rows is None or table.columns is None:
        return table
    labels = list(dict.fromkeys([*table.rows, *table.columns]))
    values = np.full((len(table.values), len(labels), len(labels)), np.nan)
    rows = np.array([labels.index(label) for label in table.rows])
    columns = [labels.index(label) for label in table.columns]
    values[:, rows[:, None], columns] = table.values
    return table._replace(values=values, columns=labels, rows=None)


def fit_table(table: Table, kind: str | None, options: Json) -> Json:
    """Analyse a table, and say how it was read. The `options` come before the table's own."""
    options = {name: x for name, x in [*table.options.items(), *options.items()] if x is not None}
    kind, reason = choose_kind(table, kind, options)
    if kind != "scores" and table.rows is not None:
        table = _squared(table)
        if kind == "counts":  # a response that was never given has no column
            table = table._replace(values=np.nan_to_num(table.values))
    if kind == "counts":
        table = table._replace(values=blanks_as_zeros(table.values))
    options.setdefault("stimuli", table.columns)
    if kind == "dissimilarity":
        for name in options.keys() - {"stimuli", "dims", "p", "seed"}:
            raise InputError(f"{name} applies to scores and similarities, not to distances")
        result = fit_map(table.values, **options)
    else:
        options.setdefault("trained", table.rows)
        is_named = kind == "scores" and table.measure not in ("", "score")
        options.setdefault("measure", table.measure if is_named else MEASURES[kind])
        values = _without_a_filler_diagonal(table.values) if kind == "similarity" else table.values
        options["facts"] = {"seeds": list(table.seeds)} if table.seeds else {}
        result = fit_law(values, counts=kind == "counts", excuses=table.excuses, **options)
    result["notes"][:0] = table.notes
    return result | {"read": _how_it_was_read(table, kind, reason), "read_as": kind}


def _without_a_filler_diagonal(values: Array) -> Array:
    """Zeros on the diagonal of similarities only fill the place."""
    if np.nan_to_num(values.diagonal(0, 1, 2)).any():
        return values
    return np.where(np.eye(values.shape[1]), np.nan, values)


def _how_it_was_read(table: Table, kind: str, reason: str) -> str:
    seeds, rows, columns = table.values.shape
    size = f"{columns} stimuli"
    if table.rows is not None or rows != columns:
        size = f"{rows} trained and {columns} tested stimuli"
    if seeds > 1:
        size += f" and {seeds} {'seeds' if kind == 'scores' else 'subjects'}"
    used = f" Its columns: {table.source}." if table.source else ""
    return f"Read {table.layout} of {size} as {KINDS[kind]} ({reason}).{used}"
