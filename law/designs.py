"""What a table of scores can be asked.

square      each stimulus is both trained and tested on, so g and a latent space can be had
partial     few are trained on, so the curve is fitted against physical distance
one agent   every row shows the same, as when one agent stands in all: the partial design again
"""

import numbers
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..support import Array
from .equations import known_mean, physical_distance

FEWEST_STIMULI = 5
Labels = Sequence[Hashable]


class Design(NamedTuple):
    """The part of a table that is fitted, in the order of its stimuli."""

    name: str
    scores: Array  # [seed, trained, tested]
    trained: Labels
    tested: Labels
    notes: list[str]
    mixture: Labels = ()  # what its one row trained on, if that was several stimuli

    def is_own(self) -> Array:
        """Mark each agent's own stimulus."""
        homes = [self.mixture or [one] for one in self.trained]
        marks = [[other in home for other in self.tested] for home in homes]
        return np.reshape(np.array(marks, bool), (len(self.trained), len(self.tested)))

    def distances(self, period: float | None) -> Array | None:
        """Return each cell's physical distance, if the stimuli are numbers."""
        differences = self.differences(period)
        if differences is None or len(differences) == 1:
            return None if differences is None else differences[0]
        ranges = differences.max((1, 2), keepdims=True, initial=1e-300)
        return np.asarray(np.linalg.norm(differences / ranges, axis=0))  # until they are weighed

    def differences(self, period: float | None) -> Array | None:
        """Return each cell's distance along each parameter, as [parameter, trained, tested]."""
        origins = self.mixture or self.trained
        points = as_points([*origins, *self.tested])
        if points is None:
            return None
        rows = len(origins)
        found = np.array([physical_distance(x[:rows], period, x[rows:]) for x in points.T])
        if self.mixture and self.trained:  # distance counts from its nearest stimulus
            return np.asarray(found.min(1, keepdims=True))
        return found[:, : len(self.trained)]


def as_numbers(labels: Labels) -> Array | None:
    """Return labels as an array, if they are all numbers."""
    if all(isinstance(label, numbers.Real) for label in labels):
        return np.array(labels, float)
    return None


def as_label(value: object) -> Hashable:
    """Return a stimulus as a label. JSON holds a grid's pair of values as a list."""
    if isinstance(value, list | np.ndarray):
        return tuple(map(as_label, value))
    return value.item() if isinstance(value, np.generic) else value


def as_points(labels: Sequence[object]) -> Array | None:
    """Return [label, parameter], if the labels are all numbers or all pairs of numbers.

    >>> as_points([(1, 2), (3, 4)]).shape, as_points([1, 2]).shape, as_points(["a", 1])
    ((2, 2), (2, 1), None)
    """
    rows = [x if isinstance(x, tuple | list) else [x] for x in labels]
    are_numbers = all(isinstance(x, numbers.Real) for row in rows for x in row)
    if are_numbers and set(map(len, rows)) in ({1}, {2}):
        return np.array(rows, float)
    return None


def _in_order(labels: Labels) -> list[int]:
    values = as_numbers(labels)
    return list(range(len(labels))) if values is None else np.argsort(values).tolist()


def _part(design: Design, rows: Sequence[int], columns: Sequence[int]) -> Design:
    return design._replace(
        scores=design.scores[:, list(rows)][:, :, list(columns)],
        trained=[design.trained[i] for i in rows],
        tested=[design.tested[j] for j in columns],
    )


def choose_design(
    scores: Array,
    trained: Labels,
    tested: Labels,
    floor: float | None,
    excuses: Mapping[Hashable, str],
    mixture: Labels = (),
) -> Design:
    """Return what can be fitted, with a note on each stimulus that is left out.

    A trained stimulus may be None, for unknown. `excuses` say why a row is empty.
    """
    whole = Design("square", scores, trained, tested, [], mixture)
    whole = _part(whole, _in_order(trained), _in_order(tested))
    if list(trained) == [None] or _is_one_agent(known_mean(whole.scores), whole.is_own()):
        return _one_agent(whole)
    reasons = _unusable_rows(whole, floor, excuses)
    rows = [i for i, label in enumerate(whole.trained) if label not in reasons]
    shared = [i for i in rows if whole.trained[i] in whole.tested]
    is_mostly_square = len(shared) >= max(FEWEST_STIMULI, 0.5 * len(whole.tested), 0.5 * len(rows))
    if is_mostly_square or len(shared) == len(whole.tested):
        place = {label: j for j, label in enumerate(whole.tested)}
        reasons |= {x: "it was never trained on" for x in whole.tested if x not in whole.trained}
        reasons |= {whole.trained[i]: "it was never tested on" for i in rows if i not in shared}
        square = _part(whole, shared, [place[whole.trained[i]] for i in shared])
        return _linked(square, reasons)
    partial = _part(whole, rows, range(len(whole.tested)))
    return partial._replace(name="partial", notes=left_out_notes(reasons))


