"""One ReLU network for each agent of a population, all computed together.

A layer is (agents, inputs + 1, outputs), with the bias in its last row. All of an agent's dense
layers lie in one row of one tensor, so that an optimiser's step or a copy is one pass over memory.
Their backward pass is written out, since at these sizes autograd costs as much as the products.
"""

import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional
from torch.optim.adam import adam

from ..support import Array, InputError, Json
from ..support.learners import Config, network_size

Shape = tuple[int, int]  # of one agent's layer


class Networks(nn.Module):
    """Any convolutions, then dense layers. Images are [agent, item, height, width, channel]."""

    def __init__(
        self, inputs: Sequence[int], outputs: int, config: Config, rngs: Sequence[Generator]
    ) -> None:
        super().__init__()
        network_size(inputs, config.conv, [])  # which refuses convolutions that do not fit
        self.conv = config.conv
        self.kernels = nn.ParameterList()
        for channels, size, stride in config.conv:
            self.kernels.append(_drawn((size * size * inputs[2] + 1, channels), rngs))
            height, width = ((side - size) // stride + 1 for side in inputs[:2])
            inputs = height, width, channels
        widths = [math.prod(inputs), *config.hidden, outputs]
        self.shapes = [(ins + 1, outs) for ins, outs in itertools.pairwise(widths)]
        rows = torch.cat([_drawn(shape, rngs).flatten(1) for shape in self.shapes], dim=1)
        padding = -rows.shape[1] % 16  # so that each agent's row starts a cache line
        self.dense = nn.Parameter(functional.pad(rows, (0, padding)))
        self.to(config.device)

    def forward(self, x: Tensor) -> Tensor:
        """Return the outputs [agent, item, output]."""
        return self.run(x, self.shapes)

    def hidden(self, x: Tensor) -> Tensor:
        """Return the last hidden layer's activity [agent, item, unit]."""
        return self.run(x, self.shapes[:-1]).relu()

    def run(self, x: Tensor, shapes: Sequence[Shape]) -> Tensor:
        """Return the output of the convolutions and the first few dense layers."""
        features = self.convolve(x) if self.conv else x.flatten(2)
        if torch.is_grad_enabled():
            output: Tensor = _Dense.apply(features, self.dense, shapes)  # type: ignore[no-untyped-call]
            return output
        return _forward(features, _layers(_fastest(self.dense), shapes))[1]

    def convolve(self, images: Tensor) -> Tensor:
        """Return the features of the last convolution, one agent at a time."""
        features = []
        for x, *layers in zip(images.permute(0, 1, 4, 2, 3), *self.kernels):
            for layer, (channels, size, stride) in zip(layers, self.conv):
                kernel = layer[:-1].view(size, size, -1, channels).permute(3, 2, 0, 1)
                # With the channels last in memory, the backward pass is three times as fast.
                x = x.contiguous(memory_format=torch.channels_last)
                kernel = kernel.contiguous(memory_format=torch.channels_last)
                x = functional.conv2d(x, kernel, layer[-1], stride).relu_()
            features.append(x.permute(0, 2, 3, 1).flatten(1))
        return torch.stack(features)

    def layers(self) -> list[Tensor]:
        """Return a view of each layer."""
        return [
            *(kernel.detach() for kernel in self.kernels),
            *_layers(self.dense.detach(), self.shapes),
        ]

    def as_arrays(self) -> dict[str, Array]:
        """Return a copy of each layer, by its number."""
        return {str(i): layer.cpu().numpy().copy() for i, layer in enumerate(self.layers())}

    def load_arrays(self, arrays: dict[str, Array]) -> None:
        """Take such layers back."""
        shapes = [np.shape(array) for name, array in arrays.items() if name.isdigit()]
        if sorted(shapes) != sorted(layer.shape for layer in self.layers()):
            raise InputError(f"these weights, of shapes {shapes}, are another network's")
        for i, layer in enumerate(self.layers()):
            layer.copy_(torch.from_numpy(arrays[str(i)]))

    def move_towards(self, other: "Networks", share: float) -> None:
        """Move a share of the way to another's weights. A share of 1 copies them."""
        for ours, theirs in zip([self.dense, *self.kernels], [other.dense, *other.kernels]):
            ours.data.lerp_(theirs.data, share)


def _drawn(shape: Shape, rngs: Sequence[Generator]) -> Tensor:
    """Draw each agent's layer from its own generator, as torch.nn's layers would."""
    bound = (shape[0] - 1) ** -0.5
    return torch.from_numpy(np.array([rng.uniform(-bound, bound, shape) for rng in rngs], "f"))


# The dense passes are written once for both numpy and torch. On a CPU they take numpy's arrays,
# whose products and slices are the quicker at these sizes.
Block = Any


def _fastest(tensor: Tensor) -> Block:
    return tensor.detach().numpy() if tensor.is_cpu else tensor.detach()


def _empty(like: Block, *shape: int) -> Block:
    return np.empty(shape, np.float32) if isinstance(like, np.ndarray) else like.new_empty(shape)


def _multiply(a: Block, b: Block, out: Block) -> None:
    if isinstance(a, np.ndarray):
        np.matmul(a, b, out=out)
    else:
        out.copy_(a @ b)


def _layers(rows: Block, shapes: Sequence[Shape]) -> list[Block]:
    layers = []
    start = 0
    for shape in shapes:
        end = start + shape[0] * shape[1]
        layers.append(rows[:, start:end].reshape(-1, *shape))
        start = end
    return layers


def _forward(x: Tensor, layers: Sequence[Block]) -> tuple[list[Block], Tensor]:
    """Return each layer's inputs, and the last one's outputs.

    Inputs are kept as [agent, unit, item], with a last unit of 1 that meets the bias.
    """
    agents, items, _ = x.shape
    inputs = [_empty(layer, agents, layer.shape[1], items) for layer in layers]
    torch.as_tensor(inputs[0][:, :-1]).copy_(x.detach().mT)
    output = _empty(layers[-1], agents, layers[-1].shape[2], items)
    for i, layer in enumerate(layers):
        inputs[i][:, -1] = 1
        if i > 0:
            torch.as_tensor(inputs[i]).relu_()
        _multiply(layer.mT, inputs[i], inputs[i + 1][:, :-1] if i + 1 < len(layers) else output)
    return inputs, torch.as_tensor(output.mT)


class _Context(Protocol):
    """What the forward pass leaves for the backward one."""

    needs_input_grad: tuple[bool, ...]
    rows: Block
    shapes: Sequence[Shape]
    layers: list[Block]
    inputs: list[Block]


class _Dense(torch.autograd.Function):
    """The dense layers, as one step of autograd."""

    @staticmethod
    def forward(context: _Context, x: Tensor, rows: Tensor, shapes: Sequence[Shape]) -> Tensor:
        context.rows = _fastest(rows)
        context.shapes = shapes
        context.layers = _layers(context.rows, shapes)
        context.inputs, output = _forward(x, context.layers)
        return output

    @staticmethod
    def backward(context: _Context, by_output: Tensor) -> tuple[Tensor | None, Tensor, None]:
        """Turn the loss's slope in the outputs into its slopes in the inputs and the weights."""
        gradient = _empty(context.rows, *context.rows.shape)
        gradient[:, sum(map(math.prod, context.shapes)) :] = 0
        by_layer = _layers(gradient, context.shapes)
        slope = by_output.mT.contiguous()  # [agent, unit, item]
        for i in reversed(range(len(by_layer))):
            # BLAS is twice as fast on a copy of a transpose as on a view.
            _multiply(context.inputs[i], _fastest(slope.mT.contiguous()), by_layer[i])
            if i == 0 and not context.needs_input_grad[0]:
                return None, torch.as_tensor(gradient), None
            activity = context.inputs[i][:, :-1]
            earlier = _empty(gradient, *activity.shape)
            _multiply(context.layers[i][:, :-1], _fastest(slope), earlier)
            slope = torch.as_tensor(earlier)
            if i > 0:  # a ReLU passes the slope on where it was active
                slope *= torch.as_tensor(activity).sign_()
        return slope.mT, torch.as_tensor(gradient), None


class Adam:
    """torch's fused Adam step, without the second that its optimiser classes take to import."""

    def __init__(self, weights: Iterable[Tensor], decay: float = 0.0) -> None:
        self.weights = list(weights)
        self.decay = decay
        self.state = {
            "first": [torch.zeros_like(weight) for weight in self.weights],
            "second": [torch.zeros_like(weight) for weight in self.weights],
            "steps": [weight.new_zeros(()) for weight in self.weights],
        }

    def zero_grad(self) -> None:
        """Forget the last gradients."""
        for weight in self.weights:
            weight.grad = None

    def step(self, rate: float) -> None:
        """Shrink the weights by their decay (Loshchilov and Hutter 2019), and move them."""
        if self.decay:
            for weight in self.weights:
                weight.data.mul_(max(1 - rate * self.decay, 0))
        adam(
            [weight.data for weight in self.weights],
            [weight.grad for weight in self.weights if weight.grad is not None],
            self.state["first"],
            self.state["second"],
            [],
            self.state["steps"],
            fused=True,
            amsgrad=False,
            maximize=False,
            lr=rate,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            weight_decay=0.0,
        )

    def state_dict(self) -> Json:
        """Return the moments, and the count of steps."""
        return self.state

    def load_state_dict(self, state: Json) -> None:
        """Take them back."""
        for name, tensors in self.state.items():
            for ours, saved in zip(tensors, state[name]):
                ours.copy_(saved)
