"""Beta's interval, the rival curves, and the one verdict."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..support import Array, Json
from .evidence import Evidence, ScoreEvidence
from .fitting import BETA, BETA_RANGE, FLOOR, HEIGHT, SCALE, Fit, curvature, refine
from .intervals import jackknife
from .search import Candidate, tested
from .spaces import Physical

NAMED_BETAS = {"exponential": 1.0, "gaussian": 2.0}
EDGES = np.log(BETA_RANGE)
LEAST_REACH = 0.003  # of an interval of log beta, for the precision of the fit itself


class Uncertainty(NamedTuple):
    """How sure a fit is."""

    beta: tuple[float, float]
    refits: dict[str, Fit]  # without each seed, each fold of the cells, and so on


def _variance(fit: Fit, evidence: Evidence, column: int) -> float:
    """Return the square of the change of a parameter that adds 1 to the loss, as the rest adapt."""
    hessian = curvature(fit, evidence.whole)[0][0]
    at = column - fit.theta.shape[1]
    unit = np.eye(len(hessian))
    return abs(float(np.linalg.solve(hessian + 1e-9 * unit, unit[at])[at]))


def jackknife_reach(refits: Iterable[Fit], column: int) -> float:
    """Return how far a parameter's widest jackknife interval reaches."""
    return max((float(jackknife(again.theta[:, column])) for again in refits), default=0.0)


def uncertainty(fit: Fit, evidence: Evidence) -> Uncertainty:
    """Return an interval that spans beta's profile interval and each of its jackknife intervals.

    The first follows a loss that is no parabola, as where the floor is in doubt. The others allow
    for noise that runs through an agent's row, and for misfit.
    """
    # A few steps show how the data pull at the fit. Many would let it slip into another valley.
    refits = {
        name: refine(fit, data, steps=4, damping=1e-5)[0]
        for name, data in evidence.resamples().items()
    }
    half = LEAST_REACH
    if not evidence.is_independent():
        half = max(half, jackknife_reach(refits.values(), BETA))
    ends = [*_profile_interval(fit, evidence), fit.theta[0, BETA] - half, fit.theta[0, BETA] + half]
    low, high = np.exp(np.clip([min(ends), max(ends)], *EDGES))
    return Uncertainty((float(low), float(high)), refits)


def _profile_interval(fit: Fit, evidence: Evidence) -> list[float]:
    """Return the log betas at which the loss meets its allowance, once all else is refitted."""
    allowance = evidence.allowance(fit) + 1e-15
    half = (allowance * _variance(fit, evidence, BETA)) ** 0.5
    steps = np.clip(half, LEAST_REACH, 0.5) * np.array([0, 0.7, 1.2, 2, 4, 10])
    log_betas = (fit.theta[0, BETA] + np.array([-steps, steps])).clip(*EDGES)
    starts = fit.take([0] * log_betas.size)._replace(held=(*fit.held, BETA))
    starts.theta[:, BETA] = log_betas.ravel()
    loss = refine(starts, evidence.whole, steps=40, tolerance=1e-4, damping=1e-3)[1]
    rise = np.sqrt((loss - loss.min()) / allowance).reshape(log_betas.shape)
    return list(map(_crossing, log_betas, rise, EDGES))


def _crossing(places: Array, rise: Array, edge: float) -> float:
    """Return where the rise last passes 1, going outwards, or the edge if it never does."""
    last = np.flatnonzero(rise <= 1).max(initial=0)
    if last == len(rise) - 1:
        return edge
    return float(np.interp(1, rise[last : last + 2], places[last : last + 2]))


def rivals_of(free: Candidate, evidence: Evidence) -> dict[str, Candidate]:
    """Fit the exponential, the Gaussian and the line in the same space."""
    found = {"free": free}
    for name, beta in (NAMED_BETAS | {"linear": 1.0}).items():
        starts = free.fit.take([0, 0])._replace(held=(BETA,), linear=name == "linear")
        starts.theta[:, BETA] = np.log(beta)
        if name == "linear":  # it ends at its scale, so it starts with a longer one
            farthest = np.log(free.fit.distances().max() + 1e-12)
            starts.theta[:, SCALE] = min(starts.theta[0, SCALE] + 0.5, farthest), farthest + 0.1
        else:
            starts = starts.take([0])
        found[name] = tested(starts, evidence)
    return found


def shape_of(beta: float, low: float, high: float, line: str) -> str:
    """Name the shape that an interval of beta allows. The `line` is best, standing or out.

    A name needs its rivals ruled out: for the exponential, the Gaussian and beta 0.5.

    >>> shape_of(1.1, 0.9, 1.3, "out"), shape_of(1.1, 0.9, 2.1, "out"), shape_of(6, 1.9, 20, "out")
    ('exponential', 'undetermined', 'undetermined')
    >>> shape_of(1.04, 1.01, 1.07, "out"), shape_of(1.4, 1.3, 1.5, "out")
    ('undetermined', 'compressed')
    """
    if line == "best":
        return "linear"
    for name, named in NAMED_BETAS.items():
        if low <= named <= high:
            is_alone = named / 2 < low and high < named * 2 and line == "out"
            return name if is_alone else "undetermined"
    if line == "standing" or any(is_near_miss(beta, low, high, x) for x in NAMED_BETAS.values()):
        return "undetermined"
    return "stretched" if high < 1 else "compressed"


