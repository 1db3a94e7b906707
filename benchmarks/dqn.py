"""Time gengrad's learners beside their peers, on one core each and at equal settings.

    python benchmarks/dqn.py [small] [hue] [paper] [tabular] [atari]

Every trainer runs in a fresh process, pinned to one core, and its start-up and compilation are
left out of the time. It needs the bench extra, and Linux for the pinning.
"""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.random import Generator

from gengrad import envs, simulators, studies
from gengrad.support import Json

Timing = tuple[float, float]  # agent steps a second, and the mean score reached
SMALL = {"hidden": [64, 64], "batch": 64, "steps": 10_000, "warmup": 200, "target_every": 100}
PAPER = {
    "hidden": [256, 256],
    "batch": 16,
    "steps": 6000,
    "warmup": 20,
    "target_every": 1,
    "target_share": 0.005,
}
ATARI = {
    "hidden": [512],
    "batch": 32,
    "steps": 1000,
    "warmup": 20,
    "target_every": 1000,
    "rate": 1e-4,
}


def timed(work: Callable[[], object]) -> float:
    """Return the seconds that some work takes."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def ours(
    make: Callable[[int, Generator], envs.Batch], settings: Json, tabular: bool = False
) -> Timing:
    """Train gengrad's learner on the batch that make(copies, rng) gives."""
    import torch

    from gengrad.agents import DQN, Config, Tabular, train

    torch.set_flush_denormal(True)  # as in a study's workers
    rng = np.random.default_rng(0)
    config = Config(**settings, explore_for=settings["steps"] / 10)
    batch = make(1, rng)
    agent = Tabular(batch, config) if tabular else DQN(batch, config, rng.spawn(batch.shape[0]))
    seconds = timed(lambda: list(train(agent, batch, rng)))
    score = np.nan if config.conv else envs.play(agent.act, make(10, rng)).returns.mean()
    return batch.shape[0] * config.steps / seconds, score


def cartpoles(agents: int, replay: int = 10_000) -> Timing:
    """Small networks, as in the pole-length study."""
    settings = SMALL | {"replay": replay}
    return ours(lambda copies, rng: envs.CartPoles(np.full(agents, 0.5), copies, rng), settings)


def pendulums(copies: int) -> Timing:
    """Four agents, as in a job of the duplicate study."""
    actions = envs.duplicate(3, copies)
    return ours(lambda n, rng: envs.Enlarged(envs.Pendulums((4, n), rng), actions, rng), PAPER)


def lakes(agents: int) -> Timing:
    """Tabular agents on FrozenLake."""
    task = simulators.finite(gym.make("FrozenLake-v1"))
    settings = {"steps": 20_000, "rate": 0.1}
    return ours(lambda n, rng: envs.Tables(task, [0] * agents, n, rng), settings, tabular=True)


def breakout(settings: Json) -> Timing:
    """One agent with the Nature network."""
    study = studies.STUDIES["atari"](steps=settings["steps"], learner={"warmup": 0})
    return ours(
        lambda n, rng: study.batch(None, (1, n), rng),
        settings | {"conv": study.config.conv, "replay": 100_000},
    )


def sb3(env: object, settings: Json, policy: str = "MlpPolicy", **options: object) -> Timing:
    """Train Stable-Baselines3's DQN at the same settings."""
    import torch
    from stable_baselines3 import DQN
    from stable_baselines3.common.evaluation import evaluate_policy

    torch.set_flush_denormal(True)
    model = DQN(
        policy,
        env,
        learning_rate=settings.get("rate", 1e-3),
        buffer_size=100_000,
        learning_starts=settings["warmup"],
        batch_size=settings["batch"],
        tau=settings.get("target_share", 1.0),
        train_freq=settings.get("learn_every", 1),
        target_update_interval=settings["target_every"],
        exploration_fraction=0.2,
        policy_kwargs={"net_arch": settings["hidden"] if policy == "MlpPolicy" else []},
        seed=0,
        **options,
    )
    seconds = timed(lambda: model.learn(settings["steps"]))
    score = evaluate_policy(model, model.get_env())[0] if policy == "MlpPolicy" else np.nan
    return settings["steps"] / seconds, score


