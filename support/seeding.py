"""The global generators, on which other people's code often draws.

gengrad's own code is always passed a generator. These functions are for a worker, whose process
belongs to one job at a time.
"""

import random
import sys

import numpy as np

_latest = [0]


def seed_globals(seed: int) -> None:
    """Seed Python, numpy and torch, and every numpy generator that is later made with no seed."""
    _latest[0] = seed
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    vars(np.random.bit_generator)["randbits"] = random.Random(seed).getrandbits
    if "torch" in sys.modules:
        seed_torch()


def seed_torch() -> None:
    """Give torch the latest seed. It may be imported only after that was set."""
    sys.modules["torch"].manual_seed(_latest[0])
