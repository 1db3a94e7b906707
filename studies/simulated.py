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
from ..support import Array
from ..support.seeding import seed_globals
from ..sweep import Data, Job, Outputs
from .episodic import Episodic
from .study import EpisodeLimit, cut_notes
from .subjects import Subjects

CHANCE_EPISODES = 20
ABOVE_CHANCE = "two standard errors above a random policy"


@dataclass(frozen=True, kw_only=True)
class GymGradient(Episodic):
    """A gradient study whose subclass needs only `make_env`."""

    episode_limit: EpisodeLimit = None

    def make_env(self, value: object) -> Env:
        """Return the environment for one value of the stimulus."""
        raise NotImplementedError

    @functools.cached_property
    def limits(self) -> list[int]:
        """The step at which an episode is cut, under each stimulus."""
        found = []
        for value in self.used:
            with self.make_env(value) as env:
                found.append(limits.choose_limit(env, self.episode_limit))
        return found

    def task(self, place: int) -> Env:
        """Return the environment, with an end to every episode."""
        return limits.limited(self.make_env(self.used[place]), self.limits[place])

    def batch(self, mixtures: Array, copies: int, rng: Generator) -> Gyms:
        """Return real environments, as a network takes them."""
        rows = [[for_network(self.mixed_task(each)) for _ in range(copies)] for each in mixtures]
        return Gyms(rows, rng)

    def outfits(self, batch: envs.Batch, mixtures: Array) -> list[Outfit]:
        """Return each agent's wrappers, with the statistics of all its copies of the task."""
        assert isinstance(batch, Gyms)
        copies = batch.shape[1]
        found = []
        for i, place in enumerate(mixtures[:, 0]):
            wrappers = merge([detach(env) for env in batch.envs[i * copies : (i + 1) * copies]])
            with self.task(place) as task:
                found.append(Outfit.of(wrappers, task))
        return found

    def play(
        self, subjects: Subjects, places: Array, episodes: int, rng: Generator
    ) -> envs.Episodes:
        """Play in real environments."""
        outsider = subjects.outsider
        most = 10
        if outsider:  # a plain function may remember its episode, so it plays one at a time
            most = 50 if outsider.is_batched else 1
            if not subjects.is_learning:
                seed_globals(int(rng.integers(2**31)))
        copies = envs.copies_for(episodes, most)
        tasks = [
            [outfit.dress(self.task(place)) for _ in range(copies)]
            for outfit, place in zip(subjects.outfits, places, strict=True)
        ]
        with contextlib.closing(Gyms(tasks, rng, raw=outsider is not None)) as batch:
            return envs.play_many(subjects.begin, batch, episodes)

    def outcomes(self, played: envs.Episodes, places: Array) -> Outputs:
        """Count the episodes that were cut short."""
        return {"cut": played.cut_at(np.array(self.limits)[places][..., None]).sum(-1)}

    def chance(self, job: Job) -> Outputs:
        """Return a random policy's returns on each agent's stimuli, the mark that it must beat."""
        mixtures = self.members[job.rows]
        return {"chance": np.array(list(map(self.random_returns, mixtures, job.rngs())))}

    def random_returns(self, mixture: Array, rng: Generator) -> Array:
        """Return a random policy's returns on one mixture."""
        with contextlib.closing(Outfit().dress(self.mixed_task(mixture))) as env:
            return _random_returns(env, min(self.episodes, CHANCE_EPISODES), rng)

    def learned(self, own: Outputs, data: Data) -> tuple[Array, str]:
        """An agent has learned if it clearly beats a random policy."""
        chance = np.array(data["chance"]).reshape(len(data["chance"]), -1)
        error = np.sqrt(chance.var(1) / chance.shape[1] + own["spread"] ** 2 / self.episodes)
        lead = own["returns"] - chance.mean(1)
        return lead > 2 * error, ABOVE_CHANCE

    def remarks(self, data: Data) -> list[str]:
        """Add the count of episodes that were cut short."""
        if "cut" not in data:
            return super().remarks(data)
        cut = np.array(data["cut"])
        met = np.array(self.limits)[self.columns][cut.sum((0, 1)) > 0]
        notes = cut_notes(cut.sum(), cut.size * self.episodes, met.max(initial=0))
        return super().remarks(data) + notes


def _random_returns(env: Env, episodes: int, rng: Generator) -> Array:
    env.action_space.seed(int(rng.integers(2**31)))

    def policy(observation: Array) -> Array:
        return np.fromiter([random_action(env)], object)[None]

    seeds = rng.integers(2**31, size=episodes).tolist()
    played = [envs.play(policy, Gyms([[env]], [seed], raw=True)) for seed in seeds]
    return np.array([episode.returns.item() for episode in played])
