"""Gradients that are read from played episodes: their returns, or the values of their states."""

import copy
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from .. import envs
from ..support import Array, InputError
from ..sweep import Data, Outputs
from .gradient import Gradient
from .study import Episodes
from .subjects import Subjects

CHECK_EPISODES = 10  # for choosing among an agent's checkpoints
MOST_GROUPS = 20


def summary(name: str, by_episode: Array) -> Outputs:
    """Return the mean over the episodes, which come last, and the mean of each group of them."""
    groups = np.array_split(by_episode, min(by_episode.shape[-1], MOST_GROUPS), axis=-1)
    by_group = np.stack([group.mean(-1) for group in groups], axis=-1)
    return {name: by_episode.mean(-1), f"{name}_by_episode": by_group}


class Walk:
    """Notes what agents expect at each step: of their own play, or of an earlier walk's actions."""

    def __init__(self, subjects: Subjects, earlier: "Walk | None" = None) -> None:
        self.subjects = subjects
        self.earlier = earlier
        self.actions: list[list[Array]] = []  # [round][step]
        self.values: list[list[Array]] = []

    def begin(self, batch: envs.Batch | None) -> envs.Policy:
        """Return the policy for a round of episodes."""
        act = self.subjects.begin(batch)
        script = self.earlier.actions[len(self.actions)] if self.earlier else []
        actions: list[Array] = []
        values: list[Array] = []
        self.actions.append(actions)
        self.values.append(values)

        def policy(observation: Array) -> Array:
            values.append(self.subjects.expect(observation).max(-1))
            actions.append(
                script[min(len(actions), len(script) - 1)] if script else act(observation)
            )
            return actions[-1]

        return policy

    def mean_values(self, lengths: Array) -> Array:
        """Return [agent, episode]: the mean value of the states of each episode."""
        means = []
        for values, length in zip(self.values, np.split(lengths, len(self.values), axis=1)):
            is_visited = np.arange(len(values))[:, None, None] < length
            means.append(np.mean(values, axis=0, where=is_visited, dtype=float))
        return np.hstack(means)


@dataclass(frozen=True, kw_only=True)
class Episodic(Gradient):
    """A gradient study whose subclass can play episodes. Every stimulus meets the same ones."""

    paper = {"agent": "ppo", "seeds": 5, "episodes": 100}

    episodes: Episodes = 20

    def play(
        self, subjects: Subjects, places: Array, episodes: int, rng: Generator
    ) -> envs.Episodes:
        """Test each agent on the stimulus places[agent], just as it was trained."""
        raise NotImplementedError

    def shares_episodes(self) -> bool:
        """A run of format 1 drew new episodes for each stimulus, and so must its probes."""
        return self.origin is None or self.origin.plan["format"] > 1

    def play_each(
        self, subjects: Subjects, places: Array, episodes: int, rng: Generator
    ) -> envs.Episodes:
        """Play each stimulus in turn. The results are [agent, stimulus, episode]."""
        if self.shares_episodes():
            first = np.random.default_rng(rng.integers(2**63))
            lucks = [copy.deepcopy(first) for _ in places.T]
        else:
            lucks = [rng for _ in places.T]
        played = [self.play(subjects, x, episodes, luck) for x, luck in zip(places.T, lucks)]
        return envs.Episodes(*(np.stack(part, axis=1) for part in zip(*played)))

    def score(
        self, subjects: Subjects, places: Array, rng: Generator, brief: bool = False
    ) -> Outputs:
        """Return the mean and the spread of the returns."""
        played = self.play_each(subjects, places, CHECK_EPISODES if brief else self.episodes, rng)
        if not np.isfinite(played.returns).all():
            raise InputError("the task paid a reward that is NaN or infinite in a test episode")
        scores = summary("returns", played.returns) | {"spread": played.returns.std(-1)}
        return scores | self.outcomes(played, places)

    def outcomes(self, played: envs.Episodes, places: Array) -> Outputs:
        """Return any further figure of the episodes, which are [agent, stimulus, episode]."""
        return {}

    def value(self, subjects: Subjects, places: Array, homes: Array, rng: Generator) -> Outputs:
        """Repeat the actions of episodes at home under each stimulus, which gives the same states.

        If their rewards or endings then differ, the stimulus has changed where the actions lead.
        The same states cannot be had there, and the agent's own episodes stand in.
        """

        def walk(column: Array, earlier: Walk | None) -> tuple[Walk, envs.Episodes]:
            taken = Walk(subjects, earlier)
            walker = subjects._replace(begin=taken.begin)
            return taken, self.play(walker, column, self.episodes, copy.deepcopy(rng))

        at_home, expected = walk(homes, None)
        values = []
        moved = []
        for column in places.T:
            replay, played = walk(column, at_home)
            is_same = (played.length == expected.length) & np.isclose(
                played.returns, expected.returns
            )
            moved.append(~is_same.all(1))
            values.append(replay.mean_values(played.length))
            if moved[-1].any():
                free, played = walk(column, None)
                values[-1][moved[-1]] = free.mean_values(played.length)[moved[-1]]
        return summary("value", np.stack(values, axis=1)) | {"moved": np.transpose(moved)}

    def remarks(self, data: Data) -> list[str]:
        """Say so if the values are not all of the same states."""
        notes = super().remarks(data)
        if count := np.sum(data.get("moved", 0)):
            notes.append(
                f"In {count:,.0f} of {np.size(data['moved']):,} tests the stimulus changes where "
                "actions lead, so the value is that of the states which the agent visits there."
            )
        return notes
