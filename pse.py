"""Learning with policy similarity embeddings (PSEs), in the three tasks of Agarwal et al. (2021).

    contrastive_loss   pull together the embeddings of states that PSM calls alike
    auxiliary          that loss, for agents.DQN
    Jumper             imitation on the jumping task
    Regulator          linear control with distractors
    SAC, Mimic         continuous control from pixels: SAC with DrQ, and imitation

The loss is low when each state's embedding lies nearest to that of its match:

>>> z, d = torch.eye(3), 1 - torch.eye(3)
>>> bool(contrastive_loss(z, z, d, 0.1) < 0.001 < contrastive_loss(z, z.roll(1, 0), d, 0.1))
True
"""

import copy
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from gengrad import agents, envs, metrics, simulators
from gengrad.agents import Adam, send
from gengrad.envs import Array

__all__ = ["SAC", "Jumper", "Mimic", "Regulator", "auxiliary", "contrastive_loss", "lqr_cost"]


def contrastive_loss(
    z_x: Tensor, z_y: Tensor, d: Tensor, temperature: float, beta: float | None = None
) -> Tensor:
    """Return the mean over anchors y of -log(N / (N + sum over other x of (1 - G) e^(s/T))).

    s is the cosine between embeddings, and N = G e^(s/T) at the x with the least d[x, y], the
    first of any that tie. The soft weight is G = exp(-d / beta) (Agarwal et al. 2021, Equation 4).
    With no beta, both G and 1 - G are 1: plain InfoNCE. Leading axes are separate problems.

    >>> z = torch.ones(2, 1)
    >>> round(float(contrastive_loss(z, z[:1], torch.tensor([[0.0], [math.log(2)]]), 1, 1)), 4)
    0.4055
    """
    logits = functional.normalize(z_x, dim=-1) @ functional.normalize(z_y, dim=-1).mT / temperature
    match = d.argmin(-2, keepdim=True)
    if beta is not None:  # in logs, since G itself underflows
        weights = (1e-9 - torch.expm1(-d / beta)).log()
        logits = logits + weights.scatter(-2, match, -d.gather(-2, match) / beta)
    return -logits.log_softmax(-2).gather(-2, match).mean((-2, -1))


def distance_loss(f_x: Tensor, f_y: Tensor, d: Tensor) -> Tensor:
    """Return the mean of (|f(x) - f(y)| - d[x, y])^2, the rival that copies the metric itself.

    >>> distance_loss(torch.tensor([[3.0, 0]]), torch.tensor([[0, 4.0]]), torch.tensor([[2.0]]))
    tensor(9.)
    """
    return (((f_x[:, None] - f_y).square().sum(-1) + 1e-12).sqrt() - d).square().mean()


def auxiliary(views: Array, d: Array, agents: int, alpha: float, temperature: float) -> Any:
    """Return the contrastive loss for a DQN population that sees each state s both as views[0, s]
    and as views[1, s]. d is the PSM between states."""

    def draw(rng: Generator) -> tuple[Array, Callable[[Tensor], Tensor]]:
        states = rng.choice(len(d), 32, replace=False)

        def loss(z: Tensor) -> Tensor:
            apart = send(d[np.ix_(states, states)], str(z.device)).expand(agents, -1, -1)
            z_x, z_y = z.chunk(2, 1)
            return alpha * contrastive_loss(z_x, z_y, apart, temperature, beta=0.1).sum()

        return np.tile(views[:, states].ravel(), (agents, 1)), loss

    return draw