def is_near_miss(beta: float, low: float, high: float, named: float) -> bool:
    """Say whether beta, or an end of its interval, is too near a named one for another name."""
    return abs(beta / named - 1) < 0.1 or 0.96 * low < named < 1.04 * high


def _line_status(rivals: dict[str, Candidate], evidence: Evidence) -> str:
    line = rivals["linear"].errors
    free = rivals["free"].errors
    if evidence.is_independent():  # a likelihood ratio, as for beta's interval
        allowance = evidence.allowance(rivals["free"].fit)
        if line[0] < free[0] - allowance:
            return "best"
        return "standing" if line[0] < free[0] + allowance / 2 else "out"
    if evidence.beats(line, free):
        return "best"
    return "standing" if line.mean() - free.mean() < 0.25 * abs(free.mean()) else "out"


class Judgement(NamedTuple):
    """All that is found of the curve in one space."""

    rivals: dict[str, Candidate]
    sure: Uncertainty
    shape: str
    has_curve: bool  # some curve predicts better than a constant
    floor_reach: float  # of the floor's 95% interval; 0 if it is known, and inf if it is unknown
    misfit: tuple[float, float] | None  # the residuals and the seeds' noise, where none fits
    constant_errors: Array

    @property
    def fit(self) -> Fit:
        """The curve with a free beta."""
        return self.rivals["free"].fit

    @property
    def best(self) -> Fit:
        """The curve that the verdict is about."""
        return self.rivals["linear"].fit if self.shape == "linear" else self.fit


def judge(chosen: Candidate, evidence: Evidence, contenders: Sequence[Candidate] = ()) -> Judgement:
    """Judge the curve in a space. Beta's interval also spans those in the `contenders`' spaces."""
    sure = uncertainty(chosen.fit, evidence)
    ends = [sure.beta, *(uncertainty(other.fit, evidence).beta for other in contenders)]
    low = float(np.min(ends))
    high = float(np.max(ends))
    rivals = rivals_of(chosen, evidence)
    constant = evidence.constant_errors()
    has_curve = any(_beats_a_constant(each.errors, constant, evidence) for each in rivals.values())
    line = _line_status(rivals, evidence)
    floor_reach = _floor_reach(rivals["linear" if line == "best" else "free"].fit, evidence, sure)
    if floor_reach == np.inf:  # the start of an exponential is nearly straight too
        is_bent = evidence.beats(chosen.errors, rivals["linear"].errors)
        line = "out" if is_bent else "standing"
    shape = shape_of(chosen.fit.beta, low, high, line)
    misfit = _misfit(rivals["linear" if line == "best" else "free"].fit, evidence)
    if misfit is not None:
        spread = np.nanstd(evidence.rough_g[evidence.others])
        if shape not in ("stretched", "compressed") or misfit[0] > 0.35 * spread:
            shape = "undetermined"
    if not has_curve:
        shape = "undetermined"
        floor_reach = np.inf if floor_reach else 0
    sure = sure._replace(beta=(low, high))
    return Judgement(rivals, sure, shape, has_curve, floor_reach, misfit, constant)


def _beats_a_constant(errors: Array, constant: Array, evidence: Evidence) -> bool:
    if evidence.beats(errors, constant, margin=0.8):
        return True
    is_halved = 2 * errors.mean() < constant.mean() and constant.mean() > 1e-4
    return bool(is_halved and not evidence.is_independent())


def _floor_reach(fit: Fit, evidence: Evidence, sure: Uncertainty) -> float:
    """The floor is found only if the curve has nearly come down to it, and pins it."""
    if fit.theta.shape[1] <= FLOOR or FLOOR in fit.held:
        return 0.0
    half = (evidence.allowance(fit) * _variance(fit, evidence, FLOOR)) ** 0.5
    if not fit.linear:
        half = max(half, jackknife_reach(sure.refits.values(), FLOOR))
    d = np.unique(fit.distances()[0][evidence.others].round(12))
    lowest, next_lowest = fit.similarity(np.array([[d[-1], d[max(len(d) - 2, 0)]]]))[0]
    is_one_drop = next_lowest > 0.7  # which any floor below it would fit as well
    if is_one_drop or lowest > 0.25 or half > 0.2 * (1 - fit.theta[0, FLOOR]):
        return np.inf
    return float(max(half, 1e-9))


def _misfit(fit: Fit, evidence: Evidence) -> tuple[float, float] | None:
    """Return the residuals and the seeds' noise, if the first are large beside the second."""
    found = evidence.misfit(fit) if isinstance(evidence, ScoreEvidence) else None
    if found is None or found[0] < max(0.03, 2.5 * found[1]):
        return None
    return found


