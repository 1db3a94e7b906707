"""Estimate K from nothing but the transitions that an agent has seen."""

import numpy as np

from ..envs import Batch, Step
from ..support import Array, Json
from ..support.learners import TabularConfig
from .outcomes import numbered, similarity_of_outcomes

MOST_STEPS = 20_000


class Discovery:
    """Keeps each agent's first transitions, and estimates K whenever they have grown by half."""

    def __init__(self, batch: Batch, config: TabularConfig) -> None:
        self.actions = batch.actions
        self.is_finite = batch.observations > 0
        self.steps: list[Step] = []
        first = max(config.warmup, 200)
        self.due = {int(first * 1.5**i) for i in range(12)}

    def remember(self, step: Step) -> None:
        """Take in a transition."""
        if len(self.steps) < MOST_STEPS:
            self.steps.append(step)

    def is_due(self, t: int) -> bool:
        """Say whether K is estimated at step t."""
        return t in self.due and t <= MOST_STEPS

    def estimate(self) -> Array:
        """Return K[agent, action, action]. An action that was never tried is like itself alone."""
        before, action, reward, after, *_ = (np.hstack(part) for part in zip(*self.steps))
        identity = np.eye(self.actions, dtype=np.float32)
        k = np.tile(identity, (len(action), 1, 1))
        for i in range(len(k)):
            if self.is_finite:
                found = similarity_of_outcomes(before[i], action[i], reward[i], after[i])
            else:
                effect = np.column_stack([after[i] - before[i], reward[i]])
                found = similarity_of_effects(before[i], action[i], effect)
            tried = np.unique(action[i])
            k[i][np.ix_(tried, tried)] = found
        return np.maximum(k, identity)

    def state_dict(self) -> Json:
        """Return the transitions."""
        return {"steps": [np.array(part) for part in zip(*self.steps)]}

    def load_state_dict(self, state: Json) -> None:
        """Take them back."""
        self.steps = [Step(*parts) for parts in zip(*state["steps"])]


def similarity_of_effects(state: Array, action: Array, effect: Array) -> Array:
    """Return K among the actions tried, by how alike their mean effects are.

    The effect (the change of state, and the reward) is fitted as a smooth function of the state
    plus an offset for each action. Each part of the effect counts by how much of it the action
    explains. K falls from 1 to 0 as two offsets come about a fifth of the typical distance apart.
    """
    action = numbered(action)
    actions = action.max() + 1
    x = (state - state.mean(0)) / (state.std(0) + 1e-9)
    i, j = np.triu_indices(min(x.shape[1], 12))
    design = np.hstack([np.eye(actions)[action], x, x[:, i] * x[:, j]])
    coefficients, noise = _robust_regression(design, effect)
    offset = coefficients[:actions]
    # A high power leaves only the parts that the action explains almost wholly.
    explained = (offset.var(0) / (offset.var(0) + noise)) ** 8
    importance = explained / (explained.sum() + 1e-300)
    place = offset / (offset.std(0) + 1e-12) * np.sqrt(importance)
    squared_distance = ((place[:, None] - place) ** 2).sum(-1)  # 2 on average
    if explained.max() <= 0.1:  # the actions do not yet show at all
        return np.zeros((actions, actions))
    # A flat top and a steep side: copies stay at 1 despite noise, and other actions get 0.
    return np.asarray(np.exp(-((squared_distance / 0.1) ** 2)))


def _robust_regression(design: Array, target: Array) -> tuple[Array, Array]:
    """Return the coefficients and the noise's variance. Crashes and speed limits are outliers."""
    weight = np.ones(len(design))
    ridge = 1e-6 * np.eye(design.shape[1])
    for _ in range(3):
        weighted = design.T * weight
        coefficients = np.linalg.solve(weighted @ design + ridge, weighted @ target)
        squared_miss = (target - design @ coefficients) ** 2
        noise = np.median(squared_miss, axis=0) / 0.455 + 1e-12  # the median of a squared normal
        weight = 1 / (1 + (squared_miss / noise).mean(1) / 4)
    return coefficients, noise
