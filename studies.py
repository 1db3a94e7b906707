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
import hashlib
import inspect
import math
import numbers
import pickle
import sys
import sysconfig
import types
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from gengrad import envs
from gengrad.sweep import Array, Cell, Data, Job, Outputs, Settings, Study, plain, split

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
    if s.get("device", "cpu") != "cpu":
        _check_device(s["device"])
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
            words += [f"--{name}", *(f"{key}={item!r}" for key, item in value.items())] * bool(
                value
            )
        elif value is not None:
            words += [f"--{name}", *map(str, value if isinstance(value, list) else [value])]
    return words


def _check_device(device: str) -> None:
    import torch

    found = ["cpu"] + ["cuda"] * torch.cuda.is_available() + ["mps"] * torch.mps.is_available()
    found += [f"cuda:{i}" for i in range(torch.cuda.device_count())]
    if device not in found:
        raise ValueError(f"there is no device {device} here: torch finds {', '.join(found)}")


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


def _agent(s: Settings, batch: Any, job: Job, similarity: Array | None = None) -> Any:
    from gengrad.agents import DQN, Tabular

    if s.get("agent") == "tabular":
        return Tabular(batch, _config(s), similarity)
    return DQN(batch, _config(s), job.rngs(), similarity)


def _training(
    agent: Any, batch: envs.Batch, job: Job, checks: int, share: float = 0.95
) -> Iterator[int]:
    """Train, posting progress; pause at step 0 and `checks` more times, evenly spaced."""
    from gengrad.agents import train

    steps = agent.config.steps
    pauses = {math.ceil(steps * i / checks) for i in range(checks + 1)}
    for step in train(agent, batch, job.rng(1)):
        if step in pauses:
            yield step
        job.tick(share * step / steps)


