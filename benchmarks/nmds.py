"""Time gengrad.nmds beside scikit-learn and vegan's monoMDS: one start, one thread, same data.

    python benchmarks/nmds.py [POINTS...]

Each starts from classical scaling, inside the timing, and gives tied pairs one disparity, which is
the only way that scikit-learn has. Every stress is recomputed from the returned points by one
function. vegan needs Rscript and Debian's r-cran-vegan.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.manifold import MDS
from threadpoolctl import threadpool_limits

from gengrad.metrics import nmds, stress
from gengrad.support import Array

VEGAN = """
suppressMessages(library(vegan))
files <- commandArgs(TRUE)
d <- as.dist(matrix(readBin(files[1], "double", 1e8), as.integer(files[3])))
seconds <- Inf
embed <- function() monoMDS(d, cmdscale(d, 2), k = 2, weakties = FALSE)
for (i in 1:3) seconds <- min(seconds, system.time(fit <- embed())[[3]])
writeBin(c(seconds, t(fit$points)), files[2])
"""


def timed(embed: Callable[[Array], Array], d: Array) -> tuple[float, Array]:
    """Return the least of three times, and the points."""
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        points = embed(d)
        seconds.append(time.perf_counter() - start)
    return min(seconds), points


def vegan(d: Array) -> tuple[float, Array]:
    """Return the same for vegan, which R times itself."""
    with tempfile.TemporaryDirectory() as folder:
        script, given, found = (Path(folder, name) for name in ("run.R", "in", "out"))
        script.write_text(VEGAN)
        d.tofile(given)
        subprocess.run(["Rscript", script, given, found, str(len(d))], check=True)
        numbers = np.fromfile(found)
    return numbers[0], numbers[1:].reshape(-1, 2)


def decayed(n: int, rng: Generator) -> Array:
    """1 - g, for a noisy exponential g in a flattened space of 3 dimensions."""
    true = pdist(rng.standard_normal((n, 3)) * [1, 0.8, 0.4])
    return 1 - np.exp(-true * rng.lognormal(0, 0.1, len(true)))


def noisy(n: int, rng: Generator) -> Array:
    """Noisy distances in 5 dimensions, which no plane holds well."""
    true = pdist(rng.standard_normal((n, 5)))
    return true * rng.lognormal(0, 0.2, len(true))


def clustered(n: int, rng: Generator) -> Array:
    """Distances among 6 clusters in 10 dimensions."""
    centres = 2 * rng.standard_normal((6, 10))
    return pdist(centres[rng.integers(6, size=n)] + rng.standard_normal((n, 10)))


def communities(n: int, rng: Generator) -> Array:
    """Bray-Curtis dissimilarities between counts of 50 species along two gradients."""
    sites, optima = rng.random((n, 2)), rng.random((50, 2))
    abundance = 20 * np.exp(-cdist(sites, optima, "sqeuclidean") / 0.3)
    return pdist(rng.poisson(abundance), "braycurtis")


def ratings(n: int, rng: Generator) -> Array:
    """Ratings from 1 to 9, so nearly all are tied."""
    true = pdist(rng.standard_normal((n, 2)))
    return np.round(1 + 2 * true + rng.normal(0, 0.5, len(true))).clip(1, 9)


def main() -> None:
    """Print the table."""
    scikit = MDS(2, metric_mds=False, metric="precomputed", init="classical_mds", n_init=1)
    print("| Data | Points | Tool | Seconds | Stress | gengrad is faster by |\n" + "|---" * 6 + "|")
    for kind in (decayed, noisy, clustered, communities, ratings):
        for n in map(int, sys.argv[1:] or [30, 200, 1000]):
            d = squareform(kind(n, np.random.default_rng(n)))
            runs = {"gengrad": timed(lambda d: nmds(d, ties="secondary", starts=1).points, d)}
            runs["scikit-learn"] = timed(scikit.fit_transform, d)
            if shutil.which("Rscript"):
                runs["vegan"] = vegan(d)
            for name, (seconds, points) in runs.items():
                ratio = seconds / runs["gengrad"][0]
                figures = f"{seconds:.4f} | {stress(d, points, 'secondary'):.6f} | {ratio:.1f}x"
                print(f"| {kind.__name__} | {n} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
