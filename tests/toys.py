"""Tiny tasks whose right scores can be worked out by hand."""

import gymnasium as gym
import numpy as np


class Gauge(gym.Env):
    """Eight times, say whether a level from -1 to 1 is above 0. The gauge reads level + offset.

    A threshold that is `miss` away from the offset is right with a chance of 1 - |miss| / 2.
    """

    observation_space = gym.spaces.Box(-999, 999, (1,))

    def __init__(self, offset=0.0, prize=1.0, first=0):
        self.offset, self.prize, self.first = offset, prize, first
        self.action_space = gym.spaces.Discrete(2, start=first)

    def read(self):
        self.level = self.np_random.uniform(-1, 1)
        return np.float32([self.level + self.offset])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = 0
        return self.read(), {}

    def step(self, action):
        assert action in self.action_space
        paid = self.prize * (action - self.first == (self.level > 0))
        self.count += 1
        return self.read(), paid, self.count == 8, False, {}


class Parrot(gym.Env):
    """See a word, then silence, then repeat the word. Only memory scores above a half."""

    observation_space = gym.spaces.Box(-9, 9, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self, volume=1.0):
        self.volume = volume

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.word, self.count = int(self.np_random.integers(2)), 0
        return np.float32([self.volume * (2 * self.word - 1)]), {}

    def step(self, action):
        self.count += 1
        over = self.count == 2
        return np.float32([0]), float(over and action == self.word), over, False, {}


class Doors(gym.Env):
    """One of three doors is open, and only the mask says which. Any other is an error."""

    observation_space = gym.spaces.Box(0, 9, (1,))
    action_space = gym.spaces.Discrete(3)

    def __init__(self, prize=1.0):
        self.prize = prize

    def action_masks(self):
        return np.arange(3) == self.open

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.open = self.np_random.integers(3)
        return np.float32([1]), {}

    def step(self, action):
        assert action == self.open
        return np.float32([1]), self.prize, True, False, {}


class Lamp(gym.Env):
    """Say whether an image is lit."""

    action_space = gym.spaces.Discrete(2)

    def __init__(self, glow, shape, dtype=np.uint8):
        self.glow = glow
        self.observation_space = gym.spaces.Box(0, 255 if dtype == np.uint8 else 1, shape, dtype)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lit = int(self.np_random.integers(2))
        space = self.observation_space
        return (space.high * (self.glow * self.lit)).astype(space.dtype), {}

    def step(self, action):
        return self.observation_space.low, float(action == self.lit), True, False, {}


class Treadmill(gym.Env):
    """Pays at every step, and ends itself after `laps` steps, if ever."""

    observation_space = gym.spaces.Discrete(1)
    action_space = gym.spaces.Discrete(1)

    def __init__(self, pay, laps=None):
        self.pay, self.laps = pay, laps

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return 0, {}

    def step(self, action):
        self.count += 1
        return 0, self.pay, False, self.count == self.laps, {}
