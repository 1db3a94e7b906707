"""What the studies' training has in common."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from .. import envs
from ..support import Array, Given, InputError, changed
from ..support.learners import Config, TabularConfig, network_size
from ..sweep import Job, Needs
from ..sweep.job import Kept

if TYPE_CHECKING:
    from ..agents import Auxiliary, Learner

SomeConfig = TypeVar("SomeConfig", bound=TabularConfig)


class Sizes(NamedTuple):
    """What a network must take in and give out."""

    inputs: Sequence[int]
    actions: int
    observation_bytes: int  # in the replay

    @classmethod
    def of(cls, batch: envs.Batch) -> "Sizes":
        """Measure a batch."""
        one = batch.observation[0, 0]
        inputs = one.shape if batch.frames is None else batch.frames.shape[1:]
        return cls(inputs, batch.actions, one.nbytes)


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


def q_config(
    defaults: SomeConfig, changes: Given, device: str, fixed: Iterable[str] = ()
) -> SomeConfig:
    """Return a Q-learner's settings with the user's changes, or refuse what cannot work."""
    is_network = isinstance(defaults, Config)
    owner = "this study's DQN" if is_network else "a tabular learner"
    config = changed(defaults, changes, owner, fixed=["steps", "device", *fixed])
    if is_network:
        config = changed(config, {"device": device}, owner)
    elif device != "cpu":
        raise InputError("a tabular learner runs on the CPU, so it takes no device")
    config.check_that_it_learns()
    return config


def copies_of(config: TabularConfig) -> int:
    """Return how many copies of its task feed each agent."""
    return config.copies if isinstance(config, Config) else 1


def q_needs(config: TabularConfig, sizes: Sizes, agents: int) -> Needs:
    """Return what a population of Q-learners takes."""
    if not isinstance(config, Config):
        return Needs()
    weights, units = network_size(sizes.inputs, config.conv, [*config.hidden, sizes.actions])
    transitions = min(config.replay, config.steps * config.copies)
    replay = transitions * (2 * sizes.observation_bytes + 16)
    # Beside the weights: their target, gradient, two moments, best checkpoint and saved copies.
    network = 4 * (8 * weights + 4 * units * config.batch)
    return Needs(memory=agents * (replay + network), disk=4 * weights)


def q_learner(
    config: TabularConfig,
    batch: envs.Batch,
    job: Job,
    similarity: Array | None = None,
    auxiliary: "Auxiliary | None" = None,
) -> "Learner":
    """Return a job's agents, untrained."""
    from ..agents import DQN, Tabular

    if isinstance(config, Config):
        return DQN(batch, config, job.rngs(), similarity, auxiliary)
    return Tabular(batch, config, similarity)


def with_pauses(
    job: Job, steps: Iterable[int], total: int, pauses: int, share: tuple[float, float] = (0, 0.95)
) -> Iterator[int]:
    """Take the steps of some training, posting progress and resting for checkpoints.

    Yield the count of steps `pauses` times, evenly spaced, and at step 0 if there is one. The
    training is the given `share` of the whole job.
    """
    start, end = share
    stops = {math.ceil(total * i / pauses) for i in range(pauses + 1)} if pauses else set()
    for step in steps:
        if step in stops:
            yield step
        if step:
            job.rest(start + (end - start) * step / total)


def q_training(
    job: Job, agent: "Learner", batch: envs.Batch, pauses: int, *also: Kept
) -> Iterator[int]:
    """Train Q-learners, with pauses. `also` is whatever else the caller changes as it goes."""
    from ..agents import train

    rng = job.rng(1)
    job.keep(agent, batch, rng, *also)
    return with_pauses(job, train(agent, batch, rng), agent.config.steps, pauses)


def repeated(step: Callable[[], None], done: int, total: int) -> Iterator[int]:
    """Take the steps that remain of a total, yielding the count after each."""
    for count in range(done + 1, total + 1):
        step()
        yield count
