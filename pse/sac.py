"""Soft actor-critic (Haarnoja et al. 2018), which from pixels is DrQ (Kostrikov et al. 2021)."""

import copy
import math

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from .. import envs
from ..agents import td_target
from ..fast.replay import Replay
from ..fast.tensors import Inputs, send
from ..support import Json
from ..support.learners import Config, Control
from .actors import Actor, shift, trunk
from .imitation import Episodes
from .networks import adam, dense, descend

TARGET_SHARE = 0.01


def soft_value(q: Tensor, log_density: Tensor, alpha: Tensor | float) -> Tensor:
    """Return V = the lesser of the twin critics' q, less alpha log pi. The actor raises this.

    >>> soft_value(torch.tensor([[5.0], [3.0]]), torch.tensor([-2.0]), 0.5)
    tensor([4.])
    """
    return q.amin(0) - alpha * log_density


class Critics(nn.Module):
    """Twin estimates of Q, on the features of an encoder that the actor shares."""

    def __init__(self, actor: Actor, rng: Generator) -> None:
        super().__init__()
        self.encoder = actor.encoder
        self.trunk, width = trunk(actor.features, actor.config, rng)
        widths = [width + actor.actions, *actor.config.hidden, 1]
        self.twins = nn.ModuleList([dense(widths, rng), dense(widths, rng)])

    def forward(self, features: Tensor, action: Tensor) -> Tensor:
        """Return q[twin, item]."""
        x = torch.cat([self.trunk(features), action], -1)
        return torch.stack([twin(x).squeeze(-1) for twin in self.twins])


class SAC(Actor):
    """One agent.

    From pixels, the targets and the critics' loss are averaged over two shifts of each image,
    and the actor's loss spares the convolutions.
    """

    def __init__(self, batch: envs.Batch, config: Control, steps: int, rng: Generator) -> None:
        shape = Inputs(batch.observation, batch.frames, config.device).shape
        super().__init__(shape, batch.actions, config, rng)
        self.critics = Critics(self, rng)
        self.targets = copy.deepcopy(self.critics).requires_grad_(False)
        self.log_alpha = nn.Parameter(torch.tensor([math.log(0.1)]))  # the weight of entropy
        self.to(config.device)
        body = list(self.body.parameters())
        self.optimisers = {
            "critics": adam(self.critics.parameters()),
            "actor": adam([*body, *self.head.parameters(), self.log_alpha]),
            "pses": adam([*body, *self.encoder.parameters(), *self.projector.parameters()]),
        }
        memory = Config(
            steps=steps,
            gamma=config.gamma,
            batch=config.batch,
            replay=config.replay,
            device=config.device,
        )
        action = np.zeros((*batch.shape, batch.actions), np.float32)
        self.replay = Replay(batch.observation, memory, action)

    def critic_loss(
        self, features: Tensor, action: Tensor, reward: Tensor, discount: Tensor, after: Tensor
    ) -> Tensor:
        """Return the twins' squared errors.

        `features` and `after` each hold one or more shifts of the batch, one after another.
        """
        items = len(reward)
        with torch.no_grad():
            next_action, log_density = self.sample(self.hidden(after))
            next_q = self.targets(self.targets.encoder(after), next_action)
            value = soft_value(next_q, log_density, self.log_alpha.exp())
            y = td_target(reward, discount, value.view(-1, items).mean(0))
        shifts = len(features) // items
        q: Tensor = self.critics(features, action.repeat(shifts, 1))
        return (q.view(-1, items) - y).square().mean(1).sum()

    def actor_loss(self, features: Tensor) -> Tensor:
        """Return -V, plus the loss that steers alpha towards an entropy of -1 for each action."""
        action, log_density = self.sample(self.body(features))
        alpha = self.log_alpha.exp()
        value = soft_value(self.critics(features, action), log_density, alpha.detach())
        excess_entropy = -log_density.detach() + self.actions
        return (alpha * excess_entropy - value).mean()

    def step(self, batch: envs.Batch, episodes: Episodes | None = None) -> None:
        """Act once and learn once. With an expert's `episodes`, learn PSEs from one of them too."""
        self.steps += 1
        if self.steps <= self.config.warmup:
            self.replay.add(*batch.step(self.rng.uniform(-1, 1, (*batch.shape, self.actions))))
            return
        self.replay.add(*batch.step(self.act(batch.observation, batch.frames, greedy=False)))
        self.learn(batch)
        if episodes is not None:
            self.learn_pses(episodes)

    def learn(self, batch: envs.Batch) -> None:
        """Update the critics, and at every second step the actor and the targets."""
        config = self.config
        sample = self.replay.sample(self.rng)
        (before,) = self.inputs(sample.before, batch.frames)
        (after,) = self.inputs(sample.after, batch.frames)
        if config.conv:
            before = shift(torch.cat([before, before]), self.rng)
            after = shift(torch.cat([after, after]), self.rng)
        features = self.encoder(before)
        action = send(sample.action[0], config.device)
        loss = self.critic_loss(features, action, sample.reward[0], sample.discount[0], after)
        descend(self.optimisers["critics"], loss, config.rate)
        if self.steps % 2 == 0:
            loss = self.actor_loss(features[: config.batch].detach())
            descend(self.optimisers["actor"], loss, config.rate)
            for slow, fast in zip(self.targets.parameters(), self.critics.parameters()):
                slow.data.lerp_(fast.data, TARGET_SHARE)

    def learn_pses(self, episodes: Episodes) -> None:
        """Match some states of an episode with all of its states before another background."""
        lesson = episodes.draw(self.rng)
        anchors = self.rng.permutation(len(lesson.d))[: self.config.anchors]
        x = shift(self.inputs(lesson.x), self.rng, together=True)
        y = shift(self.inputs(lesson.y[anchors]), self.rng, together=True)
        loss = self.embedding_loss(self.hidden(x), self.hidden(y), lesson.d[:, anchors])
        descend(self.optimisers["pses"], loss, self.config.rate)

    def get_extra_state(self) -> Json:
        """Add the replay."""
        return super().get_extra_state() | {"replay": self.replay.state_dict()}

    def set_extra_state(self, state: Json) -> None:
        """Take it back too."""
        super().set_extra_state(state)
        self.replay.load_state_dict(state["replay"])
