"""The settings that studies take."""

import copy
import difflib
import math
import numbers
from typing import Any, NamedTuple

import numpy as np

from ..sweep import Settings, Study, plain


class Setting(NamedTuple):
    kind: type
    help: str
    many: bool = False
    low: float = -math.inf
    high: float = math.inf
    choices: tuple[str, ...] = ()


SETTINGS = {
    "preset": Setting(str, "the cheapest protocol, or the source's", choices=("laptop", "paper")),
    "seeds": Setting(int, "how many seeds", low=1, high=10_000),
    "seed": Setting(int, "the first seed", low=0, high=2**30),
    "steps": Setting(int, "training steps for each agent", low=1, high=10**9),
    "device": Setting(str, "cpu, cuda, cuda:N or mps"),
    "learner": Setting(dict, "changes to the learner's settings, such as double=True"),
    "values": Setting(object, "the stimulus values", many=True),
    "agent": Setting(str, "who learns", choices=("dqn", "tabular", "ppo")),
    "size": Setting(int, "the room's side, walls included", low=4, high=12),
    "obs": Setting(str, "one colour a tile, or the full image", choices=("tiles", "pixels")),
    "episodes": Setting(int, "test episodes for each agent and stimulus", low=1, high=10_000),
    "floor": Setting(float, "the score that means that nothing carried over"),
    "period": Setting(float, "the period of a stimulus that goes round a circle", low=1e-9),
    "env": Setting(str, "a Gymnasium id"),
    "vary": Setting(str, "the constructor argument or attribute to vary"),
    "copies": Setting(int, "how many times larger each action set is", many=True, low=1, high=500),
    "actions": Setting(str, "what the added actions do", choices=("duplicate", "noop", "random")),
    "shuffle": Setting(bool, "put the actions in a random order"),
    "similarity": Setting(object, "your own K for the oracle: a matrix, or a file that holds one"),
    "methods": Setting(str, "the methods to compare, or all", many=True),
    "grid": Setting(str, "the jumping tasks to train on", choices=("wide", "narrow", "random")),
    "colours": Setting(bool, "jump over red obstacles, and run into green ones"),
    "soft": Setting(bool, "weight the contrastive loss by the metric (the paper's Equation 4)"),
    "distractors": Setting(int, "how many distracting inputs", many=True, low=20, high=100_000),
    "tasks": Setting(str, "two toy-text or MiniGrid ids to compare", many=True),
    "gamma": Setting(float, "the metric's discount", low=0, high=0.9999),
    "trained": Setting(float, "the two hues to train on", many=True, low=-360, high=720),
    "sets": Setting(
        str,
        "the enlarged action sets: duplicate, full or noop",
        many=True,
        choices=("duplicate", "full", "noop"),
    ),
    "backgrounds": Setting(str, "a folder of videos, each a folder of frames (DAVIS's layout)"),
    "force": Setting(bool, "train even if random play shows no effect of the stimulus"),
}


def _checked(name: str, value: Any) -> Any:
    """Return one setting in plain types, or raise a ValueError that says what it must be."""
    kind, _, many, low, high, choices = SETTINGS[name]

    def one(item: Any) -> Any:
        item = item.item() if isinstance(item, np.generic) else item
        wanted = (int, float) if kind is float else kind
        if not isinstance(item, wanted) or (isinstance(item, bool) and kind in (int, float)):
            word = {int: "a whole number", float: "a number"}.get(kind, f"a {kind.__name__}")
            raise ValueError(f"{name} must be {word}, not {item!r}")
        if choices and item not in choices:
            raise ValueError(f"{name} must be one of {', '.join(choices)}, not {item!r}")
        if isinstance(item, int | float) and not (math.isfinite(item) and low <= item <= high):
            bounds = f"from {low:,} to {high:,}" if high < math.inf else f"at least {low:g}"
            raise ValueError(
                f"{name} must be {bounds if low > -math.inf else 'finite'}, not {item}"
            )
        return item

    if not many:
        return one(value)
    items = [one(item) for item in ([value] if isinstance(value, str | numbers.Real) else value)]
    keys = [float(item) if isinstance(item, numbers.Real) else repr(item) for item in items]
    if twice := [item for item, key in zip(items, keys) if keys.count(key) > 1]:
        raise ValueError(f"{name} must all differ, but {twice[0]} is there twice")
    if not 0 < len(items) <= 150:
        raise ValueError(f"{name} must list 1 to 150 items, not {len(items)}")
    return items


def configure(study: Study, given: Settings) -> Settings:
    """Return the study's settings: its defaults, then the preset's, then those given."""
    s = {"preset": "laptop", "seed": 0} | copy.deepcopy(study.laptop)
    for name in given.keys() - s.keys():
        near = difflib.get_close_matches(name, s, 1)
        hint = f"did you mean {near[0]}?" if near else f"it takes {', '.join(s)}"
        raise ValueError(f"{study.name} has no setting {name}; {hint}")
    given = {name: _checked(name, value) for name, value in given.items() if value is not None}
    s |= (copy.deepcopy(study.paper) if given.get("preset") == "paper" else {}) | given
    study.complete(s)
    return plain(s)
