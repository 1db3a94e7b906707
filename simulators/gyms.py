"""Gymnasium environments as a batch, and their observations as a network takes them."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces, wrappers
from numpy.random import Generator

from ..envs import Batch, Step
from ..support import Array, InputError, Json
from .making import Env


def action_mask(env: Env) -> Array | None:
    """Return which actions are allowed now, if the task has sb3-contrib's `action_masks`."""
    if not env.has_wrapper_attr("action_masks"):
        return None
    return np.asarray(env.get_wrapper_attr("action_masks")(), bool)


def random_action(env: Env) -> object:
    """Draw one of the actions that are allowed."""
    space = env.action_space
    mask = action_mask(env) if isinstance(space, spaces.Discrete) else None
    return space.sample(None if mask is None else mask.astype(np.int8))


def image_axis(space: spaces.Space[Any]) -> int | None:
    """Return the axis of an image's height, which its width follows; None if it is no image.

    >>> [image_axis(spaces.Box(0, 255, s, np.uint8)) for s in [(4, 40, 40), (40, 40), (7, 7, 3)]]
    [1, 0, None]
    """
    if not isinstance(space, spaces.Box) or len(space.shape) < 2:
        return None
    sides = np.minimum(space.shape[:-1], space.shape[1:])
    least = 20 if space.dtype == np.uint8 or len(space.shape) > 2 else 32
    return int(sides.argmax()) if sides.max() >= least else None


def for_network(env: Env, least_side: int = 1) -> Env:
    """Number any discrete actions from 0, and make the observation a flat vector or an image.

    An image is (height, width, channels), enlarged if a side is below `least_side`.
    """
    actions = env.action_space
    if isinstance(actions, spaces.Discrete) and (first := int(actions.start)):
        env = wrappers.TransformAction(env, lambda a: a + first, spaces.Discrete(actions.n))
    space = env.observation_space
    if isinstance(space, spaces.Dict):
        keys = [key for key in space if key != "mission"]  # MiniGrid's text is no input
        if len(keys) == 1 or "mission" in space.spaces:
            key = "image" if "image" in keys else keys[0]
            space = space[key]
            env = wrappers.TransformObservation(env, lambda seen: seen[key], space)
    if isinstance(space, spaces.Box) and image_axis(space) is not None:
        return _as_image(env, space, least_side)
    if isinstance(space, spaces.Box) and len(space.shape) == 1:
        return env
    return wrappers.FlattenObservation(env)


def _as_image(env: Env, space: spaces.Box, least_side: int) -> Env:
    """Bytes stay bytes. Floats are brought from their bounds to the range of -1 to 1."""
    axis = image_axis(space) or 0
    height, width = space.shape[axis : axis + 2]
    zoom = math.ceil(least_side / min(height, width))
    is_bytes = space.dtype == np.uint8
    if is_bytes and axis == 0 and len(space.shape) == 3 and zoom == 1:
        return env
    low = float(space.low.min())
    high = float(space.high.max())
    if not 0 < high - low < 1e6:
        low = -1
        high = 1

    def arrange(seen: Array) -> Array:
        image = np.moveaxis(seen, (axis, axis + 1), (0, 1)).reshape(height, width, -1)
        if zoom > 1:
            image = image.repeat(zoom, 0).repeat(zoom, 1)
        if is_bytes:
            return image
        return (2 * (image - low) / (high - low) - 1).astype(np.float32)

    shape = arrange(np.zeros(space.shape)).shape
    if is_bytes:
        return wrappers.TransformObservation(env, arrange, spaces.Box(0, 255, shape, np.uint8))
    return wrappers.TransformObservation(env, arrange, spaces.Box(-np.inf, np.inf, shape))


