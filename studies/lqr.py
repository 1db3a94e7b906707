"""Linear control with thousands of distracting inputs (Agarwal et al. 2021)."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np

from ..plots import Chart, Record, Series, Views, floats
from ..support import About, Checked, InputError, Json, changed
from ..support.learners import Regulation
from ..sweep import Data, Job, Needs, Outputs
from .study import (
    ByMethod,
    Methods,
    Seeds,
    Trained,
    chosen_methods,
    means_in_words,
    methods_records,
    methods_table,
)
from .training import repeated, with_pauses

# What each method changes in the learner's settings.
METHODS: dict[str, dict[str, float]] = {
    "plain": {},
    "l1": {"weight": 3e-3},
    "ipo": {"rate": 5e-4},
    "psm-paper": {"weight": 1e6},
    "psm": {"weight": 100},
}


@dataclass(frozen=True, kw_only=True)
class LQR(Trained):
    """Each number of distractors has a row for each method."""

    name = "lqr"
    question = "Can a linear controller learn to ignore thousands of distractors?"
    about = (
        "A linear controller's inputs hold thousands of misleading numbers. Each method should "
        "learn to ignore them, and is scored by its cost above the optimum."
    )
    source = "Agarwal, Machado, Castro and Bellemare 2021"
    cost = "30 s"
    kind = "lqr"
    paper = {"seeds": 100, "steps": 5000}

    methods: Methods = tuple(METHODS)
    distractors: Annotated[
        Sequence[int], About("how many distracting inputs", low=20, high=100_000, distinct=True)
    ] = (500, 1000, 10_000)
    seeds: Seeds = 3

    @functools.cached_property
    def recipes(self) -> dict[str, Regulation]:
        """Each method's settings."""
        shared = Regulation(steps=self.steps or Regulation.steps, device=self.device)
        if self.preset == "paper":
            shared = replace(shared, width=200, rate=1e-3, decay=0)
        return {
            method: changed(
                shared, {**METHODS[method], **self.learner}, "lqr's learner", ["steps", "device"]
            )
            for method in chosen_methods(self.methods, list(METHODS))
        }

    def check(self) -> None:
        """Refuse a setting that none of the methods would use."""
        if "weight" in self.learner and not any("weight" in METHODS[x] for x in self.recipes):
            raise InputError("none of these methods has a penalty, so none has any use for weight")
        if "width" in self.learner and list(self.recipes) == ["ipo"]:
            raise InputError("ipo's policy has no hidden layer, so it has no use for width")

    def learners(self) -> list[Checked]:
        """Return each method's settings."""
        return list(self.recipes.values())

    def described(self) -> dict[str, object]:
        """Return the settings, with each method's."""
        recipes = {method: recipe.as_dict() for method, recipe in self.recipes.items()}
        steps = self.steps or Regulation.steps
        return self.as_dict() | {"methods": list(recipes), "steps": steps, "recipes": recipes}

    def rows(self) -> list[str]:
        """Name each method at each number of distractors."""
        return [f"{count} {method}" for count in self.distractors for method in self.recipes]

    def needs(self) -> Needs:
        """Return what the widest policy takes."""
        per_input = 4 * max(recipe.width for recipe in self.recipes.values())
        memory = (10 * per_input + 5000) * max(self.distractors)
        return Needs(memory, per_input * float(np.mean(self.distractors)))

    def work(self, job: Job) -> Outputs:
        """Train one controller."""
        from ..pse import Regulator

        size, index = divmod(job.rows[0], len(self.recipes))
        method, recipe = list(self.recipes.items())[index]
        distractors = self.distractors[size]
        rng = np.random.default_rng([job.seeds[0], distractors])  # one task for all methods
        learner = Regulator(distractors, method, recipe, rng)
        job.keep(learner)
        steps = repeated(learner.learn, learner.steps, recipe.steps)
        for step in with_pauses(job, steps, recipe.steps, pauses=10):
            job.record(step, [learner.error()])
        return learner.weights()

    def summarise(self, data: Data) -> Json:
        """Give each controller's last error."""
        errors = np.array([curve[:, -1] for curve in data["curve"]])
        by_size = errors.reshape(len(self.distractors), len(self.recipes), self.seeds)
        conditions: list[Json] = [
            {"distractors": count, "error": dict(zip(self.recipes, by_method))}
            for count, by_method in zip(self.distractors, by_size)
        ]
        means = means_in_words(conditions[-1]["error"], ".2g")
        verdict = f"Cost above the optimum with {self.distractors[-1]:,} distractors: {means}."
        notes = []
        if not np.isfinite(errors).all():
            notes.append("A null error marks an unstable policy, whose cost is infinite.")
        return {"conditions": conditions, "verdict": verdict, "notes": notes}

    @staticmethod
    def views(result: Json, log: bool) -> Views:
        """Show each method's error against the number of distractors."""
        errors = _errors(result)
        counts = [int(count) for count in errors]
        series = []
        for method in result["settings"]["methods"]:
            means = np.array([floats(by_method[method]).mean() for by_method in errors.values()])
            style: Literal["line", "dots"] = "line" if len(counts) > 1 else "dots"
            series.append(Series(method, counts, np.log10(means + 1e-12), style))
        chart = Chart("log10 of the cost above the optimum", "distractors", series)
        return {"Error": [chart], "Figures": [methods_table(result, errors, ".2g")]}

    @staticmethod
    def records(result: Json) -> Iterator[Record]:
        """Yield each controller's error."""
        return methods_records(result, _errors(result), "distractors", "error")


def _errors(result: Json) -> dict[str, ByMethod]:
    conditions = sorted(result["conditions"], key=lambda each: each["distractors"])
    return {str(each["distractors"]): each["error"] for each in conditions}