def sb3_pendulum(copies: int) -> Timing:
    """One agent, with copies of three torques."""
    env = simulators.DiscreteActions(gym.make("Pendulum-v1"))
    return sb3(simulators.DuplicateActions(env, copies), PAPER)


def sb3_breakout(settings: Json) -> Timing:
    """With its option that halves the replay's memory."""
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    simulators.atari("Breakout").close()  # which registers the games
    env = VecFrameStack(make_atari_env("BreakoutNoFrameskip-v4"), 4)
    thrifty = {"handle_timeout_termination": False}
    return sb3(env, settings, "CnnPolicy", optimize_memory_usage=True, replay_buffer_kwargs=thrifty)


def rejax(agents: int, replay: int = 10_000) -> Timing:
    """Its network is always 64-64, and its speed depends on the replay's size."""
    import jax
    import optax
    from rejax import DQN

    optax.l2_loss = optax.huber_loss  # as in gengrad and SB3; rejax has no setting for its loss

    class Alike(DQN):
        def epsilon_schedule(self, step: jax.Array) -> jax.Array:
            """Explore as gengrad does."""
            since_warmup = jax.numpy.maximum(step - SMALL["warmup"], 0)
            return 0.05 + 0.95 * jax.numpy.exp(-since_warmup / (SMALL["steps"] / 10))

    algorithm = Alike.create(
        env="CartPole-v1", agent_kwargs={"activation": "relu"},
        total_timesteps=SMALL["steps"], eval_freq=SMALL["steps"], num_envs=1, num_epochs=1,
        buffer_size=replay, fill_buffer=SMALL["warmup"], batch_size=64, learning_rate=1e-3,
        target_update_freq=100, polyak=0.0, ddqn=False, skip_initial_evaluation=True,
    )  # fmt: skip
    evaluate = algorithm.eval_callback
    keys = jax.random.split(jax.random.PRNGKey(0), agents)
    train = (
        jax.jit(jax.vmap(algorithm.replace(eval_callback=lambda *_: 0).train)).lower(keys).compile()
    )
    found: list[Any] = []
    seconds = timed(lambda: found.extend(jax.block_until_ready(train(keys))))
    returns = jax.vmap(lambda state, key: evaluate(algorithm, state, key)[1])(found[0], keys)
    return agents * SMALL["steps"] / seconds, float(returns.mean())


def plain_lake() -> Timing:
    """The textbook loop over Gymnasium."""
    env = gym.make("FrozenLake-v1")
    q = np.zeros((16, 4))
    rng = np.random.default_rng(0)
    steps = 20_000
    state, _ = env.reset(seed=0)
    start = time.perf_counter()
    for t in range(steps):
        explore = rng.random() < 0.05 + 0.95 * 0.9995**t
        action = int(rng.integers(4) if explore else q[state].argmax())
        after, reward, terminated, truncated, _ = env.step(action)
        q[state, action] += 0.1 * (
            reward + 0.99 * (not terminated) * q[after].max() - q[state, action]
        )
        state = env.reset()[0] if terminated or truncated else after
    speed = steps / (time.perf_counter() - start)
    return speed, simulators.episodes(env, lambda s: int(q[s].argmax()), range(100)).mean()


def hue(agents: int, obs: str) -> Timing:
    """Return the agents brought to a return of 0.9 in a minute, and their mean return."""
    from gengrad.agents import DQN, train

    study = studies.STUDIES["hue"](values=[120, 0], obs=obs)
    rng = np.random.default_rng(0)
    rows = np.zeros((agents, 1), int)
    start = time.perf_counter()
    table = study.table()
    batch = study.batch(rows, study.config.copies, rng)
    agent = DQN(batch, study.config, rng.spawn(agents))
    for step in train(agent, batch, rng):
        if step % 100 == 0:
            scores = table.returns(table.ask(agent.act, rows), rows)
            if scores.min() >= 0.9:
                break
    return 60 * (scores >= 0.9).sum() / (time.perf_counter() - start), scores.mean()


