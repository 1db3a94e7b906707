"""Shepard's law: does generalization fall exponentially with distance in a latent space?

    shepard_normalize   scores to generalization g
    curve               g = A exp(-(d/s)^beta), and its linear rival
    fit_law             the whole analysis of a train-by-test matrix
    fit_map             the part of it that dissimilarities support
    predict, tolerance  what to expect of an untested stimulus
    neutrality          whether a stimulus changes the best behaviour, by PSM
    action_gap          how far one learning curve trails another
    mean_interval       a mean over seeds, with its 95% interval

NMDS followed by a fit biases beta, so NMDS only gives a start: the points and the curve are then
refined together by least squares. The same fit is repeated with a tenth of the pairs left out,
which chooses the space and the curve, and with each seed left out, which gives the intervals.

>>> x = np.arange(9.0)
>>> result = fit_law(np.exp(-abs(x[:, None] - x) / 3))
>>> result["shape"], result["dims"], round(float(result["beta"]), 2)
('exponential', 1, 1.0)
"""

import itertools
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from scipy import special
from scipy.sparse import csgraph
from threadpoolctl import threadpool_limits

from gengrad import metrics
from gengrad.metrics import Array

__all__ = [
    "action_gap",
    "curve",
    "fit_law",
    "fit_map",
    "mean_interval",
    "neutrality",
    "predict",
    "shepard_normalize",
    "tolerance",
]

MIN_STIMULI, MAX_STIMULI, MAX_DIMS = 5, 150, 5
BETA_RANGE = 0.2, 20.0
FIXED_BETA = {"exponential": 1.0, "gaussian": 2.0}
EMPTY = dict.fromkeys((
    "returns", "g", "points", "dims", "p", "stress", "collapsed", "beta", "beta_ci", "latent",
    "physical", "asymmetry", "asymmetry_ci", "asymmetry_p", "triangle", "prediction", "tolerance",
))  # fmt: skip


def shepard_normalize(p: Array) -> Array:
    """Return g[i, j] = sqrt(p[i, j] p[j, i] / (p[i, i] p[j, j])) (Shepard 1987).

    p[i, j] is the score, 0 or more, on stimulus j after training on i. Where one direction is
    missing the other stands for both. A stimulus with no score on itself has no g.

    >>> float(shepard_normalize(np.array([[4.0, 2.0], [0.5, 1.0]]))[0, 1])
    0.5
    """
    own = np.diagonal(p, axis1=-2, axis2=-1)
    own, p = np.where(own > 0, own, np.nan), np.where(np.isnan(p), p.mT, p)
    return np.sqrt(p * p.mT / (own[..., :, None] * own[..., None, :]))


def curve(z: Array, height: Any, beta: Any, linear: bool = False) -> Array:
    """Return A exp(-z^beta) at z = d/s, or the linear rival A max(1 - z, 0).

    >>> round(float(curve(np.array(2.0), 1.0, 2.0)), 4)
    0.0183
    """
    return height * (np.maximum(1 - z, 0) if linear else np.exp(-np.minimum(z**beta, 50)))


def asymmetry(p: Array) -> Array:
    """Return the mean over i < j of p[j, i] / p[i, i] - p[i, j] / p[j, j].

    Each score is a share of what training on the tested stimulus achieves, so a stimulus that is
    merely harder does not count. Above 0, training on the later stimulus transfers better.

    >>> float(asymmetry(np.array([[4.0, 1.0], [3.0, 2.0]])))
    0.25
    """
    own = np.diagonal(p, axis1=-2, axis2=-1)
    share = p / np.where(own > 0, own, np.nan)[..., None, :]
    i, j = np.triu_indices(p.shape[-1], 1)
    return _mean((share.mT - share)[..., i, j], -1)


def triangle_breaks(g: Array, beta: float) -> float:
    """Return the share of triples in which one side of d = (-log g)^(1/beta) is too long.

    A side must pass the other two together by a tenth, since noise breaks half of the exact ties
    on a line. g is kept within 0.01 to 0.99, beyond which it says little about d.

    >>> g = np.exp(-np.array([[0, 1, 4], [1, 0, 1], [4, 1, 0]]))
    >>> triangle_breaks(g, beta=1), triangle_breaks(g, beta=2)
    (1.0, 0.0)
    """
    d = (-np.log(g.clip(0.01, 0.99))) ** (1 / beta)
    i, j, k = np.array(list(itertools.combinations(range(len(g)), 3))).T
    sides = np.sort([d[i, j], d[j, k], d[i, k]], axis=0)
    return float(_mean(np.where(np.isnan(sides[2]), np.nan, sides[2] > 1.1 * sides[:2].sum(0))))


