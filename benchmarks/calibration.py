"""Simulate known laws, and report how well fit_law recovers them.

    python benchmarks/calibration.py [laws|designs|others|widths] [--draws N] [--first SEED]

`laws` has scores that fall to a known floor of 0, in latent spaces. `designs` has the data that
people have: chance levels, circles, one seed and counts. `others` has more designs of those kinds.
`widths` trains 60 seeds of the hue study, once, and tests widths and comparisons on their noise.
"""

import argparse
import functools
import itertools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import cdist

import gengrad
from gengrad.law.maps import empty_result
from gengrad.law.width import add_width
from gengrad.support import Array, Json

SHAPES = {0.7: "stretched", 1.0: "exponential", 2.0: "gaussian", 4.0: "compressed"}
LAYOUTS = (7, 1), (12, 1), (20, 1), (12, 2), (20, 2)  # stimuli and dimensions
NOISES = {"cells": (0.03, 0.0), "cells and agents": (0.02, 0.12)}
Draw = tuple[Array, Json]  # a table, and the options of its fit


def latent_law(n: int, dims: int, noise: str, beta: float, rng: Generator) -> Draw:
    """Return 5 seeds whose mean follows the law. As in the hue study, there is a little noise in
    every cell, and may be much more on the slope, where an agent's whole flank is off together."""
    x = rng.random((n, dims)) if dims > 1 else rng.uniform(0.5, 1.5, (n, 1)).cumsum(0)
    d = cdist(x, x)
    g = np.exp(-((d / (0.5 * d.max())) ** beta))
    left, right = rng.standard_normal((2, 5, n, 1))
    flanks = np.where(x[:, 0] < x[:, :1], left, right) * 4 * g * (1 - g)
    in_cells, in_flanks = NOISES[noise]
    return g + in_cells * rng.standard_normal((5, n, n)) + in_flanks * flanks, {"floor": 0}


def on_a_line(
    beta: float,
    rng: Generator,
    low: float = 0,
    high: float = 1,
    n: int = 9,
    seeds: int = 5,
    quirk: float = 0,
    warp: float = 1,
    tops: float = 0,
    labelled: bool = True,
) -> Draw:
    """Return scores that fall from `high` to `low`, with noise of 3% of that.

    Each agent's width is off by a share `quirk`, and each stimulus's top by `tops`. The latent
    place of a stimulus is its value to the power `warp`.
    """
    x = np.linspace(0, 1, n) ** warp
    width = rng.uniform(0.25, 0.4) * np.exp(quirk * rng.standard_normal((seeds, n, 1)))
    g = np.exp(-((abs(x[:, None] - x) / width) ** beta)) * (1 + tops * rng.uniform(-1, 1, n))
    scores = low + (high - low) * (g + 0.03 * rng.standard_normal(g.shape))
    return scores, {"stimuli": range(n)} if labelled else {}


def on_a_circle(beta: float, rng: Generator, n: int, wobble: float = 0, low: float = 0) -> Draw:
    """Return scores that fall with distance round a circle, whose latent angles may `wobble`."""
    hues = np.arange(n) * 360 / n
    latent = hues + wobble * np.sin(np.radians(2 * hues))
    d = gengrad.law.physical_distance(latent, 360)
    g = np.exp(-((d / rng.uniform(55, 85)) ** beta)) + 0.03 * rng.standard_normal((5, n, n))
    return low + (1 - low) * g, {"stimuli": hues, "period": 360}


def confusions(
    beta: float,
    rng: Generator,
    n: int = 12,
    side: float = 12,
    dims: int = 2,
    trials: Sequence[int] = (200,),
    bias: float = 0,
    scatter: float = 0,
    percent: bool = False,
) -> Draw:
    """Return counts from the choice model, with points in a square of this side.

    The side is in units of the scale at beta 1. It shrinks with beta, to keep as many confusions.
    """
    x = rng.uniform(0, side / 4 ** (1 - 1 / beta), (n, dims))
    odds = np.exp(-(cdist(x, x) ** beta) + bias * rng.standard_normal(n))
    chances = odds / odds.sum(1, keepdims=True)
    if scatter:  # overdispersion
        chances = np.array([rng.dirichlet(row / scatter + 1e-9) for row in chances])
    counts = rng.multinomial(rng.choice(trials, n), chances)
    if percent:
        return 100 * counts / counts.sum(1, keepdims=True), {"kind": "counts"}
    return counts, {}


