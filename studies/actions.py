"""The action-generalization gap (Zhou et al. 2022), in tasks with vector or numbered states."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

import numpy as np
from gymnasium import spaces
from numpy.random import Generator

from .. import envs, law, simulators
from ..law.readers import read_tables
from ..similarity import checked_similarity, coupling, g_score
from ..simulators import limits, making, trials
from ..support import About, Array, Checked, InputError, Json
from ..support.learners import Config, TabularConfig
from ..sweep import Cell, Data, Job, Needs, Outputs, split
from . import action_views
from .study import EpisodeLimit, Episodes, Seeds, Trained, cut_notes
from .training import Sizes, copies_of, q_config, q_learner, q_needs, q_training

if TYPE_CHECKING:
    from ..agents import Learner

Copies = Annotated[
    Sequence[int], About("how many times larger each action set is", low=1, high=500, distinct=True)
]
Condition = Json  # an enlarged action set: its label, its copies, and what else sets it apart
ACTION_SETS = {"duplicate": envs.duplicate, "noop": envs.no_ops, "random": envs.random_actions}
CARTPOLE_LIMITS = {"CartPole-v0": 200, "CartPole-v1": 500}
MOST_ACTIONS = 1000


def zhou_dqn(steps: int, is_paper: bool) -> Config:
    """Return the paper's DQN for small tasks, or one of half its width, which is twice as fast."""
    return Config(
        steps=steps,
        hidden=(256, 256) if is_paper else (128, 128),
        batch=16,
        double=True,
        warmup=500,
        target_every=1,
        target_share=0.005,
    )


