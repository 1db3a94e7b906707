"""Q-learning for a population of agents, each with its own weights, optimiser state and replay.

    td_target       the value that a transition teaches
    oracle_error    that lesson spread over all actions, by their similarity K to the one taken
    Tabular, DQN    the two learners
    Replay, Frames  what they remember, with each frame of a video kept once
    train           the one training loop
    discover        K estimated from an agent's own transitions
    g_score         how far a network already moves alike actions together

Every array starts with the axes (agents, batch). One agent is a population of one, and plain
Q-learning is the oracle update with K = identity.

>>> from gengrad.envs import Tables, colour, room
>>> table, rng = room(4, ((colour(120),),)), np.random.default_rng(0)
>>> batch = Tables(table, stimuli=[0], copies=1, rng=rng)
>>> agent = Tabular(batch, Config(steps=2000, rate=0.5, gamma=0.9, explore_for=500))
>>> max(train(agent, batch, rng))
2000
>>> bool(table.returns(agent.act(np.arange(len(table.frames))[None]))[0, 0] > 0.9)
True
"""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from .envs import Array, Batch, Step, centre_pixels
from .fast.networks import Adam, Network, Weights
from .support import InputError
from .support.learners import Config, TabularConfig

__all__ = [
    "DQN", "Config", "Frames", "Replay", "Tabular", "discover", "g_score", "oracle_error",
    "td_target", "train",
]  # fmt: skip

Values = TypeVar("Values", Array, Tensor)
# Draws observations, and a loss on their activity (agents, items, units) in the last hidden layer.
Auxiliary = Callable[[Generator], tuple[Array, Callable[[Tensor], Tensor]]]


def td_target(reward: Values, discount: Values, value: Values) -> Values:
    """Return y = r + discount V(s').

    The discount is 0 after a termination, where there is no future. After a time-out it stays
    gamma: the task would have gone on, and the agent cannot see the clock.

    >>> td_target(np.array([1.0, 1.0]), np.array([0.5, 0.0]), np.array([4.0, 4.0]))
    array([3., 1.])
    """
    return reward + discount * value


def double_value(q_target: Tensor, q_online: Tensor) -> Tensor:
    """Return V = Q_target(argmax Q_online) (van Hasselt et al. 2016).

    >>> double_value(torch.tensor([9.0, 2.0]), torch.tensor([0.0, 1.0]))
    tensor(2.)
    """
    return q_target.gather(-1, q_online.argmax(-1, keepdim=True))[..., 0]


def oracle_error(q: Values, target: Values, similarity: Values) -> Values:
    """Return e[b] = K(a, b) (y - Q(s, b)) for every action b (Zhou et al. 2022).

    `similarity` is K's row for the action a that was taken.

    >>> oracle_error(np.array([1.0, 2.0, 7.0]), np.array(4.0), np.array([1.0, 0.5, 0.0]))
    array([ 3.,  1., -0.])
    """
    return similarity * (target[..., None] - q)


def huber_gradient(error: Tensor) -> Tensor:
    """Return dL/dQ for L = the mean of Huber(error) over the batch and the actions.

    K is inside the error, and so inside the Huber function: K = 0.2 with an error of 10 pulls as
    hard as K = 1. Weighting the loss by K would pull a fifth as hard.

    >>> huber_gradient(torch.tensor([[0.5, -10.0]]))
    tensor([[-0.2500,  0.5000]])
    """
    return error.clamp(-1, 1) / -(error.shape[-2] * error.shape[-1])


def check_similarity(similarity: Array | None, agents: int, actions: int) -> Array:
    """Return K as (agents, actions, actions), given one K for all, one for each, or None."""
    k = np.eye(actions) if similarity is None else np.asarray(similarity, float)
    if k.shape not in ((actions, actions), (agents, actions, actions)):
        raise InputError(f"K must be {actions} x {actions}, one row an action, not {k.shape}")
    if not ((k >= 0) & (k <= 1)).all():
        raise InputError("every entry of K must lie between 0 and 1")
    return np.broadcast_to(k, (agents, actions, actions)).astype(np.float32, order="C")


class Course:
    """How far training has come, and what each copy of the task is exploring."""

    KEPT = "steps", "coin", "random", "history"  # what a checkpoint holds: see sweep.Job.keep

    def __init__(self, batch: Batch, config: TabularConfig) -> None:
        self.steps, self.coin, self.random = 0, np.zeros(batch.shape), np.zeros(batch.shape, int)
        whole = Config(steps=config.steps, replay=20_000 * batch.shape[1])
        self.history = Replay(batch.observation, whole) if config.discover else None


