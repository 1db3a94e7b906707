"""A log with one trial a row: a stimulus, the response to it, and whatever else was noted."""

from collections.abc import Mapping, Sequence

import numpy as np
import scipy

from ..support import Array
from . import columns
from .cells import MISSING, MOST_GROUPS, Cells, is_value


def tally_column(cells: Cells, parts: Mapping[str, str], numeric: Sequence[str]) -> str | None:
    """Return the column of counts, if the trials have been tallied so that no row repeats."""
    whole = [name for name in numeric if all(map(str.isdigit, cells[name]))]
    for name in reversed(whole):
        if columns.holds(name, columns.ASIDES):
            continue
        measures = [x for x in numeric if x == name or len(set(cells[x])) > MOST_GROUPS]
        keys = [column for each, column in cells.items() if each not in measures]
        if len(set(zip(*keys))) == len(cells[name]) and "episode" not in parts:
            return name
    return None


def answered(cells: Cells, parts: Mapping[str, str]) -> tuple[Cells, list[str]]:
    """Return the trials that have a response, and a note on any others."""
    stimuli = set(cells[parts["train"]]) - {""}
    responses = cells[parts["test"]]
    kept = [i for i, x in enumerate(responses) if x in stimuli or x.lower() not in MISSING]
    if len(kept) in (0, len(responses)):
        return cells, []
    note = f"{len(responses) - len(kept):,} trials have no response, and are left out."
    return {name: [column[i] for i in kept] for name, column in cells.items()}, [note]


def conditions(
    cells: Cells, parts: Mapping[str, str], rest: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Return the columns by which the confusions differ, and those by which they do not."""
    stimulus = _codes(cells[parts["train"]])
    response = _codes(cells[parts["test"]])
    pairs = list(zip(stimulus, response))
    differing: list[str] = []
    alike = []
    for name in rest:
        values = cells[name]
        if columns.holds(name, "condition method model algorithm algo"):
            differing.append(name)
            continue
        if columns.holds(name, columns.ASIDES) or not 1 < len(set(values)) <= MOST_GROUPS:
            continue
        is_of_a_subject = "seed" in parts and _decides(cells[parts["seed"]], values)
        if _decides(pairs, values) or (is_of_a_subject and all(map(is_value, values))):
            continue  # such as whether the response was right, or an age
        if _chance_of_no_difference(_codes(values), stimulus, response) < 0.001:
            differing.append(name)
        else:
            alike.append(name)
    return differing, alike


def _codes(column: Sequence[str]) -> Array:
    return np.unique(column, return_inverse=True)[1]


def _decides(keys: Sequence[object], values: Sequence[str]) -> bool:
    return len(set(zip(keys, values))) == len(set(keys))


def _chance_of_no_difference(condition: Array, stimulus: Array, response: Array) -> float:
    """Return p from Pearson's test that each stimulus draws the same responses throughout."""
    statistic = 0.0
    freedom = 0
    for each in range(stimulus.max() + 1):
        its_trials = stimulus == each
        table = scipy.stats.contingency.crosstab(condition[its_trials], response[its_trials]).count
        test = scipy.stats.chi2_contingency(table, correction=False)
        statistic += test.statistic
        freedom += test.dof
    return float(scipy.stats.chi2.sf(statistic, max(freedom, 1)))
