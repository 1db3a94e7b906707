"""Linear control with distractors."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from ..agents import Adam, send
from ..envs import Array
from ..support.learners import Regulation


def lqr_cost(A: Tensor, F: Tensor, doublings: int) -> Tensor:
    """Return E[sum of s's + a'a] over 2^doublings steps of s <- A s + a, with a = -F s and a first
    state of unit covariance. Leading axes of F are separate policies.

    >>> lqr_cost(torch.tensor([[1.0]]), torch.tensor([[0.5]]), 1)  # 1.25 (1 + 0.25)
    tensor(1.5625)
    """
    M, P = A - F, torch.eye(len(A), device=A.device) + F.mT @ F
    for _ in range(doublings):
        P, M = P + M.mT @ P @ M, M @ M
    return P.diagonal(0, -2, -1).sum(-1)


def aggregation_penalty(K: Tensor, difference: Tensor) -> Tensor:
    """Return E|K o_1 - K o_2|^2 = |K (W_1 - W_2)|^2 over observations whose PSM is 0: the paper's
    penalty. Distractors may still cancel one another, in the two training tasks alone.

    >>> aggregation_penalty(torch.tensor([[1.0, 1.0]]), torch.tensor([[2.0], [-2.0]]))
    tensor(0.)
    """
    return (K @ difference).square().sum()


def feature_penalty(K: Tensor, difference: Tensor) -> Tensor:
    """Return the same penalty taken for each input j alone: the sum of |K_j|^2 E(o_1j - o_2j)^2.

    >>> feature_penalty(torch.tensor([[1.0, 1.0]]), torch.tensor([[2.0], [-2.0]]))
    tensor(8.)
    """
    return K.square().sum(0) @ difference.square().sum(1)


class Regulator:
    """A linear policy for 20 states, seen faintly beside distractors that differ between tasks.

    Observations are o = W s. Two of them have a PSM of 0 exactly when their states are the same,
    so such a pair differs by (W_1 - W_2) s.
    """

    KEPT = "optimiser", "steps"
    PENALTIES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
        "psm": feature_penalty,
        "psm-paper": aggregation_penalty,
        "l1": lambda K, _: K.abs().sum(),
    }

    def __init__(self, distractors: int, method: str, settings: Regulation, rng: Generator) -> None:
        def orthogonal(rows: int, columns: int) -> Array:
            q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
            return (q * np.sign(r.diagonal())).T if rows < columns else q * np.sign(r.diagonal())

        self.method, self.settings, self.steps, device = method, settings, 0, settings.device
        self.A, signal = send(0.8 * orthogonal(20, 20), device), 0.1 * orthogonal(20, 20)
        views = [np.vstack([signal, orthogonal(distractors, 20)]) for _ in range(12)]
        self.train, self.test = send(np.array(views), device).split([2, 10])
        self.both, self.difference = torch.cat([*self.train], 1), self.train[0] - self.train[1]
        sizes = (settings.width, 20 + distractors), (20, settings.width)
        start = [0.001 * orthogonal(*size) for size in sizes]
        if method == "ipo":  # one matrix for each training task; the policy is their mean
            start = [np.zeros((20, 20 + distractors)) for _ in range(2)]
        self.weights = [send(np.ascontiguousarray(w), device).requires_grad_() for w in start]
        self.optimiser = (
            [Adam([w]) for w in self.weights] if method == "ipo" else [Adam(self.weights)]
        )

    def feedback(self, views: Tensor) -> Tensor:
        first, second = self.weights
        return (first + second) / 2 @ views if self.method == "ipo" else second @ (first @ views)

    def learn(self) -> None:
        done = self.steps / self.settings.steps
        rate = self.settings.rate * (1 - self.settings.decay * done)
        if self.method == "ipo":  # each task in turn answers the other's matrix
            for optimiser, view in zip(self.optimiser, self.train):
                optimiser.descend(lqr_cost(self.A, self.feedback(view), 5), rate)
        else:
            loss = lqr_cost(self.A, torch.stack(self.feedback(self.both).chunk(2, 1)), 5).mean()
            if penalty := self.PENALTIES.get(self.method):
                loss = loss + self.settings.weight * penalty(self.weights[0], self.difference)
            self.optimiser[0].descend(loss, rate)
        self.steps += 1

    @torch.no_grad()
    def error(self) -> float:
        """Return the mean of |cost - the Riccati optimum| over 10 fresh sets of distractors."""
        from scipy.linalg import solve_discrete_are

        A, F, one = self.A.cpu().double(), self.feedback(self.test).cpu().double(), np.eye(20)
        best = solve_discrete_are(A.numpy(), one, one, one).trace()
        return float((lqr_cost(A, F, 30) - best).abs().mean())
