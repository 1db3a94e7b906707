"""The action-generalization gap on the real Atari emulator."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from numpy.random import Generator

from .. import envs, simulators
from ..support import About, Array, InputError
from ..support.learners import Config
from ..sweep import Needs
from .actions import ACTION_SETS, ActionGap, Condition, Copies
from .study import Seeds
from .training import Sizes, copies_of, q_needs

if TYPE_CHECKING:
    from ..agents import Learner

PAPER_RATES = {
    "Breakout": 1e-5,
    "BeamRider": 1e-5,
    "SpaceInvaders": 1e-5,
    "MsPacman": 3e-5,
    "Pong": 3e-5,
}
EPSILON = 0.02
STACKED = 4  # frames in one observation


@dataclass(frozen=True, kw_only=True)
class Atari(ActionGap):
    """DQN with the Nature network, under duplicate, unused and idle actions."""

    name = "atari"
    question = "How much do duplicate, unused and idle actions cost DQN on Atari?"
    about = (
        "The gap between DQN and the oracle, on the real emulator. The laptop preset is too small "
        "to measure it. It needs the atari extra."
    )
    source = "Zhou, Allen, Asadi and Konidaris 2022"
    cost = "18 min"
    paper = {"sets": ["duplicate", "full", "noop"], "seeds": 5}
    libraries = ("ale-py",)
    variants = "dqn", "oracle"

    env: Annotated[str, About("the game")] = "Breakout"
    sets: Annotated[
        Sequence[Literal["duplicate", "full", "noop"]],
        About("the enlarged action sets", distinct=True),
    ] = ("duplicate",)
    copies: Copies = (5,)
    seeds: Seeds = 1

    def game(self) -> str:
        """Return the game's bare name, however it was given."""
        return re.sub(r"^ALE/|(NoFrameskip)?-v\d$", "", self.env)

    def check(self) -> None:
        """Refuse an unknown game, and copies that no set would use."""
        if list(self.sets) != ["noop"] and "duplicate" not in self.sets and self.copies != (5,):
            raise InputError("copies applies to the duplicate set, or to the noop set alone")
        if isinstance(self.config, Config) and self.config.standardise:
            raise InputError("pixels have a fixed scale here, so standardise does not apply")
        simulators.atari(self.game()).close()

    def q_defaults(self) -> Config:
        """Return the paper's DQN, or one that learns something in a laptop's time."""
        is_paper = self.preset == "paper"
        steps = self.steps or (10**7 if is_paper else 80_000)
        paper = Config(
            steps=steps,
            conv=((32, 8, 4), (64, 4, 2), (64, 3, 1)),
            hidden=(512,),
            batch=32,
            double=True,
            replay=100_000,
            epsilon=EPSILON,
            rate=PAPER_RATES.get(self.game(), 1e-4),
            warmup=10_000,
            target_every=1000,
            explore_for=10**6,
        )
        if is_paper:
            return paper
        return replace(
            paper,
            rate=2e-4,
            warmup=2000,
            learn_every=4,
            lookahead=10,
            target_every=250,
            explore_for=0.1 * steps,
            double=False,
        )

    def conditions(self) -> list[Condition]:
        """List the sets. Beside others, the no-ops make three times as many actions."""
        no_ops = self.copies if list(self.sets) == ["noop"] else [3]
        found: list[Condition] = []
        for name in self.sets:
            if name == "full":
                found.append({"set": name, "copies": None, "label": name})
                continue
            for copies in self.copies if name == "duplicate" else no_ops:
                found.append({"set": name, "copies": copies, "label": f"{name} {copies}x"})
        return found

    def span(self) -> int:
        """Return for how many steps each copy's frames must be kept."""
        assert isinstance(self.config, Config)
        return min(self.config.replay // self.config.copies, self.config.steps)

    def needs(self) -> Needs:
        """Return what the network and the frames take."""
        sizes = Sizes((84, 84, STACKED), 18 * max(self.copies), observation_bytes=8 * STACKED)
        learner = q_needs(self.config, sizes, agents=1)
        frames = (
            2.1 * 84 * 84 * self.span() * copies_of(self.config)
        )  # twice, while they are restored
        return Needs(learner.memory + frames, learner.disk)

    def checks(self) -> int:
        """Test about every 20,000 steps."""
        return min(max(self.config.steps // 20_000, 2), 200)

    def batch(
        self,
        condition: Condition | None,
        shape: tuple[int, int],
        rng: Generator,
        test: bool = False,
    ) -> envs.Enlarged:
        """Return one agent's games: whole ones for a test, and life by life for training."""
        from ..simulators.frames import Frames

        condition = condition or {"set": "duplicate", "copies": 1}
        is_full = condition["set"] == "full"
        games = simulators.Gyms(
            [[simulators.atari(self.game(), is_full) for _ in range(shape[1])]], rng
        )
        if test:
            frames = Frames(games, STACKED, 0, self.device)
        else:
            frames = Frames(simulators.Lives(games), STACKED, self.span(), self.device)
        enlarge = ACTION_SETS.get(condition["set"], envs.duplicate)
        return envs.Enlarged(frames, enlarge(games.actions, condition["copies"] or 1), rng)

    def oracle_k(self, condition: Condition, batch: envs.Enlarged) -> Array:
        """Return the true K. For the full joystick, the emulator shows it."""
        if condition["set"] == "full":
            return simulators.emulator_similarity(self.game())
        return batch.action_set.similarity

    def test(self, condition: Condition | None, agent: "Learner", rng: Generator) -> envs.Episodes:
        """Play whole games, with a little exploration, which keeps an agent from getting stuck."""
        from ..agents import DQN

        assert isinstance(agent, DQN)
        batch = self.batch(condition, (1, self.episodes), rng, test=True)
        player = agent.seeing(batch)

        def policy(seen: Array) -> Array:
            random = rng.integers(batch.actions, size=batch.shape)
            if not player.updates:  # so the first point of a curve is a random policy's score
                return random
            return np.where(rng.random(batch.shape) < EPSILON, random, player.act(seen))

        return envs.play(policy, batch)
