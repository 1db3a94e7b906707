"""Imitation on the jumping task."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from .. import envs, metrics
from ..fast.tensors import send
from ..simulators.jumping import SCREEN, STEPS, Jump, JumpState
from ..support import Array
from ..support.learners import Recipe
from .losses import contrastive_loss, distance_loss
from .networks import Trainee, adam, convolutions, dense, descend, schedule


def random_convolution(images: Tensor, kernels: Tensor) -> Tensor:
    """Return each image convolved with its own 2 x 2 kernel, channel by channel (Lee et al. 2020).

    >>> random_convolution(torch.ones(1, 2, 2, 1), torch.tensor([[1.0, 2, 4, 8]])).flatten()
    tensor([15.,  5.,  3.,  1.])
    """
    here, right, below, below_right = kernels.T[..., None, None, None]
    convolved: Tensor = images * here
    convolved[:, :, :-1].addcmul_(images[:, :, 1:], right)
    convolved[:, :-1].addcmul_(images[:, 1:], below)
    convolved[:, :-1, :-1].addcmul_(images[:, 1:, 1:], below_right)
    return convolved


def demonstration_frames(task: Jump, steps: int = STEPS) -> Array:
    """Return the best episode's first observations: the frame before, then the frame itself."""
    states = task.demonstration().states[:steps]
    frames = np.array([task.draw(state) for state in states]).reshape(steps, SCREEN, SCREEN, -1)
    before = np.concatenate([np.zeros_like(frames[:1]), frames[:-1]])
    return np.concatenate([before, frames], -1)


