"""Read a long table: one score a row, or one trial a row."""

import collections
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..support import Array, InputError, Json
from ..support.fields import read_truth
from . import columns, trials
from .cells import (
    MISSING,
    MOST_CELLS,
    MOST_GROUPS,
    Cells,
    Row,
    Table,
    as_labels,
    is_value,
    number,
    value_of,
    without_affixes,
)
from .kinds import why_counts


class Asked(NamedTuple):
    """The columns that the user named."""

    train: str | None = None
    test: str | None = None
    score: str | None = None
    by: Sequence[str] = ()

    def parts(self) -> dict[str, str]:
        """Return the names that were given, by part."""
        named = {"train": self.train, "test": self.test, "score": self.score}
        return {part: name for part, name in named.items() if name is not None}


def find_header(rows: Sequence[Row], asked: Asked) -> int | None:
    """Return the row that names a long table's columns, if one does."""
    names = [name.lower() for name in [*asked.parts().values(), *asked.by]]
    for i, row in enumerate(rows[:20]):
        if len(row) < 2 or i + 1 == len(rows):
            continue
        if names and any(cell.lower() in names for cell in row):
            return i
        if not names and _looks_like_a_header(row, rows[i + 1 :]):
            return i
    if names:
        widest = max(rows[:20], key=len)
        columns.spelled(next(iter([*asked.parts().values(), *asked.by])), widest)
    return None


def _looks_like_a_header(row: Row, below: Sequence[Row]) -> bool:
    if len(row) > 2 + max(each.written for each in below[:5]) or len(row) < len(below[-1]) - 1:
        return False  # a title
    labels = {cell for each in below[:200] for cell in each[:1]}
    if sum(cell in labels for cell in row) > len(row) / 2:
        return False  # a matrix whose stimuli have such names as "true" and "target"
    if sum(columns.holds(name, columns.WORDS["test"]) for name in row) > 3:
        return False  # a matrix whose columns are "Pred 0", "Pred 1", ...
    parts = columns.find_parts(row, {})
    if _numbered_columns(row):
        return "train" in parts and len(row) - len(_numbered_columns(row)) > 1 + (row[0] == "")
    if "test" not in parts:
        return False
    return "train" in parts or columns.find_score(row) is not None


def _numbered_columns(header: Sequence[str]) -> list[str]:
    """Return the columns that are named by stimuli, as in: seed, train, 0, 15, 30."""
    numbered = [name for name in header if is_value(name)]
    if "mean" in header and all(name.endswith("%") for name in numbered):  # quantiles
        return []
    return numbered if len(numbered) > 2 else []


def read_long(header: Row, rows: list[Row], asked: Asked) -> list[Table]:
    """Return one table, or one for each value of a column that splits the rows."""
    cells = _by_column(header, rows)
    names = list(cells)
    parts = {part: columns.spelled(name, names) for part, name in asked.parts().items()}
    by = [columns.spelled(name, names) for name in asked.by]
    if numbered := _numbered_columns(names):
        cells = _melted(cells, numbered)
    parts = columns.find_parts([name for name in cells if name not in by], parts)
    if "test" not in parts:
        raise InputError("cannot tell which column holds the tested stimulus: name it with --test")
    options = _options(cells)
    rest = [name for name in cells if name not in [*parts.values(), *by, *options, "g"]]
    if "score" not in parts and (score := _score_column(cells, parts, rest)):
        parts["score"] = score
        rest.remove(score)
    notes: list[str] = []
    if "score" in parts:
        by += _splitting_columns(cells, parts, rest, by)
    elif "train" not in parts:
        raise InputError("cannot tell which column holds the scores: name it with --score")
    else:
        cells, notes = trials.answered(cells, parts)
        conditions, alike = trials.conditions(cells, parts, rest)
        by += conditions
        notes += [f"The trials are pooled over {name}, which changes little." for name in alike]
    tables = []
    for group, part in _groups(cells, by).items():
        table = _table(part, parts)
        tables.append(
            table._replace(group=group, options=_options(part), notes=[*notes, *table.notes])
        )
    return tables


