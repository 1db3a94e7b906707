"""Every built-in study, by name."""

from .actions import Duplicate, SemiDuplicate
from .any_task import Gym
from .atari import Atari
from .distracting import Distracting
from .hue_pse import HuePSE
from .jumping import Jumping
from .lqr import LQR
from .peak_shift import PeakShift
from .psm import PSM
from .room import Hue, Saturation
from .study import Study
from .worlds import HallwayHue, HallwayOrientation, LanderPosition, PoleLength

LISTED: list[type[Study]] = [
    Hue,
    Saturation,
    HallwayHue,
    HallwayOrientation,
    LanderPosition,
    PoleLength,
    PeakShift,
    Gym,
    Duplicate,
    SemiDuplicate,
    Atari,
    PSM,
    Jumping,
    LQR,
    HuePSE,
    Distracting,
]
STUDIES = {study.name: study for study in LISTED}
KINDS = {study.kind: study for study in LISTED}  # the studies of one kind share their views