def physical_distance(values: Array, period: float | None = None) -> Array:
    """Return |a - b| for all pairs, the short way round if the values repeat with a period.

    >>> physical_distance(np.array([10, 170]), period=180).tolist()
    [[0, 20], [20, 0]]
    """
    d = abs(values[:, None] - values)
    return d if period is None else np.minimum(d % period, -d % period)


def jackknife(left_out: Array) -> Array:
    """Return the half-width of a 95% interval, from k estimates that each leave one group out.

    >>> round(float(jackknife(np.array([2.5, 2.0, 1.5]))), 3)  # the means of 1, 2, 3 without each
    2.484
    """
    k = len(left_out)
    return special.stdtrit(k - 1, 0.975) * np.sqrt((k - 1) * left_out.var(0))


def mean_interval(by_seed: ArrayLike) -> tuple[float, list[float] | None]:
    """Return a mean over seeds, and Student's 95% interval if there are two or more.

    >>> mean, (low, high) = mean_interval([1, 2, 3])
    >>> mean, round(high, 3)
    (2.0, 4.484)
    """
    x = np.asarray(by_seed, float)
    if len(x) < 2:
        return float(x.mean()), None
    half = float(jackknife((x.sum() - x) / (len(x) - 1)))
    return float(x.mean()), [float(x.mean() - half), float(x.mean() + half)]


def action_gap(steps: Array, curves: dict[str, Array]) -> dict[str, Any]:
    """Compare learning curves, each [seed, step], named baseline, dqn, oracle and perhaps learned.

    The gap is the area between the oracle's and DQN's mean curves, as a share of the box that
    holds those two and the baseline. `closed` is the share of it that the learned K wins back.
    The threshold lies 80% of the way from the baseline's start to its best.

    >>> curves = {"baseline": [[0, 4, 4]], "oracle": [[0, 4, 4]], "dqn": [[0, 0, 4]]}
    >>> found = action_gap(np.array([0, 10, 20]), {k: np.array(v) for k, v in curves.items()})
    >>> float(found["gap"]), found["steps_to_threshold"]["dqn"]
    (0.5, 20)
    """
    names, seeds = list(curves), np.stack(list(curves.values()), axis=1)
    rest = (seeds.sum(0) - seeds) / (len(seeds) - 1) if len(seeds) > 1 else seeds[:0]
    means = np.concatenate([seeds.mean(0, keepdims=True), rest])  # all seeds, then without each
    area = dict(zip(names, np.trapezoid(means, steps).T / np.ptp(steps)))
    boxed = [names.index(name) for name in ("baseline", "dqn", "oracle")]
    box = np.ptp(means[:, boxed], axis=(1, 2))

    def figure(name: str, versions: Array) -> dict[str, Any]:
        interval = versions[0] + jackknife(versions[1:]) * np.array([-1, 1]) if len(rest) else None
        return {name: versions[0], f"{name}_ci": None if interval is None else list(interval)}

    lead = area["oracle"] - area["dqn"]
    found = figure("gap", lead / np.where(box > 0, box, 1))
    found |= {"closed": None, "closed_ci": None}
    if "learned" in area and (lead > 0).all() and (not len(rest) or found["gap_ci"][0] > 0):
        found |= figure("closed", (area["learned"] - area["dqn"]) / lead)
    baseline = means[0, names.index("baseline")]
    threshold = baseline[0] + 0.8 * (baseline.max() - baseline[0])
    reached = {
        name: next(iter(steps[y >= threshold].tolist()), None) for name, y in zip(names, means[0])
    }
    return found | {"threshold": threshold, "steps_to_threshold": reached}


