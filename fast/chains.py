"""Finite tasks as sparse Markov chains: checked, followed under a policy, and summed along."""

from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from ..support import Array, InputError

Sparse = Any  # one of scipy's sparse arrays
Transitions = Any  # P as (S, A, S), dense or sparse, or sparse as (S * A, S)


def _distributions(rows: Transitions, name: str, shape: tuple[int, ...]) -> Sparse:
    """Return sparse rows that sum to exactly 1, or name the first that is no distribution."""
    rows = scipy.sparse.csr_array(rows, dtype=float, copy=True)
    rows.sum_duplicates()
    rows.eliminate_zeros()
    totals = rows.sum(1)
    is_bad = ~(abs(totals - 1) < 1e-5) | ((rows < 0).sum(1) > 0)
    if is_bad.any():
        place = ", ".join(map(str, np.unravel_index(is_bad.argmax(), shape)))
        total = totals[is_bad.argmax()]
        hint = " (let a terminal state lead to itself)" if len(shape) > 1 and not total else ""
        raise InputError(
            f"{name}[{place}] is not a distribution: its entries must be 0 or more and sum to 1, "
            f"and they sum to {total:g}{hint}"
        )
    rows.data /= totals.repeat(np.diff(rows.indptr))
    return rows


def checked_transitions(P: Transitions, shape: tuple[int, ...], name: str) -> Sparse:
    """Return P as sparse (S * A, S), given the shape (S, A) of its task."""
    states, actions = shape
    if not scipy.sparse.issparse(P):
        P = np.asarray(P)
    if P.shape not in ((states, actions, states), (states * actions, states)):
        raise InputError(f"{name} must have the shape {(states, actions, states)}, not {P.shape}")
    return _distributions(P.reshape((states * actions, states)), name, shape)


def checked_policy(pi: Transitions, name: str) -> Array:
    """Return a policy as dense (S, A)."""
    pi = pi.toarray() if scipy.sparse.issparse(pi) else np.asarray(pi, float)
    if pi.ndim != 2 or not pi.size:
        raise InputError(f"{name} must be (states, actions), not {pi.shape}")
    return np.asarray(_distributions(pi, name, pi.shape[:1]).toarray())


def follow(P: Transitions, pi: Array, name: str) -> Sparse:
    """Return the chain P^pi as sparse (S, S)."""
    row_starts = np.arange(0, pi.size + 1, pi.shape[1])
    mix = scipy.sparse.csr_array((pi.ravel(), np.arange(pi.size), row_starts))
    chain = mix @ checked_transitions(P, pi.shape, name)
    chain.eliminate_zeros()
    return chain


def alternatives(
    P: Transitions, R: ArrayLike, pi: ArrayLike | None, task: str
) -> tuple[list[Sparse], Array]:
    """Return a chain and its rewards [state] for each action, or for a policy alone."""
    R = np.asarray(R, float)
    if R.ndim != 2 or not np.isfinite(R).all() or (pi is not None and np.shape(pi) != R.shape):
        raise InputError(f"R_{task} must be finite and (states, actions), like its policy")
    if pi is None:
        policies = [np.tile(always, (len(R), 1)) for always in np.eye(R.shape[1])]
    else:
        policies = [checked_policy(pi, f"pi_{task}")]
    chains = [follow(P, policy, f"P_{task}") for policy in policies]
    return chains, np.array([np.vecdot(policy, R) for policy in policies])


def forbid_dead_ends(P: Sparse, R: Array) -> Array:
    """Return R with -inf for each action that risks a state in which all actions are forbidden.

    Within such a state nothing can help, so its actions all tie at 0.
    """
    is_forbidden = np.isneginf(R)
    while True:
        is_dead_end = is_forbidden.sum(1) == R.shape[1]
        is_risky = (P @ is_dead_end.astype(float)).reshape(R.shape) > 0
        if not (is_risky & ~is_forbidden).any():
            return np.where(is_dead_end[:, None], 0, np.where(is_forbidden, -np.inf, R))
        is_forbidden |= is_risky


def discounted_sum(chain: Sparse, cost: Array, gamma: float) -> Array:
    """Return the discounted sum of the costs along a chain, (I - gamma P)^-1 c."""
    if chain.nnz == len(cost):
        return _sum_by_doubling(chain.indices, cost, gamma)
    system = scipy.sparse.eye_array(len(cost), format="csr") - gamma * chain
    if len(cost) > 500 and (found := _solve_by_iteration(system, cost)) is not None:
        return found
    # The chains that defeat the iteration are thin, and easy to factorise.
    return np.asarray(scipy.sparse.linalg.spsolve(system.tocsc(), cost))


def _sum_by_doubling(successor: Array, cost: Array, gamma: float) -> Array:
    """With one successor for each state, the horizon can double at every pass."""
    while gamma > 1e-17:
        cost = cost + gamma * cost.take(successor)
        successor = successor.take(successor)
        gamma = gamma**2
    return cost


def _solve_by_iteration(system: Sparse, cost: Array) -> Array | None:
    unit = abs(cost).max() or 1
    for attempt in range(1, 4):
        start = np.cos(attempt * np.arange(len(cost)))  # BiCGSTAB often breaks down from zeros
        with np.errstate(all="ignore"):
            found, _ = scipy.sparse.linalg.bicgstab(
                system, cost / unit, start, rtol=1e-12, maxiter=1000
            )
            if abs(system @ found - cost / unit).max() < 1e-9:
                return np.asarray(found * unit)
    return None


def exact_value(chain: Sparse, reward: Array, gamma: float) -> Array:
    """Return V = r + gamma P V, with its small values right even beside a huge penalty.

    A solver's error goes with the largest reward, so the equation is then solved for that error.
    """
    value = discounted_sum(chain, reward, gamma)
    for _ in range(2):
        error = reward + gamma * (chain @ value) - value
        error[abs(error) < 1e-14 * abs(value)] = 0  # mere rounding
        if error.any():
            value = value + discounted_sum(chain, error, gamma)
    return value
