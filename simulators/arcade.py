"""Atari games, with the standard preprocessing."""

import hashlib
from typing import Any, cast

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers

from ..envs import Array, Batch, Step
from .gyms import Gyms
from .making import Env, make


class _Fire(gym.Wrapper[Array, int, Array, int]):
    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[Array, dict[str, Any]]:
        seen, info = self.env.reset(seed=seed)
        names = cast(Any, self.unwrapped).get_action_meanings()
        return (self.env.step(names.index("FIRE"))[0] if "FIRE" in names else seen), info


def atari(game: str, full: bool = False) -> Env:
    """Return a game as Zhou et al. play it: no sticky actions, up to 30 no-ops and a press of FIRE
    at the start, 4 frames to a step, 84 x 84 greys, at most 4,500 steps, and unclipped scores."""
    env = make(
        f"ALE/{game}-v5",
        frameskip=1,
        repeat_action_probability=0,
        full_action_space=full,
        obs_type="ram",
    )
    screen = cast(Any, env.unwrapped).ale.getScreenDims()  # not every game's is 210 x 160
    env.unwrapped.observation_space = spaces.Box(0, 255, screen, np.uint8)
    return wrappers.TimeLimit(_Fire(wrappers.AtariPreprocessing(env, grayscale_newaxis=True)), 4500)


class Lives(Batch):
    """Games as they are trained on: a reward counts by its sign, and a lost life as an ending."""

    KEPT = "batch", "observation"

    def __init__(self, batch: Gyms) -> None:
        self.batch, self.shape, self.actions = batch, batch.shape, batch.actions
        self.observation = batch.observation
        self.games = [cast(Any, env.unwrapped).ale for env in batch.envs]

    def step(self, action: Array, wanted: Array | None = None) -> Step:
        lives = [game.lives() for game in self.games]
        step = self.batch.step(action, wanted)
        lost = np.reshape([game.lives() < had for game, had in zip(self.games, lives)], self.shape)
        self.observation = self.batch.observation
        return step._replace(
            reward=np.sign(step.reward), terminated=step.terminated | lost, ended=step.ended | lost
        )


def emulator_similarity(game: str, states: int = 40) -> Array:
    """Return K for the 18 joystick actions: of the states in which any action matters, the share
    in which holding either action for 12 frames leaves the same screen. Under half counts as 0."""
    rng, same, count = np.random.default_rng(0), np.zeros((18, 18)), 0
    with atari(game, full=True) as env:
        env.reset(seed=0)
        ale = cast(Any, env.unwrapped).ale
        for _ in range(states):
            for action in rng.integers(18, size=10):
                if any(env.step(action)[2:4]):
                    env.reset()
            start, screens = ale.cloneState(), []
            for action in ale.getLegalActionSet():
                for _ in range(12):
                    ale.act(action)
                screens.append(hashlib.sha256(ale.getScreen()).digest())
                ale.restoreState(start)
            if len(set(screens)) > 1:
                same, count = same + (np.array(screens)[:, None] == np.array(screens)), count + 1
    return np.where(same >= count / 2, same / count, 0) if count else np.eye(18)
