"""Distracting DM Control (Agarwal et al. 2021): control from pixels, before unseen videos."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import numpy as np
from numpy.random import Generator

from .. import envs, law, simulators
from ..plots import Chart, Record, Series, Views
from ..simulators.videos import Videos
from ..support import About, Checked, InputError, Json, changed
from ..support.learners import Control, check_warmup, network_size
from ..sweep import Cell, Data, Job, Needs, Outputs, split
from .study import (
    ByMethod,
    Episodes,
    Seeds,
    Trained,
    means_in_words,
    methods_records,
    methods_table,
)
from .training import repeated, with_pauses

if TYPE_CHECKING:
    from ..pse import Actor

METHODS = "imitation", "imitation+pse", "drq", "drq+pse", "sac"
SAC_STEPS = 20_000
STACKED = 3  # frames in one observation
WHAT_IS_SCORED = {
    "imitation": (
        "Imitation of a state-based expert, not the paper's DrQ. Return on unseen backgrounds"
    ),
    "drq": "Return on unseen backgrounds",
    "sac": "Return from the true state, with no backgrounds",
}


@dataclass(frozen=True, kw_only=True)
class Distracting(Trained):
    """Each row is a method. All of them follow one protocol: imitation, drq or sac."""

    name = "distracting"
    question = "Does control from pixels survive background videos that it never saw?"
    about = (
        "A policy controls a simulated body from pixels, in front of videos. It is tested in "
        "front of others, with and without PSEs. It needs the control extra."
    )
    source = "Agarwal, Machado, Castro and Bellemare 2021"
    cost = "5 min"
    kind = "distracting"
    paper = {"methods": ["drq", "drq+pse"], "seeds": 5, "episodes": 100}
    libraries = "dm_control", "mujoco"

    env: Annotated[str, About("the DM Control task")] = "cartpole-swingup"
    methods: Annotated[
        Sequence[str], About("imitation or drq, each with and without +pse; or sac", distinct=True)
    ] = ("imitation", "imitation+pse")
    backgrounds: Annotated[
        str | None, About("a folder of videos, each a folder of frames (DAVIS's layout)")
    ] = None
    seeds: Seeds = 4
    episodes: Episodes = 10

    @functools.cached_property
    def protocol(self) -> str:
        """What all the methods are, apart from their PSEs."""
        for method in self.methods:
            if method not in METHODS:
                raise InputError(f"there is no method {method}: choose from {', '.join(METHODS)}")
        protocols = {method.removesuffix("+pse") for method in self.methods}
        if len(protocols) > 1:
            raise InputError("imitation, drq and sac differ in what a step is: run them apart")
        return protocols.pop()

    @functools.cached_property
    def config(self) -> Control:
        """The learner's settings, with the user's changes."""
        unused = ["device"]
        if self.protocol == "drq":
            conv = (32, 3, 2), (32, 3, 1), (32, 3, 1), (32, 3, 1)
            defaults = Control(conv=conv, hidden=(1024, 1024), batch=512, device=self.device)
        elif self.protocol == "imitation":
            layers = (16, 4, 4), (32, 3, 2), (32, 3, 2)
            defaults = Control(conv=layers, anchors=16, alpha=0.1, device=self.device)
            unused += ["batch", "gamma", "warmup", "replay"]
        else:
            defaults = Control(device=self.device)
            unused += ["conv"]
        if not any(method.endswith("+pse") for method in self.methods):
            unused += ["alpha", "temperature", "beta"]
            if self.protocol != "imitation":
                unused += ["anchors"]
        return changed(defaults, self.learner, f"{', '.join(self.methods)}'s learner", unused)

    def total_steps(self) -> int:
        """Return the steps. DrQ takes 500,000 frames, then as many again with or without PSEs."""
        drq_steps = 10**6 // simulators.CONTROL_TASKS[self.env]
        return self.steps or {"drq": drq_steps, "sac": SAC_STEPS, "imitation": 4000}[self.protocol]

    def videos(self) -> tuple[Videos, Videos]:
        """Return the videos for training, and those for the test."""
        if self.protocol == "sac":
            return (), ()
        if self.backgrounds is None:
            return range(2), range(2, 32)
        return simulators.video_folders(Path(self.backgrounds).expanduser())

    def check(self) -> None:
        """Refuse an unknown task, a machine that cannot draw, and a run that would not learn."""
        if self.env not in simulators.CONTROL_TASKS:
            raise InputError(f"distracting takes --env {', '.join(simulators.CONTROL_TASKS)}")
        if self.protocol == "sac" and self.backgrounds:
            raise InputError("sac learns from the true state, so it has no use for backgrounds")
        if self.protocol != "imitation":
            check_warmup(self.total_steps(), self.config.warmup)
        if not self.config.hidden or (self.protocol != "sac" and not self.config.conv):
            raise InputError("this learner needs a hidden layer, and from pixels a convolution")
        self.videos()
        simulators.Scene(self.env)

    def learners(self) -> list[Checked]:
        """Return the learner's settings."""
        return [self.config]

    def described(self) -> dict[str, object]:
        """Return the settings, with all of the learner's."""
        steps = self.total_steps()
        learner = self.config.as_dict()
        return self.as_dict() | {"protocol": self.protocol, "steps": steps, "learner": learner}

    def rows(self) -> list[str]:
        """Name the methods."""
        return list(self.methods)

    def jobs(self) -> list[list[Cell]]:
        """The imitators of one seed share an expert, and so a job."""
        rows = range(len(self.methods))
        if self.protocol != "imitation":
            return split(rows, self.seeds, most=1)
        return [[(row, seed) for row in rows] for seed in range(self.seeds)]

    def needs(self) -> Needs:
        """Return what the networks and the frames take."""
        config = self.config
        shape = (24,) if self.protocol == "sac" else (84, 84, 3 * STACKED)
        narrow = [] if self.protocol == "sac" else [50]
        weights, units = network_size(shape, config.conv, [*narrow, *config.hidden, 256])
        networks = 4 * (20 * weights + 4 * units * config.batch)
        frames = {
            "sac": 0,
            "imitation": 20_000,
            "drq": 1.05 * min(config.replay, self.total_steps()) + 25_000,
        }[self.protocol]
        return Needs(networks + 2 * frames * 84 * 84 * 3, 20 * weights)

    def batch(
        self, scenes: Sequence[simulators.Scene], rng: Generator, span: int = 0
    ) -> envs.Batch:
        """Return one agent's batch of scenes, whose frames are kept for `span` steps."""
        from ..simulators.frames import Frames

        gyms = simulators.Gyms([scenes], rng)
        return Frames(gyms, STACKED, span, self.device) if scenes[0].videos else gyms

    def test(self, actor: "Actor", videos: Videos, episodes: int, rng: Generator) -> float:
        """Return an actor's mean return in front of these videos."""
        copies = envs.copies_for(episodes, most=5)
        batch = self.batch([simulators.Scene(self.env, videos) for _ in range(copies)], rng)
        act = functools.partial(actor.act, frames=batch.frames)
        return float(envs.play_many(lambda _: act, batch, episodes).returns.mean())

    def work(self, job: Job) -> Outputs:
        """Train, and test in front of the training videos and of the others."""
        actors, found = self.imitate(job) if self.protocol == "imitation" else self.reinforce(job)
        for name, videos in zip(("seen", "unseen"), self.videos()):
            scores = [self.test(actor, videos, self.episodes, job.rng(3)) for actor in actors]
            found[name] = np.array(scores)
        weights = [actor.weights() for actor in actors]
        return found | {name: np.concatenate([w[name] for w in weights]) for name in weights[0]}

    def reinforce(self, job: Job) -> tuple[Sequence["Actor"], Outputs]:
        """Train by SAC. With PSEs, the policy at half-way is the expert that gives the PSM."""
        from .. import pse

        seen, unseen = self.videos()
        total = self.total_steps()
        rng = np.random.default_rng(job.seeds[0])  # the same first half with and without PSEs
        batch = self.batch(
            [simulators.Scene(self.env, seen)], rng.spawn(1)[0], min(self.config.replay, total)
        )
        agent = pse.SAC(batch, self.config, total, rng)
        has_pses = self.methods[job.rows[0]].endswith("+pse")
        episodes = pse.Episodes(self.env, seen, min(total // 1000 + 1, 50) if has_pses else 0)
        job.keep(agent, batch, episodes)

        def step() -> None:
            while agent.steps >= total // 2 and not episodes.is_full():
                scene = simulators.Scene(self.env, seen)
                episodes.record(agent, self.batch([scene], rng), scene, rng, noise=0)
            agent.step(batch, episodes if episodes.actions else None)

        for count in with_pauses(job, repeated(step, agent.steps, total), total, pauses=10):
            job.record(count, [self.test(agent, unseen, min(self.episodes, 5), job.rng(2))])
        return [agent], {}

    def imitate(self, job: Job) -> tuple[Sequence["Actor"], Outputs]:
        """Train an expert on the true state, record it, and copy it from pixels by each method."""
        from .. import pse

        seen, unseen = self.videos()
        total = self.total_steps()
        expert_steps = min(SAC_STEPS, 5 * total)
        rng = job.rng(0)
        scene = simulators.Scene(self.env)
        batch = self.batch([scene], job.rng(1))
        usual = Control(warmup=min(Control.warmup, expert_steps // 2), device=self.device)
        expert = pse.SAC(batch, usual, expert_steps, rng)
        recordings = min(total // 100 + 1, 6000 // pse.Episodes.length(self.env))
        episodes = pse.Episodes(self.env, seen, recordings)
        have_pses = [self.methods[row].endswith("+pse") for row in job.rows]
        mimics = [pse.Mimic(batch.actions, self.config, each, job.rng(4)) for each in have_pses]
        job.keep(expert, batch, episodes, *mimics)

        steps = repeated(lambda: expert.step(batch), expert.steps, expert_steps)
        list(with_pauses(job, steps, expert_steps, pauses=0, share=(0, 0.3)))
        while not episodes.is_full():
            episodes.record(expert, batch, scene, rng, noise=0.5)

        def copy_expert() -> None:
            lesson = episodes.draw(rng, self.config.anchors)
            for mimic in mimics:
                mimic.learn(lesson, total)

        steps = repeated(copy_expert, mimics[0].steps, total)
        for count in with_pauses(job, steps, total, pauses=4, share=(0.3, 0.95)):
            brief = min(self.episodes, 2)
            job.record(count, [self.test(mimic, unseen, brief, job.rng(2)) for mimic in mimics])
        score = self.test(expert, (), self.episodes, job.rng(3))
        return mimics, {"expert": np.full(len(mimics), score)}

    def summarise(self, data: Data) -> Json:
        """Compare the methods on unseen backgrounds, seed by seed."""
        unseen = dict(zip(self.methods, data["unseen"]))
        verdict = f"{WHAT_IS_SCORED[self.protocol]}: {means_in_words(unseen, '.0f')}."
        gain = interval = None
        if len(self.methods) == 2:
            gains = unseen[f"{self.protocol}+pse"] - unseen[self.protocol]
            gain, interval = law.mean_interval(gains)
            sure = " (95% interval {:+.0f} to {:+.0f})".format(*interval) if interval else ""
            verdict += f" PSEs add {gain:+.0f}{sure}."
        return {
            "seen": dict(zip(self.methods, data["seen"])),
            "unseen": unseen,
            "expert": data["expert"][0] if "expert" in data else None,
            "gain": gain,
            "gain_ci": interval,
            "verdict": verdict,
            "notes": [],
        }

    @staticmethod
    def views(result: Json, log: bool) -> Views:
        """Show each seed's return on unseen against seen backgrounds."""
        figures: Views = {"Figures": [methods_table(result, _columns(result), ".0f")]}
        if result["settings"]["protocol"] == "sac":
            return figures
        seen = result["seen"]
        series = [Series(name, seen[name], y, "dots") for name, y in result["unseen"].items()]
        title = "Each seed's return on unseen backgrounds"
        return {
            "Returns": [
                Chart(
                    title,
                    "return on seen backgrounds",
                    series,
                    y_label="return on unseen backgrounds",
                )
            ],
            **figures,
        }

    @staticmethod
    def records(result: Json) -> Iterator[Record]:
        """Yield each seed's returns."""
        return methods_records(result, _columns(result), "test", "return")


def _columns(result: Json) -> dict[str, ByMethod]:
    if result["settings"]["protocol"] == "sac":
        return {"state": result["seen"]}
    columns = {"seen": result["seen"], "unseen": result["unseen"]}
    if result["expert"]:
        columns["expert"] = dict.fromkeys(result["seen"], result["expert"])
    return columns
