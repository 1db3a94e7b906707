"""PSM beside bisimulation."""

from typing import Any

import numpy as np

from .. import envs
from ..sweep import Data, Job, Outputs, Settings, Study


class PSM(Study):
    name, cost, kind = "psm", "3 s", "psm"
    question = "Which states of two tasks are alike: by behaviour, and by reward?"
    laptop: Settings = {"tasks": ["FrozenLake-v1", "FrozenLake8x8-v1"], "gamma": 0.9, "seeds": 1}
    paper: Settings = {"gamma": 0.99}

    def rows(self, s: Settings) -> list[str]:
        return [" to ".join(s["tasks"]), "cake", "spinach", "jumping"]

    def tasks(self, s: Settings, row: int) -> list[envs.MDP]:
        from ..simulators import finite, make

        if row == 1:
            return [envs.cake(3), envs.cake(1)]
        if row == 2:
            return [envs.spinach(".... S... .... xx.G"), envs.spinach(".xxx .... S... .... ###G")]
        if row == 3:
            return [envs.Jump(30, 10).finite(), envs.Jump(20, 15).finite()]
        return [finite(make(name)) for name in s["tasks"]]

    def complete(self, s: Settings) -> None:
        if s["seeds"] != 1 or len(s["tasks"]) != 2:
            raise ValueError("psm is exact, so it takes one seed; and it compares two --tasks")
        (n, a, _), (m, b, _) = (task.chance.shape for task in self.tasks(s, 0))
        if a != b:
            raise ValueError(f"the tasks must share their actions, but have {a} and {b}")
        if n * m > 10**6:
            raise ValueError(
                f"this study shows up to a million pairs of states, not {n:,} x {m:,}: "
                "use gengrad.psm"
            )

    def work(self, s: Settings, job: Job) -> Outputs:
        from .. import metrics

        tasks, gamma = self.tasks(s, job.rows[0]), s["gamma"]
        (p_x, r_x), (p_y, r_y) = (task.matrices() for task in tasks)
        pi_x = metrics.optimal_policy(p_x, r_x, gamma)
        pi_y = metrics.optimal_policy(p_y, r_y, gamma)
        found = {"psm": metrics.psm(p_x, pi_x, p_y, pi_y, gamma)}
        found["bisimulation"] = metrics.bisimulation(p_x, r_x, p_y, r_y, gamma, (pi_x, pi_y))
        for name, d in list(found.items()):
            found[f"{name}_match"], found[f"{name}_disagreement"] = metrics.transfer(
                d, pi_x, p_y, pi_y, gamma
            )
        found["bound"] = metrics.transfer_bound(found["psm"], gamma)
        found |= {"start_x": np.append(tasks[0].start, 0), "start_y": np.append(tasks[1].start, 0)}
        return {name: value[None] for name, value in found.items()}

    def summarise(self, s: Settings, data: Data) -> dict[str, Any]:
        conditions: list[dict[str, Any]] = []
        for row, label in enumerate(self.rows(s)):
            found = {name: data[name][row][0] for name in data if name not in ("curve", "steps")}
            x, y = found.pop("start_x"), found.pop("start_y")
            start = {
                key: found[key] @ y
                for key in ("bound", "psm_disagreement", "bisimulation_disagreement")
            }
            conditions.append(
                {"label": label, "start": start | {"psm": x @ found["psm"] @ y}} | found
            )
        held = sum((c["psm_disagreement"] <= c["bound"] + 1e-6).all() for c in conditions)
        lead = [
            c["start"]["bisimulation_disagreement"] - c["start"]["psm_disagreement"]
            for c in conditions
        ]
        better, worse = sum(x > 1e-6 for x in lead), sum(x < -1e-6 for x in lead)
        verdict = (
            "Transfer by PSM disagrees less with the best policy than transfer by bisimulation in "
            f"{better} of 4 pairs, and more in {worse}. "
            f"The bound holds at every state in {held}."
        )
        return {"conditions": conditions, "verdict": verdict, "notes": []}
