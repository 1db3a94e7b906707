"""What every gradient study does: train on each value of a stimulus, test on all, fit the law."""

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal, NamedTuple, cast

import numpy as np
from numpy.random import Generator

from .. import envs, law
from ..simulators import Env, training
from ..simulators.outfits import Outfit
from ..simulators.policies import Agent, Source
from ..support import About, Array, Given, InputError, Json, require
from ..support.learners import Config, TabularConfig
from ..support.seeding import seed_globals
from ..sweep import Cell, Data, Job, Needs, Outputs, split
from ..sweep.program import Carried
from . import gradient_views
from .study import Trained
from .training import Sizes, copies_of, q_config, q_learner, q_needs, q_training

Values = Annotated[Sequence[object], About("the stimulus values", distinct=True)]
Period = Annotated[
    float | None, About("the period of a stimulus that goes round a circle", positive=True)
]
CHECK_EPISODES = 10  # for choosing among an agent's checkpoints


def vector_dqn(steps: int) -> Config:
    """Return the usual DQN for a task whose observation is a vector."""
    return Config(
        steps=steps,
        copies=8,
        hidden=(128, 128),
        batch=64,
        double=True,
        lookahead=5,
        rate=1e-3,
        final_rate=1e-4,
        target_every=50,
        explore_for=0.15 * steps,
        warmup=200,
        replay=100_000,
        standardise=True,
        reward_scale=0.1,
    )


def pixel_dqn(steps: int) -> Config:
    """Return the usual DQN for a task that is seen in pixels."""
    return Config(
        steps=steps,
        copies=8,
        conv=((16, 8, 4), (16, 4, 2)),
        hidden=(128,),
        batch=32,
        double=True,
        lookahead=16,
        hold=(2,),
        gamma=0.98,
        rate=1e-3,
        final_rate=1e-4,
        target_every=50,
        explore_for=0.2 * steps,
        warmup=100,
        replay=30_000,
    )


class PPO(NamedTuple):
    """How Stable-Baselines3's PPO is trained."""

    steps: int
    arguments: Given


class Subjects(NamedTuple):
    """Trained agents, ready to be tested: a population of Q-learners, or one outside agent."""

    begin: Callable[[envs.Batch | None], envs.Policy]  # gives the policy for a round of episodes
    outfits: Sequence[Outfit]  # what each agent was trained behind
    outsider: Agent | None = None

    @classmethod
    def of(cls, agent: Agent, outfit: Outfit) -> "Subjects":
        """Take one agent that is not gengrad's own."""
        return cls(agent.begin, [outfit], agent)


