"""Training that is not gengrad's own."""

import copy
import math
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from .gyms import is_image
from .making import Env


class Watched(gym.Wrapper[Any, Any, Any, Any]):
    """Call `seen` after every step: with the episode's return at its end, otherwise with None."""

    def __init__(self, env: Env, seen: Callable[[float | None], None]) -> None:
        super().__init__(env)
        self.seen, self.total = seen, 0.0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        self.total = 0.0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        outcome = self.env.step(action)
        self.total += float(outcome[1])
        self.seen(self.total if outcome[2] or outcome[3] else None)
        return outcome


def ppo(
    make_env: Callable[[], Env],
    seed: int,
    steps: int,
    score: Callable[[Any], float],
    **settings: Any,
) -> Any:
    """Train PPO on 8 copies of a task, with the Nature network if it is seen in pixels, and
    return whichever of up to 10 checkpoints has the best `score`."""
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv

    copies = DummyVecEnv([make_env] * 8)
    network = "CnnPolicy" if is_image(copies.observation_space) else "MlpPolicy"
    model, best, kept = PPO(network, copies, seed=seed, **settings), -math.inf, {}
    while model.num_timesteps < steps:
        model.learn(math.ceil(steps / 10), reset_num_timesteps=False)
        if (scored := score(model)) >= best:
            best, kept = scored, copy.deepcopy(model.policy.state_dict())
    model.policy.load_state_dict(kept)
    return model
