"""Adapters for real simulators, each of which has a way to leave a stimulus silently unchanged.

    Gyms       any Gymnasium environments, as a batch
    TableEnv   a table, as a Gymnasium environment
    varied     a registered environment with one argument or attribute changed
    finite     a toy-text or MiniGrid environment, as an MDP
    ...Actions the action sets, as Gymnasium wrappers with a `similarity`
    lander     LunarLander on level ground, from a chosen start
    hallway    MiniWorld's Hallway, with a goal of any hue or orientation
    Jumping    the jumping task, registered as Jumping-v0
    atari      an Atari game, with the standard preprocessing
    Scene      a DM Control task, drawn in front of a moving video
    ppo        Stable-Baselines3's PPO, as a training function like a user's own

>>> env = varied("CartPole-v1", "length", 2.0)
>>> env.unwrapped.polemass_length
0.2
"""

import contextlib
import copy
import difflib
import functools
import hashlib
import importlib
import importlib.util
import inspect
import io
import itertools
import json
import math
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, cast

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers
from gymnasium.envs.classic_control import CartPoleEnv, MountainCarEnv
from numpy.random import Generator

from gengrad import envs
from gengrad.envs import Array, Batch, Step, Table, colour

__all__ = [
    "DiscreteActions", "DuplicateActions", "Gyms", "Jumping", "NoOpActions", "RandomActions",
    "Scene", "SemiDuplicateActions", "TableEnv", "atari", "episodes", "finite", "hallway", "lander",
    "ppo", "varied",
]  # fmt: skip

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


class TableEnv(gym.Env[Array, Any]):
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


def finite(env: Env) -> envs.MDP:
    """Return a toy-text task's own table, the jumping task, or MiniGrid's layout at seed 0."""
    env.reset(seed=0)
    inner: Any = env.unwrapped
    if isinstance(inner, Jumping):
        return inner.task.finite()
    if hasattr(inner, "agent_dir") and not hasattr(inner, "obstacles"):
        return _explore_minigrid(inner)
    if not hasattr(inner, "initial_state_distrib") or getattr(inner, "fickle_passenger", False):
        name = env.spec.id if env.spec else "this"
        raise ValueError(f"{name} is not a finite task: use a toy-text or a still MiniGrid one")
    cells = [[inner.P[s][a] for a in range(len(inner.P[s]))] for s in range(len(inner.P))]
    most = max(len(cell) for row in cells for cell in row)
    padded = [[cell + [(0, *cell[0][1:])] * (most - len(cell)) for cell in row] for row in cells]
    chance, successor, reward, terminal = np.array(padded, float).transpose(3, 0, 1, 2).copy()
    limit = (env.spec and env.spec.max_episode_steps) or STEP_LIMIT
    start = inner.initial_state_distrib
    return envs.MDP(chance, successor.astype(int), reward, terminal > 0, start, limit)


def _explore_minigrid(env: Any) -> envs.MDP:
    """Try every action in every state of the real environment that can be reached."""

    def state() -> tuple[Any, ...]:
        held = env.carrying and env.carrying.encode()
        key = (*map(int, env.agent_pos), env.agent_dir, held, env.grid.encode().tobytes())
        worlds.setdefault(key, (env.agent_pos, env.agent_dir, env.carrying, env.grid))
        return key

    def move(key: tuple[Any, ...], action: int) -> tuple[Any, float, bool]:
        env.agent_pos, env.agent_dir, env.carrying, grid = worlds[key]
        env.grid, env.step_count = copy.copy(grid), -1  # at step 0, the reward has no hurry
        env.grid.grid = list(grid.grid)
        if (ahead := grid.get(*env.front_pos)) and ahead.type == "door":
            env.grid.set(*env.front_pos, copy.copy(ahead))  # opening changes it
        reward, terminated = env.step(action)[1:3]
        return state(), reward, terminated

    worlds: dict[Any, Any] = {}
    env.gen_obs = lambda: None
    return envs.explore([state()], env.action_space.n, move)._replace(limit=env.max_steps)