def neutrality(tasks: Sequence[Sequence[Any]], gamma: float = 0.99) -> Array:
    """Return [i, j], the mean PSM between the same start under stimuli i and j.

    tasks[i] lists the envs.MDP that make up the task under stimulus i. At 0 the best behaviour is
    the same under both, so the stimulus is neutral. Equal tasks are solved only once.
    """
    keys = [b"".join(x.tobytes() for part in task for x in part[:5]) for task in tasks]
    distinct, solved = list(dict.fromkeys(keys)), []
    for task in (tasks[keys.index(key)] for key in distinct):
        matrices = [part.matrices() for part in task]
        solved.append(
            [
                (p, metrics.optimal_policy(p, r, gamma), part.start)
                for (p, r), part in zip(matrices, task)
            ]
        )
    d = np.zeros((len(distinct),) * 2)
    for i, j in itertools.combinations_with_replacement(range(len(distinct)), 2):
        for (p_x, pi_x, x), (p_y, pi_y, y) in zip(solved[i], solved[j], strict=True):
            n = min(len(x), len(y))
            same = metrics.psm(p_x, pi_x, p_y, pi_y, gamma).diagonal()[:n]
            d[i, j] = d[j, i] = d[i, j] + same @ (x[:n] + y[:n]) / 2 / len(solved[i])
    index = [distinct.index(key) for key in keys]
    return d[np.ix_(index, index)]


def _mean(x: Array, axis: int | None = 0) -> Array:
    """Return the mean of what is known; NaN, and no warning, where nothing is."""
    count = (~np.isnan(x)).sum(axis)
    return np.nansum(x, axis) / np.where(count, count, np.nan)


class Fit(NamedTuple):
    """One curve in one space, fitted to each of R versions of g."""

    x: Array  # (dims, R, n); there are no dims when the distances are given
    theta: Array  # (R, 3): A, log s and log beta
    p: float
    name: str = "free"  # or "exponential", "gaussian" or "linear"
    given: Any = 0.0  # (n, n) physical distances

    def distances(self) -> tuple[Array, Array]:
        difference = self.x[..., :, None] - self.x[..., None, :]
        return self.given + metrics.minkowski(difference, self.p), difference

    def at(self, d: Array) -> Array:
        height, log_s, log_beta = self.theta.T.reshape(3, -1, *[1] * (d.ndim - 1))
        return curve(d / np.exp(log_s), height, np.exp(log_beta), self.name == "linear")

    def take(self, versions: Any) -> "Fit":
        return self._replace(x=self.x[:, versions], theta=self.theta[versions])


def _normal_equations(fit: Fit, residual: Array, w: Array) -> tuple[Array, Array]:
    """Return J'WJ and J'Wr for the parameters (x, theta), without forming J."""
    (k, count, n), (d, difference) = fit.x.shape, fit.distances()
    height, log_s, log_beta = fit.theta.T[..., None, None]
    z, f, beta = np.maximum(d / np.exp(log_s), 1e-12), fit.at(d), np.exp(log_beta)
    by_s = height * z * (z < 1) if fit.name == "linear" else f * beta * np.minimum(z**beta, 50)
    by_beta = -by_s * np.log(z) * (fit.name == "free")
    by_theta = np.stack([f / height, by_s * (d > 0), by_beta * (d > 0), residual])
    by_x = -by_s / (d + 1e-9) * metrics.minkowski_slope(difference, d, fit.p)
    # A pair moves two points in opposite ways and stands twice in the matrix.
    xx = -2 * np.einsum("arij,brij->raibj", w * by_x, by_x)
    np.einsum("raibi->raib", xx)[:] = -xx.sum(-1)
    xt = 2 * np.einsum("arij,trij->rait", w * by_x, by_theta).reshape(count, k * n, 4)
    tt = np.einsum("srij,trij->rst", w * by_theta[:3], by_theta)
    both = np.block([[xx.reshape(count, k * n, k * n), xt], [xt[..., :3].mT, tt]])
    return both[..., :-1], both[..., -1:]


