"""Learning with policy similarity embeddings (PSEs), in the three tasks of Agarwal et al. (2021).

    contrastive_loss   pull together the embeddings of states that PSM calls alike
    auxiliary          that loss, for agents.DQN
    Jumper             imitation on the jumping task
    Regulator          linear control with distractors
    SAC, Mimic         continuous control from pixels: SAC with DrQ, and imitation

The loss is low when each state's embedding lies nearest to that of its match:

>>> import torch
>>> z, d = torch.eye(3), 1 - torch.eye(3)
>>> bool(contrastive_loss(z, z, d, 0.1) < 0.001 < contrastive_loss(z, z.roll(1, 0), d, 0.1))
True
"""

from .control import SAC, Actor, Control, Episodes, Mimic, shift, soft_value, squashed_sample
from .jumping import Jumper, Recipe, bisimulation_transfer, demonstration_frames, random_convolution
from .losses import auxiliary, contrastive_loss, distance_loss
from .lqr import Regulator, aggregation_penalty, feature_penalty, lqr_cost
from .networks import Layers, saved, schedule

__all__ = [
    "SAC",
    "Actor",
    "Control",
    "Episodes",
    "Jumper",
    "Layers",
    "Mimic",
    "Recipe",
    "Regulator",
    "aggregation_penalty",
    "auxiliary",
    "bisimulation_transfer",
    "contrastive_loss",
    "demonstration_frames",
    "distance_loss",
    "feature_penalty",
    "lqr_cost",
    "random_convolution",
    "saved",
    "schedule",
    "shift",
    "soft_value",
    "squashed_sample",
]
