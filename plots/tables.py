"""Records as CSV."""

import csv
import io
from collections.abc import Sequence

from ..support import InputError
from .panels import safe

Record = dict[str, object]  # one row of a long table, by column


def as_csv(records: Sequence[Record]) -> str:
    r"""Return records that share their columns as the text of a file.

    >>> as_csv([{"name": "=1+1", "score": -2}])
    "name,score\n'=1+1,-2\n"
    """
    if not records or any(record.keys() != records[0].keys() for record in records):
        raise InputError(
            "these results do not fit in one table: save them one at a time, or use --json"
        )
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(records[0])
    writer.writerows(map(_cell, record.values()) for record in records)
    return text.getvalue()


def _cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith(("=", "+", "-", "@")):  # a spreadsheet would run it as a formula
        return f"'{safe(value)}"
    return safe(value)
