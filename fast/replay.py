"""Each agent's latest transitions, on the learner's device."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ..support import Array, Json
from ..support.learners import Config
from .tensors import rows_of, send

Stored = Any  # a tensor on a GPU, and on a CPU one of numpy's quicker arrays


class Sample(NamedTuple):
    """Transitions [agent, item]. The reward and the discount may span several steps."""

    before: Stored
    action: Array
    reward: Tensor
    discount: Tensor
    after: Stored


class Replay:
    """A ring of slots, each with one transition of every copy of the task.

    With a `lookahead` of n, a transition is extended by the next n - 1 steps of its episode.
    """

    def __init__(self, observation: Array, config: Config, action: Array | None = None) -> None:
        self.config = config
        self.agents, self.copies = observation.shape[:2]
        self.slots = max(min(config.replay // self.copies, config.steps), config.lookahead)
        self.count = 0
        self.age = np.zeros((self.agents, self.copies), int)  # of each copy's episode
        number = self.age.astype(np.float32)
        self.before = self.place(self.ring_for(observation))
        self.after = self.place(self.ring_for(observation))
        self.action = self.ring_for(self.age if action is None else action)
        self.reward = self.ring_for(number)
        self.discount = self.ring_for(number)

    def ring_for(self, example: Array) -> Array:
        """Return room for something in every slot."""
        return np.zeros((self.agents, self.slots, *example.shape[1:]), example.dtype)

    def place(self, observations: Array) -> Stored:
        """Put observations, which are the bulk of a replay, where the learner is."""
        if self.config.device == "cpu":
            return observations
        return send(observations, self.config.device)

    def __len__(self) -> int:
        return int(min(self.count, self.slots) * self.copies)

    def add(
        self,
        before: Array,
        action: Array,
        reward: Array,
        after: Array,
        terminated: Array,
        ended: Array,
    ) -> None:
        """Store one step of every copy."""
        slot = self.count % self.slots
        self.before[:, slot] = self.place(before)
        self.after[:, slot] = self.place(after)
        self.action[:, slot] = action
        self.reward[:, slot] = self.config.reward_scale * reward
        self.discount[:, slot] = self.config.gamma * ~terminated
        self.count += 1
        if self.config.lookahead > 1:
            self.extend_by(slot)
            self.age = np.where(ended, 0, self.age + 1)

    def extend_by(self, slot: int) -> None:
        """Add the step in a slot to the transitions just before it in the same episode."""
        steps_back = np.arange(1, self.config.lookahead)[:, None]
        agent, back, lane = np.nonzero(self.age[:, None] >= steps_back)
        earlier = agent, slot - 1 - back, lane
        latest = agent, slot, lane
        self.reward[earlier] += self.discount[earlier] * self.reward[latest]
        self.discount[earlier] *= self.discount[latest]
        self.after[earlier] = self.after[latest]

    def pick(self, index: Array) -> Sample:
        """Return the transitions index[agent, item]."""

        def picked(ring: Stored) -> Stored:
            flat = ring.reshape(self.agents, -1, *ring.shape[3:])
            if isinstance(flat, Tensor):
                agents = torch.arange(self.agents, device=flat.device)[:, None]
                return flat[agents, send(index, self.config.device)]
            return rows_of(flat, index)

        reward = send(picked(self.reward), self.config.device)
        discount = send(picked(self.discount), self.config.device)
        return Sample(
            picked(self.before), picked(self.action), reward, discount, picked(self.after)
        )

    def sample(self, rng: Generator) -> Sample:
        """Draw a batch for each agent."""
        return self.pick(rng.integers(len(self), size=(self.agents, self.config.batch)))

    def everything(self) -> Sample:
        """Return all the transitions."""
        return self.pick(np.tile(np.arange(len(self)), (self.agents, 1)))

    def latest(self, steps: int) -> Sample:
        """Return the first copy's latest transitions."""
        first = max(self.count - min(steps, self.slots), 0)
        slots = np.arange(first, self.count) % self.slots
        return self.pick(np.tile(slots * self.copies, (self.agents, 1)))

    def rings(self) -> list[Stored]:
        """Return all the stores."""
        return [self.before, self.action, self.reward, self.discount, self.after]

    def state_dict(self) -> Json:
        """Return the slots that have been filled."""
        filled = [ring[:, : self.count] for ring in self.rings()]
        return {"count": self.count, "age": self.age, "rings": filled}

    def load_state_dict(self, state: Json) -> None:
        """Fill them again."""
        self.count = state["count"]
        self.age = state["age"]
        for ring, saved in zip(self.rings(), state["rings"]):
            ring[:, : self.count] = saved