def _by_column(header: Row, rows: list[Row]) -> Cells:
    while rows and len(rows[-1]) == 1 and rows[-1].written < 2:  # a footnote
        rows = rows[:-1]
    while rows and len(rows[-1]) == 1 and not is_value(rows[-1][0]) and len(header) > 2:
        rows = rows[:-1]
    rows = [row for row in rows if not MISSING.issuperset(cell.lower() for cell in row[:3])]
    rows = [row for row in rows if row != header]  # as when files are joined end to end
    if not rows:
        raise InputError("the table has a header but no rows")
    width = max(map(len, rows))
    has_row_names = width == len(header) + 1 and len({row[0] for row in rows}) == len(rows)  # R's
    names = ["", *header] if has_row_names else list(header)
    for i, row in enumerate(rows, 1):
        if row.written < len(names) or len(row) > len(names):
            raise InputError(
                f"row {i}, on line {row.line}, has {row.written} cells where the header has "
                f"{len(header)}: mark a missing one with NA"
            )
    twice = [name for name, count in collections.Counter(names).items() if name and count > 1]
    if twice:
        raise InputError(f"two columns are named {twice[0]}")
    return {
        name: [row[i] if i < len(row) else "" for row in rows]
        for i, name in enumerate(names)
        if name
    }


def _melted(cells: Cells, numbered: Sequence[str]) -> Cells:
    """Turn a column for each tested stimulus into a row for each."""
    count = len(cells[numbered[0]])
    long = {name: column * len(numbered) for name, column in cells.items() if name not in numbered}
    long["test"] = [name for name in numbered for _ in range(count)]
    long["score"] = [cell for name in numbered for cell in cells[name]]
    return long


def _options(cells: Cells) -> Json:
    """Return the settings of a fit that gengrad's own tables carry, as columns of one value."""
    names = ["floor", "period"]
    if "measure" in cells and "g" in cells:
        names += ["dims", "p", "measure"]
    found: Json = {}
    for name in names:
        if name in cells:
            first, *others = set(cells[name])
            found[name] = None
            if name == "measure" and not others:
                found[name] = first
            elif is_value(first) and not others:
                found[name] = as_labels([first])[0]
    return found


def _are_responses(parts: Mapping[str, str]) -> bool:
    return columns.holds(parts["test"], columns.RESPONSE)


def _score_column(cells: Cells, parts: Mapping[str, str], rest: Sequence[str]) -> str | None:
    """Return the column of scores, or None if each row is a trial to count."""
    numeric = [name for name in rest if any(map(is_value, cells[name][:1000]))]
    measured = [name for name in numeric if not _is_bookkeeping(cells, parts, name)]
    passed_over = set(numeric) - set(measured) if measured else set()
    named = columns.find_score([name for name in rest if name not in passed_over])
    if _are_responses(parts):
        if named and columns.holds(named, "count counts freq frequency n similarity distance"):
            return named
        return trials.tally_column(cells, parts, numeric)
    others = [name for name in measured if name != named]
    if named == "n" and others:  # more often the size of a sample
        raise InputError(f"n or {others[0]} could hold the scores: choose with --score")
    if named or not numeric:
        return named
    candidates = measured or numeric
    if len(candidates) > 1:
        raise InputError(
            f"{' or '.join(candidates[:4])} could hold the scores: choose with --score"
        )
    return candidates[0]


def _is_bookkeeping(cells: Cells, parts: Mapping[str, str], name: str) -> bool:
    """Say whether a column is a spread, a fixed size of sample, or the change in the stimulus."""
    kind = columns.kind_named(name)
    if kind == "counts":
        return len(set(cells[name])) == 1
    if kind == "dissimilarity" and "train" in parts:
        columns_read = (cells[each][:1000] for each in (parts["train"], parts["test"], name))
        trained, tested, given = (np.array([*map(number, x)], float) for x in columns_read)
        return bool(np.isclose(abs(trained - tested), given).mean() > 0.5)
    return columns.holds(name, columns.SPREADS)


