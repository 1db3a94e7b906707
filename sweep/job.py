"""A study's jobs: their cells, generators, checkpoints and progress."""

import itertools
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from ..support import Array, Json
from . import checkpoints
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


class Stateful(Protocol):
    """Whatever has a state, in the way of torch's modules and optimisers."""

    def state_dict(self) -> Mapping[str, object]:
        """Return the state."""

    def load_state_dict(self, state: Json, /) -> object:
        """Take it back."""


Kept = Stateful | Generator | Array | dict[str, Array]


def _state_of(thing: Kept) -> object:
    if isinstance(thing, Generator):
        return thing.bit_generator.state
    if isinstance(thing, np.ndarray | dict):
        return thing
    return thing.state_dict()


def _restore(thing: Kept, state: Json) -> None:
    if isinstance(thing, Generator):
        thing.bit_generator.state = state
    elif isinstance(thing, np.ndarray):
        thing[...] = state
    elif isinstance(thing, dict):
        thing.update(state)
    else:
        thing.load_state_dict(state)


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
        self.cells = [(row, seed) for row, seed in cells]
        self.rows = np.array([row for row, _ in cells])
        self.seeds = [first_seed + seed for _, seed in cells]
        self.post = post
        self.posted = 0.0
        self.checkpoint = checkpoint
        self.period = period
        self.due = math.inf  # the time of the next checkpoint
        self.kept: Sequence[Kept] = ()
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

    def keep(self, *things: Kept) -> None:
        """Name all that the work changes, and set it to the checkpoint if there is one."""
        start = time.monotonic()
        self.kept = things
        if self.checkpoint:
            saved = checkpoints.unpack(self.checkpoint)
            self.checkpoint = b""
            for thing, state in zip(things, saved["kept"], strict=True):
                _restore(thing, state)
            self.steps = saved["steps"]
            self.curve = saved["curve"]
            self.picture = saved["picture"]
        loading = time.monotonic() - start  # which should stay a small share of the time
        self.due = time.monotonic() + max(self.period, 10 * loading)

    def rest(self, done: float) -> None:
        """Tick at a point from which the work can go on, given only what it keeps."""
        self.tick(done)
        if time.monotonic() >= self.due:
            kept = [_state_of(thing) for thing in self.kept]
            state = {
                "kept": kept,
                "steps": self.steps,
                "curve": self.curve,
                "picture": self.picture,
            }
            raise Paused(checkpoints.pack(state))
