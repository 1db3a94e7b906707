"""Which space predicts best: the physical one, a line, a ring, or more dimensions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from numpy.random import Generator

from .. import metrics
from ..support import Array
from .evidence import Evidence
from .fitting import Fit, begin, best_of
from .spaces import Free, Physical, Ring, Space

MOST_DIMS = 5
START_BETAS = 1.0, 3.0  # a gentle curve and a steep one
CLEARLY = 0.9  # a richer space must bring the errors below this share of a simpler one's


class Candidate(NamedTuple):
    """A fit to all of the data, and its errors on new data."""

    fit: Fit
    errors: Array


def dissimilarity(g: Array) -> Array:
    """Return what NMDS embeds: any function that falls with g will do."""
    d = np.nanmax(g) - g
    np.fill_diagonal(d, 0)
    return np.asarray(d)


def tested(starts: Fit, evidence: Evidence) -> Candidate:
    """Fit from some starts, and find the best one's errors."""
    held = tuple(sorted({*starts.held, *evidence.held}))
    fit = best_of(starts._replace(held=held), evidence.whole)
    return Candidate(fit, evidence.errors(fit))


def physical_starts(distance: Array, evidence: Evidence) -> Fit:
    """Return curves of a few scales, gentle and steep, against the stimuli's own distances."""
    scales = np.quantile(distance[evidence.others], [0.1, 0.5, 1]).clip(min=1e-9 * distance.max())
    scales, betas = (grid.ravel() for grid in np.meshgrid(scales, START_BETAS))
    no_points = np.zeros((0, len(scales), len(distance)))
    return begin(Physical(distance), no_points, scales, betas, evidence.whole)


def physical_candidate(distance: Array, evidence: Evidence) -> Candidate:
    """Fit the curve against the stimuli's own distances."""
    return tested(physical_starts(distance, evidence), evidence)


