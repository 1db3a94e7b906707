"""Distances: between stimuli by multidimensional scaling, and between states by behaviour.

    nmds             points whose distances follow the order of the dissimilarities (Kruskal 1964)
    stress           how far given points are from doing so
    psm              the policy similarity metric between two finite MDPs (Agarwal et al. 2021)
    bisimulation     its counterpart for rewards, on-policy or full
    trajectory_psm   PSM between two episodes
    optimal_policy   the policy that PSM is meant for
    transfer         a policy carried over by nearest state, and how wrong it then is

In NMDS only the order matters, so any rising function of true distances is embedded exactly:

>>> x = np.array([0.0, 1.0, 3.0, 7.0, 12.0])
>>> round(nmds(abs(x[:, None] - x) ** 3, dims=1).stress, 4)
0.0

Two states that for ever take different actions are 1 / (1 - gamma) apart:

>>> stay = np.ones((1, 2, 1))
>>> psm(stay, [[1, 0]], stay, [[0, 1]], gamma=0.75)
array([[4.]])
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.random import Generator
from numpy.typing import ArrayLike

from .fast.stress import Array, _Stress, minkowski, minkowski_slope
from .fast.transport import _fixed_point, _solve, _widths
from .support import InputError

__all__ = [
    "Embedding", "bisimulation", "minkowski_slope", "nmds", "optimal_policy", "psm", "stress",
    "trajectory_psm", "transfer",
]  # fmt: skip

MAX_POINTS = 6000
MAX_BYTES = 2e9  # of the couplings between states


class Embedding(NamedTuple):
    points: Array  # (n, dims), centred, at a root-mean-square distance of 1 from the centre
    stress: float  # Kruskal's stress-1 of these points
    collapsed: bool  # the points have fallen into clumps, so their distances mean little


def classical_scaling(dissimilarity: Array, dims: int, rng: Generator) -> Array:
    """Return the leading eigenvectors of -D^2 / 2, doubly centred, as points (Torgerson 1952).

    >>> points = classical_scaling(np.array([[0.0, 2], [2, 0]]), 1, np.random.default_rng(0))
    >>> abs(points).round(6).tolist()
    [[1.0], [1.0]]
    """
    squared = dissimilarity**2
    if np.isnan(squared).any():
        np.nan_to_num(squared, copy=False, nan=float(np.nanmean(squared)))

    def times(v: Array) -> Array:
        v = squared @ (v - v.mean(0))
        return (v.mean(0) - v) / 2

    basis = np.eye(len(squared)) if len(squared) < 50 else None
    if basis is None:  # a few rounds of subspace iteration are enough for a start
        basis = rng.standard_normal((len(squared), dims + 8))
        for _ in range(4):
            basis = np.linalg.qr(times(basis))[0]
    values, vectors = np.linalg.eigh(basis.T @ times(basis))
    return (basis @ vectors * np.sqrt(values.clip(1e-6 * values[-1] + 1e-12)))[:, ::-1][:, :dims]


def unmasked(values: ArrayLike) -> Array:
    """Return an array of floats, with NaN wherever a masked array is masked.

    >>> unmasked(np.ma.masked_equal([1, -9], -9))
    array([ 1., nan])
    """
    return np.ma.filled(np.ma.asarray(values, float), np.nan)


def _read(dissimilarity: ArrayLike, weights: ArrayLike | None, ties: str) -> tuple[Array, _Stress]:
    """Check the input; return the matrix with NaN for what is missing, and its stress function."""
    shape = np.shape(dissimilarity)
    if len(shape) != 2 or shape[0] != shape[1] or shape[0] < 3:
        raise InputError(f"dissimilarities must be a square matrix of 3 or more rows, not {shape}")
    if (n := shape[0]) > MAX_POINTS:
        raise InputError(f"NMDS takes at most {MAX_POINTS:,} points, not {n:,}")
    if ties not in ("primary", "secondary"):
        raise InputError(f"ties must be 'primary' or 'secondary', not {ties!r}")
    matrix = unmasked(dissimilarity)
    upper = ~np.tri(n, dtype=bool)

    def symmetric(matrix: Array, name: str) -> Array:
        above, below = matrix[upper], matrix.T[upper]
        if not np.array_equal(above, below):
            if (abs(above - below) > 1e-6 * np.nanmax(abs(above), initial=0)).any():
                raise InputError(f"{name} must be symmetric: average the two directions first")
            above = np.fmax(above, below)
        if (above < 0).any() or np.isinf(above).any():
            raise InputError(f"{name} must be finite and 0 or more; mark a missing one with NaN")
        return above

    values, w = symmetric(matrix, "dissimilarities"), None
    if weights is not None:
        if np.shape(weights) != shape:
            raise InputError(f"weights must have the shape {shape}, not {np.shape(weights)}")
        w = symmetric(unmasked(weights), "weights")
        values[~(w > 0)] = np.nan
    pairs = np.stack([axis[upper] for axis in np.broadcast_arrays(*np.ogrid[:n, :n])], 1, dtype="i")
    known = ~np.isnan(values)
    if not known.all() or np.isnan(matrix).any():
        matrix = np.zeros(shape)
        matrix[upper] = matrix.T[upper] = values
        pairs, values, w = pairs[known], values[known], None if w is None else w[known]
        if (
            scipy.sparse.csgraph.connected_components(scipy.sparse.csr_array(~np.isnan(matrix)))[0]
            > 1
        ):
            raise InputError("the known dissimilarities must link every point to the others")
    if np.ptp(values) == 0:
        raise InputError("the dissimilarities are all equal, so they have no order to embed")
    if (matrix.diagonal() >= values.max()).all():
        raise InputError("the diagonal is the largest entry: these look like similarities")
    return matrix, _Stress(n, pairs, values, w, ties)


def stress(
    dissimilarity: ArrayLike,
    points: ArrayLike,
    ties: str = "primary",
    p: float = 2,
    weights: ArrayLike | None = None,
) -> float:
    """Return Kruskal's stress-1, sqrt(sum w (d - disparity)^2 / sum w d^2).

    Here distances 3, 2, 1 should rise, so all three disparities are 2: sqrt(2 / 14).

    >>> round(stress([[0, 1, 2], [1, 0, 3], [2, 3, 0]], [[0], [3], [2]]), 3)
    0.378
    """
    x = np.asarray(points, float).T[:, None]
    return float(np.sqrt(_read(dissimilarity, weights, ties)[1](x, p)[0][0]))


def nmds(
    D: ArrayLike,
    dims: int = 2,
    ties: str = "primary",
    p: float = 2,
    starts: int | None = None,
    seed: int = 0,
    weights: ArrayLike | None = None,
) -> Embedding:
    """Place points so that their Minkowski-p distances follow the order of D.

    NaN or a weight of 0 marks a missing cell; 0 is a real value. Tied dissimilarities may get
    different distances under primary ties, and should not under secondary ties. The first start
    is classical and the rest are random: by default 200 on small data, falling to the classical
    one alone from about 550 points.
    """
    matrix, problem = _read(D, weights, ties)
    n, pairs, rng = len(matrix), len(problem.values), np.random.default_rng(seed)
    if not 1 <= dims < n:
        raise InputError(f"dims must be between 1 and {n - 1}, not {dims}")
    if not 1 <= p < np.inf:
        raise InputError(f"p must be finite and at least 1, not {p}")
    starts = int(np.clip(300_000 // pairs, 1, 200)) if starts is None else starts
    if starts < 1:
        raise InputError(f"starts must be at least 1, not {starts}")

    # Points cannot pass each other on a line, and city-block stress is full of kinks. So a search
    # begins in a Euclidean space of 2 or more dimensions, which it leaves at random angles.
    room = max(dims, 2) if starts > 1 else dims
    x = rng.standard_normal((room, starts, n))
    x[:, 0] = classical_scaling(matrix, room, rng).T
    rough = problem.sample(25 * room * n, rng) if pairs > 75 * room * n else problem
    group = max(1, 1_000_000 // len(rough.values))

    def race(x: Array, p: float, keep: int) -> Array:
        runs = [
            rough.descend(x[:, i : i + group], p, 40, 1e-4) for i in range(0, x.shape[1], group)
        ]
        x, squared = (np.concatenate(part, axis) for part, axis in zip(zip(*runs), (1, 0)))
        return x[:, np.argsort(squared, kind="stable")[:keep]]

    if starts > 1 and (room > dims or p != 2):
        x = race(x, 2, starts // 4 + 1)
        turns = np.linalg.qr(rng.standard_normal((starts, room, room)))[0][:, :dims]
        x = np.einsum("sab,bsn->asn", turns, x[:, np.arange(starts) % x.shape[1]])
        x[:, 0] = classical_scaling(matrix, dims, rng).T
    if starts > 1:
        x = race(race(x, p, starts // 4 + 1), p, starts // 50 + 1)
    elif rough is not problem:
        x = race(x, p, 1)
    tolerance = 1e-9 if n < 100 else 1e-6
    finals = [problem.descend(x[:, [i]], p, 1000, tolerance) for i in range(x.shape[1])]
    best, squared = min(finals, key=lambda final: final[1][0])
    misses = 0
    while dims == 1 and misses < starts // 64:  # lift a few points and drop them elsewhere
        x = best.repeat(starts, axis=1)
        lifted = rng.random(x.shape) < 1.5 / n
        x[lifted] = rng.uniform(1.2 * best.min(), 1.2 * best.max(), lifted.sum())
        moved, lower = problem.descend(race(x, p, 1), p, 1000, tolerance)
        misses += lower[0] > 0.9999 * squared[0] - 1e-12
        best, squared = (moved, lower) if lower[0] < squared[0] else (best, squared)

    points = best[:, 0].T - best[:, 0].mean(1)
    if p == 2:  # only Euclidean distances survive a turn onto the principal axes
        points = points @ np.linalg.svd(points, full_matrices=False)[2].T
    points *= np.where(points[0] > 0, -1, 1) / np.sqrt((points**2).sum(1).mean())
    return Embedding(points, float(np.sqrt(squared[0])), _collapsed(rough, points, p))


def _collapsed(problem: _Stress, points: Array, p: float) -> bool:
    """Say whether a tenth of the pairs coincide although their dissimilarity is above 0."""
    d = minkowski(problem.differences(points.T[:, None]), p)[0]
    return bool(np.mean((d < 0.02 * d.mean()) & (problem.values > 0)) >= 0.1)


def total_variation(pi_x: Array, pi_y: Array) -> Array:
    """Return TV[x, y] = sum over a of |pi_x[x, a] - pi_y[y, a]| / 2.

    >>> total_variation(np.array([[1, 0, 0]]), np.array([[0.25, 0.25, 0.5]]))
    array([[0.75]])
    """
    return scipy.spatial.distance.cdist(pi_x, pi_y, "cityblock") / 2


def psm(P_x: Any, pi_x: ArrayLike, P_y: Any, pi_y: ArrayLike, gamma: float = 0.99) -> Array:
    """Return d[x, y] = TV(pi(x), pi(y)) + gamma W1(d)(P^pi(x), P^pi(y)) (Agarwal et al. 2021).

    pi is (S, A). P is (S, A, S), or if sparse that or (S * A, S). A terminal state is one that
    leads to itself, and its row of pi counts like any other: give both tasks the same row there,
    or their endings stay apart for ever.

    Here x takes action 0 once, then action 1 for ever, as y always does:

    >>> psm([[[0, 1]] * 2] * 2, [[1, 0], [0, 1]], [[[1], [1]]], [[0, 1]])
    array([[1.],
           [0.]])
    """
    (chain_x, pi_x), (chain_y, pi_y) = _follow(P_x, pi_x, "x"), _follow(P_y, pi_y, "y")
    _check_pair([chain_x], [chain_y], pi_x, pi_y, gamma)
    return _fixed_point([total_variation(pi_x, pi_y)], [chain_x], [chain_y], gamma)


def bisimulation(
    P_x: Any,
    R_x: ArrayLike,
    P_y: Any,
    R_y: ArrayLike,
    gamma: float = 0.99,
    policies: tuple[ArrayLike, ArrayLike] | None = None,
) -> Array:
    """Return d[x, y] = max over a of |R(x, a) - R(y, a)| + gamma W1(d)(P(x, a), P(y, a)) (Ferns et
    al. 2004), or with `policies` the same under them, with no max (Castro 2020). R is (S, A).

    >>> stay = np.ones((1, 2, 1))
    >>> bisimulation(stay, [[1, 5]], stay, [[2, 0]], gamma=0.5)
    array([[10.]])
    """
    sides = []
    for P, R, pi, name in zip((P_x, P_y), (R_x, R_y), policies or (None, None), "xy"):
        R = np.asarray(R, float)
        if R.ndim != 2 or not np.isfinite(R).all() or (pi is not None and np.shape(pi) != R.shape):
            raise InputError(f"R_{name} must be finite and (states, actions), like its policy")
        pis = [np.eye(R.shape[1])[[a] * len(R)] for a in range(R.shape[1])] if pi is None else [pi]
        chains, pis = map(list, zip(*(_follow(P, pi, name) for pi in pis)))
        sides.append((chains, [np.vecdot(pi, R) for pi in pis], R))
    (chains_x, paid_x, R_x), (chains_y, paid_y, R_y) = sides
    _check_pair(chains_x, chains_y, R_x, R_y, gamma)
    costs = [abs(x[:, None] - y) for x, y in zip(paid_x, paid_y)]
    return _fixed_point(costs, chains_x, chains_y, gamma)


def along(cost: Array, gamma: float) -> Array:
    """Return d[i, j] = cost[i, j] + gamma d[i + 1, j + 1], in one backward pass over two episodes.
    One that has finished waits in its last state. Leading axes hold other pairs of episodes.

    >>> along(np.array([[1.0, 0], [2, 4]]), 0.5)
    array([[5., 4.],
           [6., 8.]])
    """
    d = np.array(cost, float)
    n, m = d.shape[-2:]
    d[..., -1, -1] /= 1 - gamma
    for j in reversed(range(m - 1)):
        d[..., -1, j] += gamma * d[..., -1, j + 1]
    following = np.minimum(np.arange(1, m + 1), m - 1)
    for i in reversed(range(n - 1)):
        d[..., i, :] += gamma * d[..., i + 1, following]
    return d


def trajectory_psm(actions_x: ArrayLike, actions_y: ArrayLike, gamma: float = 0.99) -> Array:
    """Return PSM[i, j] between the steps of two episodes; one that ends repeats its last action.

    A flat list of whole numbers is discrete actions, which are 1 apart if they differ. Floats, or
    an array (steps, dimensions), are continuous, and their mean absolute difference apart.

    >>> trajectory_psm([1, 0], [0, 1, 0], gamma=0.5)
    array([[1.5, 0. , 1. ],
           [0.5, 1. , 0. ]])
    """
    x, y = np.asarray(actions_x), np.asarray(actions_y)
    _check_discount(gamma)
    if not (x.size and y.size and x.ndim == y.ndim > 0 and x.shape[1:] == y.shape[1:]):
        raise InputError(f"the actions must be two lists of one kind, not {x.shape} and {y.shape}")
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise InputError("the actions must be finite")
    if len(x) * len(y) > 10**8:
        raise InputError(f"there may be 100 million pairs of steps, not {len(x):,} x {len(y):,}")
    if x.ndim == 1 and "f" not in x.dtype.kind + y.dtype.kind:
        return along(x[:, None] != y, gamma)
    x, y = x.reshape(len(x), -1), y.reshape(len(y), -1)
    return along(scipy.spatial.distance.cdist(x, y, "cityblock") / x.shape[1], gamma)


def optimal_policy(P: Any, R: ArrayLike, gamma: float = 0.99) -> Array:
    """Return the best policy as (S, A), by policy iteration. Of actions whose values tie to nine
    digits it takes the lowest-numbered, so in a terminal state it takes action 0.

    A reward of -inf forbids its action, and any other that may lead to a state with no way out.

    >>> optimal_policy(np.ones((1, 4, 1)), [[-np.inf, 0, 2, 2]])
    array([[0., 0., 1., 0.]])
    """
    R = unmasked(R)
    if R.ndim != 2 or not R.size or not (np.inf > R).all():
        raise InputError("R must be (states, actions), with no NaN and no +inf")
    _check_discount(gamma)
    P = _transitions(P, R.shape, "P")
    R = _forbid_dead_ends(P, R)
    states = np.arange(len(R))
    action = R.argmax(1)
    for _ in range(10 * R.size):
        value = _policy_value(P[states * R.shape[1] + action], R[states, action], gamma)
        q = R + gamma * (P @ value).reshape(R.shape)
        # Each value is compared with its own size, so that one huge penalty blurs no others.
        highest = q.max(1, keepdims=True)
        best = q >= highest - 1e-9 * abs(highest) - 1e-15
        if best[states, action].all():
            break
        action = np.where(best[states, action], action, q.argmax(1))
    return np.eye(R.shape[1])[best.argmax(1)]


def _forbid_dead_ends(P: Any, R: Array) -> Array:
    """Return R with -inf for each action that risks a state in which all actions are forbidden.
    Within such a state nothing can help, so its actions all tie at 0."""
    forbidden = np.isneginf(R)
    while True:
        doomed: Array = forbidden.sum(1) == R.shape[1]
        risky = (P @ doomed.astype(float)).reshape(R.shape) > 0
        if not (risky & ~forbidden).any():
            return np.where(doomed[:, None], 0, np.where(forbidden, -np.inf, R))
        forbidden |= risky


def _policy_value(chain: Any, reward: Array, gamma: float) -> Array:
    """Return V = r + gamma P V. A solver's error goes with the largest reward, so the equation is
    then solved for that error, until the small values are right as well."""
    value = _solve(chain, reward, gamma)
    for _ in range(2):
        error = reward + gamma * (chain @ value) - value
        error[abs(error) < 1e-14 * abs(value)] = 0  # mere rounding
        if error.any():
            value += _solve(chain, error, gamma)
    return value


def transfer(d: Array, pi_x: Array, P_y: Any, pi_y: Array, gamma: float) -> tuple[Array, Array]:
    """Let each y act as its nearest x does, the first of any that tie. Return those x, and from
    each y the disagreement E[sum of gamma^t TV] with pi_y that follows."""
    nearest = (d <= d.min(0) + 1e-9).argmax(0)
    wrong = abs(pi_x[nearest] - pi_y).sum(1) / 2
    return nearest, _solve(_follow(P_y, pi_x[nearest], "y")[0], wrong, gamma).clip(0)


def transfer_bound(d: Array, gamma: float) -> Array:
    """Return (1 + gamma) / (1 - gamma) min over x of PSM[x, y], which that disagreement never
    passes (Agarwal et al. 2021, Theorem 1).

    >>> transfer_bound(np.array([[2.0], [0.5]]), 0.5)
    array([1.5])
    """
    return (1 + gamma) / (1 - gamma) * d.min(0)


def _check_discount(gamma: float) -> None:
    if not 0 <= gamma < 1:
        raise InputError(f"the discount gamma must be at least 0 and below 1, not {gamma}")


def _distributions(rows: Any, name: str, shape: tuple[int, ...]) -> Any:
    """Return sparse rows that sum to exactly 1, or name the first that is no distribution."""
    rows = scipy.sparse.csr_array(rows, dtype=float, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    totals = rows.sum(1)
    if (bad := ~(abs(totals - 1) < 1e-5) | ((rows < 0).sum(1) > 0)).any():
        at = ", ".join(map(str, np.unravel_index(bad.argmax(), shape)))
        total = totals[bad.argmax()]
        hint = " (let a terminal state lead to itself)" if len(shape) > 1 and not total else ""
        raise InputError(
            f"{name}[{at}] is not a distribution: its entries must be 0 or more and sum to 1, and "
            f"they sum to {total:g}{hint}"
        )
    rows.data /= totals.repeat(np.diff(rows.indptr))
    return rows


def _transitions(P: Any, shape: tuple[int, ...], name: str) -> Any:
    P, (states, actions) = P if scipy.sparse.issparse(P) else np.asarray(P), shape
    if P.shape not in ((states, actions, states), (states * actions, states)):
        raise InputError(f"{name} must have the shape {(states, actions, states)}, not {P.shape}")
    return _distributions(P.reshape((states * actions, states)), name, shape)


def _follow(P: Any, pi: Any, name: str) -> tuple[Any, Array]:
    """Check a task and its policy; return the chain P^pi as sparse (S, S), and pi."""
    pi = pi.toarray() if scipy.sparse.issparse(pi) else np.asarray(pi, float)
    if pi.ndim != 2 or not pi.size:
        raise InputError(f"pi_{name} must be (states, actions), not {pi.shape}")
    pi = _distributions(pi, f"pi_{name}", pi.shape[:1]).toarray()
    mix = scipy.sparse.csr_array(
        (pi.ravel(), np.arange(pi.size), np.r_[0 : pi.size + 1 : pi.shape[1]])
    )
    chain = mix @ _transitions(P, pi.shape, f"P_{name}")
    chain.eliminate_zeros()
    return chain, pi


def _check_pair(xs: Sequence[Any], ys: Sequence[Any], a: Array, b: Array, gamma: float) -> None:
    _check_discount(gamma)
    if a.shape[1] != b.shape[1]:
        raise InputError(
            f"the tasks must share their actions, but have {a.shape[1]} and {b.shape[1]}"
        )
    size = 0.0
    for x, y in zip(xs, ys):
        widths = (zip(*np.unique(_widths(chain), return_counts=True)) for chain in (x, y))
        for (i, n), (j, m) in itertools.product(*widths):
            size += float(n) * m * ((i + j - 1) * 100 + (i + j - 1) ** 2 * (min(i, j) > 1))
    if size > MAX_BYTES:
        raise InputError(
            f"{len(a):,} x {len(b):,} states with these transitions would need "
            f"{size / 1e9:.1f} GB, and the limit is {MAX_BYTES / 1e9:g} GB"
        )
