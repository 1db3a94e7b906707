"""A result, as Python's users meet it."""

import contextlib
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from rich.console import Console

from .. import law, plots
from ..support import InputError, require
from ..sweep import Folder, plain
from . import reports
from .saved_policies import SavedPolicy
from .upgrades import upgraded

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Field = Any  # whatever JSON can hold, with tables as arrays


class Printer(Protocol):
    """What IPython shows an object with."""

    def text(self, text: str) -> None:
        """Show some text."""


class Result(dict[str, Any]):
    """A result as --json prints it, whose fields are also attributes. print() shows its report.

    As an attribute, a table of numbers is a numpy array, with NaN where JSON has null.
    """

    def __getattr__(self, name: str) -> Field:
        if name not in self:
            raise AttributeError(f"this result has no {name!r}; it has {', '.join(self)}")
        return _as_attribute(self[name])

    def __dir__(self) -> list[str]:
        return [*self, "plot", "policy", "predict", "save", "tolerated"]

    def __str__(self) -> str:
        return reports.report(self, width=80).plain if self._is_whole() else repr(self)

    def __repr__(self) -> str:
        if not self._is_whole():
            return super().__repr__()
        if "runs" in self:
            return f"<Result of {len(self['runs'])} runs>"
        name = self.get("folder") or self.get("study") or self["kind"]
        return f"<Result {plots.shortened(plots.safe(f'{name}: {reports.finding(self)}'), 150)}>"

    def _is_whole(self) -> bool:
        """Say whether this is a result, and not one of its fields."""
        return ("kind" in self and "verdict" in self) or "runs" in self

    def _repr_pretty_(self, printer: "Printer", is_cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str | None:
        """A notebook shows the report, in colour."""
        if not self._is_whole():
            return None
        console = Console(record=True, file=io.StringIO(), width=100, force_jupyter=False)
        console.print(reports.report(self, width=100))
        frame = '<pre style="line-height: 1.15">{code}</pre>'
        return console.export_html(code_format=frame, inline_styles=True)

    def plot(self, view: str | None = None, ax: "Axes | None" = None, log: bool = False) -> "Axes":
        """Draw a view's main plot on matplotlib's axes, or on new ones, and return them."""
        require("figures")
        panels = reports.pictures(self, reports.Look(view, log=log))
        if not panels:
            raise InputError("this view has nothing to plot")
        if ax is None:
            from matplotlib import pyplot

            _, ax = pyplot.subplots(layout="constrained")
        plots.draw_on(ax, panels[0])
        return ax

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
