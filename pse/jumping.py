"""Imitation on the jumping task."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from .. import envs, metrics
from ..agents import Adam, send
from ..envs import Array
from ..support.learners import Recipe
from .losses import contrastive_loss, distance_loss
from .networks import Layers, schedule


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
