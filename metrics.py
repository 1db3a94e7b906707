"""Distances: between stimuli by multidimensional scaling, and between states by behaviour.

Non-metric MDS (Kruskal 1964) places points so that their distances follow the order of some
dissimilarities, such as 1 - g for Shepard's generalization g (see `law`). It repeats four steps:

    minkowski        the distances d between the points
    disparities      the numbers nearest to d that rise with the dissimilarities
    squared_stress   how far d lies from them, and which way that pulls each point
    descend          a step down that slope

`nmds` does so from many starts. Only the order matters, so any rising function of true distances
is embedded exactly:

>>> x = np.array([0.0, 1.0, 3.0, 7.0, 12.0])
>>> round(nmds(abs(x[:, None] - x) ** 3, dims=1).stress, 4)
0.0

The policy similarity metric (Agarwal et al. 2021) calls two states alike if the best behaviour is
alike from them onward. It is the fixed point of

    d(x, y) = TV(pi(x), pi(y)) + gamma W1(d)(P(x), P(y))

    psm, fixed_point   that equation, between two finite tasks; how it is solved
    trajectory_psm     the same along two episodes
    bisimulation       its counterpart, which compares rewards
    optimal_policy     the policy pi that PSM is meant for
    transfer           a policy carried over by nearest state, and how wrong it then is

`pse.contrastive_loss` trains embeddings to follow this metric.

Two states that for ever take different actions are 1 / (1 - gamma) apart:

>>> stay = np.ones((1, 2, 1))
>>> psm(stay, [[1, 0]], stay, [[0, 1]], gamma=0.75)
array([[4.]])
"""

from typing import NamedTuple

import numpy as np
import scipy
from numpy.random import Generator
from numpy.typing import ArrayLike

from .fast import chains
from .fast import starts as many_starts
from .fast.chains import Transitions
from .fast.pairs import MOST_POINTS, Pairs, read_dissimilarities, unmasked
from .fast.transport import Transport
from .support import Array, InputError

__all__ = [
    "MOST_POINTS",
    "Embedding",
    "along",
    "bisimulation",
    "classical_scaling",
    "descend",
    "disparities",
    "fixed_point",
    "minkowski",
    "minkowski_slope",
    "nmds",
    "optimal_policy",
    "psm",
    "squared_stress",
    "stress",
    "total_variation",
    "trajectory_psm",
    "transfer",
    "transfer_bound",
    "unmasked",
]


# Between stimuli. Points are x[dimension, start, point], so that many starts descend together.


class Embedding(NamedTuple):
    """What NMDS finds."""

    points: Array  # (n, dims), centred, at a root-mean-square distance of 1 from the centre
    stress: float  # Kruskal's stress-1 of these points
    collapsed: bool  # the points have fallen into clumps, so their distances mean little


def minkowski(difference: Array, p: float) -> Array:
    """Return d = (sum |difference|^p)^(1/p), summing over the first axis.

    >>> [float(minkowski(np.array([3.0, -4.0]), p)) for p in (1, 2)]
    [7.0, 5.0]
    """
    if p == 2:
        return np.asarray(np.sqrt(np.einsum("k...,k...->...", difference, difference)))
    return np.asarray((abs(difference) ** p).sum(0) ** (1 / p))


def minkowski_slope(difference: Array, d: Array, p: float) -> Array:
    """Return the derivative of the Minkowski distance d with respect to the difference.

    >>> minkowski_slope(np.array([3.0, -4.0]), np.array(5.0), 2)
    array([ 0.6, -0.8])
    """
    ratio = difference / (d + 1e-300)
    if p == 2:
        return ratio
    return np.asarray(np.sign(ratio) * abs(ratio) ** (p - 1))


