"""Fit points and a curve together."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import metrics
from ..metrics import Array
from .equations import curve

BETA_RANGE = 0.2, 20.0
FIXED_BETA = {"exponential": 1.0, "gaussian": 2.0}


class Fit(NamedTuple):
    """One curve in one space, fitted to each of R versions of g."""

    x: Array  # (dims, R, n); there are no dims when the distances are given
    theta: Array  # (R, 3): A, log s and log beta
    p: float
    name: str = "free"  # or "exponential", "gaussian" or "linear"
    given: Any = 0.0  # (n, n) physical distances

    def distances(self) -> tuple[Array, Array]:
        difference = self.x[..., :, None] - self.x[..., None, :]
        return self.given + metrics.minkowski(difference, self.p), difference

    def at(self, d: Array) -> Array:
        height, log_s, log_beta = self.theta.T.reshape(3, -1, *[1] * (d.ndim - 1))
        return curve(d / np.exp(log_s), height, np.exp(log_beta), self.name == "linear")

    def take(self, versions: Any) -> "Fit":
        return self._replace(x=self.x[:, versions], theta=self.theta[versions])


def _normal_equations(fit: Fit, residual: Array, w: Array) -> tuple[Array, Array]:
    """Return J'WJ and J'Wr for the parameters (x, theta), without forming J."""
    (k, count, n), (d, difference) = fit.x.shape, fit.distances()
    height, log_s, log_beta = fit.theta.T[..., None, None]
    z, f, beta = np.maximum(d / np.exp(log_s), 1e-12), fit.at(d), np.exp(log_beta)
    by_s = height * z * (z < 1) if fit.name == "linear" else f * beta * np.minimum(z**beta, 50)
    by_beta = -by_s * np.log(z) * (fit.name == "free")
    by_theta = np.stack([f / height, by_s * (d > 0), by_beta * (d > 0), residual])
    by_x = -by_s / (d + 1e-9) * metrics.minkowski_slope(difference, d, fit.p)
    # A pair moves two points in opposite ways and stands twice in the matrix.
    xx = -2 * np.einsum("arij,brij->raibj", w * by_x, by_x)
    np.einsum("raibi->raib", xx)[:] = -xx.sum(-1)
    xt = 2 * np.einsum("arij,trij->rait", w * by_x, by_theta).reshape(count, k * n, 4)
    tt = np.einsum("srij,trij->rst", w * by_theta[:3], by_theta)
    both = np.block([[xx.reshape(count, k * n, k * n), xt], [xt[..., :3].mT, tt]])
    return both[..., :-1], both[..., -1:]


def refine(fit: Fit, g: Array) -> tuple[Fit, Array]:
    """Move the points and the curve to fit each g[r] (Levenberg-Marquardt); return the errors too.

    NaN cells do not count. The diagonal does, where it is known, and so holds A near 1.
    """
    w, g = 1.0 * ~np.isnan(g), np.nan_to_num(g)
    fit = fit.take(np.arange(len(g)) % len(fit.theta))
    residual = g - fit.at(fit.distances()[0])
    error, damping = (w * residual**2).sum((1, 2)), np.full(len(g), 1e-2)
    (k, _, n), live = fit.x.shape, np.arange(len(g))
    low, high = [0.01, -15, np.log(BETA_RANGE[0])], [100, 15, np.log(BETA_RANGE[1])]
    for _ in range(60):
        now = fit.take(live)
        hessian, slope = _normal_equations(now, residual[live], w[live])
        hessian += damping[live, None, None] * np.eye(k * n + 3)
        step = np.linalg.solve(hessian, slope)[..., 0]
        x = now.x + step[:, :-3].reshape(len(live), k, n).transpose(1, 0, 2)
        new = now._replace(x=x, theta=(now.theta + step[:, -3:]).clip(low, high))
        missed = g[live] - new.at(new.distances()[0])
        gain = error[live] - (w[live] * missed**2).sum((1, 2))
        good, at = gain > 0, live[gain > 0]
        fit.x[:, at], fit.theta[at], residual[at] = x[:, good], new.theta[good], missed[good]
        error[at] -= gain[good]
        damping[live] = np.maximum(damping[live] * np.where(good, 0.25, 6), 1e-7)
        live = live[(abs(gain) > 1e-5 * error[live] + 1e-13) & (damping[live] < 1e5)]
        if not len(live):
            break
    return fit, error


def _best_start(g: Array, xs: Sequence[Array], p: float, name: str, given: Any = 0.0) -> Fit:
    """Refine each configuration (dims, n) from a steep and a gentle curve; return the best fit."""
    betas = [FIXED_BETA.get(name, 1.0)] if name != "free" else [1.0, 3.0]
    x = np.stack([x for x in xs for _ in betas], axis=1)
    fit = Fit(x, np.tile([[1, 0, np.log(beta)] for beta in betas], (len(xs), 1)), p, name, given)
    d = fit.distances()[0]
    unit = d.mean((1, 2)) + 1e-9
    scales = np.log(unit) + np.linspace(-2, 3, 11)[:, None]
    errors = []
    for fit.theta[:, 1] in scales:
        errors.append(np.nansum((g - fit.at(d)) ** 2, (1, 2)))
    fit.theta[:, 1] = scales[np.argmin(errors, 0), np.arange(len(unit))]
    if len(x):  # measure the points in units of s
        x /= np.exp(fit.theta[:, 1, None])
        fit.theta[:, 1] = 0
    fit, error = refine(fit, np.broadcast_to(g, d.shape))
    return fit.take([error.argmin()])
