"""A registered environment's parameters: constructor arguments, and attributes at any depth.

A name is written as in Python, from the unwrapped environment: `length`, `model.body_mass[1]`,
`model.body("torso").mass` or `options["wind"]`.

>>> varied("CartPole-v1", "length", 2.0).unwrapped.polemass_length, stock("Pendulum-v1", "g")
(0.2, 10.0)
"""

import ast
import copy
import difflib
import importlib
import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv, MountainCarEnv

from ..support import InputError, Json
from .making import Env, make

Owner = Any  # whatever holds a parameter
SHAREABLE = dict, list, np.ndarray


def varied(env_id: str, name: str, value: object) -> Env:
    """Make an environment with one parameter set to `value`."""
    return with_parameters(env_id, {name: value})


def with_parameters(env_id: str, values: Mapping[str, object]) -> Env:
    """Make an environment with some parameters set."""
    env = make(env_id)
    taken = _constructor_defaults(env)
    if arguments := {name: value for name, value in values.items() if name in taken}:
        env.close()
        env = make(env_id, **arguments)
    for name, value in values.items():
        if name in taken:
            continue
        _place(env, name).set(value)
        try:
            _derive_again(env.unwrapped, name)
        except (TypeError, ValueError) as error:
            raise InputError(f"{env_id} fails with these values of {name}: {error}") from None
        if not name.isidentifier():
            env = Holding(env, name, value)
    return env


def stock(env_id: str, name: str) -> object:
    """Return the value that a parameter has if it is left alone."""
    with make(env_id) as env:
        defaults = _constructor_defaults(env)
        value = defaults[name] if name in defaults else _place(env, name).get()
    if isinstance(value, np.ndarray | np.generic):
        alike = np.unique(value)
        return alike.item() if len(alike) == 1 else value.tolist()
    return value


class Holding(gym.Wrapper[Any, Any, Any, Any]):
    """Sets a parameter again after each reset, which may have built its owner anew."""

    def __init__(self, env: Env, name: str, value: object) -> None:
        super().__init__(env)
        self.setting = name, value

    def reset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[Any, Json]:
        """Begin an episode."""
        first = self.env.reset(seed=seed, options=options)
        name, value = self.setting
        _place(self.env, name).set(value)
        return first


