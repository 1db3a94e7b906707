"""Gradients in a task that the user names, which is tried out before any agent meets it."""

import contextlib
import dataclasses
import functools
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from gymnasium import spaces

from .. import envs, simulators
from ..simulators import Env, critics, for_network, making, parameters, trials
from ..simulators.gyms import image_axis
from ..simulators.outfits import Outfit, Wrapper
from ..simulators.policies import Agent, Source
from ..simulators.stand_ins import describe
from ..support import About, InputError, Json
from ..support.learners import Config
from ..support.seeding import seed_globals
from ..sweep import Data
from ..sweep.inputs import is_gengrads
from .design import Values
from .simulated import GymGradient
from .study import Seeds
from .subjects import Subjects
from .training import pixel_dqn, vector_dqn

WRAPPER_NOTES = {
    "behind": "{count} agents were tested behind what training added, frozen: {names}.",
    "without": "{count} agents were tested without {names}, whose work they seem to do "
    "themselves. To be tested behind it, return (policy, the wrapped environment).",
    "left_out": "{count} agents were tested without {names}, which changed their task in "
    "training. A wrapper that belongs in the tests goes in make_env.",
}


@dataclass(frozen=True, kw_only=True)
class UsersTask(GymGradient):
    """A gradient study whose environment comes from the user."""

    checks = 20

    values: Values = (None,)
    seeds: Seeds = 3
    agent: Annotated[Literal["dqn", "ppo"], About("who learns")] = "dqn"
    force: Annotated[bool, About("run even if random play finds fault with the task")] = False

    def brings_agents(self) -> bool:
        """Say whether the agents are the user's."""
        return False

    def trains_q(self) -> bool:
        """Say whether the agents are gengrad's own Q-learners."""
        return not self.brings_agents() and super().trains_q()

    def rounding_notes(self) -> list[str]:
        """The user's own agents are no PPO, whatever a preset says."""
        return [] if self.brings_agents() else super().rounding_notes()

    def q_defaults(self) -> Config:
        """Return the DQN that suits the task's observations."""
        if self.values != (None,):  # help on the settings is given before there is a task
            with for_network(self.task(0)) as env:
                if image_axis(env.observation_space) is not None:
                    return pixel_dqn(self.steps or 6000)
        # Held random actions find distant rewards (MountainCar), but alone they spoil balancing.
        return dataclasses.replace(vector_dqn(self.steps or 25_000), hold=(1, 1, 1, 10))

    @functools.cached_property
    def habits(self) -> trials.Habits:
        """What random play shows of the task."""
        places = range(len(self.used))
        return trials.observe([functools.partial(self.task, place) for place in places])

    def check(self) -> None:
        """Refuse a task that gengrad cannot play, cannot repeat, or that the stimulus leaves be."""
        super().check()
        seed_globals(0)
        with self.make_env(self.used[0]) as env:
            making.check_api(env)
            trials.trace(env, steps=1)
        if not self.brings_agents():  # which may cope with any spaces
            self.check_spaces()
        stimulus = self.stimulus_name()
        if not self.habits.repeats and not self.force:
            raise InputError(
                "the task does not repeat from its seed, even with the global generators seeded: "
                "draw from self.np_random, or add --force"
            )
        if not self.habits.varies and not self.force:
            raise InputError(
                f"{stimulus} changes nothing: the same random play sees the same observations, "
                "rewards and endings at every value (if only skilled play meets it, add --force)"
            )
        if self.habits.repeats and not self.habits.apart and len(self.mixtures[0]) > 1:
            raise InputError(
                f"making the task under one {stimulus} changes it under the others, so they "
                "cannot be mixed: keep the stimulus in the environment itself"
            )

    def check_spaces(self) -> None:
        """Refuse a task in which one network could not be used under every stimulus."""
        sizes = set()
        for place in range(len(self.used)):
            with for_network(self.task(place)) as env:
                actions = env.action_space
                sizes.add((env.observation_space.shape, actions.shape, getattr(actions, "n", 0)))
        if self.trains_q() and not isinstance(actions, spaces.Discrete):
            raise InputError(f"Q-learning needs discrete actions, not {actions}: use --agent ppo")
        if isinstance(actions, spaces.Dict | spaces.Tuple):
            raise InputError(f"PPO cannot take the actions {actions}: bring your own train")
        if len(sizes) > 1:
            raise InputError(
                f"{self.stimulus_name()} changes the size of the observations or actions, "
                "so one agent cannot be tested on all"
            )

    def particulars(self) -> Json:
        """Return the task's spaces, by which a saved agent acts without the user's code."""
        if self.brings_agents() or self.origin:
            return {}
        with contextlib.closing(self.task(0)) as env:
            return {"spaces": [describe(env.observation_space), describe(env.action_space)]}

    def most_together(self) -> int:
        """Keep two stimuli out of one process, if making the one would change the other."""
        return super().most_together() if self.habits.apart else 1

    def can_pause(self) -> bool:
        """A simulator is restored by replaying its episode, which must depend on its seed alone."""
        return self.habits.forgets

    def subjects(self, given: Source, place: int, trained: Sequence[Wrapper] = ()) -> Subjects:
        """Load a user's agent. `trained` holds the wrappers that its training was seen to use."""
        if given.wrappers is None and trained:
            given = given._replace(wrappers=trained)
        model, wrappers = given.loaded()
        assert not isinstance(wrappers, Path)
        with self.task(place) as task:
            if wrappers:
                outfit = Outfit.of(wrappers, task)
            else:
                native = Outfit.of(trained, task)
                outfit = native._replace(added=(), left_out=())
            outfit.check_fitted()
            agent = Agent(model, self.sample)
            agent.check_fits(outfit.dress(task))
        if self.readout == "value":
            critics.check_has_critic(agent)
        return Subjects.of(agent, outfit)

    def facts(self, data: Data) -> Json:
        """Add the class of the task, by which runs of the user's code can be told apart."""
        return super().facts(data) | {"simulator": self.habits.simulator}

    def remarks(self, data: Data) -> list[str]:
        """Add which of training's wrappers the tests had, and if the task does not repeat."""
        notes = super().remarks(data)
        for key, note in WRAPPER_NOTES.items():
            by_agent = np.ravel(data.get(key, [])).tolist()
            for names in sorted(set(by_agent) - {""}):
                count = f"{by_agent.count(names)} of {len(by_agent)}"
                notes.append(note.format(count=count, names=names))
        if not self.habits.repeats:
            notes.append("The task does not repeat from its seed, so nor will this run.")
        return notes


