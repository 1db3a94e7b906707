"""What the agents that train alone have in common: their layers, optimiser and state."""

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from ..support import Array, Json


class ChannelsFirst(nn.Module):
    """Images are (batch, height, width, channels) here, and the other way round in torch."""

    def forward(self, images: Tensor) -> Tensor:
        """Move the axis, and not the memory: convolutions are quickest with the channels last."""
        return images.permute(0, 3, 1, 2)


def convolutions(
    shape: Sequence[int], layers: Iterable[Sequence[int]], rng: Generator, padded: bool = False
) -> tuple[nn.Sequential, int]:
    """Return ReLU convolutions, each (channels, kernel, stride), and their count of features."""
    network = nn.Sequential()
    for channels, kernel, stride in layers:
        padding = (kernel - stride + 1) // 2 if padded else 0
        layer = nn.Conv2d(shape[2], channels, kernel, stride, padding, device="meta")
        network.extend([_drawn(layer, rng), nn.ReLU()])
        height, width = ((side + 2 * padding - kernel) // stride + 1 for side in shape[:2])
        shape = height, width, channels
    if len(network):
        network = nn.Sequential(ChannelsFirst(), *network, nn.Flatten())
    return network, math.prod(shape)


def dense(widths: Sequence[int], rng: Generator) -> nn.Sequential:
    """Return linear layers from the first width to the last, with a ReLU between each two."""
    network = nn.Sequential()
    for inputs, outputs in itertools.pairwise(widths):
        network.extend([_drawn(nn.Linear(inputs, outputs, device="meta"), rng), nn.ReLU()])
    return nn.Sequential(*list(network)[:-1])


def _drawn(layer: nn.Linear | nn.Conv2d, rng: Generator) -> nn.Module:
    """Give a layer uniform weights from our generator (Glorot and Bengio 2010), and no bias."""
    outputs, inputs, *kernel = layer.weight.shape
    bound = math.sqrt(6 / (inputs + outputs) / math.prod(kernel))
    weight = torch.from_numpy(rng.uniform(-bound, bound, (outputs, *kernel, inputs))).float()
    layer.weight = nn.Parameter(weight.movedim(-1, 1))
    layer.bias = nn.Parameter(torch.zeros(outputs))
    return layer


def adam(weights: Iterable[Tensor]) -> torch.optim.Adam:
    """Return an optimiser, whose rate `descend` sets."""
    return torch.optim.Adam(weights, fused=True)


def checked(values: Array) -> Array:
    """Return a network's numbers, or stop if training has spoiled them."""
    if np.isnan(values).any():
        raise FloatingPointError("training diverged to NaN: lower the rate")
    return values


def descend(optimiser: torch.optim.Optimizer, loss: Tensor, rate: float) -> None:
    """Take one step on a loss, in this optimiser's weights alone."""
    if (
        loss.is_cpu
    ):  # a GPU would have to be waited for, so its NaNs are found in what it hands back
        checked(loss.detach().numpy())
    (group,) = optimiser.param_groups
    group["lr"] = rate
    optimiser.zero_grad()
    torch.autograd.backward(loss, inputs=group["params"])
    optimiser.step()


def schedule(step: int, steps: int) -> float:
    """Return the share of the full rate: up over the first twentieth, then straight down to 0.

    >>> schedule(0, 100), schedule(50, 100)
    (0.2, 0.5)
    """
    return min((step + 1) / (steps / 20), 1 - step / steps)


class Trainee(nn.Module):
    """A module whose state_dict also holds its optimisers, its generator and its count of steps."""

    def __init__(self, rng: Generator) -> None:
        super().__init__()
        self.rng = rng
        self.steps = 0
        self.optimisers: dict[str, torch.optim.Optimizer] = {}

    def get_extra_state(self) -> Json:
        """Return what training has changed, beyond the weights."""
        optimisers = {name: each.state_dict() for name, each in self.optimisers.items()}
        return {"rng": self.rng.bit_generator.state, "steps": self.steps, "optimisers": optimisers}

    def set_extra_state(self, state: Json) -> None:
        """Take that back."""
        self.rng.bit_generator.state = state["rng"]
        self.steps = state["steps"]
        for name, optimiser in self.optimisers.items():
            optimiser.load_state_dict(state["optimisers"][name])
            for weight, moments in optimiser.state.items():  # the fused step needs one layout
                for key in "exp_avg", "exp_avg_sq":
                    moments[key] = torch.empty_like(weight).copy_(moments[key])

    def weights(self) -> dict[str, Array]:
        """Return the weights as a run folder keeps them."""
        named = self.named_parameters()
        return {f"weights.{name}": checked(x.detach().cpu().numpy()[None]) for name, x in named}
