"""Adapters for real simulators, each of which has a way to leave a stimulus silently unchanged.

    Gyms       any Gymnasium environments, as a batch
    TableEnv   a table, as a Gymnasium environment
    varied     a registered environment with one argument or attribute changed
    finite     a toy-text or MiniGrid environment, as an MDP
    ...Actions the action sets, as Gymnasium wrappers with a `similarity`
    lander     LunarLander on level ground, from a chosen start
    hallway    MiniWorld's Hallway, with a goal of any hue or orientation
    Jumping    the jumping task, registered as Jumping-v0
    atari      an Atari game, with the standard preprocessing
    Scene      a DM Control task, drawn in front of a moving video
    ppo        Stable-Baselines3's PPO, as a training function like a user's own

>>> env = varied("CartPole-v1", "length", 2.0)
>>> env.unwrapped.polemass_length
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
from .gyms import Gyms, episodes, for_network, is_image, trace
from .making import EXTRAS, STEP_LIMIT, Env, make, require, varied
from .scenes import CONTROL_TASKS, Scene, backdrop, in_front, video, video_folders
from .tables import Jumping, TableEnv, finite
from .training import Watched, ppo
from .worlds import hallway, lander

__all__ = [
    "CONTROL_TASKS",
    "EXTRAS",
    "STEP_LIMIT",
    "DiscreteActions",
    "DuplicateActions",
    "Env",
    "Gyms",
    "Jumping",
    "Lives",
    "NoOpActions",
    "RandomActions",
    "Scene",
    "SemiDuplicateActions",
    "TableEnv",
    "Watched",
    "atari",
    "backdrop",
    "emulator_similarity",
    "episodes",
    "finite",
    "for_network",
    "hallway",
    "in_front",
    "is_image",
    "lander",
    "make",
    "ppo",
    "require",
    "trace",
    "varied",
    "video",
    "video_folders",
]
