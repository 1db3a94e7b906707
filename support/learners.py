"""The settings of each learner, which `--learner KEY=VALUE` changes.

They stand apart from the learners, so that checking them and printing help need no torch.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from .errors import InputError
from .fields import About, Checked

Steps = Annotated[int, About("training steps", low=1)]
Rate = Annotated[float, About("the learning rate", positive=True)]
Gamma = Annotated[float, About("the discount", low=0, high=1)]
Warmup = Annotated[int, About("random steps before the first update", low=0)]
Hidden = Annotated[Sequence[int], About("the units of each hidden layer", low=1)]
Conv = Annotated[
    Sequence[Sequence[int]], About("[channels, kernel, stride] of each convolution", low=1)
]
BatchSize = Annotated[int, About("transitions in one update", low=1)]
ReplaySize = Annotated[int, About("transitions kept", low=1)]
Device = Annotated[str, About("cpu, cuda, cuda:N or mps")]
Alpha = Annotated[float, About("the weight of the embedding loss", low=0)]
Temperature = Annotated[float, About("the contrastive loss's temperature", positive=True)]
Beta = Annotated[float | None, About("the width of its soft weights, or None", positive=True)]


@dataclass(frozen=True, kw_only=True)
class TabularConfig(Checked):
    """How to learn Q-values. A step is one action in each copy of the task, then one update."""

    steps: Steps
    gamma: Gamma = 0.99
    rate: Rate = 1e-3
    final_rate: Annotated[float | None, About("the rate falls linearly to this", low=0)] = None
    epsilon: Annotated[float, About("exploration falls from 1 to this", low=0, high=1)] = 0.05
    explore_for: Annotated[
        float, About("the steps in which exploration falls by a factor of e", positive=True)
    ] = 2500
    hold: Annotated[
        Sequence[float], About("the mean steps of an exploring action; a list is by copy", low=1)
    ] = (1,)
    warmup: Warmup = 0
    learn_every: Annotated[int, About("steps between updates", low=1)] = 1
    discover: Annotated[bool, About("estimate the actions' similarity K from experience")] = False

    def check_that_it_learns(self) -> None:
        """Refuse settings under which no update would be made."""
        check_warmup(self.steps, self.warmup)
        if self.learn_every > self.steps - self.warmup:
            raise InputError(f"with learn_every={self.learn_every} this run would never learn")


@dataclass(frozen=True, kw_only=True)
class Config(TabularConfig):
    """How a DQN learns."""

    copies: Annotated[int, About("copies of the task that feed each agent", low=1, high=1024)] = 1
    hidden: Hidden = (64, 64)
    conv: Conv = ()
    batch: BatchSize = 64
    replay: ReplaySize = 50_000
    lookahead: Annotated[int, About("rewards summed before bootstrapping", low=1, high=1000)] = 1
    double: Annotated[bool, About("double Q-learning")] = False
    target_every: Annotated[int, About("updates between moves of the target network", low=1)] = 100
    target_share: Annotated[
        float, About("how far it moves; below 1 is Polyak averaging", positive=True, high=1)
    ] = 1.0
    reward_scale: Annotated[float, About("a factor on the rewards learned", positive=True)] = 1.0
    weight_decay: Annotated[
        float, About("each update shrinks the weights by this times the rate, as in AdamW", low=0)
    ] = 0.0
    standardise: Annotated[bool, About("scale inputs by their mean and spread in the warm-up")] = (
        False
    )
    device: Device = "cpu"


@dataclass(frozen=True, kw_only=True)
class Recipe(Checked):
    """How to imitate the jumping task's demonstrations."""

    steps: Steps = 6000
    channels: Annotated[Sequence[int], About("of each of three convolutions", low=1)] = (16, 32, 32)
    width: Annotated[int, About("the units of the hidden layer", low=1)] = 128
    rate: Rate = 5e-3
    batch: Annotated[int, About("frames drawn to imitate, half of them jumps", low=2)] = 16
    anchors: Annotated[int, About("frames drawn to embed, each with its match", low=2, high=56)] = (
        16
    )
    randconv: Annotated[bool, About("disguise the frames by random convolutions")] = False
    metric: Annotated[Literal["psm", "bisimulation"] | None, About("what embeddings follow")] = None
    embedding: Annotated[Literal["contrastive", "l2"], About("their loss")] = "contrastive"
    alpha: Alpha = 1.0
    temperature: Temperature = 0.5
    beta: Beta = None
    gamma: Annotated[float, About("the metric's discount", low=0, high=0.9999)] = 0.999
    dropout: Annotated[float, About("the share of units dropped", low=0, high=0.99)] = 0.0
    l2: Annotated[float, About("the weight of the penalty on weights", low=0)] = 0.0
    original: Annotated[bool, About("follow the authors' code wherever ours differs")] = False
    device: Device = "cpu"


