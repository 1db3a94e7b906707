"""What to expect of a stimulus that was not tested."""

from collections.abc import Sequence

import numpy as np

from ..support import Array, InputError, Json
from .equations import curve, physical_distance
from .fitting import HEIGHT, Fit, refine
from .likelihoods import Likelihood
from .spaces import Free, Ring

MOST_CHECKS = 12


def _interpolate(at: Sequence[float], values: Array, x: Array) -> Array:
    """Place stimuli between their neighbours, given the points x[dimension, stimulus]."""
    order = np.argsort(values)
    return np.array([np.interp(at, values[order], axis[order]) for axis in x]).reshape(-1, len(at))


def check_predictions(fit: Fit, data: Likelihood, g: Array, values: Array) -> Json | None:
    """Leave out each inner stimulus, place it between its neighbours, and predict its row of g."""
    inner = np.argsort(values)[1:-1]
    inner = inner[:: len(inner) // MOST_CHECKS + 1]
    is_out = np.arange(len(g)) == inner[:, None]
    weight = data.weight * ~(is_out[:, :, None] | is_out[:, None, :])
    fits, _ = refine(fit, data._replace(weight=weight), steps=15, tolerance=1e-3, damping=1e-3)
    for version, i in enumerate(inner):
        rest = ~is_out[version]
        placed = _interpolate([values[i]], values[rest], fits.x[:, version, rest])
        fits.x[:, version, i] = placed[:, 0]
    predicted = fits.similarity(fits.distances())
    if fits.theta.shape[1] > HEIGHT:
        predicted *= fits.theta[:, HEIGHT, None, None]
    errors = np.where(is_out, np.nan, abs(predicted - g)[is_out])  # [left out, other stimulus]
    rows = [row[~np.isnan(row)] for row in errors if not np.isnan(row).all()]
    if len(rows) < 2:
        return None
    covered = [row <= _margin(rows[:i] + rows[i + 1 :]) for i, row in enumerate(rows)]
    return {
        "margin": _margin(rows),
        "error": np.concatenate(rows).mean(),
        "coverage": np.concatenate(covered).mean(),
    }


def _margin(errors: Sequence[Array]) -> float:
    return float(np.quantile(np.concatenate(errors), 0.95, method="higher"))


def predict(result: Json, trained: float, tested: float) -> tuple[float, list[float]]:
    """Return g between two stimuli within the measured range, and its 95% interval."""
    if result.get("prediction") is None:
        raise InputError(
            "prediction needs a floor, and a curve fitted to a square table of numbered stimuli"
        )
    values = np.array(result["stimuli"], float)[result["fitted"]]
    if not all(values.min() <= value <= values.max() for value in (trained, tested)):
        raise InputError(f"can predict only from {values.min():g} to {values.max():g}")
    if result.get("space") == "physical":
        fit = result["physical"]
        d = physical_distance(np.array([trained, tested]), result["period"])
    else:
        fit = result["latent"]
        x = _interpolate([trained, tested], values, np.array(fit["points"]).T)
        space = Ring() if result.get("space") == "ring" else Free(len(x), result["p"])
        d = space.distances(x[:, None])[0][0]
    g = float(curve(d[0, 1] / fit["scale"], fit["height"], fit["beta"] or fit["exponent"]))
    margin = result["prediction"]["margin"]
    return g, [max(g - margin, 0.0), min(g + margin, max(1.0, g))]


def tolerance(p: Array, change: Array, share: float) -> Json:
    """Return the largest tested change up to which every p[i, j] / p[i, i] is at least `share`.

    `held` is how often that promise holds for a stimulus left out of the calculation.

    >>> p = np.array([[1, 0.95, 0.9], [0.92, 1, 0.95], [0.5, 0.93, 1]])
    >>> tolerance(p, physical_distance(np.arange(3)), 0.9)["change"]
    1.0
    """
    kept = p / np.where(p.diagonal() > 0, p.diagonal(), np.nan)[:, None]
    known = ~np.isnan(kept) & ~np.eye(len(p), dtype=bool)
    change = change.round(9)

    def largest(cells: Array) -> float:
        first_failure = np.where(cells & (kept < share), change, np.inf).min()
        return float(change[cells & (change < first_failure)].max(initial=0))

    held: list[bool] = []
    for is_out in np.eye(len(p), dtype=bool):
        its_cells = is_out[:, None] | is_out
        promised = known & its_cells & (change <= largest(known & ~its_cells))
        held.extend(kept[promised] >= share)
    return {"share": share, "change": largest(known), "held": np.mean(held) if held else None}
