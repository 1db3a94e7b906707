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

from ..support import Array, InputError
from ..support.fields import read_truth, refuse_unknown
from .gyms import for_network, image_axis
from .making import Env
from .onlooker import Onlooker
from .outfits import AnyEnv, Outcome, Wrapper, detach, with_ledger
from .policies import Model, Source

Report = Callable[[float | None], None]  # hears of each step, and of each episode's return
PPO_COPIES = 8


class Holder(Protocol):
    """Holds a function that makes an environment, and knows how to send it to another process."""

    value: Any


class Watched(Wrapper):
    """A training environment that reports its steps."""

    def __init__(self, env: Env, report: Report | None, onlooker: Onlooker) -> None:
        env, self.ledger = with_ledger(env)
        super().__init__(env)
        self.report = report
        self.onlooker = onlooker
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
        self.outermost = self.onlooker.notice()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: object) -> Outcome:
        """Step, and report it."""
        outcome = self.env.step(action)
        if self.report is not None:
            self.report(self.ledger.paid if outcome[2] or outcome[3] else None)
        return outcome

    def close(self) -> None:
        """Close the task. In another process, this is the last chance to say what it learned."""
        self.onlooker.send_home()
        super().close()


class Supplier:
    """The `make_env` of a training function. Each environment that it makes has its own seed."""

    def __init__(self, maker: Holder, seed: int, report: Report) -> None:
        self.maker = maker
        self.seed = seed
        self.report: Report | None = report
        self.onlooker = Onlooker()
        self.count = 0
        self.pid = os.getpid()
        self.earlier_children = _process_number(multiprocessing.Process())

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"report": None}

    def __call__(self) -> Env:
        """Make another environment."""
        self.count += 1
        child = 0
        if os.getpid() != self.pid:  # as in SubprocVecEnv, where each has a copy of the count
            child = _process_number(multiprocessing.current_process()) - self.earlier_children
        seed = int(np.random.default_rng([self.seed, abs(child), self.count]).integers(2**31))
        env = Watched(self.maker.value(), self.report, self.onlooker)
        env.reset(seed=seed)
        env.action_space.seed(seed)
        return env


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


def untrained_ppo(make_env: Callable[[], Env], seed: int, arguments: Mapping[str, Any]) -> Model:
    """Return PPO on 8 copies of a task, with the Nature network if it is seen in pixels."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv, VecTransposeImage

    copies: Model = DummyVecEnv([lambda: _for_ppo(make_env())] * PPO_COPIES)
    space = copies.observation_space
    options = dict(arguments)
    network = "MlpPolicy" if image_axis(space) is None else "CnnPolicy"
    if network == "CnnPolicy" and space.dtype == np.uint8:
        copies = VecTransposeImage(copies)
    elif network == "CnnPolicy":
        options["policy_kwargs"] = {"normalize_images": False, **options.get("policy_kwargs", {})}
    return PPO(network, copies, seed=seed, **options)


def saved_ppo(
    make_env: Callable[[], Env], arguments: Mapping[str, Any], weights: Mapping[str, Array]
) -> Model:
    """Return PPO with the weights that a run saved."""
    import torch

    state = {name.removeprefix("weights."): torch.tensor(x[0]) for name, x in weights.items()}
    try:
        model = untrained_ppo(make_env, 0, arguments)
        model.policy.load_state_dict(state)
    except (TypeError, RuntimeError):
        raise InputError(
            "this PPO's network was built from your classes, which only a pickle could have kept"
        ) from None
    return model


def best_of_training(model: Model, steps: int, score: Callable[[Source], float]) -> Source:
    """Train a model, and return whichever of up to 10 checkpoints has the best `score`."""
    best_score = -math.inf
    while model.num_timesteps < steps:
        model.learn(
            min(math.ceil(steps / 10), steps - model.num_timesteps), reset_num_timesteps=False
        )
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
