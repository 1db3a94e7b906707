"""Gradients in MiniGrid's empty room, where the stimulus is the goal's colour."""

from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from numpy.random import Generator

from .. import envs, simulators
from ..simulators import Env
from ..simulators.mixtures import Redrawn
from ..simulators.room_task import ROOM, as_shown
from ..simulators.rooms import FORWARD, MOST_SIDE, TILE, VIEW, facing_the_goal
from ..support import About, Array, InputError
from ..support.learners import Config, TabularConfig
from ..sweep import Data, Outputs
from .design import in_words
from .gradient import PPO, Gradient, Period, Values
from .subjects import Subjects
from .training import Sizes

Size = Annotated[int, About("the room's side, walls included", low=4, high=MOST_SIDE)]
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


def stepping_value(subjects: Subjects, facing: Array) -> Array:
    """Return each agent's mean Q-value of a step forward, or its critic's value of those views."""
    values = subjects.expect(facing)
    return np.asarray(values[..., min(FORWARD, values.shape[-1] - 1)].mean(1, dtype=float))


@dataclass(frozen=True, kw_only=True)
class Room(Gradient):
    """The room is a table, so an agent is scored exactly, from every start."""

    cost = "11 s"
    paper = {"agent": "ppo", "obs": "pixels"}
    known_floor = 0.0

    size: Size = 6
    obs: Obs = "tiles"

    def paint(self, value: float) -> envs.Colour:
        """Return the goal's colour under a stimulus. It is otherwise a saturated green."""
        return envs.colour(**{"hue": 120, self.stimulus: value})

    def task_name(self) -> str:
        """Return the task's id."""
        return ROOM

    def readouts(self) -> list[str]:
        """The value costs next to nothing here, so a run shows it beside the return."""
        return (
            ["return", "value"] if self.readout == "return" and not self.origin else [self.readout]
        )

    def table(self) -> envs.Table:
        """Return the room under every stimulus."""
        colours = tuple((self.paint(value),) for value in self.numbers())
        return simulators.room(self.size, colours, pixels=self.obs == "pixels")

    def check(self) -> None:
        """Refuse two stimuli that look the same, and sampling, which is not exact."""
        super().check()
        if self.sample:
            raise InputError("the room is scored exactly, by the greedy policy: it takes no sample")
        numbers = self.numbers()
        names: dict[envs.Colour, str] = {}
        for place in self.columns:
            name = in_words(numbers[place])
            twin = names.setdefault(self.paint(numbers[place]), name)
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

    def task(self, place: int) -> Env:
        """Return the room under one stimulus, as an environment."""
        return simulators.make(
            ROOM, size=self.size, obs=self.obs, **{self.stimulus: self.used[place]}
        )

    def batch(self, mixtures: Array, copies: int, rng: Generator) -> envs.Batch:
        """Return copies of the table."""
        tables = envs.Tables(self.table(), mixtures[:, 0], copies, rng)
        return tables if mixtures.shape[1] == 1 else Redrawn(tables, mixtures)

    def sizes(self) -> Sizes:
        """Return the sizes of the room's view."""
        return room_sizes(self.obs)

    def shown(self, subjects: Subjects, frames: Array) -> Array:
        """Return frames as agents take them: by number for Q-learners, and else as the task's."""
        return as_shown(self.table(), frames) if subjects.outsider else frames

    def actions(self, subjects: Subjects, places: Array) -> Array:
        """Return [agent, frame], for all that the stimuli places[agent] can show."""
        act = subjects.begin(None)
        return self.table().ask(lambda frames: act(self.shown(subjects, frames)), places)

    def score(
        self, subjects: Subjects, places: Array, rng: Generator, brief: bool = False
    ) -> Outputs:
        """Ask for each agent's action in every view, and follow it from every start."""
        return {"returns": self.table().returns(self.actions(subjects, places), places)}

    def value(self, subjects: Subjects, places: Array, homes: Array, rng: Generator) -> Outputs:
        """Return the value of stepping onto the goal."""
        facing = facing_the_goal(self.table())
        values = [stepping_value(subjects, self.shown(subjects, facing[x])) for x in places.T]
        return {"value": np.transpose(values)}

    def finite(self, place: int) -> list[envs.Table]:
        """Return one table for each place of the goal."""
        table = simulators.room(self.size, ((self.paint(self.numbers()[place]),),))
        return table.parts((self.size - 2) ** 2)

    def learned(self, own: Outputs, data: Data) -> tuple[Array, str]:
        """An agent has learned if it nearly always reaches the goal, and soon."""
        return own["returns"] >= 0.9, "a return of 0.9"


@dataclass(frozen=True, kw_only=True)
class Hue(Room):
    """The goal's hue, in degrees."""

    name = "hue"
    question = "How far does reaching a goal carry over to goals of other hues?"
    about = (
        "An agent learns to reach a goal of one hue in a small room, and is then shown goals of "
        "every other. Does its skill fade gently, as in people and animals, or fall off a cliff? "
        "A good first study."
    )
    source = "Shepard 1987, by the protocol of Dsouza 2022"
    stimulus = "hue"
    bounds = -360, 720

    values: Values = tuple(range(0, 121, 15))
    period: Period = 360


@dataclass(frozen=True, kw_only=True)
class Saturation(Room):
    """A green goal's saturation, in percent."""

    name = "saturation"
    question = "How far does reaching a green goal carry over as it fades to white?"
    about = "As the hue study, but the goal fades from green to white."
    source = "Shepard 1987, by the protocol of Dsouza 2022"
    stimulus = "saturation"
    bounds = 0, 100

    values: Values = tuple(range(0, 101, 10))
