"""LunarLander and MiniWorld's Hallway, each with a stimulus."""

import contextlib
import io
import math
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import wrappers

from ..envs import Array, colour
from .making import Env, import_miniworld, make


class _LanderStart(gym.Wrapper[Array, int, Array, int]):
    def __init__(self, env: Env, offset: float) -> None:
        super().__init__(env)
        self.offset = offset

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        self.env.reset(seed=seed, options=options)
        inner: Any = self.env.unwrapped
        level = inner.sky_polys[5][0][1]  # the pad's height
        for edge in inner.moon.fixtures:
            inner.moon.DestroyFixture(edge)
        inner.moon.CreateEdgeFixture(vertices=[(0, level), (20, level)], density=0, friction=0.1)
        inner.sky_polys = [
            [(x, min(y, level) if y < 7 else y) for x, y in poly] for poly in inner.sky_polys
        ]
        for body in inner.lander, *inner.legs:  # the hull alone would be dragged back by its legs
            body.position = body.position.x + self.offset, body.position.y
        # An idle step refreshes the observation, and the potential from which the first reward is
        # measured. It is taken at offset 0 too, so that every start is one tick old.
        return inner.step(0)[0], {}


def lander(offset: float) -> Env:
    """Return LunarLander on level ground with no wind, starting `offset` right of the pad."""
    return _LanderStart(make("LunarLander-v3"), offset)


def hallway(hue: float = 0, orientation: float | None = None) -> Env:
    """Return MiniWorld's Hallway with a box of this hue, or in grey with a large key so turned."""
    import_miniworld()
    from miniworld.entity import Box, MeshEnt
    from miniworld.envs import Hallway

    class Goal(Box):
        def randomize(self, params: Any, rng: Any) -> None:  # a reset would look its colour name up
            self.color_vec = np.array(colour(hue)) / 255

    class Stimulus(Hallway):
        def place_entity(self, ent: Any, **where: Any) -> Any:
            if isinstance(ent, Box) and orientation is None:
                ent = Goal("red")
            elif isinstance(ent, Box) and orientation is not None:
                ent, where["dir"] = MeshEnt("key_red", 0.8, static=False), math.radians(orientation)
            return super().place_entity(ent, **where)

        def close(self) -> None:
            self.shadow_window.close()

    with contextlib.redirect_stdout(io.StringIO()):  # it prints notices about multisampling
        env = Stimulus(window_width=1, window_height=1)
    return env if orientation is None else wrappers.GrayscaleObservation(env, keep_dim=True)
