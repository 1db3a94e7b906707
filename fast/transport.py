"""Optimal transport between the successors of every pair of states, all solved together.

A coupling of x's a successors with y's b successors is a transport plan. The simplex method keeps
a + b - 1 of its cells, the basis, and swaps in a cheaper cell until there is none. Plans are kept
from one call to the next, when few of them change.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from ..support import Array, InputError
from .chains import Sparse

UNIT = 2**48  # masses are whole numbers of 1 / UNIT, so that the simplex method is exact
MOST_BYTES = 2e9


class Transport:
    """The couplings between two tasks, each of which has a chain for every action."""

    def __init__(self, chains_x: Sequence[Sparse], chains_y: Sequence[Sparse]) -> None:
        self.shape = chains_x[0].shape[0], chains_y[0].shape[0]
        size = sum(map(_bytes_needed, chains_x, chains_y))
        if size > MOST_BYTES:
            raise InputError(
                f"{self.shape[0]:,} x {self.shape[1]:,} states with these transitions would need "
                f"{size / 1e9:.1f} GB, and the limit is {MOST_BYTES / 1e9:g} GB"
            )
        self.plans = [
            [_Plans(x, y, self.shape[1]) for x, y in itertools.product(_groups(cx), _groups(cy))]
            for cx, cy in zip(chains_x, chains_y)
        ]
        self.action = np.zeros(self.shape, np.int16)  # which chain each pair of states follows
        self.by_action = np.zeros((len(self.plans), *self.shape))  # the latest W1 under each

    def wasserstein(self, d: Array, tolerance: float) -> Array:
        """Make every coupling the cheapest under d, and return their costs W1(d)[x, y]."""
        for costs, groups in zip(self.by_action, self.plans):
            for plans in groups:
                costs.ravel()[plans.pairs] = plans.improve(d.ravel(), tolerance / 4)
        if len(self.plans) == 1:
            return np.asarray(self.by_action[0])
        return np.asarray(np.take_along_axis(self.by_action, self.action[None], axis=0)[0])

    def coupled_chain(self) -> Sparse:
        """Return the Markov chain that the couplings make of the pairs of states."""
        chances = []
        sources = []
        targets = []
        for action, groups in enumerate(self.plans):
            for plans in groups:
                chosen = (
                    self.action.ravel()[plans.pairs] == action if len(self.plans) > 1 else np.s_[:]
                )
                chances.append(plans.chance[chosen].ravel())
                sources.append(plans.pairs[chosen].repeat(plans.chance.shape[1]))
                targets.append(plans.targets[chosen].ravel())
        cells = np.concatenate(sources), np.concatenate(targets)
        return scipy.sparse.csr_array((np.concatenate(chances), cells), (self.action.size,) * 2)


def _widths(chain: Sparse) -> Array:
    """Count each state's successors, rounded up so that there are few different counts."""
    steps = np.unique(np.ceil(1.3 ** np.arange(60)).astype(int))
    counts = np.diff(chain.indptr)
    return np.asarray(np.minimum(steps[steps.searchsorted(counts)], counts.max()))


def _bytes_needed(chain_x: Sparse, chain_y: Sparse) -> float:
    widths_x = zip(*np.unique(_widths(chain_x), return_counts=True))
    widths_y = zip(*np.unique(_widths(chain_y), return_counts=True))
    total = 0.0
    for (a, states_x), (b, states_y) in itertools.product(widths_x, widths_y):
        cells = a + b - 1
        inverse = cells**2 if min(a, b) > 1 else 0
        total += float(states_x) * states_y * (100 * cells + inverse)
    return total


class _Group(NamedTuple):
    """States with as many successors each. One with fewer repeats its last, at no real mass."""

    states: Array
    successors: Array  # [state, successor]
    mass: Array


def _groups(chain: Sparse) -> list[_Group]:
    groups = []
    widths = _widths(chain)
    for width in np.unique(widths):
        states = np.flatnonzero(widths == width)
        entry = chain.indptr[states, None] + np.arange(width)
        last = chain.indptr[states + 1, None] - 1
        is_real = entry <= last
        entry = np.minimum(entry, last)
        mass = np.round(chain.data[entry] * is_real * UNIT).astype(int).clip(min=1)
        mass[np.arange(len(mass)), mass.argmax(1)] += UNIT - mass.sum(1)
        groups.append(_Group(states, chain.indices[entry], mass))
    return groups


