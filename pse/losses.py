"""The losses that shape embeddings by a metric."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from ..agents import Auxiliary
from ..support import Array, InputError


def contrastive_loss(
    z_x: Tensor, z_y: Tensor, d: Tensor | Array, temperature: float, beta: float | None = None
) -> Tensor:
    """Return the mean over the states y of Equation 4 (Agarwal et al. 2021):

        positive = Gamma(x~, y) exp(s(x~, y) / T)
        negative = sum over x' other than x~ of (1 - Gamma(x', y)) exp(s(x', y) / T)
        loss = -log(positive / (positive + negative))

    z_x and z_y embed the states of two tasks, and s is the cosine between embeddings. d[x, y] is
    the metric, Gamma = exp(-d / beta) is its similarity, and x~ is y's nearest state, the first of
    any that tie. With no beta, Gamma and 1 - Gamma are both 1, which leaves SimCLR's loss with
    pairs that the metric chooses. Leading axes are separate problems.

    >>> z = torch.ones(2, 1)
    >>> round(float(contrastive_loss(z, z[:1], np.log([[1], [2]]), temperature=1, beta=1)), 4)
    0.4055
    """
    if not (temperature > 0 and (beta is None or beta > 0)):
        raise InputError(f"the temperature and beta must be above 0, not {temperature} and {beta}")
    d = _checked_metric(d, z_x, z_y)
    s = functional.normalize(z_x, dim=-1) @ functional.normalize(z_y, dim=-1).mT
    nearest = d.argmin(-2, keepdim=True).to(s.device, non_blocking=s.is_cuda)
    is_nearest = torch.arange(d.shape[-2], device=s.device)[:, None] == nearest

    # Each x has one term in the denominator. The terms are kept as logs, since Gamma underflows.
    log_terms = s / temperature
    if beta is not None:
        log_gamma = -d.to(s, non_blocking=s.is_cuda) / beta
        log_one_minus_gamma = torch.log(1e-9 - torch.expm1(log_gamma))
        log_terms = log_terms + torch.where(is_nearest, log_gamma, log_one_minus_gamma)
    log_numerator = torch.where(is_nearest, log_terms, 0).sum(-2)
    log_denominator = log_terms.logsumexp(-2)
    return -(log_numerator - log_denominator).mean(-1)


def distance_loss(f_x: Tensor, f_y: Tensor, d: Tensor | Array) -> Tensor:
    """Return the mean of (|f(x) - f(y)| - d[x, y])^2, the rival that copies the metric itself.

    >>> distance_loss(torch.tensor([[3.0, 0]]), torch.tensor([[0, 4.0]]), torch.tensor([[2.0]]))
    tensor(9.)
    """
    d = _checked_metric(d, f_x, f_y).to(f_x, non_blocking=f_x.is_cuda)
    squared = (f_x[:, None] - f_y).square().sum(-1)
    distance = (squared + 1e-12).sqrt()  # whose slope at 0 would be infinite
    return (distance - d).square().mean()


def _checked_metric(d: Tensor | Array, x: Tensor, y: Tensor) -> Tensor:
    d = torch.as_tensor(d)
    wanted = (*x.shape[-2:-1], *y.shape[-2:-1])
    if d.shape[-2:] != wanted:
        raise InputError(f"d must be {wanted}, as x's states by y's, not {tuple(d.shape)}")
    return d


def auxiliary(views: Array, d: Array, agents: int, alpha: float, temperature: float) -> Auxiliary:
    """Return the contrastive loss for a population of DQNs.

    They see each state s both as views[0, s] and as views[1, s]. d is the PSM between states.
    Each update draws 32 of them, and weights their pairs with a beta of 0.1.
    """

    def loss(embed: Callable[[Array], Tensor], rng: Generator) -> Tensor:
        states = rng.choice(len(d), min(len(d), 32), replace=False)
        both_views = np.tile(views[:, states].ravel(), (agents, 1))
        z_x, z_y = embed(both_views).chunk(2, dim=1)
        apart = d[np.ix_(states, states)]
        return alpha * contrastive_loss(z_x, z_y, apart, temperature, beta=0.1).sum()

    return loss
