"""One network for each agent, computed together."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional
from torch.optim.adam import adam


class Adam:
    """torch's fused Adam step, without the second that its optimiser classes take to import."""

    KEPT = "weights", "first", "second", "clocks"

    def __init__(self, weights: Sequence[Tensor]) -> None:
        self.weights, self.clocks = list(weights), [w.new_zeros(()) for w in weights]
        self.first, self.second = ([torch.zeros_like(w) for w in weights] for _ in range(2))

    def step(self, gradients: Sequence[Tensor], rate: float) -> None:
        adam(
            self.weights, list(gradients), self.first, self.second, [], self.clocks,
            fused=True, amsgrad=False, maximize=False,
            lr=rate, beta1=0.9, beta2=0.999, eps=1e-8, weight_decay=0.0,
        )  # fmt: skip

    def descend(self, loss: Tensor, rate: float) -> None:
        if loss.isnan():
            raise FloatingPointError("training diverged to NaN: lower the rate")
        gradients = torch.autograd.grad(loss, self.weights, materialize_grads=True)
        with torch.no_grad():  # the fused step reads memory in order, whatever the strides
            self.step([gradient.contiguous() for gradient in gradients], rate)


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

    KEPT = ("flat",)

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

    def __init__(
        self,
        inputs: Sequence[int],
        outputs: int,
        conv: Sequence[Sequence[int]],
        hidden: Sequence[int],
    ) -> None:
        self.conv, self.shapes = conv, []
        for channels, kernel, stride in conv:
            self.shapes.append((kernel * kernel * inputs[2], channels))
            inputs = (*((side - kernel) // stride + 1 for side in inputs[:2]), channels)
        self.widths = [math.prod(inputs), *hidden, outputs]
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
                # With the channels last in memory, the backward pass is three times as fast.
                x, kernel = (y.contiguous(memory_format=torch.channels_last) for y in (x, kernel))
                x = functional.conv2d(x, kernel, layer[-1], stride).relu_()
            features.append(x.permute(0, 2, 3, 1).flatten(1))
        return torch.stack(features)

    def backward(
        self, weights: Weights, slope: Tensor, gradient: Weights, hidden: Tensor | None = None
    ) -> None:
        """Write dL/dweights into `gradient`, given slope = dL/dQ for the last forward pass, and
        perhaps the slope of another loss with respect to the last `hidden` layer."""
        (padded, activity, slopes), first = self.latest, len(self.conv)
        slopes[-1].copy_(slope.mT)
        for i in reversed(range(len(activity) - 1)):
            _matmul(padded[i], slopes[i + 1], gradient.layers[first + i], transpose_b=True)
            if i or first:
                _matmul(weights.layers[first + i][:, :-1], slopes[i + 1], slopes[i])
                if hidden is not None and i == len(activity) - 2:
                    slopes[i] += hidden.mT
                slopes[i] *= activity[i].sign_()  # ReLU passes the slope where it was active
        if first:
            found = torch.autograd.grad(self.features, self.kernels, slopes[0].mT)
            for layer, value in zip(gradient.layers, found):
                layer.copy_(value)
