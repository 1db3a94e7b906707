"""Every built-in study, under the question that it serves."""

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

QUESTIONS: dict[str, list[type[Study]]] = {
    "Across stimuli": [
        Hue,
        Saturation,
        PoleLength,
        Gym,
        PeakShift,
        LanderPosition,
        HallwayHue,
        HallwayOrientation,
    ],
    "Across actions": [Duplicate, SemiDuplicate, Atari],
    "Across states": [PSM, Jumping, LQR, HuePSE, Distracting],
}
LISTED = [study for studies in QUESTIONS.values() for study in studies]
STUDIES = {study.name: study for study in LISTED}
KINDS = {study.kind: study for study in LISTED}  # the studies of one kind share their views
