"""Make a registered environment, with one parameter changed."""

import contextlib
import difflib
import importlib
import importlib.util
import inspect
import io
import os
import sys
import warnings
from typing import Any, cast

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers
from gymnasium.envs.classic_control import CartPoleEnv, MountainCarEnv

Env = gym.Env[Any, Any]

EXTRAS = {
    "atari": "ale_py",
    "box2d": "Box2D",
    "control": "dm_control",
    "miniworld": "miniworld",
    "sb3": "stable_baselines3",
}
STEP_LIMIT = 1000  # for an environment that registers none


def require(extra: str) -> None:
    if importlib.util.find_spec(EXTRAS[extra]) is None:
        raise ValueError(
            f"this needs the {extra} extra: pip install '.[{extra}]' in gengrad's checkout"
        )


def _import_miniworld() -> Any:
    """Import MiniWorld so that it draws with no display, on one thread."""
    require("miniworld")
    if sys.platform == "linux":
        importlib.import_module("pyglet").options["headless"] = True
        os.environ.setdefault("LP_NUM_THREADS", "0")
    try:
        return importlib.import_module("miniworld")
    except Exception as error:  # pyglet has many errors for a missing library
        raise ValueError(
            f"MiniWorld cannot draw ({error}): on Debian or Ubuntu, apt install "
            "libegl1 libegl-mesa0 libgl1 libglu1-mesa libgl1-mesa-dri libfontconfig1"
        ) from error


def make(env_id: str, **arguments: Any) -> Env:
    """Make a registered environment whose episodes end, or refuse in one line."""
    if env_id.startswith("MiniWorld"):
        _import_miniworld()
    elif env_id.startswith(("MiniGrid", "BabyAI")):
        importlib.import_module("minigrid")
    elif env_id.startswith("ALE/"):
        require("atari")
        ale = importlib.import_module("ale_py").ALEInterface
        ale.setLoggerMode(sys.modules["ale_py"].LoggerMode.Error)  # no banner
    elif env_id.startswith(("LunarLander", "CarRacing", "BipedalWalker")):
        require("box2d")
    try:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            env = gym.make(env_id, disable_env_checker=True, **arguments)
    except (gym.error.Error, ImportError, AssertionError, KeyError, TypeError) as error:
        raise ValueError(f"cannot make {env_id}: {' '.join(str(error).split())}") from error
    own_limit = any(hasattr(env.unwrapped, name) for name in ("max_steps", "max_episode_steps"))
    if env.spec and env.spec.max_episode_steps is None and not own_limit:
        env = wrappers.TimeLimit(env, STEP_LIMIT)
    return env


def varied(env_id: str, name: str, value: Any) -> Env:
    """Make an environment with one constructor argument or attribute set to `value`."""
    env = make(env_id)
    inner: Any = env.unwrapped  # a wrapper would take the attribute for itself
    arguments = {"max_episode_steps"}
    for cls in type(inner).__mro__:
        given = inspect.signature(cast(Any, cls).__init__).parameters.values()
        arguments |= {p.name for p in given if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
        if all(p.kind != p.VAR_KEYWORD for p in given):
            break
    if name in arguments:
        env.close()
        return make(env_id, **{name: value})
    known = [
        n for n in dir(inner) if n[0] != "_" and not callable(inspect.getattr_static(inner, n))
    ]
    if name not in known:
        names = {n.lower(): n for n in sorted({*known, *arguments} - {"self"})}
        near = [names[n] for n in difflib.get_close_matches(name.lower(), names, 5, 0.5)]
        hint = f"near matches: {', '.join(near)}" if near else f"it has {', '.join(names.values())}"
        raise ValueError(f"{env_id} has no argument or attribute {name!r}; {hint}")
    setattr(inner, name, value)
    # These tasks derive some values once, in their constructors.
    if isinstance(inner, CartPoleEnv) and name not in ("total_mass", "polemass_length"):
        inner.total_mass = inner.masspole + inner.masscart
        inner.polemass_length = inner.masspole * inner.length
        high = np.array(
            [2 * inner.x_threshold, np.inf, 2 * inner.theta_threshold_radians, np.inf], "f"
        )
        inner.observation_space = spaces.Box(-high, high)
    if isinstance(inner, MountainCarEnv):
        inner.low = np.array([inner.min_position, -inner.max_speed], np.float32)
        inner.high = np.array([inner.max_position, inner.max_speed], np.float32)
        inner.observation_space = spaces.Box(inner.low, inner.high)
    return env