class Tabular:
    """A Q-value for each distinct observation and action, updated as each transition arrives."""

    KEPT = "course", "weights", "similarity"

    def __init__(
        self, batch: Batch, config: TabularConfig, similarity: Array | None = None
    ) -> None:
        agents, copies = batch.shape
        if copies != 1:
            raise InputError("a tabular agent learns from one copy of its task")
        self.config, self.agent = config, np.arange(agents)[:, None]
        self.course = Course(batch, config)
        self.similarity = check_similarity(similarity, agents, batch.actions)
        self.weights = np.zeros((agents, batch.observations, batch.actions), np.float32)

    def values(self, observation: Array) -> Array:
        return _rows(self.weights, observation)

    def act(self, observation: Array) -> Array:
        return self.values(observation).argmax(-1)

    def saved(self) -> dict[str, Array]:
        return {"weights": self.weights}

    def remember(self, step: Step) -> None:
        self.last = step

    def learn(self, rate: float, rng: Generator) -> None:
        step, q = self.last, self.values(self.last.before)
        discount = self.config.gamma * ~step.terminated
        y = td_target(step.reward, discount, self.values(step.after).max(-1))
        error = oracle_error(q, y.astype(np.float32), _rows(self.similarity, step.action))
        self.weights[self.agent, step.before] = q + rate * error


def _rows(tables: Any, index: Array) -> Any:
    """Return tables[agent, index[agent, i]], several times faster than indexing does."""
    agents, rows = tables.shape[:2]
    if isinstance(tables, Tensor):
        return tables[torch.arange(agents)[:, None], index]
    first = np.arange(0, agents * rows, rows)[:, None]
    return tables.reshape(agents * rows, *tables.shape[2:]).take(first + index, axis=0)


def send(array: Any, device: str) -> Tensor:
    """Return a tensor on the device, in single precision if it holds floats."""
    if isinstance(array, np.ndarray):
        array = torch.from_numpy(array.astype(np.float32) if array.dtype == float else array)
    return array if device == "cpu" else array.to(device)


def inputs(observation: Any, frames: Any, device: str) -> Tensor:
    """Return what a network is shown. Where there are `frames`, an observation numbers one of
    them, or several that are then stacked as channels. Bytes of colour are centred."""
    x = send(observation, device)
    if frames is not None:
        x = frames.index_select(0, x.flatten()).unflatten(0, x.shape)
        x = x.movedim(2, -2).flatten(-2) if observation.ndim == 3 else x
    return centre_pixels(x.float()) if x.dtype == torch.uint8 else x


