"""The studies: each is a question, its settings, its jobs and its summary.

    STUDIES     every built-in study, by name
    SETTINGS    every setting that some study takes, which is also its command-line flag
    configure   a study's full settings, checked
    Own         a gradient study of the user's own environment and agent

To add a study, subclass `Gradient` or `sweep.Study` here and list it in STUDIES. Simulators and
torch are imported where they are used, so that listing and summarising need neither.

>>> configure(STUDIES["hue"], {"values": [0, 60], "seeds": 2})["steps"]
3000
"""

import contextlib
import copy
import difflib
import inspect
import itertools
import math
import numbers
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from gengrad import envs
from gengrad.sweep import (
    Array,
    Cell,
    Data,
    Job,
    Outputs,
    Settings,
    Study,
    digest,
    fingerprint,
    plain,
    split,
)

__all__ = ["SETTINGS", "STUDIES", "Gradient", "Own", "command", "configure"]


class Setting(NamedTuple):
    kind: type
    help: str
    many: bool = False
    low: float = -math.inf
    high: float = math.inf
    choices: tuple[str, ...] = ()


SETTINGS = {
    "preset": Setting(str, "the cheapest protocol, or the source's", choices=("laptop", "paper")),
    "seeds": Setting(int, "how many seeds", low=1, high=10_000),
    "seed": Setting(int, "the first seed", low=0, high=2**30),
    "steps": Setting(int, "training steps for each agent", low=1, high=10**9),
    "device": Setting(str, "cpu, cuda, cuda:N or mps"),
    "learner": Setting(dict, "changes to the learner's settings, such as double=True"),
    "values": Setting(object, "the stimulus values", many=True),
    "agent": Setting(str, "who learns", choices=("dqn", "tabular", "ppo")),
    "size": Setting(int, "the room's side, walls included", low=4, high=12),
    "obs": Setting(str, "one colour a tile, or the full image", choices=("tiles", "pixels")),
    "episodes": Setting(int, "test episodes for each agent and stimulus", low=1, high=10_000),
    "floor": Setting(float, "the score that means that nothing carried over"),
    "period": Setting(float, "the period of a stimulus that goes round a circle", low=1e-9),
    "env": Setting(str, "a Gymnasium id"),
    "vary": Setting(str, "the constructor argument or attribute to vary"),
    "copies": Setting(int, "how many times larger each action set is", many=True, low=1, high=500),
    "actions": Setting(str, "what the added actions do", choices=("duplicate", "noop", "random")),
    "shuffle": Setting(bool, "put the actions in a random order"),
    "similarity": Setting(object, "your own K for the oracle: a matrix, or a file that holds one"),
    "methods": Setting(str, "the methods to compare, or all", many=True),
    "grid": Setting(str, "the jumping tasks to train on", choices=("wide", "narrow", "random")),
    "colours": Setting(bool, "jump over red obstacles, and run into green ones"),
    "soft": Setting(bool, "weight the contrastive loss by the metric (the paper's Equation 4)"),
    "distractors": Setting(int, "how many distracting inputs", many=True, low=20, high=100_000),
    "tasks": Setting(str, "two toy-text or MiniGrid ids to compare", many=True),
    "gamma": Setting(float, "the metric's discount", low=0, high=0.9999),
    "trained": Setting(float, "the two hues to train on", many=True, low=-360, high=720),
    "sets": Setting(
        str,
        "the enlarged action sets: duplicate, full or noop",
        many=True,
        choices=("duplicate", "full", "noop"),
    ),
    "backgrounds": Setting(str, "a folder of videos, each a folder of frames (DAVIS's layout)"),
    "force": Setting(bool, "train even if random play shows no effect of the stimulus"),
}


def _checked(name: str, value: Any) -> Any:
    """Return one setting in plain types, or raise a ValueError that says what it must be."""
    kind, _, many, low, high, choices = SETTINGS[name]

    def one(item: Any) -> Any:
        item = item.item() if isinstance(item, np.generic) else item
        wanted = (int, float) if kind is float else kind
        if not isinstance(item, wanted) or (isinstance(item, bool) and kind in (int, float)):
            word = {int: "a whole number", float: "a number"}.get(kind, f"a {kind.__name__}")
            raise ValueError(f"{name} must be {word}, not {item!r}")
        if choices and item not in choices:
            raise ValueError(f"{name} must be one of {', '.join(choices)}, not {item!r}")
        if isinstance(item, int | float) and not (math.isfinite(item) and low <= item <= high):
            bounds = f"from {low:,} to {high:,}" if high < math.inf else f"at least {low:g}"
            raise ValueError(
                f"{name} must be {bounds if low > -math.inf else 'finite'}, not {item}"
            )
        return item

    if not many:
        return one(value)
    items = [one(item) for item in ([value] if isinstance(value, str | numbers.Real) else value)]
    keys = [float(item) if isinstance(item, numbers.Real) else repr(item) for item in items]
    if twice := [item for item, key in zip(items, keys) if keys.count(key) > 1]:
        raise ValueError(f"{name} must all differ, but {twice[0]} is there twice")
    if not 0 < len(items) <= 150:
        raise ValueError(f"{name} must list 1 to 150 items, not {len(items)}")
    return items


def configure(study: Study, given: Settings) -> Settings:
    """Return the study's settings: its defaults, then the preset's, then those given."""
    s = {"preset": "laptop", "seed": 0} | copy.deepcopy(study.laptop)
    for name in given.keys() - s.keys():
        near = difflib.get_close_matches(name, s, 1)
        hint = f"did you mean {near[0]}?" if near else f"it takes {', '.join(s)}"
        raise ValueError(f"{study.name} has no setting {name}; {hint}")
    given = {name: _checked(name, value) for name, value in given.items() if value is not None}
    s |= (copy.deepcopy(study.paper) if given.get("preset") == "paper" else {}) | given
    study.complete(s)
    return plain(s)


def command(plan: Settings) -> list[str] | None:
    """Return the words after `gengrad` that ask for a folder's run, unless it is the user's code.

    >>> command({"study": "hue", "given": {"values": [0, 60], "learner": {"double": True}}})
    ['run', 'hue', '--values', '0', '60', '--learner', 'double=True']
    """
    if plan["study"] not in STUDIES and not plan.get("file"):
        return None
    words = ["run", plan.get("file") or plan["study"]]
    for name, value in plan["given"].items():
        if isinstance(value, bool):
            words.append(f"--{name}" if value else f"--no-{name}")
        elif isinstance(value, dict):
            pairs = [f"{key}={item!r}" for key, item in value.items()]
            words += [f"--{name}", *pairs] if pairs else []
        elif value is not None:
            words += [f"--{name}", *map(str, value if isinstance(value, list) else [value])]
    return words


def _choose_learner(s: Settings, defaults: Settings) -> None:
    """Fill in the learner's settings and the steps, keeping what the user changed."""
    changed = s["learner"]
    s["learner"] = defaults | changed
    s["steps"] = s["steps"] or s["learner"]["steps"]
    del s["learner"]["steps"]
    if "explore_share" in s["learner"]:  # so that a shorter run still ends its exploration
        share = s["learner"].pop("explore_share")
        s["learner"].setdefault("explore_for", share * s["steps"])
    if changed and s.get("agent") not in ("ppo", "own"):
        try:
            _config(s)
        except TypeError as error:
            raise ValueError(f"bad learner setting: {str(error).split('() ')[-1]}") from None


def _config(s: Settings) -> Any:
    from gengrad.agents import Config

    return Config(**s["learner"], steps=s["steps"], device=s["device"])


def _agent(s: Settings, batch: Any, job: Job, similarity: Any = None, auxiliary: Any = None) -> Any:
    from gengrad.agents import DQN, Tabular

    if s.get("agent") == "tabular":
        return Tabular(batch, _config(s), similarity)
    return DQN(batch, _config(s), job.rngs(), similarity, auxiliary)


