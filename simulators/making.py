"""Make an environment, perhaps with one parameter changed, and check that it is Gymnasium's."""

import contextlib
import difflib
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
import numpy as np
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv, MountainCarEnv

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


def make(env_id: str, **arguments: object) -> Env:
    """Make a registered environment, or refuse in one line."""
    _import_provider(env_id)
    options: dict[str, Any] = {"disable_env_checker": True, **arguments}
    try:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            return gym.make(env_id, **options)
    except (gym.error.Error, ImportError, AssertionError, KeyError, TypeError) as error:
        raise InputError(f"cannot make {env_id}: {' '.join(str(error).split())}") from error


def varied(env_id: str, name: str, value: object) -> Env:
    """Make an environment with one constructor argument or attribute set to `value`."""
    env = make(env_id)
    inner = env.unwrapped  # a wrapper would take the attribute for itself
    arguments = _constructor_arguments(type(inner))
    if name in arguments:
        env.close()
        return make(env_id, **{name: value})
    attributes = {
        key
        for key in dir(inner)
        if not key.startswith("_") and not callable(inspect.getattr_static(inner, key))
    }
    if name not in attributes:
        names = {key.lower(): key for key in sorted(attributes | arguments)}
        near = [names[key] for key in difflib.get_close_matches(name.lower(), names, 5, 0.5)]
        hint = f"near matches: {', '.join(near)}" if near else f"it has {', '.join(names.values())}"
        raise InputError(f"{env_id} has no argument or attribute {name!r}; {hint}")
    try:
        setattr(inner, name, value)
    except AttributeError:
        raise InputError(f"{env_id}'s {name} can be read, but not set") from None
    try:
        _derive_again(inner, name)
    except (TypeError, ValueError) as error:
        raise InputError(f"{env_id} fails with these values of {name}: {error}") from None
    return env


def _constructor_arguments(kind: type) -> set[str]:
    names = {"max_episode_steps"}
    for ancestor in kind.__mro__:
        if "__init__" not in vars(ancestor):
            continue
        taken = inspect.signature(vars(ancestor)["__init__"]).parameters.values()
        names |= {p.name for p in taken if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
        if all(p.kind != p.VAR_KEYWORD for p in taken):
            break
    return names - {"self"}


def _derive_again(env: Env, changed: str) -> None:
    """Recompute the values that these tasks derive once, in their constructors."""
    if isinstance(env, CartPoleEnv) and changed not in ("total_mass", "polemass_length"):
        env.total_mass = env.masspole + env.masscart
        env.polemass_length = env.masspole * env.length
        high = np.array([2 * env.x_threshold, np.inf, 2 * env.theta_threshold_radians, np.inf], "f")
        env.observation_space = spaces.Box(-high, high)
    if isinstance(env, MountainCarEnv):
        env.low = np.array([env.min_position, -env.max_speed], np.float32)
        env.high = np.array([env.max_position, env.max_speed], np.float32)
        env.observation_space = spaces.Box(env.low, env.high)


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
