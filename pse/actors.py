"""A policy for continuous actions, from pixels or from the true state."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from ..fast.tensors import network_input, send
from ..support import Array
from ..support.learners import Control
from .losses import contrastive_loss
from .networks import Trainee, checked, convolutions, dense

NARROW = 50  # the features to which an image is brought down
IMAGES_AT_ONCE = 64
MOST_SHIFT = 4


def squashed_sample(mean: Tensor, log_std: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Return a = tanh(mean + std noise), and its log density (Haarnoja et al. 2018).

    >>> round(float(squashed_sample(*torch.zeros(3, 1))[1]), 4)
    -0.9189
    """
    u = mean + log_std.exp() * noise
    log_normal = -(noise**2 + math.log(2 * math.pi)) / 2 - log_std
    log_slope = 2 * (math.log(2) - u - functional.softplus(-2 * u))  # log(1 - tanh(u)^2)
    return u.tanh(), (log_normal - log_slope).sum(-1)


def shift(images: Tensor, rng: Generator, together: bool = False) -> Tensor:
    """Move each image, or all `together`, by up to 4 pixels, repeating the edge (DrQ)."""
    count, height, width, _ = images.shape
    down, right = rng.integers(-MOST_SHIFT, MOST_SHIFT + 1, (2, 1 if together else count, 1))
    rows = (np.arange(height) + down).clip(0, height - 1)
    columns = (np.arange(width) + right).clip(0, width - 1)
    device = str(images.device)
    # A pixel's place among all the images' pixels is its row's start plus its column.
    starts = send((rows + height * np.arange(count)[:, None]) * width, device)[:, :, None]
    across = send(columns, device)[:, None].expand(count, 1, width)
    pixels = images.flatten(0, 2)
    moved = images.new_empty(images.shape)
    for first in range(0, count, IMAGES_AT_ONCE):  # so that the places take little memory
        some = slice(first, first + IMAGES_AT_ONCE)
        places = (starts[some] + across[some]).flatten()
        torch.index_select(pixels, 0, places, out=moved[some].flatten(0, 2))
    return moved


def trunk(features: int, config: Control, rng: Generator) -> tuple[nn.Module, int]:
    """Return what narrows an image's features, and their count. A true state needs nothing."""
    if not config.conv:
        return nn.Identity(), features
    normalise = nn.LayerNorm(NARROW, elementwise_affine=False)
    return nn.Sequential(dense([features, NARROW], rng), normalise, nn.Tanh()), NARROW


class Actor(Trainee):
    """A squashed Gaussian policy, with a projector for the contrastive loss on its last layer."""

    def __init__(self, shape: Sequence[int], actions: int, config: Control, rng: Generator) -> None:
        super().__init__(rng)
        self.config = config
        self.actions = actions
        self.encoder, self.features = convolutions(shape, config.conv, rng)
        narrowing, width = trunk(self.features, config, rng)
        self.body = nn.Sequential(narrowing, dense([width, *config.hidden], rng), nn.ReLU())
        self.head = dense([config.hidden[-1], 2 * actions], rng)
        self.projector = nn.Sequential(dense([config.hidden[-1], 256], rng), nn.ReLU())
        self.to(config.device)

    def hidden(self, x: Tensor) -> Tensor:
        """Return the last hidden layer."""
        hidden: Tensor = self.body(self.encoder(x))
        return hidden

    def sample(self, hidden: Tensor, greedy: bool = False) -> tuple[Tensor, Tensor]:
        """Return actions, and their log densities."""
        mean, spread = self.head(hidden).chunk(2, -1)
        log_std = 6 * spread.tanh() - 4  # from -10 to 2
        noise = np.zeros(mean.shape) if greedy else self.rng.standard_normal(mean.shape)
        return squashed_sample(mean, log_std, send(noise, self.config.device))

    @torch.no_grad()
    def act(self, observation: Array, frames: Array | Tensor | None, greedy: bool = True) -> Array:
        """Return the actions for a batch of one agent."""
        (x,) = self.inputs(observation, frames)
        action, _ = self.sample(self.hidden(x), greedy)
        return checked(action.cpu().numpy()[None])

    def inputs(self, observation: Array | Tensor, frames: Array | Tensor | None = None) -> Tensor:
        """Return what the network is shown."""
        device = self.config.device
        return network_input(observation, None if frames is None else send(frames, device), device)

    def embedding_loss(self, hidden_x: Tensor, hidden_y: Tensor, d: Array) -> Tensor:
        """Return the weighted contrastive loss between two views of some states."""
        config = self.config
        z_x = self.projector(hidden_x)
        z_y = self.projector(hidden_y)
        return config.alpha * contrastive_loss(z_x, z_y, d, config.temperature, config.beta)
