"""LQR with distractors."""

from typing import Any

import numpy as np

from ..sweep import Data, Job, Outputs, Settings, Study
from .training import _by_method, _check_learner, _choose_methods, _fit_in_steps


class LQR(Study):
    name, cost, kind = "lqr", "30 s", "lqr"
    question = "Can a linear controller learn to ignore thousands of distractors?"
    methods: dict[str, Settings] = {
        "plain": {}, "l1": {"weight": 3e-3}, "ipo": {"rate": 5e-4}, "psm-paper": {"weight": 1e6},
        "psm": {"weight": 100},
    }  # fmt: skip
    laptop: Settings = {
        "methods": list(methods), "distractors": [500, 1000, 10_000], "seeds": 3, "steps": 1000,
        "learner": {}, "device": "cpu",
    }  # fmt: skip
    paper: Settings = {"seeds": 100, "steps": 5000}

    def complete(self, s: Settings) -> None:
        _choose_methods(s, self.methods)
        _check_learner(s, ["width", "rate", "decay", "weight"])
        shared = (
            {"width": 200, "rate": 1e-3, "decay": 0}
            if s["preset"] == "paper"
            else {"width": 40, "rate": 5e-3, "decay": 1}
        )
        s["recipes"] = {
            method: shared | self.methods[method] | s["learner"] for method in s["methods"]
        }

    def rows(self, s: Settings) -> list[str]:
        return [f"{n} {method}" for n in s["distractors"] for method in s["methods"]]

    def needs(self, s: Settings) -> tuple[float, float]:
        weights = 4 * max(recipe["width"] for recipe in s["recipes"].values())
        return (6 * weights + 5000) * max(s["distractors"]), weights * np.mean(s["distractors"])

    def work(self, s: Settings, job: Job) -> Outputs:
        from ..pse import Regulator

        size, index = divmod(job.rows[0], len(s["methods"]))
        method, n = s["methods"][index], s["distractors"][size]
        recipe = s["recipes"][method] | {"steps": s["steps"], "device": s["device"]}
        rng = np.random.default_rng([job.seeds[0], n])  # one task for all methods
        learner = Regulator(n, method, recipe, rng)
        for step in _fit_in_steps(learner, s["steps"], job, 10):
            job.record(step, [learner.error()])
        return {
            f"weights.{i}": w.detach().cpu().numpy()[None] for i, w in enumerate(learner.weights)
        }

    def summarise(self, s: Settings, data: Data) -> dict[str, Any]:
        errors = iter(curve[:, -1] for curve in data["curve"])
        conditions = [
            {"distractors": n, "error": {m: next(errors) for m in s["methods"]}}
            for n in s["distractors"]
        ]
        unstable = not all(np.isfinite(curve[:, -1]).all() for curve in data["curve"])
        means = _by_method(conditions[-1]["error"], ".2g")
        verdict = f"Cost above the optimum with {s['distractors'][-1]:,} distractors: {means}."
        notes = ["A null error marks an unstable policy, whose cost is infinite."] * unstable
        return {"conditions": conditions, "verdict": verdict, "notes": notes}
