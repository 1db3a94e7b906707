"""The wrappers and statistics behind which an agent was trained, so that it is tested behind them.

Training may normalise the task's observations by running statistics, and may add wrappers of its
own: Gymnasium's, or Stable-Baselines3's for vectors. An Outfit holds all of that, frozen and apart
from any task, and dresses the environment of any stimulus in it.
"""

import copy
import functools
import pickle
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

from ..support import Array, InputError
from .gyms import random_action
from .making import Env, layers

Wrapper = gym.Wrapper[Any, Any, Any, Any]
Outcome = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]
# An environment or a vector of them, from Gymnasium or from Stable-Baselines3.
AnyEnv = Any

# These wrappers keep records, or shape rewards and endings, and so are no part of a test.
BOOKKEEPING = {
    "Autoreset", "ClipReward", "DictInfoToList", "EpisodicLifeEnv", "HumanRendering", "Ledger",
    "Monitor", "NormalizeReward", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics",
    "RecordVideo", "RenderCollection", "TimeLimit", "TransformReward", "VecCheckNan", "VecMonitor",
    "VecVideoRecorder", "Watched", "AtariWrapper", "Mixture",
}  # fmt: skip
TRIAL_STEPS = 30
FITTED = 10  # observations, below which a normaliser has not been trained


class Statistics(NamedTuple):
    """A normaliser's running mean and variance, frozen. It stands in for their owner."""

    mean: Array
    var: Array
    seen: float

    def update(self, observations: Array) -> None:
        """Learn nothing more."""


def pooled(parts: Sequence[Statistics]) -> Statistics:
    """Return the statistics of all the parts' observations together.

    >>> one = Statistics(np.zeros(1), np.ones(1), 1)
    >>> other = Statistics(np.full(1, 4), np.ones(1), 3)
    >>> pooled([one, other])
    Statistics(mean=array([3.]), var=array([4.]), seen=4)
    """
    counts = [part.seen for part in parts]
    mean = np.average([part.mean for part in parts], axis=0, weights=counts)
    spreads = [part.var + (part.mean - mean) ** 2 for part in parts]
    return Statistics(mean, np.average(spreads, axis=0, weights=counts), sum(counts))


def _is_normaliser(layer: object) -> bool:
    return hasattr(vars(layer).get("obs_rms"), "mean")


def _statistics(layer: AnyEnv) -> Statistics:
    running = layer.obs_rms
    if isinstance(running, Statistics):
        return running
    seen = running.count
    if not getattr(layer, "update_running_mean", True):  # the user has set and frozen them
        seen = max(seen, FITTED)
    return Statistics(np.array(running.mean), np.array(running.var), seen)


class Ledger(Wrapper):
    """Adds up the rewards that pass through it."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.paid = 0.0

    def step(self, action: object) -> Outcome:
        """Step, and note the reward."""
        outcome = self.env.step(action)
        self.paid += np.asarray(outcome[1], float).item()
        return outcome


def with_ledger(env: Env) -> tuple[Env, Ledger]:
    """Put a ledger where the task's own rewards pass: beneath any wrapper that normalises them."""
    normalisers = [layer for layer in layers(env) if "return_rms" in vars(layer)]
    if not normalisers or not isinstance(normalisers[-1], gym.Wrapper):
        ledger = Ledger(env)
        return ledger, ledger
    ledger = Ledger(normalisers[-1].env)
    normalisers[-1].env = ledger
    return env, ledger


class _OwnRewards(Wrapper):
    def __init__(self, env: Env, ledger: Ledger) -> None:
        super().__init__(env)
        self.ledger = ledger

    def step(self, action: object) -> Outcome:
        self.ledger.paid = 0.0
        seen, _, terminated, truncated, info = self.env.step(action)
        return seen, self.ledger.paid, terminated, truncated, info


class _Seeing(gym.ObservationWrapper[Any, Any, Any]):
    """What a wrapper of a vector does to the observations, done to one environment's."""

    def __init__(self, name: str, change: Callable[[Any], Any], space: spaces.Space[Any]) -> None:
        super().__init__(gym.Env())
        self.name = name
        self.change = change
        self.observation_space = space

    def observation(self, observation: object) -> object:
        return self.change(observation)


