"""Do policy similarity embeddings widen a DQN's gradient over hue?"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from .. import envs, law, metrics, simulators
from ..plots import Chart, Record, Views, floats, mean_curve
from ..support import About, InputError, Json
from ..support.learners import Config
from ..sweep import Cell, Data, Job, Needs, Outputs, split
from .peak_shift import SmallSize
from .room import room_dqn, room_sizes
from .study import Seeds, Trained, means_in_words, methods_records, methods_table
from .training import q_config, q_learner, q_needs, q_training


@dataclass(frozen=True, kw_only=True)
class HuePSE(Trained):
    """A DQN trains on two hues, with and without PSEs as an auxiliary loss."""

    name = "hue-pse"
    question = "Do PSEs widen the gradient of a DQN that is trained on two hues?"
    cost = "10 s"
    kind = "hue-pse"

    trained: Annotated[
        Sequence[float], About("the two hues to train on", low=-360, high=720, distinct=True)
    ] = (0, 30)
    values: Annotated[Sequence[float], About("the hues to test", distinct=True)] = tuple(
        range(0, 360, 15)
    )
    seeds: Seeds = 12
    size: SmallSize = 6

    @functools.cached_property
    def config(self) -> Config:
        """The DQN's settings."""
        defaults = room_dqn(self.size, "tiles", self.steps)
        return q_config(defaults, self.learner, self.device, fixed=["discover"])

    def check(self) -> None:
        """Refuse settings under which an agent would not meet both hues."""
        if len(self.trained) != 2:
            raise InputError("hue-pse takes two --trained hues")
        if self.config.copies % 2 or not self.config.hidden:
            raise InputError("hue-pse needs an even number of copies, and a hidden layer")

    def described(self) -> dict[str, object]:
        """Return the settings, with all of the learner's."""
        return self.as_dict() | {"steps": self.config.steps, "learner": self.config.as_dict()}

    def rows(self) -> list[str]:
        """Name the two learners."""
        return ["dqn", "dqn+pse"]

    def jobs(self) -> list[list[Cell]]:
        """Start the slower learner first."""
        return split([1], self.seeds, 12) + split([0], self.seeds, 12)

    def needs(self) -> Needs:
        """Return what the largest population takes."""
        return q_needs(self.config, room_sizes("tiles"), max(map(len, self.jobs())))

    def work(self, job: Job) -> Outputs:
        """Train half of each agent's copies on each hue, and test on all the values."""
        from .. import pse

        hues = [*self.trained, *self.values]
        room = simulators.room(self.size, tuple((envs.colour(hue),) for hue in hues))
        agents = len(job.rows)
        auxiliary = None
        if self.rows()[job.rows[0]] == "dqn+pse":
            P, R = room.parts(1)[0].matrices()
            pi = metrics.optimal_policy(P, R, gamma=0.9)
            d = metrics.psm(P, pi, P, pi, gamma=0.9)[:-1, :-1]  # without the terminal state
            auxiliary = pse.auxiliary(room.views[:2], d, agents, alpha=0.003, temperature=0.5)
        by_copy = np.tile(np.arange(self.config.copies) % 2, (agents, 1))
        batch = envs.Tables(room, by_copy, self.config.copies, job.rng())
        agent = q_learner(self.config, batch, job, auxiliary=auxiliary)
        every = np.tile(np.arange(len(hues)), (agents, 1))
        own = every[:, :2]
        for step in q_training(job, agent, batch, pauses=10):
            job.record(step, room.returns(room.ask(agent.act, own), own).mean(1))
        returns = room.returns(room.ask(agent.act, every))
        return {"returns": returns[:, 2:]} | agent.weights()

    def summarise(self, data: Data) -> Json:
        """Compare the two learners, seed by seed."""
        without, with_pses = data["returns"]
        gain, interval = law.mean_interval((with_pses - without).mean(1))
        sure = " (95% interval {:+.2f} to {:+.2f})".format(*interval) if interval else ""
        own = {method: curve[:, -1] for method, curve in zip(self.rows(), data["curve"])}
        verdict = (
            f"PSEs change the mean return over all hues by {gain:+.2f}{sure}. "
            f"On the two trained hues it is: {means_in_words(own, '.2f')}."
        )
        notes = []
        if failed := sum((returns < 0.9).sum() for returns in own.values()):
            notes.append(f"Agents under 0.9 on their own hues, which are kept in: {failed}.")
        return {
            "stimuli": self.values,
            "returns": dict(zip(self.rows(), data["returns"])),
            "own": own,
            "gain": gain,
            "gain_ci": interval,
            "verdict": verdict,
            "notes": notes,
        }

    @staticmethod
    def views(result: Json, log: bool) -> Views:
        """Show both gradients."""
        order = np.argsort(result["stimuli"])
        hues = floats(result["stimuli"])[order]
        returns = {method: floats(x) for method, x in result["returns"].items()}
        series = [mean_curve(method, hues, x[:, order]) for method, x in returns.items()]
        title = "Return after training on {:g} and {:g}".format(*result["settings"]["trained"])
        overall = {method: x.mean(1) for method, x in returns.items()}
        figures = methods_table(result, {"Trained hues": result["own"], "All hues": overall}, ".2f")
        return {"Gradients": [Chart(title, "hue", series, log)], "Figures": [figures]}

    @staticmethod
    def records(result: Json) -> Iterator[Record]:
        """Yield each agent's return on each hue."""
        by_hue = {}
        for i, hue in enumerate(result["stimuli"]):
            by_hue[hue] = {method: floats(x)[:, i] for method, x in result["returns"].items()}
        return methods_records(result, by_hue, "hue", "return")
