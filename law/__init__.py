"""Shepard's law: does generalization fall exponentially with distance in some space?

    equations      g, the curve, asymmetry and the triangle inequality
    spaces         where stimuli lie: physical, on a ring, or free in some dimensions
    likelihoods    how data scatter about the curve: as scores, or as counts of responses
    fitting        the one routine that fits a curve in a space, under a likelihood
    evidence       how well a fit predicts, and how sure it is
    search         which space predicts best
    verdict        beta's interval, the rival curves, and the one verdict
    questions      the checks on what fit_law is given
    designs        what a table of scores can be asked: square, partial, or one agent
    analysis       all of that in a row: fit_law
    profiles, width, comparison   the score along the stimulus; its width; two runs' difference
    grids          two parameters: city-block against Euclidean distance
    maps, forecasts, neutral, gap, intervals   the other figures of a report
    readers, cells, matrices, long_tables, kinds   files as people save them

>>> import numpy as np
>>> x = np.arange(9.0)
>>> result = fit_law(0.3 + 0.7 * np.exp(-abs(x[:, None] - x) / 2))
>>> result["shape"], round(float(result["beta"]), 2), round(float(result["floor"]), 2)
('exponential', 1.0, 0.3)
"""

from .analysis import fit_law, refit
from .comparison import compare, shared_floor
from .equations import (
    asymmetry,
    curve,
    mixture_mean,
    physical_distance,
    shepard_normalize,
    triangle_breaks,
)
from .forecasts import predict, tolerance
from .gap import action_gap
from .grids import grid_distance
from .intervals import jackknife, mean_interval
from .maps import fit_map
from .neutral import neutrality
from .width import half_way, kept

__all__ = [
    "action_gap",
    "asymmetry",
    "compare",
    "curve",
    "fit_law",
    "fit_map",
    "grid_distance",
    "half_way",
    "jackknife",
    "kept",
    "mean_interval",
    "mixture_mean",
    "neutrality",
    "physical_distance",
    "predict",
    "refit",
    "shared_floor",
    "shepard_normalize",
    "tolerance",
    "triangle_breaks",
]
