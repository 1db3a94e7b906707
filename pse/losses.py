"""The losses that shape embeddings by a metric."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from ..agents import send
from ..envs import Array


def contrastive_loss(
    z_x: Tensor, z_y: Tensor, d: Tensor, temperature: float, beta: float | None = None
) -> Tensor:
    """Return the mean over anchors y of -log(N / (N + sum over other x of (1 - G) e^(s/T))).

    s is the cosine between embeddings, and N = G e^(s/T) at the x with the least d[x, y], the
    first of any that tie. The soft weight is G = exp(-d / beta) (Agarwal et al. 2021, Equation 4).
    With no beta, both G and 1 - G are 1: plain InfoNCE. Leading axes are separate problems.

    >>> import math
    >>> z = torch.ones(2, 1)
    >>> round(float(contrastive_loss(z, z[:1], torch.tensor([[0.0], [math.log(2)]]), 1, 1)), 4)
    0.4055
    """
    logits = functional.normalize(z_x, dim=-1) @ functional.normalize(z_y, dim=-1).mT / temperature
    match = d.argmin(-2, keepdim=True)
    if beta is not None:  # in logs, since G itself underflows
        weights = (1e-9 - torch.expm1(-d / beta)).log()
        logits = logits + weights.scatter(-2, match, -d.gather(-2, match) / beta)
    return -logits.log_softmax(-2).gather(-2, match).mean((-2, -1))


def distance_loss(f_x: Tensor, f_y: Tensor, d: Tensor) -> Tensor:
    """Return the mean of (|f(x) - f(y)| - d[x, y])^2, the rival that copies the metric itself.

    >>> distance_loss(torch.tensor([[3.0, 0]]), torch.tensor([[0, 4.0]]), torch.tensor([[2.0]]))
    tensor(9.)
    """
    return (((f_x[:, None] - f_y).square().sum(-1) + 1e-12).sqrt() - d).square().mean()


def auxiliary(views: Array, d: Array, agents: int, alpha: float, temperature: float) -> Any:
    """Return the contrastive loss for a DQN population that sees each state s both as views[0, s]
    and as views[1, s]. d is the PSM between states."""

    def draw(rng: Generator) -> tuple[Array, Callable[[Tensor], Tensor]]:
        states = rng.choice(len(d), 32, replace=False)

        def loss(z: Tensor) -> Tensor:
            apart = send(d[np.ix_(states, states)], str(z.device)).expand(agents, -1, -1)
            z_x, z_y = z.chunk(2, 1)
            return alpha * contrastive_loss(z_x, z_y, apart, temperature, beta=0.1).sum()

        return np.tile(views[:, states].ravel(), (agents, 1)), loss

    return draw