@dataclass(frozen=True, kw_only=True)
class Gradient(Trained):
    """A gradient study. A subclass says how its task is made, trained on in a batch, and scored."""

    kind = "gradient"
    paper = {"agent": "ppo", "seeds": 5}
    stimulus: ClassVar[str] = "stimulus"
    bounds: ClassVar[tuple[float, float] | None] = None  # where only numbers make sense
    known_floor: ClassVar[float | None] = None  # the score of an agent that is wholly lost
    checks: ClassVar[int] = 10  # tests on the training stimulus; the best checkpoint is kept
    population: ClassVar[int] = 12  # the most Q-learners in one job

    values: Values
    agent: Annotated[Literal["dqn", "tabular", "ppo"], About("who learns")] = "dqn"
    sample: Annotated[bool, About("test a stochastic policy by sampling, not greedily")] = False
    floor: Annotated[float | None, About("the score that means that nothing carried over")] = None
    period: Period = None

    views = staticmethod(gradient_views.views)
    live_views = staticmethod(gradient_views.live_views)
    records = staticmethod(gradient_views.records)

    # What a subclass says

    def task(self, row: int) -> Env:
        """Return the Gymnasium environment for the stimulus values[row]."""
        raise NotImplementedError

    def batch(self, rows: Array, copies: int, rng: Generator) -> envs.Batch:
        """Return the tasks on which Q-learners train, one of the `rows` for each."""
        raise NotImplementedError

    def sizes(self) -> Sizes:
        """Return the sizes of that batch."""
        return Sizes.of(self.batch(np.zeros(1, int), 1, np.random.default_rng(0)))

    def score(
        self, subjects: Subjects, rows: Array, rng: Generator, brief: bool = False
    ) -> Outputs:
        """Test each agent on the stimuli rows[agent]. Each output is [agent, stimulus]."""
        raise NotImplementedError

    def learned(self, own: Outputs, data: Data) -> tuple[Array, str]:
        """Return which agents [seed, stimulus] learned their own task, and the rule in words."""
        raise NotImplementedError

    def q_defaults(self) -> TabularConfig:
        """Return the settings of the study's Q-learner."""
        return vector_dqn(self.steps or 25_000)

    def ppo_defaults(self) -> PPO:
        """Return the settings of the study's PPO."""
        return PPO(100_000, {"n_steps": 128})

    def chance(self, job: Job) -> Outputs:
        """Return a random policy's returns on each agent's stimulus, if the study needs them."""
        return {}

    def finite(self, row: int) -> list[envs.Table]:
        """Return the task as tables that together hold every start, or none if it is not finite."""
        return []

    # Settings

    @functools.cached_property
    def config(self) -> TabularConfig:
        """The Q-learner's settings, with the user's changes."""
        defaults = self.q_defaults()
        if self.agent == "tabular" and isinstance(defaults, Config):
            raise InputError(f"{self.name} takes --agent dqn or ppo, not tabular")
        return q_config(defaults, self.learner, self.device, fixed=["discover"])

    @functools.cached_property
    def ppo(self) -> PPO:
        """PPO's settings, with the user's changes."""
        require("sb3")
        steps, arguments = self.ppo_defaults()
        changes = training.check_ppo_arguments(self.learner) if self.learner else {}
        return PPO(self.steps or steps, {**arguments, **changes})

    def trains_q(self) -> bool:
        """Say whether the agents are gengrad's own Q-learners."""
        return self.agent != "ppo"

    def stimulus_name(self) -> str:
        """Return what the stimulus is called."""
        return self.stimulus

    def stimuli(self) -> list[Hashable]:
        """Return the values as a result holds them: numbers, or else text."""
        return [x if isinstance(x, int | float | str) else repr(x) for x in self.values]

    def numbers(self) -> list[float]:
        """Return the values, or refuse them if they are not all numbers within the bounds."""
        low, high = self.bounds or (-math.inf, math.inf)
        found = []
        for value in self.values:
            if not isinstance(value, int | float) or not low <= value <= high:
                wanted = f"a number from {low} to {high}" if self.bounds else "a number"
                raise InputError(f"{self.stimulus_name()} must be {wanted}, not {value!r}")
            found.append(value)
        return found

    def check(self) -> None:
        """Refuse too few stimuli, and settings that would do nothing."""
        if len(self.values) < 2:
            raise InputError("a gradient needs at least 2 stimuli: list them with --values")
        if self.bounds or self.period:
            self.numbers()
        if self.sample and self.trains_q():
            raise InputError("a Q-learner has no stochastic policy to sample: use --agent ppo")

    def described(self) -> dict[str, object]:
        """Return the settings, with all of the learner's."""
        return self.as_dict() | {"values": self.stimuli()} | self.described_learner()

    def described_learner(self) -> dict[str, object]:
        """Return the learner's steps and settings."""
        if self.trains_q():
            return {"steps": self.config.steps, "learner": self.config.as_dict()}
        return {"steps": self.ppo.steps, "learner": self.ppo.arguments}

    def rows(self) -> list[str]:
        """Name the stimuli."""
        return [f"{x:.10g}" if isinstance(x, float) else str(x) for x in self.stimuli()]

    def most_together(self) -> int:
        """Return how many agents share a job. Convolutions gain nothing by it."""
        if not self.trains_q() or (isinstance(self.config, Config) and self.config.conv):
            return 1
        return self.population

    def jobs(self) -> list[list[Cell]]:
        """Deal the agents into populations."""
        return split(range(len(self.values)), self.seeds, self.most_together())

    def needs(self) -> Needs:
        """Return what the largest population takes."""
        if not self.trains_q():
            return Needs()
        return q_needs(self.config, self.sizes(), agents=max(map(len, self.jobs())))

    # Work

    def work(self, job: Job) -> Outputs:
        """Train each agent on its stimulus, and test it on all of them with fresh episodes."""
        subjects, kept = self.train_q(job) if self.trains_q() else self.train_outside(job)
        every = np.tile(np.arange(len(self.values)), (len(job.rows), 1))
        scores = self.score(subjects, every, job.rng(3))
        job.picture = scores["returns"]
        return scores | kept | saved_statistics(subjects.outfits) | self.chance(job)

    def train_q(self, job: Job) -> tuple[Subjects, Outputs]:
        """Train Q-learners, and go back to each one's best checkpoint on its own stimulus."""
        batch = self.batch(job.rows, copies_of(self.config), job.rng(0))
        agent = q_learner(self.config, batch, job)
        rng = job.rng(2)
        best_scores = np.full(len(job.rows), -np.inf)
        best_weights: Outputs = {}
        best_outfits = self.outfits(batch, job.rows)
        for step in q_training(job, agent, batch, self.checks, rng, best_scores, best_weights):
            outfits = self.outfits(batch, job.rows)
            subjects = Subjects(lambda _: agent.act, outfits)
            own = self.score(subjects, job.rows[:, None], rng, brief=True)["returns"][:, 0]
            job.record(step, own)
            if (
                step < self.config.warmup + self.config.learn_every
            ):  # an untrained network predates the scaling of its inputs
                continue
            is_best = own >= best_scores
            best_scores[is_best] = own[is_best]
            best_outfits = [
                new if best else old for best, new, old in zip(is_best, outfits, best_outfits)
            ]
            for name, weights in agent.weights().items():
                best_weights.setdefault(name, weights)[is_best] = weights[is_best]
        agent.load_weights(best_weights)
        batch.close()
        return Subjects(lambda _: agent.act, best_outfits), agent.weights()

    def outfits(self, batch: envs.Batch, rows: Array) -> list[Outfit]:
        """Return what each Q-learner is being trained behind, as it is now."""
        return [Outfit() for _ in rows]

    def train_outside(self, job: Job) -> tuple[Subjects, Outputs]:
        """Train one PPO agent."""
        seed = int(job.rngs()[0].integers(2**31))
        supplier = self.supplier(job, seed, self.ppo.steps)
        row = job.rows[0]

        def tested(checkpoint: Source) -> Subjects:
            assert isinstance(checkpoint.wrappers, Sequence)
            with self.task(row) as task:
                outfit = Outfit.of(checkpoint.wrappers, task)
            return Subjects.of(Agent(checkpoint.model, self.sample), outfit)

        def own_score(checkpoint: Source) -> float:
            scores = self.score(tested(checkpoint), np.array([[row]]), job.rng(2), brief=True)
            return float(scores["returns"].item())

        arguments = {**self.ppo.arguments, "device": self.device}
        best = training.ppo(supplier, seed, self.ppo.steps, own_score, arguments)
        return tested(best), saved_weights(best.model)

    def supplier(self, job: Job, seed: int, steps: int) -> training.Supplier:
        """Return the `make_env` for an outside training, whose progress is read from its steps."""
        count = 0
        returns: list[float] = []

        def report(episode_return: float | None) -> None:
            nonlocal count
            count += 1
            if episode_return is not None:
                returns.append(episode_return)
            next_point = (len(job.steps) + 1) * steps / 20
            if returns and next_point <= min(count, steps):
                job.record(count, [np.mean(returns)])
                returns.clear()
            job.tick(0.85 * min(count / steps, 1))

        seed_globals(seed)
        return training.Supplier(Carried(functools.partial(self.task, job.rows[0])), seed, report)

    # Summary

    def summarise(self, data: Data) -> Json:
        """Leave out the agents that did not learn, and test the law on the rest."""
        names: list[str] = [name for name in ("returns", "spread", "landing") if name in data]
        tests = {name: np.swapaxes(data[name], 0, 1) for name in names}  # [seed, trained, tested]
        returns = tests["returns"]
        own = {name: np.diagonal(x, 0, 1, 2) for name, x in tests.items()}
        learned, rule = self.learned(own, data)
        scores = np.where(learned[..., None], returns, np.nan)
        result = law.fit_law(
            scores,
            self.known_floor if self.floor is None else self.floor,
            stimuli=self.stimuli(),
            period=self.period,
            measure="sampled return" if self.sample else "greedy return",
            excuses=dict.fromkeys(self.stimuli(), "no agent learned it"),
        )
        result["stimulus"] = self.stimulus_name()
        result["returns"] = returns
        result["failed"] = [
            {
                "stimulus": self.stimuli()[row],
                "seed": self.seed + i,
                "score": own["returns"][i, row],
            }
            for i, row in np.argwhere(~learned)
        ]
        if result["failed"]:
            count = f"{len(result['failed'])} of {learned.size} agents"
            note = f"{count} did not reach {rule} on their own stimulus, and are left out."
            result["notes"].insert(0, note)
        if "landing" in tests:
            result["landing_rate"] = tests["landing"]
        if "chance" in data:
            result["chance"] = float(np.mean(data["chance"]))
        result["notes"] += self.rounding_notes()
        result["neutrality"] = self.neutrality()
        if result["neutrality"] is None:
            result["notes"].append("Neutrality is computed for small finite tasks alone.")
        return result

    def rounding_notes(self) -> list[str]:
        """Say so if PPO, which takes whole rollouts, took many more steps than it was given."""
        if self.agent != "ppo":
            return []
        rollout = training.PPO_COPIES * cast(int, self.ppo.arguments["n_steps"])
        taken = rollout * math.ceil(self.ppo.steps / rollout)
        if taken < 1.1 * self.ppo.steps:
            return []
        return [f"PPO learns in whole rollouts of {rollout:,} steps, so it took {taken:,}."]

    def neutrality(self) -> Array | None:
        """Return the PSM between the same starts under each two stimuli, if it can be had."""
        try:
            tasks = [self.finite(row) for row in range(len(self.values))]
            return law.neutrality(tasks) if tasks[0] else None
        except InputError:  # the task is not finite, or is past PSM's limit
            return None


def saved_weights(model: object) -> Outputs:
    """Return the weights of an outside agent, if it is made of torch modules."""
    module = getattr(model, "policy", model)
    state = module.state_dict() if hasattr(module, "named_parameters") else {}  # type: ignore[attr-defined]
    tensors = {name: x for name, x in state.items() if hasattr(x, "numpy")}
    return {f"weights.{name}": x.cpu().float().numpy()[None] for name, x in tensors.items()}


def saved_statistics(outfits: Sequence[Outfit]) -> Outputs:
    """Return the statistics of the task's own normalisers, for each agent."""
    saved = {}
    for i, by_agent in enumerate(zip(*(outfit.statistics for outfit in outfits))):
        saved[f"weights.normaliser.{i}.mean"] = np.array([each.mean for each in by_agent])
        saved[f"weights.normaliser.{i}.var"] = np.array([each.var for each in by_agent])
    return saved
