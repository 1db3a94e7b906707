"""How bad input is refused."""

import difflib
import importlib.util
import sys
from collections.abc import Iterable

# Each optional extra, and the module that shows that it is installed.
EXTRAS = {
    "atari": "ale_py",
    "box2d": "Box2D",
    "cluster": "distributed",
    "control": "dm_control",
    "figures": "matplotlib",
    "miniworld": "miniworld",
    "mujoco": "mujoco",
    "sb3": "stable_baselines3",
}
# The first Python on which an extra does not simply install, and why.
OBSTACLES = {
    "atari": ((3, 15), "ale-py has no wheel, so use an older Python"),
    "box2d": ((3, 14), "it is built from source, which needs swig and a C++ compiler"),
    "control": ((3, 13), "dm_control's labmaze has no wheel, so use an older Python"),
}


class InputError(ValueError):
    """The user's input cannot be used. The message is one line, and names the cause.

    The command line reports this error alone as bad usage. Any other ValueError is a bug.
    """


def require(extra: str) -> None:
    """Refuse to go on without an extra, and say how to install it."""
    if importlib.util.find_spec(EXTRAS[extra]) is not None:
        return
    advice = f'pip install ".[{extra}]" in gengrad\'s checkout, or with its wheel for the dot'
    since, obstacle = OBSTACLES.get(extra, ((4, 0), ""))
    if sys.version_info >= since:
        advice += f". On Python {since[0]}.{since[1]} and later, {obstacle}"
    raise InputError(f"this needs the {extra} extra: {advice}")


def suggest(name: str, known: Iterable[str]) -> str:
    """Return a hint for a name that is not known.

    >>> suggest("gama", ["gamma", "rate"]), suggest("x", ["gamma", "rate"])
    ('did you mean gamma?', 'choose from gamma, rate')
    """
    names = list(known)
    near = difflib.get_close_matches(name, names, n=1, cutoff=0.75)
    if near:
        return f"did you mean {near[0]}?"
    return f"choose from {', '.join(names)}"
