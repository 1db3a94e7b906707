"""Do policy similarity embeddings widen a DQN's gradient over hue? Two gradients, compared."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .. import envs, law, metrics
from ..plots import Chart, Record, Views, floats, mean_curve
from ..support import InputError, Json
from ..support.learners import Config
from ..sweep import Cell, Data, Job, split
from . import comparisons
from .design import TrainedOn, Values
from .peak_shift import SmallSize
from .room import Hue
from .study import Seeds, Study, means_in_words, methods_records, methods_table

if TYPE_CHECKING:
    from ..agents import Auxiliary

METHODS = "dqn", "dqn+pse"


@dataclass(frozen=True, kw_only=True)
class HuePSE(Hue):
    """A DQN trains on a mixture of two hues, with and without PSEs as an auxiliary loss."""

    name = "hue-pse"
    question = "Do PSEs widen the gradient of a DQN that is trained on two hues?"
    about = (
        "Two DQNs train on the same two hues, one with embeddings of like behaviour (PSEs). Their "
        "gradients round the whole circle are compared."
    )
    source = "the loss of Agarwal, Machado, Castro and Bellemare 2021"
    kind = "hue-pse"
    paper = {}

    trained: TrainedOn = (0, 30)
    values: Values = tuple(range(0, 360, 15))
    seeds: Seeds = 12
    size: SmallSize = 6

    headline = staticmethod(Study.headline)
    finding = staticmethod(Study.finding)
    live_views = staticmethod(Study.live_views)

    @functools.cached_property
    def mixtures(self) -> list[list[object]]:
        """Each learner has a row."""
        return [list(self.trained or ()) for _ in METHODS]

    def rows(self) -> list[str]:
        """Name the two learners."""
        return list(METHODS)

    def readouts(self) -> list[str]:
        """Take the one readout."""
        return [self.readout]

    def check(self) -> None:
        """Refuse settings under which there would be no embeddings to pull together."""
        if len(self.mixtures[0]) != 2:
            raise InputError("hue-pse takes two --trained hues")
        if not (self.agent == "dqn" and isinstance(self.config, Config) and self.config.hidden):
            raise InputError("hue-pse needs a DQN with a hidden layer")
        super().check()

    def jobs(self) -> list[list[Cell]]:
        """Start the slower learner first."""
        if self.origin:
            return self.origin.jobs()
        most = self.most_together()
        return split([1], self.seeds, most) + split([0], self.seeds, most)

    def auxiliary(self, job: Job) -> "Auxiliary | None":
        """Pull together each state's views under the two hues, and those of like states."""
        from .. import pse

        if METHODS[job.rows[0]] == "dqn":
            return None
        room = self.table()
        P, R = room.parts(1)[0].matrices()
        pi = metrics.optimal_policy(P, R, gamma=0.9)
        d = metrics.psm(P, pi, P, pi, gamma=0.9)[:-1, :-1]  # without the terminal state
        return pse.auxiliary(room.views[:2], d, len(job.rows), alpha=0.003, temperature=0.5)

    def summarise(self, data: Data) -> Json:
        """Analyse each learner's gradient, and compare the two seed by seed."""
        gradients = {}
        for row, method in enumerate(METHODS):
            part = {name: by_row[row : row + 1] for name, by_row in data.items()}
            gradients[method] = self.analyse(self.readout, part, self.facts(part))
        without, with_pses = gradients.values()
        comparison = law.compare(without, with_pses, law.shared_floor([without, with_pses]))
        own = {method: each["own"][:, 0] for method, each in gradients.items()}
        finding = comparisons.in_words(comparison, METHODS, with_pses)
        return {
            "stimuli": self.stimuli(),
            "readout": self.readout,
            "returns": {method: each["returns"][:, 0] for method, each in gradients.items()},
            "own": own,
            "gain": comparison["mean_difference"],
            "gain_ci": comparison["mean_difference_ci"],
            "gradients": gradients,
            "comparisons": [comparison],
            "verdict": f"{finding} The means on the trained hues: {means_in_words(own, '.2f')}.",
            "notes": [f"{name}: {x}" for name, each in gradients.items() for x in each["remarks"]],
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
        chart = Chart(title, "hue", series, log, result.get("readout", "return"), envs.colour)
        return {"Gradients": [chart], "Figures": [figures]}

    @staticmethod
    def records(result: Json) -> Iterator[Record]:
        """Yield each agent's return on each hue."""
        by_hue = {}
        for i, hue in enumerate(result["stimuli"]):
            by_hue[hue] = {method: floats(x)[:, i] for method, x in result["returns"].items()}
        return methods_records(result, by_hue, "hue", "return")
