"""The one adapter for users' policies.

A policy is a function, a torch module, an object with Stable-Baselines3's `predict`, or the path of
a saved Stable-Baselines3 model. It may be paired with the environment that it was trained in.
"""

import copy
import importlib
import inspect
import pickle
import sys
import zipfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from .. import envs
from ..support import Array, InputError, require
from . import limits
from .gyms import Gyms, action_mask
from .making import Env
from .outfits import Wrapper, detach

Model = Any  # any of the kinds of policy
SUPPLY = "give the pair (model, the VecEnv that it was trained in, or its saved VecNormalize)"
# What a function or a module may call the things that it is offered after the observation.
OFFERS = {
    "state": ("state", "hidden", "hidden_state", "memory", "h", "hx", "lstm_state", "lstm_states"),
    "start": ("episode_start", "episode_starts", "start", "first"),
    "mask": ("action_masks", "action_mask", "mask", "masks"),
    "greedy": ("deterministic",),
}


class Source(NamedTuple):
    """A policy, and the wrappers that it was trained behind if it came with them."""

    model: Model
    wrappers: Sequence[Wrapper] | Path | None = None

    @classmethod
    def of(cls, given: object) -> "Source":
        """Take a policy or a pair as the user gave it, and keep just what a test needs."""
        if isinstance(given, Source):
            return given
        if getattr(given, "__name__", "") == "predict" and hasattr(given, "__self__"):
            return cls.of(given.__self__)
        if isinstance(given, tuple) and is_pair(given):
            model, env = given
            if isinstance(env, str | Path):
                return cls(_slim(model), Path(env))
            return cls(_slim(model), [] if env is None else detach(env))
        if _is_sb3(given, "BaseAlgorithm") and vars(given)["env"] is not None:
            return cls(_slim(given), detach(vars(given)["env"]))
        return cls(_slim(given))

    def loaded(self) -> "Source":
        """Read whatever was given as a path, and refuse a model whose inputs cannot be known."""
        model, wrappers = self
        normaliser_beside = False
        if isinstance(model, str | Path):
            normaliser_beside = any(Path(model).parent.glob("*[vV]ec*[nN]ormalize*.pkl"))
            model = load_sb3(Path(model))
        if isinstance(wrappers, Path):
            wrappers = detach(_load_normaliser(wrappers))
        if wrappers is None and _is_sb3(model, "OnPolicyAlgorithm"):
            if model._last_original_obs is not None:  # which only VecNormalize fills
                raise InputError(f"this model was trained behind VecNormalize: {SUPPLY}")
        elif wrappers is None and normaliser_beside:
            raise InputError(
                f"a saved VecNormalize lies beside {self.model}: {SUPPLY}, or (model, None)"
            )
        if not (callable(model) or hasattr(model, "predict")):
            raise InputError(
                "a policy is a function, a torch module, an object with predict, or a saved "
                f"model's path, and not {type(model).__name__}"
            )
        return Source(model, wrappers)


def is_pair(given: object) -> bool:
    """Say whether something is (policy, environment), rather than the policies of two seeds."""
    if not isinstance(given, tuple) or isinstance(given, Source) or len(given) != 2:
        return False
    second = given[1]
    if isinstance(second, str | Path):
        return Path(second).suffix in (".pkl", ".pickle")
    return second is None or isinstance(second, gym.Env) or hasattr(second, "num_envs")


def by_seed(given: object) -> list[Source]:
    """Return one policy, or a list of them, as a list."""
    if isinstance(given, list | tuple) and not (is_pair(given) or isinstance(given, Source)):
        return [Source.of(each) for each in given]
    return [Source.of(given)]


def _is_sb3(thing: object, kind: str) -> bool:
    ancestors = type(thing).__mro__
    return any(x.__name__ == kind and "stable_baselines3" in x.__module__ for x in ancestors)


def is_sb3_model(model: Model) -> bool:
    """Say whether a policy is one of Stable-Baselines3's algorithms, or the path of one."""
    return isinstance(model, str | Path) or _is_sb3(model, "BaseAlgorithm")


