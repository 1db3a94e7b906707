"""Where the stimuli lie. Points are x[dimension, version, stimulus]."""

from typing import NamedTuple

import numpy as np

from .. import metrics
from ..support import Array


class Physical(NamedTuple):
    """The stimuli's own distances, which leave nothing to fit."""

    given: Array
    name: str = "physical"
    dims: int = 0

    def distances(self, x: Array) -> tuple[Array, Array]:
        """Return d[version, i, j], and its slope in each coordinate of point i."""
        d = np.broadcast_to(self.given, (x.shape[1], *self.given.shape))
        return d, np.zeros((0, *d.shape))

    def unknowns(self, n: int) -> int:
        """Count the parameters of n points, apart from their scale."""
        return 0


class Ring(NamedTuple):
    """Free angles round a circle, at their distance along it."""

    name: str = "ring"
    dims: int = 1

    def distances(self, x: Array) -> tuple[Array, Array]:
        """Return d[version, i, j], and its slope in each coordinate of point i."""
        turn = (_differences(x) + np.pi) % (2 * np.pi) - np.pi
        return abs(turn[0]), np.sign(turn)

    def unknowns(self, n: int) -> int:
        """Count the parameters of n points, apart from their scale."""
        return n - 1


class Free(NamedTuple):
    """Free points at their Minkowski distance: Euclidean for p = 2, and city-block for p = 1."""

    dims: int
    p: float = 2
    name: str = "latent"

    def distances(self, x: Array) -> tuple[Array, Array]:
        """Return d[version, i, j], and its slope in each coordinate of point i."""
        difference = _differences(x)
        d = metrics.minkowski(difference, self.p)
        return d, metrics.minkowski_slope(difference, d, self.p)

    def unknowns(self, n: int) -> int:
        """Count the parameters of n points, apart from their scale, place and any rotation."""
        rotations = self.dims * (self.dims - 1) // 2 if self.p == 2 else 0
        return self.dims * (n - 1) - rotations - 1


Space = Physical | Ring | Free


def _differences(x: Array) -> Array:
    return np.asarray(x[..., :, None] - x[..., None, :])