def sb3_hue(agents: int) -> Timing:
    """The same for PPO on real MiniGrid, scored exactly on the table and off the clock."""
    from minigrid.envs import EmptyEnv
    from minigrid.wrappers import ImgObsWrapper, RGBImgPartialObsWrapper
    from stable_baselines3 import PPO
    from stable_baselines3.common.vec_env import DummyVecEnv

    class Room(EmptyEnv):
        def _gen_grid(self, width: int, height: int) -> None:
            super()._gen_grid(width, height)
            goal = self.grid.get(width - 2, height - 2)
            self.grid.set(width - 2, height - 2, None)
            self.place_obj(goal)
            self.action_space = gym.spaces.Discrete(3)

    def make() -> gym.Env:
        room = Room(size=6, agent_start_pos=None)
        room.reset()
        return ImgObsWrapper(RGBImgPartialObsWrapper(room))

    table = simulators.room(6, ((envs.colour(120),),), pixels=True)
    seconds = 0.0
    scores = np.zeros(agents)
    for seed in range(agents):
        model = PPO("CnnPolicy", DummyVecEnv([make] * 8), n_steps=128, gamma=0.9, seed=seed)
        while scores[seed] < 0.9 and model.num_timesteps < 60_000:
            seconds += timed(lambda model=model: model.learn(1024, reset_num_timesteps=False))
            scores[seed] = table.returns(
                model.predict(table.frames.copy(), deterministic=True)[0][None]
            ).item()
    return 60 * (scores >= 0.9).sum() / seconds, scores.mean()


FILLED = ATARI | {"steps": 100_000, "warmup": 99_900}  # to measure a full replay's memory
TRAINERS: dict[str, dict[str, Callable[[], Timing]]] = {
    "small": {
        "gengrad, 48 agents": lambda: cartpoles(48),
        "rejax, 48 agents": lambda: rejax(48),
        "gengrad, 48 agents, replay 2,000": lambda: cartpoles(48, 2000),
        "rejax, 48 agents, replay 2,000": lambda: rejax(48, 2000),
        "gengrad, 1 agent": lambda: cartpoles(1),
        "Stable-Baselines3": lambda: sb3(gym.make("CartPole-v1"), SMALL),
    },
    "hue": {
        "gengrad, tiles, 12 agents": lambda: hue(12, "tiles"),
        "gengrad, pixels, 3 agents": lambda: hue(3, "pixels"),
        "Stable-Baselines3 PPO, 3 agents": lambda: sb3_hue(3),
    },
    "paper": {
        "gengrad, 15 actions": lambda: pendulums(5),
        "Stable-Baselines3, 15 actions": lambda: sb3_pendulum(5),
        "gengrad, 150 actions": lambda: pendulums(50),
        "Stable-Baselines3, 150 actions": lambda: sb3_pendulum(50),
    },
    "tabular": {
        "gengrad, 512 agents": lambda: lakes(512),
        "gengrad, 8 agents": lambda: lakes(8),
        "plain loop": plain_lake,
    },
    "atari": {
        "gengrad": lambda: breakout(ATARI),
        "Stable-Baselines3": lambda: sb3_breakout(ATARI),
        "gengrad, filling the replay": lambda: breakout(FILLED),
        "Stable-Baselines3, filling the replay": lambda: sb3_breakout(FILLED),
    },
}


def main(words: list[str]) -> None:
    """Print the table, each row from a process of its own."""
    if words[:1] == ["--one"]:
        speed, score = TRAINERS[words[1]][words[2]]()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"| {words[1]} | {words[2]} | {speed:,.1f} | {score:.3g} | {peak:.2f} |")
        return
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    one = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    one |= {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
    print("| Work | Trainer | Speed | Score | Peak GB |\n|---|---|---|---|---|", flush=True)
    for work in words or TRAINERS:
        for name in TRAINERS[work]:
            subprocess.run([sys.executable, __file__, "--one", work, name], env=os.environ | one)


if __name__ == "__main__":
    main(sys.argv[1:])
