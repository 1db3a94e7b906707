"""The jumping task."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import envs
from ..sweep import Array, Data, Job, Outputs, Settings, Study
from .training import _by_method, _check_learner, _choose_methods, _fit_in_steps

PAPER_JUMPING: Settings = {"channels": [32, 64, 64], "width": 256, "batch": 256, "original": True}
RANDCONV = {"randconv": True}
PSE = {"metric": "psm"}
BISIMILAR = {"metric": "bisimulation", "gamma": 0.99}
# Each method's changes to pse.Recipe, and the paper's changes to those. All see 48 frames a step.
JUMPING: dict[str, tuple[Settings, Settings]] = {
    "dropout+l2": ({"batch": 48, "dropout": 0.3, "l2": 4.3e-4, "rate": 2e-3}, {"rate": 4e-3}),
    "bisimulation": ({}, {}),
    "pse": (PSE, {"rate": 3.2e-3, "l2": 1e-5, "temperature": 1, "alpha": 10}),
    "randconv": (RANDCONV | {"batch": 48, "rate": 5e-4}, {"rate": 7e-3}),
    "randconv+pse": (RANDCONV | PSE, {"rate": 2.6e-3, "alpha": 5}),
    "randconv+psm-l2": (RANDCONV | PSE | {"embedding": "l2", "alpha": 0.1}, {"rate": 5e-4}),
    "randconv+bisim": (RANDCONV | BISIMILAR | {"alpha": 0.1}, {"rate": 4.7e-4}),
    "randconv+bisim-l2": (
        RANDCONV | BISIMILAR | {"embedding": "l2", "alpha": 1e-6},
        {"rate": 1e-4},
    ),
}


class Jumping(Study):
    name, cost, kind = "jumping", "2 min", "jumping"
    question = "Does imitating 18 jumps carry over to other obstacles and floors?"
    laptop: Settings = {
        "methods": ["randconv", "randconv+pse"], "grid": "wide", "colours": False, "soft": True,
        "seeds": 4, "steps": 6000, "learner": {}, "device": "cpu",
    }  # fmt: skip
    paper: Settings = {"methods": ["all"], "seeds": 100, "steps": 8000}
    positions, heights = range(20, 46), range(10, 21)

    def complete(self, s: Settings) -> None:
        _choose_methods(s, JUMPING)
        if s["learner"]:
            from ..pse import Recipe

            _check_learner(s, Recipe.__annotations__.keys() - {"steps", "device"})
        if s["colours"] and "bisimulation" in s["methods"]:
            raise ValueError("bisimulation transfer sees no pixels, so it has no coloured variant")
        # The recipes are settings too, so that a changed default never mixes into an old run.
        s["recipes"] = {
            method: JUMPING[method][0]
            | (PAPER_JUMPING | JUMPING[method][1] if s["preset"] == "paper" else {})
            | {"beta": 0.01 if s["soft"] else None}
            | s["learner"]
            for method in s["methods"]
        }

    def rows(self, s: Settings) -> list[str]:
        return s["methods"]

    def training(self, s: Settings, seed: int) -> list[tuple[int, int]]:
        """Return the (position, height) of 18 tasks. The random grid is the authors' own draw."""
        if s["grid"] == "wide":
            return list(itertools.product(range(20, 46, 5), (10, 15, 20)))
        if s["grid"] == "narrow":
            return list(itertools.product(range(28, 39, 2), (13, 15, 17)))
        draw = np.random.RandomState(seed).choice
        return list(zip(draw(self.positions, 18).tolist(), draw(self.heights, 18).tolist()))

    def work(self, s: Settings, job: Job) -> Outputs:
        from .. import pse

        method, tasks = s["methods"][job.rows[0]], self.training(s, job.seeds[0])
        colours = ["red", "green"] if s["colours"] else ["white"]
        seen = np.array([[(p, h) in tasks for p in self.positions] for h in self.heights])
        weights: Outputs = {}

        def show(step: int, solves: Callable[[envs.Jump], bool]) -> None:
            every = itertools.product(colours, self.heights, self.positions)
            solved = np.reshape(
                [solves(envs.Jump(p, h, c)) for c, h, p in every], (-1, *seen.shape)
            )
            job.record(step, [100 * solved[0][~seen].mean()], np.array([[*solved, seen]]))

        if method == "bisimulation":
            solved = pse.bisimulation_transfer({p for p, _ in tasks}, self.positions)
            show(0, lambda task: solved[task.position])
        else:
            recipe = pse.Recipe(**s["recipes"][method], steps=s["steps"], device=s["device"])
            jumper = pse.Jumper(
                [envs.Jump(*t, c) for c in colours for t in tasks], recipe, job.rngs()[0]
            )
            for step in _fit_in_steps(jumper, s["steps"], job, max(5, s["steps"] // 800)):
                show(step, jumper.solves)
            weights = pse.saved(jumper)
        return {"maps": np.array(job.picture)} | weights

    def summarise(self, s: Settings, data: Data) -> dict[str, Any]:
        maps = {m: x[:, :-1] for m, x in zip(s["methods"], data["maps"])}
        training = data["maps"][0][:, -1]

        def percent(colour: int) -> dict[str, Array]:
            return {
                m: 100 * (x[:, colour] & ~training).sum((1, 2)) / (~training).sum((1, 2))
                for m, x in maps.items()
            }

        means = _by_method(percent(0), ".1f")
        verdict = f"Percent of unseen tasks solved from the {s['grid']} grid: {means}."
        result = {
            "solved": percent(0),
            "maps": {m: x[:, 0] for m, x in maps.items()},
            "training": training,
        }
        result |= {"solved_green": percent(1)} if s["colours"] else {}
        return result | {
            "positions": list(self.positions),
            "heights": list(self.heights),
            "verdict": verdict,
            "notes": [],
        }