class Gyms(Batch):
    """Real environments, rows[agent][copy], each with its own stream of episode seeds.

    If `raw`, observations and actions are arrays of objects, which hold them just as they are.
    """

    def __init__(
        self, rows: Sequence[Sequence[Env]], seeds: Generator | Sequence[int], raw: bool = False
    ) -> None:
        if not all(isinstance(row, Sequence) for row in rows) or np.isscalar(seeds):
            raise InputError("Gyms takes a list of environments for each agent, and a generator")
        self.envs = [env for row in rows for env in row]
        if len({id(env.unwrapped) for env in self.envs}) < len(self.envs):
            raise InputError("make_env must build a new environment each time that it is called")
        self.shape = len(rows), len(rows[0])
        self.raw = raw
        actions = self.envs[0].action_space
        self.has_discrete_actions = isinstance(actions, spaces.Discrete)
        if isinstance(actions, spaces.Discrete):
            self.actions = int(actions.n)
        else:
            self.actions = math.prod(actions.shape or ())  # the dimensions of a continuous action
        seen = self.envs[0].observation_space
        self.dtype: type = np.float32
        if isinstance(seen, spaces.Discrete) and seen.start == 0 and not raw:
            self.observations = int(seen.n)
            self.dtype = int
        elif seen.dtype == np.uint8 and image_axis(seen) == 0:
            self.dtype = np.uint8
        if isinstance(seeds, Generator):
            seeds = (seeds.integers(2**31, size=len(self.envs)) + 1).tolist()
        self.seeds = np.array(seeds) - 1  # of the current episodes, once they have begun
        self.log: list[list[object]] = [[] for _ in self.envs]
        self.infos: list[dict[str, Any]] = [{} for _ in self.envs]
        self.observation = self._stack([self._reset(i) for i in range(len(self.envs))])

    @property
    def frames(self) -> Array | None:
        """Numbered observations are shown to a network as one-hot vectors."""
        return np.eye(self.observations, dtype=np.float32) if self.observations else None

    def state_dict(self) -> Json:
        """Return each current episode's seed and actions."""
        return {"seeds": self.seeds, "actions": json.dumps(self.log)}

    def load_state_dict(self, state: Json) -> None:
        """Restore the simulators by playing those episodes again."""
        self.seeds = state["seeds"] - 1
        seen = [self._reset(i) for i in range(len(self.envs))]
        self.log = json.loads(state["actions"])
        for i, actions in enumerate(self.log):
            for action in actions:
                seen[i], *_ = self.envs[i].step(action)
        self.observation = self._stack(seen)

    def _reset(self, i: int) -> object:
        self.seeds[i] += 1
        self.log[i].clear()
        seen, self.infos[i] = self.envs[i].reset(seed=int(self.seeds[i]))
        return seen

    def _stack(self, observations: Sequence[object]) -> Array:
        if self.raw:
            return np.fromiter(observations, object).reshape(self.shape)
        stacked: Array = np.array(observations, self.dtype)
        return stacked.reshape(self.shape + stacked.shape[1:])

    def step(self, action: Array, wanted: Array | None = None) -> Step:
        """Take one action in every copy that is wanted."""
        before = self.observation
        count = len(self.envs)
        after = list(before.reshape(count, *before.shape[2:]))
        actions = action.reshape(count, *action.shape[2:]).tolist()
        reward = np.zeros(count)
        terminated = np.zeros(count, bool)
        truncated = np.zeros(count, bool)
        for i in range(count) if wanted is None else np.flatnonzero(wanted).tolist():
            outcome = self.envs[i].step(actions[i])
            after[i], paid, terminated[i], truncated[i], self.infos[i] = outcome
            reward[i] = paid if isinstance(paid, float | int) else np.asarray(paid).item()
            self.log[i].append(actions[i])
        ended = terminated | truncated
        step = Step(
            before,
            action,
            reward.reshape(self.shape),
            self._stack(after),
            terminated.reshape(self.shape),
            ended.reshape(self.shape),
        )
        self.observation = step.after
        if ended.any():
            self.observation = step.after.copy()
            for i in np.flatnonzero(ended).tolist():
                self.observation[divmod(i, self.shape[1])] = self._reset(i)
        return step

    def close(self) -> None:
        """Close every environment."""
        for env in self.envs:
            env.close()
