"""Random search, with continuous actions.  gengrad run examples/own_agent.py"""

from collections.abc import Callable

import gymnasium as gym
import numpy as np

from gengrad.simulators import episodes

values = [4, 7, 10, 13, 16]
steps = 60_000


def make_env(gravity: float) -> gym.Env:
    """Return the task under one stimulus."""
    return gym.make("Pendulum-v1", g=gravity)


def policy(w: np.ndarray) -> Callable:
    """One linear rule swings the pendulum up, and another holds it near the top."""
    return lambda x: np.clip([w[int(x[0] > 0.8)] @ x[1:]], -2, 2)


def train(env: gym.Env, seed: int, steps: int) -> Callable:
    """Try random weights, and return the policy that does best."""
    tries = np.random.default_rng(seed).normal(0, [10, 3], (steps // 1000 + 1, 2, 2))
    return policy(max(tries, key=lambda w: episodes(env, policy(w), range(5)).mean()))