def _slim(model: Model) -> Model:
    """Return a Stable-Baselines3 model without its environments, logs, replay and clocks."""
    if not _is_sb3(model, "BaseAlgorithm"):
        return model
    slim = copy.copy(model)
    heavy = "env", "_vec_normalize_env", "_logger", "replay_buffer", "rollout_buffer"
    for name in (*heavy, "start_time", "ep_info_buffer"):
        vars(slim)[name] = None
    return slim


def load_sb3(path: Path) -> Model:
    """Load a saved model with whichever algorithm of Stable-Baselines3 or sb3-contrib made it."""
    if not path.is_file():
        path = path.with_name(f"{path.name.removesuffix('.zip')}.zip")
    if not path.is_file():
        raise InputError(f"there is no saved model {path}")
    if not zipfile.is_zipfile(path) or not zipfile.Path(path, "data").exists():
        raise InputError(f"{path} is no Stable-Baselines3 model: load it, and give the policy")
    require("sb3")
    from stable_baselines3.common.save_util import load_from_zip_file

    try:
        saved = load_from_zip_file(path, device="cpu")[0] or {}
    except ImportError as error:
        raise InputError(f"{path} needs the module {error.name}: install it") from None
    if "policy_class" not in saved:
        raise InputError(f"{path} cannot be read here: load it, and give the model")

    def likeness(algorithm: Model) -> tuple[int, int]:
        aliases = algorithm.policy_aliases.values()
        depths = [len(x.__mro__) for x in aliases if issubclass(saved["policy_class"], x)]
        arguments = inspect.signature(algorithm).parameters
        return max(depths, default=0), len(saved.keys() & arguments)

    packages = [importlib.import_module("stable_baselines3"), sys.modules.get("sb3_contrib")]
    members = [x for package in packages if package for x in vars(package).values()]
    algorithm = max((x for x in members if hasattr(x, "policy_aliases")), key=likeness)
    replaced: dict[str, object] = {"buffer_size": 1}
    if "optimizer_class" in inspect.signature(saved["policy_class"]).parameters:
        replaced["policy_kwargs"] = {**saved["policy_kwargs"], "optimizer_class": _NoOptimiser}
    return algorithm.load(path, device="cpu", custom_objects=replaced)


class _NoOptimiser:
    """A model that is only tested needs none, and the first real one takes a second to import."""

    def __init__(self, *weights: object, **settings: object) -> None:
        pass

    def load_state_dict(self, state: object, strict: bool = True) -> None:
        pass


def _load_normaliser(path: Path) -> object:
    if not path.is_file():
        raise InputError(f"there is no saved VecNormalize {path}")
    try:
        found = pickle.loads(
            path.read_bytes()
        )  # the user's own file, as VecNormalize.load reads it
    except Exception as error:  # pickle has a different error for each kind of damage
        raise InputError(f"{path} is no saved VecNormalize: {error}") from None
    if not _is_sb3(found, "VecNormalize"):
        raise InputError(f"{path} holds {type(found).__name__}, not a VecNormalize")
    return found


class Agent:
    """A loaded policy, which acts in a raw batch of one agent. By default it is greedy."""

    def __init__(self, model: Model, sample: bool = False) -> None:
        self.model = model
        self.sample = sample
        torch = sys.modules.get("torch")
        self.is_module = bool(torch and isinstance(model, torch.nn.Module))
        self.predicts = hasattr(model, "predict")
        # Stable-Baselines3 keeps no memory of its own, so it can play many episodes at once.
        self.is_batched = _is_sb3(model, "BaseAlgorithm") or _is_sb3(model, "BasePolicy")
        if self.predicts:
            self.arguments = _offers_taken(model.predict)
        else:
            self.arguments = _offers_taken(model.forward if self.is_module else model)
        if self.is_module:
            model.eval()
            if not self.predicts and model.forward.__name__ == "_forward_unimplemented":
                raise InputError(
                    f"{type(model).__name__} has no forward: give a function from an observation "
                    "to an action, or the module that scores the actions"
                )
        if sample and "greedy" not in self.arguments and not self.is_module:
            raise InputError(
                "sample has no hold on a plain function: let it take deterministic=, or draw its "
                "own actions"
            )

    def check_fits(self, env: Env) -> None:
        """Refuse a task whose observations or actions are not those that the model knows."""
        if not self.is_batched:
            return
        wanted = self.model.observation_space.shape
        shown = env.observation_space.shape
        transposed = shown and shown[-1:] + shown[:-1]
        if wanted not in (shown, transposed):
            raise InputError(
                f"the model takes observations of shape {wanted or 'dict'}, and the task, behind "
                f"any wrappers that came with it, gives {shown or 'dict'}: "
                f"wrap the task as in training, or {SUPPLY}"
            )
        ours = env.action_space
        theirs = self.model.action_space
        if (ours.shape, getattr(ours, "n", 0)) != (theirs.shape, getattr(theirs, "n", 0)):
            raise InputError(f"the model's actions are {theirs}, and the task's are {ours}")

    def begin(self, batch: envs.Batch | None) -> envs.Policy:
        """Return the policy for a round of episodes that have just begun."""
        if not self.is_batched and callable(getattr(self.model, "reset", None)):
            self.model.reset()
        return _Round(self, batch if isinstance(batch, Gyms) else None)


