"""Time gengrad.nmds beside scikit-learn and vegan's monoMDS: one start, one thread, same data.

    python benchmarks/nmds.py [POINTS...]

Each starts from classical scaling, inside the timing. Every stress is recomputed from the
returned points by one function. vegan needs Rscript and Debian's r-cran-vegan.
"""

import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.spatial.distance import pdist, squareform
from sklearn.manifold import MDS
from threadpoolctl import threadpool_limits

from gengrad.metrics import nmds, stress
from gengrad.support import Array

VEGAN = """
suppressMessages(library(vegan))
files <- commandArgs(TRUE)
d <- as.dist(matrix(readBin(files[1], "double", 1e8), as.integer(files[3])))
seconds <- Inf
for (i in 1:3) seconds <- min(seconds, system.time(fit <- monoMDS(d, cmdscale(d, 2), k = 2))[[3]])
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


def main() -> None:
    """Print the table."""
    scikit = MDS(2, metric_mds=False, metric="precomputed", init="classical_mds", n_init=1)
    print("| Points | Tool | Seconds | Stress | gengrad is faster by |\n|---|---|---|---|---|")
    for n in map(int, sys.argv[1:] or [30, 200, 1000]):
        rng = np.random.default_rng(n)
        true = pdist(rng.standard_normal((n, 3)) * [1, 0.8, 0.4])
        d = squareform(1 - np.exp(-true * rng.lognormal(0, 0.1, len(true))))
        runs = {"gengrad": timed(lambda d: nmds(d, starts=1).points, d)}
        runs["scikit-learn"] = timed(scikit.fit_transform, d)
        if shutil.which("Rscript"):
            runs["vegan"] = vegan(d)
        for name, (seconds, points) in runs.items():
            ratio = seconds / runs["gengrad"][0]
            print(f"| {n} | {name} | {seconds:.4f} | {stress(d, points):.6f} | {ratio:.1f}x |")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