def _training(
    agent: Any, batch: envs.Batch, job: Job, checks: int, *also: Any, share: float = 0.95
) -> Iterator[int]:
    """Train, posting progress; yield at step 0 and `checks` more times, evenly spaced. `also` is
    whatever else the caller changes as it goes, for the checkpoints."""
    from gengrad.agents import train

    steps, rng = agent.config.steps, job.rng(1)
    job.keep(agent, batch, rng, *also)
    pauses = {math.ceil(steps * i / checks) for i in range(checks + 1)}
    for step in train(agent, batch, rng):
        if step in pauses:
            yield step
        if step:
            job.rest(share * step / steps)


def _replay_bytes(s: Settings, observation: Array) -> int:
    """Return the size of one agent's replay, given one observation."""
    learner = s["learner"]
    kept = min(learner.get("replay", 50_000), s["steps"] * learner.get("copies", 1))
    return kept * (2 * observation.nbytes + 16) * (s["agent"] == "dqn")


def _choose_methods(s: Settings, known: Iterable[str]) -> None:
    s["methods"] = list(known) if s["methods"] == ["all"] else s["methods"]
    if odd := [method for method in s["methods"] if method not in known]:
        raise ValueError(f"there is no method {odd[0]}: choose from {', '.join(known)}, or all")


def _check_learner(s: Settings, known: Iterable[str]) -> None:
    if odd := s["learner"].keys() - known:
        raise ValueError(f"there is no learner setting {min(odd)}: choose from {', '.join(known)}")


