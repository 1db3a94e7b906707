"""The run whose saved agents a probe tests."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..support import InputError, Json
from ..sweep import Cell, Folder, Outputs


class Origin(NamedTuple):
    """A finished run's folder."""

    folder: Folder
    values: Sequence[object]  # the stimuli that it tested, and perhaps trained on one by one

    @property
    def plan(self) -> Json:
        """What the run was asked to do."""
        return self.folder.plan

    @property
    def path(self) -> Path:
        """Where it lies."""
        return self.folder.path

    def jobs(self) -> list[list[Cell]]:
        """Return its populations. Tested in the same company, an agent meets the same episodes."""
        return [[(row, seed) for row, seed in cells] for cells in self.plan["jobs"]]

    def weights(self, cells: Sequence[Cell]) -> Outputs:
        """Return the saved arrays of some agents of one job."""
        jobs = self.jobs()
        job = next(number for number, others in enumerate(jobs) if cells[0] in others)
        places = [jobs[job].index(cell) for cell in cells]
        if not self.folder.has(job, "npz"):
            raise InputError(f"{self.folder.file(job, 'npz')} is damaged: resume that run first")
        with np.load(self.folder.file(job, "npz")) as saved:
            return {name: saved[name][places] for name in saved if name.startswith("weights")}
