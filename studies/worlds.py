"""Gradients in CartPole, LunarLander and the Hallway."""

from typing import Any

import numpy as np
from numpy.random import Generator

from .. import envs
from ..sweep import Array, Data, Job, Outputs, Settings
from .gradient import PIXEL_DQN, PPO, VECTOR_DQN, Gradient


class PoleLength(Gradient):
    name, cost = "pole-length", "40 s"
    question = "Does balancing one pole carry over to longer and shorter ones?"
    stimulus, limits = "half length", (0.01, 100)
    checks, population = 20, 16
    laptop = Gradient.laptop | {"values": [round(0.2 * i, 1) for i in range(1, 13)]}

    def learners(self, s: Settings) -> dict[str, Settings]:
        zoo = {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8}
        dqn = VECTOR_DQN | {"steps": 16_000, "hidden": [64, 64]}
        return {"dqn": dqn, "ppo": zoo | {"steps": 60_000, "learning_rate": 1e-3}}

    def make_env(self, s: Settings, row: int) -> Any:
        from ..simulators import varied

        return varied("CartPole-v1", "length", s["values"][row])

    def batch(self, s: Settings, rows: Array, copies: int, rng: Generator) -> Any:
        return envs.CartPoles(np.array(s["values"])[rows], copies, rng)

    def score(
        self, s: Settings, act: envs.Policy, rows: Array, episodes: int, rng: Generator
    ) -> Outputs:
        batch = self.batch(s, rows.repeat(episodes, axis=1), rows.shape[1] * episodes, rng)
        return {"returns": envs.play(act, batch)[0].reshape(*rows.shape, episodes).mean(-1)}

    def chance(self, s: Settings, job: Job) -> Outputs:
        return {}

    def learned(self, s: Settings, own: dict[str, Array], data: Data) -> tuple[Array, str]:
        return own["returns"] >= 475, "a return of 475"


class LanderPosition(Gradient):
    name, cost = "lander-position", "5 min"
    question = "Does landing from one start carry over to starts across the pad?"
    stimulus, limits = "start", (-9, 9)
    extra, libraries, population = "box2d", ("Box2D",), 9
    laptop = Gradient.laptop | {"values": list(range(-5, 6)), "seeds": 3}

    def learners(self, s: Settings) -> dict[str, Settings]:
        zoo = {"n_steps": 2048, "n_epochs": 4, "gamma": 0.999, "gae_lambda": 0.98, "ent_coef": 0.01}
        dqn = VECTOR_DQN | {"gamma": 0.995}
        return {"dqn": dqn, "ppo": zoo | {"steps": 1_000_000}}

    def make_env(self, s: Settings, row: int) -> Any:
        from ..simulators import lander

        return lander(s["values"][row])

    def outcomes(self, last_rewards: Array) -> Outputs:
        return {"landing": (last_rewards == 100).mean(-1)}  # paid for coming to rest, and only then

    def learned(self, s: Settings, own: dict[str, Array], data: Data) -> tuple[Array, str]:
        return own["landing"] > 0.5, "a landing in most episodes"


class HallwayHue(Gradient):
    name, cost = "hallway-hue", "11 min"
    question = "In a 3-D hallway, does reaching a box carry over to other hues?"
    stimulus, limits = "hue", (-360, 720)
    extra, libraries, checks = "miniworld", ("miniworld",), 4
    laptop = Gradient.laptop | {"values": list(range(0, 121, 30)), "seeds": 3, "period": 360}
    paper = Gradient.paper | {"values": list(range(0, 121, 15))}

    def learners(self, s: Settings) -> dict[str, Settings]:
        self.make_env(s, 0).close()  # so that missing GL libraries are named before any job starts
        return {"dqn": PIXEL_DQN, "ppo": PPO | {"steps": 200_000}}

    def example(self, s: Settings) -> Array:
        return np.zeros((60, 80, 3), np.uint8)

    def make_env(self, s: Settings, row: int) -> Any:
        from ..simulators import hallway

        return hallway(**{self.stimulus: s["values"][row]})


class HallwayOrientation(HallwayHue):
    name = "hallway-orientation"
    question = "In a grey 3-D hallway, does reaching a key carry over as it turns?"
    stimulus = "orientation"
    laptop = HallwayHue.laptop | {"values": list(range(0, 121, 30)), "period": 180}
    paper = Gradient.paper | {"values": list(range(0, 181, 30))}
