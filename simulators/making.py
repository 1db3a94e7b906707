"""Make an environment, and check that it is Gymnasium's."""

import contextlib
import importlib
import inspect
import io
import os
import sys
import types
import warnings
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
from gymnasium import spaces

from ..support import InputError, require

Env = gym.Env[Any, Any]

OLD_API = (
    "follows the old Gym API: make reset(seed=, options=) return (observation, info) and step "
    "return five values, or wrap it in shimmy.GymV21CompatibilityV0(env=...)"
)


def import_miniworld() -> types.ModuleType:
    """Import MiniWorld so that it draws with no display, on one thread."""
    require("miniworld")
    if sys.platform == "linux":
        importlib.import_module("pyglet").options["headless"] = True
        os.environ.setdefault("LP_NUM_THREADS", "0")
    try:
        return importlib.import_module("miniworld")
    except Exception as error:  # pyglet has many errors for a missing library
        raise InputError(
            f"MiniWorld cannot draw ({error}): on Debian or Ubuntu, apt install "
            "libegl1 libegl-mesa0 libgl1 libglu1-mesa libgl1-mesa-dri libfontconfig1"
        ) from error


def _import_provider(env_id: str) -> None:
    """Import the package that registers a well-known id."""
    if env_id.startswith("MiniWorld"):
        import_miniworld()
    elif env_id.startswith(("MiniGrid", "BabyAI")):
        importlib.import_module("minigrid")
    elif env_id.startswith("ALE/"):
        require("atari")
        ale = importlib.import_module("ale_py")
        ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)  # no banner
    elif env_id.startswith(("LunarLander", "CarRacing", "BipedalWalker")):
        require("box2d")
    elif env_id in gym.registry and ".mujoco." in str(gym.registry[env_id].entry_point):
        require("mujoco")


def make(env_id: str, **arguments: object) -> Env:
    """Make a registered environment, or refuse in one line."""
    _import_provider(env_id)
    options: dict[str, Any] = {"disable_env_checker": True, **arguments}
    try:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            return gym.make(env_id, **options)
    except (gym.error.Error, ImportError, AssertionError, KeyError, TypeError) as error:
        raise InputError(f"cannot make {env_id}: {' '.join(str(error).split())}") from error


def layers(env: Env) -> Iterator[Env]:
    """Yield an environment's wrappers from the outside in, and last the task itself."""
    yield env
    if isinstance(env, gym.Wrapper):
        yield from layers(env.env)


def single(made: object) -> Env:
    """Return what the user's make_env made, if it is one Gymnasium environment."""
    name = type(made).__name__
    if hasattr(made, "num_envs") and not isinstance(made, gym.Env):
        raise InputError(
            f"make_env must return one environment, not the vector {name}: return the plain "
            "environment, and vectorise it in train, or give policies as (model, its VecEnv)"
        )
    if isinstance(made, gym.Env):
        return made
    if hasattr(made, "step") and hasattr(made, "reset"):
        raise InputError(f"{name} must subclass gymnasium.Env; if it {OLD_API}")
    raise InputError(f"make_env must return a Gymnasium environment, not {name}")


def check_api(env: Env) -> None:
    """Refuse a task that was written for the old Gym, or that lacks its spaces."""
    task = env.unwrapped
    name = type(task).__name__
    for space in "observation_space", "action_space":
        if not isinstance(getattr(env, space, None), spaces.Space):
            raise InputError(f"{name} must have an {space} from gymnasium.spaces")
    try:
        inspect.signature(task.reset).bind(seed=0, options=None)
    except TypeError:
        raise InputError(f"{name} {OLD_API}") from None
    first: object = task.reset(seed=0)
    if not (isinstance(first, tuple) and len(first) == 2 and isinstance(first[1], dict)):
        raise InputError(f"{name} {OLD_API}")
    step = task.step

    def checked_step(action: object) -> object:
        outcome: tuple[object, ...] = step(action)
        if len(outcome) != 5:
            raise InputError(f"{name} {OLD_API}")
        return outcome

    vars(task)["step"] = checked_step  # wrappers may change the action, so wait for a real one
