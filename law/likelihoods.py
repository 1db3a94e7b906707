"""How data scatter about the curve. Each holds one or more versions of a matrix, to fit at once.

Both give the value that each cell is expected to have, from the similarity eta = exp(-(d/s)^beta).
Their own parameters are `shared` by all cells, or are `effects` of each stimulus.
"""

from typing import NamedTuple

import numpy as np
import scipy

from ..support import Array


class Expectation(NamedTuple):
    """The cells' expected values [version, i, j], and their slopes in all that they depend on."""

    value: Array
    by_similarity: Array
    by_shared: list[Array]
    by_row: list[Array]  # in each effect of stimulus i
    by_column: list[Array]  # in each effect of stimulus j


class Scores(NamedTuple):
    """Least squares about floor + A sqrt((own_i - floor) (own_j - floor)) eta.

    With a known floor, that is least squares on Shepard's g. The shared parameters are A and the
    floor. A weight of 0 marks a missing cell.
    """

    observed: Array
    weight: Array
    row_own: Array  # the score of stimulus i on itself
    column_own: Array

    def start(self, similarity: Array) -> tuple[Array, Array]:
        """Return the shared parameters [version, 2] and the effects from which to start."""
        versions, n, _ = similarity.shape
        return np.tile([1.0, 0.0], (versions, 1)), np.zeros((0, versions, n))

    def span(self, floor: Array) -> Array:
        """Return how far a cell lies above the floor at a distance of 0."""
        return np.asarray(np.sqrt(_above(self.row_own, floor) * _above(self.column_own, floor)))

    def expect(self, similarity: Array, shared: Array, effects: Array) -> Expectation:
        """Return the cells' expected values."""
        height, floor = shared.T[..., None, None]
        span = self.span(floor)
        shrinking = (_above(self.row_own, floor) + _above(self.column_own, floor)) / (2 * span)
        by_height = span * similarity
        by_floor = 1 - height * similarity * shrinking
        return Expectation(floor + height * by_height, height * span, [by_height, by_floor], [], [])

    def precision(self, expected: Array) -> Array:
        """Return the weight of each cell's squared residual."""
        return np.broadcast_to(self.weight, expected.shape)

    def deviance(self, expected: Array) -> Array:
        """Return each cell's share of the loss."""
        return np.asarray(self.weight * (self.observed - expected) ** 2)


def _above(own: Array, floor: Array) -> Array:
    return np.asarray(np.maximum(own - floor, 1e-3))


class Counts(NamedTuple):
    """The Shepard-Luce choice model: P(j | i) is proportional to b_j eta, with a bias b_j.

    Counts with free row totals and Poisson noise have the same likelihood as multinomial ones. So
    a cell expects exp(r_i + c_j) eta, where the effects r and c = log b are fitted.
    """

    observed: Array
    weight: Array

    def start(self, similarity: Array) -> tuple[Array, Array]:
        """Return no shared parameters, and effects that give each row its total."""
        row = np.log(self.observed.sum(-1) / similarity.sum(-1))
        return np.zeros((len(row), 0)), np.array([row, np.zeros_like(row)])

    def expect(self, similarity: Array, shared: Array, effects: Array) -> Expectation:
        """Return the cells' expected counts. No confusion is ever quite impossible."""
        row, column = effects.clip(-30, 30)
        size = np.exp(row[:, :, None] + column[:, None, :])
        value = size * (similarity + 1e-9)
        nothing = np.zeros_like(value)
        return Expectation(value, size, [], [value, nothing], [nothing, value])

    def precision(self, expected: Array) -> Array:
        """A count's variance is its mean."""
        return np.asarray(self.weight / expected)

    def deviance(self, expected: Array) -> Array:
        """Return each cell's share of the loss: twice its log likelihood ratio."""
        return np.asarray(2 * self.weight * scipy.special.kl_div(self.observed, expected))


Likelihood = Scores | Counts


def versions_of(data: Likelihood, chosen: Array) -> Likelihood:
    """Return some of the versions. Any part that is the same for all stays as it is."""
    return type(data)(*(part if len(part) == 1 else part[chosen] for part in data))
