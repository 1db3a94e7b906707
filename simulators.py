"""Adapters for real simulators, each of which has a way to leave a stimulus silently unchanged.

    Gyms       any Gymnasium environments, as a batch
    TableEnv   a table, as a Gymnasium environment
    varied     a registered environment with one argument or attribute changed
    lander     LunarLander on level ground, from a chosen start
    hallway    MiniWorld's Hallway, with a goal of any hue or orientation
    ppo        Stable-Baselines3's PPO, as a training function like a user's own

>>> env = varied("CartPole-v1", "length", 2.0)
>>> env.unwrapped.polemass_length
0.2
"""

import contextlib
import copy
import difflib
import hashlib
import importlib
import importlib.util
import inspect
import io
import math
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers
from gymnasium.envs.classic_control import CartPoleEnv, MountainCarEnv
from numpy.random import Generator

from gengrad.envs import Array, Batch, Step, Table, centre_pixels, colour

__all__ = ["Gyms", "TableEnv", "hallway", "lander", "make", "ppo", "require", "varied"]

Env = gym.Env[Any, Any]

EXTRAS = {
    "box2d": "Box2D",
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
        os.environ.setdefault("PYGLET_HEADLESS", "true")  # read once, at pyglet's import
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
        given = inspect.signature(cls.__init__).parameters.values()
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


def episodes(env: Env, policy: Callable[[Any], Any], seeds: Sequence[int]) -> Array:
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
    """Real environments, envs[agent][copy], each with its own stream of episode seeds."""

    def __init__(self, envs: Sequence[Sequence[Env]], rng: Generator) -> None:
        self.envs = [env for row in envs for env in row]
        self.shape, first = (len(envs), len(envs[0])), self.envs[0]
        assert isinstance(first.action_space, spaces.Discrete)
        self.actions, self.first_action = int(first.action_space.n), int(first.action_space.start)
        self.dtype = np.uint8 if is_image(first.observation_space) else np.float32
        self.seeds = rng.integers(2**31, size=len(self.envs))
        self.observation = self._stack([self._reset(i) for i in range(len(self.envs))])

    def _reset(self, i: int) -> Array:
        self.seeds[i] += 1
        return self.envs[i].reset(seed=int(self.seeds[i]))[0]

    def _stack(self, observations: Sequence[Array]) -> Array:
        stacked = np.array(observations, self.dtype)
        return stacked.reshape(self.shape + stacked.shape[1:])

    def step(self, action: Array, wanted: Array | None = None) -> Step:
        before = self.observation
        after = list(before.reshape(-1, *before.shape[2:]))
        outcome: list[Any] = [(0, 0, 0)] * len(after)
        actions = (action + self.first_action).ravel().tolist()
        for i in range(len(after)) if wanted is None else np.flatnonzero(wanted).tolist():
            after[i], *outcome[i], _ = self.envs[i].step(actions[i])
        reward, terminated, truncated = np.array(outcome, float).T.reshape(3, *self.shape)
        step = Step(
            before, action, reward, self._stack(after), terminated > 0, terminated + truncated > 0
        )
        self.observation = step.after
        if step.ended.any():
            self.observation = step.after.copy()
            self.observation[step.ended] = [self._reset(i) for i in np.flatnonzero(step.ended)]
        return step

    def inputs(self, observation: Array) -> Array:
        return centre_pixels(observation) if self.dtype == np.uint8 else observation

    def close(self) -> None:
        for env in self.envs:
            env.close()


class TableEnv(gym.Env[Array, int]):
    """One stimulus of a table, with the real task's rewards. shown[frame] is the observation."""

    def __init__(self, table: Table, stimulus: int, shown: Array) -> None:
        self.table, self.shown, self.view = table, shown, table.view[stimulus]
        self.action_space = spaces.Discrete(table.successor.shape[1])
        low, high = (0, 255) if shown.dtype == np.uint8 else (-np.inf, np.inf)
        self.observation_space = spaces.Box(low, high, shown.shape[1:], shown.dtype.type)

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.state, self.age = self.np_random.choice(self.table.starts), 0
        return self.shown[self.view[self.state]].copy(), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        table, at = self.table, (self.state, action)
        self.state, self.age = table.successor[at], self.age + 1
        reward = float(table.reward[at] * (1 - table.hurry * self.age / table.limit))
        seen = self.shown[self.view[self.state]].copy()
        return seen, reward, bool(table.terminal[at]), self.age >= table.limit, {}


class _LanderStart(gym.Wrapper[Array, int, Array, int]):
    def __init__(self, env: Env, offset: float) -> None:
        super().__init__(env)
        self.offset = offset

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        self.env.reset(seed=seed, options=options)
        inner: Any = self.env.unwrapped
        level = inner.sky_polys[5][0][1]  # the pad's height
        for edge in inner.moon.fixtures:
            inner.moon.DestroyFixture(edge)
        inner.moon.CreateEdgeFixture(vertices=[(0, level), (20, level)], density=0, friction=0.1)
        inner.sky_polys = [
            [(x, min(y, level) if y < 7 else y) for x, y in poly] for poly in inner.sky_polys
        ]
        for body in inner.lander, *inner.legs:  # the hull alone would be dragged back by its legs
            body.position = body.position.x + self.offset, body.position.y
        # An idle step refreshes the observation, and the potential from which the first reward is
        # measured. It is taken at offset 0 too, so that every start is one tick old.
        return inner.step(0)[0], {}


def lander(offset: float) -> Env:
    """Return LunarLander on level ground with no wind, starting `offset` right of the pad."""
    return _LanderStart(make("LunarLander-v3"), offset)


def hallway(hue: float = 0, orientation: float | None = None) -> Env:
    """Return MiniWorld's Hallway with a box of this hue, or in grey with a large key so turned."""
    _import_miniworld()
    from miniworld.entity import Box, MeshEnt
    from miniworld.envs import Hallway

    class Goal(Box):
        def randomize(self, params: Any, rng: Any) -> None:  # a reset would look its colour name up
            self.color_vec = np.array(colour(hue)) / 255

    class Stimulus(Hallway):
        def place_entity(self, ent: Any, **where: Any) -> Any:
            if isinstance(ent, Box) and orientation is None:
                ent = Goal("red")
            elif isinstance(ent, Box) and orientation is not None:
                ent, where["dir"] = MeshEnt("key_red", 0.8, static=False), math.radians(orientation)
            return super().place_entity(ent, **where)

        def close(self) -> None:
            self.shadow_window.close()

    with contextlib.redirect_stdout(io.StringIO()):  # it prints notices about multisampling
        env = Stimulus(window_width=1, window_height=1)
    return env if orientation is None else wrappers.GrayscaleObservation(env, keep_dim=True)


class Watched(gym.Wrapper[Any, Any, Any, Any]):
    """Call `seen` after every step: with the episode's return at its end, otherwise with None."""

    def __init__(self, env: Env, seen: Callable[[float | None], None]) -> None:
        super().__init__(env)
        self.seen, self.total = seen, 0.0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.total = 0.0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        outcome = self.env.step(action)
        self.total += float(outcome[1])
        self.seen(self.total if outcome[2] or outcome[3] else None)
        return outcome


def ppo(
    make_env: Callable[[], Env],
    seed: int,
    steps: int,
    score: Callable[[Any], float],
    **settings: Any,
) -> Any:
    """Train PPO on 8 copies of a task, with the Nature network if it is seen in pixels, and
    return whichever of up to 10 checkpoints has the best `score`."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv

    envs = DummyVecEnv([make_env] * 8)
    network = "CnnPolicy" if is_image(envs.observation_space) else "MlpPolicy"
    model, best, kept = PPO(network, envs, seed=seed, **settings), -math.inf, {}
    while model.num_timesteps < steps:
        model.learn(math.ceil(steps / 10), reset_num_timesteps=False)
        if (scored := score(model)) >= best:
            best, kept = scored, copy.deepcopy(model.policy.state_dict())
    model.policy.load_state_dict(kept)
    return model
