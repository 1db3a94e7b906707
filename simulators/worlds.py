"""LunarLander and MiniWorld's Hallway, each with a stimulus."""

import contextlib
import io
import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers

from ..envs import colour
from ..support import Array, Json
from .making import Env, import_miniworld, make

WORLD_WIDTH = 20
SKY_HEIGHT = 7  # no ground is as high


class _LanderStart(gym.Wrapper[Array, int, Array, int]):
    def __init__(self, env: Env, offset: float) -> None:
        super().__init__(env)
        self.offset = offset

    def reset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[Array, Json]:
        self.env.reset(seed=seed, options=options)
        world: Any = self.env.unwrapped
        self.level_the_ground()
        for body in world.lander, *world.legs:  # the hull alone would be dragged back by its legs
            body.position = body.position.x + self.offset, body.position.y
        # An idle step refreshes the observation, and the potential from which the first reward is
        # measured. It is taken at offset 0 too, so that every start is one tick old.
        seen, *_ = world.step(0)
        return seen, {}

    def level_the_ground(self) -> None:
        world: Any = self.env.unwrapped
        _, pad_height = world.sky_polys[5][0]
        for edge in world.moon.fixtures:
            world.moon.DestroyFixture(edge)
        ground = [(0, pad_height), (WORLD_WIDTH, pad_height)]
        world.moon.CreateEdgeFixture(vertices=ground, density=0, friction=0.1)
        world.sky_polys = [
            [(x, pad_height if y < SKY_HEIGHT else y) for x, y in polygon]
            for polygon in world.sky_polys
        ]


def lander(offset: float) -> Env:
    """Return LunarLander on level ground with no wind, starting `offset` right of the pad."""
    return _LanderStart(make("LunarLander-v3"), offset)


def hallway(hue: float = 0, orientation: float | None = None) -> Env:
    """Return MiniWorld's Hallway with a box of this hue, or in grey with a large key so turned."""
    import_miniworld()
    from miniworld.entity import Box, MeshEnt
    from miniworld.envs import Hallway

    class Goal(Box):  # type: ignore[misc]
        def randomize(self, params: object, rng: object) -> None:
            """Keep the hue, where a reset would look the colour's name up."""
            self.color_vec = np.array(colour(hue)) / 255

    class Stimulus(Hallway):  # type: ignore[misc]
        def place_entity(self, ent: object, **where: object) -> object:
            """Put the stimulus in the place of the stock goal."""
            if isinstance(ent, Box) and orientation is None:
                ent = Goal("red")
            elif isinstance(ent, Box) and orientation is not None:
                ent = MeshEnt("key_red", 0.8, static=False)
                where["dir"] = math.radians(orientation)
            return super().place_entity(ent, **where)

        def close(self) -> None:
            """Close the hidden window, which MiniWorld leaves open."""
            self.shadow_window.close()

    with contextlib.redirect_stdout(io.StringIO()):  # it prints notices about multisampling
        env: Env = Stimulus(window_width=1, window_height=1)
    if orientation is None:
        return env
    return wrappers.GrayscaleObservation(env, keep_dim=True)