def _constructor_defaults(env: Env) -> Json:
    """Return the arguments that `make` takes for this environment, with their present values."""
    assert env.spec is not None
    found: Json = {}
    for ancestor in type(env.unwrapped).__mro__:
        if "__init__" not in vars(ancestor):
            continue
        _, *taken = inspect.signature(vars(ancestor)["__init__"]).parameters.values()
        named = [p for p in taken if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        found = {p.name: p.default for p in named} | found
        if all(p.kind != p.VAR_KEYWORD for p in taken):
            break
    registered = {name: x for name, x in env.spec.kwargs.items() if name in found}
    return found | registered | {"max_episode_steps": env.spec.max_episode_steps}


class _Place(NamedTuple):
    """Where a parameter lies: an attribute of its owner, or an item."""

    title: str
    owner: Owner
    key: Any
    is_item: bool

    def get(self) -> object:
        return self.owner[self.key] if self.is_item else getattr(self.owner, self.key)

    def set(self, value: object) -> None:
        old = self.get()
        try:
            if self.is_item:
                self.owner[self.key] = value
            elif isinstance(old, np.ndarray) and (old.base is not None or np.isscalar(value)):
                old[...] = value  # the simulator reads this very array
            else:
                setattr(self.owner, self.key, value)
        except (AttributeError, TypeError):
            raise InputError(f"{self.title} can be read, but not set to {value!r}") from None
        except ValueError as error:
            raise InputError(f"{self.title} cannot be {value!r}: {error}") from None
        now = self.get()
        is_whole = isinstance(now, np.ndarray | np.generic) and now.dtype.kind in "iub"
        if is_whole and np.any(now != value):
            raise InputError(f"{self.title} holds whole numbers, so it cannot be {value!r}")


def _place(env: Env, name: str) -> _Place:
    """Find a parameter. Its owner may be there only once an episode has begun."""
    assert env.spec is not None
    try:
        path = ast.parse(name, mode="eval").body
    except SyntaxError:
        raise InputError(f"{name!r} is no name such as length or model.body_mass[1]") from None
    try:
        return _follow(env, path)
    except InputError:
        env.reset(seed=0)
        return _follow(env, path)


def _follow(env: Env, path: ast.expr) -> _Place:
    assert env.spec is not None
    title = f"{env.spec.id}'s {ast.unparse(path)}"
    if isinstance(path, ast.Name):
        place = _Place(title, env.unwrapped, path.id, is_item=False)
    elif isinstance(path, ast.Attribute):
        place = _Place(title, _value(env, path.value), path.attr, is_item=False)
    elif isinstance(path, ast.Subscript):
        place = _Place(title, _value(env, path.value), _index(path.slice), is_item=True)
    elif isinstance(path, ast.Constant) and isinstance(path.value, str):
        raise InputError(f"the name {ast.unparse(path)} came with its quotes: leave them out")
    else:
        raise InputError(f"{ast.unparse(path)} is no name such as length or model.body_mass[1]")
    try:
        place.get()
    except AttributeError:
        raise _no_such_attribute(env, path, place) from None
    except (LookupError, TypeError) as error:
        raise InputError(f"there is no {title}: {error}") from None
    return place


def _value(env: Env, path: ast.expr) -> Owner:
    if isinstance(path, ast.Call):
        try:
            return _value(env, path.func)(*map(_index, path.args))
        except (LookupError, TypeError) as error:
            raise InputError(f"there is no {ast.unparse(path)}: {error}") from None
    place = _follow(env, path)
    value = place.get()
    is_shared = isinstance(path, ast.Name) and path.id not in vars(place.owner)
    if is_shared and isinstance(inspect.getattr_static(place.owner, place.key, None), SHAREABLE):
        value = copy.deepcopy(value)  # every environment of the class would be changed
        setattr(place.owner, place.key, value)
    return value


def _index(index: ast.expr) -> object:
    if isinstance(index, ast.Tuple):
        return tuple(map(_index, index.elts))
    if isinstance(index, ast.Slice):
        return slice(*(part and _index(part) for part in (index.lower, index.upper, index.step)))
    if isinstance(index, ast.Name):  # a shell has taken the quotes away
        return index.id
    try:
        return ast.literal_eval(index)
    except ValueError:
        raise InputError(f"the index {ast.unparse(index)} must be a number or a name") from None


def _no_such_attribute(env: Env, path: ast.expr, place: _Place) -> InputError:
    assert env.spec is not None
    names = {key: key for key in _attributes(place.owner)}
    if isinstance(path, ast.Name):
        names |= {key: key for key in _constructor_defaults(env)}
        in_mujoco = _attributes(getattr(place.owner, "model", None))
        names = {key: f"model.{key}" for key in in_mujoco} | names
    lower = {key.lower(): names[key] for key in sorted(names)}
    near = [lower[key] for key in difflib.get_close_matches(place.key.lower(), lower, 5, 0.5)]
    hint = f"near matches: {', '.join(near)}"
    if not near:
        hint = f"it has {', '.join(list(lower.values())[:40]) or 'none'}"
    return InputError(f"{env.spec.id} has no argument or attribute {ast.unparse(path)!r}; {hint}")


def _attributes(owner: Owner) -> list[str]:
    public = (key for key in dir(owner) if not key.startswith("_"))
    return [key for key in public if not callable(inspect.getattr_static(owner, key, None))]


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
    model = getattr(env, "model", None)
    if type(model).__name__ == "MjModel":
        mujoco = importlib.import_module("mujoco")
        mujoco.mj_setConst(model, mujoco.MjData(model))