def disparities(d: Array, pairs: Pairs) -> Array:
    """Return the least-squares fit to d[start, pair] that rises with the dissimilarities.

    The pairs are in order of dissimilarity, so this is a monotone regression. Tied pairs may take
    any order under primary ties, and must share one disparity under secondary ties.

    >>> _, pairs = read_dissimilarities([[0, 1, 2], [1, 0, 3], [2, 3, 0]], None, "primary")
    >>> disparities(np.array([[1.0, 5.0, 3.0]]), pairs)
    array([[1., 4., 4.]])
    """
    if not pairs.has_ties:
        return pairs.rising_fit(d)
    if pairs.ties == "primary":
        return pairs.rising_fit_with_ties_sorted(d)
    return pairs.rising_fit_with_ties_pooled(d)


def squared_stress(x: Array, pairs: Pairs, p: float) -> tuple[Array, Array]:
    """Return S^2 = sum w (d - disparity)^2 / sum w d^2 for each start, and its slope in x.

    The disparities are the best for d, so the slope may treat them as constants.
    """
    difference = pairs.differences(x)
    d = minkowski(difference, p)
    miss = d - disparities(d, pairs)
    size = np.vecdot(d, pairs.weighted(d)) + 1e-300
    s2 = np.vecdot(miss, pairs.weighted(miss)) / size

    # The chain rule: from S^2 to each distance, to its difference, and to its two points.
    by_distance = pairs.weighted(miss - s2[:, None] * d)
    by_difference = minkowski_slope(difference, d, p)
    by_difference *= by_distance
    return s2, 2 * pairs.sum_at_points(by_difference) / size[:, None]


def descend(x: Array, pairs: Pairs, p: float, steps: int, tolerance: float) -> tuple[Array, Array]:
    """Move each start's points down the slope of stress. Return them, and their S^2.

    Kruskal steps straight down the slope. L-BFGS also learns its curvature, and needs far fewer
    steps. It stops once a step gains less than the share `tolerance`.
    """
    x = x - x.mean(2, keepdims=True)
    x /= np.sqrt((x**2).sum((0, 2), keepdims=True)) + 1e-300  # stress ignores place and scale
    x *= 10  # so that the first step, whose length is 1, does not overshoot
    return many_starts.minimise(lambda x: squared_stress(x, pairs, p), x, steps, tolerance)


def classical_scaling(dissimilarity: Array, dims: int, rng: Generator) -> Array:
    """Return the leading eigenvectors of -D^2 / 2, doubly centred, as points (Torgerson 1952).

    >>> points = classical_scaling(np.array([[0.0, 2], [2, 0]]), 1, np.random.default_rng(0))
    >>> abs(points).round(6).tolist()
    [[1.0], [1.0]]
    """
    squared = dissimilarity**2
    if np.isnan(squared).any():
        squared[np.isnan(squared)] = np.nanmean(squared)

    def times_centred(v: Array) -> Array:
        product = squared @ (v - v.mean(0))
        return np.asarray(-(product - product.mean(0)) / 2)

    values, vectors = many_starts.leading_eigenvectors(times_centred, len(squared), dims, rng)
    return np.asarray(vectors * np.sqrt(values.clip(min=1e-6 * values[0] + 1e-12)))


