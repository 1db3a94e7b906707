"""Trained agents, as a test meets them and as a run folder keeps them."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .. import envs
from ..simulators import critics
from ..simulators.outfits import FITTED, Outfit, Statistics
from ..simulators.policies import Agent
from ..support import Array, InputError
from ..sweep import Outputs

if TYPE_CHECKING:
    from ..agents import Learner

NORMALISER = "weights.normaliser."
UNSAVED = "weights.unsaved"


class Subjects(NamedTuple):
    """Trained agents, ready to be tested: a population of Q-learners, or one outside agent."""

    begin: Callable[[envs.Batch | None], envs.Policy]  # gives the policy for a round of episodes
    outfits: Sequence[Outfit]  # what each agent was trained behind
    expect: Callable[[Array], Array]  # gives [agent, copy, k]: each action's value, or the state's
    outsider: Agent | None = None
    learner: "Learner | None" = None
    is_learning: bool = False  # if so, a test must not seed the global generators that it uses

    @classmethod
    def of(cls, agent: Agent, outfit: Outfit) -> "Subjects":
        """Take one agent that is not gengrad's own."""
        return cls(agent.begin, [outfit], functools.partial(critics.expectations, agent), agent)

    @classmethod
    def of_q(cls, agent: "Learner", outfits: Sequence[Outfit]) -> "Subjects":
        """Take Q-learners. Their values are given in the units of the task's own rewards."""
        scale = getattr(agent.config, "reward_scale", 1)
        return cls(
            lambda _: agent.act, outfits, lambda seen: agent.values(seen) / scale, learner=agent
        )


def saved_weights(model: object) -> Outputs:
    """Return the weights of an outside agent, if it is made of torch modules."""
    module = getattr(model, "policy", model)
    state = module.state_dict() if hasattr(module, "named_parameters") else {}  # type: ignore[attr-defined]
    tensors = {name: x for name, x in state.items() if hasattr(x, "numpy")}
    return {f"weights.{name}": x.cpu().float().numpy()[None] for name, x in tensors.items()}


def saved_statistics(outfits: Sequence[Outfit]) -> Outputs:
    """Return the statistics of the task's own normalisers, for each agent."""
    saved = {}
    if any(outfit.learned for outfit in outfits):
        saved[UNSAVED] = np.array([", ".join(outfit.learned) for outfit in outfits])
    for i, by_agent in enumerate(zip(*(outfit.statistics for outfit in outfits))):
        saved[f"{NORMALISER}{i}.mean"] = np.array([each.mean for each in by_agent])
        saved[f"{NORMALISER}{i}.var"] = np.array([each.var for each in by_agent])
    return saved


def take_statistics(saved: Outputs, agents: int) -> list[list[Statistics]]:
    """Take those statistics out of a job's saved arrays, which leaves the agents' weights."""
    for names in saved.pop(UNSAVED, ()):
        if names:
            raise InputError(
                f"these agents need what {names} learned in training, which only a pickle could "
                "have kept: use Gymnasium's NormalizeObservation"
            )
    found: list[list[Statistics]] = [[] for _ in range(agents)]
    while f"{NORMALISER}{len(found[0])}.mean" in saved:
        prefix = f"{NORMALISER}{len(found[0])}."
        for own, mean, var in zip(found, saved.pop(f"{prefix}mean"), saved.pop(f"{prefix}var")):
            own.append(Statistics(mean, var, FITTED))
    return found


def with_statistics(outfit: Outfit, statistics: Sequence[Statistics]) -> Outfit:
    """Return a fresh outfit, with its normalisers as training left them."""
    if len(outfit.statistics) > len(statistics):
        raise InputError(
            "the task normalises its observations, and the run did not keep those statistics"
        )
    return outfit._replace(statistics=statistics)
