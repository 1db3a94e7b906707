"""The analysis of a train-by-test matrix."""

import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.random import Generator
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from .. import metrics
from ..metrics import Array
from ..support import InputError
from .equations import (
    _mean,
    asymmetry,
    curve,
    physical_distance,
    shepard_normalize,
    triangle_breaks,
)
from .fitting import BETA_RANGE, FIXED_BETA, Fit, _best_start, refine
from .intervals import jackknife

MIN_STIMULI, MAX_STIMULI, MAX_DIMS = 5, 150, 5
EMPTY = dict.fromkeys((
    "returns", "g", "points", "dims", "p", "stress", "collapsed", "beta", "beta_ci", "latent",
    "physical", "asymmetry", "asymmetry_ci", "asymmetry_p", "triangle", "prediction", "tolerance",
))  # fmt: skip


class Tested(NamedTuple):
    """A fit to all of g, and its squared error on each pair when that pair was held out."""

    fit: Fit
    errors: Array

    def beats(self, other: "Tested", by: float = 1.0) -> bool:
        """Say whether the errors are below `by` times the other's by two standard errors, or,
        since a few huge errors blunt that test, below a third of the other's."""
        gain = by * other.errors - self.errors - 1e-7
        clear = gain.mean() * np.sqrt(len(gain) - 1) > 2 * gain.std()
        return bool(clear or 1e-5 < 3 * self.errors.mean() < other.errors.mean())


class Evidence:
    """g, with the versions of it that lack a seed, a fold of the pairs, or both."""

    def __init__(self, versions: Array, rng: Generator) -> None:
        self.g, self.without_seed = g, without_seed = versions[0], versions[1:]
        n, seeds, folds = len(g), len(without_seed), min(len(g), 10)
        rank = rng.permutation(n)  # every stimulus loses about as many pairs in each fold
        fold = np.where(np.eye(n), -1, (rank[:, None] + rank) % folds)
        hidden = fold == np.arange(folds)[:, None, None]
        self.without_fold = np.where(hidden, np.nan, g)
        # One agent's quirks run through a whole row, where a spare dimension could learn them and
        # predict the rest of that row. So held-out pairs are taken from a held-out seed.
        rest = np.where(np.isnan(without_seed), g, without_seed) if seeds else g[None]
        f, s = np.indices((folds, len(rest))).reshape(2, -1)
        f, s = (f, s) if n <= 30 else (f[f % len(rest) == s], s[f % len(rest) == s])
        self.hidden, self.train = hidden[f], np.where(hidden[f], np.nan, rest[s])
        self.alone = g + (seeds - 1) * (g - rest[s])  # that seed's own g, to first order
        self.pairs = np.triu(~np.isnan(g), 1)

    def errors(self, predicted: Array) -> Array:
        """Return each pair's held-out squared error, less the scatter of the seeds about g."""
        errors = (predicted - self.alone) ** 2 - (self.g - self.alone) ** 2
        return np.where(self.hidden, errors, 0).sum(0)[self.pairs] / self.hidden.sum(0)[self.pairs]

    def test(self, fit: Fit) -> Tested:
        fits = refine(fit, self.train)[0]
        return Tested(fit, self.errors(fits.at(fits.distances()[0])))

    def repeats(self, fit: Fit) -> list[Fit]:
        """Refit without each seed, which shows the noise of training, and without each fold,
        which shows that of one matrix and the curve's misfit."""
        return [refine(fit, g)[0] for g in (self.without_seed, self.without_fold) if len(g)]


def _dissimilarity(g: Array) -> Array:
    d = np.nanmax(g) - g
    np.fill_diagonal(d, 0)
    return d


