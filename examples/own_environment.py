"""Does balancing carry over as a side wind grows?  gengrad run examples/own_environment.py"""

import gymnasium as gym

values = [-0.02, -0.01, 0.0, 0.01, 0.02]


class Wind(gym.Wrapper):
    """A steady push on the pole."""

    def __init__(self, env: gym.Env, strength: float) -> None:
        super().__init__(env)
        self.strength = strength

    def step(self, action: int) -> tuple:
        """Push, then step."""
        self.unwrapped.state[3] += self.strength  # the pole's angular speed
        return self.env.step(action)


def make_env(strength: float) -> gym.Env:
    """Return the task under one stimulus."""
    return Wind(gym.make("CartPole-v1"), strength)
