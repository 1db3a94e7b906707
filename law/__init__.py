"""Shepard's law: does generalization fall exponentially with distance in a latent space?

    shepard_normalize   scores to generalization g
    curve               g = A exp(-(d/s)^beta), and its linear rival
    fit_law             the whole analysis of a train-by-test matrix
    fit_map             the part of it that dissimilarities support
    predict, tolerance  what to expect of an untested stimulus
    neutrality          whether a stimulus changes the best behaviour, by PSM
    action_gap          how far one learning curve trails another
    mean_interval       a mean over seeds, with its 95% interval

NMDS followed by a fit biases beta, so NMDS only gives a start: the points and the curve are then
refined together by least squares. The same fit is repeated with a tenth of the pairs left out,
which chooses the space and the curve, and with each seed left out, which gives the intervals.

>>> import numpy as np
>>> x = np.arange(9.0)
>>> result = fit_law(np.exp(-abs(x[:, None] - x) / 3))
>>> result["shape"], result["dims"], round(float(result["beta"]), 2)
('exponential', 1, 1.0)
"""

from .analysis import (
    EMPTY,
    MAX_DIMS,
    MAX_STIMULI,
    MIN_STIMULI,
    Evidence,
    Tested,
    fit_law,
    fit_map,
    predict,
    tolerance,
)
from .equations import asymmetry, curve, physical_distance, shepard_normalize, triangle_breaks
from .fitting import BETA_RANGE, FIXED_BETA, Fit, refine
from .gap import action_gap
from .intervals import jackknife, mean_interval
from .neutral import neutrality

__all__ = [
    "BETA_RANGE",
    "EMPTY",
    "FIXED_BETA",
    "MAX_DIMS",
    "MAX_STIMULI",
    "MIN_STIMULI",
    "Evidence",
    "Fit",
    "Tested",
    "action_gap",
    "asymmetry",
    "curve",
    "fit_law",
    "fit_map",
    "jackknife",
    "mean_interval",
    "neutrality",
    "physical_distance",
    "predict",
    "refine",
    "shepard_normalize",
    "tolerance",
    "triangle_breaks",
]