def _label(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


# ---------------------------------------------------------------- across stimuli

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
            from gengrad.simulators import require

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
        from gengrad.simulators import Gyms, for_network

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
        from gengrad.simulators import for_network, ppo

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
        from gengrad.simulators import episodes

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
        from gengrad.law import fit_law, neutrality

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

    from gengrad.simulators import Watched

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


class Hue(Gradient):
    name, cost = "hue", "10 s"
    question = "How far does reaching a goal carry over to goals of other hues?"
    stimulus, limits = "hue", (-360, 720)
    laptop = Gradient.laptop | {
        "values": list(range(0, 121, 15)),
        "period": 360,
        "size": 6,
        "obs": "tiles",
    }
    del laptop["episodes"]
    paper: Settings = {"agent": "ppo", "obs": "pixels"}

    def paint(self, value: float) -> envs.Colour:
        return envs.colour(value)

    def table(self, s: Settings) -> envs.Table:
        colours = tuple((self.paint(value),) for value in s["values"])
        return envs.room(s["size"], colours, pixels=s["obs"] == "pixels")

    def learners(self, s: Settings) -> dict[str, Settings]:
        more = max(1, (s["size"] - 2) ** 2 / 16)  # a larger floor takes longer to learn
        dqn: Settings = {
            "steps": round(3000 * more), "copies": 8, "gamma": 0.9, "rate": 2e-3, "warmup": 20,
            "final_rate": 1e-4, "target_every": 40, "epsilon": 0.1, "explore_share": 0.2,
        }  # fmt: skip
        if s["obs"] == "pixels":
            dqn |= {"conv": [[8, 8, 8], [16, 3, 1]], "hidden": [64]}
            dqn |= {"steps": round(2000 * more), "batch": 32}
        tabular = {
            "steps": round(60_000 * more**2), "gamma": 0.9, "rate": 0.2, "final_rate": 0.0,
            "epsilon": 0.3, "explore_share": 0.3,
        }  # fmt: skip
        rate = 1e-3 if s["obs"] == "tiles" else 3e-4
        ppo = PPO | {"steps": round(40_000 * more), "gamma": 0.9, "learning_rate": rate}
        return {"dqn": dqn, "tabular": tabular, "ppo": ppo}

    def complete(self, s: Settings) -> None:
        super().complete(s)
        colours = [self.paint(value) for value in s["values"]]
        if same := [_label(v) for v, c in zip(s["values"], colours) if colours.count(c) > 1]:
            raise ValueError(
                f"the {self.stimulus} values {' and '.join(same[:2])} draw the same colour"
            )

    def shown(self, s: Settings, observation: Any) -> Array:
        table = self.table(s)
        return (
            table.frames[observation]
            if s["obs"] == "pixels"
            else table.inputs.reshape(-1, 147)[observation]
        )

    def make_env(self, s: Settings, row: int) -> Any:
        from gengrad.simulators import TableEnv

        return TableEnv(self.table(s), row, self.shown(s, slice(None)))

    def batch(self, s: Settings, rows: Array, copies: int, rng: Generator) -> Any:
        return envs.Tables(self.table(s), rows, copies, rng)

    def score(
        self, s: Settings, act: envs.Policy, rows: Array, episodes: int, rng: Generator
    ) -> Outputs:
        table = self.table(s)
        return {"returns": table.returns(table.ask(act, rows), rows)}

    def chance(self, s: Settings, job: Job) -> Outputs:
        return {}

    def finite(self, s: Settings, row: int) -> list[envs.MDP]:
        table = envs.room(s["size"], ((self.paint(s["values"][row]),),))
        return table.parts((s["size"] - 2) ** 2)  # one for each place of the goal

    def learned(self, s: Settings, own: dict[str, Array], data: Data) -> tuple[Array, str]:
        return own["returns"] >= 0.9, "a return of 0.9"


class Saturation(Hue):
    name = "saturation"
    question = "How far does reaching a green goal carry over as it fades to white?"
    stimulus, limits = "saturation", (0, 100)
    laptop = Hue.laptop | {"values": list(range(0, 101, 10)), "period": None}

    def paint(self, value: float) -> envs.Colour:
        return envs.colour(120, value)


class PoleLength(Gradient):
    name, cost = "pole-length", "40 s"
    question = "Does balancing one pole carry over to longer and shorter ones?"
    stimulus, limits = "half length", (0.01, 100)
    checks, population = 20, 16
    laptop = Gradient.laptop | {"values": [round(0.2 * i, 1) for i in range(1, 13)]}

    def learners(self, s: Settings) -> dict[str, Settings]:
        zoo = {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8}
        dqn = VECTOR_DQN | {"steps": 16_000, "hidden": [64, 64]}
        return {"dqn": dqn, "ppo": zoo | {"steps": 60_000, "learning_rate": 1e-3}}

    def make_env(self, s: Settings, row: int) -> Any:
        from gengrad.simulators import varied

        return varied("CartPole-v1", "length", s["values"][row])

    def batch(self, s: Settings, rows: Array, copies: int, rng: Generator) -> Any:
        return envs.CartPoles(np.array(s["values"])[rows], copies, rng)

    def score(
        self, s: Settings, act: envs.Policy, rows: Array, episodes: int, rng: Generator
    ) -> Outputs:
        batch = self.batch(s, rows.repeat(episodes, axis=1), rows.shape[1] * episodes, rng)
        return {"returns": envs.play(act, batch)[0].reshape(*rows.shape, episodes).mean(-1)}

    def chance(self, s: Settings, job: Job) -> Outputs:
        return {}

    def learned(self, s: Settings, own: dict[str, Array], data: Data) -> tuple[Array, str]:
        return own["returns"] >= 475, "a return of 475"


class LanderPosition(Gradient):
    name, cost = "lander-position", "5 min"
    question = "Does landing from one start carry over to starts across the pad?"
    stimulus, limits = "start", (-9, 9)
    extra, libraries, population = "box2d", ("Box2D",), 9
    laptop = Gradient.laptop | {"values": list(range(-5, 6)), "seeds": 3}

    def learners(self, s: Settings) -> dict[str, Settings]:
        zoo = {"n_steps": 2048, "n_epochs": 4, "gamma": 0.999, "gae_lambda": 0.98, "ent_coef": 0.01}
        dqn = VECTOR_DQN | {"gamma": 0.995}
        return {"dqn": dqn, "ppo": zoo | {"steps": 1_000_000}}

    def make_env(self, s: Settings, row: int) -> Any:
        from gengrad.simulators import lander

        return lander(s["values"][row])

    def outcomes(self, last_rewards: Array) -> Outputs:
        return {"landing": (last_rewards == 100).mean(-1)}  # paid for coming to rest, and only then

    def learned(self, s: Settings, own: dict[str, Array], data: Data) -> tuple[Array, str]:
        return own["landing"] > 0.5, "a landing in most episodes"


class HallwayHue(Gradient):
    name, cost = "hallway-hue", "11 min"
    question = "In a 3-D hallway, does reaching a box carry over to other hues?"
    stimulus, limits = "hue", (-360, 720)
    extra, libraries, checks = "miniworld", ("miniworld",), 4
    laptop = Gradient.laptop | {"values": list(range(0, 121, 30)), "seeds": 3, "period": 360}
    paper = Gradient.paper | {"values": list(range(0, 121, 15))}

    def learners(self, s: Settings) -> dict[str, Settings]:
        self.make_env(s, 0).close()  # so that missing GL libraries are named before any job starts
        return {"dqn": PIXEL_DQN, "ppo": PPO | {"steps": 200_000}}

    def example(self, s: Settings) -> Array:
        return np.zeros((60, 80, 3), np.uint8)

    def make_env(self, s: Settings, row: int) -> Any:
        from gengrad.simulators import hallway

        return hallway(**{self.stimulus: s["values"][row]})


class HallwayOrientation(HallwayHue):
    name = "hallway-orientation"
    question = "In a grey 3-D hallway, does reaching a key carry over as it turns?"
    stimulus = "orientation"
    laptop = HallwayHue.laptop | {"values": list(range(0, 121, 30)), "period": 180}
    paper = Gradient.paper | {"values": list(range(0, 181, 30))}


class AnyEnv(Gradient):
    """A gradient study whose environment comes from the user, and is tried out before training."""

    checks = 20

    def learners(self, s: Settings) -> dict[str, Settings]:
        from gengrad.simulators import for_network, is_image

        with for_network(self.make_env(s, 0)) as env:
            pixels = is_image(env.observation_space)
        # Held random actions find distant rewards (MountainCar), but alone they spoil balancing.
        vector = VECTOR_DQN | {"hold": [1, 1, 1, 10]}
        return {"dqn": PIXEL_DQN if pixels else vector, "ppo": PPO}

    def complete(self, s: Settings) -> None:
        from gengrad.simulators import trace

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
        from gengrad.simulators import varied

        return varied(s["env"], s["vary"], s["values"][row])

    def finite(self, s: Settings, row: int) -> list[envs.MDP]:
        from gengrad.simulators import finite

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
        from gengrad.simulators import episodes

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


class PeakShift(Study):
    name, cost, kind = "peak-shift", "20 s", "peak-shift"
    question = "Does a punished hue push the strongest response away from the rewarded one?"
    laptop: Settings = {
        "values": [15, 30, 60], "seeds": 10, "steps": None, "size": 6, "obs": "tiles",
        "agent": "dqn", "learner": {}, "device": "cpu",
    }  # fmt: skip
    paper: Settings = {"values": [5, 10, 20, 40], "seeds": 20}
    rewarded = 120
    probes = np.arange(-180, 180, 5)  # from the rewarded hue; the punished one lies below it

    def complete(self, s: Settings) -> None:
        if not all(isinstance(value, int | float) and 1 <= value <= 180 for value in s["values"]):
            raise ValueError("peak-shift's values are separations of hue, from 1 to 180 degrees")
        if s["agent"] != "dqn" or not 5 <= s["size"] <= 7:
            raise ValueError(
                "peak-shift reads a network's Q-values: it takes --agent dqn and --size 5 to 7"
            )
        _choose_learner(s, Hue().learners(s)["dqn"] | {"steps": 8000})

    def rows(self, s: Settings) -> list[str]:
        return ["control", *map(_label, s["values"])]

    def jobs(self, s: Settings) -> list[list[Cell]]:
        most = 12 if s["obs"] == "tiles" else 1
        punished = range(1, len(s["values"]) + 1)
        return split(punished, s["seeds"], most) + split([0], s["seeds"], most)

    def work(self, s: Settings, job: Job) -> Outputs:
        import dataclasses

        room = partial(envs.room, s["size"], pixels=s["obs"] == "pixels")
        good = envs.round_colour(self.rewarded)
        pairs = tuple((good, envs.round_colour(self.rewarded - value)) for value in s["values"])
        table = room(pairs, pays=(1, -1)) if job.rows[0] else room(((good,),))
        rows = np.maximum(job.rows - 1, 0)
        batch = envs.Tables(table, rows, s["learner"]["copies"], job.rng())
        agent = _agent(s, batch, job)
        for step in _training(agent, batch, job, 10):
            job.record(
                step, table.returns(table.ask(agent.act, rows[:, None]), rows[:, None])[:, 0]
            )
        # The test shows one goal at a time, in every hue.
        probe = room(tuple((envs.round_colour(h),) for h in (self.rewarded + self.probes).tolist()))
        agent = agent.seeing(envs.Tables(probe, rows, 1, job.rng()))
        every = np.tile(np.arange(len(self.probes)), (len(rows), 1))
        facing = np.unique(probe.view[:, probe.terminal[:, 2]], axis=1)  # the goal is a step ahead
        value = [agent.values(np.tile(frames, (len(rows), 1)))[..., 2].mean(1) for frames in facing]
        approach = dataclasses.replace(probe, hurry=0).returns(probe.ask(agent.act, every))
        return {"value": np.transpose(value), "approach": approach} | agent.saved()

    def summarise(self, s: Settings, data: Data) -> dict[str, Any]:
        from gengrad.law import mean_interval

        conditions, notes = list[dict[str, Any]](), []
        for row, separation in enumerate([None, *s["values"]]):
            learned = data["curve"][row][:, -1] >= 0.8
            peaks = self.probes[data["value"][row].argmax(1)]
            shift, interval = mean_interval(peaks[learned]) if learned.any() else (None, None)
            if not learned.all():
                who = f"{self.rows(s)[row]}: {(~learned).sum()} agents"
                notes.append(f"{who} scored under 0.8 and are left out of the shift.")
            condition = {"separation": separation, "shift": shift, "shift_ci": interval}
            condition |= {"peaks": peaks, "learned": learned}
            conditions.append(condition | {key: data[key][row] for key in ("value", "approach")})
        away = [c for c in conditions[1:] if c["shift_ci"] and c["shift_ci"][0] > 0]
        shift = conditions[0]["shift"]
        control = "unknown" if shift is None else f"{shift:+.0f} degrees"
        verdict = (
            f"The peak response lies clearly away from the punished hue at {len(away)} of "
            f"{len(s['values'])} separations. With no punished hue its displacement is {control}."
        )
        hues = {"rewarded": self.rewarded, "offsets": self.probes}
        return hues | {"conditions": conditions, "notes": notes, "verdict": verdict}


# ---------------------------------------------------------------- across actions

ZHOU_DQN: Settings = {
    "steps": 10_000, "hidden": [256, 256], "batch": 16, "double": True, "warmup": 500,
    "target_every": 1, "target_share": 0.005,
}  # fmt: skip
ACTION_SETS = {"duplicate": envs.duplicate, "noop": envs.no_ops, "random": envs.random_actions}


class Duplicate(Study):
    """Row 0 is the baseline. Then each condition has a row for each variant."""

    name, cost, kind = "duplicate", "2 min", "actions"
    question = "How far does DQN fall behind an oracle as actions are copied?"
    variants: tuple[str, ...] = "dqn", "oracle", "learned"
    laptop: Settings = {
        "env": "Pendulum-v1", "copies": [5, 15, 50], "seeds": 8, "steps": None, "agent": "dqn",
        "actions": "duplicate", "shuffle": False, "similarity": None, "episodes": 10,
        "learner": {}, "device": "cpu",
    }  # fmt: skip
    paper: Settings = {"seeds": 30}

    def conditions(self, s: Settings) -> list[dict[str, Any]]:
        return [{"copies": copies, "label": f"{copies}x"} for copies in s["copies"]]

    def rows(self, s: Settings) -> list[str]:
        return [
            "baseline",
            *(f"{c['label']} {v}" for c in self.conditions(s) for v in self.variants),
        ]

    def jobs(self, s: Settings) -> list[list[Cell]]:
        most = 1024 if s["agent"] == "tabular" else 4  # more networks would overflow the cache
        rows = reversed(range(len(self.rows(s))))  # the slowest first
        return [job for row in rows for job in split([row], s["seeds"], most)]

    def complete(self, s: Settings) -> None:
        if s["agent"] == "ppo":
            raise ValueError("the oracle is a Q-learning update: use --agent dqn or tabular")
        lander, paper = s["env"].startswith("LunarLander"), s["preset"] == "paper"
        learner = ZHOU_DQN | {
            "steps": (20_000 if "Pendulum" in s["env"] else 50_000) if paper else 10_000
        }
        if lander:
            learner |= {"steps": 300_000 if paper else 100_000, "rate": 1e-4, "replay": 250_000}
            learner |= {"warmup": 5000, "explore_for": 25_000}
        if s["agent"] == "tabular":
            learner = {
                "steps": 20_000,
                "gamma": 0.95,
                "rate": 0.2,
                "epsilon": 0.1,
                "explore_share": 0.3,
            }
        _choose_learner(s, learner)
        batch = self.batch(s, None, (1, 1), np.random.default_rng(0))
        if s["agent"] == "tabular" and not batch.observations:
            raise ValueError(
                f"--agent tabular needs a finite task, such as --env FrozenLake-v1, not {s['env']}"
            )
        if batch.observation.ndim > 3:
            raise ValueError(f"{s['env']} is seen in pixels: for Atari, use the atari study")
        if (count := batch.actions * max(s["copies"])) > 1000:
            raise ValueError(f"an action set may hold 1,000 actions, not {count:,}")
        if s["similarity"] is not None:
            from gengrad.agents import check_similarity
            from gengrad.readers import read_matrix

            if len(self.conditions(s)) > 1 or s["shuffle"]:
                raise ValueError("your own K fits one action set: give one condition, unshuffled")
            k = s["similarity"]
            s["similarity"] = (
                read_matrix(k).values[0] if isinstance(k, str | Path) else np.array(k, float)
            )
            check_similarity(s["similarity"], 1, count)

    def task(self, s: Settings, shape: tuple[int, int], rng: Generator) -> envs.Batch:
        from gengrad import simulators

        if s["env"] == "Pendulum-v1":
            return envs.Pendulums(shape, rng)
        if limit := {"CartPole-v0": 200, "CartPole-v1": 500}.get(s["env"]):
            return envs.CartPoles(np.full(shape[0], 0.5), shape[1], rng, limit)
        if s["agent"] == "tabular":
            return envs.MDPs(simulators.finite(simulators.make(s["env"])), shape, rng)

        def make() -> Any:
            env = simulators.make(s["env"])
            discrete = hasattr(env.action_space, "n")
            return simulators.for_network(env if discrete else simulators.DiscreteActions(env))

        return simulators.Gyms([[make() for _ in range(shape[1])] for _ in range(shape[0])], rng)

    def batch(
        self, s: Settings, condition: Any, shape: tuple[int, int], rng: Generator
    ) -> envs.Enlarged:
        """Return the task under a condition's action set, or under its own if that is None."""
        task = self.task(s, shape, rng)
        actions = ACTION_SETS[s["actions"]](task.actions, condition["copies"] if condition else 1)
        return self.ordered(s, task, actions, rng)

    def ordered(
        self, s: Settings, task: envs.Batch, actions: envs.ActionSet, rng: Generator
    ) -> envs.Enlarged:
        order = np.random.default_rng(s["seed"])  # one for all, so that heat maps can be averaged
        return envs.Enlarged(task, actions.shuffled(order) if s["shuffle"] else actions, rng)

    def needs(self, s: Settings) -> tuple[float, float]:
        return 4 * _replay_bytes(s, self.task(s, (1, 1), np.random.default_rng(0)).observation), 0

    def checks(self, s: Settings) -> int:
        return 20

    def similarity(self, s: Settings, condition: Any, batch: Any) -> Array:
        return batch.action_set.similarity if s["similarity"] is None else np.array(s["similarity"])

    def test(self, s: Settings, condition: Any, agent: Any, rng: Generator) -> Array:
        batch = self.batch(s, condition, (len(agent.weights), s["episodes"]), rng)
        return envs.play(agent.act, batch)[0]

    def work(self, s: Settings, job: Job) -> Outputs:
        from gengrad.agents import coupling, g_score

        index, variant = divmod(job.rows[0] - 1, len(self.variants))
        condition, name = (
            (self.conditions(s)[index], self.variants[variant]) if index >= 0 else (None, "")
        )
        batch = self.batch(s, condition, (len(job.rows), s["learner"].get("copies", 1)), job.rng(0))
        k = self.similarity(s, condition, batch) if condition else np.eye(batch.actions)
        learner = s | {"learner": s["learner"] | {"discover": name == "learned"}}
        agent = _agent(learner, batch, job, k if name == "oracle" else None)
        for step in _training(agent, batch, job, self.checks(s), share=0.99):
            job.record(step, self.test(s, condition, agent, job.rng(2 + step)).mean(1))
        outputs = agent.saved()
        if name == "oracle":
            outputs["similarity"] = np.tile(k, (len(job.rows), 1, 1))
        if name == "learned":
            outputs["estimate"] = np.array(agent.similarity.tolist(), np.float32)
        if name == "dqn" and s["agent"] == "dqn" and not agent.config.conv:
            latest = np.arange(agent.replay.count - min(len(agent.replay), 100), agent.replay.count)
            seen = (
                agent.tensor(agent.replay.before[:, latest % agent.replay.slots, 0]).cpu().numpy()
            )
            layers = zip(*(layer.cpu().numpy() for layer in agent.online.layers))
            outputs["coupling"] = np.array(list(map(coupling, layers, seen)), np.float32)
            outputs["g_score"] = np.array([g_score(m, k) for m in outputs["coupling"]])
        return outputs

    def summarise(self, s: Settings, data: Data) -> dict[str, Any]:
        from gengrad.law import action_gap, mean_interval

        conditions = self.conditions(s)
        for index, condition in enumerate(conditions):
            rows = {
                name: 1 + index * len(self.variants) + i for i, name in enumerate(self.variants)
            }
            curves = {name: data["curve"][row] for name, row in ({"baseline": 0} | rows).items()}
            steps = data["steps"][0][0]
            condition |= {"steps": steps, "curves": curves} | action_gap(steps, curves)
            condition["similarity"] = data["similarity"][rows["oracle"]][0]
            for key, name in ("estimate", "learned"), ("coupling", "dqn"):
                condition[key] = (
                    data[key][rows[name]].mean(0, dtype=float).round(3) if key in data else None
                )
            scores = data["g_score"][rows["dqn"]] if "g_score" in data else [np.nan]
            condition["g_score"], condition["g_score_ci"] = mean_interval(scores)
        notes = ["One seed gives no intervals."] if s["seeds"] == 1 else []
        if any(None in c["steps_to_threshold"].values() for c in conditions):
            notes.append("Steps to the threshold are null where the mean curve never reached it.")
        if "estimate" in data and any(c["closed"] is None for c in conditions):
            notes.append("The share of the gap that is closed is null where there is no clear gap.")
        if any(np.isnan(c["g_score"]) for c in conditions):
            notes.append("The g-score needs a dense network, and both alike and unalike actions.")
        clear = [
            f"{c['label']} (gap {c['gap']:.2f})"
            for c in conditions
            if c["gap_ci"] and c["gap_ci"][0] > 0
        ]
        who = "DQN" if s["agent"] == "dqn" else "Q-learning"
        verdict = (
            f"{who} clearly trails the oracle at {', '.join(clear)}."
            if clear
            else f"These seeds show no clear lead of the oracle over {who}."
        )
        return {"conditions": conditions, "notes": notes, "verdict": verdict}


class SemiDuplicate(Duplicate):
    name = "semi-duplicate"
    question = "Does DQN fall behind when the copies are weaker than the original?"
    laptop = Duplicate.laptop | {"values": [0.2, 0.5, 0.8], "copies": [5]}
    del laptop["actions"]

    def conditions(self, s: Settings) -> list[dict[str, Any]]:
        sizes = {n: f" {n}x" * (len(s["copies"]) > 1) for n in s["copies"]}
        return [
            {"copies": n, "h": h, "label": f"h={h}{size}"}
            for n, size in sizes.items()
            for h in s["values"]
        ]

    def complete(self, s: Settings) -> None:
        if s["env"] != "Pendulum-v1" or s["agent"] != "dqn":
            raise ValueError("semi-duplicate weakens Pendulum-v1's torque, and takes --agent dqn")
        if not all(isinstance(h, int | float) and 0 < h <= 1 for h in s["values"]):
            raise ValueError("semi-duplicate's values are strengths h, above 0 and at most 1")
        super().complete(s)

    def batch(
        self, s: Settings, condition: Any, shape: tuple[int, int], rng: Generator
    ) -> envs.Enlarged:
        actions, strengths = (
            envs.semi_duplicate(condition["h"], condition["copies"])
            if condition
            else (envs.duplicate(3, 1), np.array([-1, 0, 1]))
        )
        return self.ordered(s, envs.Pendulums(shape, rng, 2 * strengths), actions, rng)


ATARI_RATES = {
    "Breakout": 1e-5,
    "BeamRider": 1e-5,
    "SpaceInvaders": 1e-5,
    "MsPacman": 3e-5,
    "Pong": 3e-5,
}


class Atari(Duplicate):
    name, cost = "atari", "18 min"
    question = "How much do duplicate, unused and idle actions cost DQN on Atari?"
    variants, libraries = ("dqn", "oracle"), ("ale-py",)
    laptop: Settings = {
        "env": "Breakout", "sets": ["duplicate"], "copies": [5], "seeds": 1, "steps": None,
        "episodes": 10, "agent": "dqn", "learner": {}, "device": "cpu",
    }  # fmt: skip
    paper: Settings = {"sets": ["duplicate", "full", "noop"], "seeds": 5}

    def conditions(self, s: Settings) -> list[dict[str, Any]]:
        sizes = {"duplicate": s["copies"], "noop": [s["no_ops"]], "full": [None]}
        return [
            {"set": name, "copies": n, "label": name + f" {n}x" * bool(n)}
            for name in s["sets"]
            for n in sizes[name]
        ]

    def jobs(self, s: Settings) -> list[list[Cell]]:
        return Study.jobs(self, s)

    def complete(self, s: Settings) -> None:
        from gengrad import simulators

        if s["agent"] != "dqn":
            raise ValueError("atari takes --agent dqn")
        s["env"] = re.sub(r"^ALE/|(NoFrameskip)?-v\d$", "", s["env"])
        s["no_ops"] = s["copies"][0] if s["sets"] == ["noop"] else 3
        simulators.atari(s["env"]).close()
        nature = {"conv": [[32, 8, 4], [64, 4, 2], [64, 3, 1]], "hidden": [512], "batch": 32}
        nature |= {"double": True, "replay": 100_000, "epsilon": 0.02}
        if s["preset"] == "paper":
            rest = {"steps": 10**7, "rate": ATARI_RATES.get(s["env"], 1e-4), "warmup": 10_000}
            rest |= {"target_every": 1000, "explore_for": 10**6}
        else:
            rest = {
                "steps": 80_000,
                "rate": 2e-4,
                "warmup": 2000,
                "learn_every": 4,
                "lookahead": 10,
            }
            rest |= {"target_every": 250, "explore_share": 0.1, "double": False}
        _choose_learner(s, nature | rest)

    def needs(self, s: Settings) -> tuple[float, float]:
        return 1.05 * 84 * 84 * self.span(s) * s["learner"].get("copies", 1) + 1e8, 7e6

    def span(self, s: Settings) -> int:
        return min(s["learner"]["replay"] // s["learner"].get("copies", 1), s["steps"])

    def checks(self, s: Settings) -> int:
        return min(max(s["steps"] // 20_000, 2), 200)

    def batch(
        self,
        s: Settings,
        condition: Any,
        shape: tuple[int, int],
        rng: Generator,
        test: bool = False,
    ) -> Any:
        from gengrad import agents, simulators

        name, copies = (condition["set"], condition["copies"] or 1) if condition else ("", 1)
        games = simulators.Gyms(
            [[simulators.atari(s["env"], name == "full") for _ in range(shape[1])]], rng
        )
        frames = agents.Frames(
            games if test else simulators.Lives(games), 4, 0 if test else self.span(s), s["device"]
        )
        return envs.Enlarged(
            frames, ACTION_SETS.get(name, envs.duplicate)(games.actions, copies), rng
        )

    def similarity(self, s: Settings, condition: Any, batch: Any) -> Array:
        from gengrad.simulators import emulator_similarity

        full = condition["set"] == "full"
        return emulator_similarity(s["env"]) if full else batch.action_set.similarity

    def test(self, s: Settings, condition: Any, agent: Any, rng: Generator) -> Array:
        batch = self.batch(s, condition, (1, s["episodes"]), rng, test=True)
        act = agent.seeing(batch).act

        def policy(seen: Array) -> Array:
            random = rng.integers(batch.actions, size=batch.shape)
            if not agent.updates:  # so the first point of a curve is a random policy's score
                return random
            return np.where(rng.random(batch.shape) < 0.02, random, act(seen))

        return envs.play(policy, batch)[0]


# ---------------------------------------------------------------- across states


class PSM(Study):
    name, cost, kind = "psm", "3 s", "psm"
    question = "Which states of two tasks are alike: by behaviour, and by reward?"
    laptop: Settings = {"tasks": ["FrozenLake-v1", "FrozenLake8x8-v1"], "gamma": 0.9, "seeds": 1}
    paper: Settings = {"gamma": 0.99}

    def rows(self, s: Settings) -> list[str]:
        return [" to ".join(s["tasks"]), "cake", "spinach", "jumping"]

    def tasks(self, s: Settings, row: int) -> list[envs.MDP]:
        from gengrad.simulators import finite, make

        if row == 1:
            return [envs.cake(3), envs.cake(1)]
        if row == 2:
            return [envs.spinach(".... S... .... xx.G"), envs.spinach(".xxx .... S... .... ###G")]
        if row == 3:
            return [envs.Jump(30, 10).finite(), envs.Jump(20, 15).finite()]
        return [finite(make(name)) for name in s["tasks"]]

    def complete(self, s: Settings) -> None:
        if s["seeds"] != 1 or len(s["tasks"]) != 2:
            raise ValueError("psm is exact, so it takes one seed; and it compares two --tasks")
        (n, a, _), (m, b, _) = (task.chance.shape for task in self.tasks(s, 0))
        if a != b:
            raise ValueError(f"the tasks must share their actions, but have {a} and {b}")
        if n * m > 10**6:
            raise ValueError(
                f"this study shows up to a million pairs of states, not {n:,} x {m:,}: "
                "use gengrad.psm"
            )

    def work(self, s: Settings, job: Job) -> Outputs:
        from gengrad import metrics

        tasks, gamma = self.tasks(s, job.rows[0]), s["gamma"]
        (p_x, r_x), (p_y, r_y) = (task.matrices() for task in tasks)
        pi_x = metrics.optimal_policy(p_x, r_x, gamma)
        pi_y = metrics.optimal_policy(p_y, r_y, gamma)
        found = {"psm": metrics.psm(p_x, pi_x, p_y, pi_y, gamma)}
        found["bisimulation"] = metrics.bisimulation(p_x, r_x, p_y, r_y, gamma, (pi_x, pi_y))
        for name, d in list(found.items()):
            found[f"{name}_match"], found[f"{name}_disagreement"] = metrics.transfer(
                d, pi_x, p_y, pi_y, gamma
            )
        found["bound"] = metrics.transfer_bound(found["psm"], gamma)
        found |= {"start_x": np.append(tasks[0].start, 0), "start_y": np.append(tasks[1].start, 0)}
        return {name: value[None] for name, value in found.items()}

    def summarise(self, s: Settings, data: Data) -> dict[str, Any]:
        conditions: list[dict[str, Any]] = []
        for row, label in enumerate(self.rows(s)):
            found = {name: data[name][row][0] for name in data if name not in ("curve", "steps")}
            x, y = found.pop("start_x"), found.pop("start_y")
            start = {
                key: found[key] @ y
                for key in ("bound", "psm_disagreement", "bisimulation_disagreement")
            }
            conditions.append(
                {"label": label, "start": start | {"psm": x @ found["psm"] @ y}} | found
            )
        held = sum((c["psm_disagreement"] <= c["bound"] + 1e-6).all() for c in conditions)
        lead = [
            c["start"]["bisimulation_disagreement"] - c["start"]["psm_disagreement"]
            for c in conditions
        ]
        better, worse = sum(x > 1e-6 for x in lead), sum(x < -1e-6 for x in lead)
        verdict = (
            "Transfer by PSM disagrees less with the best policy than transfer by bisimulation in "
            f"{better} of 4 pairs, and more in {worse}. "
            f"The bound holds at every state in {held}."
        )
        return {"conditions": conditions, "verdict": verdict, "notes": []}


def _by_method(values: dict[str, Array], form: str) -> str:
    return ", ".join(f"{method} {np.mean(x):{form}}" for method, x in values.items())


def _fit_in_steps(learner: Any, steps: int, job: Job, checks: int) -> Iterator[int]:
    """Call `learn` `steps` times, posting progress; yield `checks` times, evenly spaced."""
    job.keep(learner)
    pauses = {math.ceil(steps * (i + 1) / checks) for i in range(checks)}
    while learner.steps < steps:
        learner.learn()
        if learner.steps in pauses:
            yield learner.steps
        job.rest(0.99 * learner.steps / steps)


PAPER_JUMPING: Settings = {"channels": [32, 64, 64], "width": 256, "batch": 256, "original": True}
RANDCONV = {"randconv": True}
PSE = {"metric": "psm"}
BISIMILAR = {"metric": "bisimulation", "gamma": 0.99}
# Each method's changes to pse.Recipe, and the paper's changes to those. All see 48 frames a step.
JUMPING: dict[str, tuple[Settings, Settings]] = {
    "dropout+l2": ({"batch": 48, "dropout": 0.3, "l2": 4.3e-4, "rate": 2e-3}, {"rate": 4e-3}),
    "bisimulation": ({}, {}),
    "pse": (PSE, {"rate": 3.2e-3, "l2": 1e-5, "temperature": 1, "alpha": 10}),
    "randconv": (RANDCONV | {"batch": 48, "rate": 5e-4}, {"rate": 7e-3}),
    "randconv+pse": (RANDCONV | PSE, {"rate": 2.6e-3, "alpha": 5}),
    "randconv+psm-l2": (RANDCONV | PSE | {"embedding": "l2", "alpha": 0.1}, {"rate": 5e-4}),
    "randconv+bisim": (RANDCONV | BISIMILAR | {"alpha": 0.1}, {"rate": 4.7e-4}),
    "randconv+bisim-l2": (
        RANDCONV | BISIMILAR | {"embedding": "l2", "alpha": 1e-6},
        {"rate": 1e-4},
    ),
}


class Jumping(Study):
    name, cost, kind = "jumping", "2 min", "jumping"
    question = "Does imitating 18 jumps carry over to other obstacles and floors?"
    laptop: Settings = {
        "methods": ["randconv", "randconv+pse"], "grid": "wide", "colours": False, "soft": True,
        "seeds": 4, "steps": 6000, "learner": {}, "device": "cpu",
    }  # fmt: skip
    paper: Settings = {"methods": ["all"], "seeds": 100, "steps": 8000}
    positions, heights = range(20, 46), range(10, 21)

    def complete(self, s: Settings) -> None:
        _choose_methods(s, JUMPING)
        if s["learner"]:
            from gengrad.pse import Recipe

            _check_learner(s, Recipe.__annotations__.keys() - {"steps", "device"})
        if s["colours"] and "bisimulation" in s["methods"]:
            raise ValueError("bisimulation transfer sees no pixels, so it has no coloured variant")
        # The recipes are settings too, so that a changed default never mixes into an old run.
        s["recipes"] = {
            method: JUMPING[method][0]
            | (PAPER_JUMPING | JUMPING[method][1] if s["preset"] == "paper" else {})
            | {"beta": 0.01 if s["soft"] else None}
            | s["learner"]
            for method in s["methods"]
        }

    def rows(self, s: Settings) -> list[str]:
        return s["methods"]

    def training(self, s: Settings, seed: int) -> list[tuple[int, int]]:
        """Return the (position, height) of 18 tasks. The random grid is the authors' own draw."""
        if s["grid"] == "wide":
            return list(itertools.product(range(20, 46, 5), (10, 15, 20)))
        if s["grid"] == "narrow":
            return list(itertools.product(range(28, 39, 2), (13, 15, 17)))
        draw = np.random.RandomState(seed).choice
        return list(zip(draw(self.positions, 18).tolist(), draw(self.heights, 18).tolist()))

    def work(self, s: Settings, job: Job) -> Outputs:
        from gengrad import pse

        method, tasks = s["methods"][job.rows[0]], self.training(s, job.seeds[0])
        colours = ["red", "green"] if s["colours"] else ["white"]
        seen = np.array([[(p, h) in tasks for p in self.positions] for h in self.heights])
        weights: Outputs = {}

        def show(step: int, solves: Callable[[envs.Jump], bool]) -> None:
            every = itertools.product(colours, self.heights, self.positions)
            solved = np.reshape(
                [solves(envs.Jump(p, h, c)) for c, h, p in every], (-1, *seen.shape)
            )
            job.record(step, [100 * solved[0][~seen].mean()], np.array([[*solved, seen]]))

        if method == "bisimulation":
            solved = pse.bisimulation_transfer({p for p, _ in tasks}, self.positions)
            show(0, lambda task: solved[task.position])
        else:
            recipe = pse.Recipe(**s["recipes"][method], steps=s["steps"], device=s["device"])
            jumper = pse.Jumper(
                [envs.Jump(*t, c) for c in colours for t in tasks], recipe, job.rngs()[0]
            )
            for step in _fit_in_steps(jumper, s["steps"], job, max(5, s["steps"] // 800)):
                show(step, jumper.solves)
            weights = pse.saved(jumper)
        return {"maps": np.array(job.picture)} | weights

    def summarise(self, s: Settings, data: Data) -> dict[str, Any]:
        maps = {m: x[:, :-1] for m, x in zip(s["methods"], data["maps"])}
        training = data["maps"][0][:, -1]

        def percent(colour: int) -> dict[str, Array]:
            return {
                m: 100 * (x[:, colour] & ~training).sum((1, 2)) / (~training).sum((1, 2))
                for m, x in maps.items()
            }

        means = _by_method(percent(0), ".1f")
        verdict = f"Percent of unseen tasks solved from the {s['grid']} grid: {means}."
        result = {
            "solved": percent(0),
            "maps": {m: x[:, 0] for m, x in maps.items()},
            "training": training,
        }
        result |= {"solved_green": percent(1)} if s["colours"] else {}
        return result | {
            "positions": list(self.positions),
            "heights": list(self.heights),
            "verdict": verdict,
            "notes": [],
        }


class LQR(Study):
    name, cost, kind = "lqr", "30 s", "lqr"
    question = "Can a linear controller learn to ignore thousands of distractors?"
    methods: dict[str, Settings] = {
        "plain": {}, "l1": {"weight": 3e-3}, "ipo": {"rate": 5e-4}, "psm-paper": {"weight": 1e6},
        "psm": {"weight": 100},
    }  # fmt: skip
    laptop: Settings = {
        "methods": list(methods), "distractors": [500, 1000, 10_000], "seeds": 3, "steps": 1000,
        "learner": {}, "device": "cpu",
    }  # fmt: skip
    paper: Settings = {"seeds": 100, "steps": 5000}

    def complete(self, s: Settings) -> None:
        _choose_methods(s, self.methods)
        _check_learner(s, ["width", "rate", "decay", "weight"])
        shared = (
            {"width": 200, "rate": 1e-3, "decay": 0}
            if s["preset"] == "paper"
            else {"width": 40, "rate": 5e-3, "decay": 1}
        )
        s["recipes"] = {
            method: shared | self.methods[method] | s["learner"] for method in s["methods"]
        }

    def rows(self, s: Settings) -> list[str]:
        return [f"{n} {method}" for n in s["distractors"] for method in s["methods"]]

    def needs(self, s: Settings) -> tuple[float, float]:
        weights = 4 * max(recipe["width"] for recipe in s["recipes"].values())
        return (6 * weights + 5000) * max(s["distractors"]), weights * np.mean(s["distractors"])

    def work(self, s: Settings, job: Job) -> Outputs:
        from gengrad.pse import Regulator

        size, index = divmod(job.rows[0], len(s["methods"]))
        method, n = s["methods"][index], s["distractors"][size]
        recipe = s["recipes"][method] | {"steps": s["steps"], "device": s["device"]}
        rng = np.random.default_rng([job.seeds[0], n])  # one task for all methods
        learner = Regulator(n, method, recipe, rng)
        for step in _fit_in_steps(learner, s["steps"], job, 10):
            job.record(step, [learner.error()])
        return {
            f"weights.{i}": w.detach().cpu().numpy()[None] for i, w in enumerate(learner.weights)
        }

    def summarise(self, s: Settings, data: Data) -> dict[str, Any]:
        errors = iter(curve[:, -1] for curve in data["curve"])
        conditions = [
            {"distractors": n, "error": {m: next(errors) for m in s["methods"]}}
            for n in s["distractors"]
        ]
        unstable = not all(np.isfinite(curve[:, -1]).all() for curve in data["curve"])
        means = _by_method(conditions[-1]["error"], ".2g")
        verdict = f"Cost above the optimum with {s['distractors'][-1]:,} distractors: {means}."
        notes = ["A null error marks an unstable policy, whose cost is infinite."] * unstable
        return {"conditions": conditions, "verdict": verdict, "notes": notes}


class HuePSE(Study):
    name, cost, kind = "hue-pse", "10 s", "hue-pse"
    question = "Do PSEs widen the gradient of a DQN that is trained on two hues?"
    laptop: Settings = {
        "trained": [0, 30], "values": list(range(0, 360, 15)), "seeds": 12, "steps": None,
        "size": 6, "learner": {}, "device": "cpu",
    }  # fmt: skip

    def complete(self, s: Settings) -> None:
        if len(s["trained"]) != 2 or not 5 <= s["size"] <= 7:
            raise ValueError("hue-pse takes two --trained hues, and --size 5 to 7")
        if not all(isinstance(value, int | float) for value in s["values"]):
            raise ValueError("hue-pse's values are the hues to test, in degrees")
        _choose_learner(s, Hue().learners(s | {"obs": "tiles"})["dqn"])

    def rows(self, s: Settings) -> list[str]:
        return ["dqn", "dqn+pse"]

    def jobs(self, s: Settings) -> list[list[Cell]]:
        return split([1], s["seeds"], 12) + split([0], s["seeds"], 12)

    def work(self, s: Settings, job: Job) -> Outputs:
        from gengrad import metrics, pse

        table = envs.room(
            s["size"], tuple((envs.colour(hue),) for hue in s["trained"] + s["values"])
        )
        count, copies, auxiliary = len(job.rows), s["learner"]["copies"], None
        if job.rows[0]:
            p, r = table.parts(1)[0].matrices()
            pi = metrics.optimal_policy(p, r, 0.9)
            d = metrics.psm(p, pi, p, pi, 0.9)[:-1, :-1]
            auxiliary = pse.auxiliary(table.view[:2], d, count, alpha=0.003, temperature=0.5)
        batch = envs.Tables(table, np.tile(np.arange(copies) % 2, (count, 1)), copies, job.rng())
        agent = _agent(s, batch, job, None, auxiliary)
        every = np.tile(np.arange(len(table.view)), (count, 1))
        for step in _training(agent, batch, job, 10):
            job.record(
                step, table.returns(table.ask(agent.act, every[:, :2]), every[:, :2]).mean(1)
            )
        return {"returns": table.returns(table.ask(agent.act, every))[:, 2:]} | agent.saved()

    def summarise(self, s: Settings, data: Data) -> dict[str, Any]:
        from gengrad.law import mean_interval

        gain, interval = mean_interval((data["returns"][1] - data["returns"][0]).mean(1))
        sure = " (95% interval {:+.2f} to {:+.2f})".format(*interval) if interval else ""
        returns = dict(zip(self.rows(s), data["returns"]))
        own = {m: c[:, -1] for m, c in zip(self.rows(s), data["curve"])}
        verdict = (
            f"PSEs change the mean return over all hues by {gain:+.2f}{sure}. "
            f"On the two trained hues it is: {_by_method(own, '.2f')}."
        )
        notes = []
        if failed := sum((x < 0.9).sum() for x in own.values()):
            notes.append(f"Agents under 0.9 on their own hues, which are kept in: {failed}.")
        result = {"stimuli": s["values"], "returns": returns, "own": own}
        return result | {"gain": gain, "gain_ci": interval, "verdict": verdict, "notes": notes}


class Distracting(Study):
    name, cost, kind = "distracting", "5 min", "distracting"
    question = "Does control from pixels survive background videos that it never saw?"
    libraries = "dm_control", "mujoco"
    methods = "imitation", "imitation+pse", "drq", "drq+pse", "sac"
    laptop: Settings = {
        "env": "cartpole-swingup", "methods": ["imitation", "imitation+pse"], "backgrounds": None,
        "seeds": 4, "steps": None, "episodes": 10, "learner": {}, "device": "cpu",
    }  # fmt: skip
    paper: Settings = {"methods": ["drq", "drq+pse"], "seeds": 5, "episodes": 100}

    def complete(self, s: Settings) -> None:
        from gengrad import pse, simulators

        if s["env"] not in simulators.CONTROL_TASKS:
            raise ValueError(f"distracting takes --env {', '.join(simulators.CONTROL_TASKS)}")
        _choose_methods(s, self.methods)
        if len(kinds := {method.removesuffix("+pse") for method in s["methods"]}) > 1:
            raise ValueError("imitation, drq and sac differ in what a step is: run them apart")
        _check_learner(s, pse.Control.__annotations__.keys() - {"device"})
        simulators.Scene(s["env"])
        if s["backgrounds"]:
            s["backgrounds"] = str(Path(s["backgrounds"]).expanduser().resolve())
            files = (
                file
                for part in self.videos(s)
                for video in part
                for file in sorted(video.iterdir())
            )
            s["frames"] = digest(
                [(file.parent.name, file.name, file.stat().st_size) for file in files]
            )
        s["protocol"] = kinds.pop()
        recipe: Settings = {}
        if s["protocol"] == "drq":  # 500,000 frames as DrQ, then as many again with or without PSEs
            recipe = {"conv": [[32, 3, 2], *[[32, 3, 1]] * 3], "hidden": [1024, 1024], "batch": 512}
        elif s["protocol"] == "imitation":
            recipe = {"conv": [[16, 4, 4], [32, 3, 2], [32, 3, 2]], "anchors": 16, "alpha": 0.1}
        steps = {
            "drq": 10**6 // simulators.CONTROL_TASKS[s["env"]],
            "sac": 20_000,
            "imitation": 4000,
        }
        s["learner"], s["steps"] = recipe | s["learner"], s["steps"] or steps[s["protocol"]]
        s["expert_steps"] = (
            min(steps["sac"], 5 * s["steps"]) if s["protocol"] == "imitation" else None
        )

    def videos(self, s: Settings) -> tuple[Any, Any]:
        from gengrad.simulators import video_folders

        return video_folders(s["backgrounds"]) if s["backgrounds"] else (range(2), range(2, 32))

    def rows(self, s: Settings) -> list[str]:
        return s["methods"]

    def jobs(self, s: Settings) -> list[list[Cell]]:
        if s["protocol"] != "imitation":
            return super().jobs(s)
        rows = range(len(s["methods"]))  # the methods of one seed share an expert
        return [[(row, seed) for row in rows] for seed in range(s["seeds"])]

    def needs(self, s: Settings) -> tuple[float, float]:
        if s["protocol"] != "drq":
            return 5e8 * (s["protocol"] == "imitation"), 1e6
        frames = 1.05 * min(s["learner"].get("replay", 100_000), s["steps"]) + 25_000
        return frames * 84 * 84 * 3 + 4e6 * s["learner"]["batch"], 5e7

    def batch(self, s: Settings, videos: Any, copies: int, rng: Generator, span: int = 0) -> Any:
        from gengrad import agents, simulators

        batch = simulators.Gyms([[simulators.Scene(s["env"], videos) for _ in range(copies)]], rng)
        return agents.Frames(batch, 3, span, s["device"]) if videos else batch

    def test(self, s: Settings, actor: Any, videos: Any, episodes: int, rng: Generator) -> float:
        copies = max(c for c in range(1, 6) if episodes % c == 0)
        batch = self.batch(s, videos, copies, rng)
        act = partial(actor.act, frames=batch.frames)
        return float(np.mean([envs.play(act, batch)[0] for _ in range(episodes // copies)]))

    def work(self, s: Settings, job: Job) -> Outputs:
        from gengrad import pse

        train, unseen = self.videos(s) if s["protocol"] != "sac" else ((), ())
        learn = self.imitate if s["protocol"] == "imitation" else self.reinforce
        actors, found = learn(s, job, train, unseen)
        for name, videos in ("seen", train), ("unseen", unseen):
            found[name] = np.array(
                [self.test(s, actor, videos, s["episodes"], job.rng(3)) for actor in actors]
            )
        weights = list(map(pse.saved, actors))
        return found | {name: np.concatenate([w[name] for w in weights]) for name in weights[0]}

    def reinforce(
        self, s: Settings, job: Job, train: Any, unseen: Any
    ) -> tuple[list[Any], Outputs]:
        """Train by SAC. With PSEs, the policy at half-way is the expert that gives the PSM."""
        from gengrad import pse

        config, steps = pse.Control(**s["learner"], device=s["device"]), s["steps"]
        rng = np.random.default_rng(job.seeds[0])  # the same first half with and without PSEs
        batch = self.batch(s, train, 1, rng.spawn(1)[0], min(config.replay, steps))
        agent = pse.SAC(batch, config, steps, rng)
        count = min(steps // 1000 + 1, 50) * s["methods"][job.rows[0]].endswith("+pse")
        episodes = pse.Episodes(s["env"], train, count)
        job.keep(agent, batch, episodes)
        while agent.steps < steps:
            if agent.steps >= steps // 2 and episodes.count < count:
                episodes.record(agent, self.batch(s, train, 1, rng), rng, noise=0)
            else:
                agent.step(batch, episodes if episodes.count else None)
                if agent.steps % math.ceil(steps / 10) == 0:
                    job.record(
                        agent.steps,
                        [self.test(s, agent, unseen, min(s["episodes"], 5), job.rng(2))],
                    )
            job.rest(0.98 * agent.steps / steps)
        return [agent], {}

    def imitate(self, s: Settings, job: Job, train: Any, unseen: Any) -> tuple[list[Any], Outputs]:
        """Train an expert on the true state, record it, and copy it from pixels by each method."""
        from gengrad import pse

        rng, steps, first = job.rng(0), s["steps"], s["expert_steps"]
        batch = self.batch(s, (), 1, job.rng(1))
        config = pse.Control(**s["learner"], device=s["device"])
        expert = pse.SAC(batch, pse.Control(device=s["device"]), first, rng)
        episodes = pse.Episodes(
            s["env"], train, min(steps // 100 + 1, 6000 // pse.Episodes.length(s["env"]))
        )
        mimics = [pse.Mimic((84, 84, 9), batch.actions, config, job.rng(4)) for _ in job.rows]
        job.keep(expert, batch, episodes, mimics)
        while expert.steps < first:
            expert.step(batch)
            job.rest(0.3 * expert.steps / first)
        while episodes.count < len(episodes.actions):
            episodes.record(expert, batch, rng, noise=0.5)
        while mimics[0].steps < steps:
            x, y, actions, d = episodes.draw(rng, config.anchors)
            for row, mimic in zip(job.rows, mimics):
                mimic.learn(x, y, actions, d if s["methods"][row].endswith("+pse") else None, steps)
            if mimics[0].steps % math.ceil(steps / 4) == 0:
                job.record(
                    mimics[0].steps,
                    [self.test(s, m, unseen, min(s["episodes"], 2), job.rng(2)) for m in mimics],
                )
            job.rest(0.3 + 0.65 * mimics[0].steps / steps)
        score = self.test(s, expert, (), s["episodes"], job.rng(3))
        return mimics, {"expert": np.full(len(mimics), score)}

    def summarise(self, s: Settings, data: Data) -> dict[str, Any]:
        from gengrad.law import mean_interval

        result: Settings = {key: dict(zip(s["methods"], data[key])) for key in ("seen", "unseen")}
        what = {
            "imitation": "Imitation of a state-based expert, not the paper's DrQ. "
            "Return on unseen backgrounds",
            "drq": "Return on unseen backgrounds",
            "sac": "Return from the true state, with no backgrounds",
        }[s["protocol"]]
        verdict, gain, interval = f"{what}: {_by_method(result['unseen'], '.0f')}.", None, None
        if len(s["methods"]) == 2:
            gain, interval = mean_interval(
                result["unseen"][s["protocol"] + "+pse"] - result["unseen"][s["protocol"]]
            )
            verdict += f" PSEs add {gain:+.0f}" + (
                " (95% interval {:+.0f} to {:+.0f}).".format(*interval) if interval else "."
            )
        result |= {
            "expert": data["expert"][0] if "expert" in data else None,
            "gain": gain,
            "gain_ci": interval,
        }
        return result | {"verdict": verdict, "notes": []}


STUDIES: dict[str, Study] = {
    study.name: study()
    for study in (
        Hue, Saturation, HallwayHue, HallwayOrientation, LanderPosition, PoleLength, PeakShift, Gym,
        Duplicate, SemiDuplicate, Atari, PSM, Jumping, LQR, HuePSE, Distracting,
    )
}  # fmt: skip
