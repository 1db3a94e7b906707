"""What every gradient study does, in three steps: train, probe and analyse."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
from numpy.random import Generator

from .. import envs, law
from ..law.equations import known_mean
from ..law.profiles import usable_scores
from ..support import About, Array, InputError, Json
from ..sweep import Data, Job, Outputs
from . import gradient_views, gradient_words
from .design import Period, Values
from .learning import PPO, Learning
from .subjects import Subjects

__all__ = ["PPO", "Gradient", "Period", "Values"]

Reading = Callable[[Array], Outputs]  # of each agent under the stimuli places[agent]
OUTPUTS = {"return": "returns", "value": "value"}  # where each readout stands in a job's outputs


@dataclass(frozen=True, kw_only=True)
class Gradient(Learning):
    """A gradient study. A subclass says how its task is made, trained on in a batch, and scored."""

    kind = "gradient"
    paper = {"agent": "ppo", "seeds": 5}
    known_floor: ClassVar[float | None] = None  # the return of an agent that is wholly lost

    readout: Annotated[
        Literal["return", "value"], About("what an agent earns, or what it expects to")
    ] = "return"
    floor: Annotated[float | None, About("the score that means that nothing carried over")] = None

    views = staticmethod(gradient_views.views)
    live_views = staticmethod(gradient_views.live_views)
    records = staticmethod(gradient_views.records)
    headline = staticmethod(gradient_words.headline)
    finding = staticmethod(gradient_words.finding)

    # What a subclass says

    def value(self, subjects: Subjects, places: Array, homes: Array, rng: Generator) -> Outputs:
        """Return what each agent expects under the stimuli places[agent], in the same states.

        They are those of the stimulus homes[agent], on which it trained.
        """
        raise NotImplementedError

    def learned(self, own: Outputs, data: Data) -> tuple[Array, str]:
        """Return which agents [seed, row] learned their own task, and the rule in words."""
        raise NotImplementedError

    def chance(self, job: Job) -> Outputs:
        """Return a random policy's returns on each agent's stimulus, if the study needs them."""
        return {}

    def finite(self, place: int) -> list[envs.Table]:
        """Return the task as tables that together hold every start, or none if it is not finite."""
        return []

    def task_name(self) -> str | None:
        """Return the task's Gymnasium id, if it is known."""
        return None

    def floor_of_returns(self) -> float | None:
        """Return the floor, if it is known beforehand."""
        return self.known_floor

    def readouts(self) -> list[str]:
        """List the readout that was asked for, and any that is shown beside it."""
        return [self.readout]

    def title(self) -> str:
        """Return the name of the run."""
        return "probe" if self.origin else self.name

    # Train and probe

    def work(self, job: Job) -> Outputs:
        """Train a job's agents or load them, and test them with fresh episodes."""
        subjects, saved = (self.recall(job), {}) if self.origin else self.train(job)
        return self.probe(subjects, job) | saved | self.chance(job)

    def reading(self, readout: str, subjects: Subjects, homes: Array, job: Job) -> Reading:
        """Return how to take one readout. Each use of it meets the same episodes."""
        if readout == "value":
            return lambda places: self.value(subjects, places, homes, job.rng(3))
        return lambda places: self.score(subjects, places, job.rng(3))

    def probe(self, subjects: Subjects, job: Job) -> Outputs:
        """Take each readout on the tested stimuli, and as own_* on those of training."""
        mixtures = self.members[job.rows]
        is_column = mixtures[..., None] == self.columns
        outputs: Outputs = {}
        for readout in dict.fromkeys([*self.readouts(), "return"]):  # the return shows who learned
            read = self.reading(readout, subjects, mixtures[:, 0], job)
            found = {}
            if readout in self.readouts():
                found = read(np.tile(self.columns, (len(mixtures), 1)))
            if found and is_column.any(-1).all():
                at_home = np.arange(len(mixtures))[:, None], is_column.argmax(-1)
                own = {name: x[at_home] for name, x in found.items()}
            else:
                own = read(mixtures)
            outputs |= found | {f"own_{name}": x.mean(1) for name, x in own.items()}
        job.picture = outputs[OUTPUTS[self.readout]]
        return outputs

    # Analyse

    def summarise(self, data: Data) -> Json:
        """Leave out the agents that did not learn, and test the law on the rest."""
        facts = self.facts(data)
        result, *beside = (self.analyse(readout, data, facts) for readout in self.readouts())
        result |= {other["readout"]: other for other in beside}
        result["neutrality"] = None if self.origin else self.neutrality()
        if result["neutrality"] is None and self.title() != "probe":
            result["notes"].append("Neutrality is computed for small finite tasks alone.")
        return result

    def row_labels(self, data: Data) -> list[Hashable]:
        """Label the rows of the data."""
        return self.centres()[: len(data[OUTPUTS[self.readout]])]

    def facts(self, data: Data) -> Json:
        """Return what the study knows, whatever the readout."""
        own = own_outputs(data)
        learned, rule = self.learned(own, data)
        rows = self.row_labels(data)
        facts: Json = {"stimulus": self.stimulus_name(), "task": self.task_name()}
        facts["seeds"] = list(range(self.seed, self.seed + self.seeds))
        facts["remarks"] = self.remarks(data)
        facts["failed"] = [
            {"stimulus": rows[row], "seed": self.seed + i, "score": own["returns"][i, row]}
            for i, row in np.argwhere(~learned)
        ]
        if facts["failed"]:
            count = f"{len(facts['failed'])} of {learned.size} agents"
            note = f"{count} did not reach {rule} on their own stimulus, and are left out."
            facts["remarks"].insert(0, note)
        if self.is_grid():
            facts["parameters"] = self.parameters()
        if len(self.mixtures[0]) > 1:
            facts["mixture"] = [self.label(value) for value in self.mixtures[0]]
        if "landing" in data:
            facts["landing_rate"] = np.swapaxes(data["landing"], 0, 1)
        if "chance" in data:
            facts["chance"] = float(np.mean(data["chance"]))
        if "cut" in data:
            facts["episodes_cut"] = int(np.sum(data["cut"]))
        return facts

    def remarks(self, data: Data) -> list[str]:
        """Return the study's own notes on its data."""
        return self.rounding_notes()

    def analyse(self, readout: str, data: Data, facts: Json) -> Json:
        """Fit one readout."""
        name = OUTPUTS[readout]
        facts = facts | {"readout": readout}
        if None not in self.centres():
            facts["own"] = np.swapaxes(data[f"own_{name}"], 0, 1)
        if self.seeds == 1 and f"{name}_by_episode" in data:  # which then give the intervals
            for prefix in ["", "own_"] if "own" in facts else [""]:
                groups = np.array(data[f"{prefix}{name}_by_episode"])[:, 0]
                facts[f"{prefix}by_episode"] = np.moveaxis(groups, -1, 0)
        floor = self.floor if readout == self.readout else None
        measure = "expected value"
        if readout == "return":
            floor = self.floor_of_returns() if floor is None else floor
            measure = "sampled return" if self.sample else "greedy return"
        result = law.fit_law(
            np.swapaxes(data[name], 0, 1),
            floor,
            stimuli=self.stimuli(),
            trained=self.row_labels(data),
            period=self.circle(),
            measure=measure,
            excuses=dict.fromkeys(self.centres(), "no agent learned it"),
            facts=facts,
        )
        if readout == "return" and _has_chance_for_a_floor(result):
            return law.refit(result, result["chance"]) | {"floor_source": "chance"}
        return result

    def neutrality(self) -> Array | None:
        """Return the PSM between the same starts under each two stimuli, if it can be had."""
        try:
            tasks = [self.finite(place) for place in self.columns]
            return law.neutrality(tasks) if tasks[0] else None
        except InputError:  # the task is not finite, or is past PSM's limit
            return None


def own_outputs(data: Data) -> Outputs:
    """Return what was read on the stimuli of training, as [seed, row]."""
    own = {name: x for name, x in data.items() if name.startswith("own_")}
    return {name.removeprefix("own_"): np.swapaxes(x, 0, 1) for name, x in own.items()}


def _has_chance_for_a_floor(result: Json) -> bool:
    """Say whether the scores come down to a random policy's, or level off far above it."""
    if "chance" not in result or result.get("is_lost") or np.isnan(usable_scores(result)).all():
        return False
    lead = known_mean(usable_scores(result)) - result["chance"]
    most = np.nanmax(lead)
    if result["floor_source"] == "estimated":  # such a level is no loss of all that was learned
        return bool(most > 0 and result["floor"] - result["chance"] > 0.75 * most)
    return bool(result["floor"] is None and most > 0 and np.nanmin(lead) <= 0.1 * most)
