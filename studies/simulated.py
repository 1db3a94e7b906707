"""Gradients in any Gymnasium task, which is stepped and tested by playing real episodes."""

import contextlib
import functools
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from .. import envs
from ..simulators import Env, Gyms, for_network, limits
from ..simulators.gyms import random_action
from ..simulators.outfits import Outfit, detach, merge
from ..support import Array, InputError, Json
from ..support.seeding import seed_globals
from ..sweep import Data, Job, Outputs
from .gradient import CHECK_EPISODES, Gradient, Subjects
from .study import EpisodeLimit, Episodes, cut_notes

CHANCE_EPISODES = 20


@dataclass(frozen=True, kw_only=True)
class GymGradient(Gradient):
    """A gradient study whose subclass needs only `make_env`."""

    paper = {"agent": "ppo", "seeds": 5, "episodes": 100}

    episodes: Episodes = 20
    episode_limit: EpisodeLimit = None

    def make_env(self, value: object) -> Env:
        """Return the environment for one value of the stimulus."""
        raise NotImplementedError

    @functools.cached_property
    def limits(self) -> list[int]:
        """The step at which an episode is cut, under each stimulus."""
        found = []
        for value in self.values:
            with self.make_env(value) as env:
                found.append(limits.choose_limit(env, self.episode_limit))
        return found

    def task(self, row: int) -> Env:
        """Return the environment, with an end to every episode."""
        return limits.limited(self.make_env(self.values[row]), self.limits[row])

    def batch(self, rows: Array, copies: int, rng: Generator) -> Gyms:
        """Return real environments, as a network takes them."""
        return Gyms([[for_network(self.task(row)) for _ in range(copies)] for row in rows], rng)

    def outfits(self, batch: envs.Batch, rows: Array) -> list[Outfit]:
        """Return each agent's wrappers, with the statistics of all its copies of the task."""
        assert isinstance(batch, Gyms)
        copies = batch.shape[1]
        found = []
        for i, row in enumerate(rows):
            wrappers = merge([detach(env) for env in batch.envs[i * copies : (i + 1) * copies]])
            with self.task(row) as task:
                found.append(Outfit.of(wrappers, task))
        return found

    def play(self, subjects: Subjects, rows: Array, episodes: int, rng: Generator) -> envs.Episodes:
        """Test each agent on the stimulus rows[agent], just as it was trained."""
        outsider = subjects.outsider
        # A plain function may remember its episode, so it plays one at a time.
        copies = envs.copies_for(episodes, 1 if outsider and not outsider.is_batched else 10)
        tasks = [
            [outfit.dress(self.task(row)) for _ in range(copies)]
            for outfit, row in zip(subjects.outfits, rows, strict=True)
        ]
        with contextlib.closing(Gyms(tasks, rng, raw=outsider is not None)) as batch:
            return envs.play_many(subjects.begin, batch, episodes)

    def score(
        self, subjects: Subjects, rows: Array, rng: Generator, brief: bool = False
    ) -> Outputs:
        """Play each stimulus in turn. An outside agent meets the same episodes under each."""
        episodes = CHECK_EPISODES if brief else self.episodes
        seed = int(rng.integers(2**31)) if subjects.outsider else 0
        played = []
        for column in rows.T:
            if subjects.outsider and not brief:
                seed_globals(seed)
            luck = np.random.default_rng(seed) if subjects.outsider else rng
            played.append(self.play(subjects, column, episodes, luck))
        found = envs.Episodes(*(np.stack(part, axis=1) for part in zip(*played)))
        if not np.isfinite(found.returns).all():
            raise InputError("the task paid a reward that is NaN or infinite in a test episode")
        cut = found.cut_at(np.array(self.limits)[rows][..., None])
        scores = {"returns": found.returns.mean(-1), "spread": found.returns.std(-1)}
        return scores | {"cut": cut.sum(-1)} | self.outcomes(found)

    def outcomes(self, played: envs.Episodes) -> Outputs:
        """Return any further figure of the episodes, which are [agent, stimulus, episode]."""
        return {}

    def chance(self, job: Job) -> Outputs:
        """Return a random policy's returns on each agent's stimulus, the mark that it must beat."""
        returns = []
        for row, rng in zip(job.rows, job.rngs()):
            with Outfit().dress(self.task(row)) as env:
                returns.append(_random_returns(env, min(self.episodes, CHANCE_EPISODES), rng))
        return {"chance": np.array(returns)}

    def learned(self, own: Outputs, data: Data) -> tuple[Array, str]:
        """An agent has learned if it clearly beats a random policy."""
        chance = np.array(data["chance"]).reshape(len(self.values), -1)
        error = np.sqrt(chance.var(1) / chance.shape[1] + own["spread"] ** 2 / self.episodes)
        lead = own["returns"] - chance.mean(1)
        return lead > 2 * error, "two standard errors above a random policy"

    def summarise(self, data: Data) -> Json:
        """Add the count of episodes that were cut short."""
        result = super().summarise(data)
        cut = np.array(data["cut"])
        result["episodes_cut"] = int(cut.sum())
        met = [limit for limit, count in zip(self.limits, cut.sum((0, 1))) if count]
        result["notes"] += cut_notes(cut.sum(), cut.size * self.episodes, max(met, default=0))
        return result


def _random_returns(env: Env, episodes: int, rng: Generator) -> Array:
    env.action_space.seed(int(rng.integers(2**31)))

    def policy(observation: Array) -> Array:
        return np.fromiter([random_action(env)], object)[None]

    seeds = rng.integers(2**31, size=episodes).tolist()
    played = [envs.play(policy, Gyms([[env]], [seed], raw=True)) for seed in seeds]
    return np.array([episode.returns.item() for episode in played])