@dataclass(frozen=True, kw_only=True)
class Gym(UsersTask):
    """A registered environment, with one or two arguments or attributes as the stimulus."""

    name = "gym"
    question = "Does skill in any Gymnasium task carry over as one parameter changes?"
    about = (
        "Name a Gymnasium task, one of its parameters, and some values. Agents train on each "
        "value, or on those that you choose, and are tested on all."
    )
    source = "Shepard 1987, by the protocol of Dsouza 2022"
    cost = "1 min"

    env: Annotated[str, About("a Gymnasium id, or module:id")] = ""
    vary: Annotated[
        object, About("the argument or attribute to vary, such as length or model.body_mass[1]")
    ] = ""

    def parameters(self) -> list[str]:
        """Return the parameter's name, or the two of a grid."""
        names = list(self.vary) if isinstance(self.vary, list | tuple) else [self.vary]
        if not all(isinstance(name, str) for name in names) or len(set(names)) not in (1, 2):
            raise InputError(f"vary must name one parameter or two, not {self.vary!r}")
        if len(set(names)) < len(names):
            raise InputError(f"vary names {names[0]} twice")
        return list(map(str, names))

    def task_name(self) -> str | None:
        """Return the task's id."""
        return self.env.rpartition(":")[2] or None

    def make_env(self, value: object) -> Env:
        """Return the environment with the parameters set."""
        values = value if self.is_grid() and isinstance(value, tuple) else [value]
        return parameters.with_parameters(self.env, dict(zip(self.parameters(), values)))

    @functools.cached_property
    def metadata(self) -> Json:
        """What the task says of itself, which for the room includes its floor."""
        with contextlib.closing(self.make_env(self.used[0])) as env:
            return dict(env.unwrapped.metadata)

    def floor_of_returns(self) -> float | None:
        """Return the task's own floor, if it has one."""
        return self.metadata.get("floor")

    def circle(self) -> float | None:
        """Return the period that was given, or else the task's own for this parameter."""
        return self.period or self.metadata.get("periods", {}).get(self.stimulus_name())

    def check_complete(self) -> None:
        """Refuse a study that lacks its task or its stimulus."""
        if not (self.env and self.vary and self.values != (None,)):
            raise InputError("gym needs --env ID, --vary NAME and --values V...")

    def check(self) -> None:
        """Refuse values that the environment cannot take."""
        self.check_complete()
        try:
            super().check()
        except (TypeError, ValueError, ArithmeticError, LookupError, AssertionError) as error:
            if isinstance(error, InputError) or _arose_in_gengrad(error) or not self.env:
                raise
            cause = " ".join(str(error).split())
            message = f"{self.env} fails with these values of {self.stimulus_name()}: {cause}"
            raise InputError(message) from error
        if self.is_grid() and not self.force:
            self.check_that_both_matter()

    def check_that_both_matter(self) -> None:
        """Refuse a grid along one of whose parameters nothing changes."""
        for axis, name in enumerate(self.parameters()):
            other = 1 - axis
            points = [point for point in self.tested if isinstance(point, tuple)]
            line = [point for point in points if point[other] == points[-1][other]]
            makers = [functools.partial(self.task, place) for place in self.places(line)]
            if len(line) < 2:
                raise InputError(f"a grid needs 2 values or more of {name}")
            if not trials.observe(makers).varies:
                raise InputError(f"{name} changes nothing in random play: drop it, or add --force")

    def finite(self, place: int) -> list[envs.Table]:
        """Return the task's table, if it has one."""
        with contextlib.closing(self.task(place)) as env:
            return [simulators.finite(env)]


def _arose_in_gengrad(error: Exception) -> bool:
    files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    return is_gengrads([file for file in files if "numpy" not in file][-1])
