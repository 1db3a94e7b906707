"""Distracting DM Control."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from .. import envs
from ..sweep import Cell, Data, Job, Outputs, Settings, Study, digest
from .training import _by_method, _check_learner, _choose_methods


class Distracting(Study):
    name, cost, kind = "distracting", "5 min", "distracting"
    question = "Does control from pixels survive background videos that it never saw?"
    libraries = "dm_control", "mujoco"
    methods = "imitation", "imitation+pse", "drq", "drq+pse", "sac"
    laptop: Settings = {
        "env": "cartpole-swingup", "methods": ["imitation", "imitation+pse"], "backgrounds": None,
        "seeds": 4, "steps": None, "episodes": 10, "learner": {}, "device": "cpu",
    }  # fmt: skip
    paper: Settings = {"methods": ["drq", "drq+pse"], "seeds": 5, "episodes": 100}

    def complete(self, s: Settings) -> None:
        from .. import pse, simulators

        if s["env"] not in simulators.CONTROL_TASKS:
            raise ValueError(f"distracting takes --env {', '.join(simulators.CONTROL_TASKS)}")
        _choose_methods(s, self.methods)
        if len(kinds := {method.removesuffix("+pse") for method in s["methods"]}) > 1:
            raise ValueError("imitation, drq and sac differ in what a step is: run them apart")
        _check_learner(s, pse.Control.__annotations__.keys() - {"device"})
        simulators.Scene(s["env"])
        if s["backgrounds"]:
            s["backgrounds"] = str(Path(s["backgrounds"]).expanduser().resolve())
            files = (
                file
                for part in self.videos(s)
                for video in part
                for file in sorted(video.iterdir())
            )
            s["frames"] = digest(
                [(file.parent.name, file.name, file.stat().st_size) for file in files]
            )
        s["protocol"] = kinds.pop()
        recipe: Settings = {}
        if s["protocol"] == "drq":  # 500,000 frames as DrQ, then as many again with or without PSEs
            recipe = {"conv": [[32, 3, 2], *[[32, 3, 1]] * 3], "hidden": [1024, 1024], "batch": 512}
        elif s["protocol"] == "imitation":
            recipe = {"conv": [[16, 4, 4], [32, 3, 2], [32, 3, 2]], "anchors": 16, "alpha": 0.1}
        steps = {
            "drq": 10**6 // simulators.CONTROL_TASKS[s["env"]],
            "sac": 20_000,
            "imitation": 4000,
        }
        s["learner"], s["steps"] = recipe | s["learner"], s["steps"] or steps[s["protocol"]]
        s["expert_steps"] = (
            min(steps["sac"], 5 * s["steps"]) if s["protocol"] == "imitation" else None
        )

    def videos(self, s: Settings) -> tuple[Any, Any]:
        from ..simulators import video_folders

        return video_folders(s["backgrounds"]) if s["backgrounds"] else (range(2), range(2, 32))

    def rows(self, s: Settings) -> list[str]:
        return s["methods"]

    def jobs(self, s: Settings) -> list[list[Cell]]:
        if s["protocol"] != "imitation":
            return super().jobs(s)
        rows = range(len(s["methods"]))  # the methods of one seed share an expert
        return [[(row, seed) for row in rows] for seed in range(s["seeds"])]

    def needs(self, s: Settings) -> tuple[float, float]:
        if s["protocol"] != "drq":
            return 5e8 * (s["protocol"] == "imitation"), 1e6
        frames = 1.05 * min(s["learner"].get("replay", 100_000), s["steps"]) + 25_000
        return frames * 84 * 84 * 3 + 4e6 * s["learner"]["batch"], 5e7

    def batch(self, s: Settings, videos: Any, copies: int, rng: Generator, span: int = 0) -> Any:
        from .. import agents, simulators

        batch = simulators.Gyms([[simulators.Scene(s["env"], videos) for _ in range(copies)]], rng)
        return agents.Frames(batch, 3, span, s["device"]) if videos else batch

    def test(self, s: Settings, actor: Any, videos: Any, episodes: int, rng: Generator) -> float:
        copies = max(c for c in range(1, 6) if episodes % c == 0)
        batch = self.batch(s, videos, copies, rng)
        act = partial(actor.act, frames=batch.frames)
        return float(np.mean([envs.play(act, batch)[0] for _ in range(episodes // copies)]))

    def work(self, s: Settings, job: Job) -> Outputs:
        from .. import pse

        train, unseen = self.videos(s) if s["protocol"] != "sac" else ((), ())
        learn = self.imitate if s["protocol"] == "imitation" else self.reinforce
        actors, found = learn(s, job, train, unseen)
        for name, videos in ("seen", train), ("unseen", unseen):
            found[name] = np.array(
                [self.test(s, actor, videos, s["episodes"], job.rng(3)) for actor in actors]
            )
        weights = list(map(pse.saved, actors))
        return found | {name: np.concatenate([w[name] for w in weights]) for name in weights[0]}

    def reinforce(
        self, s: Settings, job: Job, train: Any, unseen: Any
    ) -> tuple[list[Any], Outputs]:
        """Train by SAC. With PSEs, the policy at half-way is the expert that gives the PSM."""
        from .. import pse

        config, steps = pse.Control(**s["learner"], device=s["device"]), s["steps"]
        rng = np.random.default_rng(job.seeds[0])  # the same first half with and without PSEs
        batch = self.batch(s, train, 1, rng.spawn(1)[0], min(config.replay, steps))
        agent = pse.SAC(batch, config, steps, rng)
        count = min(steps // 1000 + 1, 50) * s["methods"][job.rows[0]].endswith("+pse")
        episodes = pse.Episodes(s["env"], train, count)
        job.keep(agent, batch, episodes)
        while agent.steps < steps:
            if agent.steps >= steps // 2 and episodes.count < count:
                episodes.record(agent, self.batch(s, train, 1, rng), rng, noise=0)
            else:
                agent.step(batch, episodes if episodes.count else None)
                if agent.steps % math.ceil(steps / 10) == 0:
                    job.record(
                        agent.steps,
                        [self.test(s, agent, unseen, min(s["episodes"], 5), job.rng(2))],
                    )
            job.rest(0.98 * agent.steps / steps)
        return [agent], {}

    def imitate(self, s: Settings, job: Job, train: Any, unseen: Any) -> tuple[list[Any], Outputs]:
        """Train an expert on the true state, record it, and copy it from pixels by each method."""
        from .. import pse

        rng, steps, first = job.rng(0), s["steps"], s["expert_steps"]
        batch = self.batch(s, (), 1, job.rng(1))
        config = pse.Control(**s["learner"], device=s["device"])
        expert = pse.SAC(batch, pse.Control(device=s["device"]), first, rng)
        episodes = pse.Episodes(
            s["env"], train, min(steps // 100 + 1, 6000 // pse.Episodes.length(s["env"]))
        )
        mimics = [pse.Mimic((84, 84, 9), batch.actions, config, job.rng(4)) for _ in job.rows]
        job.keep(expert, batch, episodes, mimics)
        while expert.steps < first:
            expert.step(batch)
            job.rest(0.3 * expert.steps / first)
        while episodes.count < len(episodes.actions):
            episodes.record(expert, batch, rng, noise=0.5)
        while mimics[0].steps < steps:
            x, y, actions, d = episodes.draw(rng, config.anchors)
            for row, mimic in zip(job.rows, mimics):
                mimic.learn(x, y, actions, d if s["methods"][row].endswith("+pse") else None, steps)
            if mimics[0].steps % math.ceil(steps / 4) == 0:
                job.record(
                    mimics[0].steps,
                    [self.test(s, m, unseen, min(s["episodes"], 2), job.rng(2)) for m in mimics],
                )
            job.rest(0.3 + 0.65 * mimics[0].steps / steps)
        score = self.test(s, expert, (), s["episodes"], job.rng(3))
        return mimics, {"expert": np.full(len(mimics), score)}

    def summarise(self, s: Settings, data: Data) -> dict[str, Any]:
        from ..law import mean_interval

        result: Settings = {key: dict(zip(s["methods"], data[key])) for key in ("seen", "unseen")}
        what = {
            "imitation": "Imitation of a state-based expert, not the paper's DrQ. "
            "Return on unseen backgrounds",
            "drq": "Return on unseen backgrounds",
            "sac": "Return from the true state, with no backgrounds",
        }[s["protocol"]]
        verdict, gain, interval = f"{what}: {_by_method(result['unseen'], '.0f')}.", None, None
        if len(s["methods"]) == 2:
            gain, interval = mean_interval(
                result["unseen"][s["protocol"] + "+pse"] - result["unseen"][s["protocol"]]
            )
            verdict += f" PSEs add {gain:+.0f}" + (
                " (95% interval {:+.0f} to {:+.0f}).".format(*interval) if interval else "."
            )
        result |= {
            "expert": data["expert"][0] if "expert" in data else None,
            "gain": gain,
            "gain_ci": interval,
        }
        return result | {"verdict": verdict, "notes": []}
