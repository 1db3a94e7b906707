"""Learning with policy similarity embeddings (PSEs), in the tasks of Agarwal et al. (2021).

    losses     the contrastive loss, which pulls together the states that PSM calls alike
    jumping    imitation on the jumping task
    lqr        linear control with distractors
    sac        continuous control from pixels: SAC with DrQ
    imitation  an expert's episodes, and a policy from pixels that copies them
    actors, networks   what those are built from

The loss is low when each state's embedding lies nearest to that of its match:

>>> import torch
>>> z, d = torch.eye(3), 1 - torch.eye(3)
>>> bool(contrastive_loss(z, z, d, 0.1) < 0.001 < contrastive_loss(z, z.roll(1, 0), d, 0.1))
True
"""

from ..support.learners import Control, Recipe, Regulation
from .actors import Actor, shift, squashed_sample
from .imitation import Episodes, Mimic
from .jumping import Jumper, bisimulation_transfer, random_convolution
from .losses import auxiliary, contrastive_loss, distance_loss
from .lqr import Regulator, aggregation_penalty, feature_penalty, lqr_cost
from .sac import SAC, soft_value

__all__ = [
    "SAC",
    "Actor",
    "Control",
    "Episodes",
    "Jumper",
    "Mimic",
    "Recipe",
    "Regulation",
    "Regulator",
    "aggregation_penalty",
    "auxiliary",
    "bisimulation_transfer",
    "contrastive_loss",
    "distance_loss",
    "feature_penalty",
    "lqr_cost",
    "random_convolution",
    "shift",
    "soft_value",
    "squashed_sample",
]
