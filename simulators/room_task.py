"""A deterministic table, as a Gymnasium environment."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ..envs import Table
from ..support import Array, Json


class TableEnv(gym.Env[Array, Any]):
    """One stimulus of a table, with the real task's rewards. shown[frame] is the observation."""

    def __init__(self, table: Table, stimulus: int, shown: Array) -> None:
        self.table = table
        self.shown = shown
        self.view = table.views[stimulus]
        self.action_space = spaces.Discrete(table.successor.shape[1])
        if shown.dtype == np.uint8:
            self.observation_space = spaces.Box(0, 255, shown.shape[1:], np.uint8)
        else:
            self.observation_space = spaces.Box(-np.inf, np.inf, shown.shape[1:])

    def see(self) -> Array:
        """Return the present observation."""
        return np.array(self.shown[self.view[self.state]])

    def reset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[Array, Json]:
        """Draw a start."""
        super().reset(seed=seed)
        self.state = int(self.np_random.choice(len(self.view), p=self.table.start))
        self.age = np.array(0)
        return self.see(), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, Json]:
        """Look the step up."""
        cell = self.state, action, 0
        self.state = int(self.table.successor[cell])
        self.age += 1
        reward = float(self.table.reward[cell] * self.table.worth(self.age))
        timed_out = bool(self.age >= self.table.limit)
        return self.see(), reward, bool(self.table.terminal[cell]), timed_out, {}
