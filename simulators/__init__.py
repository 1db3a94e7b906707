"""Adapters for real simulators, and for users' policies.

    making, limits   a registered environment; an end to every episode
    parameters       its arguments and attributes, read and changed
    mixtures         a stimulus drawn anew for each episode
    gyms             any Gymnasium environments, as a batch
    trials           what random play shows of a task, before any training
    policies         the one adapter for users' policies
    outfits          the wrappers and statistics behind which an agent was trained
    onlooker         which those were, as seen while it trains
    training         the environments that are handed to a user's training, and PPO
    enumeration      a toy-text or MiniGrid environment, as a table that has been checked
    rooms, jumping   MiniGrid's empty room as a table; the jumping task
    room_task        that room as a registered Gymnasium task
    actions          the action sets, as Gymnasium wrappers
    worlds, arcade, scenes   LunarLander and the Hallway; Atari; DM Control
    videos, frames   backgrounds for DM Control; a video's frames, each kept once

>>> varied("CartPole-v1", "length", 2.0).unwrapped.polemass_length
0.2
"""

from .actions import (
    DiscreteActions,
    DuplicateActions,
    NoOpActions,
    RandomActions,
    SemiDuplicateActions,
)
from .arcade import Lives, atari, emulator_similarity
from .enumeration import finite
from .gyms import Gyms, for_network
from .jumping import Jump, Jumping
from .making import Env, make
from .parameters import varied
from .policies import episodes
from .room_task import ROOM
from .rooms import room
from .scenes import CONTROL_TASKS, Scene
from .videos import backdrop, in_front, video_folders
from .worlds import hallway, lander

__all__ = [
    "CONTROL_TASKS",
    "ROOM",
    "DiscreteActions",
    "DuplicateActions",
    "Env",
    "Gyms",
    "Jump",
    "Jumping",
    "Lives",
    "NoOpActions",
    "RandomActions",
    "Scene",
    "SemiDuplicateActions",
    "atari",
    "backdrop",
    "emulator_similarity",
    "episodes",
    "finite",
    "for_network",
    "hallway",
    "in_front",
    "lander",
    "make",
    "room",
    "varied",
    "video_folders",
]
