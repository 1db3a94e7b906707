"""Videos, seen a few frames at a time. This file imports torch."""

import math

import numpy as np
from torch import Tensor

from ..envs import Batch, Step
from ..fast.tensors import send
from ..support import Array, Json


class Frames(Batch):
    """A batch whose observation is the numbers of its latest `depth` frames.

    Each frame is kept once, as bytes on the device, for at least `steps` steps.
    """

    def __init__(self, batch: Batch, depth: int, steps: int, device: str) -> None:
        self.batch = batch
        self.device = device
        self.shape = batch.shape
        self.actions = batch.actions
        # Each new episode takes a frame more, so this holds for episodes of 20 steps or longer.
        size = math.prod(self.shape) * (steps + steps // 20 + 2 * depth + 2)
        self.ring = send(np.zeros((size, *batch.observation.shape[2:]), np.uint8), device)
        self.count = 0
        self.observation = self.store(batch.observation).repeat(depth, -1)

    @property
    def frames(self) -> Tensor:
        """The frames that are kept."""
        return self.ring

    def store(self, frames: Array) -> Array:
        """Keep some frames, and return their numbers."""
        flat = frames.reshape(-1, *self.ring.shape[1:])
        numbers = (self.count + np.arange(len(flat))) % len(self.ring)
        self.ring[numbers] = send(flat, self.device)
        self.count += len(flat)
        return numbers.reshape(*frames.shape[:-3], 1)

    def step(self, action: Array, wanted: Array | None = None) -> Step:
        """Add a frame to each stack. A new episode's stack repeats its first frame."""
        before = self.observation
        step = self.batch.step(action, wanted)
        after = np.concatenate([before[..., 1:], self.store(step.after)], -1)
        self.observation = after.copy()
        if step.ended.any():  # a lost life is an ending after which the same video goes on
            is_new = (self.batch.observation != step.after).any((2, 3, 4))
            self.observation[is_new] = self.store(self.batch.observation[is_new])
        return step._replace(before=before, after=after)

    def state_dict(self) -> Json:
        """Return the task's state and the frames."""
        return {
            "batch": self.batch.state_dict(),
            "ring": self.ring[: self.count],
            "count": self.count,
            "observation": self.observation,
        }

    def load_state_dict(self, state: Json) -> None:
        """Take them back."""
        self.batch.load_state_dict(state["batch"])
        self.count = state["count"]
        self.ring[: self.count] = state["ring"]
        self.observation = state["observation"]
