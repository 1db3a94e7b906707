"""How far a network already moves alike actions together (Zhou et al. 2022)."""

import math
from collections.abc import Sequence

import numpy as np

from ..support import Array


def coupling(layers: Sequence[Array], inputs: Array) -> Array:
    """Return M[a, b]: how far Q(s, b) moves when a gradient step raises Q(s, a).

    To first order that is <grad Q(s, a), grad Q(s, b)> over all the weights. Each state's rows
    are rescaled to run from 0 to 1, then averaged. `layers` are one agent's dense layers.

    With no hidden layer, actions share no weights:

    >>> coupling([np.ones((2, 2))], np.ones((1, 1))).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """
    rescaled = []
    for x in inputs:
        products = _gradient_products(layers, x)
        above_least = products - products.min(1, keepdims=True)
        rescaled.append(above_least / (above_least.max(1, keepdims=True) + 1e-30))
    return np.asarray(np.mean(rescaled, axis=0))


def _gradient_products(layers: Sequence[Array], x: Array) -> Array:
    """A layer's gradient is its input times its output's slope, so their products multiply too."""
    activities = [x]
    for layer in layers[:-1]:
        activities.append(np.maximum(activities[-1] @ layer[:-1] + layer[-1], 0))
    actions = layers[-1].shape[1]
    slope = np.eye(actions, dtype=np.float32)  # of each Q in the current layer's outputs
    products = np.zeros((actions, actions))
    for layer, activity in zip(layers[::-1], activities[::-1]):
        products += (activity @ activity + 1) * (slope @ slope.T)  # the 1 is the bias's input
        slope = slope @ layer[:-1].T * (activity > 0)
    return products


def g_score(m: Array, similarity: Array) -> float:
    """Return the mean of M between alike actions, less that between unalike ones; NaN if none.

    >>> k = np.array([[1, 1, 0], [1, 1, 0], [0, 0, 1]])
    >>> g_score(np.array([[1, 0.75, 0.25], [0.75, 1, 0], [0.25, 0, 1]]), k)
    0.625
    """
    alike = m[(similarity == 1) & ~np.eye(len(m), dtype=bool)]
    unalike = m[similarity == 0]
    if not len(alike) or not len(unalike):
        return math.nan
    return float(alike.mean() - unalike.mean())