class Jumper(Trainee):
    """A network that imitates the best episodes of some jumping tasks, of which green come last.

    A frame is known by its number, STEPS * task + step. Where `recipe.original` is set, the
    authors' code is followed in place of ours.
    """

    def __init__(self, tasks: Sequence[Jump], recipe: Recipe, rng: Generator) -> None:
        super().__init__(rng)
        self.recipe = recipe
        self.frames = send(np.concatenate(list(map(demonstration_frames, tasks))), recipe.device)
        actions = np.array([task.demonstration().actions for task in tasks])
        self.actions = send(actions.ravel(), recipe.device)
        self.runs = np.flatnonzero(actions == 0)
        self.jumps = np.flatnonzero(actions == 1)

        # PSM compares the episodes' actions, and bisimulation their rewards.
        shown = [task.demonstration() for task in tasks if task.colour != "green"]
        is_psm = recipe.metric != "bisimulation"
        signal = np.array([each.actions if is_psm else each.rewards for each in shown])
        cost = abs(signal[:, None, :, None] - signal[None, :, None, :])
        self.d = metrics.along(cost, recipe.gamma)  # [task, task, step, step]

        layers = zip(recipe.channels, (8, 4, 3), (4, 2, 1))
        conv, features = convolutions(self.frames.shape[1:], layers, rng, padded=True)
        self.encoder = nn.Sequential(conv, dense([features, recipe.width], rng), nn.ReLU())
        self.head = dense([recipe.width, 2], rng)
        self.projector = dense([recipe.width, 64], rng)
        self.to(recipe.device)
        self.optimisers["all"] = adam(self.parameters())

    def learn(self) -> None:
        """Take one step on the imitation loss, plus any embedding loss."""
        recipe = self.recipe
        runs = self.rng.choice(self.runs, recipe.batch // 2)
        jumps = self.rng.choice(self.jumps, recipe.batch // 2)
        parts = [np.concatenate([runs, jumps])]
        if recipe.metric:
            parts.extend(self.draw_pairs())
        sizes = [len(part) for part in parts]
        shown = np.concatenate(parts)
        f = self.encoder(self.disguised(self.frames[shown], sizes, self.rng))

        imitated = sizes[0] if recipe.original else len(shown)  # we imitate the embedded ones too
        logits = self.head(self.dropped_out(f[:imitated]))
        loss = functional.cross_entropy(logits, self.actions[shown[:imitated]])
        if recipe.metric:
            _, f_x, f_y = f.split(sizes)
            loss = loss + recipe.alpha * self.embedding_loss(f_x, f_y, self.metric(*parts[1:]))
        if recipe.l2:  # half the squared norm, averaged over the ten tensors of the policy
            squares = [weight.square().sum() for weight in self.parameters()]
            loss = loss + recipe.l2 * torch.stack(squares).sum() / 20

        share = schedule(self.steps, recipe.steps)
        if recipe.original:
            share = 0.135 ** (self.steps / recipe.steps)
        descend(self.optimisers["all"], loss, recipe.rate * share)
        self.steps += 1

    def metric(self, x: Array, y: Array) -> Tensor:
        """Return d between each of the frames x and each of the frames y."""
        task_x, step_x = np.divmod(x[:, None], STEPS)
        task_y, step_y = np.divmod(y, STEPS)
        return send(self.d[task_x, task_y, step_x, step_y], self.recipe.device)

    def embedding_loss(self, f_x: Tensor, f_y: Tensor, d: Tensor) -> Tensor:
        """Return the contrastive loss both ways round, or else the l2 loss."""
        recipe = self.recipe
        if recipe.embedding == "l2":
            return distance_loss(f_x, f_y, d)
        z_x = self.projector(f_x)
        z_y = self.projector(f_y)
        if recipe.original:  # the authors' projector ends in a ReLU, which slows learning
            z_x = z_x.relu()
            z_y = z_y.relu()
        one_way = contrastive_loss(z_x, z_y, d, recipe.temperature, recipe.beta)
        other_way = contrastive_loss(z_y, z_x, d.T, recipe.temperature, recipe.beta)
        return one_way + other_way

    def draw_pairs(self) -> tuple[Array, Array]:
        """Draw the frames to embed: anchors y from many tasks, and their matches x in others.

        The authors take two whole episodes.
        """
        tasks = len(self.d)
        count = self.recipe.anchors
        model, other = self.rng.choice(tasks, 2, replace=False)
        if self.recipe.original:
            return STEPS * model + np.arange(STEPS), STEPS * other + np.arange(STEPS)
        # Steps are drawn in one model task. Those at distance 0 from each other, such as all that
        # are past the jump, share one chance of being drawn.
        chance = 1 / (self.d[model, model] == 0).sum(0)
        model_step = self.rng.choice(STEPS, count, replace=False, p=chance / chance.sum())
        task_y = self.rng.integers(tasks, size=count)
        task_x = (task_y + self.rng.integers(1, tasks, count)) % tasks
        step_y = self.d[task_y, model, :, model_step].argmin(1)
        step_x = self.d[task_x, task_y, :, step_y].argmin(1)
        return STEPS * task_x + step_x, STEPS * task_y + step_y

    def disguised(self, frames: Tensor, sizes: Sequence[int], rng: Generator) -> Tensor:
        """Apply any RandConv, with a kernel of length 1 for each frame. A tenth change nothing.

        The authors have one kernel, of any length, for each part of the batch, of these `sizes`.
        """
        if not self.recipe.randconv:
            return frames
        count = len(sizes) if self.recipe.original else len(frames)
        kernels = 0.5 * rng.standard_normal((count, 4))
        kernels[rng.random(count) < 0.1] = 1, 0, 0, 0
        if self.recipe.original:
            kernels = kernels.clip(-1.14, 1.14).repeat(sizes, 0)
        else:
            kernels /= np.linalg.norm(kernels, axis=1, keepdims=True)
        return random_convolution(frames, send(kernels, self.recipe.device))

    def dropped_out(self, f: Tensor) -> Tensor:
        """Apply any dropout, from our own generator."""
        is_kept = self.rng.random(f.shape) >= self.recipe.dropout
        return f * send(is_kept / (1 - self.recipe.dropout), self.recipe.device)

    @torch.no_grad()
    def solves(self, task: Jump) -> bool:
        """Say whether all the decisive actions are right.

        The frames are clean. The authors average over five random convolutions.
        """
        steps = task.decisive_steps()
        frames = send(demonstration_frames(task, steps), self.recipe.device)
        views = [frames]
        if self.recipe.original and self.recipe.randconv:
            rng = np.random.default_rng([self.steps, task.position, task.height])
            views = [self.disguised(frames, [steps], rng) for _ in range(5)]
        votes = torch.stack([self.head(self.encoder(view)).softmax(1) for view in views])
        return votes.mean(0).argmax(1).tolist() == task.demonstration().actions[:steps]


def bisimulation_transfer(trained: Iterable[int], tested: Iterable[int]) -> dict[int, bool]:
    """Say at which positions of the obstacle the jump is right, under transfer by bisimulation.

    Each state copies the action of the demonstrated state that is nearest to it. The floor's height
    plays no part.
    """
    shown = [Jump(position, 10) for position in sorted(trained)]
    unseen = [Jump(position, 10) for position in tested]
    table_x, episodes_x = _merged(shown)
    table_y, episodes_y = _merged(unseen)
    d = metrics.bisimulation(*table_x.matrices(), *table_y.matrices())
    nearest = d[np.ravel(episodes_x)].argmin(0)
    copied = np.ravel([task.demonstration().actions for task in shown])[nearest]
    solved = {}
    for task, episode in zip(unseen, episodes_y):
        steps = task.decisive_steps()
        solved[task.position] = (
            copied[episode[:steps]].tolist() == task.demonstration().actions[:steps]
        )
    return solved


def _merged(tasks: Sequence[Jump]) -> tuple[envs.Table, list[list[int]]]:
    """Return one table for all the tasks, and the states of each one's best episode.

    States with the same future are merged, which leaves a few hundred of many thousands.
    """
    futures: dict[tuple[tuple[int, int, bool], ...], int] = {}

    @functools.cache
    def number(task: Jump, state: JumpState) -> int:
        future = []
        for action in 0, 1:
            after, reward, ends = task.move(state, action)
            future.append((0 if ends else number(task, after), reward, ends))
        return futures.setdefault(tuple(future), len(futures))

    episodes = [[number(task, state) for state in task.demonstration().states] for task in tasks]
    successor, reward, terminal = np.moveaxis(np.array(list(futures)), -1, 0)
    return envs.Table.certain(successor, reward, terminal), episodes
