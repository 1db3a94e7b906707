"""Two parameters: do their changes add up (city-block), or combine as on a map (Euclidean)?

Shepard (1987) found the first where people attend to each dimension apart, and the second where
they see a stimulus as a whole.
"""

import numpy as np
import scipy

from .. import metrics
from ..support import Array, Json
from .evidence import Evidence
from .fitting import best_of
from .search import Candidate, physical_candidate, physical_starts

METRICS = {"city-block": 1, "euclidean": 2}
LOG_WEIGHTS = np.linspace(-4, 4, 9)


def grid_distance(differences: Array, weight: float, p: float) -> Array:
    """Return d = (|a|^p + |weight b|^p)^(1/p), from the differences [a, b] of two parameters.

    >>> [float(grid_distance(np.array([3.0, 2.0]), 2, p)) for p in (1, 2)]
    [7.0, 5.0]
    """
    a, b = differences
    return metrics.minkowski(np.array([a, weight * b]), p)


def _best_weight(differences: Array, p: float, evidence: Evidence) -> float:
    """Return how much of the first parameter a unit of the second is worth."""
    even = (np.ptp(differences[0]) or 1) / (np.ptp(differences[1]) or 1)

    def loss(log_weight: float) -> float:
        distance = grid_distance(differences, even * np.exp(log_weight), p)
        starts = physical_starts(distance, evidence)._replace(held=evidence.held)
        return float(best_of(starts, evidence.whole).loss(evidence.whole)[0])

    rough = min(LOG_WEIGHTS, key=loss)
    bounds = rough - 1, rough + 1
    best = scipy.optimize.minimize_scalar(loss, bounds=bounds, options={"xatol": 0.01})
    return float(even * np.exp(best.x))


def judge_metrics(differences: Array, evidence: Evidence) -> tuple[Candidate, Json]:
    """Fit the curve under each metric. Return the better fit, and what can be said of the two."""
    weights = {name: _best_weight(differences, p, evidence) for name, p in METRICS.items()}
    fits = {
        name: physical_candidate(grid_distance(differences, weights[name], p), evidence)
        for name, p in METRICS.items()
    }
    better, worse = sorted(fits, key=lambda name: fits[name].errors.mean())
    is_clear = evidence.beats(fits[better].errors, fits[worse].errors, margin=0.8)
    return fits[better], {
        "better": better if is_clear else None,
        "held_out": {name: max(fit.errors.mean(), 0) ** 0.5 for name, fit in fits.items()},
        "weight": weights[better],
    }
