"""A DQN's target network, which stands still for many updates at a time."""

import copy

import numpy as np
import torch
from torch import Tensor

from ..support import Array, Json
from ..support.learners import Config
from .networks import Networks
from .tensors import Inputs, rows_of


class Target:
    """A lagging copy of the online network.

    A finite task shows the same few observations again and again. So between two moves of the
    network, their values are kept in a table, which spares a quarter of an update's work.
    """

    def __init__(self, online: Networks, inputs: Inputs, observations: int, config: Config) -> None:
        self.network = copy.deepcopy(online).requires_grad_(False)
        self.inputs = inputs
        self.lookups_per_move = config.target_every * config.batch
        self.has_table = observations > 0 and config.target_every >= 10 and config.device == "cpu"
        shape = len(online.dense), observations if self.has_table else 0
        self.table = np.zeros((*shape, online.shapes[-1][1]), np.float32)
        self.is_known = np.zeros(shape, bool)

    def __call__(self, observation: Array) -> Tensor:
        """Return Q_target[agent, item, action]."""
        if self.has_table and rows_of(self.is_known, observation).all():
            return torch.from_numpy(rows_of(self.table, observation))
        return self.compute(observation)

    @torch.no_grad()
    def compute(self, observation: Array) -> Tensor:
        """Ask the network, and keep its answers."""
        q: Tensor = self.network(self.inputs(observation))
        if self.has_table:
            cells = np.arange(len(observation))[:, None], observation
            self.table[cells] = q.numpy()
            self.is_known[cells] = True
        return q

    def move_towards(self, online: Networks, share: float) -> None:
        """Move a share of the way to the online weights, and renew the table if that pays."""
        self.network.move_towards(online, share)
        most_known = self.is_known.sum(1).max()
        known_first = np.argsort(~self.is_known, axis=1, kind="stable")
        self.is_known[:] = False
        if 0 < most_known < self.lookups_per_move / 2:
            self.compute(known_first[:, :most_known])

    def state_dict(self) -> Json:
        """Return the weights and the table."""
        return {"network": self.network.state_dict(), "table": self.table, "known": self.is_known}

    def load_state_dict(self, state: Json) -> None:
        """Take them back."""
        self.network.load_state_dict(state["network"])
        self.table[:] = state["table"]
        self.is_known[:] = state["known"]
