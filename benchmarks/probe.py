"""Time a probe of one Stable-Baselines3 CartPole model beside loops over `evaluate_policy`.

    python benchmarks/probe.py

Each contender is a new process that uses every core, timed from its start to its exit.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

LENGTHS = np.linspace(0.1, 2, 20).round(3).tolist()
EPISODES = 20


def evaluated(length: float, copies: int) -> tuple[float, float]:
    """Return the mean and the spread of returns, as Stable-Baselines3's users get them."""
    import gymnasium as gym
    import torch
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.evaluation import evaluate_policy

    def make_env() -> gym.Env:
        env = gym.make("CartPole-v1")
        vars(env.unwrapped).update(length=length, polemass_length=0.1 * length)
        return env

    torch.set_num_threads(1)
    return evaluate_policy(PPO.load("model.zip"), make_vec_env(make_env, copies, seed=0), EPISODES)


def loop(copies: int) -> None:
    """Be a peer: share the lengths out among the cores, and print what they give."""
    import stable_baselines3  # noqa: F401  (once, before the pool forks)

    with ProcessPoolExecutor(os.cpu_count()) as pool:
        print(json.dumps(np.array(list(pool.map(evaluated, LENGTHS, [copies] * 20))).tolist()))


def timed(*words: object) -> tuple[float, object]:
    """Return a Python command's time, and the JSON that it prints."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *map(str, words)], capture_output=True, check=True)
    return time.perf_counter() - start, json.loads(done.stdout)


def main() -> None:
    """Train a model, and print the table."""
    from stable_baselines3 import PPO

    PPO("MlpPolicy", "CartPole-v1", seed=0).learn(30_000).save("model.zip")
    flags = "--env", "CartPole-v1", "--vary", "length", "--episodes", EPISODES, "--json"
    ours, result = timed("-m", "gengrad", "probe", "model.zip", *flags, "--values", *LENGTHS)
    returns = np.ravel(result["returns"])
    print("| Contender | Time | Ratio | Mean return | Largest gap, in standard errors |")
    print(f"|---|---|---|---|---|\n| `gengrad probe` | {ours:.1f} s | | {returns.mean():.0f} | |")
    for name, copies in {"one environment": 1, "a vector of 20": EPISODES}.items():
        seconds, found = timed(SCRIPT, copies)
        mean, spread = np.transpose(found)
        gap = (abs(mean - returns) / np.maximum(spread * (2 / EPISODES) ** 0.5, 10)).max()
        cells = f"{seconds:.1f} s | {seconds / ours:.1f}x | {mean.mean():.0f} | {gap:.1f}"
        print(f"| `evaluate_policy`, {name} | {cells} |")


SCRIPT = os.path.abspath(__file__)

if __name__ == "__main__" and len(sys.argv) > 1:
    loop(int(sys.argv[1]))
elif __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()