class _Stacking(Wrapper):
    """VecFrameStack for one environment, by Stable-Baselines3's own code."""

    name = "VecFrameStack"

    def __init__(self, layer: AnyEnv) -> None:
        super().__init__(gym.Env())
        old = layer.stacked_obs
        order: object
        if isinstance(old.observation_space, spaces.Dict):
            parts = old.sub_stacked_observations.items()
            order = {key: "first" if part.channels_first else "last" for key, part in parts}
        else:
            order = "first" if old.channels_first else "last"
        self.stack = type(old)(1, old.n_stack, old.observation_space, order)
        self.observation_space = layer.observation_space

    def reset(self, *, seed: int | None = None, options: AnyEnv = None) -> tuple[Any, Any]:
        seen, info = self.env.reset(seed=seed, options=options)
        stacked = self.stack.reset(_each(seen, _as_batch))
        return _each(stacked, _first), info

    def step(self, action: object) -> Outcome:
        seen, reward, terminated, truncated, info = self.env.step(action)
        stacked, _ = self.stack.update(_each(seen, _as_batch), np.zeros(1, bool), [{}])
        return _each(stacked, _first), reward, terminated, truncated, info


def _each(seen: Array | dict[str, Array], change: Callable[[Array], Array]) -> object:
    if isinstance(seen, dict):
        return {key: change(part) for key, part in seen.items()}
    return change(seen)


def _as_batch(seen: Array) -> Array:
    return np.asarray(seen)[None]


def _first(batch: Array) -> Array:
    return np.array(batch[0])


def _channels_first(keys: Sequence[str], seen: Array | dict[str, Array]) -> object:
    if isinstance(seen, dict):
        return seen | {key: np.transpose(seen[key], (2, 0, 1)) for key in keys}
    return np.transpose(seen, (2, 0, 1))


def standardised(statistics: Statistics, epsilon: float, bound: float, seen: Array) -> Array:
    """Return an observation as a frozen normaliser shows it."""
    standard: Array = (seen - statistics.mean) / np.sqrt(statistics.var + epsilon)
    return standard.clip(-bound, bound).astype(np.float32)


def _frozen_normaliser(layer: AnyEnv) -> Callable[[Any], object]:
    """Return what a VecNormalize does to an observation, or to some keys of one that is a dict."""

    def scaling(running: AnyEnv) -> Callable[[Array], Array]:
        statistics = Statistics(running.mean.copy(), running.var.copy(), running.count)
        return functools.partial(standardised, statistics, layer.epsilon, layer.clip_obs)

    if not isinstance(layer.obs_rms, dict):
        return scaling(layer.obs_rms)
    by_key = {key: scaling(running) for key, running in layer.obs_rms.items()}
    return lambda seen: seen | {key: scale(seen[key]) for key, scale in by_key.items()}


def _for_one(layer: AnyEnv) -> list[Wrapper]:
    """Return the wrappers, if any, that do to one environment what this does to a vector."""
    name = type(layer).__name__
    kinds = {ancestor.__name__ for ancestor in type(layer).__mro__}
    is_gymnasiums = isinstance(layer, gym.vector.VectorEnv)
    space = layer.single_observation_space if is_gymnasiums else layer.observation_space
    if "VecNormalize" in kinds:
        return [_Seeing(name, _frozen_normaliser(layer), space)] if layer.norm_obs else []
    if "VecFrameStack" in kinds:
        return [_Stacking(layer)]
    if "VecTransposeImage" in kinds:
        turn = functools.partial(_channels_first, getattr(layer, "image_space_keys", ()))
        return [] if layer.skip else [_Seeing("", turn, space)]
    if "VecExtractDictObs" in kinds:
        key = layer.key
        return [_Seeing(name, lambda seen: seen[key], space)]
    if "NormalizeObservation" in kinds:
        scale = functools.partial(standardised, _statistics(layer), layer.epsilon, np.inf)
        return [_Seeing(name, scale, space)]
    if kinds & (BOOKKEEPING | {"VectorRewardWrapper"}):
        return []
    raise InputError(
        f"an agent cannot be tested behind the vector wrapper {name}: do the same by a Gymnasium "
        "wrapper round each environment"
    )