class Search:
    """The search among latent spaces. `values` are the stimuli, if they are numbers."""

    def __init__(
        self, evidence: Evidence, values: Array | None, period: float | None, rng: Generator
    ) -> None:
        self.evidence = evidence
        self.values = values
        self.period = period
        self.rng = rng
        self.tried: list[Candidate] = []
        g = evidence.rough_g
        # Far pairs all have g near 0, so their distances are better found by way of near ones.
        far = max(6, -np.log(evidence.faintest))
        links = np.where(g > evidence.faintest, -np.log(g.clip(evidence.faintest, 0.999)), far)
        shortest = scipy.sparse.csgraph.shortest_path
        self.paths = [shortest(links ** (1 / beta), "D") for beta in START_BETAS]

    def has_room_for(self, space: Space) -> bool:
        """Say whether the pairs outnumber a space's unknowns and the curve's."""
        return space.unknowns(len(self.paths[0])) + 4 <= self.evidence.cells

    def attempt(self, space: Space, layouts: Sequence[Array]) -> Candidate:
        """Fit a space from each layout [dimension, stimulus], with a gentle and a steep curve."""
        x = np.stack(layouts, axis=1).repeat(len(START_BETAS), axis=1)
        betas = np.tile(START_BETAS, len(layouts))
        wanted = np.tile([path.mean() for path in self.paths], len(layouts))
        scales = (space.distances(x)[0].mean((1, 2)) + 1e-9) / wanted
        if isinstance(space, Free):  # its points are then in units of the curve's scale
            x = x / scales[:, None]
            scales = np.ones_like(scales)
        self.tried.append(
            tested(begin(space, x, scales, betas, self.evidence.whole), self.evidence)
        )
        return self.tried[-1]

    def euclidean(self, dims: int, fewer: Fit | None) -> Candidate:
        """Fit free points from classical scaling, from NMDS, and from a fit in `fewer` dims."""
        n = len(self.paths[0])
        layouts = [metrics.classical_scaling(path, dims, self.rng).T for path in self.paths]
        if n <= 30:
            layouts.append(metrics.nmds(self.paths[0], dims, starts=4).points.T)
            spread = 0.4 * layouts[0].std()
            layouts += list(layouts[0] + spread * self.rng.standard_normal((2, dims, n)))
        if fewer is not None:
            lift = 0.1 * fewer.x.std() * self.rng.standard_normal(n)
            layouts.append(np.vstack([fewer.x[:, 0], lift]))
        if dims == 1 and self.values is not None:
            layouts.append(self.values[None])
        return self.attempt(Free(dims), layouts)

    def minkowski(self, euclidean: Fit, p: float) -> Candidate:
        """Fit another metric. Its axes matter, so the Euclidean points are tried at many angles."""
        dims = len(euclidean.x)
        space = Free(dims, p)
        turns = np.linalg.qr(self.rng.standard_normal((60, dims, dims)))[0]
        x = np.einsum("sab,bn->asn", turns, euclidean.x[:, 0])
        d = space.distances(x)[0]
        d *= euclidean.distances().mean() / d.mean((1, 2), keepdims=True)
        data = self.evidence.whole
        loss = data.deviance(euclidean.expect(data, d).value).sum((1, 2))
        return self.attempt(space, [x[:, turn] for turn in np.argsort(loss)[:3]])

    def ring(self) -> Candidate | None:
        """Fit free angles, if the stimuli go more than half way round their period."""
        if self.values is None or self.period is None:
            return None
        angles = 2 * np.pi * self.values / self.period
        around = np.sort(angles % (2 * np.pi))
        if np.diff(around, append=around[0] + 2 * np.pi).max() >= np.pi:
            return None
        return self.attempt(Ring(), [angles[None]])

    def unannounced_ring(self, plane: Fit) -> Candidate | None:
        """Fit free angles, if the points in a plane lie round a circle in the stimuli's order."""
        if self.values is None:
            return None
        across, up = plane.x[:, 0] - plane.x[:, 0].mean(1, keepdims=True)
        order = np.argsort(self.values)
        angles = np.empty(len(order))
        angles[order] = np.unwrap(np.arctan2(up, across)[order])
        turns = np.diff(angles[order])
        if abs(turns.sum()) < 1.3 * np.pi or abs(turns.sum()) < 0.9 * abs(turns).sum():
            return None
        return self.attempt(Ring(), [angles[None]])

    def is_clearly_better(self, one: Candidate, other: Candidate) -> bool:
        """Say whether a candidate should replace a simpler one."""
        return self.evidence.beats(one.errors, other.errors, CLEARLY)

    def best(self, dims: int | None, p: float | None) -> Candidate:
        """Add dimensions while that clearly predicts better, and then try the city-block metric."""
        ladder = [self.euclidean(dims or 1, None)]
        while dims is None and len(ladder) < MOST_DIMS and self.has_room_for(Free(len(ladder) + 1)):
            more = self.euclidean(len(ladder) + 1, ladder[-1].fit)
            if not self.is_clearly_better(more, ladder[-1]):
                break
            ladder.append(more)
        chosen = ladder[-1]
        if p is not None and p != 2 and chosen.fit.space.dims > 1:
            self.tried.clear()
            return self.minkowski(chosen.fit, p)
        # Euclidean points mimic city-block ones by taking a dimension more.
        for rung in ladder[-2:] if p is None else []:
            if rung.fit.space.dims > 1:
                chosen = self.simpler_of(self.minkowski(rung.fit, 1), chosen)
        if dims is not None or p is not None:
            return chosen
        if ring := self.ring():
            return self.simpler_of(ring, chosen)
        if self.period is None and chosen.fit.space.dims > 1:
            ring = self.unannounced_ring(ladder[1].fit)
            if ring and self.is_clearly_better(ring, chosen):
                return ring
        return chosen

    def simpler_of(self, new: Candidate, old: Candidate) -> Candidate:
        """Return the one in fewer dimensions, or else the old, unless it is clearly worse."""
        if new.fit.space.dims < old.fit.space.dims:
            return old if self.is_clearly_better(old, new) else new
        return new if self.is_clearly_better(new, old) else old
