"""Gradients in CartPole, LunarLander and MiniWorld's Hallway."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
from numpy.random import Generator

from .. import envs, simulators
from ..simulators import Env
from ..simulators.mixtures import Redrawn
from ..support import Array
from ..support.learners import Config
from ..sweep import Data, Outputs
from .episodic import Episodic
from .gradient import PPO, Period, Values
from .simulated import GymGradient
from .study import Seeds
from .subjects import Subjects
from .training import pixel_dqn, vector_dqn


@dataclass(frozen=True, kw_only=True)
class PoleLength(Episodic):
    """CartPole, in gengrad's own batched physics. The stimulus is half the pole's length."""

    name = "pole-length"
    question = "Does balancing one pole carry over to longer and shorter ones?"
    about = (
        "Agents learn CartPole with poles of one length each, and are tested on all. Here the "
        "stimulus changes the physics, so skill may carry better one way than back."
    )
    source = "Shepard 1987, by the protocol of Dsouza 2022"
    cost = "1 min"
    stimulus = "half length"
    bounds = 0.01, 100
    known_floor = 0.0
    checks = 20
    population = 16

    values: Values = tuple(round(0.2 * i, 1) for i in range(1, 13))

    def q_defaults(self) -> Config:
        """Return a smaller DQN than usual."""
        return replace(vector_dqn(self.steps or 16_000), hidden=(64, 64))

    def ppo_defaults(self) -> PPO:
        """Return the settings of RL Baselines3 Zoo."""
        arguments = {"n_steps": 32, "batch_size": 256, "n_epochs": 20}
        return PPO(60_000, {**arguments, "gamma": 0.98, "gae_lambda": 0.8, "learning_rate": 1e-3})

    def task_name(self) -> str:
        """Return the task's id."""
        return "CartPole-v1"

    def task(self, place: int) -> Env:
        """Return Gymnasium's CartPole, with this pole."""
        return simulators.varied(self.task_name(), "length", self.used[place])

    def poles(self, places: Array, copies: int, rng: Generator) -> envs.CartPoles:
        """Return poles whose stimuli are given for each agent, or for each copy."""
        return envs.CartPoles(np.array(self.numbers())[places], copies, rng)

    def batch(self, mixtures: Array, copies: int, rng: Generator) -> envs.Batch:
        """Return poles to train on."""
        poles = self.poles(mixtures[:, 0], copies, rng)
        if mixtures.shape[1] == 1:
            return poles
        return Redrawn(poles, np.array(self.numbers())[mixtures])

    def play(
        self, subjects: Subjects, places: Array, episodes: int, rng: Generator
    ) -> envs.Episodes:
        """Play all the episodes at once."""
        return envs.play_many(subjects.begin, self.poles(places, episodes, rng), episodes)

    def play_each(
        self, subjects: Subjects, places: Array, episodes: int, rng: Generator
    ) -> envs.Episodes:
        """Play all the stimuli at once too."""
        stimuli = places.shape[1]
        starts = self.poles(places[:, 0], episodes, rng).state if self.shares_episodes() else None
        poles = self.poles(places.repeat(episodes, axis=1), stimuli * episodes, rng)
        if starts is not None:
            poles.load_state_dict(poles.state_dict() | {"state": np.tile(starts, (1, stimuli, 1))})
        played = envs.play(subjects.begin(poles), poles)
        return envs.Episodes(*(part.reshape(*places.shape, episodes) for part in played))

    def learned(self, own: Outputs, data: Data) -> tuple[Array, str]:
        """Gymnasium counts the task as solved at 475."""
        return own["returns"] >= 475, "a return of 475"


@dataclass(frozen=True, kw_only=True)
class LanderPosition(GymGradient):
    """LunarLander. The stimulus is the start's offset from the pad."""

    name = "lander-position"
    question = "Does landing from one start carry over to starts across the pad?"
    about = (
        "Agents learn LunarLander from one start each, and are tested from all. It needs the "
        "box2d extra."
    )
    source = "Shepard 1987, by the protocol of Dsouza 2022"
    cost = "3 min"
    libraries = ("Box2D", "box2d-py")
    stimulus = "start"
    bounds = -9, 9
    population = 9
    checks = 5
    paper = {**GymGradient.paper, "values": range(-5, 6)}

    values: Values = tuple(range(-5, 6, 2))
    seeds: Seeds = 6

    def q_defaults(self) -> Config:
        """Return a DQN that looks further ahead than usual, and learns in half the steps."""
        return replace(vector_dqn(self.steps or 12_000), gamma=0.995, rate=2e-3, target_every=25)

    def ppo_defaults(self) -> PPO:
        """Return the settings of RL Baselines3 Zoo."""
        arguments = {"n_steps": 2048, "n_epochs": 4}
        return PPO(1_000_000, {**arguments, "gamma": 0.999, "gae_lambda": 0.98, "ent_coef": 0.01})

    def make_env(self, value: object) -> Env:
        """Return the lander, starting here."""
        return simulators.lander(cast(float, value))

    def task_name(self) -> str:
        """Return the task's id."""
        return "LunarLander-v3"

    def outcomes(self, played: envs.Episodes, places: Array) -> Outputs:
        """Count the landings. The task pays 100 for coming to rest, and only then."""
        return super().outcomes(played, places) | {"landing": (played.last_reward == 100).mean(-1)}

    def learned(self, own: Outputs, data: Data) -> tuple[Array, str]:
        """An agent has learned if it usually lands."""
        return own["landing"] > 0.5, "a landing in most episodes"


@dataclass(frozen=True, kw_only=True)
class Hallway(GymGradient):
    """MiniWorld's Hallway, from pixels."""

    cost = "11 min"
    libraries = ("miniworld",)
    bounds = -360, 720
    known_floor = 0.0
    checks = 4

    values: Values = tuple(range(0, 121, 30))
    seeds: Seeds = 3

    def task_name(self) -> str:
        """Return the task's id."""
        return "MiniWorld-Hallway-v0"

    def q_defaults(self) -> Config:
        """Return the DQN for pixels."""
        return pixel_dqn(self.steps or 6000)

    def ppo_defaults(self) -> PPO:
        """Return the usual PPO, for longer."""
        return PPO(200_000, {"n_steps": 128})


@dataclass(frozen=True, kw_only=True)
class HallwayHue(Hallway):
    """The stimulus is the hue of the goal, a box."""

    name = "hallway-hue"
    question = "In a 3-D hallway, does reaching a box carry over to other hues?"
    about = "The hue study from pixels, in a 3-D world. It needs the miniworld extra."
    source = "Shepard 1987, by the protocol of Dsouza 2022"
    paper = {**GymGradient.paper, "values": range(0, 121, 15)}
    stimulus = "hue"

    period: Period = 360

    def make_env(self, value: object) -> Env:
        """Return the hallway with a box of this hue."""
        return simulators.hallway(hue=cast(float, value))


@dataclass(frozen=True, kw_only=True)
class HallwayOrientation(Hallway):
    """The stimulus is the angle of the goal, a large key."""

    name = "hallway-orientation"
    question = "In a grey 3-D hallway, does reaching a key carry over as it turns?"
    about = (
        "From grey pixels, agents learn to reach a key at one angle, and are tested at all. It "
        "needs the miniworld extra."
    )
    source = "Shepard 1987, by the protocol of Dsouza 2022"
    paper = {**GymGradient.paper, "values": range(0, 181, 30)}
    stimulus = "orientation"

    period: Period = 180

    def make_env(self, value: object) -> Env:
        """Return the grey hallway with a key at this angle."""
        return simulators.hallway(orientation=cast(float, value))
