"""Settings as frozen dataclasses. One annotation gives a setting its type, limits and help.

>>> @dataclass(frozen=True, kw_only=True)
... class Walk(Checked):
...     steps: Annotated[int, About("how far to go", low=1)] = 10
...     hop: Annotated[bool, About("go on one leg")] = False
>>> changed(Walk(), {"hop": "no", "steps": 1e3}, "a walk")
Walk(steps=1000, hop=False)
"""

import ast
import dataclasses
import functools
import math
import numbers
import types
import typing
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, TypeVar

import numpy as np

from .errors import InputError, suggest

MOST_ITEMS = 150
TRUTHS = {"true": True, "yes": True, "on": True, "1": True}
TRUTHS |= {"false": False, "no": False, "off": False, "0": False}


@dataclass(frozen=True)
class About:
    """What a setting means, and what it may be. The limits of a list apply to its items."""

    help: str
    low: float = -math.inf
    high: float = math.inf
    positive: bool = False  # above 0, where `low` would allow 0 itself
    distinct: bool = False  # a list that is not empty and repeats nothing


class Field(NamedTuple):
    """A setting, as read from its annotation."""

    name: str
    about: About
    default: object
    kind: object  # of each item: bool, int, float, str, Mapping, or object for anything
    choices: tuple[str, ...]
    depth: int  # 0 for one item, 1 for a list, 2 for a list of lists
    optional: bool


def fields_of(settings: type) -> dict[str, Field]:
    """Return a dataclass's settings: those of its fields that are annotated with an About."""
    return _read_fields(settings)


@functools.cache
def _read_fields(settings: type) -> dict[str, Field]:
    hints = typing.get_type_hints(settings, include_extras=True)
    found = {}
    for field in dataclasses.fields(settings):
        if typing.get_origin(hints[field.name]) is Annotated:
            found[field.name] = _read_field(field, hints[field.name])
    return found


def _read_field(field: dataclasses.Field[object], annotation: object) -> Field:
    kind, about = typing.get_args(annotation)
    optional = types.NoneType in typing.get_args(kind)
    if optional:
        kind = typing.get_args(kind)[0]
    depth = 0
    while typing.get_origin(kind) is Sequence:
        kind = typing.get_args(kind)[0]
        depth += 1
    choices = ()
    if typing.get_origin(kind) is Literal:
        choices = typing.get_args(kind)
        kind = str
    if typing.get_origin(kind) is Mapping:
        kind = Mapping
    default = None if field.default is dataclasses.MISSING else field.default
    return Field(field.name, about, default, kind, choices, depth, optional)


@dataclass(frozen=True, kw_only=True)
class Checked:
    """A dataclass that brings each setting to its declared type, or refuses it."""

    def __post_init__(self) -> None:
        for name, field in fields_of(type(self)).items():
            object.__setattr__(self, name, check(field, getattr(self, name)))

    def as_dict(self) -> dict[str, object]:
        """Return the settings by name."""
        return {name: getattr(self, name) for name in fields_of(type(self))}


Settings = TypeVar("Settings", bound=Checked)


def changed(
    settings: Settings, changes: Mapping[str, object], owner: str, fixed: Iterable[str] = ()
) -> Settings:
    """Return a copy with some settings changed. `owner` has no use for the `fixed` ones."""
    known = [name for name in fields_of(type(settings)) if name not in fixed]
    refuse_unknown(changes, known, owner)
    return dataclasses.replace(settings, **changes)


def refuse_unknown(names: Iterable[str], known: Sequence[str], owner: str) -> None:
    """Refuse the first name that is not one of the owner's settings."""
    for name in names:
        if name not in known:
            raise InputError(f"{owner} has no setting {name}; {suggest(str(name), known)}")


def check(field: Field, value: object) -> object:
    """Return a setting's value in its declared type, with lists as tuples."""
    if value is None and field.optional:
        return None
    found = _check_nested(field, value, field.depth)
    if field.about.distinct and isinstance(found, tuple):
        check_distinct(field.name, found)
    return found


def _check_nested(field: Field, value: object, depth: int) -> object:
    if depth == 0:
        return _check_item(field, value)
    if isinstance(value, set | frozenset):
        raise InputError(f"{field.name} must be a list, not a set, which has no order")
    if isinstance(value, str) or not isinstance(value, Iterable):
        value = [value]
    return tuple(_check_nested(field, item, depth - 1) for item in value)


def _check_item(field: Field, item: object) -> object:
    if isinstance(item, np.generic):
        item = item.item()
    if field.kind is bool:
        return read_truth(field.name, item)
    if field.kind in (int, float):
        return _check_number(field, item)
    if field.kind is str:
        return _check_text(field, item)
    if field.kind is Mapping and not isinstance(item, Mapping):
        raise InputError(f"{field.name} must be a dict of settings, not {item!r}")
    if isinstance(item, float) and not math.isfinite(item):
        raise InputError(f"{field.name} must be finite, not {item}")
    return item


def literal(word: str) -> object:
    """Read a number, a truth value or a list as Python would. Anything else stays text.

    >>> [literal(word) for word in ("1e-3", "true", "[8, 8]", "4x4")]
    [0.001, True, [8, 8], '4x4']
    """
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(word.lower(), word))
    except (ValueError, SyntaxError, TypeError):
        return word


def read_truth(name: str, item: object) -> bool:
    """Read yes or no, however it is spelled.

    >>> read_truth("double", "No"), read_truth("double", 1)
    (False, True)
    """
    word = str(item).lower()
    if word not in TRUTHS:
        raise InputError(f"{name} must be True or False, not {item!r}")
    return TRUTHS[word]


def _check_text(field: Field, item: object) -> str:
    if not isinstance(item, str | Path):
        raise InputError(f"{field.name} must be text, not {item!r}")
    if field.choices and item not in field.choices:
        raise InputError(f"{field.name} must be one of {', '.join(field.choices)}, not {item!r}")
    return str(item)


def _check_number(field: Field, item: object) -> float:
    about = field.about
    wanted = "a whole number" if field.kind is int else "a number"
    if isinstance(item, bool) or not isinstance(item, int | float) or not math.isfinite(item):
        raise InputError(f"{field.name} must be {wanted}, not {item!r}")
    if field.kind is int and item != int(item):
        raise InputError(f"{field.name} must be {wanted}, not {item!r}")
    if about.positive and item <= 0:
        raise InputError(f"{field.name} must be above 0, not {item}")
    if not about.low <= item <= about.high:
        raise InputError(f"{field.name} must be {_describe_range(about)}, not {item}")
    return int(item) if field.kind is int else item


def _describe_range(about: About) -> str:
    if about.high == math.inf:
        return f"at least {about.low:,}"
    if about.low == -math.inf:
        return f"at most {about.high:,}"
    return f"from {about.low:,} to {about.high:,}"


def check_distinct(name: str, items: Sequence[object]) -> None:
    """Refuse a list that is empty, too long, or holds something twice."""
    if not 0 < len(items) <= MOST_ITEMS:
        raise InputError(f"{name} must list 1 to {MOST_ITEMS} items, not {len(items)}")
    seen = set()
    for item in items:
        key = item if isinstance(item, numbers.Real) else repr(item)  # 15.0 is 15 again
        if key in seen:
            raise InputError(f"{name} must all differ, but {item} is there twice")
        seen.add(key)