@dataclass(frozen=True, kw_only=True)
class ActionGap(Trained):
    """Row 0 is the baseline, on the task's own actions. Each condition has a row a variant."""

    kind = "actions"
    variants: ClassVar[tuple[str, ...]] = "dqn", "oracle", "learned"

    episodes: Episodes = 10

    views = staticmethod(action_views.views)
    records = staticmethod(action_views.records)

    def q_defaults(self) -> TabularConfig:
        """Return the settings of the study's learner."""
        raise NotImplementedError

    def conditions(self) -> list[Condition]:
        """List the enlarged action sets."""
        raise NotImplementedError

    def batch(
        self,
        condition: Condition | None,
        shape: tuple[int, int],
        rng: Generator,
        test: bool = False,
    ) -> envs.Enlarged:
        """Return the task under a condition's action set, or under its own if that is None."""
        raise NotImplementedError

    def oracle_k(self, condition: Condition, batch: envs.Enlarged) -> Array:
        """Return the oracle's K."""
        return batch.action_set.similarity

    def test(self, condition: Condition | None, agent: "Learner", rng: Generator) -> envs.Episodes:
        """Play each agent's greedy policy."""
        batch = self.batch(condition, (len(agent.similarity), self.episodes), rng, test=True)
        return envs.play(agent.act, batch)

    def checks(self) -> int:
        """Return how often an agent is tested as it learns."""
        return 20

    def cut_at(self) -> int | None:
        """Return the step at which gengrad cuts an episode, if it does."""
        return None

    @functools.cached_property
    def config(self) -> TabularConfig:
        """The learner's settings, with the user's changes."""
        return q_config(self.q_defaults(), self.learner, self.device, fixed=["discover"])

    def learners(self) -> list[Checked]:
        """Return the learner's settings."""
        return [self.config]

    def described(self) -> dict[str, object]:
        """Return the settings, with all of the learner's."""
        return self.as_dict() | {"steps": self.config.steps, "learner": self.config.as_dict()}

    def rows(self) -> list[str]:
        """Name the baseline, and each variant of each condition."""
        labels = [condition["label"] for condition in self.conditions()]
        return ["baseline", *(f"{name} {variant}" for name in labels for variant in self.variants)]

    def work(self, job: Job) -> Outputs:
        """Train the seeds of one row, and keep what each variant knows of the actions."""
        condition = None
        variant = "baseline"
        if job.rows[0] > 0:
            index, which = divmod(job.rows[0] - 1, len(self.variants))
            condition = self.conditions()[index]
            variant = self.variants[which]
        batch = self.batch(condition, (len(job.rows), copies_of(self.config)), job.rng(0))
        k = self.oracle_k(condition, batch) if condition else np.eye(batch.actions)
        config = replace(self.config, discover=variant == "learned")
        agent = q_learner(config, batch, job, k if variant == "oracle" else None)
        cut = np.zeros(len(job.rows), int)
        for step in q_training(job, agent, batch, self.checks(), cut):
            played = self.test(condition, agent, job.rng(2 + step))
            job.record(step, played.returns.mean(1))
            if limit := self.cut_at():
                cut += played.cut_at(limit).sum(1)
        outputs = agent.weights() | {"cut": cut}
        if variant == "oracle":
            outputs["similarity"] = np.tile(k, (len(job.rows), 1, 1))
        if variant == "learned":
            outputs["estimate"] = agent.similarity
        if variant == "dqn":
            outputs |= _what_moves_together(agent, k)
        return outputs

    def summarise(self, data: Data) -> Json:
        """Measure each condition's gap."""
        conditions = [self.measure(index, data) for index in range(len(self.conditions()))]
        clear = [each for each in conditions if each["gap_ci"] and each["gap_ci"][0] > 0]
        who = "DQN" if isinstance(self.config, Config) else "Q-learning"
        verdict = f"These seeds show no clear lead of the oracle over {who}."
        if clear:
            where = ", ".join(f"{each['label']} (gap {each['gap']:.2f})" for each in clear)
            verdict = f"{who} clearly trails the oracle at {where}."
        return {"conditions": conditions, "notes": self.notes(conditions, data), "verdict": verdict}

    def measure(self, index: int, data: Data) -> Json:
        """Return one condition's curves, gap and matrices."""
        first = 1 + index * len(self.variants)
        rows = {"baseline": 0} | {name: first + i for i, name in enumerate(self.variants)}
        steps = data["steps"][0][0]
        curves = {name: data["curve"][row] for name, row in rows.items()}
        found = self.conditions()[index] | {"steps": steps, "curves": curves}
        found |= law.action_gap(steps, curves)
        found["similarity"] = data["similarity"][rows["oracle"]][0]
        for key, variant in {"estimate": "learned", "coupling": "dqn"}.items():
            found[key] = None
            if key in data:
                found[key] = data[key][rows[variant]].mean(0, dtype=float).round(3)
        scores = data["g_score"][rows["dqn"]] if "g_score" in data else [np.nan]
        found["g_score"], found["g_score_ci"] = law.mean_interval(scores)
        return found

    def notes(self, conditions: Sequence[Json], data: Data) -> list[str]:
        """Give the reason for each figure that is missing."""
        notes = []
        if self.seeds == 1:
            notes.append("One seed gives no intervals.")
        if any(None in each["steps_to_threshold"].values() for each in conditions):
            notes.append("Steps to the threshold are null where the mean curve never reached it.")
        if "estimate" in data and any(each["closed"] is None for each in conditions):
            notes.append(
                "The share of the gap that is closed is unknown where there is no clear gap."
            )
        if any(np.isnan(each["g_score"]) for each in conditions):
            notes.append("The g-score needs a dense network, and both alike and unalike actions.")
        played = np.size(data["curve"]) * self.episodes
        return notes + cut_notes(np.sum(data["cut"]), played, self.cut_at() or 0)


def _what_moves_together(agent: "Learner", k: Array) -> Outputs:
    """Return a dense network's coupling of actions on its latest states, and its g-score."""
    from ..agents import DQN

    if not isinstance(agent, DQN) or agent.config.conv:
        return {}
    seen = agent.inputs(agent.replay.latest(100).before).cpu().numpy()
    layers = zip(*agent.online.as_arrays().values())
    couplings = np.array(list(map(coupling, layers, seen)), np.float32)
    return {"coupling": couplings, "g_score": np.array([g_score(m, k) for m in couplings])}


