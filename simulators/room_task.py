"""The room as a Gymnasium task, which importing gengrad registers.

>>> env = gym.make(ROOM, hue=30, obs="pixels")
>>> env.reset(seed=0)[0].shape
(56, 56, 3)
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ..envs import Table, colour
from ..support import Array, InputError, Json
from ..support.pixels import centre_pixels
from .rooms import MOST_SIDE, TILE, VIEW, room, tile_colours

ROOM = "gengrad/Room-v0"


def as_shown(table: Table, frames: Array) -> Array:
    """Return a room's numbered frames as its task shows them: images, or flat centred tiles."""
    assert table.frames is not None
    if table.frames.dtype == np.uint8:
        return np.asarray(table.frames[frames])
    return np.asarray(table.inputs[frames].reshape(*np.shape(frames), -1))


def from_minigrid(seen: object, obs: str) -> Array:
    """Return what the task shows, given that or MiniGrid's own picture of the agent's view."""
    image = np.asarray(seen["image"] if isinstance(seen, dict) else seen)
    side = VIEW * TILE
    if obs == "tiles" and image.shape == (VIEW * VIEW * 3,):
        return image
    if image.shape != (side, side, 3):
        raise InputError(
            f"this agent sees the room as {ROOM} shows it with obs={obs!r}, or MiniGrid behind "
            f"RGBImgPartialObsWrapper, and not an array of shape {image.shape}"
        )
    return image if obs == "pixels" else centre_pixels(tile_colours(image)).ravel()


class RoomEnv(gym.Env[Array, Any]):
    """MiniGrid's empty room, looked up in its table. The actions are left, right and forward."""

    metadata = {"render_modes": [], "floor": 0.0, "periods": {"hue": 360}}

    def __init__(
        self, hue: float = 120, saturation: float = 100, size: int = 6, obs: str = "tiles"
    ) -> None:
        if not (0 <= saturation <= 100 and 4 <= size <= MOST_SIDE and obs in ("tiles", "pixels")):
            raise InputError(
                f"the room takes a saturation from 0 to 100, a size from 4 to {MOST_SIDE}, and "
                f"obs of tiles or pixels, not {saturation}, {size} and {obs!r}"
            )
        self.table = room(size, ((colour(hue, saturation),),), pixels=obs == "pixels")
        self.action_space = spaces.Discrete(3)
        example = as_shown(self.table, np.array(0))
        if obs == "pixels":
            self.observation_space = spaces.Box(0, 255, example.shape, np.uint8)
        else:
            self.observation_space = spaces.Box(-2, 2, example.shape)

    def see(self) -> Array:
        """Return the present observation."""
        return as_shown(self.table, self.table.views[0, self.state]).copy()

    def reset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[Array, Json]:
        """Place the goal and the agent at random."""
        super().reset(seed=seed)
        self.state = int(self.np_random.integers(len(self.table.start)))
        self.age = np.array(0)
        return self.see(), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, Json]:
        """Look the step up."""
        cell = self.state, int(action), 0
        self.state = int(self.table.successor[cell])
        self.age += 1
        reward = float(self.table.reward[cell] * self.table.worth(self.age))
        timed_out = bool(self.age >= self.table.limit)
        return self.see(), reward, bool(self.table.terminal[cell]), timed_out, {}


gym.register(ROOM, f"{__name__}:RoomEnv")
