"""One of a run's saved agents, as a function from an observation to an action."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ..envs import Policy
from ..law.designs import as_label
from ..simulators.outfits import standardised
from ..simulators.room_task import as_shown, from_minigrid
from ..simulators.stand_ins import StandIn, rebuilt
from ..support import InputError
from ..sweep import Folder, Job
from .gradient import Gradient
from .probing import recalled
from .room import Room
from .subjects import take_statistics

if TYPE_CHECKING:
    from ..agents import DQN, Learner

Observation = Any  # whatever the task shows
EPSILON = 1e-8  # Gymnasium's, under the root of a normaliser's variance


class SavedPolicy:
    """A saved agent. Its frozen normalisers and its scaling of inputs are inside."""

    def __init__(self, folder: Folder, trained: object, seed: int | None) -> None:
        study = _study_without_code(folder)
        cell = _row(study, trained), _seed(study, seed)
        assert study.origin is not None
        (self.statistics,) = take_statistics(study.origin.weights([cell]), 1)
        subjects = study.recall(Job([cell], study.seed, post=lambda progress: None))
        self.act = subjects.begin(None)
        self.room = study.obs if isinstance(study, Room) else None
        with study.task(0) as task:
            self.task = StandIn(task.observation_space, task.action_space)
        self.dressed = subjects.outfits[0].dress(self.task)
        if isinstance(study, Room) and subjects.learner:
            self.act = _reading_the_room(study, subjects.learner)

    def __call__(self, observation: Observation) -> object:
        """Return the greedy action."""
        shape = self.task.observation_space.shape
        if self.room:
            observation = from_minigrid(observation, self.room)
        elif shape is not None and np.shape(observation) != shape:
            raise InputError(
                f"this agent takes one observation of shape {shape}, not {np.shape(observation)}"
            )
        for statistics in self.statistics:
            observation = standardised(statistics, EPSILON, np.inf, np.asarray(observation))
        self.task.observation = observation
        seen = np.asarray(self.dressed.reset()[0])
        is_image = seen.dtype == np.uint8 and seen.ndim == 3
        action = self.act(seen.astype(np.uint8 if is_image else np.float32)[None, None])[0, 0]
        self.dressed.step(action.item() if action.ndim == 0 else action)
        return self.task.action


def _study_without_code(folder: Folder) -> Gradient:
    """Return a run's study. Where its task was the user's, one with the same spaces stands in."""
    described = folder.plan.get("spaces")
    if described is None:
        return recalled(folder, {})
    seen, actions = map(rebuilt, described)
    return recalled(folder, {"episode_limit": 1}, lambda value: StandIn(seen, actions))


def _row(study: Gradient, trained: object) -> int:
    """Find a row by its stimulus, its mixture or its name."""
    wanted = as_label(list(trained) if isinstance(trained, tuple) else trained)
    names = study.rows()
    found = []
    for row, (centre, mixture) in enumerate(zip(study.centres(), study.mixtures)):
        members = tuple(map(study.label, mixture))
        if wanted in (None, names[row], centre, members, *members) or repr(trained) == centre:
            found.append(row)
    if len(found) != 1:
        raise InputError(f"trained must be one of {'; '.join(names)}, not {trained!r}")
    return found[0]


def _seed(study: Gradient, seed: int | None) -> int:
    seeds = range(study.seed, study.seed + study.seeds)
    if seed is not None and seed not in seeds:
        raise InputError(f"this run's seeds are {seeds[0]} to {seeds[-1]}, not {seed!r}")
    return 0 if seed is None else seeds.index(seed)


def _reading_the_room(study: Room, learner: "Learner") -> Policy:
    """Q-learners in the room take frames by number. Return one that takes the frame itself."""
    table = study.table()
    if study.agent == "dqn":
        network = cast("DQN", learner)
        network.inputs = network.inputs.with_frames(None)
        return network.act
    shown = as_shown(table, np.arange(table.observations))
    actions = learner.act(np.arange(table.observations)[None])[0]
    known = {frame.tobytes(): action for frame, action in zip(shown, actions)}
    return lambda seen: np.array([[known.get(seen.tobytes(), 0)]])
