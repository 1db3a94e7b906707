"""How bad input is refused."""

import difflib
import importlib.util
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


class InputError(ValueError):
    """The user's input cannot be used. The message is one line, and names the cause.

    The command line reports this error alone as bad usage. Any other ValueError is a bug.
    """


def require(extra: str) -> None:
    """Refuse to go on without an extra, and say how to install it."""
    if importlib.util.find_spec(EXTRAS[extra]) is None:
        raise InputError(
            f"this needs the {extra} extra: pip install '.[{extra}]' in gengrad's checkout"
        )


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