def stress(
    dissimilarity: ArrayLike,
    points: ArrayLike,
    ties: str = "primary",
    p: float = 2,
    weights: ArrayLike | None = None,
) -> float:
    """Return Kruskal's stress-1 of some points, sqrt(sum w (d - disparity)^2 / sum w d^2).

    Here distances 3, 2, 1 should rise, so all three disparities are 2: sqrt(2 / 14).

    >>> round(stress([[0, 1, 2], [1, 0, 3], [2, 3, 0]], [[0], [3], [2]]), 3)
    0.378
    """
    _, pairs = read_dissimilarities(dissimilarity, weights, ties)
    x = np.asarray(points, float).T[:, None]
    s2, _ = squared_stress(x, pairs, p)
    return float(np.sqrt(s2[0]))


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

    NaN, a mask or a weight of 0 marks a missing cell; 0 is a real value. The first start is
    classical and the rest are random: by default 200 on small data, falling to the classical one
    alone from about 550 points.
    """
    matrix, pairs = read_dissimilarities(D, weights, ties)
    if not 1 <= dims < len(matrix):
        raise InputError(f"dims must be between 1 and {len(matrix) - 1}, not {dims}")
    if not 1 <= p < np.inf:
        raise InputError(f"p must be finite and at least 1, not {p}")
    if starts is not None and starts < 1:
        raise InputError(f"starts must be at least 1, not {starts}")

    rng = np.random.default_rng(seed)
    search = many_starts.Search(descend, pairs, dims, p, starts, rng)
    x, s2 = search.best(lambda dims: classical_scaling(matrix, dims, rng).T)

    points = x.T - x.mean(1)
    if p == 2:  # only Euclidean distances survive a turn onto the principal axes
        points = points @ np.linalg.svd(points, full_matrices=False).Vh.T
    points /= np.sqrt((points**2).sum(1).mean())
    points *= np.where(points[0] > 0, -1, 1)  # of the mirror images, always the same one
    return Embedding(points, float(np.sqrt(s2)), _has_collapsed(points, search.rough, p))


def _has_collapsed(points: Array, pairs: Pairs, p: float) -> bool:
    """Say whether a tenth of the pairs coincide although their dissimilarity is above 0."""
    (d,) = minkowski(pairs.differences(points.T[:, None]), p)
    coincide = d < 0.02 * d.mean()
    return bool(np.mean(coincide & (pairs.dissimilarities > 0)) >= 0.1)


# Between states


def total_variation(pi_x: Array, pi_y: Array) -> Array:
    """Return TV[x, y] = sum over a of |pi_x[x, a] - pi_y[y, a]| / 2.

    >>> total_variation(np.array([[1, 0, 0]]), np.array([[0.25, 0.25, 0.5]]))
    array([[0.75]])
    """
    return np.asarray(scipy.spatial.distance.cdist(pi_x, pi_y, "cityblock") / 2)


def psm(
    P_x: Transitions, pi_x: ArrayLike, P_y: Transitions, pi_y: ArrayLike, gamma: float = 0.99
) -> Array:
    """Return d[x, y] = TV(pi(x), pi(y)) + gamma W1(d)(P^pi(x), P^pi(y)) (Agarwal et al. 2021).

    pi is (S, A). P is (S, A, S), or if sparse that or (S * A, S). A terminal state is one that
    leads to itself, and its row of pi counts like any other: give both tasks the same row there,
    or their endings stay apart for ever.

    Here x takes action 0 once, then action 1 for ever, as y always does:

    >>> psm([[[0, 1]] * 2] * 2, [[1, 0], [0, 1]], [[[1], [1]]], [[0, 1]])
    array([[1.],
           [0.]])
    """
    pi_x = chains.checked_policy(pi_x, "pi_x")
    pi_y = chains.checked_policy(pi_y, "pi_y")
    _check_tasks(pi_x, pi_y, gamma)
    transport = Transport([chains.follow(P_x, pi_x, "P_x")], [chains.follow(P_y, pi_y, "P_y")])
    cost = total_variation(pi_x, pi_y)
    return fixed_point(cost, transport, gamma, guess=cost)


def fixed_point(cost: Array, transport: Transport, gamma: float, guess: Array) -> Array:
    """Solve d(x, y) = cost(x, y) + gamma W1(d)(P(x), P(y)).

    W1(d) is the least mean distance d at which the successors of x can be coupled with those of y.
    Applying the right-hand side again and again would reach d, in about 1 / (1 - gamma) rounds for
    each digit. But with the couplings held fixed, pairs of states form a Markov chain, and those
    rounds are one discounted sum. Then the couplings are improved. A few such turns are exact.

    `transport.wasserstein` finds the best couplings under d, and keeps them. With their chain C,
    the correction solves c = (right side - d) + gamma C c.
    """
    tolerance = _tolerance(cost, guess, gamma)
    d = guess
    while True:
        right_side = cost + gamma * transport.wasserstein(d, tolerance)
        if abs(right_side - d).max() <= tolerance:
            return np.where(right_side > 10 * tolerance, right_side, 0)
        correction = chains.discounted_sum(
            transport.coupled_chain(), (right_side - d).ravel(), gamma
        )
        d = d + correction.reshape(d.shape)


def _tolerance(cost: Array, guess: Array, gamma: float) -> float:
    """Return the rounding error to expect in the largest distance that there could be."""
    return float(2e-13 * max(cost.max() / (1 - gamma), guess.max()))


def bisimulation(
    P_x: Transitions,
    R_x: ArrayLike,
    P_y: Transitions,
    R_y: ArrayLike,
    gamma: float = 0.99,
    policies: tuple[ArrayLike, ArrayLike] | None = None,
) -> Array:
    """Return d[x, y] = max over a of |R(x, a) - R(y, a)| + gamma W1(d)(P(x, a), P(y, a)).

    That is from Ferns et al. (2004). With `policies` it is the same under them, with no max (Castro
    2020). R is (S, A).

    >>> stay = np.ones((1, 2, 1))
    >>> bisimulation(stay, [[1, 5]], stay, [[2, 0]], gamma=0.5)
    array([[10.]])
    """
    pi_x, pi_y = policies or (None, None)
    chains_x, rewards_x = chains.alternatives(P_x, R_x, pi_x, "x")
    chains_y, rewards_y = chains.alternatives(P_y, R_y, pi_y, "y")
    _check_tasks(np.asarray(R_x), np.asarray(R_y), gamma)
    transport = Transport(chains_x, chains_y)
    costs = abs(rewards_x[:, :, None] - rewards_y[:, None, :])  # [action, x, y]

    # Solve with one action for each pair, and then let each take a better one, until none does
    # (Hoffman and Karp 1966). The transport couples successors under `action`[x, y], and
    # `by_action` is its latest W1 under every action.
    transport.action = costs.argmax(0)
    d = costs.max(0)
    while True:
        cost = np.take_along_axis(costs, transport.action[None], axis=0)[0]
        d = fixed_point(cost, transport, gamma, guess=d)
        by_action = costs + gamma * transport.by_action
        can_grow = by_action.max(0) > d + 20 * _tolerance(costs, d, gamma)
        if not can_grow.any():
            return d
        transport.action = np.where(can_grow, by_action.argmax(0), transport.action)


def along(cost: Array, gamma: float) -> Array:
    """Return d[i, j] = cost[i, j] + gamma d[i + 1, j + 1], in one backward pass over two episodes.

    This is the fixed point where each state has one successor. An episode that has finished waits
    in its last state. Leading axes hold other pairs of episodes.

    >>> along(np.array([[1.0, 0], [2, 4]]), 0.5)
    array([[5., 4.],
           [6., 8.]])
    """
    d = np.array(cost, float)
    n, m = d.shape[-2:]
    d[..., -1, -1] /= 1 - gamma  # both have finished
    for j in reversed(range(m - 1)):  # only x has
        d[..., -1, j] += gamma * d[..., -1, j + 1]
    next_j = np.minimum(np.arange(m) + 1, m - 1)
    for i in reversed(range(n - 1)):
        d[..., i, :] += gamma * d[..., i + 1, next_j]
    return d


def trajectory_psm(actions_x: ArrayLike, actions_y: ArrayLike, gamma: float = 0.99) -> Array:
    """Return PSM[i, j] between the steps of two episodes; one that ends repeats its last action.

    A flat list of whole numbers is discrete actions, which are 1 apart if they differ. Floats, or
    an array (steps, dimensions), are continuous, and their mean absolute difference apart.
    Episodes whose last actions differ stay apart for ever, which adds nearly 1 / (1 - gamma) to
    every pair. If their endings should count as alike, append the same action to both.

    >>> trajectory_psm([1, 0], [0, 1, 0], gamma=0.5)
    array([[1.5, 0. , 1. ],
           [0.5, 1. , 0. ]])
    """
    x = np.asarray(actions_x)
    y = np.asarray(actions_y)
    _check_discount(gamma)
    if not (x.size and y.size and x.ndim == y.ndim > 0 and x.shape[1:] == y.shape[1:]):
        raise InputError(f"the actions must be two lists of one kind, not {x.shape} and {y.shape}")
    if x.dtype.kind not in "biuf" or y.dtype.kind not in "biuf":
        raise InputError("the actions must be numbers")
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise InputError("the actions must be finite")
    if len(x) * len(y) > 10**8:
        raise InputError(f"there may be 100 million pairs of steps, not {len(x):,} x {len(y):,}")

    if x.ndim == 1 and x.dtype.kind != "f" and y.dtype.kind != "f":
        return along(x[:, None] != y, gamma)
    x = x.reshape(len(x), -1)
    y = y.reshape(len(y), -1)
    return along(scipy.spatial.distance.cdist(x, y, "cityblock") / x.shape[1], gamma)


def optimal_policy(P: Transitions, R: ArrayLike, gamma: float = 0.99) -> Array:
    """Return the best policy as (S, A), by policy iteration.

    Of actions whose values tie to nine digits it takes the lowest-numbered, so in a terminal state
    it takes action 0. A reward of -inf forbids its action, and any that may lead to a dead end.

    >>> optimal_policy(np.ones((1, 4, 1)), [[-np.inf, 0, 2, 2]])
    array([[0., 0., 1., 0.]])
    """
    R = unmasked(R)
    if R.ndim != 2 or not R.size or not (np.inf > R).all():
        raise InputError("R must be (states, actions), with no NaN and no +inf")
    _check_discount(gamma)
    P = chains.checked_transitions(P, R.shape, "P")  # with a row for each state and action
    R = chains.forbid_dead_ends(P, R)
    states, actions = R.shape
    each = np.arange(states)

    action = R.argmax(1)
    for _ in range(10 * R.size):  # which only rounding could ever use up
        value = chains.exact_value(P[each * actions + action], R[each, action], gamma)
        q = R + gamma * (P @ value).reshape(R.shape)
        highest = q.max(1, keepdims=True)
        is_best = q >= highest - 1e-9 * abs(highest) - 1e-15
        if is_best[each, action].all():
            break
        action = np.where(is_best[each, action], action, q.argmax(1))
    return np.asarray(np.eye(actions)[is_best.argmax(1)])


def transfer(
    d: Array, pi_x: Array, P_y: Transitions, pi_y: Array, gamma: float
) -> tuple[Array, Array]:
    """Let each y act as its nearest x does, the first of any that tie.

    Return those x, and from each y the disagreement E[sum of gamma^t TV] with pi_y that follows.
    """
    nearest = (d <= d.min(0) + 1e-9).argmax(0)
    carried_over = pi_x[nearest]
    disagreement = abs(carried_over - pi_y).sum(1) / 2
    chain = chains.follow(P_y, carried_over, "P_y")
    return nearest, chains.discounted_sum(chain, disagreement, gamma).clip(min=0)


def transfer_bound(d: Array, gamma: float) -> Array:
    """Return (1 + gamma) / (1 - gamma) min over x of PSM[x, y] (Agarwal et al. 2021, Theorem 1).

    The disagreement after a transfer by PSM never passes it.

    >>> transfer_bound(np.array([[2.0], [0.5]]), 0.5)
    array([1.5])
    """
    return np.asarray((1 + gamma) / (1 - gamma) * d.min(0))


def _check_discount(gamma: float) -> None:
    if not 0 <= gamma < 1:
        raise InputError(f"the discount gamma must be at least 0 and below 1, not {gamma}")


def _check_tasks(by_action_x: Array, by_action_y: Array, gamma: float) -> None:
    _check_discount(gamma)
    a = by_action_x.shape[1]
    b = by_action_y.shape[1]
    if a != b:
        raise InputError(f"the tasks must share their actions, but have {a} and {b}")