def few_trained(beta: float, rng: Generator, trained: Sequence[int], seeds: int) -> Draw:
    """Return a few agents' scores on 13 stimuli, falling from 500 to 20."""
    d = abs(np.array(trained)[:, None] - np.arange(13))
    width = rng.uniform(1.8, 2.6) * np.exp(0.1 * rng.standard_normal((seeds, len(trained), 1)))
    g = np.exp(-((d / width) ** beta)) + 0.02 * rng.standard_normal((seeds, *d.shape))
    return 20 + 480 * g, {"stimuli": range(13), "trained": trained}


Simulation = Callable[[float, Generator], Draw]
DESIGNS: dict[str, Simulation] = {
    "levels off at 0.3": lambda beta, rng: on_a_line(beta, rng, low=0.3),
    "returns from -200 to 200": lambda beta, rng: on_a_line(beta, rng, low=-200, high=200),
    "12 round a circle": lambda beta, rng: on_a_circle(beta, rng, 12),
    "8 round a circle": lambda beta, rng: on_a_circle(beta, rng, 8),
    "one seed, widths off by 25%": lambda beta, rng: on_a_line(beta, rng, seeds=1, quirk=0.25),
    "sparse counts": confusions,
}
OTHERS: dict[str, Simulation] = {
    "floor, no labels": lambda beta, rng: on_a_line(beta, rng, low=0.3, labelled=False),
    "floor, slightly warped": lambda beta, rng: on_a_line(beta, rng, low=0.3, warp=1.1),
    "floor, warped, 3 seeds": lambda beta, rng: on_a_line(beta, rng, 5, 9, warp=1.5, seeds=3),
    "floor, unequal tops": lambda beta, rng: on_a_line(beta, rng, -900, -100, tops=0.25),
    "floor, 5 seeds with quirks": lambda beta, rng: on_a_line(beta, rng, low=0.5, quirk=0.15),
    "one seed, no labels": lambda beta, rng: on_a_line(
        beta, rng, seeds=1, quirk=0.25, labelled=False
    ),
    "one seed, 14 stimuli": lambda beta, rng: on_a_line(beta, rng, n=14, seeds=1, quirk=0.15),
    "warped circle with a floor": lambda beta, rng: on_a_circle(beta, rng, 10, wobble=15, low=0.25),
    "dense counts, biased, unequal": lambda beta, rng: confusions(
        beta, rng, 10, 5, 2, (100, 600), 0.4
    ),
    "very sparse counts": lambda beta, rng: confusions(beta, rng, side=12 * beta),
    "counts on a line": lambda beta, rng: confusions(beta, rng, 8, 7, 1, (150,), 0.2),
    "counts in 3-D": lambda beta, rng: confusions(beta, rng, 15, 6, 3, (500,), 0.2),
    "overdispersed counts": lambda beta, rng: confusions(
        beta, rng, 12, 7, 2, (600,), scatter=0.004
    ),
    "row percentages": lambda beta, rng: confusions(beta, rng, 12, 7, 2, (350,), percent=True),
    "one trained": lambda beta, rng: few_trained(beta, rng, [6], seeds=5),
    "three trained, one seed": lambda beta, rng: few_trained(beta, rng, [1, 6, 11], seeds=1),
}


class Case(NamedTuple):
    """One draw to make. `design` is a name, or the layout and the noise of a latent law."""

    design: str | tuple[int, int, str]
    beta: float
    seed: int