def _offers_taken(function: Callable[..., object]) -> dict[str, str]:
    """Return the function's name for each offer that it takes."""
    try:
        _, *parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a built-in, or one with no arguments at all
        return {}
    taken = {}
    for parameter in parameters:
        offer = next((key for key, names in OFFERS.items() if parameter.name in names), None)
        is_open = parameter.default is parameter.empty
        is_variadic = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        if offer == "greedy" or (offer and (is_open or parameter.default in (None, False, True))):
            taken[offer] = parameter.name
        elif parameter.kind == parameter.VAR_KEYWORD and function.__name__ == "predict":
            taken.setdefault("greedy", "deterministic")
        elif is_open and not is_variadic:
            raise InputError(
                "after the observation a policy may take state, episode_start, action_masks and "
                f"deterministic, but not {parameter.name}"
            )
    return taken


def stacked(seen: Array) -> object:
    """Return several environments' observations as Stable-Baselines3 takes them."""
    if isinstance(seen[0], dict):
        return {key: np.array([each[key] for each in seen]) for key in seen[0]}
    return np.array(list(seen))


class _Round:
    """An agent's policy through one episode in each copy, with its recurrent state."""

    def __init__(self, agent: Agent, gyms: Gyms | None) -> None:
        self.agent = agent
        self.gyms = gyms
        self.state: object = None
        self.is_start = True
        self.takes_batches = True  # as a torch module usually does

    def __call__(self, observation: Array) -> Array:
        seen = observation[0]
        if self.agent.is_batched:
            actions = self.predict_all(seen)
        elif self.agent.is_module and not self.agent.predicts:
            actions = [self.ask_module(seen[0])]
        else:
            actions = [self.ask_function(seen[0])]
        self.is_start = False
        if self.gyms is None or (self.agent.is_batched and self.gyms.has_discrete_actions):
            return np.array(actions)[None]
        return np.fromiter(map(self.as_action, actions), object)[None]

    def as_action(self, action: object) -> object:
        assert self.gyms is not None
        if hasattr(action, "detach"):
            action = action.detach().cpu().numpy()
        space = self.gyms.envs[0].action_space
        if not isinstance(space, spaces.Discrete):
            return action
        if isinstance(action, np.ndarray | np.generic) and action.size == 1:
            action = action.item()
        if not (isinstance(action, int | float) and space.start <= action < space.start + space.n):
            raise InputError(f"the policy gave the action {action!r:.40}, which is not in {space}")
        return action

    def masks(self) -> Array | None:
        """Return which actions each copy allows, from its task's method or its latest info."""
        if self.gyms is None or "mask" not in self.agent.arguments:
            return None
        found = []
        for env, info in zip(self.gyms.envs, self.gyms.infos):
            mask = action_mask(env)
            found.append(info.get("action_mask") if mask is None else mask)
        return None if found[0] is None else np.array(found, bool)

    def offered(self, start: object, mask: object) -> dict[str, object]:
        offers = {"state": self.state, "start": start, "mask": mask}
        offers["greedy"] = not self.agent.sample
        return {name: offers[offer] for offer, name in self.agent.arguments.items()}

    def predict_all(self, seen: Array) -> Iterable[object]:
        offered = self.offered(np.full(len(seen), self.is_start), self.masks())
        actions, self.state = self.agent.model.predict(stacked(seen), **offered)
        return actions  # type: ignore[no-any-return]

    def ask_function(self, seen: object) -> object:
        masks = self.masks()
        mask = None if masks is None else masks[0]
        if self.agent.predicts:
            offered = self.offered(np.array([self.is_start]), mask)
            answer = self.agent.model.predict(seen, **offered)
        else:
            answer = self.agent.model(seen, **self.offered(self.is_start, mask))
        has_state = self.agent.predicts or "state" in self.agent.arguments
        if has_state and isinstance(answer, tuple):
            answer, self.state = answer
        return answer

    def ask_module(self, seen: object) -> object:
        import torch

        with torch.no_grad():
            if not self.takes_batches:
                return self.ask_function(seen)
            try:
                return self.ask_module_in_a_batch(seen)
            except (RuntimeError, TypeError, ValueError, IndexError) as error:
                if not self.is_start or isinstance(error, InputError):
                    raise
                self.takes_batches = False
                try:
                    return self.ask_function(seen)
                except (RuntimeError, TypeError):
                    raise error from None  # it takes neither, and the first error says why

    def ask_module_in_a_batch(self, seen: object) -> object:
        """Show a module a batch of one. It gives scores, actions, or a distribution of actions."""
        import torch

        assert self.gyms is not None
        module = self.agent.model
        like = next(module.parameters(), torch.zeros(()))

        def batch(x: object) -> object:
            if isinstance(x, dict):
                return {key: batch(part) for key, part in x.items()}
            array = np.array(x)[None]
            is_index = array.ndim == 1 and array.dtype.kind == "i"
            dtype = None if is_index or array.dtype == bool else like.dtype
            return torch.as_tensor(array, dtype=dtype, device=like.device)

        masks = self.masks()
        mask = None if masks is None else batch(masks[0])
        output = module(batch(seen), **self.offered(batch(self.is_start), mask))
        if isinstance(output, tuple):  # with its recurrent state, or with a critic's value
            self.state = output[-1]
            output = output[0]
        if isinstance(output, torch.distributions.Distribution):
            chosen = output.sample() if self.agent.sample else output.mode
            return self.fit_to_space(chosen.cpu().numpy(), is_index=True)
        if not isinstance(output, torch.Tensor) or output.ndim == 0 or len(output) != 1:
            raise TypeError("this module does not take a batch")
        return self.choose(output.cpu().numpy())

    def choose(self, output: Array) -> object:
        """Return the action that a module's output stands for."""
        assert self.gyms is not None
        env = self.gyms.envs[0]
        space = env.action_space
        if not isinstance(space, spaces.Discrete) or output.dtype.kind != "f":
            if self.agent.sample and "greedy" not in self.agent.arguments:
                raise InputError("to be sampled, a module must give logits or a distribution")
            return self.fit_to_space(output, is_index=False)
        if output.size != space.n:
            raise InputError(
                f"the module must give a score for each of {space.n} actions, not {output.size}: "
                "wrap it in a function that returns the action"
            )
        scores = output.ravel()
        if self.agent.sample:
            are_chances = scores.min() >= 0 and abs(scores.sum() - 1) < 1e-5
            logits = np.log(scores + 1e-30) if are_chances else scores
            scores = logits + np.random.gumbel(size=len(logits))  # noqa: NPY002
        mask = action_mask(env)
        if mask is not None:
            scores = np.where(mask, scores, -np.inf)
        return self.fit_to_space(np.array(scores.argmax()), is_index=True)

    def fit_to_space(self, action: Array, is_index: bool) -> object:
        assert self.gyms is not None
        space = self.gyms.envs[0].action_space
        if isinstance(space, spaces.Discrete):
            return int(action.item()) + (int(space.start) if is_index else 0)
        action = action.reshape(space.shape or ())
        if isinstance(space, spaces.Box):
            return action.clip(space.low, space.high)
        return action


def episodes(env: Env, policy: object, seeds: Iterable[int]) -> Array:
    """Return the return of one episode from each seed, for any kind of policy."""
    agent = Agent(Source.of(policy).loaded().model)
    env = limits.limited(env, 100 * limits.STEP_LIMIT)
    batches = (Gyms([[env]], [int(seed)], raw=True) for seed in seeds)
    return np.array([envs.play(agent.begin(batch), batch).returns.item() for batch in batches])
