"""The policy similarity metric beside bisimulation, on pairs of small tasks."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from .. import envs, metrics, simulators
from ..plots import Chart, Grid, Panel, Record, Series, Views, floats, table
from ..support import About, InputError, Json
from ..sweep import Data, Job, Outputs
from .study import Seeds, Study

MOST_PAIRS = 10**6
TOLERANCE = 1e-6
METRICS = {"psm": "PSM", "bisimulation": "Bisimulation"}
FROM_THE_START = "bound", "psm_disagreement", "bisimulation_disagreement"


@dataclass(frozen=True, kw_only=True)
class PSM(Study):
    """Each row is a pair of tasks: the user's, and then three of the paper's."""

    name = "psm"
    question = "Which states of two tasks are alike: by behaviour, and by reward?"
    about = (
        "Nothing is trained. It computes which states of two small tasks call for the same "
        "behaviour, and how well a policy carries over between them."
    )
    source = "Agarwal, Machado, Castro and Bellemare 2021"
    cost = "3 s"
    kind = "psm"
    paper = {"gamma": 0.99}

    tasks: Annotated[Sequence[str], About("two toy-text or MiniGrid ids to compare")] = (
        "FrozenLake-v1",
        "FrozenLake8x8-v1",
    )
    gamma: Annotated[float, About("the metric's discount", low=0, high=0.9999)] = 0.9
    seeds: Seeds = 1

    @functools.cached_property
    def pairs(self) -> list[list[envs.Table]]:
        """The two tasks of each row."""
        return [
            [simulators.finite(simulators.make(name)) for name in self.tasks],
            [envs.cake(3), envs.cake(1)],
            [envs.spinach(".... S... .... xx.G"), envs.spinach(".xxx .... S... .... ###G")],
            [simulators.Jump(30, 10).finite(), simulators.Jump(20, 15).finite()],
        ]

    def rows(self) -> list[str]:
        """Name the pairs."""
        return [" to ".join(self.tasks), "cake", "spinach", "jumping"]

    def check(self) -> None:
        """Refuse tasks that cannot be compared or shown."""
        if self.seeds != 1 or self.seed != 0:
            raise InputError("psm is exact, so it takes no seeds")
        if len(self.tasks) != 2:
            raise InputError("psm compares two --tasks")
        (n, a, _), (m, b, _) = (task.chance.shape for task in self.pairs[0])
        if a != b:
            raise InputError(f"the tasks must share their actions, but have {a} and {b}")
        if n * m > MOST_PAIRS:
            raise InputError(
                f"this study shows up to a million pairs of states, not {n:,} x {m:,}: "
                "use gengrad.psm"
            )

    def work(self, job: Job) -> Outputs:
        """Compute both metrics, and transfer the best policy from x to y by each."""
        x, y = self.pairs[job.rows[0]]
        P_x, R_x = x.matrices()
        P_y, R_y = y.matrices()
        pi_x = metrics.optimal_policy(P_x, R_x, self.gamma)
        pi_y = metrics.optimal_policy(P_y, R_y, self.gamma)
        found = {
            "psm": metrics.psm(P_x, pi_x, P_y, pi_y, self.gamma),
            "bisimulation": metrics.bisimulation(P_x, R_x, P_y, R_y, self.gamma, (pi_x, pi_y)),
        }
        for name in METRICS:
            match, disagreement = metrics.transfer(found[name], pi_x, P_y, pi_y, self.gamma)
            found[f"{name}_match"] = match
            found[f"{name}_disagreement"] = disagreement
        found["bound"] = metrics.transfer_bound(found["psm"], self.gamma)
        return {name: value[None] for name, value in found.items()}

    def summarise(self, data: Data) -> Json:
        """Compare the two transfers, from the tasks' starts."""
        conditions: list[Json] = []
        for row, name in enumerate(self.rows()):
            found = {key: data[key][row][0] for key in data if key not in ("curve", "steps")}
            start_x, start_y = (np.append(task.start, 0) for task in self.pairs[row])
            start = {key: found[key] @ start_y for key in FROM_THE_START}
            start["psm"] = start_x @ found["psm"] @ start_y
            conditions.append({"label": name, "start": start} | found)
        held = sum((x["psm_disagreement"] <= x["bound"] + TOLERANCE).all() for x in conditions)
        starts = [each["start"] for each in conditions]
        lead = np.array([x["bisimulation_disagreement"] - x["psm_disagreement"] for x in starts])
        verdict = (
            "Transfer by PSM disagrees less with the best policy than transfer by bisimulation in "
            f"{(lead > TOLERANCE).sum()} of 4 pairs, and more in {(lead < -TOLERANCE).sum()}. "
            f"The bound holds at every state of {held} of the 4."
        )
        return {"conditions": conditions, "verdict": verdict, "notes": []}

    @staticmethod
    def views(result: Json, log: bool) -> Views:
        """Show each pair's metrics, and the figures from the starts."""
        found: Views = {}
        rows = [["", "PSM", "Bound", "Wrong by PSM", "by bisim."]]
        for name, each in zip(("Tasks", "Cake", "Spinach", "Jumping"), result["conditions"]):
            found[name] = _pair_panels(each, most=56 if name == "Jumping" else None)
            figures = [f"{each['start'][key]:.2f}" for key in ("psm", *FROM_THE_START)]
            rows.append([each["label"][:38], *figures])
        title = "From the start: distance, and discounted disagreement after transfer"
        return found | {"Figures": [table(title, rows)]}

    @staticmethod
    def records(result: Json) -> Iterator[Record]:
        """Yield both distances between each pair of states."""
        for each in result["conditions"]:
            for x, y in np.ndindex(len(each["psm"]), len(each["psm"][0])):
                distances = {name: each[name][x][y] for name in METRICS}
                yield {"tasks": each["label"], "x": x, "y": y} | distances


def _pair_panels(pair: Json, most: int | None) -> list[Panel]:
    """Show the first `most` states. In the jumping task, those are the two best episodes."""
    panels: list[Panel] = []
    for name, title in METRICS.items():
        d = floats(pair[name])
        nearest = np.arange(len(d))[:, None] == pair[f"{name}_match"]
        shown = d[:most, :most]
        rows, columns = map(range, shown.shape)
        heading = f"{title} in {pair['label']}; o is the nearest"
        panels.append(
            Grid(heading, rows, columns, shown, "state x", "state y", nearest[:most, :most])
        )
    states = np.arange(len(pair["bound"]))
    series = [
        Series("bound", states, pair["bound"], "dots"),
        Series("disagreement", states, pair["psm_disagreement"], "dots"),
    ]
    return [
        *panels,
        Chart(f"Transfer by PSM: {pair['label']}", "state y", series, y_label="disagreement"),
    ]
