"""Atari games, with the standard preprocessing."""

import hashlib
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces, wrappers

from ..envs import Batch, Step
from ..support import Array, Json
from .gyms import Gyms
from .making import Env, make

Emulator = Any  # ale_py's interface
JOYSTICK = 18  # actions


def _emulator(env: Env) -> Emulator:
    return env.get_wrapper_attr("ale")


class _Fire(gym.Wrapper[Array, int, Array, int]):
    def reset(self, *, seed: int | None = None, options: Json | None = None) -> tuple[Array, Json]:
        seen, info = self.env.reset(seed=seed)
        names = self.get_wrapper_attr("get_action_meanings")()
        if "FIRE" in names:
            seen, *_ = self.env.step(names.index("FIRE"))
        return seen, info


def atari(game: str, full: bool = False) -> Env:
    """Return a game as Zhou et al. play it, perhaps with the `full` joystick.

    That is: no sticky actions, up to 30 no-ops and a press of FIRE at the start, 4 frames to a
    step, 84 x 84 greys, at most 4,500 steps, and unclipped scores.
    """
    env = make(
        f"ALE/{game}-v5",
        frameskip=1,
        repeat_action_probability=0,
        full_action_space=full,
        obs_type="ram",  # the preprocessing reads the screen itself, and only when it needs to
    )
    screen = _emulator(env).getScreenDims()  # not every game's is 210 x 160
    env.unwrapped.observation_space = spaces.Box(0, 255, screen, np.uint8)
    preprocessed = wrappers.AtariPreprocessing(env, grayscale_newaxis=True)
    return wrappers.TimeLimit(_Fire(preprocessed), 4500)


class Lives(Batch):
    """Games as they are trained on: a reward counts by its sign, and a lost life as an ending."""

    def __init__(self, batch: Gyms) -> None:
        self.batch = batch
        self.shape = batch.shape
        self.actions = batch.actions
        self.observation = batch.observation
        self.emulators = [_emulator(env) for env in batch.envs]

    def lives(self) -> Array:
        """Return the lives that each game has left."""
        return np.reshape([emulator.lives() for emulator in self.emulators], self.shape)

    def step(self, action: Array, wanted: Array | None = None) -> Step:
        """Play one step."""
        had = self.lives()
        step = self.batch.step(action, wanted)
        lost = self.lives() < had
        self.observation = self.batch.observation
        return step._replace(
            reward=np.sign(step.reward), terminated=step.terminated | lost, ended=step.ended | lost
        )

    def state_dict(self) -> Json:
        """Return where every game stands."""
        return self.batch.state_dict()

    def load_state_dict(self, state: Json) -> None:
        """Put every game back there."""
        self.batch.load_state_dict(state)
        self.observation = self.batch.observation


def emulator_similarity(game: str, states: int = 40) -> Array:
    """Return K for the 18 joystick actions, as the emulator shows it.

    Of the states in which any action matters, it is the share in which holding either action for
    12 frames leaves the same screen. Under half counts as 0.
    """
    rng = np.random.default_rng(0)
    are_same = []
    with atari(game, full=True) as env:
        env.reset(seed=0)
        for _ in range(states):
            for action in rng.integers(JOYSTICK, size=10):
                _, _, terminated, truncated, _ = env.step(action)
                if terminated or truncated:
                    env.reset()
            screens = _screen_after_each_action(_emulator(env))
            if len(set(screens)) > 1:
                are_same.append(screens[:, None] == screens)
    if not are_same:
        return np.eye(JOYSTICK)
    share = np.mean(are_same, axis=0)
    return np.where(share >= 0.5, share, 0)


def _screen_after_each_action(emulator: Emulator) -> Array:
    start = emulator.cloneState()
    digests = []
    for action in emulator.getLegalActionSet():
        for _ in range(12):
            emulator.act(action)
        digests.append(hashlib.sha256(emulator.getScreen()).hexdigest())
        emulator.restoreState(start)
    return np.array(digests)
