"""Training on a mixture of stimuli (domain randomisation): each episode draws one of them."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from ..envs import Batch, CartPoles, Step, Tables
from ..support import Array, Json
from .making import Env, layers


class Mixture(gym.Wrapper[Any, Any, Any, Any]):
    """Plays each episode in one of several environments, which its seed picks."""

    def __init__(self, members: Sequence[Env]) -> None:
        super().__init__(members[0])
        self.members = members
        self.rng = np.random.default_rng(0)
        # An agent has one normaliser, whichever stimulus it meets.
        for first, *others in zip(*map(layers, members)):
            for name in vars(first).keys() & {"obs_rms", "return_rms"}:
                for other in others:
                    vars(other)[name] = vars(first)[name]

    def reset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[Any, Json]:
        """Draw a stimulus, and begin an episode under it."""
        if seed is not None:
            self.rng = np.random.default_rng([seed, 1])
        self.env = self.members[int(self.rng.integers(len(self.members)))]
        return self.env.reset(seed=int(self.rng.integers(2**31)), options=options)

    def close(self) -> None:
        """Close them all."""
        for member in self.members:
            member.close()


class Redrawn(Batch):
    """A batch in which each copy draws one of its agent's `choices` of stimulus at each ending."""

    def __init__(self, batch: Tables | CartPoles, choices: Array) -> None:
        self.batch = batch
        self.choices = choices
        self.shape = batch.shape
        self.actions = batch.actions
        self.observations = batch.observations
        self.show(self.draw())

    @property
    def frames(self) -> Array | None:
        """The task's own frames."""
        return self.batch.frames if isinstance(self.batch, Tables) else None

    def draw(self) -> Array:
        """Draw a stimulus for every copy."""
        drawn = self.batch.rng.integers(self.choices.shape[1], size=self.shape)
        return np.take_along_axis(self.choices, drawn, axis=1)

    def show(self, stimuli: Array) -> None:
        """Put each copy under a stimulus."""
        self.batch.stimuli = stimuli
        self.batch.observation = self.batch.see(self.batch.state)
        self.observation = self.batch.observation

    def step(self, action: Array, wanted: Array | None = None) -> Step:
        """Step, and give the new episodes new stimuli."""
        step = self.batch.step(action, wanted)
        self.show(np.where(step.ended, self.draw(), self.batch.stimuli))
        return step

    def state_dict(self) -> Json:
        """Return where every copy stands, and under which stimulus."""
        return {"batch": self.batch.state_dict(), "stimuli": self.batch.stimuli}

    def load_state_dict(self, state: Json) -> None:
        """Put every copy back there."""
        self.batch.load_state_dict(state["batch"])
        self.show(state["stimuli"])
