"""What every gradient study does."""

import contextlib
import copy
import inspect
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from .. import envs
from ..sweep import Array, Cell, Data, Job, Outputs, Settings, Study, split
from .training import _agent, _choose_learner, _label, _replay_bytes, _training

VECTOR_DQN: Settings = {
    "steps": 25_000, "copies": 8, "hidden": [128, 128], "batch": 64, "double": True,
    "lookahead": 5, "rate": 1e-3, "final_rate": 1e-4, "target_every": 50, "explore_share": 0.15,
    "warmup": 200, "replay": 100_000, "standardise": True, "reward_scale": 0.1,
}  # fmt: skip
PIXEL_DQN: Settings = {
    "steps": 6000, "copies": 8, "conv": [[16, 8, 4], [16, 4, 2]], "hidden": [128], "batch": 32,
    "double": True, "lookahead": 16, "hold": 2, "gamma": 0.98, "rate": 1e-3, "final_rate": 1e-4,
    "target_every": 50, "explore_share": 0.2, "warmup": 100, "replay": 30_000,
}  # fmt: skip
PPO: Settings = {"steps": 100_000, "n_steps": 128}


class Gradient(Study):
    """Train on each value of a stimulus, test on all, and fit the law.

    A subclass needs only `make_env`; it may replace `batch` and `score` with something faster.
    """

    kind = "gradient"
    stimulus = "stimulus"
    limits = -math.inf, math.inf  # of a numeric stimulus, where only numbers make sense
    extra: str | None = None
    checks = 10  # tests on the training stimulus, of which the best checkpoint is kept
    population = 12
    laptop: Settings = {
        "values": None, "seeds": 5, "steps": None, "agent": "dqn", "episodes": 20, "floor": None,
        "period": None, "learner": {}, "device": "cpu",
    }  # fmt: skip
    paper: Settings = {"agent": "ppo", "seeds": 5, "episodes": 100}

    def make_env(self, s: Settings, row: int) -> Any:
        """Return the Gymnasium environment for the stimulus s["values"][row]."""
        raise NotImplementedError

    def learners(self, s: Settings) -> dict[str, Settings]:
        return {"dqn": VECTOR_DQN, "ppo": PPO}

    def complete(self, s: Settings) -> None:
        low, high = self.limits
        if len(s["values"] or []) < 2:
            raise ValueError("a gradient needs at least 2 stimuli: list them with --values")
        for value in s["values"] if low > -math.inf else []:
            if not isinstance(value, int | float) or not low <= value <= high:
                raise ValueError(
                    f"{self.stimulus} must be a number from {low} to {high}, not {value!r}"
                )
        for extra in [self.extra] * bool(self.extra) + ["sb3"] * (s["agent"] == "ppo"):
            from ..simulators import require

            require(str(extra))
        learners = self.learners(s)
        if s["agent"] not in learners:
            raise ValueError(f"{self.name} takes --agent {' or '.join(learners)}, not {s['agent']}")
        _choose_learner(s, learners[s["agent"]])

    def rows(self, s: Settings) -> list[str]:
        return [_label(value) for value in s["values"]]

    def jobs(self, s: Settings) -> list[list[Cell]]:
        alone = s["agent"] not in ("dqn", "tabular") or s["learner"].get("conv")
        return split(range(len(s["values"])), s["seeds"], 1 if alone else self.population)

    def needs(self, s: Settings) -> tuple[float, float]:
        return max(map(len, self.jobs(s))) * _replay_bytes(s, self.example(s)), 0

    def example(self, s: Settings) -> Array:
        """Return something as large as one observation in the replay."""
        return np.zeros(4)

    def finite(self, s: Settings, row: int) -> list[envs.MDP]:
        """Return the task as MDPs that together hold every start, or none if it is not finite."""
        return []

    def batch(self, s: Settings, rows: Array, copies: int, rng: Generator) -> Any:
        from ..simulators import Gyms, for_network

        return Gyms([[for_network(self.make_env(s, r)) for _ in range(copies)] for r in rows], rng)

    def score(
        self, s: Settings, act: envs.Policy, rows: Array, episodes: int, rng: Generator
    ) -> Outputs:
        """Test each agent on the stimuli rows[agent]; each output is [agent, stimulus, ...]."""
        found = []
        copies = max(c for c in range(1, 11) if episodes % c == 0)
        for column in rows.T:
            with contextlib.closing(self.batch(s, column, copies, rng)) as batch:
                found.append(np.dstack([envs.play(act, batch) for _ in range(episodes // copies)]))
        returns, last = np.transpose(found, (1, 2, 0, 3))
        return {"returns": returns.mean(-1), "spread": returns.std(-1)} | self.outcomes(last)

    def outcomes(self, last_rewards: Array) -> Outputs:
        return {}

    def work(self, s: Settings, job: Job) -> Outputs:
        act, weights = self.learn_ppo(s, job) if s["agent"] == "ppo" else self.learn(s, job)
        every = np.tile(np.arange(len(s["values"])), (len(job.rows), 1))
        outputs = self.score(s, act, every, s.get("episodes", 0), job.rng(3))  # fresh episodes
        job.picture = outputs["returns"]
        return outputs | weights | self.chance(s, job)

    def learn(self, s: Settings, job: Job) -> tuple[envs.Policy, Outputs]:
        """Train, and go back to each agent's best checkpoint on its own stimulus."""
        batch = self.batch(s, job.rows, s["learner"].get("copies", 1), job.rng(0))
        agent, rng = _agent(s, batch, job), job.rng(2)
        best, kept = np.full(len(job.rows), -np.inf), copy.deepcopy(agent.weights)
        for step in _training(agent, batch, job, self.checks, rng, best, kept, share=0.85):
            own = self.score(s, agent.act, job.rows[:, None], 10, rng)["returns"][:, 0]
            job.record(step, own)
            better = own >= best
            # An untrained network predates the scaling of the inputs, so it is never kept.
            best[better], kept[better] = own[better] if step else -np.inf, agent.weights[better]
        agent.weights[:] = kept
        return agent.act, agent.saved()

    def learn_ppo(self, s: Settings, job: Job) -> tuple[envs.Policy, Outputs]:
        from ..simulators import for_network, ppo

        def acting(model: Any) -> envs.Policy:
            return lambda seen: model.predict(self.shown(s, seen[0]), deterministic=True)[0][None]

        def score(model: Any) -> float:
            return self.score(s, acting(model), job.rows[:, None], 10, job.rng(2))["returns"].item()

        train = partial(ppo, score=score, device=s["device"], **s["learner"])
        model, weights = _train_outside(
            train, lambda: for_network(self.make_env(s, job.rows[0])), s, job
        )
        return acting(model), weights

    def shown(self, s: Settings, observation: Array) -> Array:
        """Turn a batch's observations into those of `make_env`."""
        return observation

    def chance(self, s: Settings, job: Job) -> Outputs:
        """Return a random policy's returns on each agent's stimulus, the mark that it must beat."""
        from ..simulators import episodes

        returns = []
        for row, rng in zip(job.rows, job.rngs()):
            with self.make_env(s, row) as env:
                env.action_space.seed(int(rng.integers(2**31)))
                seeds = rng.integers(2**31, size=min(s["episodes"], 20))
                returns.append(episodes(env, lambda _: env.action_space.sample(), seeds))
        return {"chance": np.array(returns)}

    def learned(self, s: Settings, own: dict[str, Array], data: Data) -> tuple[Array, str]:
        """Return which agents [seed, stimulus] learned their own task, and the rule in words."""
        chance = np.array(data["chance"]).reshape(len(s["values"]), -1)
        error = np.sqrt(chance.var(1) / chance.shape[1] + own["spread"] ** 2 / s["episodes"])
        lead = own["returns"] - chance.mean(1)
        return lead > 2 * error, "two standard errors above a random policy"

    def summarise(self, s: Settings, data: Data) -> dict[str, Any]:
        from ..law import fit_law, neutrality

        tests = {
            key: np.swapaxes(data[key], 0, 1)
            for key in ("returns", "spread", "landing")
            if key in data
        }
        returns = tests["returns"]
        learned, rule = self.learned(
            s, {key: np.diagonal(x, 0, 1, 2) for key, x in tests.items()}, data
        )
        chance = float(np.mean(data.get("chance", 0)))
        lowest = min(returns.min(), np.min(data.get("chance", 0)))
        floor = s["floor"] if s["floor"] is not None else 0.0 if lowest >= 0 else min(chance, 0.0)
        scores = np.where(learned[..., None], returns, np.nan)
        result = fit_law(scores, floor, stimuli=s["values"], period=s["period"])
        failed = [
            {
                "stimulus": s["values"][row],
                "seed": s["seed"] + seed,
                "score": returns[seed, row, row],
            }
            for seed, row in np.argwhere(~learned)
        ]
        if failed:
            count = f"{len(failed)} of {learned.size} agents"
            result["notes"].insert(
                0, f"{count} did not reach {rule} on their own stimulus, and are left out of g."
            )
        result |= {"stimulus": self.stimulus, "returns": returns, "failed": failed}
        result |= {"landing_rate": tests["landing"]} if "landing" in tests else {}
        result |= {"chance": chance} if "chance" in data else {}
        result["neutrality"] = None
        with contextlib.suppress(ValueError):  # the task is not finite, or is past PSM's limit
            tasks = [self.finite(s, row) for row in range(len(s["values"]))]
            result["neutrality"] = neutrality(tasks) if tasks[0] else None
        if result["neutrality"] is None:
            result["notes"].append("Neutrality is computed for small finite tasks alone.")
        return result


def _train_outside(
    train: Callable[..., Any],
    make_env: Callable[[], Any],
    s: Settings,
    job: Job,
    stimulus: Any = None,
) -> tuple[Any, Outputs]:
    """Call someone else's training function with the arguments that it names. Its progress is
    read from its environments."""
    import random

    import torch

    from ..simulators import Watched

    count, returns = 0, list[float]()

    def seen(total: float | None) -> None:
        nonlocal count
        count += 1
        returns.extend([] if total is None else [total])
        if returns and count * 20 >= s["steps"] * (len(job.steps) + 1) <= 20 * s["steps"]:
            job.record(count, np.mean(returns, keepdims=True))
            returns.clear()
        job.tick(0.85 * min(count / s["steps"], 1))

    def watched() -> Any:
        env = Watched(make_env(), seen)
        env.reset(seed=job.seeds[0])
        env.action_space.seed(job.seeds[0])
        return env

    # Such code often draws on the global generators. This process is the job's own, so seed them.
    seed = int(job.rngs()[0].integers(2**31))
    for seeder in random.seed, np.random.seed, torch.manual_seed:
        seeder(seed)
    offered = {"make_env": watched, "stimulus": stimulus, "seed": seed, "steps": s["steps"]}
    names = inspect.signature(train).parameters
    arguments = {name: offered[name] for name in names if name in offered}
    model = train(**arguments, **({"env": watched()} if "env" in names else {}))
    module = getattr(model, "policy", model)
    state = module.state_dict() if isinstance(module, torch.nn.Module) else {}
    return model, {f"weights.{name}": value.cpu().numpy()[None] for name, value in state.items()}