class Replay:
    """Each agent's latest transitions, with rewards summed over `lookahead` steps.

    They lie on the learner's device: in tensors, or on a CPU in numpy's quicker arrays.
    """

    KEPT = "before", "action", "reward", "discount", "after", "age", "count"

    def __init__(self, observation: Array, config: Config, action: Array | None = None) -> None:
        agents, self.copies = observation.shape[:2]
        self.slots = max(min(config.replay // self.copies, config.steps), config.lookahead)
        self.config, self.count = config, 0
        self.age = np.zeros(observation.shape[:2], int)
        number, action = self.age.astype(np.float32), self.age if action is None else action
        self.before, self.action, self.reward, self.discount, self.after = (
            self.place(np.zeros((agents, self.slots, *like.shape[1:]), like.dtype))
            for like in (observation, action, number, number, observation)
        )

    def place(self, array: Array) -> Any:
        return array if self.config.device == "cpu" else send(array, self.config.device)

    def add(self, step: Step) -> None:
        now = self.count % self.slots
        reward = self.place(self.config.reward_scale * step.reward)
        discount, after = self.place(self.config.gamma * ~step.terminated), self.place(step.after)
        self.before[:, now], self.action[:, now] = self.place(step.before), self.place(step.action)
        self.reward[:, now], self.discount[:, now], self.after[:, now] = reward, discount, after
        self.count += 1
        if self.config.lookahead > 1:  # extend the same episode's latest transitions by this step
            backs = np.arange(self.config.lookahead - 1)[:, None]
            agent, back, lane = np.nonzero(self.age[:, None] > backs)
            at = agent, now - 1 - back, lane
            self.reward[at] += self.discount[at] * reward[agent, lane]
            self.discount[at] *= discount[agent, lane]
            self.after[at] = after[agent, lane]
            self.age = (self.age + 1) * ~step.ended

    def columns(self) -> list[Any]:
        """Return before, action, reward, discount and after, each as (agents, capacity, ...)."""
        columns = self.before, self.action, self.reward, self.discount, self.after
        return [c.reshape(len(c), -1, *c.shape[3:]) for c in columns]

    def __len__(self) -> int:
        return min(self.count, self.slots) * self.copies

    def sample(self, rng: Generator) -> list[Any]:
        index = rng.integers(len(self), size=(len(self.action), self.config.batch))
        return [_rows(column, index) for column in self.columns()]


class Frames(Batch):
    """A batch of videos, seen `depth` frames at a time. Each frame is kept once, as bytes on the
    device, for at least `steps` steps; an observation is the numbers of its frames."""

    KEPT = "batch", "frames", "count", "observation"

    def __init__(self, batch: Batch, depth: int, steps: int, device: str) -> None:
        self.batch, self.depth, self.device, self.count = batch, depth, device, 0
        self.shape, self.actions = batch.shape, batch.actions
        # Each new episode takes a frame more, so this holds for episodes of 20 steps or longer.
        size = math.prod(self.shape) * (steps + steps // 20 + 2 * depth + 2)
        self.frames = send(np.zeros((size, *batch.observation.shape[2:]), np.uint8), device)
        self.observation = self.store(batch.observation).repeat(depth, -1)

    def store(self, frames: Array) -> Array:
        flat = frames.reshape(-1, *self.frames.shape[1:])
        numbers = (self.count + np.arange(len(flat))) % len(self.frames)
        self.frames[numbers] = send(flat, self.device)
        self.count += len(flat)
        return numbers.reshape(*frames.shape[:-3], 1)

    def step(self, action: Array, wanted: Array | None = None) -> Step:
        before, step = self.observation, self.batch.step(action, wanted)
        after = np.concatenate([before[..., 1:], self.store(step.after)], -1)
        self.observation = after.copy()
        if step.ended.any():  # a lost life is an ending after which the same video goes on
            new = (self.batch.observation != step.after).any((2, 3, 4))
            self.observation[new] = self.store(self.batch.observation[new])
        return step._replace(before=before, after=after)


class DQN:
    """Deep Q-learning (Mnih et al. 2015), plain or double, with one generator for each agent."""

    KEPT = "course", "optimiser", "target", "replay", "similarity", "updates", "centre", "spread"

    def __init__(
        self,
        batch: Batch,
        config: Config,
        rngs: Sequence[Generator],
        similarity: Array | None = None,
        auxiliary: Auxiliary | None = None,
    ) -> None:
        self.config, self.auxiliary, self.course = config, auxiliary, Course(batch, config)
        self.frames = send(batch.frames, config.device) if batch.frames is not None else None
        shape = inputs(batch.observation, self.frames, config.device).shape[2:]
        self.network = Network(shape, batch.actions, config.conv, config.hidden)
        self.online, self.target, self.gradient = (
            Weights(len(rngs), self.network.shapes, config.device) for _ in range(3)
        )
        self.online.initialise(rngs)
        self.target.flat.copy_(self.online.flat)
        self.weights = self.online.flat
        self.optimiser, self.updates = Adam([self.weights]), 0
        self.replay = Replay(batch.observation, config)
        self.remember = self.replay.add
        self.similarity = self.replay.place(check_similarity(similarity, len(rngs), batch.actions))
        self.centre = self.weights.new_zeros(len(rngs), 1, *(shape if config.standardise else ()))
        self.spread = self.centre + 1

    def send(self, array: Any) -> Tensor:
        return send(array, self.config.device)

    def seeing(self, batch: Batch) -> "DQN":
        """Return these same agents, reading the frames of another batch."""
        other = copy.copy(self)
        other.frames = self.send(batch.frames)
        return other

    def tensor(self, observation: Any) -> Tensor:
        x = inputs(observation, self.frames, self.config.device)
        return (x - self.centre) / self.spread if self.config.standardise else x

    def values(self, observation: Array) -> Array:
        q = self.network.forward(self.online, self.tensor(observation)).cpu().numpy().copy()
        if np.isnan(q).any():
            raise FloatingPointError(
                "training diverged to NaN: lower the rate or scale the rewards"
            )
        return q

    def act(self, observation: Array) -> Array:
        return self.values(observation).argmax(-1)

    def saved(self) -> dict[str, Array]:
        """Return each layer as (agents, inputs + 1, outputs), and the scaling of the inputs."""
        named = *enumerate(self.online.layers), ("centre", self.centre), ("spread", self.spread)
        return {f"weights.{name}": w.cpu().numpy() for name, w in named}

    def learn(self, rate: float, rng: Generator) -> None:
        if self.config.standardise and not self.updates:
            seen = self.tensor(self.replay.columns()[0][:, : len(self.replay)])
            spread = seen.std(1, correction=0, keepdim=True)
            self.centre, self.spread = seen.mean(1, keepdim=True), spread.where(spread > 1e-6, 1)
        self.update(self.replay.sample(rng), rate, self.auxiliary and self.auxiliary(rng))

    def update(self, sample: Sequence[Any], rate: float, auxiliary: Any = None) -> None:
        """Take one Adam step on a batch of (before, action, reward, discount, after)."""
        before, _, reward, discount, after = map(self.send, sample)
        network, x = self.network, self.tensor(after)
        q = network.forward(self.target, x)
        if self.config.double:
            value = double_value(q.clone(), network.forward(self.online, x))
        else:
            value = q.amax(-1)
        y = td_target(reward, discount, value)
        if auxiliary:
            before = torch.cat([before, self.send(auxiliary[0])], 1)
        q, count = network.forward(self.online, self.tensor(before), learning=True), y.shape[1]
        k = self.send(_rows(self.similarity, sample[1]))
        slope, hidden = huber_gradient(oracle_error(q[:, :count], y, k)), None
        if auxiliary:
            slope = functional.pad(slope, (0, 0, 0, q.shape[1] - count))
            hidden = network.activity[-2].mT.clone().requires_grad_()
            (hidden,) = torch.autograd.grad(auxiliary[1](hidden[:, count:]), hidden)
        network.backward(self.online, slope, self.gradient, hidden)
        self.optimiser.step([self.gradient.flat], rate)
        self.updates += 1
        if self.updates % self.config.target_every == 0:
            self.target.flat.lerp_(self.weights, self.config.target_share)


def discover(history: Replay, batch: Batch) -> Array:
    """Return each agent's estimate of K, from nothing but the transitions that it has seen."""
    before, action, reward, _, after = (column[:, : len(history)] for column in history.columns())
    if batch.observations:
        found = map(similarity_of_outcomes, before, action, reward, after)
    else:
        effect = np.dstack([after - before, reward]).astype(float)
        found = map(similarity_of_effects, before, action, effect)
    k = np.tile(np.eye(batch.actions, dtype=np.float32), (len(action), 1, 1))
    for agent, among_tried in enumerate(found):  # an untried action is like itself alone
        k[agent][np.ix_(*[np.unique(action[agent])] * 2)] = among_tried
    return np.maximum(k, np.eye(batch.actions, dtype=np.float32))


def similarity_of_effects(state: Array, action: Array, effect: Array) -> Array:
    """Return K among the actions tried, by how alike their mean effects are.

    The effect (the change of state, and the reward) is fitted as a smooth function of the state
    plus an offset for each action. Each part of the effect counts by how much of it the action
    explains. K falls from 1 to 0 as two offsets come about a fifth of the typical distance apart.
    """
    action = np.unique(action, return_inverse=True)[1]
    x = (state - state.mean(0)) / (state.std(0) + 1e-9)
    i, j = np.triu_indices(min(x.shape[1], 12))
    design = np.hstack([np.eye(action.max() + 1)[action], x, x[:, i] * x[:, j]])
    w = np.ones(len(x))
    for _ in range(3):  # crashes and speed limits make outliers, so lean on what fits
        weighted = design.T * w
        fit = np.linalg.solve(weighted @ design + 1e-6 * np.eye(len(weighted)), weighted @ effect)
        missed = effect - design @ fit
        noise = np.median(missed**2, axis=0) / 0.455 + 1e-12  # a variance that ignores outliers
        w = 1 / (1 + (missed**2 / noise).mean(1) / 4)
    offset = fit[: action.max() + 1]
    explained = (offset.var(0) / (offset.var(0) + noise)) ** 8
    offset = offset / (offset.std(0) + 1e-12) * np.sqrt(explained / (explained.sum() + 1e-300))
    squared = ((offset[:, None] - offset) ** 2).sum(-1)  # 2 on average
    return np.exp(-((squared / 0.1) ** 2)) * (explained.max() > 0.1)


def similarity_of_outcomes(state: Array, action: Array, reward: Array, after: Array) -> Array:
    """Return K among the actions tried in a finite task: the cosine between two actions'
    frequencies of outcomes, over the states that both were tried in, from 0 at 0.8 to 1 at 0.95.
    """
    action, state, reward = (np.unique(x, return_inverse=True)[1] for x in (action, state, reward))
    key = (state * (after.max() + 1) + after) * (reward.max() + 1) + reward
    _, first, outcome = np.unique(key, return_index=True, return_inverse=True)
    tries, counts = (np.zeros((action.max() + 1, x.max() + 1)) for x in (state, outcome))
    np.add.at(tries, (action, state), 1)
    np.add.at(counts, (action, outcome), 1)
    frequency, tried = counts / tries[:, state[first]].clip(1), 1.0 * (tries > 0)
    size = frequency**2 @ tried[:, state[first]].T
    cosine = frequency @ frequency.T / np.sqrt(size * size.T + 1e-12)
    return ((cosine - 0.8) / 0.15).clip(0, 1) * (tried @ tried.T >= 5)


def coupling(layers: Sequence[Array], inputs: Array) -> Array:
    """Return M[a, b]: how far Q(s, b) moves when a gradient step raises Q(s, a) (Zhou et al. 2022).

    To first order that is <grad Q(s, a), grad Q(s, b)> over all the weights. Each state's rows
    are rescaled to run from 0 to 1, then averaged. `layers` are one agent's dense layers.

    With no hidden layer, actions share no weights:

    >>> coupling([np.ones((2, 2))], np.ones((1, 1))).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    total = np.zeros((layers[-1].shape[1],) * 2)
    for x in inputs:
        seen = [x]
        for layer in layers[:-1]:
            seen.append(np.maximum(seen[-1] @ layer[:-1] + layer[-1], 0))
        slope, gram = np.eye(len(total), dtype=np.float32), np.zeros_like(total)
        for layer, x in zip(layers[::-1], seen[::-1]):
            gram += (x @ x + 1) * (slope @ slope.T)
            slope = slope @ layer[:-1].T * (x > 0)
        total += (gram - gram.min(1, keepdims=True)) / (np.ptp(gram, axis=1, keepdims=True) + 1e-30)
    return total / len(inputs)


def g_score(m: Array, similarity: Array) -> float:
    """Return the mean of M between alike actions, less that between unalike ones; NaN if none.

    >>> k = np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]])
    >>> g_score(np.array([[1, 0.75, 0.25], [0.75, 1, 0], [0.25, 0, 1]]), k)
    0.625
    """
    alike, unalike = m[(similarity == 1) & ~np.eye(len(m), dtype=bool)], m[similarity == 0]
    return float(alike.mean() - unalike.mean()) if len(alike) and len(unalike) else math.nan


def exploration(updates: int, config: TabularConfig) -> float:
    """Return epsilon = final + (1 - final) exp(-updates / D), or 1 during the warm-up.

    >>> round(exploration(100, Config(steps=100, epsilon=0.0, explore_for=100)), 3)
    0.368
    """
    return config.epsilon + (1 - config.epsilon) * math.exp(-max(updates, 0) / config.explore_for)


def train(agent: Tabular | DQN, batch: Batch, rng: Generator) -> Iterator[int]:
    """Train epsilon-greedily, yielding the count of steps: 0 first, then after each step.

    An agent that has been trained in part goes on from there.
    """
    config, course = agent.config, agent.course
    final_rate = config.rate if config.final_rate is None else config.final_rate
    estimates = {int(max(config.warmup, 200) * 1.5**i) for i in range(12)}
    hold = np.resize(config.hold, batch.shape[1])
    if not course.steps:
        yield 0
    for t in range(course.steps + 1, config.steps + 1):
        # A copy keeps its coin and its random action for `hold` steps on average.
        redraw, coin, random = rng.random((3, *batch.shape))
        redraw = redraw * hold < 1
        np.copyto(course.coin, coin, where=redraw)
        np.copyto(course.random, random * batch.actions, where=redraw, casting="unsafe")
        explore, action = course.coin < exploration(t - config.warmup, config), course.random.copy()
        if not explore.all():
            action = np.where(explore, action, agent.act(batch.observation))
        step = batch.step(action)
        agent.remember(step)
        if course.history is not None and t <= course.history.slots:
            course.history.add(step)
            if t in estimates:
                k = discover(course.history, batch)
                agent.similarity[:] = agent.replay.place(k) if isinstance(agent, DQN) else k
        if t > config.warmup and t % config.learn_every == 0:
            agent.learn(config.rate + (final_rate - config.rate) * t / config.steps, rng)
        course.steps = t
        yield t
