"""A task's spaces without the task, so that a saved agent needs none of the user's code to act."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ..support import InputError, Json


def describe(space: spaces.Space[Any]) -> Json:
    """Return a space as JSON holds it. A box keeps only the extremes of an image's bounds."""
    found: Json = {"kind": type(space).__name__}
    if isinstance(space, spaces.Box):
        ends = (
            [space.low, space.high] if space.low.size < 100 else [space.low.min(), space.high.max()]
        )
        low, high = (np.asarray(end).astype(str).tolist() for end in ends)  # JSON has no infinity
        return found | {"low": low, "high": high, "shape": space.shape, "dtype": str(space.dtype)}
    if isinstance(space, spaces.Discrete):
        return found | {"arguments": {"n": int(space.n), "start": int(space.start)}}
    if isinstance(space, spaces.MultiDiscrete):
        return found | {"arguments": {"nvec": space.nvec.tolist(), "start": space.start.tolist()}}
    if isinstance(space, spaces.MultiBinary):
        return found | {"arguments": {"n": space.n}}
    if isinstance(space, spaces.Dict):
        return found | {"keys": list(space), "parts": [describe(part) for part in space.values()]}
    if isinstance(space, spaces.Tuple):
        return found | {"parts": [describe(part) for part in space]}
    return {"kind": "Text", "arguments": {"max_length": 1}}  # which no network reads


def rebuilt(description: Json) -> spaces.Space[Any]:
    """Return the space that was described.

    >>> space = spaces.Dict(a=spaces.Discrete(2, start=5), b=spaces.Box(-np.inf, 1.5, (2,)))
    >>> rebuilt(describe(space)) == space
    True
    """
    kind = description["kind"]
    parts = [rebuilt(part) for part in description.get("parts", [])]
    if kind == "Dict":
        return spaces.Dict(list(zip(description["keys"], parts)))
    if kind == "Tuple":
        return spaces.Tuple(parts)
    if "dtype" in description:
        shape, dtype = description["shape"], description["dtype"]
        ends = (np.array(description[end], float) for end in ("low", "high"))
        low, high = (np.broadcast_to(end, shape).astype(dtype) for end in ends)
        return spaces.Box(low, high, shape, dtype)
    if kind not in ("Discrete", "MultiDiscrete", "MultiBinary", "Text"):
        raise InputError(f"a space of the kind {kind} cannot be rebuilt")
    space: spaces.Space[Any] = getattr(spaces, kind)(**description["arguments"])
    return space


class StandIn(gym.Env[Any, Any]):
    """Shows whatever it is given, and keeps the action that it is handed."""

    def __init__(self, seen: spaces.Space[Any], actions: spaces.Space[Any]) -> None:
        self.observation_space = seen
        self.action_space = actions
        self.observation = seen.sample()
        self.action: object = None

    def reset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[Any, Json]:
        """Show the observation."""
        return self.observation, {}

    def step(self, action: object) -> tuple[Any, float, bool, bool, Json]:
        """Keep the action."""
        self.action = action
        return self.observation, 0.0, False, True, {}