class Jumping(gym.Env[Array, Any]):
    """The jumping task. `colour` is white, or for the coloured variant red or green."""

    def __init__(self, position: int = 30, height: int = 10, colour: str = "white") -> None:
        self.task, self.action_space = envs.Jump(position, height, colour), spaces.Discrete(2)
        self.observation_space = spaces.Box(0, 1, self.task.draw((0, 0)).shape)

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.state = 0, 0, False
        return self.task.draw(self.state), {}

    def step(self, action: int) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        self.state, reward, ended = self.task.move(self.state, action)
        return self.task.draw(self.state), float(reward), ended, False, {}


gym.register("Jumping-v0", "gengrad.simulators:Jumping")


class DiscreteActions(gym.ActionWrapper[Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Offer a few levels of each continuous action, from -1 for its least to 1 for its most."""

    def __init__(self, env: Env, levels: Sequence[float] = (-1, 0, 1)) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, levels=levels)
        super().__init__(env)
        box = env.action_space
        if not isinstance(box, spaces.Box) or not box.is_bounded() or box.low.size > 4:
            raise ValueError(
                f"only a bounded box of up to 4 actions can be made discrete, not {box}"
            )
        grid = np.reshape(list(itertools.product(levels, repeat=box.low.size)), (-1, *box.shape))
        self.choices = (box.low + (grid + 1) / 2 * (box.high - box.low)).astype(box.dtype)
        self.action_space = spaces.Discrete(len(self.choices))

    def action(self, action: int) -> Array:
        return self.choices[action]


class DuplicateActions(gym.ActionWrapper[Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Offer `copies` of each discrete action. `similarity` is the set's K."""

    enlarge = staticmethod(envs.duplicate)

    def __init__(self, env: Env, copies: int = 5) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, copies=copies)
        super().__init__(env)
        if not isinstance(env.action_space, spaces.Discrete) or copies < 1:
            raise ValueError(
                "an action set needs discrete actions (see DiscreteActions) and 1 copy or more"
            )
        self.first = env.action_space.start
        self.actions = self.enlarge(int(env.action_space.n), copies)
        self.action_space = spaces.Discrete(len(self.actions.base))
        self.similarity = self.actions.similarity

    def action(self, action: int) -> int:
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
        gym.utils.RecordConstructorArgs.__init__(self, h=h, copies=copies)
        if env.action_space.shape != (1,):
            raise ValueError(f"semi-duplicates need one continuous action, not {env.action_space}")
        actions, strengths = envs.semi_duplicate(h, copies)
        super().__init__(env, strengths[actions.base].tolist())
        self.similarity = actions.similarity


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


class _Fire(gym.Wrapper[Array, int, Array, int]):
    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        seen, info = self.env.reset(seed=seed)
        names = cast(Any, self.unwrapped).get_action_meanings()
        return (self.env.step(names.index("FIRE"))[0] if "FIRE" in names else seen), info


def atari(game: str, full: bool = False) -> Env:
    """Return a game as Zhou et al. play it: no sticky actions, up to 30 no-ops and a press of FIRE
    at the start, 4 frames to a step, 84 x 84 greys, at most 4,500 steps, and unclipped scores."""
    env = make(
        f"ALE/{game}-v5",
        frameskip=1,
        repeat_action_probability=0,
        full_action_space=full,
        obs_type="ram",
    )
    env.unwrapped.observation_space = spaces.Box(0, 255, (210, 160), np.uint8)
    return wrappers.TimeLimit(_Fire(wrappers.AtariPreprocessing(env, grayscale_newaxis=True)), 4500)


class Lives(Batch):
    """Games as they are trained on: a reward counts by its sign, and a lost life as an ending."""

    KEPT = "batch", "observation"

    def __init__(self, batch: Gyms) -> None:
        self.batch, self.shape, self.actions = batch, batch.shape, batch.actions
        self.observation = batch.observation
        self.games = [cast(Any, env.unwrapped).ale for env in batch.envs]

    def step(self, action: Array, wanted: Array | None = None) -> Step:
        lives = [game.lives() for game in self.games]
        step = self.batch.step(action, wanted)
        lost = np.reshape([game.lives() < had for game, had in zip(self.games, lives)], self.shape)
        self.observation = self.batch.observation
        return step._replace(
            reward=np.sign(step.reward), terminated=step.terminated | lost, ended=step.ended | lost
        )


def emulator_similarity(game: str, states: int = 40) -> Array:
    """Return K for the 18 joystick actions: of the states in which any action matters, the share
    in which holding either action for 12 frames leaves the same screen. Under half counts as 0."""
    rng, same, count = np.random.default_rng(0), np.zeros((18, 18)), 0
    with atari(game, full=True) as env:
        env.reset(seed=0)
        ale = cast(Any, env.unwrapped).ale
        for _ in range(states):
            for action in rng.integers(18, size=10):
                if any(env.step(action)[2:4]):
                    env.reset()
            start, screens = ale.cloneState(), []
            for action in ale.getLegalActionSet():
                for _ in range(12):
                    ale.act(action)
                screens.append(hashlib.sha256(ale.getScreen()).digest())
                ale.restoreState(start)
            if len(set(screens)) > 1:
                same, count = same + (np.array(screens)[:, None] == np.array(screens)), count + 1
    return np.where(same >= count / 2, same / count, 0) if count else np.eye(18)


CONTROL_TASKS = {
    "cartpole-swingup": 8, "reacher-easy": 4, "cheetah-run": 4, "ball_in_cup-catch": 4,
    "finger-spin": 2, "walker-walk": 2,
}  # fmt: skip


def video_folders(root: str) -> tuple[list[Path], list[Path]]:
    """Return the training and test videos under a folder, each a folder of frames.

    Training takes the first 2 by name. In DAVIS's layout those are the first of its training list,
    and the test takes its validation list; otherwise the test takes all the others.
    """
    base = Path(root)
    inside = [*base.glob("JPEGImages/480p"), *sorted(base.glob("JPEGImages/*")), base][0]
    found = [
        p for p in sorted(inside.iterdir()) if p.is_dir() and p.name[0] != "." and _frame_files(p)
    ]
    train, test = found[:2], found[2:]
    if (lists := base / "ImageSets" / "2017").is_dir():
        names = [(lists / f"{part}.txt").read_text().split() for part in ("train", "val")]
        train = [p for p in found if p.name in names[0]][:2]
        test = [p for p in found if p.name in names[1] and p not in train]
    if len(train) < 2 or not test:
        raise ValueError(
            f"{root} must hold 3 or more folders of .jpg or .png frames: "
            "2 to train on, and others to test on"
        )
    return train, test


def _frame_files(folder: Path) -> list[Path]:
    files = [
        p
        for p in folder.iterdir()
        if p.suffix.lower() in (".jpg", ".jpeg", ".png") and p.name[0] != "."
    ]
    return sorted(files, key=lambda p: (len(p.name), p.name))  # 2.png comes before 10.png


@functools.lru_cache(maxsize=40)
def video(source: Path | int) -> Array:
    """Return (frames, 84, 84, 3) bytes, from a folder or, for a number, of drifting colours."""
    if isinstance(source, Path):
        from PIL import Image

        return np.array(
            [Image.open(file).convert("RGB").resize((84, 84)) for file in _frame_files(source)]
        )
    rng, axes = np.random.default_rng(source), np.ogrid[:60, :84, :84]
    waves = []
    for _ in range(6):
        phase = sum(k * x for k, x in zip(rng.normal(0, 0.12, 3), axes)) + rng.uniform(0, 7)
        waves.append(np.sin(phase, dtype="f"))
    mixed = np.tanh(2 * np.stack(waves, -1)) @ rng.normal(0, 22, (6, 3)) + rng.uniform(70, 180, 3)
    return mixed.clip(0, 255).astype(np.uint8)


def backdrop(videos: Sequence[Path | int], repeat: int, rng: Generator) -> Callable[[Any], Array]:
    """Draw a video, a first frame and a direction; return the background at each step. The video
    moves `repeat` frames a step, and turns round at its ends."""
    frames = video(videos[int(rng.integers(len(videos)))])
    period = max(2 * len(frames) - 2, 1)
    start = rng.integers(period)

    def at(step: Any) -> Array:
        time = start + repeat * step
        return frames[np.minimum(time % period, -time % period)]

    return at


def in_front(sprite: Array, background: Array) -> Array:
    """Show the background wherever nothing was drawn, which is where the sprite is pure black."""
    empty = (sprite[..., 0] | sprite[..., 1] | sprite[..., 2]) == 0
    return sprite + background * empty.repeat(3).reshape(sprite.shape)


class Scene(gym.Env[Array, Array]):
    """A DM Control task, seen in front of one of `videos`, or with none as its true state.

    Actions run from -1 to 1. The sky, shadows and reflections are not drawn, which makes software
    rendering about a hundred times faster. Nor is the floor, unless the body runs along it.
    """

    def __init__(self, task: str, videos: Sequence[Path | int] = ()) -> None:
        require("control")
        self.videos, self.repeat = videos, CONTROL_TASKS[task]
        if sys.platform == "linux":
            os.environ.setdefault("MUJOCO_GL", "egl")  # read once, at dm_control's import
            os.environ.setdefault("LP_NUM_THREADS", "0")
        try:
            from dm_control import mujoco, suite

            self.env = suite.load(*task.split("-"))
            model, quality = self.env.physics.model, self.env.physics.model.vis.quality
            model.vis.global_.offwidth = model.vis.global_.offheight = 84
            quality.offsamples = quality.shadowsize = 0
            quality.numslices, quality.numstacks, quality.numquads = 12, 6, 1
            if task not in ("cheetah-run", "walker-walk"):
                model.geom_group[model.geom_type == 0] = 5  # planes go to a group that is not drawn
            self.camera = mujoco.Camera(self.env.physics, 84, 84, 0)
        except (ImportError, AttributeError, RuntimeError) as error:
            raise ValueError(
                f"dm_control cannot draw ({error}): on Debian or Ubuntu, apt install "
                "libegl1 libegl-mesa0 libgl1 libgl1-mesa-dri"
            ) from error
        for flag in "SHADOW", "REFLECTION", "SKYBOX", "HAZE":
            self.camera.scene.flags[getattr(mujoco.mjtRndFlag, f"mjRND_{flag}")] = 0
        self.action_space = spaces.Box(-1, 1, self.env.action_spec().shape)
        size = sum(math.prod(part.shape) for part in self.env.observation_spec().values())
        self.observation_space = (
            spaces.Box(0, 255, (84, 84, 3), np.uint8)
            if videos
            else spaces.Box(-np.inf, np.inf, (size,))
        )

    def sprite(self) -> Array:
        return self.camera.render().copy()

    def see(self, time: Any) -> Array:
        self.state = np.concatenate(list(time.observation.values()), axis=None, dtype=np.float32)
        return in_front(self.sprite(), self.background(self.age)) if self.videos else self.state

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        self.env.task.random.seed(self.np_random.integers(2**32))
        self.age, self.background = 0, backdrop(self.videos or [0], self.repeat, self.np_random)
        return self.see(self.env.reset()), {}

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        times = [self.env.step(action) for _ in range(self.repeat)]
        self.age += 1
        return self.see(times[-1]), sum(time.reward for time in times), False, times[-1].last(), {}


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

    copies = DummyVecEnv([make_env] * 8)
    network = "CnnPolicy" if is_image(copies.observation_space) else "MlpPolicy"
    model, best, kept = PPO(network, copies, seed=seed, **settings), -math.inf, {}
    while model.num_timesteps < steps:
        model.learn(math.ceil(steps / 10), reset_num_timesteps=False)
        if (scored := score(model)) >= best:
            best, kept = scored, copy.deepcopy(model.policy.state_dict())
    model.policy.load_state_dict(kept)
    return model