@dataclass(frozen=True, kw_only=True)
class Regulation(Checked):
    """How to learn a linear controller."""

    steps: Steps = 1000
    width: Annotated[int, About("the units between the policy's two matrices", low=1)] = 40
    rate: Rate = 5e-3
    decay: Annotated[float, About("the share of the rate lost by the end", low=0, high=1)] = 1
    weight: Annotated[float, About("the weight of the method's penalty", low=0)] = 0
    device: Device = "cpu"


@dataclass(frozen=True, kw_only=True)
class Control(Checked):
    """How to learn continuous control. With no `conv`, the input is the true state."""

    conv: Conv = ()
    hidden: Hidden = (128, 128)
    batch: BatchSize = 128
    rate: Rate = 1e-3
    gamma: Gamma = 0.99
    warmup: Warmup = 1000
    replay: ReplaySize = 100_000
    anchors: Annotated[int, About("states of an episode to embed in one update", low=2)] = 128
    alpha: Alpha = 1.0
    temperature: Temperature = 0.1
    beta: Beta = 0.1
    device: Device = "cpu"


def check_warmup(steps: int, warmup: int) -> None:
    """Refuse a run that would end before its first update."""
    if steps <= warmup:
        raise InputError(
            f"{steps:,} steps end within the warm-up of {warmup:,}, so nothing would be learned: "
            "use more --steps, or --learner warmup=N"
        )


def check_population(config: Config, shape: tuple[int, int], rngs: object) -> None:
    """Refuse a DQN's settings or generators if they do not suit a batch of this shape."""
    agents, copies = shape
    if not isinstance(rngs, Sequence) or len(rngs) != agents:
        raise InputError(f"rngs must be a list with one generator for each of {agents} agents")
    if config.copies not in (1, copies):
        raise InputError(f"copies is {config.copies}, but the batch has {copies} for each agent")
    if config.standardise and config.warmup * copies < 10:
        raise InputError("standardise measures the inputs in the warm-up, so that must be longer")


def network_size(
    shape: Sequence[int], conv: Sequence[Sequence[int]], widths: Sequence[int]
) -> tuple[int, int]:
    """Return the weights and the units of a network, or refuse convolutions that do not fit.

    >>> network_size([3], conv=[], widths=[4, 2])
    (26, 9)
    """
    weights = 0
    units = math.prod(shape)
    for layer in conv:
        if len(layer) != 3:
            raise InputError(f"conv must list [channels, kernel, stride], not {list(layer)}")
        channels, kernel, stride = layer
        if len(shape) != 3 or min(shape[:2]) < kernel:
            raise InputError(f"a convolution of size {kernel} cannot read inputs of shape {shape}")
        weights += (kernel * kernel * shape[2] + 1) * channels
        height, width = ((side - kernel) // stride + 1 for side in shape[:2])
        shape = height, width, channels
        units += math.prod(shape)
    for inputs, outputs in itertools.pairwise([math.prod(shape), *widths]):
        weights += (inputs + 1) * outputs
        units += outputs
    return weights, units
