"""What fit_law is given, checked: the scores, their labels, and the question."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from .. import metrics
from ..support import Array, InputError
from . import maps
from .designs import Labels, as_label, as_numbers


@dataclass(frozen=True)
class Question:
    """What is known beforehand, and what is asked for."""

    floor: float | None
    period: float | None
    dims: int | None
    p: float | None
    seed: int
    are_counts: bool


def names_of(labels: Labels) -> list[Hashable]:
    """Return labels as a result holds them: a stimulus with no name gets its position."""
    return [int(label[1:]) if isinstance(label, _Unnamed) else label for label in labels]


class _Unnamed(str):
    """The label of a stimulus that has none. Its position is no number to measure distance by."""


def checked_scores(scores: object) -> Array:
    """Return scores as [seed, trained, tested], with NaN where they are missing."""
    try:
        found = metrics.unmasked(scores)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise InputError("scores must be a table of numbers") from None
    if found.ndim == 1:  # the scores after training on one stimulus
        found = found[None]
    if found.ndim not in (2, 3) or not found.size or found.shape[-1] < 2:
        raise InputError(f"scores must be (n, n) or (seeds, n, n) with n >= 2, not {found.shape}")
    if np.isinf(found).any():
        raise InputError("scores must be finite; mark a missing score with NaN")
    return found.reshape(-1, *found.shape[-2:])


def checked_labels(labels: Labels | None, count: int, name: str, each: str) -> list[Hashable]:
    """Return one distinct label for each row or column, made up if none are given."""
    if labels is None:
        return [_Unnamed(f"#{i}") for i in range(count)]
    given = labels if np.iterable(labels) else [labels]
    found = [as_label(label) for label in given]
    if not len(found) == len(set(found)) == count:
        raise InputError(f"{name} must be {count} different labels, one for each {each}")
    if any(isinstance(label, float) and not np.isfinite(label) for label in found):
        raise InputError(f"{name} must be finite")
    return found


def check_question(question: Question, tested: Labels) -> None:
    """Refuse a space, floor or period that these stimuli cannot have."""
    maps.check_space(len(tested), question.dims, question.p)
    if question.floor is not None and not np.isfinite(question.floor):
        raise InputError(f"the floor must be finite, not {question.floor}")
    if question.floor and question.are_counts:
        raise InputError("counts have no floor but 0: leave it out, or read them as scores")
    if question.period is not None:
        if not 0 < question.period < np.inf:
            raise InputError(f"the period must be above 0, not {question.period}")
        if as_numbers(tested) is None:
            raise InputError("a period needs stimuli that are labelled by numbers")
