"""Gradients of the user's own environment and agent."""

import contextlib
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .. import envs
from ..sweep import Array, Data, Job, Outputs, Settings, fingerprint
from .gradient import PIXEL_DQN, PPO, VECTOR_DQN, Gradient, _train_outside


class AnyEnv(Gradient):
    """A gradient study whose environment comes from the user, and is tried out before training."""

    checks = 20

    def learners(self, s: Settings) -> dict[str, Settings]:
        from ..simulators import for_network, is_image

        with for_network(self.make_env(s, 0)) as env:
            pixels = is_image(env.observation_space)
        # Held random actions find distant rewards (MountainCar), but alone they spoil balancing.
        vector = VECTOR_DQN | {"hold": [1, 1, 1, 10]}
        return {"dqn": PIXEL_DQN if pixels else vector, "ppo": PPO}

    def complete(self, s: Settings) -> None:
        from ..simulators import trace

        super().complete(s)
        traces, shapes = set[str](), set()
        for row in range(len(s["values"])):
            with self.make_env(s, row) as env:
                seen, actions = env.observation_space, env.action_space
                shapes.add((seen.shape, getattr(seen, "n", 0), getattr(actions, "n", 0)))
                traces.add(trace(env, 600 if len(traces) < 2 else 1))
        if len(shapes) > 1 and s["agent"] != "own":
            raise ValueError(
                f"{self.named(s)} changes the size of the observations or actions, "
                "so one agent cannot be tested on all"
            )
        if len(traces) == 1 and not s["force"]:
            raise ValueError(
                f"{self.named(s)} changes nothing: the same random play sees the same "
                "observations, rewards and endings at every value (if only skilled play meets it, "
                "add --force)"
            )

    def example(self, s: Settings) -> Array:
        if s["agent"] != "dqn":
            return super().example(s)
        batch = self.batch(s, np.zeros(1, int), 1, np.random.default_rng(0))
        with contextlib.closing(batch):
            return batch.observation

    def named(self, s: Settings) -> str:
        return s.get("vary", "the stimulus")

    def summarise(self, s: Settings, data: Data) -> dict[str, Any]:
        return super().summarise(s, data) | {"stimulus": s.get("vary", "stimulus")}


class Gym(AnyEnv):
    name, cost = "gym", "1 min"
    question = "Does skill in any Gymnasium task carry over as one parameter changes?"
    laptop = Gradient.laptop | {"env": None, "vary": None, "seeds": 3, "force": False}

    def complete(self, s: Settings) -> None:
        if not (s["env"] and s["vary"] and s["values"]):
            raise ValueError("gym needs --env ID, --vary NAME and --values V...")
        try:
            super().complete(s)
        except (TypeError, ArithmeticError) as error:
            raise ValueError(
                f"{s['env']} fails with these values of {s['vary']}: {error}"
            ) from error

    def make_env(self, s: Settings, row: int) -> Any:
        from ..simulators import varied

        return varied(s["env"], s["vary"], s["values"][row])

    def finite(self, s: Settings, row: int) -> list[envs.MDP]:
        from ..simulators import finite

        with self.make_env(s, row) as env:
            return [finite(env)]


class Own(AnyEnv):
    """The user's function from stimulus to environment, and perhaps their own agents."""

    question = "Does your agent's skill carry over as your stimulus changes?"
    laptop = Gradient.laptop | {"seeds": 3, "force": False}

    def __init__(
        self,
        make_env: Callable[[Any], Any],
        train: Callable[..., Any] | None = None,
        policies: Any = None,
        name: str = "own",
        source: str = "",
    ) -> None:
        self.name, self.source = name, source
        self.maker, self.train, self.policies = make_env, train, policies

    def complete(self, s: Settings) -> None:
        self.values = s["values"] or []
        s["values"] = [v if isinstance(v, int | float | str) else repr(v) for v in self.values]
        if self.train is not None and self.policies is not None:
            raise ValueError("give either train or policies, not both")
        if self.train is not None:
            needed = [
                p.name
                for p in inspect.signature(self.train).parameters.values()
                if p.default is p.empty and p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)
            ]
            if odd := set(needed) - {"env", "make_env", "stimulus", "seed", "steps"}:
                raise ValueError(
                    f"train may take env, make_env, stimulus, seed and steps, but not {min(odd)}"
                )
        if self.policies is not None:
            given = self.policies
            given = (
                [given.get(value) for value in self.values] if isinstance(given, dict) else given
            )
            self.policies = [list(p) if isinstance(p, list | tuple) else [p] for p in given]
            counts = {0 if None in row else len(row) for row in self.policies}
            if len(self.policies) != len(self.values) or len(counts) > 1 or 0 in counts:
                raise ValueError(
                    "policies must hold one policy, or one list by seed, for each stimulus"
                )
            s["seeds"] = max(counts, default=1)
        if self.train is not None or self.policies is not None:
            s["agent"] = "own"
        s["code"] = fingerprint([self.source, self.maker, self.train, self.policies, self.values])
        super().complete(s)

    def learners(self, s: Settings) -> dict[str, Settings]:
        return {"own": {"steps": 50_000}} if s["agent"] == "own" else super().learners(s)

    def make_env(self, s: Settings, row: int) -> Any:
        return self.maker(self.values[row])

    def work(self, s: Settings, job: Job) -> Outputs:
        from ..simulators import episodes

        if s["agent"] != "own":
            return super().work(s, job)
        row = job.rows[0]

        def look_up() -> Any:
            return self.policies[row][job.seeds[0] - s["seed"]]

        make_env = partial(self.make_env, s, row)
        model, weights = _train_outside(self.train or look_up, make_env, s, job, self.values[row])

        def act(seen: Any) -> Any:
            if not hasattr(model, "predict"):
                return model(seen)
            action = model.predict(seen, deterministic=True)[0]
            return action.item() if np.ndim(action) == 0 else action

        returns = []
        for test in range(len(self.values)):
            with self.make_env(s, test) as env:
                returns.append(episodes(env, act, job.rng(3).integers(2**31, size=s["episodes"])))
        job.picture = np.mean([returns], -1)
        return (
            {"returns": job.picture, "spread": np.std([returns], -1)}
            | weights
            | self.chance(s, job)
        )