def refine(fit: Fit, g: Array) -> tuple[Fit, Array]:
    """Move the points and the curve to fit each g[r] (Levenberg-Marquardt); return the errors too.

    NaN cells do not count. The diagonal does, where it is known, and so holds A near 1.
    """
    w, g = 1.0 * ~np.isnan(g), np.nan_to_num(g)
    fit = fit.take(np.arange(len(g)) % len(fit.theta))
    residual = g - fit.at(fit.distances()[0])
    error, damping = (w * residual**2).sum((1, 2)), np.full(len(g), 1e-2)
    (k, _, n), live = fit.x.shape, np.arange(len(g))
    low, high = [0.01, -15, np.log(BETA_RANGE[0])], [100, 15, np.log(BETA_RANGE[1])]
    for _ in range(60):
        now = fit.take(live)
        hessian, slope = _normal_equations(now, residual[live], w[live])
        hessian += damping[live, None, None] * np.eye(k * n + 3)
        step = np.linalg.solve(hessian, slope)[..., 0]
        x = now.x + step[:, :-3].reshape(len(live), k, n).transpose(1, 0, 2)
        new = now._replace(x=x, theta=(now.theta + step[:, -3:]).clip(low, high))
        missed = g[live] - new.at(new.distances()[0])
        gain = error[live] - (w[live] * missed**2).sum((1, 2))
        good, at = gain > 0, live[gain > 0]
        fit.x[:, at], fit.theta[at], residual[at] = x[:, good], new.theta[good], missed[good]
        error[at] -= gain[good]
        damping[live] = np.maximum(damping[live] * np.where(good, 0.25, 6), 1e-7)
        live = live[(abs(gain) > 1e-5 * error[live] + 1e-13) & (damping[live] < 1e5)]
        if not len(live):
            break
    return fit, error


def _best_start(g: Array, xs: Sequence[Array], p: float, name: str, given: Any = 0.0) -> Fit:
    """Refine each configuration (dims, n) from a steep and a gentle curve; return the best fit."""
    betas = [FIXED_BETA.get(name, 1.0)] if name != "free" else [1.0, 3.0]
    x = np.stack([x for x in xs for _ in betas], axis=1)
    fit = Fit(x, np.tile([[1, 0, np.log(beta)] for beta in betas], (len(xs), 1)), p, name, given)
    d = fit.distances()[0]
    unit = d.mean((1, 2)) + 1e-9
    scales = np.log(unit) + np.linspace(-2, 3, 11)[:, None]
    errors = []
    for fit.theta[:, 1] in scales:
        errors.append(np.nansum((g - fit.at(d)) ** 2, (1, 2)))
    fit.theta[:, 1] = scales[np.argmin(errors, 0), np.arange(len(unit))]
    if len(x):  # measure the points in units of s
        x /= np.exp(fit.theta[:, 1, None])
        fit.theta[:, 1] = 0
    fit, error = refine(fit, np.broadcast_to(g, d.shape))
    return fit.take([error.argmin()])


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
    paths = [csgraph.shortest_path(links ** (1 / beta), "D") for beta in (1, 3)]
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
        raise ValueError(f"{min(unused)} applies to scores and similarities, not to distances")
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
        raise ValueError(f"there may be at most {metrics.MAX_POINTS:,} stimuli, not {n:,}")
    if dims is not None and not 1 <= dims < n:
        raise ValueError(f"dims must be between 1 and {n - 1}, not {dims}")
    if p is not None and not 1 <= p < np.inf:
        raise ValueError(f"p must be finite and at least 1, not {p}")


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
        raise ValueError("prediction needs a fitted curve over stimuli that are numbers")
    kept, latent = np.array(result["fitted"]), result["latent"]
    values = np.array(result["stimuli"], float)[kept]
    if not all(values.min() <= value <= values.max() for value in (trained, tested)):
        raise ValueError(f"can predict only from {values.min():g} to {values.max():g}")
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
        raise ValueError(f"the share must be above 0 and at most 1, not {share}")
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
    t = abs(value) / (half + 1e-12) * special.stdtrit(df, 0.975)
    interval = [value - half, value + half]
    return {"asymmetry": value, "asymmetry_ci": interval, "asymmetry_p": 2 * special.stdtr(df, -t)}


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
    scores = np.asarray(scores, float)
    if (
        scores.ndim not in (2, 3)
        or not 2 <= scores.shape[-1] == scores.shape[-2]
        or not scores.size
    ):
        raise ValueError(f"scores must be (n, n) or (seeds, n, n) with n >= 2, not {scores.shape}")
    if np.isinf(scores).any() or not np.isfinite(floor):
        raise ValueError("scores and the floor must be finite; mark a missing score with NaN")
    returns, n = scores.reshape(-1, *scores.shape[-2:]), scores.shape[-1]
    labels = list(range(n)) if stimuli is None else list(stimuli)
    if not len(labels) == len(set(labels)) == n:
        raise ValueError(f"stimuli must be {n} different labels, one for each row")
    if period is not None and not 0 < period < np.inf:
        raise ValueError(f"the period must be above 0, not {period}")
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
