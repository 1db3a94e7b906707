"""From a batch's arrays to a network's tensors."""

import copy

import numpy as np
import torch
from torch import Tensor

from ..support import Array
from ..support.pixels import centre_pixels


def send(values: Array | Tensor, device: str) -> Tensor:
    """Return a tensor on the device, in single precision if it holds floats."""
    if isinstance(values, np.ndarray):
        values = torch.from_numpy(values.astype(np.float32) if values.dtype == float else values)
    if device.startswith("cpu"):  # `to` would copy for "cpu:0", and frames must stay shared
        return values
    return values.to(device, non_blocking=device.startswith("cuda"))  # which else waits for the GPU


def rows_of(tables: Array, index: Array) -> Array:
    """Return tables[agent, index[agent, i]], several times faster than indexing does."""
    agents, rows = tables.shape[:2]
    first_row = np.arange(0, agents * rows, rows)[:, None]
    return tables.reshape(agents * rows, *tables.shape[2:]).take(first_row + index, axis=0)


def network_input(observation: Array | Tensor, frames: Tensor | None, device: str) -> Tensor:
    """Return what a network is shown. Bytes of colour are centred.

    Where there are `frames`, an observation is the number of one of them, or the numbers of
    several, which are stacked as channels.
    """
    x = send(observation, device)
    if frames is not None:
        x = frames.index_select(0, x.flatten()).view(*x.shape, *frames.shape[1:])
        if observation.ndim == 3:
            x = x.movedim(2, -2).flatten(-2)
    if x.dtype == torch.uint8:
        return centre_pixels(x.float())
    return x


class Inputs:
    """Turns a population's observations into inputs, each agent's with a scaling of its own."""

    def __init__(self, observation: Array, frames: Array | Tensor | None, device: str) -> None:
        self.device = device
        self.frames = None if frames is None else send(frames, device)
        self.is_standardised = False
        example = self(observation)
        self.shape = tuple(example.shape[2:])
        self.centre = example.new_zeros(len(example), 1)
        self.spread = example.new_ones(len(example), 1)

    def __call__(self, observation: Array | Tensor) -> Tensor:
        """Return the inputs [agent, item, ...]."""
        x = network_input(observation, self.frames, self.device)
        if self.is_standardised:
            return (x - self.centre) / self.spread
        return x

    def standardise(self, observations: Array | Tensor) -> None:
        """From now on, scale each input by its mean and spread over these observations."""
        seen = network_input(observations, self.frames, self.device)
        spread = seen.std(1, correction=0, keepdim=True)
        self.centre = seen.mean(1, keepdim=True)
        self.spread = spread.where(spread > 1e-6, 1)
        self.is_standardised = True

    def with_frames(self, frames: Array | Tensor | None) -> "Inputs":
        """Return the same scaling for the frames of another batch."""
        other = copy.copy(self)
        other.frames = None if frames is None else send(frames, self.device)
        return other

    def state_dict(self) -> dict[str, Array]:
        """Return a copy of the scaling."""
        return {
            "centre": self.centre.cpu().numpy().copy(),
            "spread": self.spread.cpu().numpy().copy(),
        }

    def load_state_dict(self, state: dict[str, Array]) -> None:
        """Take a scaling back."""
        self.centre = send(state["centre"].copy(), self.device)
        self.spread = send(state["spread"].copy(), self.device)
        self.is_standardised = self.centre.ndim > 2