def detach(env: AnyEnv, elsewhere: Sequence[Wrapper] = ()) -> list[Wrapper]:
    """Return frozen copies of an environment's or a vector's wrappers, from the inside out.

    `elsewhere` stands for those in other processes, if they no longer answer.
    """
    if isinstance(env, gym.Env):
        wrappers = [layer for layer in layers(env) if isinstance(layer, gym.Wrapper)]
        return [_detached(layer) for layer in reversed(wrappers)]
    inside = vars(env)
    if "venv" in inside or "env" in inside:
        beneath = inside.get("venv", inside.get("env"))  # a saved VecNormalize has nothing there
        return ([] if beneath is None else detach(beneath, elsewhere)) + _for_one(env)
    if "envs" in inside:
        return merge([detach(each) for each in env.envs])
    is_askable = hasattr(env, "has_attr") and not inside.get("closed")  # Stable-Baselines3's are
    if is_askable and env.has_attr("all_wrappers"):
        return merge(env.get_attr("all_wrappers"))
    return list(elsewhere)


def _detached(layer: Wrapper) -> Wrapper:
    if _name(layer) in BOOKKEEPING:  # only its name matters, and it may hold an open file
        return _Seeing(_name(layer), _first, spaces.Discrete(1))
    loose = copy.copy(layer)
    loose.env = gym.Env()
    vars(loose).update(copy.deepcopy(_numeric_state(layer)))
    if _is_normaliser(layer):
        vars(loose)["obs_rms"] = _statistics(layer)
    return loose


def _numeric_state(owner: object, depth: int = 2) -> dict[str, object]:
    """Return the attributes that are numbers or arrays, or plain objects that hold only those."""
    found: dict[str, object] = {}
    for name, value in vars(owner).items():
        if isinstance(value, int | float | np.ndarray | np.generic):
            found[name] = value
        elif depth and hasattr(value, "__dict__") and not isinstance(value, gym.Env | spaces.Space):
            inside = vars(value)
            if (
                inside
                and not callable(value)
                and len(_numeric_state(value, depth - 1)) == len(inside)
            ):
                found[name] = value
    return found


def _may_learn(wrapper: Wrapper) -> bool:
    is_users = not type(wrapper).__module__.startswith(("gymnasium.", "gengrad."))
    return is_users and isinstance(wrapper, gym.ObservationWrapper) and not _is_normaliser(wrapper)


def _learned_state(trained: Wrapper, fresh: Wrapper) -> dict[str, object]:
    """Return what training has changed in a normaliser of the user's own making."""
    if not _may_learn(trained):
        return {}
    before = _numeric_state(fresh)
    state = _numeric_state(trained)
    changed = {
        key: x for key, x in state.items() if pickle.dumps(x) != pickle.dumps(before.get(key))
    }
    are_counters = all(isinstance(x, int) for x in changed.values())
    return {} if are_counters else changed


def merge(copies: Sequence[Sequence[Wrapper]]) -> list[Wrapper]:
    """Return the first copy's wrappers, with the statistics of all the copies that are like it."""
    first = list(copies[0])
    alike = [each for each in copies if list(map(_name, each)) == list(map(_name, first))]
    for wrapper, *others in zip(first, *alike):
        if _is_normaliser(wrapper):
            vars(wrapper)["obs_rms"] = pooled([_statistics(other) for other in others])
    return first


def _name(wrapper: Wrapper) -> str:
    return wrapper.name if isinstance(wrapper, _Seeing | _Stacking) else type(wrapper).__name__


