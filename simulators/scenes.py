"""DM Control tasks, drawn in front of moving videos."""

import functools
import math
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy.random import Generator

from ..envs import Array
from ..support import InputError, require

CONTROL_TASKS = {
    "cartpole-swingup": 8, "reacher-easy": 4, "cheetah-run": 4, "ball_in_cup-catch": 4,
    "finger-spin": 2, "walker-walk": 2,
}  # fmt: skip


def video_folders(root: str | Path) -> tuple[list[Path], list[Path]]:
    """Return the training and test videos under a folder, each a folder of frames.

    Training takes the first 2 by name. In DAVIS's layout those are the first of its training list,
    and the test takes its validation list; otherwise the test takes all the others.
    """
    base = Path(root)
    if not base.is_dir():
        raise InputError(f"there is no folder {root}")
    inside = [*base.glob("JPEGImages/480p"), *sorted(base.glob("JPEGImages/*")), base][0]
    found = [
        p for p in sorted(inside.iterdir()) if p.is_dir() and p.name[0] != "." and _frame_files(p)
    ]
    train, test = found[:2], found[2:]
    if (lists := base / "ImageSets" / "2017").is_dir():
        names = [(lists / f"{part}.txt").read_text().split() for part in ("train", "val")]
        train = [p for p in found if p.name in names[0]][:2]
        test = [p for p in found if p.name in names[1] and p not in train]
    if len(train) < 2 or not test:
        raise InputError(
            f"{root} must hold 3 or more folders of .jpg or .png frames: "
            "2 to train on, and others to test on"
        )
    return train, test


def _frame_files(folder: Path) -> list[Path]:
    files = [
        p
        for p in folder.iterdir()
        if p.suffix.lower() in (".jpg", ".jpeg", ".png") and p.name[0] != "."
    ]
    return sorted(files, key=lambda p: (len(p.name), p.name))  # 2.png comes before 10.png


@functools.lru_cache(maxsize=40)
def video(source: Path | int) -> Array:
    """Return (frames, 84, 84, 3) bytes, from a folder or, for a number, of drifting colours."""
    if isinstance(source, Path):
        from PIL import Image

        return np.array(
            [Image.open(file).convert("RGB").resize((84, 84)) for file in _frame_files(source)]
        )
    rng, axes = np.random.default_rng(source), np.ogrid[:60, :84, :84]
    waves = []
    for _ in range(6):
        phase = sum(k * x for k, x in zip(rng.normal(0, 0.12, 3), axes)) + rng.uniform(0, 7)
        waves.append(np.sin(phase, dtype="f"))
    mixed = np.tanh(2 * np.stack(waves, -1)) @ rng.normal(0, 22, (6, 3)) + rng.uniform(70, 180, 3)
    return mixed.clip(0, 255).astype(np.uint8)


def backdrop(videos: Sequence[Path | int], repeat: int, rng: Generator) -> Callable[[Any], Array]:
    """Draw a video, a first frame and a direction; return the background at each step. The video
    moves `repeat` frames a step, and turns round at its ends."""
    frames = video(videos[int(rng.integers(len(videos)))])
    period = max(2 * len(frames) - 2, 1)
    start = rng.integers(period)

    def at(step: Any) -> Array:
        time = start + repeat * step
        return frames[np.minimum(time % period, -time % period)]

    return at


def in_front(sprite: Array, background: Array) -> Array:
    """Show the background wherever nothing was drawn, which is where the sprite is pure black."""
    empty = (sprite[..., 0] | sprite[..., 1] | sprite[..., 2]) == 0
    return sprite + background * empty.repeat(3).reshape(sprite.shape)


class Scene(gym.Env[Array, Array]):
    """A DM Control task, seen in front of one of `videos`, or with none as its true state.

    Actions run from -1 to 1. The sky, shadows and reflections are not drawn, which makes software
    rendering about a hundred times faster. Nor is the floor, unless the body runs along it.
    """

    def __init__(self, task: str, videos: Sequence[Path | int] = ()) -> None:
        require("control")
        self.videos, self.repeat = videos, CONTROL_TASKS[task]
        if sys.platform == "linux":
            os.environ.setdefault("MUJOCO_GL", "egl")  # read once, at dm_control's import
            os.environ.setdefault("LP_NUM_THREADS", "0")
        try:
            from dm_control import mujoco, suite

            self.env = suite.load(*task.split("-"))
            model, quality = self.env.physics.model, self.env.physics.model.vis.quality
            model.vis.global_.offwidth = model.vis.global_.offheight = 84
            quality.offsamples = quality.shadowsize = 0
            quality.numslices, quality.numstacks, quality.numquads = 12, 6, 1
            if task not in ("cheetah-run", "walker-walk"):
                model.geom_group[model.geom_type == 0] = 5  # planes go to a group that is not drawn
            self.camera = mujoco.Camera(self.env.physics, 84, 84, 0)
        except (ImportError, AttributeError, RuntimeError) as error:
            raise InputError(
                f"dm_control cannot draw ({error}): on Debian or Ubuntu, apt install "
                "libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri"
            ) from error
        for flag in "SHADOW", "REFLECTION", "SKYBOX", "HAZE":
            self.camera.scene.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{flag}")] = 0
        self.action_space = spaces.Box(-1, 1, self.env.action_spec().shape)
        size = sum(math.prod(part.shape) for part in self.env.observation_spec().values())
        self.observation_space = (
            spaces.Box(0, 255, (84, 84, 3), np.uint8)
            if videos
            else spaces.Box(-np.inf, np.inf, (size,))
        )

    def sprite(self) -> Array:
        return self.camera.render().copy()

    def see(self, time: Any) -> Array:
        self.state = np.concatenate(list(time.observation.values()), axis=None, dtype=np.float32)
        return in_front(self.sprite(), self.background(self.age)) if self.videos else self.state

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.env.task.random.seed(self.np_random.integers(2**32))
        self.age, self.background = 0, backdrop(self.videos or [0], self.repeat, self.np_random)
        return self.see(self.env.reset()), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        times = [self.env.step(action) for _ in range(self.repeat)]
        self.age += 1
        return self.see(times[-1]), sum(time.reward for time in times), False, times[-1].last(), {}
