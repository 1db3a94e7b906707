"""Optimal transport between the successors of many pairs of states."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from .stress import Array


def _solve(chain: Any, cost: Array, gamma: float) -> Array:
    """Return the discounted sum of the costs along a sparse Markov chain, (I - gamma P)^-1 c."""
    if chain.nnz == len(cost):  # one successor each, so the horizon can double at every pass
        successor = chain.indices
        while gamma > 1e-17:
            cost = cost + gamma * cost.take(successor)
            successor, gamma = successor.take(successor), gamma**2
        return cost
    system, unit = (
        scipy.sparse.eye_array(len(cost), format="csr") - gamma * chain,
        abs(cost).max() or 1,
    )
    with np.errstate(all="ignore"):
        for attempt in range(1, 4) if len(cost) > 500 else ():
            start = np.cos(attempt * np.arange(len(cost)))  # BiCGSTAB often breaks down from zeros
            found = (
                scipy.sparse.linalg.bicgstab(system, cost / unit, start, rtol=1e-12, maxiter=1000)[
                    0
                ]
                * unit
            )
            if abs(system @ found - cost).max() < 1e-9 * unit:
                return found
    return scipy.sparse.linalg.spsolve(
        system.tocsc(), cost
    )  # the chains that defeat it are thin, and easy here


def _widths(chain: Any) -> Array:
    """Count each state's successors, rounded up so that there are few different counts."""
    steps = np.unique(np.ceil(1.3 ** np.arange(60)).astype(int))
    counts = np.diff(chain.indptr)
    return np.minimum(steps[steps.searchsorted(counts)], counts.max())


UNIT = 2**48  # masses are whole numbers of 1 / UNIT, so that the simplex method is exact


def _supports(chain: Any) -> list[tuple[Array, Array, Array]]:
    """Group the states by width, as (states, successors, masses). Padding repeats a successor."""
    groups, widths = [], _widths(chain)
    for width in np.unique(widths):
        states = np.flatnonzero(widths == width)
        at, last = chain.indptr[states, None] + np.arange(width), chain.indptr[states + 1, None] - 1
        mass = np.round(chain.data[np.minimum(at, last)] * (at <= last) * UNIT).astype(int).clip(1)
        mass[np.arange(len(mass)), mass.argmax(1)] += UNIT - mass.sum(1)
        groups.append((states, chain.indices[np.minimum(at, last)], mass))
    return groups


