"""Simulate known laws, and report how well fit_law recovers beta.

    python benchmarks/calibration.py [DRAWS] [FIRST_SEED]

Each draw has 5 seeds. The noise follows the hue study's: a little in every cell, and much more
on the slope, where all the scores on one side of an agent's stimulus are off together.
"""

import itertools
import sys

import numpy as np
from loky import get_reusable_executor
from numpy.random import Generator
from scipy.spatial.distance import cdist

from gengrad.law import fit_law
from gengrad.metrics import Array

BETAS = 0.7, 1.0, 2.0, 4.0
LAYOUTS = (7, 1), (12, 1), (20, 1), (12, 2), (20, 2)  # stimuli and dimensions
NOISES = {"cells": (0.03, 0.0), "cells and agents": (0.02, 0.12)}


def simulate(n: int, dims: int, beta: float, noise: tuple[float, float], rng: Generator) -> Array:
    """Return scores[seed, trained, tested], whose mean follows the law exactly."""
    x = rng.random((n, dims)) if dims > 1 else rng.uniform(0.5, 1.5, (n, 1)).cumsum(0)
    d = cdist(x, x)
    g = np.exp(-((d / (0.5 * d.max())) ** beta))
    left, right = rng.standard_normal((2, 5, n, 1))
    agent = np.where(x[:, 0] < x[:, :1], left, right) * 4 * g * (1 - g)
    return g + noise[0] * rng.standard_normal((5, n, n)) + noise[1] * agent


def trial(case: tuple[str, tuple[int, int], float, int]) -> list[float]:
    noise, (n, dims), beta, seed = case
    rng = np.random.default_rng([seed, n, dims, int(10 * beta)])
    found = fit_law(simulate(n, dims, beta, NOISES[noise], rng))
    low, high = found["beta_ci"] or (np.nan, np.nan)
    truth = {0.7: "stretched", 1.0: "exponential", 2.0: "gaussian", 4.0: "compressed"}[beta]
    return [
        (found["beta"] or np.nan) / beta - 1,
        (high - low) / beta,
        low <= beta <= high,
        found["dims"] == dims,
        found["shape"] == truth,
        found["shape"] == "undetermined",
        found["asymmetry_p"] < 0.05,
    ]


def main() -> None:
    draws, first = (int(word) for word in [*sys.argv[1:], *["20", "1000"][len(sys.argv) - 1 :]])
    cases = list(itertools.product(NOISES, LAYOUTS, BETAS, range(first, first + draws)))
    found = list(get_reusable_executor().map(trial, cases, chunksize=4))
    table = np.reshape(found, (len(NOISES), len(LAYOUTS), len(BETAS), draws, -1))
    print("| Noise | Case | Error | Width | Covers | Dims | Shape | Undetermined | False alarms |")
    print("|---" * 9 + "|")
    for noise, part in zip(NOISES, table):
        groups = {f"{n} in {dims}-D": rows for (n, dims), rows in zip(LAYOUTS, part)}
        groups |= {f"beta {beta:g}": part[:, i] for i, beta in enumerate(BETAS)} | {"all": part}
        for name, rows in groups.items():
            rows = rows.reshape(-1, rows.shape[-1])
            error, width = np.nanmedian(rows[:, :2], axis=0)
            shares = " | ".join(f"{share:.0%}" for share in rows[:, 2:].mean(0))
            print(f"| {noise} | {name} | {error:+.1%} | {width:.0%} | {shares} |")


if __name__ == "__main__":
    main()
