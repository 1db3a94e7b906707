"""Every built-in study, by name."""

from ..sweep import Settings, Study
from .actions import Atari, Duplicate, SemiDuplicate
from .distracting import Distracting
from .jumping import Jumping
from .lqr import LQR
from .own import Gym
from .psm import PSM
from .room import Hue, HuePSE, PeakShift, Saturation
from .worlds import HallwayHue, HallwayOrientation, LanderPosition, PoleLength


def command(plan: Settings) -> list[str] | None:
    """Return the words after `gengrad` that ask for a folder's run, unless it is the user's code.

    >>> command({"study": "hue", "given": {"values": [0, 60], "learner": {"double": True}}})
    ['run', 'hue', '--values', '0', '60', '--learner', 'double=True']
    """
    if plan["study"] not in STUDIES and not plan.get("file"):
        return None
    words = ["run", plan.get("file") or plan["study"]]
    for name, value in plan["given"].items():
        if isinstance(value, bool):
            words.append(f"--{name}" if value else f"--no-{name}")
        elif isinstance(value, dict):
            pairs = [f"{key}={item!r}" for key, item in value.items()]
            words += [f"--{name}", *pairs] if pairs else []
        elif value is not None:
            words += [f"--{name}", *map(str, value if isinstance(value, list) else [value])]
    return words


STUDIES: dict[str, Study] = {
    study.name: study()
    for study in (
        Hue, Saturation, HallwayHue, HallwayOrientation, LanderPosition, PoleLength, PeakShift, Gym,
        Duplicate, SemiDuplicate, Atari, PSM, Jumping, LQR, HuePSE, Distracting,
    )
}  # fmt: skip
