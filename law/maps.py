"""Maps of the stimuli, by NMDS."""

from collections.abc import Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from .. import metrics
from ..support import Array, InputError, Json
from .equations import known_mean
from .search import MOST_DIMS

MOST_STIMULI = 150  # in a fitted curve, or in a diagram of all pairs
# The fields of a gradient's result, each of which stays null unless the data support it.
FIELDS = [
    "returns",
    "g",
    "directed",
    "floor",
    "floor_ci",
    "floor_source",
    "clipped",
    "period",
    "design",
    "space",
    "points",
    "dims",
    "p",
    "stress",
    "collapsed",
    "beta",
    "beta_ci",
    "beta_seed_ci",
    "misfit",
    "seed_noise",
    "dispersion",
    "bias",
    "observed",
    "latent",
    "physical",
    "asymmetry",
    "asymmetry_ci",
    "asymmetry_p",
    "triangle",
    "prediction",
    "tolerance",
    "readout",
    "width",
    "width_ci",
    "width_at_least",
    "profile",
    "metric",
]


def empty_result() -> Json:
    """Return a gradient's result in which nothing is known yet."""
    return {"kind": "gradient", "shape": "undetermined", "notes": [], "widths": []} | dict.fromkeys(
        FIELDS
    )


def check_space(n: int, dims: int | None, p: float | None) -> None:
    """Refuse a space that n stimuli cannot be embedded in."""
    if n > metrics.MOST_POINTS:
        raise InputError(f"there may be at most {metrics.MOST_POINTS:,} stimuli, not {n:,}")
    if dims is not None and not 1 <= dims < n:
        raise InputError(f"dims must be between 1 and {n - 1}, not {dims}")
    if p is not None and not 1 <= p < np.inf:
        raise InputError(f"p must be finite and at least 1, not {p}")


def embed(dissimilarity: Array, dims: int, p: float, seed: int, starts: int | None = None) -> Json:
    """Return a map's fields."""
    found = metrics.nmds(dissimilarity, dims, p=p, seed=seed, starts=starts)
    return found._asdict() | {"dims": dims, "p": p}


def simplest_map(dissimilarity: Array, dims: int | None, p: float | None, seed: int) -> Json:
    """Unless given, add dimensions while stress is above 0.05 and one more cuts it by a third."""
    found = embed(dissimilarity, dims or 1, p or 2, seed)
    n = len(dissimilarity)
    # Kruskal advises 4 points for each dimension, but 6 can already show a second.
    most = min(max((n - 1) // 4, 2 if n >= 6 else 1), MOST_DIMS)
    while dims is None and found["dims"] < most and found["stress"] >= 0.05:
        more = embed(dissimilarity, found["dims"] + 1, p or 2, seed)
        if more["stress"] > found["stress"] * 2 / 3:
            break
        found = more
    return found


def fit_map(
    dissimilarities: Array,
    stimuli: Sequence[object] | None = None,
    dims: int | None = None,
    p: float | None = None,
    seed: int = 0,
) -> Json:
    """Embed dissimilarities[subject, i, j], averaged over the subjects and the two directions."""
    mean = dissimilarities[0] if len(dissimilarities) == 1 else known_mean(dissimilarities)
    if not np.array_equal(mean, mean.T):
        mean = known_mean(np.array([mean, mean.T]))
    n = len(mean)
    check_space(n, dims, p)
    # Only the order counts, and a noisy estimate of a small distance may fall below 0.
    lowest = np.nanmin(mean, initial=0)
    with threadpool_limits(1):
        result = empty_result() | simplest_map(mean - lowest, dims, p, seed)
    result["notes"].append("Distances have no scale of generalization, so they give no beta.")
    if result["collapsed"]:
        result["notes"].append("NMDS collapsed into clumps, so the map's distances mean little.")
    space = "1 dimension" if result["dims"] == 1 else f"{result['dims']} dimensions"
    return result | {
        "measure": "distance",
        "stimuli": list(stimuli or range(n)),
        "trained": list(stimuli or range(n)),
        "fitted": np.arange(n),
        "dissimilarity": mean if n <= MOST_STIMULI else None,
        "verdict": f"The map of the distances has {space} and a stress of {result['stress']:.4f}.",
    }