@dataclass(frozen=True, kw_only=True)
class SmallGap(ActionGap):
    """A gap in a small task, whose seeds train as populations."""

    cost = "80 s"
    paper = {"seeds": 30}

    seeds: Seeds = 8
    shuffle: Annotated[bool, About("put the actions in a random order")] = False
    similarity: Annotated[
        object, About("your own K for the oracle: a matrix, or a file that holds one")
    ] = None

    def enlarge(self, task: envs.Batch, actions: envs.ActionSet, rng: Generator) -> envs.Enlarged:
        """Return the task under an action set, perhaps shuffled."""
        if self.shuffle:  # in one order for all, so that heat maps can be averaged
            actions = actions.shuffled(np.random.default_rng(self.seed))
        return envs.Enlarged(task, actions, rng)

    def jobs(self) -> list[list[Cell]]:
        """Start the slowest rows first. More than 4 networks would overflow the cache."""
        most = 4 if isinstance(self.config, Config) else 1024
        rows = reversed(range(len(self.rows())))
        return [job for row in rows for job in split([row], self.seeds, most)]

    @functools.cached_property
    def largest(self) -> Sizes:
        """The sizes of the task under its largest action set."""
        condition = max(self.conditions(), key=lambda each: each["copies"])
        return Sizes.of(self.batch(condition, (1, 1), np.random.default_rng(0)))

    def needs(self) -> Needs:
        """Return what the largest population takes."""
        return q_needs(self.config, self.largest, max(map(len, self.jobs())))

    @functools.cached_property
    def own_k(self) -> Array | None:
        """The user's own K, read and checked."""
        if self.similarity is None:
            return None
        if len(self.conditions()) > 1 or self.shuffle:
            raise InputError("your own K fits one action set: give one condition, unshuffled")
        if isinstance(self.similarity, str | Path):
            k = read_tables(self.similarity)[0].values[0]
        else:
            try:
                k = np.array(self.similarity, float)
            except (TypeError, ValueError):
                raise InputError("similarity must be a matrix, or a file that holds one") from None
        checked_similarity(k, 1, self.largest.actions)
        return np.asarray(k)

    def oracle_k(self, condition: Condition, batch: envs.Enlarged) -> Array:
        """Return the user's K, or else the true one."""
        return batch.action_set.similarity if self.own_k is None else self.own_k

    def described(self) -> dict[str, object]:
        """Return the settings, with the user's K as numbers."""
        return super().described() | {"similarity": self.own_k}

    def check(self) -> None:
        """Refuse a task or an action set that is too large."""
        if len(self.largest.inputs) > 1:
            raise InputError("this task is seen in pixels: for Atari, use the atari study")
        if self.largest.actions > MOST_ACTIONS:
            raise InputError(
                f"an action set may hold {MOST_ACTIONS:,} actions, not {self.largest.actions:,}"
            )


