"""A result, as Python's users meet it."""

import contextlib
from pathlib import Path
from typing import Any

import numpy as np

from .. import law
from ..support import InputError
from ..sweep import Folder, plain
from . import reports
from .saved_policies import SavedPolicy
from .upgrades import upgraded

Field = Any  # whatever JSON can hold, with tables as arrays


class Result(dict[str, Any]):
    """A result as --json prints it, whose fields are also attributes. print() shows its report.

    As an attribute, a table of numbers is a numpy array, with NaN where JSON has null.
    """

    def __getattr__(self, name: str) -> Field:
        if name not in self:
            raise AttributeError(f"this result has no {name!r}; it has {', '.join(self)}")
        return _as_attribute(self[name])

    def __dir__(self) -> list[str]:
        return [*self, "policy", "predict", "save", "tolerated"]

    def __str__(self) -> str:
        if "kind" not in self and "runs" not in self:  # a field of a result
            return repr(self)
        return reports.report(self, width=80).plain

    @classmethod
    def in_folder(cls, folder: Folder) -> "Result":
        """Return the result in a finished run folder."""
        return cls(upgraded(folder.result()), folder=str(folder.path))

    def save(self, path: str | Path, view: str | None = None) -> None:
        """Write the numbers as .csv, or a view's plots as .svg, .png or .pdf."""
        reports.save(self, Path(path), reports.Look(view, everything=view == "all"))

    def policy(self, trained: object = None, seed: int | None = None) -> SavedPolicy:
        """Return a saved agent, as a function from the real environment's observation to an action.

        `trained` is its row's stimulus or mixture, and `seed` is by default the first.
        """
        if "folder" not in self:
            raise InputError("only a run's result has saved agents")
        return SavedPolicy(Folder(self["folder"]), trained, seed)

    def predict(self, trained: float, tested: float) -> tuple[float, list[float]]:
        """Return g between two stimuli within the measured range, and its 95% interval."""
        return law.predict(self, trained, tested)

    def tolerated(self, share: float = 0.9) -> "Result":
        """Return the largest tested `change` of stimulus that keeps `share` of the score."""
        return Result(plain(law.kept(self, share)))


def _as_attribute(value: object) -> object:
    if isinstance(value, dict):
        return Result(value)
    if not isinstance(value, list):
        return value
    if value and isinstance(value[0], list):
        with contextlib.suppress(ValueError, TypeError):
            return np.array(value, float)
    return [_as_attribute(item) for item in value]
