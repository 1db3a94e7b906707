"""An end to every episode. A task keeps its own limit, and one with none gets 1,000 steps."""

import re

from gymnasium.wrappers import TimeLimit

from ..support import InputError
from .gyms import random_action
from .making import Env, layers

STEP_LIMIT = 1000
LONGEST_TRIAL = 20_000
ATARI_FRAMES = 108_000
LIMIT_NAME = re.compile(
    r"(max|n|num|total)_?(episode_?|ep_?|time_?)?(steps?|len|length|t)|horizon|limit"
    r"|(time|step|episode)_?limit|(episode|ep)_?(len|length|steps)",
    re.IGNORECASE,
)


def registered_limit(env: Env) -> int | None:
    """Return the limit of a task's TimeLimit wrapper, if it has one."""
    wrappers = [layer for layer in layers(env) if isinstance(layer, TimeLimit)]
    return min((wrapper._max_episode_steps for wrapper in wrappers), default=None)


def inner_limit(env: Env) -> int:
    """Return the most steps that a task without TimeLimit seems to allow itself, or 0.

    It shows by an attribute such as `max_steps`, or by random episodes of one fixed length.
    """
    if hasattr(env.unwrapped, "ale"):
        return ATARI_FRAMES
    found = [0]
    for layer in layers(env):
        attributes = {**vars(type(layer)), **vars(layer)}
        for name, value in attributes.items():
            if isinstance(value, int) and LIMIT_NAME.fullmatch(name.lstrip("_")):
                found.append(value)
    if max(found) >= STEP_LIMIT:
        return max(found)
    length = _random_length(env, seed=0)
    if length >= STEP_LIMIT and length == _random_length(env, seed=1):
        return length
    return 0


def _random_length(env: Env, seed: int) -> int:
    env.reset(seed=seed)
    env.action_space.seed(seed)
    for length in range(1, LONGEST_TRIAL + 1):
        _, _, terminated, truncated, _ = env.step(random_action(env))
        if terminated or truncated:
            return length
    return 0


def choose_limit(env: Env, asked: int | None) -> int:
    """Return the step at which gengrad cuts an episode: just past the task's own limit, if any."""
    own = registered_limit(env)
    if asked is None:
        own = own or inner_limit(env)
        return own + 1 if own else STEP_LIMIT
    if own is not None and asked > own:
        raise InputError(
            f"the task keeps its own limit of {own:,} steps, so an episode_limit of {asked:,} "
            "would do nothing"
        )
    return asked


def limited(env: Env, limit: int) -> Env:
    """Return the task, with no episode longer than `limit`."""
    own = registered_limit(env)
    if own is not None and own <= limit:
        return env
    return TimeLimit(env, limit)