@dataclass(frozen=True, kw_only=True)
class Duplicate(SmallGap):
    """The added actions copy the task's own, do nothing, or act at random."""

    name = "duplicate"
    question = "How far does DQN fall behind an oracle as actions are copied?"
    about = (
        "Each action is copied many times. Plain DQN must learn every copy anew, while an oracle "
        "is told which are alike. The gap between them is the price of not generalizing."
    )
    source = "Zhou, Allen, Asadi and Konidaris 2022"

    env: Annotated[str, About("a Gymnasium id, or module:id")] = "Pendulum-v1"
    copies: Copies = (5, 15, 50)
    agent: Annotated[Literal["dqn", "tabular"], About("who learns")] = "dqn"
    actions: Annotated[
        Literal["duplicate", "noop", "random"], About("what the added actions do")
    ] = "duplicate"
    episode_limit: EpisodeLimit = None

    def q_defaults(self) -> TabularConfig:
        """Return the paper's learner for the task."""
        is_paper = self.preset == "paper"
        if self.agent == "tabular":
            steps = self.steps or 20_000
            return TabularConfig(
                steps=steps, gamma=0.95, rate=0.2, epsilon=0.1, explore_for=0.3 * steps
            )
        if self.env.startswith("LunarLander"):
            config = zhou_dqn(self.steps or (300_000 if is_paper else 100_000), is_paper=True)
            return replace(config, rate=1e-4, replay=250_000, warmup=5000, explore_for=25_000)
        paper_steps = 20_000 if "Pendulum" in self.env else 50_000
        return zhou_dqn(self.steps or (paper_steps if is_paper else 10_000), is_paper)

    def conditions(self) -> list[Condition]:
        """List one condition for each number of copies."""
        return [{"copies": copies, "label": f"{copies}x"} for copies in self.copies]

    @functools.cached_property
    def limit(self) -> int:
        """The step at which an episode is cut."""
        with contextlib.closing(simulators.make(self.env)) as env:
            making.check_api(env)
            return limits.choose_limit(env, self.episode_limit)

    def cut_at(self) -> int:
        """Return that step."""
        return self.limit

    def real_task(self) -> simulators.Env:
        """Return the real environment, with discrete actions and an end to every episode."""
        env = limits.limited(simulators.make(self.env), self.limit)
        if isinstance(env.action_space, spaces.Discrete):
            return env
        return simulators.DiscreteActions(env)

    @functools.cached_property
    def table(self) -> envs.Table:
        """The task as a table, for a tabular agent."""
        with self.real_task() as env:
            table = simulators.finite(env)
        if table.hurry and self.limit < table.limit:
            raise InputError("a MiniGrid task's reward depends on its own limit, which it keeps")
        return replace(table, limit=min(table.limit, self.limit))

    @functools.cached_property
    def has_batched_form(self) -> bool:
        """Whether the task is Pendulum or CartPole, and the user's program has not changed it."""
        if self.env not in ("Pendulum-v1", *CARTPOLE_LIMITS):
            return False
        batched = self.batched((1, 1), np.random.default_rng(0))
        with contextlib.closing(self.real_task()) as env:
            return limits.registered_limit(env) == batched.limit and trials.agree(env, batched)

    def batched(self, shape: tuple[int, int], rng: Generator) -> envs.Dynamics:
        """Return Pendulum or CartPole in batched form."""
        if self.env == "Pendulum-v1":
            return envs.Pendulums(shape, rng)
        return envs.CartPoles(np.full(shape[0], 0.5), shape[1], rng, CARTPOLE_LIMITS[self.env])

    def task(self, shape: tuple[int, int], rng: Generator, test: bool) -> envs.Batch:
        """Return copies of the task, in the fastest form that it has."""
        if self.agent == "tabular":
            return envs.Tables(self.table, np.zeros(shape[0], int), shape[1], rng, test)
        if self.has_batched_form:
            return self.batched(shape, rng)
        agents, copies = shape
        rows = [
            [simulators.for_network(self.real_task()) for _ in range(copies)] for _ in range(agents)
        ]
        return simulators.Gyms(rows, rng)

    def batch(
        self,
        condition: Condition | None,
        shape: tuple[int, int],
        rng: Generator,
        test: bool = False,
    ) -> envs.Enlarged:
        """Return the task under a condition's action set."""
        task = self.task(shape, rng, test)
        copies = condition["copies"] if condition else 1
        return self.enlarge(task, ACTION_SETS[self.actions](task.actions, copies), rng)

    def can_pause(self) -> bool:
        """A simulator is restored by replaying its episode, which must depend on its seed alone."""
        return self.agent == "tabular" or trials.observe([self.real_task]).forgets


@dataclass(frozen=True, kw_only=True)
class SemiDuplicate(SmallGap):
    """Pendulum, where the copies of a push are weaker than the original."""

    name = "semi-duplicate"
    question = "Does DQN fall behind when the copies are weaker than the original?"
    about = (
        "As duplicate, but the copies push less hard than the original, so they are alike only in "
        "part."
    )
    source = "Zhou, Allen, Asadi and Konidaris 2022"

    values: Annotated[
        Sequence[float], About("the weak copies' strengths h", positive=True, high=1, distinct=True)
    ] = (0.2, 0.5, 0.8)
    copies: Copies = (5,)

    def q_defaults(self) -> Config:
        """Return the paper's DQN."""
        is_paper = self.preset == "paper"
        return zhou_dqn(self.steps or (20_000 if is_paper else 10_000), is_paper)

    def conditions(self) -> list[Condition]:
        """List one condition for each strength and number of copies."""
        found = []
        for copies in self.copies:
            size = f" {copies}x" if len(self.copies) > 1 else ""
            found += [{"copies": copies, "h": h, "label": f"h={h}{size}"} for h in self.values]
        return found

    def batch(
        self,
        condition: Condition | None,
        shape: tuple[int, int],
        rng: Generator,
        test: bool = False,
    ) -> envs.Enlarged:
        """Return pendulums with a torque for each strength."""
        if condition:
            actions, strengths = envs.semi_duplicate(condition["h"], condition["copies"])
        else:
            actions = envs.duplicate(3, 1)
            strengths = np.array([-1, 0, 1])
        return self.enlarge(envs.Pendulums(shape, rng, 2 * strengths), actions, rng)