class _Spy(Wrapper):
    """Keeps the latest observation and the actions that have passed through it."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.seen: object = None
        self.actions: list[object] = []

    def reset(self, *, seed: int | None = None, options: AnyEnv = None) -> tuple[Any, Any]:
        seen, info = self.env.reset(seed=seed, options=options)
        self.seen = copy.deepcopy(seen)
        return seen, info

    def step(self, action: object) -> Outcome:
        self.actions.append(action)
        outcome = self.env.step(action)
        self.seen = copy.deepcopy(outcome[0])
        return outcome


def _serves_the_agent(wrapper: Wrapper, beneath: Env) -> bool:
    """Say whether a wrapper changes what the agent sees or does, rather than the task.

    If its type does not say, it is tried out on the environment that was `beneath` it.
    """
    if isinstance(wrapper, gym.ObservationWrapper | gym.ActionWrapper | _Stacking):
        return True
    if wrapper._observation_space is not None or wrapper._action_space is not None:
        return True
    is_stock = type(wrapper).__module__.startswith(("gymnasium.", "stable_baselines3.", "sb3_"))
    if is_stock or hasattr(wrapper, "action_masks"):
        return True
    spy = _Spy(beneath)
    tried = _put_on([wrapper], spy)
    tried.action_space.seed(0)
    ended = True
    for t in range(TRIAL_STEPS):
        if ended and not data_equivalence(tried.reset(seed=t)[0], spy.seen, exact=True):
            return True
        spy.actions.clear()
        action = random_action(tried)
        seen, _, terminated, truncated, _ = tried.step(action)
        is_same_action = np.array_equal(np.array(spy.actions), np.array([action]))
        if not (is_same_action and data_equivalence(seen, spy.seen, exact=True)):
            return True
        ended = terminated or truncated
    return False


def _put_on(wrappers: Sequence[Wrapper], env: Env) -> Env:
    for wrapper in copy.deepcopy(list(wrappers)):
        wrapper.env = env
        env = wrapper
    return env


class _Rewound(Wrapper):
    """Begins each episode with the wrappers beneath it in the state that training left them in."""

    def __init__(self, env: Env, states: Sequence[tuple[Env, dict[str, object]]]) -> None:
        super().__init__(env)
        self.states = states

    def reset(self, *, seed: int | None = None, options: AnyEnv = None) -> tuple[Any, Any]:
        for layer, state in self.states:
            vars(layer).update(copy.deepcopy(state))
        return self.env.reset(seed=seed, options=options)


class Outfit(NamedTuple):
    """What an agent was trained behind."""

    statistics: Sequence[Statistics] = ()  # of the task's own normalisers, from the inside out
    added: Sequence[Wrapper] = ()  # the wrappers that training put on top
    left_out: Sequence[str] = ()  # the names of others, which changed the task
    learned: Mapping[
        str, dict[str, object]
    ] = {}  # the state of the user's own normalisers, by name

    @classmethod
    def of(cls, trained: Sequence[Wrapper], task: Env) -> "Outfit":
        """Sort out the wrappers that an agent was `trained` behind, given its plain task."""
        native = detach(task)
        unmatched = list(range(len(native)))
        added: list[Wrapper] = []
        left_out = []
        learned = {}
        for wrapper in trained:
            twin = next((i for i in unmatched if _name(native[i]) == _name(wrapper)), None)
            if twin is not None:
                if state := _learned_state(wrapper, native[twin]):
                    learned[_name(wrapper)] = state
                native[twin] = wrapper
                unmatched.remove(twin)
            elif _name(wrapper) in BOOKKEEPING or isinstance(wrapper, gym.RewardWrapper):
                continue
            elif _serves_the_agent(wrapper, _put_on(added, task)):
                added.append(wrapper)
                if _may_learn(wrapper):
                    learned[_name(wrapper)] = _numeric_state(wrapper)
            else:
                left_out.append(_name(wrapper))
        statistics = [_statistics(wrapper) for wrapper in native if _is_normaliser(wrapper)]
        return cls(statistics, added, left_out, {k: x for k, x in learned.items() if x})

    def check_fitted(self) -> None:
        """Refuse a normaliser whose statistics in training are not known."""
        added = [_statistics(wrapper) for wrapper in self.added if _is_normaliser(wrapper)]
        if any(part.seen < FITTED for part in [*self.statistics, *added]):
            raise InputError(
                "the task normalises its observations, and the statistics that the policy was "
                "trained with are unknown: give (policy, the environment that it was trained in), "
                "or in make_env set the wrapper's obs_rms, and update_running_mean = False"
            )

    def names(self) -> list[str]:
        """Name the added wrappers, apart from those that Stable-Baselines3 adds by itself."""
        return [name for name in map(_name, self.added) if name]

    def names_as_outputs(self, cells: int) -> dict[str, Array]:
        """Return for each of a job's cells what its tests were behind, and what they lacked."""
        names = {"behind": self.names(), "left_out": self.left_out}
        return {key: np.full(cells, ", ".join(listed)) for key, listed in names.items()}

    def dress(self, task: Env) -> Env:
        """Return a task as the agent knows it, but with the task's own rewards."""
        normalisers = [layer for layer in layers(task) if _is_normaliser(layer)]
        for layer, statistics in zip(reversed(normalisers), self.statistics):
            vars(layer)["obs_rms"] = statistics
        normalises_rewards = any("return_rms" in vars(layer) for layer in layers(task))
        if not (self.added or self.learned or normalises_rewards):
            return task
        env, ledger = with_ledger(task)
        env = _put_on(self.added, env)
        named = ((layer, self.learned.get(type(layer).__name__)) for layer in layers(env))
        states = [(layer, state) for layer, state in named if state]
        return _OwnRewards(_Rewound(env, states), ledger)
