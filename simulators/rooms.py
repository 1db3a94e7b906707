"""MiniGrid's empty room as a table, enumerated from the real one, with goals of any colour."""

import dataclasses
import functools
import itertools
from typing import Any, NamedTuple

import numpy as np

from ..envs import Colour, Table
from ..support import Array

TILE = 8  # pixels along a tile's side, as in MiniGrid's RGB wrappers
VIEW = 7  # tiles along the side of the agent's view
MOST_SIDE = 12
FORWARD = 2  # the action
NO_GOAL = -1
Cell = tuple[int, int]


class RoomState(NamedTuple):
    """Where the goals and the agent are, and which way it faces."""

    goals: tuple[Cell, ...]
    agent: Cell
    facing: int


def room_states(size: int, goals: int = 1) -> list[RoomState]:
    """List a room's states in the table's order."""
    floor = [(x, y) for x in range(1, size - 1) for y in range(1, size - 1)]
    return [
        RoomState(cells[:-1], cells[-1], facing)
        for cells in itertools.permutations(floor, goals + 1)
        for facing in range(4)
    ]


def tile_colours(images: Array) -> Array:
    """Return the mean colour of each tile, in images of the agent's view."""
    tiled = images.reshape(*images.shape[:-3], VIEW, TILE, VIEW, TILE, 3)
    return np.asarray(tiled.mean((-4, -2), dtype=np.float32))


def facing_the_goal(table: Table) -> Array:
    """Return frames[stimulus, view], for the same views under each: the goal is one step ahead."""
    return np.unique(table.views[:, table.terminal[:, FORWARD, 0]], axis=1)


class _Enumeration(NamedTuple):
    successor: Array  # [state, action]
    reached: Array  # [state, action]: which goal
    seen: Array  # [state]: which view
    images: Array  # [view, height, width, channel]
    goal_tiles: Array  # [view, row, column]: which goal lies there


@functools.lru_cache(maxsize=2)
def room(
    size: int,
    stimuli: tuple[tuple[Colour, ...], ...],
    pixels: bool = False,
    pays: tuple[float, ...] = (1.0,),
) -> Table:
    """Return the room, with the agent and the goals placed at random.

    Goal k pays pays[k], and has the colour stimuli[i][k] under stimulus i. The actions are left,
    right and forward. A frame is the egocentric view: 56 x 56 pixels, or each tile's mean colour.
    """
    from minigrid.utils.rendering import highlight_img  # MiniGrid loads pygame, which is slow

    successor, reached, seen, images, goal_at = _enumerate(size, len(pays))
    if pixels:
        goal_at = goal_at.repeat(TILE, axis=1).repeat(TILE, axis=2)
    else:
        images = tile_colours(images)
    # MiniGrid knows six colours and caches its tiles by name, so the goals are painted here.
    paints = np.array(stimuli, np.uint8)
    highlight_img(paints)
    numbers: dict[bytes, int] = {}  # of the distinct frames
    view = []
    for paint in paints:
        painted = np.where(goal_at[..., None] != NO_GOAL, paint[goal_at], images)
        frame_of_view = [numbers.setdefault(frame.tobytes(), len(numbers)) for frame in painted]
        view.append(np.array(frame_of_view)[seen])
    frames = np.frombuffer(b"".join(numbers), images.dtype).reshape(-1, *images.shape[1:])
    ends = reached != NO_GOAL
    reward = np.where(ends, np.array(pays)[reached], 0.0)
    table = Table.certain(successor, reward, ends, start=np.ones(len(successor)))
    return dataclasses.replace(
        table, limit=4 * size**2, hurry=0.9, view=np.array(view), frames=frames
    )


@functools.cache
def _enumerate(size: int, goals: int) -> _Enumeration:
    """Try every action in every state of the real environment, and draw each distinct view."""
    from minigrid.core.constants import OBJECT_TO_IDX
    from minigrid.core.world_object import Goal
    from minigrid.envs.empty import EmptyEnv

    env: Any = EmptyEnv(size=size)
    env.reset(seed=0)
    env.grid.set(size - 2, size - 2, None)
    look = env.gen_obs
    env.gen_obs = lambda: None  # a step need not draw what its state will
    numbers = {state: number for number, state in enumerate(room_states(size, goals))}
    successor = np.zeros((len(numbers), 3), int)
    reached = np.full((len(numbers), 3), NO_GOAL)
    views: dict[bytes, int] = {}
    seen = []
    images = []
    goal_tiles = []

    def place_agent(state: RoomState) -> None:
        env.agent_pos = state.agent
        env.agent_dir = state.facing

    for state, number in numbers.items():
        for cell, name in zip(state.goals, ("red", "green")):  # colour codes 0 and 1 number them
            env.grid.set(*cell, Goal(name))
        place_agent(state)
        codes = look()["image"]
        if codes.tobytes() not in views:
            views[codes.tobytes()] = len(views)
            images.append(env.get_frame(tile_size=TILE, agent_pov=True))
            kind, colour_code, _ = codes.T.astype(int)
            goal_tiles.append(np.where(kind == OBJECT_TO_IDX["goal"], colour_code, NO_GOAL))
        seen.append(views[codes.tobytes()])
        for action in range(3):
            place_agent(state)
            _, _, terminated, _, _ = env.step(action)
            if terminated:
                successor[number, action] = number
                reached[number, action] = state.goals.index(env.agent_pos)
            else:
                after = RoomState(state.goals, env.agent_pos, env.agent_dir)
                successor[number, action] = numbers[after]
        for cell in state.goals:
            env.grid.set(*cell, None)
    return _Enumeration(successor, reached, np.array(seen), np.array(images), np.array(goal_tiles))