def trial(case: Case) -> Json:
    """Draw a table, fit it, and say how the fit did."""
    if isinstance(case.design, str):
        rng = np.random.default_rng([case.seed, *case.design.encode(), int(10 * case.beta)])
        scores, options = (DESIGNS | OTHERS)[case.design](case.beta, rng)
        dims = None
    else:
        n, dims, noise = case.design
        rng = np.random.default_rng([case.seed, n, dims, int(10 * case.beta)])
        scores, options = latent_law(n, dims, noise, case.beta, rng)
    found = gengrad.fit_law(scores, **options)
    low, high = found["beta_ci"] or (0, np.inf)
    is_right = found["shape"] == SHAPES[case.beta]
    is_open = found["shape"] == "undetermined"
    return {
        "Error": (found["beta"] or np.nan) / case.beta - 1,
        "Width": (high - low) / case.beta,
        "Covers": found["beta_ci"] is not None and low <= case.beta <= high,
        "Dims": found["dims"] == dims,
        "Right": is_right,
        "Wrong": not (is_right or is_open),
        "False alarms": (found["asymmetry_p"] or 1) < 0.05,
    }


def print_table(groups: dict[str, list[Json]], heading: str, shares: Sequence[str]) -> None:
    """Print each group's median error and width, and its shares."""
    print(f"| {heading} | Error | Width | {' | '.join(shares)} |")
    print("|---" * (heading.count("|") + 3 + len(shares)) + "|")
    for name, trials in groups.items():
        error, width = (np.nanmedian([x[key] for x in trials]) for key in ("Error", "Width"))
        cells = [f"{np.mean([x[key] for x in trials]):.0%}" for key in shares]
        print(f"| {name} | {error:+.1%} | {width:.0%} | {' | '.join(cells)} |", flush=True)


def run(cases: Sequence[Case]) -> dict[Case, Json]:
    """Do the trials on every core."""
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        return dict(zip(cases, pool.map(trial, cases, chunksize=4)))


def laws(seeds: range) -> None:
    """Report by layout and by beta, under each kind of noise."""
    designs = [(n, dims, noise) for noise in NOISES for n, dims in LAYOUTS]
    found = run([Case(*case) for case in itertools.product(designs, SHAPES, seeds)])
    groups: dict[str, list[Json]] = {}
    for noise in NOISES:
        trials = {case: x for case, x in found.items() if case.design[2] == noise}
        for n, dims in LAYOUTS:
            mine = [x for case, x in trials.items() if case.design[:2] == (n, dims)]
            groups[f"{noise} | {n} in {dims}-D"] = mine
        for beta in SHAPES:
            groups[f"{noise} | beta {beta:g}"] = [x for c, x in trials.items() if c.beta == beta]
        groups[f"{noise} | all"] = list(trials.values())
    print_table(groups, "Noise | Case", ["Covers", "Dims", "Right", "Wrong", "False alarms"])


def designs(names: Sequence[str], seeds: range) -> None:
    """Report each design at betas 1 and 2."""
    found = run([Case(*case) for case in itertools.product(names, (1.0, 2.0), seeds)])
    groups: dict[str, list[Json]] = {}
    for case, outcome in found.items():
        groups.setdefault(f"{case.design} | {case.beta:g}", []).append(outcome)
    print_table(
        groups | {"all | ": list(found.values())}, "Design | Beta", ["Covers", "Right", "Wrong"]
    )


HUES = np.arange(0, 121, 15)
WIDENING = 1.15


def as_run(scores: Array, trained: Sequence[float], first_seed: int) -> Json:
    """Return what a width and a comparison read of a run, without the fit of its curve."""
    run = empty_result() | {"returns": scores, "stimuli": HUES.tolist(), "trained": list(trained)}
    run |= {"floor": 0.0, "period": 360, "seeds": [first_seed + i for i in range(len(scores))]}
    add_width(run)
    return run


