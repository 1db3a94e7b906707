"""A toy-text or MiniGrid environment as a table, which is then checked against the real one."""

import dataclasses
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.random import Generator

from .. import envs
from ..support import Array, InputError
from . import limits
from .jumping import Jumping
from .making import Env

Task = Any  # an unwrapped environment of one of the known families
CHECKED_STEPS = 3000
LAYOUT_SEEDS = 50


def finite(env: Env) -> envs.Table:
    """Return a task as a table, or refuse it if no table can stand for it."""
    name = env.spec.id if env.spec else type(env.unwrapped).__name__
    task: Task = env.unwrapped
    env.reset(seed=0)
    if isinstance(task, Jumping):
        return task.task.finite()
    if hasattr(task, "agent_dir"):
        return _minigrid(env, name)
    if not (hasattr(task, "initial_state_distrib") and hasattr(task, "P")):
        raise InputError(f"{name} is not a finite task: use a toy-text or a still MiniGrid one")
    table = _toy_text(task, limits.registered_limit(env) or limits.STEP_LIMIT)
    _check(table, env, lambda seen: seen, name)
    return table


def _toy_text(task: Task, limit: int) -> envs.Table:
    """Read P[state][action], a list of (chance, successor, reward, terminal)."""
    actions = sorted(task.P[0])
    cells = [[list(task.P[state][action]) for action in actions] for state in range(len(task.P))]
    most = max(len(outcomes) for row in cells for outcomes in row)
    for row in cells:
        for outcomes in row:
            outcomes += [(0, *outcomes[0][1:])] * (most - len(outcomes))
    chance, successor, reward, terminal = np.array(cells, float).transpose(3, 0, 1, 2).copy()
    start = np.array(task.initial_state_distrib, float)
    return envs.Table(chance, successor.astype(int), reward, terminal > 0, start, limit)


def _minigrid_state(task: Task) -> Hashable:
    things = [
        (place, thing.encode(), thing.contains and thing.contains.encode())
        for place, thing in enumerate(task.grid.grid)
        if thing is not None and thing.type != "wall"
    ]
    held = task.carrying and task.carrying.encode()
    return (*map(int, task.agent_pos), int(task.agent_dir), held, *things)


def _minigrid(env: Env, name: str) -> envs.Table:
    """Try every action in every state, each reached by playing the real task from its start."""
    task: Task = env.unwrapped
    layouts = set()
    for seed in range(LAYOUT_SEEDS):
        env.reset(seed=seed)
        layouts.add((_minigrid_state(task), task.grid.encode().tobytes(), task.mission))
    if len(layouts) > 1:
        raise InputError(
            f"{name} draws its layout at random, so no one table stands for it: "
            "use a fixed one, such as MiniGrid-Empty-8x8-v0 or MiniGrid-DistShift1-v0"
        )
    seen = task.gen_obs()
    task.gen_obs = lambda: seen  # drawing the view is most of a step's cost
    start = _minigrid_state(task)
    paths: dict[Hashable, list[int]] = {start: []}

    def move(state: Hashable, action: int) -> tuple[Hashable, float, bool]:
        env.reset(seed=0)
        for earlier in paths[state]:
            env.step(earlier)
        task.step_count = -1  # at step 0, the reward has no hurry
        _, reward, terminated, _, _ = env.step(action)
        after = _minigrid_state(task)
        if not terminated:
            paths.setdefault(after, [*paths[state], action])
        return after, float(reward), terminated

    try:
        table = envs.explore([start], task.action_space.n, move)
        table = dataclasses.replace(table, limit=task.max_steps, hurry=0.9)
        numbers = {state: number for number, state in enumerate(paths)}
        _check(table, env, lambda _: numbers.get(_minigrid_state(task)), name)
    finally:
        del task.gen_obs
    if not table.reward.any():
        raise InputError(f"{name} pays for something that its grid does not show")
    return table


def _check(table: envs.Table, env: Env, number: Callable[[Any], object], name: str) -> None:
    """Play the real task at random. The table must allow each step, about as often as it comes."""
    rng: Generator = np.random.default_rng(0)
    first_action = getattr(env.action_space, "start", 0)
    states = range(len(table.start))
    wrong = InputError(f"{name} does not behave as its table says, so it is not taken as finite")
    # For each state and action: how far its likeliest outcome has come more often than it should.
    excess = np.zeros(table.chance.shape[:2])
    variance = np.zeros(table.chance.shape[:2])
    ended = True
    for t in range(CHECKED_STEPS):
        if ended:
            state: Any = number(env.reset(seed=t)[0])
            age = 0
            if np.ndim(state) or state not in states or not table.start[state]:
                raise wrong
        action = int(rng.integers(table.chance.shape[1]))
        seen, reward, terminated, truncated, _ = env.step(first_action + action)
        age += 1
        at = state, action
        state = number(seen)
        paid = table.reward[at] * table.worth(np.array(age))
        fits = np.isclose(paid, float(reward)) & (table.terminal[at] == terminated)
        if not terminated:
            fits &= table.successor[at] == state
        if not table.chance[at][fits].any():
            raise wrong
        likeliest = table.chance[at].argmax()
        p = min(table.chance[at][_look_alike(table, at, likeliest)].sum(), 1)
        excess[at] += fits[likeliest] - p
        variance[at] += p * (1 - p)
        ended = terminated or truncated or age >= table.limit
    if _is_unlikely(excess, variance) or _is_unlikely(excess.sum(), variance.sum()):
        raise wrong


def _is_unlikely(excess: Array, variance: Array) -> bool:
    return bool(np.any(abs(excess) > 5 * np.sqrt(variance) + 3))


def _look_alike(table: envs.Table, at: tuple[int, int], outcome: int) -> Array:
    """Return which of a step's outcomes cannot be told from this one."""
    reward = table.reward[at]
    terminal = table.terminal[at]
    successor = table.successor[at]
    same_place = terminal | (successor == successor[outcome])
    return np.asarray((reward == reward[outcome]) & (terminal == terminal[outcome]) & same_place)