def beta_fields(judged: Judgement) -> Json:
    """Return beta and its interval. One at the edge of its search is no estimate, but a bound."""
    if not judged.has_curve:
        return {"beta": None, "beta_ci": None, "beta_seed_ci": None}
    beta = judged.fit.beta
    is_inside = 1.02 * BETA_RANGE[0] < beta < 0.98 * BETA_RANGE[1]
    found: Json = {"beta": beta if is_inside else None, "beta_ci": list(judged.sure.beta)}
    found["beta_seed_ci"] = None
    if is_inside and "seeds" in judged.sure.refits:
        half = min(float(jackknife(judged.sure.refits["seeds"].theta[:, BETA])), 5)
        found["beta_seed_ci"] = (beta * np.exp([-half, half])).clip(*judged.sure.beta)
    return found


def curve_fields(judged: Judgement, evidence: Evidence, floor: float | None) -> Json:
    """Return a fit as a result holds it: its curves, as shares of the own score above `floor`.

    Where that is None, they are left in the evidence's units.
    """
    fit = judged.fit
    d = fit.distances()[0]
    near = evidence.others
    if not isinstance(evidence, ScoreEvidence):  # a stimulus with no confusions lies anywhere
        near = near & (evidence.rough_g > 0) if (near & (evidence.rough_g > 0)).any() else near
    grid = np.linspace(0, d[near].max(), 61)

    def line(other: Fit) -> Array:
        """Return each version's curve, with its points spread as widely as the fit's."""
        spread = other.distances()[:, near].mean(1) / (d[near].mean() + 1e-12)
        similarity = other.similarity(grid * spread[:, None])
        if other.theta.shape[1] <= FLOOR:
            return similarity
        height, own_floor = other.theta[:, [HEIGHT, FLOOR]].T[..., None]
        score = own_floor + height * (1 - own_floor) * similarity
        return np.asarray(score if floor is None else (score - floor) / (1 - floor))

    half = np.max([jackknife(line(again)) for again in judged.sure.refits.values()], axis=0)
    free = line(fit)[0]
    band = np.array([free - half, free + half])
    errors = {name: each.errors for name, each in judged.rivals.items()}
    errors["flat"] = judged.constant_errors
    held_out = {name: max(each.mean(), 0) ** 0.5 for name, each in errors.items()}
    return beta_fields(judged) | {
        "shape": judged.shape,
        "space": fit.space.name,
        "height": free[0],
        "scale": np.exp(fit.theta[0, SCALE]),
        "exponent": fit.beta,
        "points": None if isinstance(fit.space, Physical) else fit.x[:, 0].T,
        "distance": d,
        "held_out": None if evidence.is_independent() else held_out,
        "grid": grid,
        "curves": {name: line(each.fit)[0] for name, each in judged.rivals.items()},
        "band": band if floor is None else band.clip(0, max(1, free[0])),
    }


def in_words(result: Json, reason: str) -> str:
    """Return the verdict. `reason` says why, if there is no curve."""
    subject = f"gradient of {result['measure']}"
    shape = result["shape"]
    if shape == "flat":
        return (
            f"The {subject} is flat: {reason}, so Shepard's exponential has no decay to describe."
        )
    if result["beta_ci"] is None:
        return f"The shape of the {subject} is undetermined: {reason}."
    low, high = result["beta_ci"]
    sure = beta_in_words(result["beta"], low, high)
    if shape == "exponential":
        verdict = f"The {subject} is exponential, as Shepard's law says: {sure}."
    elif shape == "linear":
        verdict = f"The {subject} is linear, not Shepard's exponential: a line predicts it best."
    elif shape != "undetermined":
        name = "Gaussian" if shape == "gaussian" else f"a {shape} exponential"
        if low > 3:
            name = f"a cliff ({name})"
        verdict = f"The {subject} is {name}, not Shepard's exponential (beta 1): {sure}."
    else:
        law = "possible" if low <= 1 <= high else "ruled out"
        if law == "ruled out" and is_near_miss(result["beta"] or 0, low, high, 1):
            law = "a near miss"
        verdict = (
            f"The shape of the {subject} is undetermined, with Shepard's exponential (beta 1) "
            f"{law}: {sure}."
        )
    if result["misfit"] is not None:
        verdict += (
            f" No curve fits within the noise of seeds: the best misses by {result['misfit']:.2f} "
            f"of the height, where that noise is {result['seed_noise']:.2f}."
        )
    return verdict


def beta_in_words(beta: float | None, low: float, high: float) -> str:
    """Give beta and its interval. An end at the edge of the search is open.

    >>> beta_in_words(None, 7.5, 20), beta_in_words(4, 2, 20)
    ('beta is at least 7.50', 'beta is 4.00 (95% interval 2.00 to 20 or more)')
    """
    is_low_open = low <= 1.001 * BETA_RANGE[0]
    is_high_open = high >= 0.999 * BETA_RANGE[1]
    if beta is None and is_low_open and is_high_open:
        return "beta could be anything"
    if beta is None:
        return f"beta is at least {low:.2f}" if is_high_open else f"beta is at most {high:.2f}"
    start = f"{BETA_RANGE[0]:g} or less" if is_low_open else f"{low:.2f}"
    end = f"{BETA_RANGE[1]:g} or more" if is_high_open else f"{high:.2f}"
    return f"beta is {beta:.2f} (95% interval {start} to {end})"
