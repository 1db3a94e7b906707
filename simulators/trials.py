"""What random play shows of a task, before any training."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..envs import Dynamics
from ..support.seeding import seed_globals
from .gyms import action_mask, random_action
from .making import Env

STEPS = 600
BRIEF = 150


class Habits(NamedTuple):
    """How a task behaves, which decides how it may be run."""

    varies: bool = True  # the stimulus changes what random play sees
    repeats: bool = True  # once the global generators are seeded too, a seed fixes an episode
    forgets: bool = True  # an episode depends on nothing but its seed, so that it can be replayed
    apart: bool = True  # making one environment leaves the others as they were
    simulator: str = ""  # the name of its class


def trace(env: Env, steps: int, luck: int = 0) -> list[bytes]:
    """Return a digest of each step of fixed random play. `luck` seeds the global generators."""
    seed_globals(luck)
    rng = np.random.default_rng(0)
    env.action_space.seed(0)
    seen = hashlib.sha256()
    digests = []
    ended = True
    action = None
    for t in range(steps):
        if ended:
            seen.update(_bytes(env.reset(seed=t)[0]))
        if t == 0 or rng.random() < 0.3 or action_mask(env) is not None:  # held actions go further
            action = random_action(env)
        observation, reward, terminated, truncated, _ = env.step(action)
        seen.update(_bytes((observation, reward, terminated, truncated)))
        digests.append(seen.digest())
        ended = terminated or truncated
    return digests


def _bytes(value: object) -> bytes:
    if isinstance(value, Mapping):
        value = tuple(value.values())
    if isinstance(value, tuple):
        return b"".join(map(_bytes, value))
    array = np.asarray(value)
    return repr(value).encode() if array.dtype == object else array.tobytes()


def observe(makers: Sequence[Callable[[], Env]]) -> Habits:
    """Try out the environments of all the stimuli."""

    def made(index: int) -> Env:
        seed_globals(0)  # a constructor may draw on them too
        return makers[index]()

    with made(0) as env:
        simulator = type(env.unwrapped).__name__
        first = trace(env, STEPS)
        forgets = trace(env, BRIEF, luck=1) == first[:BRIEF]
    with made(0) as env:
        repeats = trace(env, BRIEF) == first[:BRIEF]
    varies = False
    for index in range(1, len(makers)):
        with made(index) as env:  # once one differs, the others need only be shown to work
            other = trace(env, 1 if varies else STEPS)
        varies = varies or other != first
    with made(0) as env, made(len(makers) - 1):
        apart = trace(env, BRIEF) == first[:BRIEF]
    return Habits(varies, repeats, forgets, apart, simulator)


def agree(env: Env, batched: Dynamics) -> bool:
    """Say whether a classic control task moves as gengrad's batched form of it does."""
    rng = np.random.default_rng(0)
    for _ in range(BRIEF):
        if batched.age.item() == 0:
            env.reset(seed=0)
            vars(env.unwrapped)["state"] = batched.state[0, 0].copy()
        action = rng.integers(batched.actions, size=(1, 1))
        ours = batched.step(action)
        seen, reward, terminated, _, _ = env.step(action.item())
        theirs = [*seen, float(reward), terminated]
        expected = [*ours.after[0, 0], ours.reward.item(), ours.terminated.item()]
        if not np.allclose(theirs, expected, atol=1e-3):
            return False
    return True