class _Plans:
    """The plans for all pairs of two groups of states, which take each simplex step together.

    A pair of states (x, y) is known by its place x * columns + y in the flattened d. A plan has
    a supplies, b demands, and a basis: the `row`, `column` and `flow` of each of its cells. It also
    keeps the basis's `inverse`, whose entries are only -1, 0 or 1: how each cell's flow depends
    on each supply and demand. `targets` and `chance` give the plans as steps of a chain.
    """

    def __init__(self, x: _Group, y: _Group, columns: int) -> None:
        self.a = x.mass.shape[1]
        self.b = y.mass.shape[1]
        self.pairs = (x.states[:, None] * columns + y.states).ravel()
        self.has_choice = min(self.a, self.b) > 1
        if not self.has_choice:
            targets = x.successors[:, None] * columns + y.successors
            self.targets = targets.reshape(len(self.pairs), -1)
            self.chance = (x.mass[:, None] / UNIT * (y.mass / UNIT)).reshape(self.targets.shape)
            return
        self.next_x = (x.successors * columns).repeat(len(y.states), axis=0)
        self.next_y = np.tile(y.successors, (len(x.states), 1))
        # A speck more in every supply means that no flow is ever 0, and so that no plan cycles.
        supply = (2 * self.a * x.mass + 1).repeat(len(y.states), axis=0)
        demand = np.tile(2 * self.a * y.mass, (len(x.states), 1))
        self.begin_north_west(supply, demand)
        self.targets = np.zeros(self.flow.shape, int)
        self.chance = np.zeros(self.flow.shape)
        self.publish(np.arange(len(self.pairs)))

    def begin_north_west(self, supply: Array, demand: Array) -> None:
        """Fill the demands in order from the supplies. A new cell begins where either runs out."""
        a = self.a
        b = self.b
        total = supply.sum(1, keepdims=True)
        run_outs = np.hstack([supply.cumsum(1)[:, :-1], demand.cumsum(1)[:, :-1], total])
        order = run_outs.argsort(1)
        self.flow = np.diff(np.take_along_axis(run_outs, order, 1), prepend=0)
        is_supply = order < a - 1
        is_demand = ~is_supply & (order < a + b - 2)
        self.row = (is_supply.cumsum(1) - is_supply).astype(np.int16)
        self.column = (is_demand.cumsum(1) - is_demand).astype(np.int16)
        # Which supplies and demands each of the run-outs adds up.
        sums = np.zeros((a + b - 1, a + b), np.int8)
        sums[: a - 1, :a] = np.tri(a - 1, a)
        sums[a - 1 : -1, a:] = np.tri(b - 1, b)
        sums[-1, :a] = 1
        self.inverse = np.diff(sums[order], axis=1, prepend=np.int8(0))

    def publish(self, plans: Array) -> None:
        """Bring some plans' targets and chances up to date, without the specks."""
        self.targets[plans] = np.take_along_axis(self.next_x[plans], self.row[plans], 1)
        self.targets[plans] += np.take_along_axis(self.next_y[plans], self.column[plans], 1)
        self.chance[plans] = (self.flow[plans] + self.a) // (2 * self.a) / UNIT

    def improve(self, d: Array, tolerance: float) -> Array:
        """Make every plan the cheapest under d, and return their costs."""
        if self.has_choice:
            at_once = 2**19 // (self.a * self.b) + 1  # what the cache holds
            for first in range(0, len(self.pairs), at_once):
                plans = np.arange(first, min(first + at_once, len(self.pairs)))
                self.solve(plans, d, tolerance)
                self.publish(plans)
        return np.asarray(np.einsum("nk,nk->n", self.chance, d.take(self.targets)))

    def solve(self, plans: Array, d: Array, tolerance: float) -> None:
        """Swap cells in while any costs less than the prices of its supply and its demand."""
        a = self.a
        cost = d.take(self.next_x[plans, :, None] + self.next_y[plans, None])
        price = np.einsum("nk,nkj->nj", d.take(self.targets[plans]), self.inverse[plans])
        while len(plans):
            # Pricing every cell is the dear part. So it picks a candidate in each row, and several
            # swaps are made among those.
            columns = (cost - price[:, None, a:]).argmin(2)
            offers = np.take_along_axis(cost, columns[..., None], 2)[..., 0]
            for swap in range(a // 2 + 1):
                reduced = offers - price[:, :a] - np.take_along_axis(price, a + columns, 1)
                row = reduced.argmin(1)
                saving = reduced[np.arange(len(row)), row]
                better = np.flatnonzero(saving < -tolerance)
                if swap == 0:
                    unfinished = better
                row = row[better]
                leaving = self.swap_in(plans[better], row, columns[better, row])
                price[better] += saving[better, None] * leaving
            plans = plans[unfinished]
            cost = cost[unfinished]
            price = price[unfinished]

    def swap_in(self, plans: Array, row: Array, column: Array) -> Array:
        """Bring a cell into each plan's basis. Return the inverse's row of the cell that leaves."""
        each = np.arange(len(plans))
        flow = self.flow[plans]
        # Flow into the new cell takes flow from the basis's cells at 1, and adds to those at -1.
        cycle = self.inverse[plans, :, row] + self.inverse[plans, :, self.a + column]
        first_dry = np.where(cycle > 0, flow, np.iinfo(int).max).argmin(1)
        leaving: Array = self.inverse[plans, first_dry]
        cycle[each, first_dry] = 0  # the new cell takes the leaving one's place and flow
        self.flow[plans] = flow - cycle * flow[each, first_dry, None]
        plan, cell = np.nonzero(cycle)
        self.inverse[plans[plan], cell] -= cycle[plan, cell, None] * leaving[plan]
        self.row[plans, first_dry] = row
        self.column[plans, first_dry] = column
        return leaving
