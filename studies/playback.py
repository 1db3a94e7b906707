"""One episode of a saved agent in the room, for a viewer to draw."""

import functools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..simulators import ROOM
from ..simulators.rooms import RoomState, room_states
from ..support import InputError, Json
from ..sweep import Folder, Job
from ..sweep.workers import Tools
from .probing import recalled
from .room import Room
from .subjects import Subjects

REPEATS = 6  # the steps that are shown of an agent's going round in circles


class Scene(NamedTuple):
    """Which agent plays, under which tested stimulus, and from which start."""

    row: int = 0
    column: int = 0
    seed: int = 0  # counted from the run's first
    start: int = 0


class Episode(NamedTuple):
    """Where an agent went."""

    size: int
    states: list[RoomState]
    reward: float  # which is 0 if it never reached the goal


def can_play(result: Json) -> bool:
    """Say whether a result is of gengrad's own agents in the room."""
    return result.get("task") == ROOM and "obs" in result["settings"] and "folder" in result


@functools.lru_cache(maxsize=1)
def _study(path: Path) -> Room:
    folder = Folder(path)
    settings = folder.plan["settings"]
    study = recalled(Folder(settings.get("source", path)), {"values": settings["values"]})
    if not isinstance(study, Room):
        raise InputError("only the agents of the room can be watched")
    return study


@functools.lru_cache(maxsize=8)
def _agent(path: Path, row: int, seed: int) -> Subjects:
    study = _study(path)
    return study.recall(Job([(row, seed)], study.seed, post=lambda progress: None))


def play(path: Path, scene: Scene, tools: Tools) -> Episode:
    """Play one episode, in a worker, since a viewer never imports torch."""
    study = _study(path)
    table = study.table()
    place = study.columns[scene.column]
    policy = study.actions(_agent(path, scene.row, scene.seed), np.array([[place]]))[0]
    states = room_states(study.size)
    far = [
        i
        for i, state in enumerate(states)
        if math.dist(state.agent, *state.goals) > study.size / 2 - 1
    ]
    visited = [int(np.random.default_rng(scene.start).choice(far))]
    for step in range(1, table.limit + 1):
        cell = visited[-1], policy[table.views[place, visited[-1]]], 0
        if table.terminal[cell]:
            seen = [states[number] for number in visited]
            seen.append(seen[-1]._replace(agent=seen[-1].goals[0]))
            return Episode(study.size, seen, float(table.worth(np.array(step))))
        visited.append(int(table.successor[cell]))
    shown = visited[: len(set(visited)) + REPEATS]
    return Episode(study.size, [states[number] for number in shown], 0.0)
