"""The studies: each is a question, its settings, its jobs and its summary.

    STUDIES     every built-in study, by name
    SETTINGS    every setting that some study takes, which is also its command-line flag
    configure   a study's full settings, checked
    Own         a gradient study of the user's own environment and agent

To add a study, subclass `Gradient` or `sweep.Study` here and list it in STUDIES. Simulators and
torch are imported where they are used, so that listing and summarising need neither.

>>> configure(STUDIES["hue"], {"values": [0, 60], "seeds": 2})["steps"]
3000
"""

from .actions import ACTION_SETS, ATARI_RATES, ZHOU_DQN, Atari, Duplicate, SemiDuplicate
from .catalogue import STUDIES, command
from .distracting import Distracting
from .gradient import PIXEL_DQN, PPO, VECTOR_DQN, Gradient
from .jumping import BISIMILAR, JUMPING, PAPER_JUMPING, PSE, RANDCONV, Jumping
from .lqr import LQR
from .own import AnyEnv, Gym, Own
from .psm import PSM
from .room import Hue, HuePSE, PeakShift, Saturation
from .settings import SETTINGS, Setting, configure
from .worlds import HallwayHue, HallwayOrientation, LanderPosition, PoleLength

__all__ = [
    "ACTION_SETS",
    "ATARI_RATES",
    "BISIMILAR",
    "JUMPING",
    "LQR",
    "PAPER_JUMPING",
    "PIXEL_DQN",
    "PPO",
    "PSE",
    "PSM",
    "RANDCONV",
    "SETTINGS",
    "STUDIES",
    "VECTOR_DQN",
    "ZHOU_DQN",
    "AnyEnv",
    "Atari",
    "Distracting",
    "Duplicate",
    "Gradient",
    "Gym",
    "HallwayHue",
    "HallwayOrientation",
    "Hue",
    "HuePSE",
    "Jumping",
    "LanderPosition",
    "Own",
    "PeakShift",
    "PoleLength",
    "Saturation",
    "SemiDuplicate",
    "Setting",
    "command",
    "configure",
]