def flanks_of(real: Array) -> Array:
    """Return the real agents' errors of log width, as [seed, agent].

    Only the agents near the ends reach a half-way point, so theirs are lent to the others.
    """
    errors = []
    for row in 0, 1, -2, -1:
        outwards = real[:, row, row:] if row >= 0 else real[:, row, row::-1]
        change = HUES[: outwards.shape[1]].astype(float)
        log_width = np.log(gengrad.law.half_way(change, outwards / outwards[:, :1]).clip(max=120))
        errors.append(log_width - log_width.mean())
    return np.transpose(errors)


def simulated(width: float, real: Array, rng: Generator, seeds: int) -> Array:
    """Return cliffs like the hue study's, with the real agents' scatter of widths and of tops."""
    change = HUES - HUES[:, None]
    flanks = rng.choice(flanks_of(real).ravel(), (seeds, len(HUES), 2))
    scale = width * np.exp(np.where(change < 0, flanks[..., :1], flanks[..., 1:]))
    near = real[:, abs(change) <= 15]
    tops = rng.choice(near.ravel(), scale.shape)
    return np.asarray(tops * 0.5 ** ((abs(change) / scale) ** 6))


def width_trial(real: Array, rows: list[int], truth: float, seed: int) -> dict[str, bool]:
    """Draw groups of 5 seeds, real and simulated, and say what was found."""
    rng = np.random.default_rng([seed, len(rows)])

    def run(scores: Array, first_seed: int = 0) -> Json:
        return as_run(scores[:, rows], HUES[rows].tolist(), first_seed)

    def interval(first: Json, later: Json) -> list[float]:
        return gengrad.law.compare(first, later, 0.0)["width_difference_ci"] or [-np.inf, np.inf]

    def covers(found: Json, width: float) -> bool:
        return found["width"] is not None and found["width_ci"][0] <= width <= found["width_ci"][1]

    one, other = real[rng.permutation(len(real))[:10].reshape(2, 5)]
    plain, wider = (simulated(80 * factor, real, rng, 5) for factor in (1, WIDENING))
    return {
        "False alarms, real runs": np.prod(interval(run(one), run(other, 5))) > 0,
        "the same, paired": np.prod(interval(run(one), run(other))) > 0,
        "Finds 15% wider, simulated": interval(run(plain), run(wider, 5))[0] > 0,
        "the same, with paired seeds": interval(run(plain), run(wider))[0] > 0,
        "Interval covers, simulated": covers(run(plain), truth),
        "Covers the 60 real seeds' width": covers(run(one), run(real)["width"]),
    }


def widths(seeds: range) -> None:
    """Report on the whole hue study, and on agents trained on its first hue alone."""
    real = gengrad.run("hue", seeds=60, seed=100).returns
    many = simulated(80, real, np.random.default_rng(0), 20_000).mean(0, keepdims=True)
    columns = []
    for rows in list(range(len(HUES))), [0]:
        truth = as_run(many[:, rows], HUES[rows].tolist(), 0)["width"]
        with ProcessPoolExecutor(os.cpu_count()) as pool:
            draw = functools.partial(width_trial, real, rows, truth)
            columns.append(list(pool.map(draw, seeds, chunksize=20)))
    print("| With 5 seeds | Trained on each hue | Trained on hue 0 |\n|---|---|---|")
    for name in columns[0][0]:
        shares = [f"{np.mean([trial[name] for trial in column]):.1%}" for column in columns]
        print(f"| {name} | {' | '.join(shares)} |")


def main() -> None:
    """Print the tables that the command line asks for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["laws", "designs", "others", "widths"])
    parser.add_argument(
        "--draws", type=int, help="of each case: 20 of the laws, and 40 of the rest"
    )
    parser.add_argument("--first", type=int, default=1000, help="seeds below 1000 are for tuning")
    args = parser.parse_args()
    for table in args.tables:
        seeds = range(args.first, args.first + (args.draws or (20 if table == "laws" else 40)))
        if table == "laws":
            laws(seeds)
        elif table == "widths":
            widths(range(args.first, args.first + (args.draws or 1000)))
        else:
            designs({"designs": list(DESIGNS), "others": list(OTHERS)}.get(table, [table]), seeds)


if __name__ == "__main__":
    main()
