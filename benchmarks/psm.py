"""Time gengrad.psm beside value iteration over POT's emd2, on one thread.

    python benchmarks/psm.py

POT would take hours, so its time is one timed sweep, times the sweeps that value iteration needs
for an error of 1e-6. That sweep also checks gengrad's answer, which it must leave unchanged.
"""

import time

import numpy as np
import ot
from numpy.random import Generator
from threadpoolctl import threadpool_limits

from gengrad.metrics import psm
from gengrad.support import Array

GAMMA = 0.99


def task(states: int, successors: int, rng: Generator) -> tuple[Array, Array]:
    """Return a random chain as a table whose two actions move alike, and a random policy."""
    p = np.zeros((states, 2, states))
    for row in p:
        row[:, rng.choice(states, successors, replace=False)] = rng.dirichlet(np.ones(successors))
    return p, rng.dirichlet(np.ones(2), states)


def main() -> None:
    """Print the table."""
    print("| States | Successors | gengrad, s | POT, s | Faster by | Error at most |")
    print("|---" * 6 + "|")
    for states, successors in (100, 3), (100, 10), (100, 100), (300, 3), (2000, 1):
        rng = np.random.default_rng([states, successors])
        (p, pi), (q, rho) = (task(states, successors, rng) for _ in range(2))
        start = time.perf_counter()
        d = psm(p, pi, q, rho, GAMMA)
        ours = time.perf_counter() - start
        peer = "- | - | -"
        if states == 100:
            start = time.perf_counter()
            moved = np.array([[ot.emd2(x, y, d) for y in q[:, 0]] for x in p[:, 0]])
            theirs = (time.perf_counter() - start) * np.log(1e-6 / d.max()) / np.log(GAMMA)
            error = abs(abs(pi[:, :1] - rho[:, 0]) + GAMMA * moved - d).max() / (1 - GAMMA)
            peer = f"{theirs:,.0f} | {theirs / ours:,.0f}x | {error:.0e}"
        print(f"| {states} x {states} | {successors} | {ours:.2f} | {peer} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
