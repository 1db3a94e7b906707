"""A probe of the user's own agents: one, or one for each seed."""

import functools
import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from ..simulators import Env, making, parameters
from ..simulators.policies import Source
from ..simulators.room_task import RoomEnv, as_shown
from ..simulators.rooms import facing_the_goal
from ..support import Array, InputError, Json
from ..sweep import Cell, Data, Job, Outputs, split
from .any_task import Gym
from .design import in_words
from .gradient import own_outputs
from .room import stepping_value
from .simulated import ABOVE_CHANCE, CHANCE_EPISODES
from .subjects import Subjects

VALUES_IN_A_JOB = 5


@dataclass(frozen=True, kw_only=True)
class Visitors(Gym):
    """There is one row of agents, so the jobs share out the stimuli: a cell is one agent's test."""

    name = "probe"
    question = "How robust is the agent that I have?"
    about = (
        "Test a saved model, a file that defines a policy, or the agents of a finished run, as one "
        "parameter of the task changes. Nothing is trained."
    )
    source = ""
    cost = "5 s"

    agents: Sequence[Source]
    maker: Callable[[object], object] | None = None  # the user's make_env, in place of `env`

    def brings_agents(self) -> bool:
        """The agents are the user's."""
        return True

    def parameters(self) -> list[str]:
        """Name what is varied."""
        return [self.stimulus] if self.maker else super().parameters()

    def make_env(self, value: object) -> Env:
        """Call the user's function, or vary their registered task."""
        return making.single(self.maker(value)) if self.maker else super().make_env(value)

    @functools.cached_property
    def home(self) -> list[object]:
        """What the agents trained on: as given, or else the task's stock value, if it has one."""
        if self.trained is not None:
            return self.listed("trained", self.trained)
        if self.maker:
            first = next(iter(inspect.signature(self.maker).parameters.values()), None)
            stock = first.default if first else None
        else:
            self.check_complete()
            values = tuple(parameters.stock(self.env, name) for name in self.parameters())
            stock = values if self.is_grid() else values[0]
        is_like_the_values = all(
            isinstance(x, int | float) == isinstance(stock, int | float) for x in self.tested
        )
        is_known = is_like_the_values and stock is not None and stock is not inspect.Parameter.empty
        return [stock] if is_known else []

    @functools.cached_property
    def mixtures(self) -> list[list[object]]:
        """The one row. Where its training is unknown, the middle value stands in."""
        return [self.home or [self.tested[len(self.tested) // 2]]]

    def centres(self) -> list[Hashable]:
        """Label the one row."""
        return super().centres() if self.home else [None]

    def rows(self) -> list[str]:
        """Name the stimuli."""
        return [in_words(self.label(value)) for value in self.used]

    def jobs(self) -> list[list[Cell]]:
        """Give each job one agent and a few stimuli."""
        shares = split(range(len(self.used)), 1, VALUES_IN_A_JOB)
        return [[(row, seed) for row, _ in share] for seed in range(self.seeds) for share in shares]

    def check_complete(self) -> None:
        """Refuse a probe that lacks its task or its stimulus."""
        if self.maker and (self.env or self.vary):
            raise InputError("give either make_env, or --env and --vary, not both")
        if self.values == (None,) or not (self.maker or (self.env and self.vary)):
            raise InputError(
                "a probe of your own agent needs --values V..., and either --env ID with "
                "--vary NAME, or a make_env"
            )

    def check(self) -> None:
        """Refuse any agent that could not be tested as it was trained."""
        super().check()
        for source in self.agents:
            self.subjects(source, 0)

    def described(self) -> dict[str, object]:
        """Return the settings that a probe has."""
        settings = super().described()
        return {name: x for name, x in settings.items() if name not in ("preset", "device")}

    def described_learner(self) -> dict[str, object]:
        """The user's agents are already trained."""
        return {"agent": "own"}

    def work(self, job: Job) -> Outputs:
        """Test one agent on a job's stimuli. Every job gives it the same episodes."""
        seed = job.seeds[0]
        subjects = self.subjects(self.agents[seed - self.seed], 0)
        cells = []
        for place in job.rows:
            rng = np.random.default_rng([seed, 3])
            if self.readout == "value":
                found = self.value(subjects, np.array([[place]]), self.members[:, 0], rng)
            else:
                found = self.score(subjects, np.array([[place]]), rng)
            chance = np.full(min(self.episodes, CHANCE_EPISODES), np.nan)
            if place == 0:
                chance = self.random_returns(self.members[0], rng)
            cells.append({name: x[0, 0] for name, x in found.items()} | {"chance": chance})
            job.tick(len(cells) / len(job.rows))
        outputs = {name: np.array([cell[name] for cell in cells]) for name in cells[0]}
        return outputs | subjects.outfits[0].names_as_outputs(len(cells))

    def value(self, subjects: Subjects, places: Array, homes: Array, rng: Generator) -> Outputs:
        """In the room, return the value of stepping onto the goal, as its own study does."""
        with self.task(places.item()) as env:
            room = env.unwrapped
        if not isinstance(room, RoomEnv) or subjects.outfits[0].names():
            return super().value(subjects, places, homes, rng)
        facing = as_shown(room.table, facing_the_goal(room.table))
        return {"value": stepping_value(subjects, facing)[None]}

    def summarise(self, data: Data) -> Json:
        """Turn the cells into one row of agents, as a run has them."""
        row: Data = {"chance": [data["chance"][0]]}
        row |= {name: [data[name][0]] for name in ("behind", "left_out")}
        for name in data.keys() - {"curve", "steps", *row}:
            by_seed = np.swapaxes(data[name], 0, 1)
            row[name] = [by_seed[:, self.columns]]
            row[f"own_{name}"] = [by_seed[:, self.members[0]].mean(1)]
        return super().summarise(row)

    def beat_chance(self, own: Outputs, data: Data) -> Array:
        """Return which agents [seed, 1] clearly beat a random policy, if that can be told."""
        if not self.home or "returns" not in own:
            return np.ones((self.seeds, 1), bool)
        return super().learned(own, data)[0]

    def learned(self, own: Outputs, data: Data) -> tuple[Array, str]:
        """A seed that failed is left out. If all did, they are still what the user asked about."""
        learned = self.beat_chance(own, data)
        return learned | ~learned.any(), ABOVE_CHANCE

    def facts(self, data: Data) -> Json:
        """Add a warning, if the agents are lost on the very value that change counts from."""
        facts = super().facts(data)
        if self.beat_chance(own_outputs(data), data).any():
            return facts
        home = in_words(self.centres()[0])
        warning = (
            f"On {home}, the score is not clearly above a random policy's {facts['chance']:.3g}."
        )
        means = data["returns"][0].mean(0)
        if means.max() - facts["chance"] > 3 * abs(data["own_returns"][0].mean() - facts["chance"]):
            best = in_words(self.stimuli()[means.argmax()])
            warning += f" It is best at {best}: if the agent trained there, add --trained {best}."
        return facts | {"warning": warning, "is_lost": True}

    def remarks(self, data: Data) -> list[str]:
        """Say what the agents are taken to have trained on."""
        notes = super().remarks(data)
        if self.home and self.trained is None:
            notes.append(
                f"Change counts from the task's stock value, {in_words(self.centres()[0])}. "
                "If the agent trained on another, give it with --trained."
            )
        return notes

    def neutrality(self) -> None:
        """A probe asks nothing of the task itself."""
