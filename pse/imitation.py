"""An expert's episodes, and a policy from pixels that copies them."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from .. import envs, metrics, simulators
from ..fast.tensors import send
from ..simulators.videos import SIDE, Videos
from ..support import Array, Json
from ..support.learners import Control
from .actors import Actor, shift
from .networks import adam, descend, schedule


class Lesson(NamedTuple):
    """Some states of an episode, in front of two backgrounds."""

    x: Array
    y: Array
    actions: Array  # the expert's
    d: Array  # the PSM between the states


class Episodes:
    """An expert's episodes, drawn with no background so that any can be put behind them."""

    def __init__(self, task: str, videos: Videos, size: int) -> None:
        self.videos = videos
        self.repeat = simulators.CONTROL_TASKS[task]
        self.steps = self.length(task)
        self.size = size
        self.sprites: list[Array] = []
        self.actions: list[Array] = []
        self.psms: list[Array] = []

    @staticmethod
    def length(task: str) -> int:
        """Return the steps of a task's episode."""
        return 1000 // simulators.CONTROL_TASKS[task]

    def is_full(self) -> bool:
        """Say whether all the episodes have been recorded."""
        return len(self.actions) == self.size

    def record(
        self,
        expert: Actor,
        batch: envs.Batch,
        scene: simulators.Scene,
        rng: Generator,
        noise: float,
    ) -> None:
        """Keep the expert's actions over an episode of a batch, which plays `scene`.

        With `noise` on what is really done, the record also shows how to recover from slips (Laskey
        et al. 2017).
        """
        noise *= rng.random()
        sprites = []
        actions = []
        for _ in range(self.steps):
            action = expert.act(batch.observation, batch.frames)
            sprites.append(scene.sprite())
            actions.append(action[0, 0])
            batch.step((action + rng.normal(0, noise, action.shape)).clip(-1, 1))
        self.sprites.append(np.array(sprites))
        self.actions.append(np.array(actions))
        self.psms.append(metrics.trajectory_psm(actions, actions).astype(np.float32))

    def see(self, episode: int, steps: Array, rng: Generator) -> Array:
        """Return the observations at these steps, in front of a newly drawn background."""
        stacks = (steps[:, None] + [-2, -1, 0]).clip(0)
        background = simulators.backdrop(self.videos, self.repeat, rng)
        frames = simulators.in_front(self.sprites[episode][stacks], background(stacks))
        return np.concatenate(list(frames.swapaxes(0, 1)), -1)

    def draw(self, rng: Generator, count: int | None = None) -> Lesson:
        """Draw `count` states of one episode, or all of them."""
        episode = int(rng.integers(len(self.actions)))
        steps = np.sort(rng.permutation(self.steps)[:count])
        x = self.see(episode, steps, rng)
        y = self.see(episode, steps, rng)
        return Lesson(x, y, self.actions[episode][steps], self.psms[episode][np.ix_(steps, steps)])

    def state_dict(self) -> Json:
        """Return the recordings."""
        return {"sprites": self.sprites, "actions": self.actions, "psms": self.psms}

    def load_state_dict(self, state: Json) -> None:
        """Take them back."""
        self.sprites = state["sprites"]
        self.actions = state["actions"]
        self.psms = state["psms"]


class Mimic(Actor):
    """A policy from pixels that copies an expert's actions, perhaps with PSEs."""

    def __init__(self, actions: int, config: Control, has_pses: bool, rng: Generator) -> None:
        super().__init__((SIDE, SIDE, 9), actions, config, rng)
        self.has_pses = has_pses
        self.optimisers["all"] = adam(self.parameters())

    def learn(self, lesson: Lesson, steps: int) -> None:
        """Take one of so many steps."""
        images = self.inputs(np.concatenate([lesson.x, lesson.y]))
        hidden = self.hidden(shift(images, self.rng))
        chosen, _ = self.sample(hidden, greedy=True)
        wanted = send(np.concatenate([lesson.actions, lesson.actions]), self.config.device)
        loss = (chosen - wanted).square().mean()
        if self.has_pses:
            hidden_x, hidden_y = hidden.chunk(2)
            loss = loss + self.embedding_loss(hidden_x, hidden_y, lesson.d)
        descend(self.optimisers["all"], loss, self.config.rate * schedule(self.steps, steps))
        self.steps += 1
