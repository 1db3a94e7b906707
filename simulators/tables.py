"""Between real environments and tables."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from .. import envs
from ..envs import Array, Table
from .making import STEP_LIMIT, Env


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


def finite(env: Env) -> envs.MDP:
    """Return a toy-text task's own table, the jumping task, or MiniGrid's layout at seed 0."""
    env.reset(seed=0)
    inner: Any = env.unwrapped
    if isinstance(inner, Jumping):
        return inner.task.finite()
    if hasattr(inner, "agent_dir") and not hasattr(inner, "obstacles"):
        return _explore_minigrid(inner)
    if not hasattr(inner, "initial_state_distrib") or getattr(inner, "fickle_passenger", False):
        name = env.spec.id if env.spec else "this"
        raise ValueError(f"{name} is not a finite task: use a toy-text or a still MiniGrid one")
    cells = [[inner.P[s][a] for a in range(len(inner.P[s]))] for s in range(len(inner.P))]
    most = max(len(cell) for row in cells for cell in row)
    padded = [[cell + [(0, *cell[0][1:])] * (most - len(cell)) for cell in row] for row in cells]
    chance, successor, reward, terminal = np.array(padded, float).transpose(3, 0, 1, 2).copy()
    limit = (env.spec and env.spec.max_episode_steps) or STEP_LIMIT
    start = inner.initial_state_distrib
    return envs.MDP(chance, successor.astype(int), reward, terminal > 0, start, limit)


def _explore_minigrid(env: Any) -> envs.MDP:
    """Try every action in every state of the real environment that can be reached."""

    def state() -> tuple[Any, ...]:
        held = env.carrying and env.carrying.encode()
        key = (*map(int, env.agent_pos), env.agent_dir, held, env.grid.encode().tobytes())
        worlds.setdefault(key, (env.agent_pos, env.agent_dir, env.carrying, env.grid))
        return key

    def move(key: tuple[Any, ...], action: int) -> tuple[Any, float, bool]:
        env.agent_pos, env.agent_dir, env.carrying, grid = worlds[key]
        env.grid, env.step_count = copy.copy(grid), -1  # at step 0, the reward has no hurry
        env.grid.grid = list(grid.grid)
        if (ahead := grid.get(*env.front_pos)) and ahead.type == "door":
            env.grid.set(*env.front_pos, copy.copy(ahead))  # opening changes it
        reward, terminated = env.step(action)[1:3]
        return state(), reward, terminated

    worlds: dict[Any, Any] = {}
    env.gen_obs = lambda: None
    return envs.explore([state()], env.action_space.n, move)._replace(limit=env.max_steps)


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
