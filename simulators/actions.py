"""The action sets, as Gymnasium wrappers with a `similarity`."""

import itertools
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils import RecordConstructorArgs

from .. import envs
from ..support import Array, InputError
from .making import Env


class DiscreteActions(gym.ActionWrapper[Any, Any, Any], RecordConstructorArgs):
    """Offer a few levels of each continuous action, from -1 for its least to 1 for its most."""

    def __init__(self, env: Env, levels: Sequence[float] = (-1, 0, 1)) -> None:
        RecordConstructorArgs.__init__(self, levels=levels)
        super().__init__(env)
        box = env.action_space
        if not isinstance(box, spaces.Box) or not box.is_bounded() or box.low.size > 4:
            raise InputError(
                f"only a bounded box of up to 4 actions can be made discrete, not {box}"
            )
        combinations = list(itertools.product(levels, repeat=box.low.size))
        shares = (np.reshape(combinations, (-1, *box.shape)) + 1) / 2
        self.choices = (box.low + shares * (box.high - box.low)).astype(box.dtype)
        self.action_space = spaces.Discrete(len(self.choices))

    def action(self, action: int) -> Array:
        """Return the continuous action."""
        return np.asarray(self.choices[action])


class DuplicateActions(gym.ActionWrapper[Any, Any, Any], RecordConstructorArgs):
    """Offer `copies` of each discrete action. `similarity` is the set's K."""

    enlarge = staticmethod(envs.duplicate)

    def __init__(self, env: Env, copies: int = 5) -> None:
        RecordConstructorArgs.__init__(self, copies=copies)
        super().__init__(env)
        if not isinstance(env.action_space, spaces.Discrete) or copies < 1:
            raise InputError(
                "an action set needs discrete actions (see DiscreteActions) and 1 copy or more"
            )
        self.first = env.action_space.start
        self.actions = self.enlarge(int(env.action_space.n), copies)
        self.action_space = spaces.Discrete(len(self.actions.base))
        self.similarity = self.actions.similarity

    def action(self, action: int) -> int:
        """Return the task's own action."""
        return int(self.first + self.actions.perform(action, self.np_random))


class NoOpActions(DuplicateActions):
    """Add actions that all perform action 0, until there are `copies` times as many."""

    enlarge = staticmethod(envs.no_ops)


class RandomActions(DuplicateActions):
    """Add actions that perform a random one, until there are `copies` times as many."""

    enlarge = staticmethod(envs.random_actions)


class SemiDuplicateActions(DiscreteActions):
    """Offer one continuous action, such as Pendulum's, in full and in weak copies of strength h."""

    def __init__(self, env: Env, h: float, copies: int = 5) -> None:
        RecordConstructorArgs.__init__(self, h=h, copies=copies)
        if env.action_space.shape != (1,):
            raise InputError(f"semi-duplicates need one continuous action, not {env.action_space}")
        actions, strengths = envs.semi_duplicate(h, copies)
        super().__init__(env, strengths[actions.base].tolist())
        self.similarity = actions.similarity