class _Couplings:
    """Transport plans for many pairs of states, whose a and b successors are to be matched.

    All the plans take each step of the simplex method together. A plan is a + b - 1 cells with
    their flows, and the inverse of its basis, whose entries are only ever -1, 0 or 1. Plans are
    kept from one round to the next, when few of them change.
    """

    def __init__(self, xs: Sequence[Array], ys: Sequence[Array], columns: int) -> None:
        (x, to_x, p), (y, to_y, q) = xs, ys
        self.a, self.b = a, b = p.shape[1], q.shape[1]
        self.pairs = (x[:, None] * columns + y).ravel()
        if min(a, b) == 1:  # there is only one plan
            self.targets = (to_x[:, None] * columns + to_y).reshape(len(self.pairs), -1)
            self.chance = (p[:, None] / UNIT * (q / UNIT)).reshape(self.targets.shape)
            return
        self.x, self.y = (to_x * columns).repeat(len(y), 0), np.tile(to_y, (len(x), 1))
        # A speck more in every supply means that no flow is ever 0, and so that no plan cycles.
        p, q = (p * 2 * a + 1).repeat(len(y), 0), np.tile(q * 2 * a, (len(x), 1))
        # Begin in the north-west corner: a new cell wherever a supply or a demand runs out.
        ends = np.hstack([p.cumsum(1)[:, :-1], q.cumsum(1)[:, :-1], p.sum(1, keepdims=True)])
        order = ends.argsort(1)
        self.flow = np.diff(np.take_along_axis(ends, order, 1), prepend=0)
        self.row, self.column = (
            (side.cumsum(1) - side).astype(np.int16)
            for side in (order < a - 1, (order >= a - 1) & (order < a + b - 2))
        )
        sums = np.zeros((a + b - 1, a + b), np.int8)  # which supplies and demands each end adds up
        sums[np.r_[: a - 1, -1], :a], sums[a - 1 : -1, a:] = np.tri(a), np.tri(b - 1, b)
        self.inverse = np.diff(sums[order], axis=1, prepend=np.int8(0))
        self.targets, self.chance = np.zeros_like(order), np.zeros(order.shape)
        self.publish(slice(None))

    def publish(self, at: Any) -> None:
        self.targets[at] = np.take_along_axis(self.x[at], self.row[at], 1)
        self.targets[at] += np.take_along_axis(self.y[at], self.column[at], 1)
        self.chance[at] = (self.flow[at] + self.a) // (2 * self.a) / UNIT

    def improve(self, d: Array, tolerance: float) -> Array:
        """Make every plan the cheapest under d, and return their costs: the distances W1(d)."""
        size = 2**19 // (self.a * self.b) + 1  # what the cache holds
        for first in range(0, len(self.pairs) * (min(self.a, self.b) > 1), size):
            self.pivot(np.arange(first, min(first + size, len(self.pairs))), d, tolerance)
        return np.einsum("nk,nk->n", self.chance, d.take(self.targets))

    def pivot(self, everyone: Array, d: Array, tolerance: float) -> None:
        a, live = self.a, everyone
        cost = d.take(self.x[live, :, None] + self.y[live, None])
        price = np.einsum("nk,nkj->nj", d.take(self.targets[live]), self.inverse[live])
        while len(live):
            # Pricing every cell is the dear part, so it picks a candidate in each row.
            columns = (cost - price[:, None, a:]).argmin(2)
            offers, moved = np.take_along_axis(cost, columns[..., None], 2)[..., 0], None
            for _ in range(a // 2 + 1):
                reduced = offers - price[:, :a] - np.take_along_axis(price, a + columns, 1)
                i = reduced.argmin(1)
                gain = reduced[np.arange(len(i)), i]
                n = np.flatnonzero(gain < -tolerance)
                moved = n if moved is None else moved
                at, i, j, each = live[n], i[n], columns[n, i[n]], np.arange(len(n))
                cycle, flow = self.inverse[at, :, i] + self.inverse[at, :, a + j], self.flow[at]
                out = np.where(cycle > 0, flow, 2**63 - 1).argmin(1)
                leaving = self.inverse[at, out]
                price[n] += gain[n, None] * leaving
                cycle[each, out] = 0  # the entering cell takes the leaving one's place and flow
                self.flow[at] = flow - cycle * flow[each, out, None]
                plan, cell = np.nonzero(cycle)
                self.inverse[at[plan], cell] -= cycle[plan, cell, None] * leaving[plan]
                self.row[at, out], self.column[at, out] = i, j
            live, cost, price = live[moved], cost[moved], price[moved]
        self.publish(everyone)


def _fixed_point(
    costs: Sequence[Array], xs: Sequence[Any], ys: Sequence[Any], gamma: float
) -> Array:
    """Solve d = max over k of costs[k] + gamma W1(d)(xs[k], ys[k]), by policy iteration.

    With the couplings fixed, pairs of states form a Markov chain, and d solves a linear system.
    Improving the couplings and solving again ends at the exact answer, within a few rounds. The
    choice of k is improved whenever the couplings have settled (Hoffman and Karp 1966).
    """
    shape, cost = costs[0].shape, np.reshape(costs, (len(costs), -1))
    tolerance, everything = 2e-13 * cost.max() / (1 - gamma), np.arange(cost.shape[1])
    plans = [
        (k, _Couplings(x, y, shape[1]))
        for k in range(len(cost))
        for x, y in itertools.product(_supports(xs[k]), _supports(ys[k]))
    ]
    d, choice = cost.max(0), cost.argmax(0)
    while True:
        value = cost.copy()
        for k, plan in plans:
            value[k, plan.pairs] += gamma * plan.improve(d, tolerance / 4)
        chosen = value[choice, everything]
        if abs(chosen - d).max() <= tolerance:
            if not (better := value.max(0) > chosen + 2 * tolerance).any():
                return np.where(chosen > 10 * tolerance, chosen, 0).reshape(shape)
            choice[better] = value[:, better].argmax(0)
            chosen = value[choice, everything]
        parts = []
        for k, plan in plans:
            at = np.flatnonzero(choice[plan.pairs] == k) if len(cost) > 1 else slice(None)
            parts.append(
                (plan.chance[at], plan.pairs[at].repeat(plan.chance.shape[1]), plan.targets[at])
            )
        chance, *cells = (np.concatenate(part, axis=None) for part in zip(*parts))
        d = d + _solve(scipy.sparse.csr_array((chance, cells), (len(d), len(d))), chosen - d, gamma)
