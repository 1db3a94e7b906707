"""The first step of a gradient: train the agents, or take those that a run has saved."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, NamedTuple, cast

import numpy as np
from numpy.random import Generator

from .. import envs
from ..simulators import Env, training
from ..simulators.mixtures import Mixture
from ..simulators.outfits import Outfit
from ..simulators.policies import Agent, Source
from ..support import About, Array, Checked, Given, InputError, require
from ..support.learners import Config, TabularConfig
from ..support.seeding import seed_globals
from ..sweep import Cell, Job, Needs, Outputs, split
from ..sweep.program import Carried
from .design import Design
from .subjects import Subjects, saved_statistics, saved_weights, take_statistics, with_statistics
from .training import Sizes, copies_of, q_config, q_learner, q_needs, q_training, vector_dqn

if TYPE_CHECKING:
    from ..agents import Auxiliary


class PPO(NamedTuple):
    """How Stable-Baselines3's PPO is trained."""

    steps: int
    arguments: Given


@dataclass(frozen=True, kw_only=True)
class Learning(Design):
    """A design, with those who learn it."""

    checks: ClassVar[int] = 10  # tests on the training stimulus; the best checkpoint is kept
    population: ClassVar[int] = 12  # the most Q-learners in one job

    agent: Annotated[Literal["dqn", "tabular", "ppo"], About("who learns")] = "dqn"
    sample: Annotated[bool, About("test a stochastic policy by sampling, not greedily")] = False

    # What a subclass says

    def task(self, place: int) -> Env:
        """Return the Gymnasium environment for the stimulus used[place]."""
        raise NotImplementedError

    def batch(self, mixtures: Array, copies: int, rng: Generator) -> envs.Batch:
        """Return the tasks on which Q-learners train, under the stimuli mixtures[agent]."""
        raise NotImplementedError

    def sizes(self) -> Sizes:
        """Return the sizes of that batch."""
        return Sizes.of(self.batch(np.zeros((1, 1), int), 1, np.random.default_rng(0)))

    def score(
        self, subjects: Subjects, places: Array, rng: Generator, brief: bool = False
    ) -> Outputs:
        """Test each agent on the stimuli places[agent]. Each output is [agent, stimulus]."""
        raise NotImplementedError

    def q_defaults(self) -> TabularConfig:
        """Return the settings of the study's Q-learner."""
        return vector_dqn(self.steps or 25_000)

    def ppo_defaults(self) -> PPO:
        """Return the settings of the study's PPO."""
        return PPO(100_000, {"n_steps": 128})

    def auxiliary(self, job: Job) -> "Auxiliary | None":
        """Return any further loss for a job's DQNs."""
        return None

    def outfits(self, batch: envs.Batch, mixtures: Array) -> list[Outfit]:
        """Return what each Q-learner is being trained behind, as it is now."""
        return [Outfit() for _ in mixtures]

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

    def learners(self) -> list[Checked]:
        """Return the Q-learner's settings. PPO's keys are Stable-Baselines3's own."""
        return [self.config] if self.trains_q() else []

    def trains_q(self) -> bool:
        """Say whether the agents are gengrad's own Q-learners."""
        return self.agent != "ppo"

    def check(self) -> None:
        """Refuse a setting that would do nothing."""
        super().check()
        if self.sample and self.trains_q():
            raise InputError("a Q-learner has no stochastic policy to sample: use --agent ppo")

    def described(self) -> dict[str, object]:
        """Return the settings, with all of the learner's."""
        return super().described() | self.described_learner()

    def described_learner(self) -> dict[str, object]:
        """Return the learner's steps and settings."""
        if self.origin:
            settings = self.origin.plan["settings"]
            return {name: settings[name] for name in ("steps", "learner", "preset")}
        if self.trains_q():
            return {"steps": self.config.steps, "learner": self.config.as_dict()}
        return {"steps": self.ppo.steps, "learner": self.ppo.arguments}

    def most_together(self) -> int:
        """Return how many agents share a job. Convolutions gain nothing by it."""
        if not self.trains_q() or (isinstance(self.config, Config) and self.config.conv):
            return 1
        return self.population

    def jobs(self) -> list[list[Cell]]:
        """Deal the agents into populations."""
        if self.origin:
            return self.origin.jobs()
        return split(range(len(self.mixtures)), self.seeds, self.most_together())

    def needs(self) -> Needs:
        """Return what the largest population takes."""
        if self.origin or not self.trains_q():
            return Needs()
        return q_needs(self.config, self.sizes(), agents=max(map(len, self.jobs())))

    def rounding_notes(self) -> list[str]:
        """Say so if PPO, which takes whole rollouts, took many more steps than it was given."""
        if self.agent != "ppo" or self.origin:
            return []
        rollout = training.PPO_COPIES * cast(int, self.ppo.arguments["n_steps"])
        taken = rollout * math.ceil(self.ppo.steps / rollout)
        if taken < 1.1 * self.ppo.steps:
            return []
        return [f"PPO learns in whole rollouts of {rollout:,} steps, so it took {taken:,}."]

    # Training

    def train(self, job: Job) -> tuple[Subjects, Outputs]:
        """Return a job's agents, trained, and the arrays from which they can be made again."""
        subjects, weights = self.train_q(job) if self.trains_q() else self.train_ppo(job)
        return subjects, weights | saved_statistics(subjects.outfits)

    def mixed_task(self, mixture: Sequence[int] | Array) -> Env:
        """Return the environment of training, which draws each episode's stimulus."""
        members = [self.task(place) for place in mixture]
        return members[0] if len(members) == 1 else Mixture(members)

    def train_q(self, job: Job) -> tuple[Subjects, Outputs]:
        """Train Q-learners, and go back to each one's best checkpoint on its own stimuli."""
        mixtures = self.members[job.rows]
        batch = self.batch(mixtures, copies_of(self.config), job.rng(0))
        agent = q_learner(self.config, batch, job, auxiliary=self.auxiliary(job))
        rng = job.rng(2)
        best_scores = np.full(len(job.rows), -np.inf)
        best_weights: Outputs = {}
        best_outfits = self.outfits(batch, mixtures)
        first_update = self.config.warmup + self.config.learn_every
        for step in q_training(job, agent, batch, self.checks, rng, best_scores, best_weights):
            outfits = self.outfits(batch, mixtures)
            own = self.score(Subjects.of_q(agent, outfits), mixtures, rng, brief=True)
            own_scores = own["returns"].mean(1)
            job.record(step, own_scores)
            if step < first_update:  # an untrained network predates the scaling of its inputs
                continue
            is_best = own_scores >= best_scores
            best_scores[is_best] = own_scores[is_best]
            best_outfits = [
                new if best else old for best, new, old in zip(is_best, outfits, best_outfits)
            ]
            for name, weights in agent.weights().items():
                best_weights.setdefault(name, weights)[is_best] = weights[is_best]
        agent.load_weights(best_weights)
        batch.close()
        return Subjects.of_q(agent, best_outfits), agent.weights()

    def train_ppo(self, job: Job) -> tuple[Subjects, Outputs]:
        """Train one PPO agent."""
        seed = int(job.rngs()[0].integers(2**31))
        mixture = self.members[job.rows]

        def own_score(checkpoint: Source) -> float:
            subjects = self.as_subjects(checkpoint, mixture[0, 0])._replace(is_learning=True)
            return float(self.score(subjects, mixture, job.rng(2), brief=True)["returns"].mean())

        arguments = {**self.ppo.arguments, "device": self.device}
        model = training.untrained_ppo(self.supplier(job, seed, self.ppo.steps), seed, arguments)
        best = training.best_of_training(model, self.ppo.steps, own_score)
        return self.as_subjects(best, mixture[0, 0]), saved_weights(best.model)

    def as_subjects(self, ppo: Source, place: int) -> Subjects:
        """Return a PPO agent, behind the wrappers that it has been trained behind."""
        assert isinstance(ppo.wrappers, Sequence)
        with self.task(place) as task:
            outfit = Outfit.of(ppo.wrappers, task)
        return Subjects.of(Agent(ppo.model, self.sample), outfit)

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
        maker = functools.partial(self.mixed_task, self.members[job.rows[0]])
        return training.Supplier(Carried(maker), seed, report)

    # Saved agents

    def recall(self, job: Job) -> Subjects:
        """Return a job's agents as the `origin` saved them."""
        assert self.origin is not None
        weights = self.origin.weights(job.cells)
        statistics = take_statistics(weights, len(job.rows))
        subjects = self.recall_q(job, weights) if self.trains_q() else self.recall_ppo(job, weights)
        return subjects._replace(outfits=list(map(with_statistics, subjects.outfits, statistics)))

    def recall_q(self, job: Job, weights: Outputs) -> Subjects:
        """Load Q-learners."""
        homes = self.members[job.rows, :1]
        batch = self.batch(homes, 1, job.rng(0))
        config = self.config
        if isinstance(config, Config):  # it will learn no more, and its weights bring their scaling
            config = dataclasses.replace(config, copies=1, replay=1, standardise=False)
        else:  # the frames of training keep their numbers, and nothing is known of the others
            tables = weights["weights"][:, : batch.observations]
            unseen = batch.observations - tables.shape[1]
            weights = {"weights": np.pad(tables, [(0, 0), (0, unseen), (0, 0)])}
        agent = q_learner(config, batch, job)
        agent.load_weights(weights)
        outfits = self.outfits(batch, homes)
        batch.close()
        return Subjects.of_q(agent, outfits)

    def recall_ppo(self, job: Job, weights: Outputs) -> Subjects:
        """Load one PPO agent."""
        home = self.members[job.rows[0], 0]
        arguments = {**self.ppo.arguments, "device": self.device}
        model = training.saved_ppo(functools.partial(self.task, home), arguments, weights)
        return self.as_subjects(Source.of(model), home)
