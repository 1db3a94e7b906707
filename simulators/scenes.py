"""DM Control tasks, drawn in front of moving videos."""

import math
import os
import sys
from collections.abc import Mapping

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ..support import Array, InputError, Json, require
from .videos import SIDE, Videos, backdrop, in_front

# Each task, and for how many of its own steps an action is repeated.
CONTROL_TASKS = {
    "cartpole-swingup": 8,
    "reacher-easy": 4,
    "cheetah-run": 4,
    "ball_in_cup-catch": 4,
    "finger-spin": 2,
    "walker-walk": 2,
}
WITH_A_FLOOR = "cheetah-run", "walker-walk"


class Scene(gym.Env[Array, Array]):
    """A DM Control task, seen in front of one of `videos`, or with none as its true state.

    Actions run from -1 to 1. The sky, shadows and reflections are not drawn, which makes software
    rendering about a hundred times faster. Nor is the floor, unless the body runs along it.
    """

    def __init__(self, task: str, videos: Videos = ()) -> None:
        require("control")
        self.videos = videos
        self.repeat = CONTROL_TASKS[task]
        if sys.platform == "linux":
            os.environ.setdefault("MUJOCO_GL", "egl")  # read once, at dm_control's import
            os.environ.setdefault("LP_NUM_THREADS", "0")
        try:
            self.load(task)
        except (ImportError, AttributeError, RuntimeError) as error:
            raise InputError(
                f"dm_control cannot draw ({error}): on Debian or Ubuntu, apt install "
                "libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri"
            ) from error
        self.action_space = spaces.Box(-1, 1, self.env.action_spec().shape)
        if videos:
            self.observation_space = spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8)
        else:
            size = sum(math.prod(part.shape) for part in self.env.observation_spec().values())
            self.observation_space = spaces.Box(-np.inf, np.inf, (size,))

    def load(self, task: str) -> None:
        """Load the task, and a camera that draws as little as it can."""
        from dm_control import mujoco, suite

        self.env = suite.load(*task.split("-"))
        model = self.env.physics.model
        model.vis.global_.offwidth = model.vis.global_.offheight = SIDE
        quality = model.vis.quality
        quality.offsamples = quality.shadowsize = 0
        quality.numslices = 12
        quality.numstacks = 6
        quality.numquads = 1
        if task not in WITH_A_FLOOR:
            model.geom_group[model.geom_type == 0] = 5  # planes go to a group that is not drawn
        self.camera = mujoco.Camera(self.env.physics, SIDE, SIDE, 0)
        for flag in "SHADOW", "REFLECTION", "SKYBOX", "HAZE":
            self.camera.scene.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{flag}")] = 0

    def sprite(self) -> Array:
        """Return the body, drawn on black."""
        return np.array(self.camera.render())

    def see(self, parts: Mapping[str, Array]) -> Array:
        """Return the observation, given the parts of the true state."""
        self.state = np.concatenate(list(parts.values()), axis=None, dtype=np.float32)
        if not self.videos:
            return self.state
        return in_front(self.sprite(), self.background(self.age))

    def reset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[Array, Json]:
        """Begin an episode, in front of a newly drawn video."""
        super().reset(seed=seed)
        self.env.task.random.seed(self.np_random.integers(2**32))
        self.age = 0
        self.background = backdrop(self.videos or [0], self.repeat, self.np_random)
        return self.see(self.env.reset().observation), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, Json]:
        """Repeat an action."""
        moments = [self.env.step(action) for _ in range(self.repeat)]
        self.age += 1
        reward = sum(moment.reward for moment in moments)
        return self.see(moments[-1].observation), reward, False, moments[-1].last(), {}