def _spaces(data: Evidence, dims: int | None, p: float | None, rng: Generator) -> list[Tested]:
    """Add dimensions while that predicts held-out pairs better. Return the choice, then any
    other space that predicts a little better, but not clearly."""
    g, n, tried = data.g, len(data.g), list[Tested]()
    # Far pairs all have g near 0, so their distances are better found by way of near ones.
    links = np.where(g > 0.1, -np.log(g.clip(0.01, 0.999)), 6).clip(max=6)
    paths = [scipy.sparse.csgraph.shortest_path(links ** (1 / beta), "D") for beta in (1, 3)]
    chosen = None
    for k in [dims] if dims else range(1, min((n - 1) // 4, MAX_DIMS) + 1):  # Kruskal's rule
        starts = [metrics.classical_scaling(path, k, rng).T for path in paths]
        starts += [metrics.nmds(_dissimilarity(g), k, starts=8 if n < 40 else 1).points.T]
        if chosen is not None:
            starts += [np.vstack([chosen.fit.x[:, 0], 0.05 * rng.standard_normal(n)])]
        best = None
        for metric in [p] if p else [2, 1][:k]:
            if metric != 2 and k > 1:  # the axes matter, so try the points at several angles
                flat = starts[2] if best is None else best.fit.x[:, 0]
                turns = np.linalg.qr(rng.standard_normal((40, k, k)))[0] @ flat
                rough = [metrics.stress(_dissimilarity(g), x.T, p=metric) for x in turns]
                starts = list(turns[np.argsort(rough)[:3]])
            tried.append(data.test(_best_start(g, starts, metric, "free")))
            best = tried[-1] if best is None or tried[-1].beats(best, by=0.9) else best
        assert best is not None
        if chosen is not None and not best.beats(chosen, by=0.9):
            break
        chosen = best
    assert chosen is not None
    return [chosen, *(other for other in tried if other.errors.mean() < chosen.errors.mean())]


def _judge(spaces: list[Tested], data: Evidence) -> dict[str, Any]:
    """Describe the first space's curve: beta, its interval, the rival curves and the verdict."""
    free, fit, g = spaces[0], spaces[0].fit, data.g
    repeats = [data.repeats(space.fit) for space in spaces]
    ends = [
        space.fit.theta[0, 2] + side * (jackknife(again.theta[:, 2]) + 1e-3)
        for space, both in zip(spaces, repeats)
        for again in both
        for side in (-1, 1)
    ]
    low, high = np.exp(np.clip([min(ends), max(ends)], *np.log(BETA_RANGE)))
    rivals = {"free": free}
    for name in "exponential", "gaussian", "linear":
        rivals[name] = data.test(_best_start(g, [fit.x[:, 0]], fit.p, name, fit.given))
    flat = Tested(fit, data.errors(_mean(data.train[:, data.pairs], 1)[:, None, None]))
    best = min(rivals.values(), key=lambda rival: rival.errors.mean())
    standing = [name for name, beta in FIXED_BETA.items() if low <= beta <= high]
    standing = [name for name in standing if not best.beats(rivals[name], by=0.8)]
    if rivals["linear"].beats(free):
        standing = ["linear"]
    elif rivals["linear"].errors.mean() < 1.25 * free.errors.mean():
        standing.append("linear")
    known = best.beats(flat, by=0.8) or 2 * best.errors.mean() < flat.errors.mean()
    if not known:
        shape = "flat" if g[data.pairs].std() < 0.1 else "undetermined"
    elif standing:
        shape = standing[0] if len(standing) == 1 else "undetermined"
    else:
        shape = "stretched" if high < 1 else "compressed" if low > 1 else "undetermined"
    d = fit.distances()[0][0]
    grid = np.linspace(0, d.max(), 61)

    def line(fit: Fit) -> Array:  # each version's curve, with its points spread as widely as d
        return fit.at(grid * (fit.distances()[0].mean((1, 2)) / d.mean())[:, None])

    half = np.max([jackknife(line(again)) for again in repeats[0]], 0)
    height, scale, beta = fit.theta[0, 0], *np.exp(fit.theta[0, 1:])
    return {
        "shape": shape,
        "standing": standing,
        "beta": beta if known else None,
        "beta_ci": [low, high] if known else None,
        "height": height,
        "scale": scale,
        "points": fit.x[:, 0].T if len(fit.x) else None,
        "distance": d,
        "held_out": {
            name: max(r.errors.mean(), 0) ** 0.5 for name, r in (rivals | {"flat": flat}).items()
        },
        "grid": grid,
        "curves": {name: line(rival.fit)[0] for name, rival in rivals.items()},
        "band": (line(fit) + [[-1], [1]] * half).clip(0, max(1, height)),
    }


def _map(dissimilarity: Array, dims: int, p: float, seed: int) -> dict[str, Any]:
    found = metrics.nmds(dissimilarity, dims, p=p, seed=seed)
    return found._asdict() | {"dims": dims, "p": p}


def _least_map(
    dissimilarity: Array, dims: int | None, p: float | None, seed: int
) -> dict[str, Any]:
    """Unless given, add dimensions while stress is above 0.05 and one more cuts it by a third."""
    found = _map(dissimilarity, dims or 1, p or 2, seed)
    for k in [] if dims else range(2, min((len(dissimilarity) - 1) // 4, MAX_DIMS) + 1):
        if found["stress"] < 0.05:
            break
        if (more := _map(dissimilarity, k, p or 2, seed))["stress"] > found["stress"] * 2 / 3:
            break
        found = more
    return found


def fit_map(
    dissimilarities: Array,
    stimuli: Sequence[Any] | None = None,
    dims: int | None = None,
    p: float | None = None,
    seed: int = 0,
    **unused: Any,
) -> dict[str, Any]:
    """Embed dissimilarities[seed, i, j], averaged over the seeds and the two directions."""
    if unused:
        raise InputError(f"{min(unused)} applies to scores and similarities, not to distances")
    mean = dissimilarities[0] if len(dissimilarities) == 1 else _mean(dissimilarities)
    mean = mean if np.array_equal(mean, mean.T) else _mean(np.array([mean, mean.T]))
    _check_space(len(mean), dims, p)
    with threadpool_limits(1):
        found = _least_map(mean, dims, p, seed)
    notes = ["Distances have no scale of generalization, so they give a map but no beta."]
    if found["collapsed"]:
        notes.append("NMDS collapsed into clumps, so the map's distances mean little.")
    space = f"{found['dims']} dimension" + "s" * (found["dims"] > 1)
    verdict = f"The map has {space} and a stress of {found['stress']:.4f}."
    labels = list(stimuli or range(len(mean)))
    result = {"kind": "gradient", "stimuli": labels, "fitted": np.arange(len(mean)), "notes": notes}
    found["dissimilarity"] = mean if len(mean) <= MAX_STIMULI else None
    return EMPTY | found | result | {"shape": "undetermined", "verdict": verdict}


def _check_space(n: int, dims: int | None, p: float | None) -> None:
    if n > metrics.MAX_POINTS:
        raise InputError(f"there may be at most {metrics.MAX_POINTS:,} stimuli, not {n:,}")
    if dims is not None and not 1 <= dims < n:
        raise InputError(f"dims must be between 1 and {n - 1}, not {dims}")
    if p is not None and not 1 <= p < np.inf:
        raise InputError(f"p must be finite and at least 1, not {p}")


def _interpolate(at: Any, values: Array, x: Array) -> Array:
    order = np.argsort(values)
    return np.array([np.interp(at, values[order], axis[order]) for axis in x])


def _validate_prediction(fit: Fit, g: Array, values: Array) -> dict[str, Any]:
    """Leave out each inner stimulus, place it between its neighbours, and predict its row of g."""
    inner = np.argsort(values)[1:-1]
    inner = inner[:: len(inner) // 20 + 1]
    out = np.arange(len(g)) == inner[:, None]
    fits = refine(fit, np.where(out[:, :, None] | out[:, None, :], np.nan, g))[0]
    for r, (i, rest) in enumerate(zip(inner, ~out)):
        fits.x[:, r, i] = _interpolate(values[i], values[rest], fits.x[:, r, rest])
    errors = abs(fits.at(fits.distances()[0]) - g)[out]
    errors[out] = np.nan

    def margin(errors: Array) -> float:
        return float(np.nanquantile(errors, 0.95, method="higher"))

    covered = [
        row[~np.isnan(row)] <= margin(np.delete(errors, r, 0)) for r, row in enumerate(errors)
    ]
    return {
        "margin": margin(errors),
        "error": np.nanmean(errors),
        "coverage": np.concatenate(covered).mean(),
    }


def predict(result: dict[str, Any], trained: float, tested: float) -> tuple[float, list[float]]:
    """Return g between two stimuli within the measured range, and its 95% interval."""
    if result.get("prediction") is None:
        raise InputError("prediction needs a fitted curve over stimuli that are numbers")
    kept, latent = np.array(result["fitted"]), result["latent"]
    values = np.array(result["stimuli"], float)[kept]
    if not all(values.min() <= value <= values.max() for value in (trained, tested)):
        raise InputError(f"can predict only from {values.min():g} to {values.max():g}")
    x = _interpolate([trained, tested], values, np.array(latent["points"]).T)
    z = metrics.minkowski(x[:, 0] - x[:, 1], result["p"]) / latent["scale"]
    g, margin = float(curve(z, latent["height"], result["beta"])), result["prediction"]["margin"]
    return g, [max(g - margin, 0.0), min(g + margin, max(1.0, g))]


def tolerance(p: Array, change: Array, share: float) -> dict[str, Any]:
    """Return the largest tested change up to which every p[i, j] / p[i, i] is at least `share`.

    `held` is how often that promise holds for a stimulus left out of the calculation.

    >>> p = np.array([[1, 0.95, 0.9], [0.92, 1, 0.95], [0.5, 0.93, 1]])
    >>> tolerance(p, physical_distance(np.arange(3)), 0.9)["change"]
    1.0
    """
    if not 0 < share <= 1:
        raise InputError(f"the share must be above 0 and at most 1, not {share}")
    kept = p / np.where(p.diagonal() > 0, p.diagonal(), np.nan)[:, None]
    known, change = ~np.isnan(kept) & ~np.eye(len(p), dtype=bool), change.round(9)

    def largest(cells: Array) -> float:
        first_failure = np.where(cells & (kept < share), change, np.inf).min()
        return float(change[cells & (change < first_failure)].max(initial=0))

    held = []
    for out in np.eye(len(p), dtype=bool):
        own = out[:, None] | out
        held += list(kept[known & own & (change <= largest(known & ~own))] >= share)
    return {"share": share, "change": largest(known), "held": np.mean(held) if held else None}


def _asymmetry_test(p: Array, without_seed: Array) -> dict[str, Any]:
    """A t-test over seeds: a permutation test of 5 seeds could never reach 5%."""
    value, left_out = float(asymmetry(p)), asymmetry(without_seed)
    if np.isnan(value) or len(left_out) < 2 or np.isnan(left_out).any():
        return {"asymmetry": value}
    half, df = float(jackknife(left_out)), len(left_out) - 1
    t = abs(value) / (half + 1e-12) * scipy.special.stdtrit(df, 0.975)
    interval = [value - half, value + half]
    return {
        "asymmetry": value,
        "asymmetry_ci": interval,
        "asymmetry_p": 2 * scipy.special.stdtr(df, -t),
    }


def _verdict(result: dict[str, Any]) -> str:
    shape, beta, latent = result["shape"], result["beta"], result["latent"]
    if shape == "flat":
        pairs = result["g"][np.triu_indices(len(result["g"]), 1)]
        return (
            f"The gradient is flat: g stays near {np.nanmean(pairs):.2f} whatever the change, "
            "so there is no decay for Shepard's exponential to describe."
        )
    if beta is None:
        why = "No curve predicts held-out pairs better than a constant" if latent else ""
        return f"The shape is undetermined. {why or result['notes'][-1].rstrip('.')}."
    low, high = result["beta_ci"]
    sure = f"beta is {beta:.2f} (95% interval {low:.2f} to {high:.2f})"
    if shape == "exponential":
        return f"The gradient is exponential, as Shepard's law says: {sure}."
    if shape == "undetermined":
        law = "possible" if low <= 1 <= high else "ruled out"
        return f"The shape is undetermined, with Shepard's exponential (beta 1) {law}: {sure}."
    if shape == "linear":
        return "The gradient is linear, not Shepard's exponential: a line best predicts new pairs."
    name = "Gaussian" if shape == "gaussian" else f"a {shape} exponential"
    return f"The gradient is {name}, not Shepard's exponential (beta 1): {sure}."


def fit_law(
    scores: ArrayLike,
    floor: float = 0.0,
    seed: int = 0,
    *,
    stimuli: Sequence[Any] | None = None,
    period: float | None = None,
    dims: int | None = None,
    p: float | None = None,
) -> dict[str, Any]:
    """Test the law on scores[seed, trained on, tested on], or on one matrix. NaN is missing.

    Scores count from `floor`, the score that means that nothing carried over, and are clipped
    there. Numeric `stimuli`, which may repeat with a `period`, add the fit against physical
    distance and predictions. With no diagonal at all, the scores are taken as similarities.
    """
    scores = metrics.unmasked(scores)
    if (
        scores.ndim not in (2, 3)
        or not 2 <= scores.shape[-1] == scores.shape[-2]
        or not scores.size
    ):
        raise InputError(f"scores must be (n, n) or (seeds, n, n) with n >= 2, not {scores.shape}")
    if np.isinf(scores).any() or not np.isfinite(floor):
        raise InputError("scores and the floor must be finite; mark a missing score with NaN")
    returns, n = scores.reshape(-1, *scores.shape[-2:]), scores.shape[-1]
    labels = list(range(n)) if stimuli is None else list(stimuli)
    if not len(labels) == len(set(labels)) == n:
        raise InputError(f"stimuli must be {n} different labels, one for each row")
    if period is not None and not 0 < period < np.inf:
        raise InputError(f"the period must be above 0, not {period}")
    _check_space(n, dims, p)
    numeric = stimuli is not None and all(isinstance(label, numbers.Real) for label in labels)
    values = np.array(labels, float) if numeric else None

    # Version 0 has every seed, and each later one lacks a seed, or a tenth of them.
    group = np.arange(len(returns)) % 10
    subsets = [group != k for k in range(-1, group.max() + 1 if group.any() else 0)]
    above = np.array([_mean(returns[subset]) for subset in subsets]) - floor
    clipped, directed = int((above[0] < 0).sum()), above.clip(min=0)
    notes = []
    if clipped:
        notes.append(f"{clipped} mean scores lay below the floor of {floor:g} and count as 0.")
    if np.isnan(directed[0].diagonal()).all():
        directed /= max(np.nanmax(directed, initial=1), 1)
        g = shepard_normalize(np.where(np.eye(n), 1, directed)) + np.where(np.eye(n), np.nan, 0)
    else:
        g = shepard_normalize(directed)
    result = EMPTY | {"kind": "gradient", "stimuli": labels, "returns": returns, "g": g[0]}
    result |= {"floor": floor, "clipped": clipped, "period": period, "notes": notes}
    result["directed"] = directed[0]

    order = np.arange(n) if values is None else np.argsort(values)
    ordered = directed[:, order][:, :, order]
    result |= _asymmetry_test(ordered[0], ordered[1:])
    if len(returns) < 2:
        notes.append("One matrix cannot show how seeds vary: asymmetry is untested.")
    if values is not None and n <= MAX_STIMULI and (directed[0].diagonal() > 0).any():
        result["tolerance"] = tolerance(directed[0], physical_distance(values, period), 0.9)
    kept = np.flatnonzero((~np.isnan(g[0]) & ~np.eye(n, dtype=bool)).any(1))
    if lost := [str(label) for label, row in zip(labels, g[0]) if np.isnan(row).all()]:
        names = ", ".join(lost[:12])
        notes.append(f"Left out, with no score above the floor of {floor:g} on itself: {names}.")
    result |= {"fitted": kept, "shape": "undetermined"}
    with threadpool_limits(1):
        _fit(
            result, g[:, kept][:, :, kept], None if values is None else values[kept], dims, p, seed
        )
    return result | {"verdict": _verdict(result)}


def _fit(
    result: dict[str, Any],
    versions: Array,
    values: Array | None,
    dims: int | None,
    p: float | None,
    seed: int,
) -> None:
    """Add to `result` all that the usable stimuli support, and a note for the rest."""
    g, n, notes = versions[0], len(versions[0]), result["notes"]
    pairs = g[np.triu_indices(n, 1)]
    if n < MIN_STIMULI or (~np.isnan(pairs)).sum() < (dims or 1) * n + 4:
        notes.append(
            f"A curve needs at least {MIN_STIMULI} usable stimuli, and more pairs than unknowns."
        )
        return
    if np.nanstd(pairs) < 0.015:
        notes.append("g is nearly the same for every pair, so there is no map and no beta.")
        result["shape"] = "flat"
        return
    if n > MAX_STIMULI:
        notes.append(f"Past {MAX_STIMULI} stimuli there is a map but no curve.")
        result |= _least_map(_dissimilarity(g), dims, p, seed)
        return
    rng = np.random.default_rng(seed)
    data = Evidence(versions, rng)
    spaces = _spaces(data, dims, p, rng)
    fit, latent = spaces[0].fit, _judge(spaces, data)
    result |= _map(_dissimilarity(g), len(fit.x), fit.p, seed)
    result |= {"latent": latent} | {key: latent[key] for key in ("shape", "beta", "beta_ci")}
    if result["collapsed"]:
        notes.append(
            "NMDS collapsed into clumps, so the map shows the points fitted with the curve."
        )
        result["points"] = latent["points"] - latent["points"].mean(0)
        result["stress"] = metrics.stress(_dissimilarity(g), latent["points"], p=fit.p)
    if latent["beta"] is None:
        notes.append(
            "There is no beta, since no curve predicts held-out pairs better than a constant."
        )
        return
    result["triangle"] = {
        "shepard": triangle_breaks(g, 1),
        "fitted": triangle_breaks(g, latent["beta"]),
    }
    if values is not None:
        d = physical_distance(values, result["period"])
        physical = data.test(_best_start(g, [np.zeros((0, n))], 2, "free", d))
        result["physical"] = _judge([physical], data)
        result["prediction"] = _validate_prediction(fit, g, values)
