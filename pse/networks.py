"""The networks of the agents that train alone."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from ..agents import send
from ..envs import Array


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