def _splitting_columns(
    cells: Cells, parts: Mapping[str, str], rest: Sequence[str], by: Sequence[str]
) -> list[str]:
    """Return the columns, such as an algorithm's name, for whose values the table repeats."""
    tested = cells[parts["test"]]
    pairs = list(zip(cells.get(parts.get("train", ""), tested), tested, *(cells[x] for x in by)))
    found = []
    for name in rest:
        values = set(cells[name])
        counts = collections.Counter(zip(cells[name], pairs))
        if len(values) < 2 or len(counts) == len(set(pairs)):
            continue  # it says nothing that the stimuli do not
        # Each value of such a column has the same number of rows in all its cells.
        usual: dict[str, int] = {}
        for (value, _), often in collections.Counter(
            (x, n) for (x, _), n in counts.items()
        ).items():
            usual[value] = max(usual.get(value, 0), often)
        regular = sum(usual.values())
        is_text = not all(map(is_value, values))
        coverage = len(counts) / (len(values) * len({pair[:2] for pair in pairs}))
        if regular < 0.8 * len(counts) or coverage < (0.3 if is_text else 0.8):
            continue  # a measurement
        if not is_text and not columns.holds(name, "method algorithm algo condition group"):
            raise InputError(
                f"the column {name} splits the rows: use --by {name}, or rename it seed if it "
                "tells agents apart, or episode"
            )
        found.append(name)
        pairs = [(*pair, value) for pair, value in zip(pairs, cells[name])]
    return found


def _groups(cells: Cells, by: Sequence[str]) -> dict[str, Cells]:
    if not by:
        return {"": cells}
    members: dict[str, list[int]] = {}
    for i, values in enumerate(zip(*(cells[name] for name in by))):
        group = ", ".join(f"{name}={value}" for name, value in zip(by, values))
        members.setdefault(group, []).append(i)
    if len(members) > MOST_GROUPS:
        raise InputError(
            f"{' and '.join(by)} splits the rows into {len(members):,} tables, and the limit is "
            f"{MOST_GROUPS}: rename it seed if it tells agents apart"
        )
    return {
        group: {name: [column[i] for i in rows] for name, column in cells.items()}
        for group, rows in members.items()
    }


def _stimuli(cells: Cells, parts: Mapping[str, str]) -> tuple[list[Hashable], list[Hashable]]:
    """Return each row's trained and tested stimulus. One that is not given is None."""
    tested = cells[parts["test"]]
    trained = cells[parts["train"]] if "train" in parts else []
    for part, column in ("train", trained), ("test", tested):
        if "" in column:
            raise InputError(f"row {column.index('') + 1} has nothing under {parts[part]}")
    if trained and not set(as_labels(trained)) & set(as_labels(tested)):
        bare = [
            dict(zip(each, without_affixes(each))) for each in (list({*trained}), list({*tested}))
        ]
        if set(bare[0].values()) & set(bare[1].values()):
            trained = [bare[0][label] for label in trained]
            tested = [bare[1][label] for label in tested]
    both = as_labels(trained + tested)
    return both[: len(trained)] or [None] * len(tested), both[len(trained) :]


def _ordered(labels: Sequence[Hashable]) -> list[Hashable]:
    distinct = list(dict.fromkeys(labels))
    are_numbers = all(isinstance(label, int | float) for label in distinct)
    return sorted(distinct) if are_numbers else distinct  # type: ignore[type-var]


def _positions(labels: Sequence[Hashable], order: Sequence[Hashable]) -> Array:
    place = {label: i for i, label in enumerate(order)}
    return np.array([place[label] for label in labels])


