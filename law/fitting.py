"""The one routine that fits a curve in a space, under a likelihood.

NMDS followed by a fit biases beta, so the points and the curve are refined together, by
Levenberg-Marquardt. Many starts, or many versions of the data, are refined at once.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..fast.normal_equations import normal_equations
from ..support import Array
from .equations import curve, exponent
from .likelihoods import Expectation, Likelihood, versions_of
from .spaces import Space

BETA_RANGE = 0.2, 20.0
SCALE, BETA, HEIGHT, FLOOR = range(4)  # the columns of theta; the first two are logarithms
LOWEST = np.array([-25, np.log(BETA_RANGE[0]), 0.01, -10])
HIGHEST = np.array([25, np.log(BETA_RANGE[1]), 100, 1])


class Fit(NamedTuple):
    """A curve in a space, in one or more versions."""

    space: Space
    x: Array  # [dimension, version, stimulus]
    effects: Array  # [effect, version, stimulus]: the likelihood's parameters of each stimulus
    theta: Array  # [version, column]: the curve's parameters, and then the likelihood's
    held: tuple[int, ...] = ()  # the columns of theta that are not fitted
    linear: bool = False

    @property
    def beta(self) -> float:
        """The first version's beta."""
        return float(np.exp(self.theta[0, BETA]))

    def take(self, versions: Sequence[int] | Array) -> "Fit":
        """Return a copy of some versions."""
        x = self.x[:, versions]
        effects = self.effects[:, versions]
        return self._replace(x=x, effects=effects, theta=self.theta[versions])

    def distances(self) -> Array:
        """Return d[version, i, j]."""
        return self.space.distances(self.x)[0]

    def similarity(self, d: Array) -> Array:
        """Return the curve, from 1 down to 0, at distances d[version, ...]."""
        scale, beta = np.exp(self.theta[:, :2].T).reshape(2, -1, *[1] * (d.ndim - 1))
        return curve(d / scale, 1.0, beta, self.linear)

    def expect(self, data: Likelihood, d: Array | None = None) -> Expectation:
        """Return what the fit expects of each cell."""
        similarity = self.similarity(self.distances() if d is None else d)
        return data.expect(similarity, self.theta[:, 2:], self.effects)

    def loss(self, data: Likelihood) -> Array:
        """Return each version's deviance."""
        return np.asarray(data.deviance(self.expect(data).value).sum((1, 2)))

    def unknowns(self) -> int:
        """Count the parameters that are fitted. Adding to all of one effect changes nothing."""
        n = self.x.shape[2]
        of_effects = max(len(self.effects) * n - 1, 0)
        return self.space.unknowns(n) + of_effects + len(self.theta[0]) - len(self.held)


def begin(space: Space, x: Array, scales: Array, betas: Array, data: Likelihood) -> Fit:
    """Return one start for each version of the points, with its scale and its beta."""
    fit = Fit(space, x, x[:0], np.log([scales, betas]).T)
    shared, effects = data.start(fit.similarity(fit.distances()))
    return fit._replace(effects=effects, theta=np.hstack([fit.theta, shared]))


def curvature(fit: Fit, data: Likelihood) -> tuple[Array, Array]:
    """Return J'WJ and J'Wr, where J is the slope of the cells in (x, effects, theta)."""
    d, d_by_x = fit.space.distances(fit.x)
    scale, beta = np.exp(fit.theta[:, :2].T[..., None, None])
    z = np.maximum(d / scale, 1e-12)
    similarity = curve(d / scale, 1.0, beta, fit.linear)
    expected = data.expect(similarity, fit.theta[:, 2:], fit.effects)
    # How the similarity grows with log s. It falls just as fast with log d.
    growth = z * (z < 1) if fit.linear else similarity * beta * exponent(z, beta)
    by_scale = expected.by_similarity * growth * (d > 0)
    by_theta = np.array([by_scale, -by_scale * np.log(z), *expected.by_shared])
    by_theta[list(fit.held)] = 0
    by_x = -by_scale / (d + 1e-9) * d_by_x
    shape = -1, *d.shape
    by_row = np.concatenate([by_x, np.reshape(expected.by_row, shape)])
    by_column = np.concatenate([-by_x, np.reshape(expected.by_column, shape)])
    residual = data.observed - expected.value
    return normal_equations(by_row, by_column, by_theta, data.precision(expected.value), residual)


def _moved(fit: Fit, step: Array) -> Fit:
    columns = fit.theta.shape[1]
    own = step[:, :-columns].reshape(len(step), -1, fit.x.shape[2]).swapaxes(0, 1)
    theta = (fit.theta + step[:, -columns:]).clip(LOWEST[:columns], HIGHEST[:columns])
    dims = len(fit.x)
    return fit._replace(x=fit.x + own[:dims], effects=fit.effects + own[dims:], theta=theta)


def _pin_at_bounds(fit: Fit, hessian: Array, slope: Array) -> None:
    """Hold each parameter that is pushing against its bound, so that the others can move."""
    columns = fit.theta.shape[1]
    push = slope[:, -columns:]
    is_low = (fit.theta <= LOWEST[:columns]) & (push < 0)
    is_high = (fit.theta >= HIGHEST[:columns]) & (push > 0)
    version, column = np.nonzero(is_low | is_high)
    hessian[version, column - columns, column - columns] = 1e30


def refine(
    fit: Fit, data: Likelihood, steps: int = 60, tolerance: float = 1e-5, damping: float = 1e-2
) -> tuple[Fit, Array]:
    """Fit each version of the data, from one start or from one each. Return the losses too."""
    count = max(len(fit.theta), *map(len, data))
    fit = fit.take(np.arange(count) % len(fit.theta))
    loss = fit.loss(data)
    dampings = np.full(count, damping)
    live = np.arange(count)
    for _ in range(steps):
        now = fit.take(live)
        part = versions_of(data, live)
        hessian, slope = curvature(now, part)
        _pin_at_bounds(now, hessian, slope)
        np.einsum("rii->ri", hessian)[:] += dampings[live, None]
        tried = _moved(now, np.linalg.solve(hessian, slope[..., None])[..., 0])
        gain = loss[live] - tried.loss(part)
        is_better = gain > 0
        improved = live[is_better]
        fit.x[:, improved] = tried.x[:, is_better]
        fit.effects[:, improved] = tried.effects[:, is_better]
        fit.theta[improved] = tried.theta[is_better]
        loss[improved] -= gain[is_better]
        dampings[live] = np.maximum(dampings[live] * np.where(is_better, 0.25, 6), 1e-9)
        is_level = abs(gain) < tolerance * loss[live] + 1e-13
        live = live[~is_level & (dampings[live] < 1e5)]
        if not len(live):
            break
    return fit, loss


def best_of(starts: Fit, data: Likelihood) -> Fit:
    """Refine every start a little, and the most promising ones to the end. Return the best."""
    fits, loss = refine(starts, data, steps=12)
    fits, loss = refine(fits.take(np.argsort(loss)[:2]), data, damping=1e-3)
    return fits.take([int(loss.argmin())])
