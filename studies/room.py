"""Gradients in MiniGrid's empty room, where the stimulus is the goal's colour."""

import functools
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from numpy.random import Generator

from .. import envs, simulators
from ..simulators import Env, TableEnv
from ..simulators.rooms import TILE, VIEW
from ..support import About, Array, InputError
from ..support.learners import Config, TabularConfig
from ..sweep import Data, Outputs
from .gradient import PPO, Gradient, Period, Subjects, Values
from .training import Sizes

Size = Annotated[int, About("the room's side, walls included", low=4, high=12)]
Obs = Annotated[Literal["tiles", "pixels"], About("one colour a tile, or the full image")]


def effort(size: int) -> float:
    """Return how much longer a room takes to learn than one of side 6."""
    return max(1, (size - 2) ** 2 / 16)


def room_dqn(size: int, obs: str, steps: int | None) -> Config:
    """Return the DQN that learns a room."""
    steps = steps or round((2000 if obs == "pixels" else 3000) * effort(size))
    config = Config(
        steps=steps,
        copies=8,
        gamma=0.9,
        rate=2e-3,
        final_rate=1e-4,
        warmup=20,
        target_every=40,
        epsilon=0.1,
        explore_for=0.2 * steps,
    )
    if obs == "pixels":
        return replace(config, conv=((8, 8, 8), (16, 3, 1)), hidden=(64,), batch=32)
    return config


def room_sizes(obs: str) -> Sizes:
    """Return the sizes of a room's batch, without enumerating the room."""
    side = VIEW * TILE if obs == "pixels" else VIEW
    return Sizes(inputs=(side, side, 3), actions=3, observation_bytes=8)


@dataclass(frozen=True, kw_only=True)
class Room(Gradient):
    """The room is a table, so an agent is scored exactly, from every start."""

    cost = "10 s"
    paper = {"agent": "ppo", "obs": "pixels"}
    known_floor = 0.0

    size: Size = 6
    obs: Obs = "tiles"

    def paint(self, value: float) -> envs.Colour:
        """Return the goal's colour under a stimulus."""
        raise NotImplementedError

    def table(self) -> envs.Table:
        """Return the room under every stimulus."""
        colours = tuple((self.paint(value),) for value in self.numbers())
        return simulators.room(self.size, colours, pixels=self.obs == "pixels")

    @functools.cached_property
    def shown(self) -> Array:
        """Each frame, as the Gymnasium environment shows it."""
        table = self.table()
        if self.obs == "pixels":
            return np.asarray(table.frames)
        return table.inputs.reshape(table.observations, -1)

    def check(self) -> None:
        """Refuse two stimuli that look the same, and sampling, which is not exact."""
        super().check()
        if self.sample:
            raise InputError("the room is scored exactly, by the greedy policy: it takes no sample")
        names: dict[envs.Colour, str] = {}
        for name, value in zip(self.rows(), self.numbers()):
            twin = names.setdefault(self.paint(value), name)
            if twin != name:
                raise InputError(
                    f"the {self.stimulus} values {twin} and {name} draw the same colour"
                )

    def q_defaults(self) -> TabularConfig:
        """Return the room's DQN, or its tabular learner."""
        if self.agent != "tabular":
            return room_dqn(self.size, self.obs, self.steps)
        steps = self.steps or round(60_000 * effort(self.size) ** 2)
        return TabularConfig(
            steps=steps, gamma=0.9, rate=0.2, final_rate=0.0, epsilon=0.3, explore_for=0.3 * steps
        )

    def ppo_defaults(self) -> PPO:
        """Return the room's PPO."""
        rate = 1e-3 if self.obs == "tiles" else 3e-4
        steps = round(40_000 * effort(self.size))
        return PPO(steps, {"n_steps": 128, "gamma": 0.9, "learning_rate": rate})

    def task(self, row: int) -> Env:
        """Return the table under one stimulus, as an environment."""
        return TableEnv(self.table(), row, self.shown)

    def batch(self, rows: Array, copies: int, rng: Generator) -> envs.Batch:
        """Return copies of the table."""
        return envs.Tables(self.table(), rows, copies, rng)

    def sizes(self) -> Sizes:
        """Return the sizes of the room's view."""
        return room_sizes(self.obs)

    def score(
        self, subjects: Subjects, rows: Array, rng: Generator, brief: bool = False
    ) -> Outputs:
        """Ask for each agent's action in every view, and follow it from every start."""
        table = self.table()
        act = subjects.begin(None)
        if subjects.outsider:
            policy = table.ask(lambda frames: act(self.shown[frames]), rows)
        else:
            policy = table.ask(act, rows)
        return {"returns": table.returns(policy, rows)}

    def finite(self, row: int) -> list[envs.Table]:
        """Return one table for each place of the goal."""
        table = simulators.room(self.size, ((self.paint(self.numbers()[row]),),))
        return table.parts((self.size - 2) ** 2)

    def learned(self, own: Outputs, data: Data) -> tuple[Array, str]:
        """An agent has learned if it nearly always reaches the goal, and soon."""
        return own["returns"] >= 0.9, "a return of 0.9"


@dataclass(frozen=True, kw_only=True)
class Hue(Room):
    """The goal's hue, in degrees."""

    name = "hue"
    question = "How far does reaching a goal carry over to goals of other hues?"
    stimulus = "hue"
    bounds = -360, 720

    values: Values = tuple(range(0, 121, 15))
    period: Period = 360

    def paint(self, value: float) -> envs.Colour:
        """Return the hue at full saturation."""
        return envs.colour(value)


@dataclass(frozen=True, kw_only=True)
class Saturation(Room):
    """A green goal's saturation, in percent."""

    name = "saturation"
    question = "How far does reaching a green goal carry over as it fades to white?"
    stimulus = "saturation"
    bounds = 0, 100

    values: Values = tuple(range(0, 101, 10))

    def paint(self, value: float) -> envs.Colour:
        """Return green at this saturation."""
        return envs.colour(120, value)
