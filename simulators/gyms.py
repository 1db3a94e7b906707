"""Gymnasium environments as a batch."""

import hashlib
import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces, wrappers
from numpy.random import Generator

from ..envs import Array, Batch, Step
from .making import STEP_LIMIT, Env


def is_image(space: spaces.Space[Any]) -> bool:
    shape = space.shape or ()
    return space.dtype == np.uint8 and len(shape) == 3 and min(shape[:2]) >= 36


def for_network(env: Env) -> Env:
    """Make the observation an image or a flat vector, and check that the actions are discrete."""
    if not isinstance(env.action_space, spaces.Discrete):
        raise ValueError(
            f"Q-learning needs discrete actions, not {env.action_space}: "
            "give your own training function in a study file"
        )
    space = env.observation_space
    if isinstance(space, spaces.Dict) and "mission" in space.spaces:  # MiniGrid's text is no input
        env = wrappers.TransformObservation(env, lambda seen: seen["image"], space["image"])
        space = env.observation_space
    if is_image(space) or (isinstance(space, spaces.Box) and len(space.shape) == 1):
        return env
    return wrappers.FlattenObservation(env)


def trace(env: Env, steps: int = 600) -> str:
    """Return a digest of all that fixed random play sees, to tell whether two tasks differ."""
    seen, rng = hashlib.sha256(), np.random.default_rng(0)
    env.action_space.seed(0)
    ended, action = True, env.action_space.sample()
    for t in range(steps):
        if ended:
            seen.update(_bytes(env.reset(seed=t)[0]))
        action = env.action_space.sample() if rng.random() < 0.3 else action
        observation, reward, terminated, truncated, _ = env.step(action)
        seen.update(_bytes(observation) + _bytes([float(reward), terminated, truncated]))
        ended = terminated or truncated
    return seen.hexdigest()


def _bytes(value: Any) -> bytes:
    if isinstance(value, dict | tuple):
        return b"".join(map(_bytes, value.values() if isinstance(value, dict) else value))
    return np.asarray(value).tobytes()


def episodes(env: Env, policy: Callable[[Any], Any], seeds: Any) -> Array:
    """Return the return of one episode from each seed."""
    returns = np.zeros(len(seeds))
    for i, seed in enumerate(seeds):
        observation = env.reset(seed=int(seed))[0]
        for _ in range(100 * STEP_LIMIT):
            observation, reward, terminated, truncated, _ = env.step(policy(observation))
            returns[i] += float(reward)
            if terminated or truncated:
                break
        else:
            raise ValueError(
                f"an episode passed {100 * STEP_LIMIT:,} steps: add a TimeLimit wrapper"
            )
    return returns


class Gyms(Batch):
    """Real environments, rows[agent][copy], each with its own stream of episode seeds."""

    KEPT = "seeds", "played"

    def __init__(self, rows: Sequence[Sequence[Env]], rng: Generator) -> None:
        self.envs = [env for row in rows for env in row]
        self.shape, first = (len(rows), len(rows[0])), self.envs[0]
        space: Any = first.action_space  # if continuous, `actions` is its number of dimensions
        self.actions = int(space.n) if isinstance(space, spaces.Discrete) else space.shape[0]
        self.first_action, self.log = getattr(space, "start", 0), [list[Any]() for _ in self.envs]
        self.dtype = np.uint8 if is_image(first.observation_space) else np.float32
        self.seeds = rng.integers(2**31, size=len(self.envs))
        self.observation = self._stack([self._reset(i) for i in range(len(self.envs))])

    @property
    def played(self) -> str:
        """The actions of each current episode. A simulator is restored by playing them again."""
        return json.dumps(self.log)

    @played.setter
    def played(self, text: str) -> None:
        self.seeds -= 1
        seen = [self._reset(i) for i in range(len(self.envs))]
        for i, actions in enumerate(json.loads(text)):
            for action in actions:
                self.log[i].append(action)
                seen[i], _, *ended, _ = self.envs[i].step(action)
                if any(ended):  # only a task that ignores its seed ends early
                    seen[i] = self._reset(i)
                    break
        self.observation = self._stack(seen)

    def _reset(self, i: int) -> Array:
        self.seeds[i] += 1
        self.log[i].clear()
        return self.envs[i].reset(seed=int(self.seeds[i]))[0]

    def _stack(self, observations: Sequence[Array]) -> Array:
        stacked = np.array(observations, self.dtype)
        return stacked.reshape(self.shape + stacked.shape[1:])

    def step(self, action: Array, wanted: Array | None = None) -> Step:
        before = self.observation
        after = list(before.reshape(-1, *before.shape[2:]))
        outcome: list[Any] = [(0, 0, 0)] * len(after)
        actions = (action + self.first_action).reshape(-1, *action.shape[2:]).tolist()
        for i in range(len(after)) if wanted is None else np.flatnonzero(wanted).tolist():
            after[i], *outcome[i], _ = self.envs[i].step(actions[i])
            self.log[i].append(actions[i])
        reward, terminated, truncated = np.array(outcome, float).T.reshape(3, *self.shape)
        step = Step(
            before, action, reward, self._stack(after), terminated > 0, terminated + truncated > 0
        )
        self.observation = step.after
        if step.ended.any():
            self.observation = step.after.copy()
            self.observation[step.ended] = list(
                map(self._reset, np.flatnonzero(step.ended).tolist())
            )
        return step

    def close(self) -> None:
        for env in self.envs:
            env.close()