def _label(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


# ---------------------------------------------------------------- across stimuli

VECTOR_DQN: Settings = {
    "steps": 15_000, "copies": 8, "hidden": [128, 128], "batch": 64, "double": True,
    "lookahead": 5, "hold": 4, "rate": 1e-3, "final_rate": 1e-4, "target_every": 50,
    "explore_share": 0.15, "warmup": 200, "replay": 100_000, "standardise": True,
    "reward_scale": 0.1,
}  # fmt: skip
PIXEL_DQN: Settings = {
    "steps": 4000, "copies": 4, "conv": [[16, 8, 4], [16, 4, 2]], "hidden": [128], "batch": 32,
    "double": True, "lookahead": 8, "hold": 4, "gamma": 0.97, "rate": 1e-3, "final_rate": 1e-4,
    "target_every": 50, "explore_share": 0.2, "epsilon": 0.1, "warmup": 100, "replay": 16_000,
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
        for step in _training(agent, batch, job, self.checks, share=0.85):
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
        return own["returns"] - chance.mean(
            1
        ) > 2 * error, "two standard errors above a random policy"

    def summarise(self, s: Settings, data: Data) -> dict[str, Any]:
        from gengrad.law import fit_law

        tests = {
            key: np.swapaxes(data[key], 0, 1)
            for key in ("returns", "spread", "landing")
            if key in data
        }
        returns = tests["returns"]
        learned, rule = self.learned(
            s, {key: np.diagonal(x, 0, 1, 2) for key, x in tests.items()}, data
        )
        chance = np.mean(data["chance"]) if "chance" in data else 0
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
        dqn = {
            "steps": round(3000 * more), "copies": 8, "gamma": 0.9, "rate": 2e-3, "final_rate": 1e-4,
            "target_every": 40, "epsilon": 0.1, "explore_share": 0.2, "warmup": 20,
        }  # fmt: skip
        if s["obs"] == "pixels":
            dqn |= {
                "steps": round(2000 * more),
                "conv": [[8, 8, 8], [16, 3, 1]],
                "hidden": [64],
                "batch": 32,
            }
        tabular = {
            "steps": round(60_000 * more**2),
            "gamma": 0.9,
            "rate": 0.2,
            "final_rate": 0.0,
            "epsilon": 0.3,
            "explore_share": 0.3,
        }
        return {
            "dqn": dqn,
            "tabular": tabular,
            "ppo": PPO
            | {
                "steps": round(40_000 * more),
                "gamma": 0.9,
                "learning_rate": 1e-3 if s["obs"] == "tiles" else 3e-4,
            },
        }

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
    name, cost = "pole-length", "1 min"
    question = "Does balancing one pole carry over to longer and shorter ones?"
    stimulus, limits = "half length", (0.01, 100)
    checks, population = 20, 16
    laptop = Gradient.laptop | {"values": [round(0.2 * i, 1) for i in range(1, 13)]}

    def learners(self, s: Settings) -> dict[str, Settings]:
        zoo = {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8}
        dqn = VECTOR_DQN | {"steps": 8000, "hidden": [64, 64], "hold": 1}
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
    name, cost = "lander-position", "6 min"
    question = "Does landing from one start carry over to starts across the pad?"
    stimulus, limits = "start", (-9, 9)
    extra, libraries, population = "box2d", ("Box2D",), 9
    laptop = Gradient.laptop | {"values": list(range(-5, 6)), "seeds": 3}

    def learners(self, s: Settings) -> dict[str, Settings]:
        zoo = {"n_steps": 2048, "n_epochs": 4, "gamma": 0.999, "gae_lambda": 0.98, "ent_coef": 0.01}
        dqn = VECTOR_DQN | {"steps": 25_000, "hold": 1, "gamma": 0.995}
        return {"dqn": dqn, "ppo": zoo | {"steps": 1_000_000}}

    def make_env(self, s: Settings, row: int) -> Any:
        from gengrad.simulators import lander

        return lander(s["values"][row])

    def outcomes(self, last_rewards: Array) -> Outputs:
        return {"landing": (last_rewards == 100).mean(-1)}  # paid for coming to rest, and only then

    def learned(self, s: Settings, own: dict[str, Array], data: Data) -> tuple[Array, str]:
        return own["landing"] > 0.5, "a landing in most episodes"


class HallwayHue(Gradient):
    name, cost = "hallway-hue", "7 min"
    question = "In a 3-D hallway, does reaching a box carry over to other hues?"
    stimulus, limits = "hue", (-360, 720)
    extra, libraries, checks = "miniworld", ("miniworld",), 4
    laptop = Gradient.laptop | {"values": list(range(0, 121, 30)), "seeds": 3, "period": 360}
    paper = Gradient.paper | {"values": list(range(0, 121, 15))}

    def learners(self, s: Settings) -> dict[str, Settings]:
        self.make_env(s, 0).close()  # so that missing GL libraries are named before any job starts
        return {"dqn": PIXEL_DQN, "ppo": PPO | {"steps": 200_000}}

    def make_env(self, s: Settings, row: int) -> Any:
        from gengrad.simulators import hallway

        return hallway(**{self.stimulus: s["values"][row]})


class HallwayOrientation(HallwayHue):
    name = "hallway-orientation"
    question = "In a grey 3-D hallway, does reaching a key carry over as it turns?"
    stimulus = "orientation"
    laptop = HallwayHue.laptop | {"values": list(range(0, 181, 30)), "seeds": 2, "period": 180}
    paper = Gradient.paper


class AnyEnv(Gradient):
    """A gradient study whose environment comes from the user, and is tried out before training."""

    def learners(self, s: Settings) -> dict[str, Settings]:
        from gengrad.simulators import for_network, is_image

        with for_network(self.make_env(s, 0)) as env:
            return {"dqn": PIXEL_DQN if is_image(env.observation_space) else VECTOR_DQN, "ppo": PPO}

    def complete(self, s: Settings) -> None:
        from gengrad.simulators import trace

        super().complete(s)
        traces, shapes = set(), set()
        for row in range(len(s["values"])):
            with self.make_env(s, row) as env:
                shapes.add(
                    (
                        env.observation_space.shape,
                        getattr(env.observation_space, "n", 0),
                        getattr(env.action_space, "n", 0),
                    )
                )
                traces.add(trace(env, 600 if len(traces) < 2 else 1))
        if len(shapes) > 1 and s["agent"] != "own":
            raise ValueError(
                f"{self.named(s)} changes the size of the observations or actions, so one agent cannot be tested on all"
            )
        if len(traces) == 1 and not s["force"]:
            raise ValueError(
                f"{self.named(s)} changes nothing: the same random play sees the same observations, "
                "rewards and endings at every value (if only skilled play meets it, add --force)"
            )

    def named(self, s: Settings) -> str:
        return s.get("vary", "the stimulus")

    def summarise(self, s: Settings, data: Data) -> dict[str, Any]:
        return super().summarise(s, data) | {"stimulus": s.get("vary", "stimulus")}


class Gym(AnyEnv):
    name, cost = "gym", "2 min"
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
        s["code"] = _fingerprint([self.source, self.maker, self.train, self.policies, self.values])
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


def _fingerprint(value: Any) -> str:
    """Digest the user's code and all that it refers to, so that no edit resumes from stale results.

    Pickle walks the objects. Installed code counts by its name; the user's own, by its content.
    """
    installed = tuple(sysconfig.get_path(key) for key in ("stdlib", "purelib", "platlib"))
    digest, seen = hashlib.sha256(), set()

    def local(module: str | None) -> bool:
        if str(module).split(".")[0] in ("gengrad", *sys.builtin_module_names):
            return False
        file = getattr(sys.modules.get(str(module)), "__file__", None) or ""
        return not file.startswith(installed) and "site-packages" not in file

    def names(code: types.CodeType) -> list[str]:
        inner = [c for c in code.co_consts if isinstance(c, types.CodeType)]
        return [*code.co_names, *(name for c in inner for name in names(c))]

    def content(x: Any) -> Any:
        if isinstance(x, types.CodeType):
            return x.co_code, x.co_consts, x.co_names
        if isinstance(x, types.FunctionType):
            used = (
                [x.__globals__.get(name) for name in names(x.__code__)]
                if local(x.__module__)
                else x.__module__
            )
            cells = [cell.cell_contents for cell in x.__closure__ or ()]
            return x.__code__, x.__defaults__, x.__kwdefaults__, cells, used
        members = sorted(
            (k, v)
            for k, v in vars(x).items()
            if not k.startswith(("__", "_abc")) or inspect.isfunction(v)
        )
        return (
            x.__name__,
            getattr(x, "__bases__", ()),
            members if local(getattr(x, "__module__", x.__name__)) else (),
        )

    class Walker(pickle.Pickler):
        def persistent_id(self, x: Any) -> Any:
            if isinstance(x, set | frozenset):  # their order differs from one process to the next
                return sorted(map(repr, x))
            if (
                type(x).__module__.startswith("torch")
                and hasattr(x, "numpy")
                and not isinstance(x, type)
            ):
                return [x.detach().cpu().numpy()]
            if isinstance(x, property | staticmethod | classmethod):
                return [getattr(x, "fget", None) or x.__func__]  # type: ignore[union-attr]
            if isinstance(x, types.CodeType | types.FunctionType | types.ModuleType | type):
                own = (
                    isinstance(x, types.CodeType)
                    or "<" in getattr(x, "__qualname__", "")
                    or local(getattr(x, "__module__", x.__name__))
                )
                if not own or id(x) in seen:
                    return getattr(x, "__qualname__", "") or getattr(x, "__name__", "code")
                seen.add(id(x))
                return [content(x)]
            return None

        def reducer_override(self, x: Any) -> Any:
            try:
                return (
                    NotImplemented
                    if isinstance(x, types.BuiltinFunctionType)
                    else x.__reduce_ex__(4)
                )
            except TypeError:  # an open file, a lock: nothing that holds a result
                return str, (type(x).__name__,)

    Walker(types.SimpleNamespace(write=digest.update), 4).dump(value)
    return digest.hexdigest()[:16]


class PeakShift(Study):
    name, cost, kind = "peak-shift", "30 s", "peak-shift"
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
        return split(range(1, len(s["values"]) + 1), s["seeds"], most) + split(
            [0], s["seeds"], most
        )

    def work(self, s: Settings, job: Job) -> Outputs:
        import dataclasses

        room, good = (
            partial(envs.room, s["size"], pixels=s["obs"] == "pixels"),
            envs.round_colour(self.rewarded),
        )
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
        probe = room(tuple((envs.round_colour(self.rewarded + shift),) for shift in self.probes))
        agent.inputs = envs.Tables(probe, rows, 1, job.rng()).inputs
        every = np.tile(np.arange(len(self.probes)), (len(rows), 1))
        facing = np.unique(probe.view[:, probe.terminal[:, 2]], axis=1)  # the goal is a step ahead
        value = [agent.values(np.tile(frames, (len(rows), 1)))[..., 2].mean(1) for frames in facing]
        approach = dataclasses.replace(probe, hurry=0).returns(probe.ask(agent.act, every))
        return {"value": np.transpose(value), "approach": approach} | agent.saved()

    def summarise(self, s: Settings, data: Data) -> dict[str, Any]:
        from gengrad.law import mean_interval

        conditions, notes = [], []
        for row, separation in enumerate([None, *s["values"]]):
            learned = data["curve"][row][:, -1] >= 0.8
            peaks = self.probes[data["value"][row].argmax(1)]
            shift, interval = mean_interval(peaks[learned]) if learned.any() else (None, None)
            if not learned.all():
                notes.append(
                    f"{self.rows(s)[row]}: {(~learned).sum()} agents scored under 0.8 and are left out of the shift."
                )
            condition = {
                "separation": separation,
                "shift": shift,
                "shift_ci": interval,
                "peaks": peaks,
            }
            conditions.append(
                condition
                | {
                    "learned": learned,
                    "value": data["value"][row],
                    "approach": data["approach"][row],
                }
            )
        away = [c for c in conditions[1:] if c["shift_ci"] and c["shift_ci"][0] > 0]
        control = (
            "unknown"
            if conditions[0]["shift"] is None
            else f"{conditions[0]['shift']:+.0f} degrees"
        )
        verdict = (
            f"The peak response lies clearly away from the punished hue at {len(away)} of "
            f"{len(s['values'])} separations. With no punished hue its displacement is {control}."
        )
        hues = {"rewarded": self.rewarded, "offsets": self.probes}
        return hues | {"conditions": conditions, "notes": notes, "verdict": verdict}


STUDIES: dict[str, Study] = {
    study.name: study()
    for study in (
        Hue, Saturation, HallwayHue, HallwayOrientation, LanderPosition, PoleLength, PeakShift, Gym,
    )
}  # fmt: skip