def _table(cells: Cells, parts: Mapping[str, str]) -> Table:
    """Gather the rows into [seed, trained, tested]: counts by their sum, scores by their mean."""
    trained, tested = _stimuli(cells, parts)
    kind = columns.kind_named(parts["score"]) if "score" in parts else "counts"
    if kind is None and _are_responses(parts) and all(map(str.isdigit, cells[parts["score"]])):
        kind = "counts"
    rows = _ordered(trained)
    across = _ordered(tested)
    if (
        set(rows) == set(across)
        or kind in ("counts", "similarity", "dissimilarity")
        or _is_triangle(trained, tested)
    ):
        rows = across = _ordered(trained + tested)
    seeds = as_labels(cells[parts["seed"]]) if "seed" in parts else [0] * len(tested)
    shape = len(set(seeds)), len(rows), len(across)
    if math.prod(shape) > MOST_CELLS:
        raise InputError(f"{shape[0]:,} seeds of {shape[2]:,} stimuli pass {MOST_CELLS:,} cells")
    at = _positions(seeds, _ordered(seeds)), _positions(trained, rows), _positions(tested, across)
    scores = _scores(cells, parts, trained, tested)
    known = ~np.isnan(scores)
    total = np.zeros(shape)
    count = np.zeros(shape)
    np.add.at(total, at, np.where(known, scores, 0))
    np.add.at(count, at, known)
    if kind is None or parts.get("score") == "score":  # as in a crosstab for each subject
        are_named = columns.holds(parts.get("train", ""), columns.STIMULUS)
        if are_named and rows == across and why_counts(total.sum(0)):
            kind = "counts"
    values = total if kind == "counts" else total / np.where(count, count, np.nan)
    notes = []
    if kind != "counts" and count.max() > 1:
        notes.append(_repeats_note(parts, count))
    used = [f"{part} is {name}" if part != name else name for part, name in parts.items()]
    used.sort(key=lambda words: " is " in words)
    layout = "a long table" if "score" in parts else "one trial a row"
    table = Table(values, across, layout, None if rows == across else rows, kind, notes=notes)
    return table._replace(
        source=", ".join(used),
        measure=parts.get("score", ""),
        excuses=_excuses(cells, parts, trained),
        seeds=_ordered(seeds),
    )


def _is_triangle(trained: Sequence[Hashable], tested: Sequence[Hashable]) -> bool:
    """Say whether each pair stands in one order alone, with no stimulus against itself."""
    n = len({*trained, *tested})
    pairs = set(zip(trained, tested))
    return n > 2 and len(pairs) == n * (n - 1) / 2 and all((b, a) not in pairs for a, b in pairs)


def _scores(
    cells: Cells, parts: Mapping[str, str], trained: Sequence[Hashable], tested: Sequence[Hashable]
) -> Array:
    if "score" not in parts:
        return np.ones(len(tested))
    words = [{"true": "1", "false": "0"}.get(cell.lower(), cell) for cell in cells[parts["score"]]]
    try:
        scores = np.array(words, float)
    except ValueError:
        places = (f"the {parts['score']} of train {a}, test {b}" for a, b in zip(trained, tested))
        scores = np.array(list(map(value_of, words, places)))
    scores[~_has_learned(cells, parts)] = np.nan
    return scores


def _has_learned(cells: Cells, parts: Mapping[str, str]) -> Array:
    if "learned" not in parts:
        return np.ones(len(cells[parts["test"]]), bool)
    words = cells[parts["learned"]]
    short = {"t": "1", "f": "0", "y": "1", "n": "0", "1.0": "1", "0.0": "0", "": "1"}
    truths = {word: read_truth("learned", short.get(word.lower(), word)) for word in set(words)}
    return np.array([truths[word] for word in words])


def _excuses(
    cells: Cells, parts: Mapping[str, str], trained: Sequence[Hashable]
) -> dict[Hashable, str]:
    learned = _has_learned(cells, parts)
    return {label: "no agent learned it" for label, has in zip(trained, learned) if not has}


def _repeats_note(parts: Mapping[str, str], count: Array) -> str:
    most = f"Up to {count.max():.0f} rows"
    if "episode" in parts:
        return (
            f"{most} of a cell differ by {parts['episode']}. They are averaged, and are no seeds."
        )
    if "seed" in parts:
        return f"{most} share a cell and a {parts['seed']}, and are averaged as episodes."
    return (
        f"{most} share a cell, and are averaged as one agent's episodes. If they come from "
        "separate agents, tell those apart by a column named seed."
    )
