"""A study's jobs: their cells, generators, checkpoints and progress."""

import io
import itertools
import json
import math
import sys
import time
import zipfile
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from ..support import Array, Json
from .files import plain

Cell = tuple[int, int]  # (row, seed)
Outputs = dict[str, Array]  # each with one entry for each of a job's cells
Data = dict[str, list[Array]]  # the jobs' outputs, as data[name][row][seed]


class Needs(NamedTuple):
    """What a study asks of the machine, in bytes."""

    memory: float = 0  # for the data of one job
    disk: float = 0  # for what one cell keeps


class Paused(Exception):
    """A job has handed back its checkpoint."""


def split(rows: Sequence[int], seeds: int, most: int) -> list[list[Cell]]:
    """Deal cells into an even number of like-sized jobs of at most `most`, early seeds first.

    >>> split([0, 1], seeds=2, most=9)
    [[(0, 0), (1, 0)], [(0, 1), (1, 1)]]
    """
    cells = [(row, seed) for seed in range(seeds) for row in rows]
    count = min(2 * math.ceil(len(cells) / most / 2), len(cells))
    edges = [len(cells) * i // count for i in range(count + 1)]
    return [cells[start:end] for start, end in itertools.pairwise(edges)]


def _carry(x: Any, path: str, visit: Callable[[str, Any], Any]) -> Any:
    """Visit all the state under x: what its KEPT names, and the items of lists.

    `visit` changes arrays and generators in place, and returns a new number or text.
    """
    if hasattr(x, "KEPT"):
        for name in x.KEPT:
            old = getattr(x, name)
            if (new := _carry(old, f"{path}.{name}", visit)) is not old:
                setattr(x, name, new)
    elif isinstance(x, list | tuple):
        for i, item in enumerate(x):
            _carry(item, f"{path}.{i}", visit)
    elif getattr(x, "nbytes", 0) > 2**25:  # in pieces, so that it is never in memory twice
        flat = x.reshape(-1)
        _carry([flat[i : i + 2**22] for i in range(0, len(flat), 2**22)], path, visit)
    elif x is not None:
        return visit(path, x)
    return x


class Job:
    """The cells that are trained together, their random generators, and their progress."""

    def __init__(
        self,
        cells: Sequence[Cell],
        first_seed: int,
        post: Callable[[Json], None],
        checkpoint: bytes = b"",
        period: float = math.inf,
    ) -> None:
        self.rows = np.array([row for row, _ in cells])
        self.seeds = [first_seed + seed for _, seed in cells]
        self.post = post
        self.posted = 0.0
        self.checkpoint = checkpoint
        self.period = period
        self.due = math.inf  # the time of the next checkpoint
        self.kept = list[Any]()
        self.steps: list[int] = []
        self.curve: list[Array] = []
        self.picture: Array | None = None

    def rngs(self) -> list[Generator]:
        """Return a generator for each cell, the same whatever job the cell is in."""
        return [np.random.default_rng([seed, row]) for row, seed in zip(self.rows, self.seeds)]

    def rng(self, stream: int = 0) -> Generator:
        """Return one of the job's own independent generators."""
        key = [self.seeds[0], self.rows[0]]
        return np.random.default_rng(np.random.SeedSequence(key, spawn_key=[1000 + stream]))

    def record(self, step: int, scores: ArrayLike, picture: Array | None = None) -> None:
        """Add a point to each cell's learning curve, and perhaps show its latest full result."""
        self.steps.append(step)
        self.curve.append(np.array(scores, float))
        if picture is not None:
            self.picture = picture

    def curves(self) -> Outputs:
        """Return each cell's learning curve, and its steps."""
        curve = np.reshape(self.curve, (len(self.steps), len(self.rows))).T
        return {"curve": curve, "steps": np.tile(self.steps, (len(self.rows), 1))}

    def progress(self, done: float) -> Json:
        """Return what viewers are shown of the job."""
        curve = np.transpose(self.curve)
        return plain({"done": done, "steps": self.steps, "curve": curve, "picture": self.picture})

    def tick(self, done: float) -> None:
        """Say what share of the job is done. This is cheap enough for every step."""
        if time.monotonic() > self.posted + 0.5:
            self.posted = time.monotonic()
            self.post(self.progress(done))

    def keep(self, *things: Any) -> None:
        """Name all that the work changes, and set it to the checkpoint if there is one."""
        self.kept, start = list(things), time.monotonic()

        def load(path: str, x: Any) -> Any:
            if isinstance(x, Generator):
                x.bit_generator.state = json.loads(saved[path].item())
            elif isinstance(x, np.ndarray):
                x[...] = saved[path]
            elif hasattr(x, "detach"):
                x.detach().copy_(sys.modules["torch"].from_numpy(saved[path]))
            else:
                return saved[path].item()
            return x

        if self.checkpoint:
            with np.load(io.BytesIO(self.checkpoint)) as saved:
                _carry(self.kept, "kept", load)
                self.steps, self.curve = saved["steps"].tolist(), list(saved["curve"])
                self.picture = saved.get("picture")
            self.checkpoint = b""
        self.due = time.monotonic() + max(self.period, 10 * (time.monotonic() - start))

    def rest(self, done: float) -> None:
        """Tick at a point from which the work can go on, given only what it keeps."""
        self.tick(done)
        if time.monotonic() < self.due:
            return
        file = io.BytesIO()

        def save(path: str, x: Any) -> Any:
            value: Any = json.dumps(x.bit_generator.state) if isinstance(x, Generator) else x
            with archive.open(f"{path}.npy", "w") as member:
                np.save(member, value.detach().cpu() if hasattr(x, "detach") else value, False)
            return x

        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            _carry(self.kept, "kept", save)
            _carry(self.picture, "picture", save)
            save("curve", self.curve)
            save("steps", self.steps)
        raise Paused(file.getvalue())
