"""The jumping task (Tachet des Combes et al. 2018).

The agent runs right (action 0), and must jump (action 1) just in time to clear an obstacle. A green
obstacle pays to be run into instead.

>>> sum(Jump(20, 10).demonstration().rewards)
156
"""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from .. import envs
from ..support import Array, InputError, Json

SCREEN = 60
STEPS = 56  # to the right-hand edge
FLIGHT = 32  # the steps of a jump: half of them up, and half down
AGENT_WIDTH = 5
OBSTACLE_WIDTH = 9
TALL = 10  # the height of both
RUN_UP = 14  # the one jump that clears the obstacle begins this far before it
PAINTS = {"white": [0.5], "red": [0.5, 0, 0], "green": [0, 0.5, 0]}


class JumpState(NamedTuple):
    """Where the agent is."""

    x: int = 0
    airtime: int = 0  # steps into a jump
    has_touched: bool = False  # a green obstacle, which pays only once

    @property
    def lift(self) -> int:
        """Its height above the floor."""
        return min(self.airtime, FLIGHT - self.airtime)


class Demonstration(NamedTuple):
    """The best episode."""

    states: list[JumpState]
    actions: list[int]
    rewards: list[int]


@dataclass(frozen=True)
class Jump:
    """One task: the obstacle's position and colour, and the floor's height."""

    position: int
    height: int
    colour: str = "white"

    def __post_init__(self) -> None:
        if self.position not in range(RUN_UP, 48) or self.height not in range(41):
            raise InputError("the obstacle's position must be 14 to 47, and the height 0 to 40")
        if self.colour not in PAINTS:
            raise InputError(f"the obstacle must be white, red or green, not {self.colour!r}")

    def move(self, state: JumpState, action: int) -> tuple[JumpState, int, bool]:
        """Return the next state, the reward, and whether the episode ends."""
        airtime = 0
        if state.airtime > 0 or action == 1:
            airtime = (state.airtime + 1) % FLIGHT
        after = JumpState(state.x + 1, airtime, state.has_touched)
        is_at_edge = after.x == STEPS
        is_level = self.position - AGENT_WIDTH < after.x < self.position + OBSTACLE_WIDTH
        if not is_level or after.lift >= TALL or state.has_touched:
            return after, 101 if is_at_edge else 1, is_at_edge
        if self.colour != "green":
            return after, -1, True
        return after._replace(has_touched=True), 99 if airtime == 0 else -1, is_at_edge

    def draw(self, state: JumpState) -> Array:
        """Return 60 x 60 greys with the floor at the top, or in colour the right way up."""
        paint = PAINTS[self.colour]
        image = np.zeros((SCREEN, SCREEN, len(paint)), np.float32)
        feet = self.height + state.lift
        image[feet : feet + TALL, state.x : state.x + AGENT_WIDTH] = 1
        obstacle = slice(self.position, self.position + OBSTACLE_WIDTH)
        image[self.height : self.height + TALL, obstacle] = paint
        image[[0, SCREEN - 1, self.height]] = 1
        image[:, [0, SCREEN - 1]] = 1
        return image[..., 0] if self.colour == "white" else image[::-1].copy()

    def decisive_steps(self) -> int:
        """Count the first steps, which decide the task: up to the jump, or to a green obstacle."""
        if self.colour == "green":
            return self.position - AGENT_WIDTH + 1
        return self.position - RUN_UP + 1

    @functools.cache  # noqa: B019 - there are few tasks, and every test replays them all
    def demonstration(self) -> Demonstration:
        """Return the best episode."""
        best = Demonstration([], [], [])
        state = JumpState()
        for t in range(STEPS):
            action = int(t == self.position - RUN_UP and self.colour != "green")
            best.states.append(state)
            state, reward, _ = self.move(state, action)
            best.actions.append(action)
            best.rewards.append(reward)
        return best

    def finite(self) -> envs.Table:
        """Return the task as a table whose first 56 states are the best episode's."""
        return envs.explore(self.demonstration().states, 2, self.move)


class Jumping(gym.Env[Array, int]):
    """The task as a Gymnasium environment, registered as Jumping-v0."""

    def __init__(self, position: int = 30, height: int = 10, colour: str = "white") -> None:
        self.task = Jump(position, height, colour)
        self.state = JumpState()
        self.action_space = spaces.Discrete(2)  # type: ignore[assignment]
        self.observation_space = spaces.Box(0, 1, self.task.draw(self.state).shape)

    def reset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[Array, Json]:
        """Go back to the left-hand edge."""
        super().reset(seed=seed)
        self.state = JumpState()
        return self.task.draw(self.state), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, Json]:
        """Run or jump."""
        self.state, reward, ended = self.task.move(self.state, action)
        return self.task.draw(self.state), float(reward), ended, False, {}


gym.register("Jumping-v0", "gengrad.simulators:Jumping")