class Layers:
    """A ReLU network for autograd: convolutions (channels, kernel, stride), then dense layers.

    Images are (batch, height, width, channels). The last layer is linear. Weights start uniform
    (Glorot and Bengio 2010), and biases at 0.
    """

    KEPT = ("weights",)

    def __init__(
        self,
        shape: Sequence[int],
        widths: Sequence[int],
        rng: Generator,
        device: str,
        conv: Sequence[Sequence[int]] = (),
        padded: bool = False,
    ) -> None:
        self.conv, sizes = list[tuple[int, int]](), list[tuple[int, ...]]()
        for channels, kernel, stride in conv:
            pad = (kernel - stride + 1) // 2 * padded
            self.conv.append((stride, pad))
            sizes.append((channels, kernel, kernel, shape[2]))
            shape = (*((side + 2 * pad - kernel) // stride + 1 for side in shape[:2]), channels)
        sizes += [(b, a) for a, b in itertools.pairwise([math.prod(shape), *widths])]
        self.outputs, self.weights = widths[-1] if widths else math.prod(shape), list[Tensor]()
        for size in sizes:
            bound = math.sqrt(6 / (size[0] + size[-1]) / math.prod(size[1:-1]))
            for value in rng.uniform(-bound, bound, size), np.zeros(size[0]):
                self.weights.append(send(value, device).requires_grad_())

    def __call__(self, x: Tensor) -> Tensor:
        for i, (weight, bias) in enumerate(zip(self.weights[::2], self.weights[1::2])):
            x = x.relu() if i else x
            if i < len(self.conv):
                x, weight = x.permute(0, 3, 1, 2), weight.permute(0, 3, 1, 2)
                x = functional.conv2d(x, weight, bias, *self.conv[i]).permute(0, 2, 3, 1)
            else:
                x = functional.linear(x.flatten(1), weight, bias)
        return x.flatten(1)


def saved(learner: Any) -> dict[str, Array]:
    """Return the weights of each of a learner's networks, by name and number."""
    networks = {name: x for name, x in vars(learner).items() if isinstance(x, Layers)}
    return {
        f"weights.{name}.{i}": w.detach().cpu().numpy()[None]
        for name, network in networks.items()
        for i, w in enumerate(network.weights)
    }


def schedule(step: int, steps: int) -> float:
    """Return the share of the full rate: up over the first twentieth, then straight down to 0.

    >>> schedule(0, 100), schedule(50, 100)
    (0.2, 0.5)
    """
    return min((step + 1) / (steps / 20), 1 - step / steps)


# ---------------------------------------------------------------- the jumping task


def random_convolution(images: Tensor, kernels: Tensor) -> Tensor:
    """Return each image convolved with its own 2 x 2 kernel, channel by channel (Lee et al. 2020).

    >>> random_convolution(torch.ones(1, 2, 2, 1), torch.tensor([[1.0, 2, 4, 8]])).flatten()
    tensor([15.,  5.,  3.,  1.])
    """
    k = kernels.T[..., None, None, None]
    out = images * k[0]
    out[:, :, :-1].addcmul_(images[:, :, 1:], k[1])
    out[:, :-1].addcmul_(images[:, 1:], k[2])
    out[:, :-1, :-1].addcmul_(images[:, 1:, 1:], k[3])
    return out


def demonstration_frames(task: envs.Jump, steps: int = 56) -> Array:
    """Return the best episode's first observations: the frame before, then the frame itself."""
    frames = np.array([task.draw(state) for state in task.demonstration()[0][:steps]])
    frames = frames.reshape(steps, 60, 60, -1)
    return np.concatenate([np.concatenate([0 * frames[:1], frames[:-1]]), frames], -1)


@dataclass(frozen=True)
class Recipe:
    """How to imitate the jumping task's demonstrations."""

    steps: int
    channels: Sequence[int] = (16, 32, 32)
    width: int = 128
    rate: float = 5e-3
    batch: int = 16  # frames drawn to imitate, half of them jumps
    anchors: int = 16  # frames drawn to embed, each with its match; these are imitated too
    randconv: bool = False
    metric: str | None = None  # psm or bisimulation
    embedding: str = "contrastive"  # or l2
    alpha: float = 1.0
    temperature: float = 0.5
    beta: float | None = None  # the width of the soft weights
    gamma: float = 0.999
    dropout: float = 0.0
    l2: float = 0.0
    original: bool = False  # follow the authors' code wherever the comments below say so
    device: str = "cpu"


class Jumper:
    """A network that imitates the best episodes of some jumping tasks."""

    KEPT = "optimiser", "rng", "steps"

    def __init__(self, tasks: Sequence[envs.Jump], recipe: Recipe, rng: Generator) -> None:
        self.recipe, self.rng, self.steps, device = recipe, rng, 0, recipe.device
        self.frames = send(np.concatenate([demonstration_frames(task) for task in tasks]), device)
        actions, rewards = np.array([task.demonstration()[1:] for task in tasks]).swapaxes(0, 1)
        self.actions = send(actions.ravel(), device)
        self.pools = [np.flatnonzero(actions == action) for action in (0, 1)]
        paired = sum(task.colour != "green" for task in tasks)  # the green ones come last
        signal = (rewards if recipe.metric == "bisimulation" else actions)[:paired]
        cost = abs(signal[:, None, :, None] - signal[:, None])
        self.d = metrics.along(cost, recipe.gamma)  # [task, task, step, step]
        conv = list(zip(recipe.channels, (8, 4, 3), (4, 2, 1)))
        self.encoder = Layers(self.frames.shape[1:], [recipe.width], rng, device, conv, padded=True)
        self.head, self.projector = (Layers([recipe.width], [n], rng, device) for n in (2, 64))
        self.optimiser = Adam(self.encoder.weights + self.head.weights + self.projector.weights)

    def disguised(self, frames: Tensor, parts: Sequence[int], rng: Generator) -> Tensor:
        """Apply RandConv, with a kernel of length 1 for each frame. The authors' code has one
        kernel, of any length, for each of the batch's parts."""
        if not self.recipe.randconv:
            return frames
        count = len(parts) if self.recipe.original else len(frames)
        kernels = 0.5 * rng.standard_normal((count, 4))
        kernels[rng.random(len(kernels)) < 0.1] = 1, 0, 0, 0
        if self.recipe.original:
            kernels = kernels.clip(-1.14, 1.14).repeat(parts, 0)
        else:
            kernels /= np.linalg.norm(kernels, axis=1, keepdims=True)
        return random_convolution(frames, send(kernels, self.recipe.device))

    def pairs(self) -> tuple[Array, Array]:
        """Draw the frames to embed: anchors from many tasks, and their matches in others.

        States at distance 0 from each other, such as all those past the jump, share one chance of
        being drawn. The authors' code takes two whole episodes.
        """
        rng, count, tasks = self.rng, self.recipe.anchors, len(self.d)
        one, other = rng.choice(tasks, 2, replace=False)
        if self.recipe.original:
            return 56 * one + np.arange(56), 56 * other + np.arange(56)
        chance = 1 / (self.d[one, one] == 0).sum(0)
        steps = rng.choice(56, count, replace=False, p=chance / chance.sum())
        y = rng.integers(tasks, size=count)
        x, steps = (y + rng.integers(1, tasks, count)) % tasks, self.d[y, one, :, steps].argmin(1)
        return 56 * x + self.d[x, y, :, steps].argmin(1), 56 * y + steps

    def learn(self) -> None:
        r, rng = self.recipe, self.rng
        drawn = np.concatenate([rng.choice(pool, r.batch // 2) for pool in self.pools])
        x, y = self.pairs() if r.metric else (drawn[:0], drawn[:0])
        shown, parts = np.concatenate([drawn, x, y]), [len(drawn), len(x), len(y)]
        f = self.encoder(self.disguised(self.frames[shown], parts, rng)).relu()
        count = len(drawn) if r.original else len(shown)  # the authors imitate `drawn` alone
        kept = send((rng.random((count, r.width)) >= r.dropout) / (1 - r.dropout), r.device)
        loss = functional.cross_entropy(self.head(f[:count] * kept), self.actions[shown[:count]])
        if r.metric:
            d = self.d[x[:, None] // 56, y // 56, x[:, None] % 56, y % 56]
            _, f_x, f_y = f.split(parts)
            loss = loss + r.alpha * self.embedding_loss(f_x, f_y, send(d, r.device))
        if r.l2:  # half the squared norm, averaged over the ten tensors of the policy
            loss = loss + r.l2 * sum(w.square().sum() for w in self.optimiser.weights) / 20
        share = 0.135 ** (self.steps / r.steps) if r.original else schedule(self.steps, r.steps)
        self.optimiser.descend(loss, r.rate * share)
        self.steps += 1

    def embedding_loss(self, f_x: Tensor, f_y: Tensor, d: Tensor) -> Tensor:
        r = self.recipe
        if r.embedding == "l2":
            return distance_loss(f_x, f_y, d)
        z_x, z_y = (self.projector(f) for f in (f_x, f_y))
        if r.original:  # the authors' projector ends in a ReLU, which slows learning
            z_x, z_y = z_x.relu(), z_y.relu()
        one_way = contrastive_loss(z_x, z_y, d, r.temperature, r.beta)
        return one_way + contrastive_loss(z_y, z_x, d.T, r.temperature, r.beta)

    @torch.no_grad()
    def solves(self, task: envs.Jump) -> bool:
        """Say whether every action is right up to the jump, or up to a green obstacle. The frames
        are clean; the authors average over five random convolutions."""
        steps = task.position - (4 if task.colour == "green" else 13)
        views = [send(demonstration_frames(task, steps), self.recipe.device)]
        if self.recipe.original and self.recipe.randconv:
            rng = np.random.default_rng([self.steps, task.position, task.height])
            views = [self.disguised(views[0], [steps], rng) for _ in range(5)]
        votes = torch.stack([self.head(self.encoder(x).relu()).softmax(1) for x in views])
        return votes.mean(0).argmax(1).tolist() == task.demonstration()[1][:steps]


def bisimulation_transfer(trained: Iterable[int], tested: Iterable[int]) -> dict[int, bool]:
    """Say at which obstacle positions the jump is right, if each state copies the action of the
    demonstrated state that is nearest by full bisimulation. The floor's height plays no part."""

    def task(positions: Iterable[int]) -> tuple[Any, Array, list[list[int]]]:
        # States with the same future are merged, which leaves a few hundred of many thousands.
        futures: dict[Any, int] = {}

        @functools.cache
        def number(jump: envs.Jump, state: Any) -> int:
            moves = (jump.move(state, action) for action in (0, 1))
            future = tuple(
                (0 if ended else number(jump, to), paid, ended) for to, paid, ended in moves
            )
            return futures.setdefault(future, len(futures))

        jumps = (envs.Jump(position, 10) for position in positions)
        paths = [[number(jump, state) for state in jump.demonstration()[0]] for jump in jumps]
        return *envs.MDP.certain(*np.transpose(list(futures), (2, 0, 1))).matrices(), paths

    trained, tested = sorted(trained), list(tested)
    (p_x, r_x, shown), (p_y, r_y, paths) = task(trained), task(tested)
    actions = np.ravel([envs.Jump(position, 10).demonstration()[1] for position in trained])
    copied = actions[metrics.bisimulation(p_x, r_x, p_y, r_y)[np.ravel(shown)].argmin(0)]
    return {
        p: copied[path[: p - 13]].tolist() == [0] * (p - 14) + [1] for p, path in zip(tested, paths)
    }


# ---------------------------------------------------------------- linear control with distractors


def lqr_cost(A: Tensor, F: Tensor, doublings: int) -> Tensor:
    """Return E[sum of s's + a'a] over 2^doublings steps of s <- A s + a, with a = -F s and a first
    state of unit covariance. Leading axes of F are separate policies.

    >>> lqr_cost(torch.tensor([[1.0]]), torch.tensor([[0.5]]), 1)  # 1.25 (1 + 0.25)
    tensor(1.5625)
    """
    M, P = A - F, torch.eye(len(A), device=A.device) + F.mT @ F
    for _ in range(doublings):
        P, M = P + M.mT @ P @ M, M @ M
    return P.diagonal(0, -2, -1).sum(-1)


def aggregation_penalty(K: Tensor, difference: Tensor) -> Tensor:
    """Return E|K o_1 - K o_2|^2 = |K (W_1 - W_2)|^2 over observations whose PSM is 0: the paper's
    penalty. Distractors may still cancel one another, in the two training tasks alone.

    >>> aggregation_penalty(torch.tensor([[1.0, 1.0]]), torch.tensor([[2.0], [-2.0]]))
    tensor(0.)
    """
    return (K @ difference).square().sum()


def feature_penalty(K: Tensor, difference: Tensor) -> Tensor:
    """Return the same penalty taken for each input j alone: the sum of |K_j|^2 E(o_1j - o_2j)^2.

    >>> feature_penalty(torch.tensor([[1.0, 1.0]]), torch.tensor([[2.0], [-2.0]]))
    tensor(8.)
    """
    return K.square().sum(0) @ difference.square().sum(1)


class Regulator:
    """A linear policy for 20 states, seen faintly beside distractors that differ between tasks.

    Observations are o = W s. Two of them have a PSM of 0 exactly when their states are the same,
    so such a pair differs by (W_1 - W_2) s.
    """

    KEPT = "optimiser", "steps"
    PENALTIES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
        "psm": feature_penalty,
        "psm-paper": aggregation_penalty,
        "l1": lambda K, _: K.abs().sum(),
    }

    def __init__(
        self, distractors: int, method: str, settings: dict[str, Any], rng: Generator
    ) -> None:
        def orthogonal(rows: int, columns: int) -> Array:
            q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
            return (q * np.sign(r.diagonal())).T if rows < columns else q * np.sign(r.diagonal())

        self.method, self.settings, self.steps, device = method, settings, 0, settings["device"]
        self.A, signal = send(0.8 * orthogonal(20, 20), device), 0.1 * orthogonal(20, 20)
        views = [np.vstack([signal, orthogonal(distractors, 20)]) for _ in range(12)]
        self.train, self.test = send(np.array(views), device).split([2, 10])
        self.both, self.difference = torch.cat([*self.train], 1), self.train[0] - self.train[1]
        sizes = (settings["width"], 20 + distractors), (20, settings["width"])
        start = [0.001 * orthogonal(*size) for size in sizes]
        if method == "ipo":  # one matrix for each training task; the policy is their mean
            start = [np.zeros((20, 20 + distractors)) for _ in range(2)]
        self.weights = [send(np.ascontiguousarray(w), device).requires_grad_() for w in start]
        self.optimiser = (
            [Adam([w]) for w in self.weights] if method == "ipo" else [Adam(self.weights)]
        )

    def feedback(self, views: Tensor) -> Tensor:
        first, second = self.weights
        return (first + second) / 2 @ views if self.method == "ipo" else second @ (first @ views)

    def learn(self) -> None:
        done = self.steps / self.settings["steps"]
        rate = self.settings["rate"] * (1 - self.settings["decay"] * done)
        if self.method == "ipo":  # each task in turn answers the other's matrix
            for optimiser, view in zip(self.optimiser, self.train):
                optimiser.descend(lqr_cost(self.A, self.feedback(view), 5), rate)
        else:
            loss = lqr_cost(self.A, torch.stack(self.feedback(self.both).chunk(2, 1)), 5).mean()
            if penalty := self.PENALTIES.get(self.method):
                loss = loss + self.settings["weight"] * penalty(self.weights[0], self.difference)
            self.optimiser[0].descend(loss, rate)
        self.steps += 1

    @torch.no_grad()
    def error(self) -> float:
        """Return the mean of |cost - the Riccati optimum| over 10 fresh sets of distractors."""
        from scipy.linalg import solve_discrete_are

        A, F, one = self.A.cpu().double(), self.feedback(self.test).cpu().double(), np.eye(20)
        best = solve_discrete_are(A.numpy(), one, one, one).trace()
        return float((lqr_cost(A, F, 30) - best).abs().mean())


# ---------------------------------------------------------------- continuous control from pixels


def squashed_sample(mean: Tensor, log_std: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Return a = tanh(mean + std noise), and its log density (Haarnoja et al. 2018).

    >>> round(float(squashed_sample(*torch.zeros(3, 1))[1]), 4)
    -0.9189
    """
    u = mean + log_std.exp() * noise
    squash = 2 * (math.log(2) - u - functional.softplus(-2 * u))  # log(1 - tanh(u)^2)
    return u.tanh(), (-(noise**2 + math.log(2 * math.pi)) / 2 - log_std - squash).sum(-1)


def soft_value(q: Tensor, log_density: Tensor, alpha: Tensor | float) -> Tensor:
    """Return V = the lesser of the twin critics' q, less alpha log pi. The actor raises this.

    >>> soft_value(torch.tensor([[5.0], [3.0]]), torch.tensor([-2.0]), 0.5)
    tensor([4.])
    """
    return q.amin(0) - alpha * log_density


def shift(images: Tensor, rng: Generator, together: bool = False) -> Tensor:
    """Move each image, or all `together`, by up to 4 pixels, repeating the edge (DrQ)."""
    n, height, width, _ = images.shape
    moves = rng.integers(-4, 5, (2, 1 if together else n, 1))
    rows, columns = (
        (np.arange(side) + move).clip(0, side - 1) for side, move in zip((height, width), moves)
    )
    pixels = (np.arange(n)[:, None, None] * height + rows[..., None]) * width + columns[:, None]
    index = send(pixels.ravel(), str(images.device))
    return images.flatten(0, 2).index_select(0, index).view(images.shape)


@dataclass(frozen=True)
class Control:
    """How to learn continuous control. With no `conv`, the input is the true state."""

    conv: Sequence[Sequence[int]] = ()
    hidden: Sequence[int] = (128, 128)
    batch: int = 128
    rate: float = 1e-3
    gamma: float = 0.99
    warmup: int = 1000
    replay: int = 100_000
    anchors: int = 128  # states of an episode whose embeddings are matched in one update
    alpha: float = 1.0  # the weight of the contrastive loss ...
    temperature: float = 0.1  # ... its temperature ...
    beta: float | None = 0.1  # ... and the width of its soft weights
    device: str = "cpu"


class Actor:
    """A policy from pixels or states, with the contrastive loss on its last hidden layer."""

    def __init__(self, shape: Sequence[int], actions: int, config: Control, rng: Generator) -> None:
        self.config, self.rng, self.actions = config, rng, actions
        self.encoder = Layers(shape, [], rng, config.device, config.conv)
        self.narrow = 50 if config.conv else shape[0]
        self.trunk = self.layers(self.encoder.outputs, [50] * bool(config.conv))
        self.body = self.layers(self.narrow, config.hidden)
        self.head, self.projector = (
            self.layers(config.hidden[-1], [n]) for n in (2 * actions, 256)
        )

    def layers(self, inputs: int, widths: Sequence[int]) -> Layers:
        return Layers([inputs], widths, self.rng, self.config.device)

    def narrowed(self, trunk: Layers, features: Tensor) -> Tensor:
        if not self.config.conv:
            return features
        return functional.layer_norm(trunk(features.relu()), [50]).tanh()

    def hidden(self, features: Tensor) -> Tensor:
        return self.body(self.narrowed(self.trunk, features)).relu()

    def sample(self, hidden: Tensor, greedy: bool = False) -> tuple[Tensor, Tensor]:
        mean, spread = self.head(hidden).chunk(2, -1)
        noise = np.zeros(mean.shape) if greedy else self.rng.standard_normal(mean.shape)
        return squashed_sample(mean, 6 * spread.tanh() - 4, send(noise, self.config.device))

    @torch.no_grad()
    def act(self, observation: Array, frames: Any = None, greedy: bool = True) -> Array:
        x = agents.inputs(observation, frames, self.config.device)[0]
        return self.sample(self.hidden(self.encoder(x)), greedy)[0].cpu().numpy()[None]

    def contrast(self, hidden_x: Tensor, hidden_y: Tensor, d: Array) -> Tensor:
        z_x, z_y, c = self.projector(hidden_x).relu(), self.projector(hidden_y).relu(), self.config
        return c.alpha * contrastive_loss(z_x, z_y, send(d, c.device), c.temperature, c.beta)


class Episodes:
    """An expert's episodes, drawn with no background so that any can be put behind them."""

    KEPT = "sprites", "actions", "psm", "count"

    def __init__(self, task: str, videos: Sequence[Any], size: int) -> None:
        self.videos, self.repeat, self.count = videos, simulators.CONTROL_TASKS[task], 0
        shape = size, self.length(task)
        self.sprites = np.zeros((*shape, 84, 84, 3), np.uint8)
        self.actions = np.zeros((*shape, *(simulators.Scene(task).action_space.shape or ())), "f")
        self.psm = np.zeros((*shape, shape[1]), "f")

    @staticmethod
    def length(task: str) -> int:
        return 1000 // simulators.CONTROL_TASKS[task]

    def record(self, expert: Actor, batch: Any, rng: Generator, noise: float) -> None:
        """Keep the expert's actions over an episode. With `noise` on what is really done, the
        record also shows how to recover from slips (Laskey et al. 2017)."""
        scene, noise = getattr(batch, "batch", batch).envs[0], noise * rng.random()
        for t in range(self.actions.shape[1]):
            action = expert.act(batch.observation, batch.frames)
            self.sprites[self.count, t], self.actions[self.count, t] = scene.sprite(), action
            batch.step((action + rng.normal(0, noise, action.shape)).clip(-1, 1))
        actions = self.actions[self.count]
        self.psm[self.count] = metrics.trajectory_psm(actions, actions)
        self.count += 1

    def see(self, episode: Any, steps: Array, rng: Generator) -> Array:
        """Return the observations at these steps, in front of a newly drawn background."""
        stack = (steps[:, None] + [-2, -1, 0]).clip(0)
        behind = simulators.backdrop(self.videos, self.repeat, rng)(stack)
        frames = simulators.in_front(self.sprites[episode, stack], behind)
        return np.concatenate(list(frames.swapaxes(0, 1)), -1)

    def draw(self, rng: Generator, count: int | None = None) -> tuple[Array, Array, Array, Array]:
        """Return `count` states of one episode, or all, on two backgrounds; actions; and PSM."""
        episode = rng.integers(self.count)
        steps = np.sort(rng.permutation(self.actions.shape[1])[:count])
        x, y = (self.see(episode, steps, rng) for _ in range(2))
        return x, y, self.actions[episode, steps], self.psm[episode][np.ix_(steps, steps)]


class SAC(Actor):
    """Soft actor-critic for one agent. From pixels it is DrQ (Kostrikov et al. 2021): targets and
    losses are averaged over two random shifts, and the actor's loss spares the convolutions."""

    KEPT = "optimisers", "targets", "replay", "rng", "steps"

    def __init__(self, batch: envs.Batch, config: Control, steps: int, rng: Generator) -> None:
        self.frames, self.steps, device = batch.frames, 0, config.device
        shape = agents.inputs(batch.observation, batch.frames, device).shape[2:]
        super().__init__(shape, batch.actions, config, rng)
        self.critic_trunk = self.layers(self.encoder.outputs, [50] * bool(config.conv))
        self.first, self.second = (
            self.layers(self.narrow + self.actions, [*config.hidden, 1]) for _ in "12"
        )
        self.critics = [self.encoder, self.critic_trunk, self.first, self.second]
        self.targets = copy.deepcopy(self.critics)
        self.log_alpha = send(np.log([0.1]), device).requires_grad_()
        actor = self.trunk.weights + self.body.weights
        self.optimisers = (
            Adam([w for network in self.critics for w in network.weights]),
            Adam([*actor, *self.head.weights, self.log_alpha]),
            Adam(actor + self.encoder.weights + self.projector.weights),
        )
        memory = agents.Config(
            steps, gamma=config.gamma, batch=config.batch, replay=config.replay, device=device
        )
        self.replay = agents.Replay(
            batch.observation, memory, np.zeros((*batch.shape, self.actions), np.float32)
        )

    def q(self, networks: Sequence[Layers], features: Tensor, action: Tensor) -> Tensor:
        x = torch.cat([self.narrowed(networks[1], features), action], -1)
        return torch.stack([critic(x)[:, 0] for critic in networks[2:]])

    def critic_loss(
        self, before: Tensor, action: Tensor, reward: Tensor, discount: Tensor, after: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the twins' squared errors, and the features of `before`. Each of `before` and
        `after` holds one or more shifts of the batch, one after another."""
        with torch.no_grad():
            then, log_density = self.sample(self.hidden(self.encoder(after)))
            q = self.q(self.targets, self.targets[0](after), then)
            value = soft_value(q, log_density, self.log_alpha.exp()).view(-1, len(reward)).mean(0)
        features, shifts = self.encoder(before), len(before) // len(reward)
        q = self.q(self.critics, features, action.repeat(shifts, 1)).view(-1, len(reward))
        error = q - agents.td_target(reward, discount, value)
        return error.square().mean(1).sum(), features.detach()

    def actor_loss(self, features: Tensor) -> Tensor:
        """Return -V, plus the loss that steers alpha towards an entropy of -1 for each action."""
        action, log_density = self.sample(self.hidden(features))
        alpha = self.log_alpha.exp()
        value = soft_value(self.q(self.critics, features, action), log_density, alpha.detach())
        return (alpha * (self.actions - log_density.detach()) - value).mean()

    def step(self, batch: envs.Batch, episodes: Episodes | None = None) -> None:
        """Act once and learn once. With an expert's `episodes`, learn PSEs from one of them too."""
        c, rng = self.config, self.rng
        self.steps += 1
        if self.steps <= c.warmup:
            return self.replay.add(batch.step(rng.uniform(-1, 1, (*batch.shape, self.actions))))
        self.replay.add(batch.step(self.act(batch.observation, self.frames, greedy=False)))
        before, action, reward, discount, after = (
            send(x, c.device) for x in self.replay.sample(rng)
        )
        before, after = (agents.inputs(x, self.frames, c.device)[0] for x in (before, after))
        if c.conv:
            before, after = (shift(torch.cat([x, x]), rng) for x in (before, after))
        loss, features = self.critic_loss(before, action[0], reward[0], discount[0], after)
        self.optimisers[0].descend(loss, c.rate)
        if self.steps % 2 == 0:
            self.optimisers[1].descend(self.actor_loss(features[: c.batch]), c.rate)
            slow = (w for network in self.targets for w in network.weights)
            for target, weight in zip(slow, self.optimisers[0].weights):
                target.data.lerp_(weight.data, 0.01)
        if episodes:
            *views, _, d = episodes.draw(rng)
            anchors = rng.permutation(len(d))[: c.anchors]
            x, y = (
                shift(agents.inputs(v, None, c.device), rng, True)
                for v in (views[0], views[1][anchors])
            )
            loss = self.contrast(
                self.hidden(self.encoder(x)), self.hidden(self.encoder(y)), d[:, anchors]
            )
            self.optimisers[2].descend(loss, c.rate)


class Mimic(Actor):
    """A policy from pixels that copies an expert's actions."""

    KEPT = "optimiser", "rng", "steps"

    def __init__(self, shape: Sequence[int], actions: int, config: Control, rng: Generator) -> None:
        super().__init__(shape, actions, config, rng)
        networks = self.encoder, self.trunk, self.body, self.head, self.projector
        self.optimiser, self.steps = Adam([w for network in networks for w in network.weights]), 0

    def learn(self, x: Array, y: Array, actions: Array, d: Array | None, steps: int) -> None:
        """Learn from the same states on two backgrounds; with their PSM d, as PSEs too."""
        images = agents.inputs(np.concatenate([x, y]), None, self.config.device)
        hidden = self.hidden(self.encoder(shift(images, self.rng)))
        wanted = send(np.tile(actions, (2, 1)), self.config.device)
        loss = (self.sample(hidden, greedy=True)[0] - wanted).square().mean()
        if d is not None:
            loss = loss + self.contrast(hidden[: len(x)], hidden[len(x) :], d)
        self.optimiser.descend(loss, self.config.rate * schedule(self.steps, steps))
        self.steps += 1
