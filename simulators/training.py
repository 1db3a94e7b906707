"""The environments that are handed to someone else's training, and PPO as one such training."""

import copy
import inspect
import math
import multiprocessing
import os
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import gymnasium as gym
import numpy as np

from ..support import InputError
from ..support.fields import read_truth, refuse_unknown
from .gyms import for_network, image_axis
from .making import Env
from .outfits import AnyEnv, Outcome, Wrapper, detach, merge, with_ledger
from .policies import Model, Source

Report = Callable[[float | None], None]  # hears of each step, and of each episode's return


class Holder(Protocol):
    """Holds a function that makes an environment, and knows how to send it to another process."""

    value: Any


class Watched(Wrapper):
    """A training environment that reports its steps, and notices what has been wrapped round it."""

    def __init__(self, env: Env, report: Report | None) -> None:
        env, self.ledger = with_ledger(env)
        super().__init__(env)
        self.report = report
        self.steps = 0
        self.outermost: AnyEnv = self

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"report": None, "outermost": self}

    @property
    def all_wrappers(self) -> list[Wrapper]:
        """The wrappers inside and outside this one. A vector in other processes asks for these."""
        return detach(self.outermost)

    def reset(self, *, seed: int | None = None, options: AnyEnv = None) -> tuple[Any, Any]:
        """Begin an episode."""
        self.ledger.paid = 0.0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: object) -> Outcome:
        """Step, and report it."""
        outcome = self.env.step(action)
        self.steps += 1
        if self.steps.bit_count() == 1:  # ever more seldom, so what most of training used counts
            self.outermost = _outermost_caller() or self
        if self.report is not None:
            self.report(self.ledger.paid if outcome[2] or outcome[3] else None)
        return outcome


def _outermost_caller() -> AnyEnv:
    """Return the outermost wrapper or vector in whose `step` this call was made."""
    found = None
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name in ("step", "step_wait"):
            owner = frame.f_locals.get("self")
            is_vector = isinstance(owner, gym.vector.VectorEnv) or hasattr(owner, "step_async")
            if is_vector or isinstance(owner, gym.Wrapper):
                found = owner
        frame = frame.f_back
    return found


class Supplier:
    """The `make_env` of a training function. Each environment that it makes has its own seed."""

    def __init__(self, maker: Holder, seed: int, report: Report) -> None:
        self.maker = maker
        self.seed = seed
        self.report: Report | None = report
        self.made: list[Watched] = []
        self.count = 0
        self.pid = os.getpid()
        self.earlier_children = _process_number(multiprocessing.Process())

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"report": None, "made": []}

    def __call__(self) -> Env:
        """Make another environment."""
        self.count += 1
        child = 0
        if os.getpid() != self.pid:  # as in SubprocVecEnv, where each has a copy of the count
            child = _process_number(multiprocessing.current_process()) - self.earlier_children
        seed = int(np.random.default_rng([self.seed, abs(child), self.count]).integers(2**31))
        env = Watched(self.maker.value(), self.report)
        env.reset(seed=seed)
        env.action_space.seed(seed)
        self.made.append(env)
        return env

    def wrappers(self) -> list[Wrapper]:
        """Return the wrappers of the environment that was stepped the most, as they are now."""
        busiest = sorted(self.made, key=lambda env: -env.steps)
        distinct = {id(env.outermost): env.outermost for env in busiest}
        return merge([detach(env) for env in distinct.values()]) if distinct else []


def _process_number(process: multiprocessing.process.BaseProcess) -> int:
    return int(max(vars(process)["_identity"], default=0))


def check_ppo_arguments(arguments: Mapping[str, object]) -> dict[str, object]:
    """Return the user's arguments for PPO, with each truth value read as one."""
    from stable_baselines3 import PPO

    taken = inspect.signature(PPO).parameters
    ours = "policy", "env", "seed", "device", "_init_setup_model"
    refuse_unknown(arguments, [name for name in taken if name not in ours], "PPO")
    checked = dict(arguments)
    for name, value in arguments.items():
        if isinstance(taken[name].default, bool):
            checked[name] = read_truth(name, value)
        elif isinstance(value, str) and name != "tensorboard_log":
            raise InputError(f"PPO's {name} cannot be the text {value!r}")
    return checked


def ppo(
    make_env: Callable[[], Env],
    seed: int,
    steps: int,
    score: Callable[[Source], float],
    arguments: Mapping[str, Any],
) -> Source:
    """Train PPO on 8 copies of a task, with the Nature network if it is seen in pixels.

    Return whichever of up to 10 checkpoints has the best `score`.
    """
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecTransposeImage

    copies: Model = DummyVecEnv([lambda: _for_ppo(make_env())] * 8)
    space = copies.observation_space
    options = dict(arguments)
    network = "MlpPolicy" if image_axis(space) is None else "CnnPolicy"
    if network == "CnnPolicy" and space.dtype == np.uint8:
        copies = VecTransposeImage(copies)
    elif network == "CnnPolicy":
        options["policy_kwargs"] = {"normalize_images": False, **options.get("policy_kwargs", {})}
    model = PPO(network, copies, seed=seed, **options)
    best_score = -math.inf
    while model.num_timesteps < steps:
        model.learn(math.ceil(steps / 10), reset_num_timesteps=False)
        checkpoint = Source.of(model)
        latest = score(checkpoint)
        if not latest < best_score:
            best_score = latest
            best = checkpoint
            weights = copy.deepcopy(model.policy.state_dict())
    model.policy.load_state_dict(weights)
    return best


def _for_ppo(task: Env) -> Env:
    """The Nature network needs 36 pixels a side, and floats with their channels first."""
    env = for_network(task, least_side=36)
    space = env.observation_space
    if image_axis(space) is None or space.dtype == np.uint8:
        return env
    height, width, channels = space.shape or ()
    turned = gym.spaces.Box(-np.inf, np.inf, (channels, height, width))
    return gym.wrappers.TransformObservation(env, lambda seen: seen.transpose(2, 0, 1), turned)
