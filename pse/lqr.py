"""Linear control with distractors."""

from collections.abc import Callable

import numpy as np
import scipy
import torch
from numpy.random import Generator
from torch import Tensor, nn

from ..fast.tensors import send
from ..support import Array
from ..support.learners import Regulation
from .networks import Trainee, adam, descend

STATES = 20
TRAINING_DOUBLINGS = 5  # a horizon of 32 steps


def lqr_cost(A: Tensor, F: Tensor, doublings: int) -> Tensor:
    """Return E[sum of s's + a'a] over 2^doublings steps of s <- A s + a, with a = -F s.

    The first state has unit covariance. Leading axes of F are separate policies.

    >>> lqr_cost(torch.tensor([[1.0]]), torch.tensor([[0.5]]), 1)  # 1.25 (1 + 0.25)
    tensor(1.5625)
    """
    M = A - F  # takes a state to the end of the horizon
    P = torch.eye(len(A), device=A.device) + F.mT @ F  # s'Ps is the cost within the horizon
    for _ in range(doublings):
        P = P + M.mT @ P @ M
        M = M @ M
    return P.diagonal(0, -2, -1).sum(-1)


def aggregation_penalty(K: Tensor, difference: Tensor) -> Tensor:
    """Return the paper's penalty, E|K o_1 - K o_2|^2 = |K (W_1 - W_2)|^2 where PSM is 0.

    Distractors may still cancel one another, in the two training tasks alone.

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


PENALTIES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "psm": feature_penalty,
    "psm-paper": aggregation_penalty,
    "l1": lambda K, difference: K.abs().sum(),
}


def _orthogonal(rows: int, columns: int, rng: Generator) -> Array:
    """Draw a matrix with orthonormal rows or columns, whichever are fewer."""
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    tall = q * np.sign(r.diagonal())
    return np.ascontiguousarray(tall.T if rows < columns else tall)


class Regulator(Trainee):
    """A linear policy for 20 states, seen faintly beside distractors that differ between tasks.

    Observations are o = W s. Two of them have a PSM of 0 exactly when their states are the same,
    so such a pair differs by (W_1 - W_2) s. The policy is the product of two matrices. Under IPO it
    is instead the mean of two, one for each training task.
    """

    def __init__(self, distractors: int, method: str, config: Regulation, rng: Generator) -> None:
        super().__init__(rng)
        self.method = method
        self.config = config
        self.A = send(0.8 * _orthogonal(STATES, STATES, rng), config.device)
        signal = 0.1 * _orthogonal(STATES, STATES, rng)
        views = [np.vstack([signal, _orthogonal(distractors, STATES, rng)]) for _ in range(12)]
        self.W_train = send(np.array(views[:2]), config.device)
        self.W_test = send(np.array(views[2:]), config.device)
        self.side_by_side = torch.hstack(list(self.W_train))  # one product serves both tasks
        self.difference = self.W_train[0] - self.W_train[1]

        inputs = STATES + distractors
        if method == "ipo":
            first, second = np.zeros((2, STATES, inputs))
        else:
            first = 0.001 * _orthogonal(config.width, inputs, rng)
            second = 0.001 * _orthogonal(STATES, config.width, rng)
        self.first = nn.Parameter(send(first, config.device))
        self.second = nn.Parameter(send(second, config.device))
        if method == "ipo":
            self.optimisers = {"first": adam([self.first]), "second": adam([self.second])}
        else:
            self.optimisers = {"both": adam(self.parameters())}

    def feedback(self, W: Tensor) -> Tensor:
        """Return F, for which the policy's action is -F s in a task that is seen through W."""
        if self.method == "ipo":
            return (self.first + self.second) / 2 @ W
        return self.second @ (self.first @ W)

    def learn(self) -> None:
        """Take one step on the cost in the two training tasks, plus any penalty."""
        rate = self.config.rate * (1 - self.config.decay * self.steps / self.config.steps)
        if self.method == "ipo":  # each task in turn answers the other's matrix
            for optimiser, W in zip(self.optimisers.values(), self.W_train):
                descend(optimiser, lqr_cost(self.A, self.feedback(W), TRAINING_DOUBLINGS), rate)
        else:
            F = torch.stack(self.feedback(self.side_by_side).chunk(2, dim=1))
            loss = lqr_cost(self.A, F, TRAINING_DOUBLINGS).mean()
            if self.method in PENALTIES:
                penalty = PENALTIES[self.method](self.first, self.difference)
                loss = loss + self.config.weight * penalty
            descend(self.optimisers["both"], loss, rate)
        self.steps += 1

    @torch.no_grad()
    def error(self) -> float:
        """Return the mean of |cost - the Riccati optimum| over 10 fresh sets of distractors."""
        A = self.A.cpu().double()
        F = self.feedback(self.W_test).cpu().double()
        identity = np.eye(STATES)
        best = scipy.linalg.solve_discrete_are(A.numpy(), identity, identity, identity).trace()
        return float((lqr_cost(A, F, doublings=30) - best).abs().mean())
