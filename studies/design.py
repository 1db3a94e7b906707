"""A gradient's design: which stimuli the agents train on, and which they are tested on."""

import functools
import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np

from .. import law
from ..law.designs import as_points
from ..support import About, Array, InputError
from ..support.fields import check_distinct
from .origins import Origin
from .study import Trained

Values = Annotated[Sequence[object], About("the stimulus values to test")]
TrainedOn = Annotated[
    Sequence[object] | None,
    About("train on these alone, drawn by episode; by default an agent trains on each value"),
]
Period = Annotated[
    float | None, About("the period of a stimulus that goes round a circle", positive=True)
]


def label_of(value: object) -> Hashable:
    """Return a stimulus as a result holds it: a number, or else text."""
    return value if isinstance(value, int | float | str) else repr(value)


def in_words(label: Hashable) -> str:
    """Return a label as text.

    >>> in_words((0.1 + 0.2, 10))
    '0.3, 10'
    """
    if isinstance(label, tuple):
        return ", ".join(map(in_words, label))
    return f"{label:.10g}" if isinstance(label, float) else str(label)


@dataclass(frozen=True, kw_only=True)
class Design(Trained):
    """Each row of agents trains on a mixture of stimuli, which is often just one.

    A stimulus is known by its place in `used`, which lists those of training first.
    """

    stimulus: ClassVar[str] = "stimulus"
    bounds: ClassVar[tuple[float, float] | None] = None  # where only numbers make sense

    values: Values
    trained: TrainedOn = None
    period: Period = None
    origin: Origin | None = None  # in a probe, the run that trained the agents

    def __post_init__(self) -> None:
        super().__post_init__()
        check_distinct("values", self.tested)
        if self.trained is not None:
            check_distinct("trained", self.listed("trained", self.trained))

    def parameters(self) -> list[str]:
        """Name what is varied. Two parameters make a grid."""
        return [self.stimulus]

    def stimulus_name(self) -> str:
        """Return what the stimulus is called."""
        return " and ".join(self.parameters())

    def circle(self) -> float | None:
        """Return the stimulus's period, if it has one."""
        return self.period

    def is_grid(self) -> bool:
        """Say whether each stimulus is a pair of values."""
        return len(self.parameters()) == 2

    def listed(self, name: str, given: Sequence[object]) -> list[object]:
        """Return the stimuli that a setting lists. In a grid it lists each parameter's values."""
        if not self.is_grid():
            return list(given)
        axes = [list(x) if isinstance(x, list | tuple | range | np.ndarray) else [x] for x in given]
        if len(axes) != 2:
            raise InputError(f"a grid takes --{name} twice: once for each parameter")
        pairs = [tuple(np.array(x).item() for x in pair) for pair in itertools.product(*axes)]
        if as_points(pairs) is None:
            raise InputError(f"a grid's {name} must be numbers")
        return list(pairs)

    @functools.cached_property
    def tested(self) -> list[object]:
        """The stimuli on which every agent is tested."""
        return self.listed("values", self.values)

    @functools.cached_property
    def mixtures(self) -> list[list[object]]:
        """The stimuli on which each row of agents trains."""
        if self.trained is not None:
            return [self.listed("trained", self.trained)]
        each = self.listed("values", self.origin.values) if self.origin else self.tested
        return [[value] for value in each]

    def label(self, value: object) -> Hashable:
        """Return a stimulus as a result holds it."""
        return value if self.is_grid() else label_of(value)

    @functools.cached_property
    def used(self) -> list[object]:
        """Every stimulus, once."""
        found: dict[Hashable, object] = {}
        for value in itertools.chain(*self.mixtures, self.tested):
            found.setdefault(self.label(value), value)
        return list(found.values())

    def places(self, values: Sequence[object]) -> Array:
        """Return where some stimuli stand in `used`."""
        place = {self.label(value): i for i, value in enumerate(self.used)}
        return np.array([place[self.label(value)] for value in values])

    @functools.cached_property
    def members(self) -> Array:
        """The places of the mixtures' stimuli, as [row, member]."""
        return np.array([self.places(mixture) for mixture in self.mixtures])

    @functools.cached_property
    def columns(self) -> Array:
        """The places of the tested stimuli."""
        return self.places(self.tested)

    def stimuli(self) -> list[Hashable]:
        """Label the tested stimuli."""
        return [self.label(value) for value in self.tested]

    def centres(self) -> list[Hashable]:
        """Label each row by its stimulus, or by its mixture's mean."""
        return [self.centre([self.label(value) for value in each]) for each in self.mixtures]

    def centre(self, labels: Sequence[Hashable]) -> Hashable:
        """Return the label of a mixture."""
        points = as_points(labels)
        if len(labels) == 1:
            return labels[0]
        if points is None:
            return " + ".join(map(in_words, labels))
        means = [float(f"{law.mixture_mean(x, self.circle()):.12g}") for x in points.T]
        return tuple(means) if self.is_grid() else means[0]

    def rows(self) -> list[str]:
        """Name what each row trains on."""
        return [" + ".join(in_words(self.label(x)) for x in each) for each in self.mixtures]

    def numbers(self) -> list[float]:
        """Return the stimuli, or refuse them if they are not all numbers within the bounds."""
        low, high = self.bounds or (-math.inf, math.inf)
        found = []
        for value in self.used:
            if not isinstance(value, int | float) or not low <= value <= high:
                wanted = f"a number from {low} to {high}" if self.bounds else "a number"
                raise InputError(f"{self.stimulus_name()} must be {wanted}, not {value!r}")
            found.append(value)
        return found

    def check(self) -> None:
        """Refuse too few stimuli."""
        if len(self.tested) < 2:
            raise InputError("a gradient needs at least 2 stimuli: list them with --values")
        if self.period and self.is_grid():
            raise InputError("a grid of two parameters takes no period")
        if self.bounds or self.period:
            self.numbers()

    def described(self) -> dict[str, object]:
        """Return the settings, with each stimulus as its label."""
        settings = self.as_dict()
        for name, given in {"values": self.values, "trained": self.trained}.items():
            if given is not None and self.is_grid():
                settings[name] = [np.ravel(np.array(axis, object)).tolist() for axis in given]
            elif given is not None:
                settings[name] = list(map(label_of, given))
        return settings
