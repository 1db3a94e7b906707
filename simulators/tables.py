"""gengrad's own tasks, as Gymnasium environments."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from .. import envs
from ..envs import Array, Table


class TableEnv(gym.Env[Array, Any]):
    """One stimulus of a table, with the real task's rewards. shown[frame] is the observation."""

    def __init__(self, table: Table, stimulus: int, shown: Array) -> None:
        self.table, self.shown, self.view = table, shown, table.view[stimulus]
        self.action_space = spaces.Discrete(table.successor.shape[1])
        low, high = (0, 255) if shown.dtype == np.uint8 else (-np.inf, np.inf)
        self.observation_space = spaces.Box(low, high, shown.shape[1:], shown.dtype.type)

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.state, self.age = self.np_random.choice(self.table.starts), 0
        return self.shown[self.view[self.state]].copy(), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        table, at = self.table, (self.state, action)
        self.state, self.age = table.successor[at], self.age + 1
        reward = float(table.reward[at] * (1 - table.hurry * self.age / table.limit))
        seen = self.shown[self.view[self.state]].copy()
        return seen, reward, bool(table.terminal[at]), self.age >= table.limit, {}


class Jumping(gym.Env[Array, Any]):
    """The jumping task. `colour` is white, or for the coloured variant red or green."""

    def __init__(self, position: int = 30, height: int = 10, colour: str = "white") -> None:
        self.task, self.action_space = envs.Jump(position, height, colour), spaces.Discrete(2)
        self.observation_space = spaces.Box(0, 1, self.task.draw((0, 0)).shape)

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = 0, 0, False
        return self.task.draw(self.state), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        self.state, reward, ended = self.task.move(self.state, action)
        return self.task.draw(self.state), float(reward), ended, False, {}


gym.register("Jumping-v0", "gengrad.simulators:Jumping")
