"""Q-learning for a population of agents, each with its own weights, optimiser state and replay.

    td_target       the value that a transition teaches
    oracle_error    that lesson spread over all actions, by their similarity K to the one taken
    Tabular, DQN    the two learners
    train           the one training loop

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

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional
from torch.optim.adam import adam

from gengrad.envs import Array, Batch, Step, Tables

__all__ = ["DQN", "Config", "Tabular", "oracle_error", "td_target", "train"]

Values = TypeVar("Values", Array, Tensor)


@dataclass(frozen=True)
class Config:
    """How to learn. A step is one action in each copy of the task, then one update."""

    steps: int
    copies: int = 1  # copies of the task that feed each agent
    gamma: float = 0.99
    rate: float = 1e-3
    final_rate: float | None = None  # the rate falls linearly to this
    epsilon: float = 0.05  # exploration falls from 1 towards this ...
    explore_for: float = 2500  # ... by a factor of e in this many steps
    hold: float = 1  # the mean number of steps for which an exploring action is repeated
    warmup: int = 0  # random steps before the first update
    # The rest is for DQN alone.
    hidden: Sequence[int] = (64, 64)
    conv: Sequence[Sequence[int]] = ()  # (channels, kernel, stride) of each convolution
    batch: int = 64
    replay: int = 50_000  # transitions kept
    lookahead: int = 1  # rewards summed before bootstrapping
    double: bool = False
    target_every: int = 100  # updates between moves of the target network ...
    target_share: float = 1.0  # ... and how far it moves; below 1 this is Polyak averaging
    reward_scale: float = 1.0
    standardise: bool = False  # scale each input by its mean and spread in the warm-up
    device: str = "cpu"

    def __post_init__(self) -> None:
        counts = self.copies, self.batch, self.replay, self.lookahead, self.target_every
        if not all(isinstance(n, int) and n > 0 for n in (*counts, *self.hidden)):
            raise ValueError("the learner's counts and sizes must be whole numbers above 0")
        if not (0 <= self.gamma <= 1 and 0 <= self.epsilon <= 1 and 0 < self.target_share <= 1):
            raise ValueError("the learner's gamma, epsilon and target_share must be from 0 to 1")
        if min(self.rate, self.explore_for, self.hold) <= 0:
            raise ValueError("the learner's rate, explore_for and hold must be above 0")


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
        raise ValueError(f"K must be {actions} x {actions}, one row an action, not {k.shape}")
    if not ((k >= 0) & (k <= 1)).all():
        raise ValueError("every entry of K must lie between 0 and 1")
    return np.broadcast_to(k, (agents, actions, actions)).astype(np.float32, order="C")


class Tabular:
    """A Q-value for each distinct observation and action, updated as each transition arrives."""

    def __init__(self, batch: Tables, config: Config, similarity: Array | None = None) -> None:
        agents, copies = batch.shape
        if copies != 1:
            raise ValueError("a tabular agent learns from one copy of its task")
        self.config, self.agent = config, np.arange(agents)[:, None]
        self.similarity = check_similarity(similarity, agents, batch.actions)
        self.weights = np.zeros((agents, len(batch.table.frames), batch.actions), np.float32)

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


def _rows(tables: Array, index: Array) -> Array:
    """Return tables[agent, index[agent, i]], several times faster than indexing does."""
    agents, rows = tables.shape[:2]
    first = np.arange(0, agents * rows, rows)[:, None]
    return tables.reshape(agents * rows, *tables.shape[2:]).take(first + index, axis=0)


def _matmul(a: Tensor, b: Tensor, out: Tensor, transpose_b: bool = False) -> None:
    """Multiply stacks of matrices. On a CPU, numpy's BLAS beats torch's at these sizes."""
    if not a.is_cpu:
        out.copy_(a @ (b.mT if transpose_b else b))
    else:  # BLAS is twice as fast on a copy of b's transpose as on a view
        np.matmul(a.numpy(), b.numpy().mT.copy() if transpose_b else b.numpy(), out.numpy())


class Weights:
    """All the parameters of each agent in one row, and each layer's as a view of that row.

    An optimiser step or a target copy is then one pass over one tensor. A layer is
    (agents, inputs + 1, outputs): its last row is the bias.
    """

    def __init__(self, agents: int, shapes: Sequence[tuple[int, int]], device: str) -> None:
        sizes = [(inputs + 1) * outputs for inputs, outputs in shapes]
        padding = -sum(sizes) % 16  # every row starts a cache line
        self.flat = torch.zeros(agents, sum(sizes) + padding, device=device)
        parts = self.flat.split([*sizes, padding], dim=1)
        self.layers = [part.unflatten(1, (-1, n)) for part, (_, n) in zip(parts, shapes)]

    def initialise(self, rngs: Sequence[Generator]) -> None:
        """Draw each agent's weights from its own generator, as torch.nn's layers would."""
        for layer in self.layers:
            bound = (layer.shape[1] - 1) ** -0.5
            drawn = np.array([rng.uniform(-bound, bound, layer.shape[1:]) for rng in rngs])
            layer.copy_(torch.from_numpy(drawn))


class Network:
    """The arithmetic of a ReLU network for each agent: optional convolutions, then dense layers.

    The dense layers' backward pass is written out and their memory is reused, because at these
    sizes autograd and allocation cost more than the multiplications. Their activity is kept as
    (agents, units + 1, batch), with a last row of ones that meets the bias.
    """

    def __init__(self, inputs: Sequence[int], outputs: int, config: Config) -> None:
        self.conv, self.shapes = config.conv, []
        for channels, kernel, stride in config.conv:
            self.shapes.append((kernel * kernel * inputs[2], channels))
            inputs = (*((side - kernel) // stride + 1 for side in inputs[:2]), channels)
        self.widths = [math.prod(inputs), *config.hidden, outputs]
        self.shapes += itertools.pairwise(self.widths)
        self.memory: dict[int, list[list[Tensor]]] = {}

    def forward(self, weights: Weights, x: Tensor, learning: bool = False) -> Tensor:
        """Return Q[agent, item, action], which holds until the next call."""
        if self.conv:
            self.kernels = [w.detach().requires_grad_() for w in weights.layers[: len(self.conv)]]
            with torch.set_grad_enabled(learning):
                self.features = self._convolve(x)
            x = self.features.detach()
        if x.shape[1] not in self.memory:
            padded = [x.new_ones(len(x), width + 1, x.shape[1]) for width in self.widths]
            activity = [a[:, :-1] for a in padded]
            self.memory[x.shape[1]] = [padded, activity, [torch.empty_like(a) for a in activity]]
        padded, self.activity, _ = self.latest = self.memory[x.shape[1]]
        self.activity[0].copy_(x.flatten(2).mT)
        for i, layer in enumerate(weights.layers[len(self.conv) :]):
            _matmul(layer.mT, padded[i].relu_() if i else padded[i], self.activity[i + 1])
        return self.activity[-1].mT

    def _convolve(self, images: Tensor) -> Tensor:
        features = []
        for x, *layers in zip(images.permute(0, 1, 4, 2, 3), *self.kernels):
            for layer, (channels, size, stride) in zip(layers, self.conv):
                kernel = layer[:-1].view(size, size, -1, channels).permute(3, 2, 0, 1)
                x = functional.conv2d(x, kernel, layer[-1], stride).relu_()
            features.append(x.permute(0, 2, 3, 1).flatten(1))
        return torch.stack(features)

    def backward(self, weights: Weights, slope: Tensor, gradient: Weights) -> None:
        """Write dL/dweights into `gradient`, given slope = dL/dQ for the last forward pass."""
        (padded, activity, slopes), first = self.latest, len(self.conv)
        slopes[-1].copy_(slope.mT)
        for i in reversed(range(len(activity) - 1)):
            _matmul(padded[i], slopes[i + 1], gradient.layers[first + i], transpose_b=True)
            if i or first:
                _matmul(weights.layers[first + i][:, :-1], slopes[i + 1], slopes[i])
                slopes[i] *= activity[i].sign_()  # ReLU passes the slope where it was active
        if first:
            found = torch.autograd.grad(self.features, self.kernels, slopes[0].mT)
            for layer, value in zip(gradient.layers, found):
                layer.copy_(value)


class Replay:
    """Each agent's latest transitions, with rewards summed over `lookahead` steps."""

    def __init__(self, observation: Array, config: Config) -> None:
        agents, self.copies = observation.shape[:2]
        self.slots = max(min(config.replay // self.copies, config.steps), config.lookahead)
        self.config, self.count = config, 0
        shape = agents, self.slots, self.copies
        self.before = np.zeros(shape + observation.shape[2:], observation.dtype)
        self.after = np.zeros_like(self.before)
        self.action = np.zeros(shape, int)
        self.reward, self.discount = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
        self.age = np.zeros(observation.shape[:2], int)

    def add(self, step: Step) -> None:
        now = self.count % self.slots
        reward = self.config.reward_scale * step.reward
        discount = self.config.gamma * ~step.terminated
        self.before[:, now], self.after[:, now] = step.before, step.after
        self.action[:, now] = step.action
        self.reward[:, now], self.discount[:, now] = reward, discount
        self.count += 1
        if self.config.lookahead > 1:  # extend the same episode's latest transitions by this step
            agent, back, copy = np.nonzero(self.age[:, None] > self._back)
            at = agent, now - 1 - back, copy
            self.reward[at] += self.discount[at] * reward[agent, copy]
            self.discount[at] *= discount[agent, copy]
            self.after[at] = step.after[agent, copy]
            self.age = (self.age + 1) * ~step.ended

    @property
    def _back(self) -> Array:
        return np.arange(self.config.lookahead - 1)[:, None]

    def columns(self) -> list[Array]:
        """Return before, action, reward, discount and after, each as (agents, capacity, ...)."""
        columns = self.before, self.action, self.reward, self.discount, self.after
        return [c.reshape(len(c), -1, *c.shape[3:]) for c in columns]

    def __len__(self) -> int:
        return min(self.count, self.slots) * self.copies

    def sample(self, rng: Generator) -> list[Array]:
        index = rng.integers(len(self), size=(len(self.action), self.config.batch))
        return [_rows(column, index) for column in self.columns()]


class DQN:
    """Deep Q-learning (Mnih et al. 2015), plain or double, with one generator for each agent."""

    def __init__(
        self,
        batch: Batch,
        config: Config,
        rngs: Sequence[Generator],
        similarity: Array | None = None,
    ) -> None:
        self.config, self.inputs = config, batch.inputs
        self.similarity = check_similarity(similarity, len(rngs), batch.actions)
        self.network = Network(batch.inputs(batch.observation).shape[2:], batch.actions, config)
        self.online, self.target, self.gradient = (
            Weights(len(rngs), self.network.shapes, config.device) for _ in range(3)
        )
        self.online.initialise(rngs)
        self.target.flat.copy_(self.online.flat)
        self.weights = self.online.flat
        self.moments = [torch.zeros_like(self.weights) for _ in range(2)]
        self.updates, self.clock = 0, self.weights.new_zeros(())
        self.replay = Replay(batch.observation, config)
        self.remember = self.replay.add
        self.centre, self.spread = np.zeros((len(rngs), 1, 1)), np.ones((len(rngs), 1, 1))

    def tensor(self, observation: Array) -> Tensor:
        x = self.inputs(observation)
        if self.config.standardise:
            x = ((x - self.centre) / self.spread).astype(np.float32, copy=False)
        return self.send(x)

    def send(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.weights.device)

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
        layers = {f"weights.{i}": w.cpu().numpy() for i, w in enumerate(self.online.layers)}
        return layers | {"weights.centre": self.centre, "weights.spread": self.spread}

    def learn(self, rate: float, rng: Generator) -> None:
        if self.config.standardise and not self.updates:
            seen = self.inputs(self.replay.columns()[0][:, : len(self.replay)])
            self.centre, spread = seen.mean(1, keepdims=True), seen.std(1, keepdims=True)
            self.spread = np.where(spread > 1e-6, spread, 1)
        self.update(self.replay.sample(rng), rate)

    def update(self, sample: Sequence[Array], rate: float) -> None:
        """Take one Adam step on a batch of (before, action, reward, discount, after)."""
        before, action, reward, discount, after = sample
        network, x = self.network, self.tensor(after)
        q = network.forward(self.target, x)
        if self.config.double:
            value = double_value(q.clone(), network.forward(self.online, x))
        else:
            value = q.amax(-1)
        y = td_target(self.send(reward), self.send(discount), value)
        q = network.forward(self.online, self.tensor(before), learning=True)
        error = oracle_error(q, y, self.send(_rows(self.similarity, action)))
        network.backward(self.online, huber_gradient(error), self.gradient)
        adam(
            [self.weights], [self.gradient.flat], self.moments[:1], self.moments[1:], [],
            [self.clock], fused=True, amsgrad=False, maximize=False,
            lr=rate, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0.0,
        )  # fmt: skip
        self.updates += 1
        if self.updates % self.config.target_every == 0:
            self.target.flat.lerp_(self.weights, self.config.target_share)


def exploration(updates: int, config: Config) -> float:
    """Return epsilon = final + (1 - final) exp(-updates / D), or 1 during the warm-up.

    >>> round(exploration(100, Config(steps=100, epsilon=0.0, explore_for=100)), 3)
    0.368
    """
    return config.epsilon + (1 - config.epsilon) * math.exp(-max(updates, 0) / config.explore_for)


def train(agent: Tabular | DQN, batch: Batch, rng: Generator) -> Iterator[int]:
    """Train epsilon-greedily, yielding the count of steps: 0 first, then after each step."""
    config = agent.config
    final_rate = config.rate if config.final_rate is None else config.final_rate
    coin, random = np.zeros(batch.shape), np.zeros(batch.shape, int)
    yield 0
    for t in range(1, config.steps + 1):
        # A copy keeps its coin and its random action for `hold` steps on average.
        redraw, new_coin, new_action = rng.random((3, *batch.shape))
        redraw = redraw * config.hold < 1
        np.copyto(coin, new_coin, where=redraw)
        np.copyto(random, new_action * batch.actions, where=redraw, casting="unsafe")
        explore = coin < exploration(t - config.warmup, config)
        agent.remember(batch.step(np.where(explore, random, agent.act(batch.observation))))
        if t > config.warmup:
            agent.learn(config.rate + (final_rate - config.rate) * t / config.steps, rng)
        yield t
