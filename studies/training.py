"""What the studies' training has in common."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from .. import envs
from ..sweep import Array, Job, Settings


def _choose_learner(s: Settings, defaults: Settings) -> None:
    """Fill in the learner's settings and the steps, keeping what the user changed."""
    changed = s["learner"]
    s["learner"] = defaults | changed
    s["steps"] = s["steps"] or s["learner"]["steps"]
    del s["learner"]["steps"]
    if "explore_share" in s["learner"]:  # so that a shorter run still ends its exploration
        share = s["learner"].pop("explore_share")
        s["learner"].setdefault("explore_for", share * s["steps"])
    if changed and s.get("agent") not in ("ppo", "own"):
        try:
            _config(s)
        except TypeError as error:
            raise ValueError(f"bad learner setting: {str(error).split('() ')[-1]}") from None


def _config(s: Settings) -> Any:
    from ..agents import Config

    return Config(**s["learner"], steps=s["steps"], device=s["device"])


def _agent(s: Settings, batch: Any, job: Job, similarity: Any = None, auxiliary: Any = None) -> Any:
    from ..agents import DQN, Tabular

    if s.get("agent") == "tabular":
        return Tabular(batch, _config(s), similarity)
    return DQN(batch, _config(s), job.rngs(), similarity, auxiliary)


def _training(
    agent: Any, batch: envs.Batch, job: Job, checks: int, *also: Any, share: float = 0.95
) -> Iterator[int]:
    """Train, posting progress; yield at step 0 and `checks` more times, evenly spaced. `also` is
    whatever else the caller changes as it goes, for the checkpoints."""
    from ..agents import train

    steps, rng = agent.config.steps, job.rng(1)
    job.keep(agent, batch, rng, *also)
    pauses = {math.ceil(steps * i / checks) for i in range(checks + 1)}
    for step in train(agent, batch, rng):
        if step in pauses:
            yield step
        if step:
            job.rest(share * step / steps)


def _replay_bytes(s: Settings, observation: Array) -> int:
    """Return the size of one agent's replay, given one observation."""
    learner = s["learner"]
    kept = min(learner.get("replay", 50_000), s["steps"] * learner.get("copies", 1))
    return kept * (2 * observation.nbytes + 16) * (s["agent"] == "dqn")


def _choose_methods(s: Settings, known: Iterable[str]) -> None:
    s["methods"] = list(known) if s["methods"] == ["all"] else s["methods"]
    if odd := [method for method in s["methods"] if method not in known]:
        raise ValueError(f"there is no method {odd[0]}: choose from {', '.join(known)}, or all")


def _check_learner(s: Settings, known: Iterable[str]) -> None:
    if odd := s["learner"].keys() - known:
        raise ValueError(f"there is no learner setting {min(odd)}: choose from {', '.join(known)}")


def _label(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _by_method(values: dict[str, Array], form: str) -> str:
    return ", ".join(f"{method} {np.mean(x):{form}}" for method, x in values.items())


def _fit_in_steps(learner: Any, steps: int, job: Job, checks: int) -> Iterator[int]:
    """Call `learn` `steps` times, posting progress; yield `checks` times, evenly spaced."""
    job.keep(learner)
    pauses = {math.ceil(steps * (i + 1) / checks) for i in range(checks)}
    while learner.steps < steps:
        learner.learn()
        if learner.steps in pauses:
            yield learner.steps
        job.rest(0.99 * learner.steps / steps)
