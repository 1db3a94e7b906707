"""A result, as Python's users meet it."""

import contextlib
from pathlib import Path
from typing import Any

import numpy as np

from .. import law
from ..support import InputError
from ..sweep import plain
from . import reports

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
        return [*self, "predict", "save", "tolerated"]

    def __str__(self) -> str:
        if "kind" not in self and "runs" not in self:  # a field of a result
            return repr(self)
        return reports.report(self.parts(), width=80).plain

    def parts(self) -> list["Result"]:
        """Return the results under `runs`, or else this one alone."""
        return [Result(part) for part in self["runs"]] if "runs" in self else [self]

    def save(self, path: str | Path) -> None:
        """Write the numbers as .csv, or the plots as .svg, .png or .pdf."""
        reports.save(self.parts(), Path(path))

    def predict(self, trained: float, tested: float) -> tuple[float, list[float]]:
        """Return g between two stimuli within the measured range, and its 95% interval."""
        return law.predict(self, trained, tested)

    def tolerated(self, share: float = 0.9) -> "Result":
        """Return the largest tested `change` of stimulus that keeps `share` of the score."""
        if self.get("tolerance") is None:
            raise InputError(
                "the tolerated change needs a floor, and a square table of numbered stimuli"
            )
        change = law.physical_distance(np.array(self["stimuli"], float), self["period"])
        return Result(plain(law.tolerance(self.directed, change, share)))


def _as_attribute(value: object) -> object:
    if isinstance(value, dict):
        return Result(value)
    if not isinstance(value, list):
        return value
    if value and isinstance(value[0], list):
        with contextlib.suppress(ValueError, TypeError):
            return np.array(value, float)
    return [_as_attribute(item) for item in value]