def _unusable_rows(
    design: Design, floor: float | None, excuses: Mapping[Hashable, str]
) -> dict[Hashable, str]:
    mean = known_mean(design.scores)
    is_own = design.is_own()
    own = known_mean(np.where(is_own, mean, np.nan), axis=1)
    others = mean[~is_own & ~np.isnan(mean)]
    # With no floor to go by, an agent has failed if it is no better at home than most are abroad.
    low = np.quantile(others, 0.25) if len(others) else -np.inf
    typical = np.nanmedian(own) if not np.isnan(own).all() else np.nan
    reasons: dict[Hashable, str] = {}
    for label, row, score in zip(design.trained, mean, own):
        if np.isnan(row).all():
            reasons[label] = excuses.get(label, "it has no scores")
        elif np.isnan(score) and label in design.tested and not np.isnan(typical):
            reasons[label] = "its score on itself is missing"
        elif floor is not None and score <= floor:
            reasons[label] = f"its score on itself is not above the floor of {floor:g}"
        elif floor is None and score <= low < typical - 0.5 * np.ptp(others):
            reasons[label] = "its score on itself is no higher than those between far stimuli"
    return reasons


def _linked(square: Design, reasons: dict[Hashable, str]) -> Design:
    """Leave out the stimuli that have no score with any other."""
    known = ~np.isnan(known_mean(square.scores)) & ~square.is_own()
    is_linked = (known | known.T).sum(1) > 0
    for label, linked in zip(square.trained, is_linked):
        if not linked:
            reasons[label] = "it has no score with any other stimulus"
    kept = np.flatnonzero(is_linked).tolist()
    return _part(square, kept, kept)._replace(notes=left_out_notes(reasons))


def left_out_notes(reasons: Mapping[Hashable, str]) -> list[str]:
    """Return a note for each reason that stimuli were left out."""
    notes = []
    for reason in dict.fromkeys(reasons.values()):
        labels = [str(label) for label, own in reasons.items() if own == reason]
        more = f" and {len(labels) - 12} more" if len(labels) > 12 else ""
        notes.append(f"Left out of the fit, each because {reason}: {', '.join(labels[:12])}{more}.")
    return notes


def _is_one_agent(mean: Array, is_own: Array) -> bool:
    """Say whether the score depends on the tested stimulus, and not on the trained one."""
    rows = ~np.isnan(mean).all(1)
    mean = mean[rows]
    is_own = is_own[rows]
    profile = known_mean(mean)
    if len(mean) < 2 or np.isnan(profile).any() or np.isnan(mean).mean() > 0.25:
        return False
    deviation = mean - profile
    noise = np.nanstd(deviation) * np.sqrt(len(mean) / (len(mean) - 1))
    fall = np.ptp(profile)
    at_home = deviation[is_own & ~np.isnan(mean)]
    if not len(at_home):
        return bool(noise < 0.02 * fall)
    differs = profile.std() > 2.5 * noise / np.sqrt(len(mean)) and profile.std() > noise
    has_no_home = (
        at_home.mean() < min(2.5 * noise / np.sqrt(len(at_home)), 0.1 * fall) + 1e-9 * fall
    )
    return bool(differs and has_no_home)


def _one_agent(whole: Design) -> Design:
    """Pool the rows. Distance counts from the best stimulus, or from the middle of a plateau."""
    scores = known_mean(whole.scores, axis=1)[:, None]
    profile = known_mean(scores)[0]
    near_top = np.flatnonzero(
        profile >= np.nanmax(profile) - 0.03 * np.ptp(profile[~np.isnan(profile)])
    )
    peak = near_top[len(near_top) // 2]
    if near_top[0] == 0:
        peak = 0
    elif near_top[-1] == len(profile) - 1:
        peak = near_top[-1]
    origin = whole.tested[peak]
    start = "Every row shows the same scores, so they are taken as one agent's"
    if len(whole.trained) == 1:
        start = "These are one agent's scores"
    note = (
        f"{start}. Its training is unknown, so distance counts from {origin}, where it does best."
    )
    return Design("one agent", scores, [origin], whole.tested, [note])
