"""Continuous control from pixels."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from .. import agents, envs, metrics, simulators
from ..agents import Adam, send
from ..envs import Array
from ..support.learners import Control
from .losses import contrastive_loss
from .networks import Layers, schedule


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

    def is_full(self) -> bool:
        return self.count == len(self.actions)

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
            steps=steps, gamma=config.gamma, batch=config.batch, replay=config.replay, device=device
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
