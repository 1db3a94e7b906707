"""Gradients of the user's own environment, and perhaps of their own agents."""

import contextlib
import dataclasses
import functools
import inspect
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np

from .. import envs, simulators
from ..simulators import Env, for_network, making, trials
from ..simulators.gyms import image_axis
from ..simulators.outfits import Outfit, Wrapper
from ..simulators.policies import Agent, Source, is_pair
from ..support import About, Array, InputError, Json
from ..support.learners import Config
from ..support.seeding import seed_globals
from ..sweep import Data, Job, Outputs
from ..sweep.inputs import is_gengrads
from .gradient import Subjects, Values, pixel_dqn, saved_statistics, saved_weights, vector_dqn
from .simulated import GymGradient
from .study import Seeds

TRAIN_MAY_TAKE = "env", "make_env", "stimulus", "seed", "steps"
OWN_STEPS = 50_000


@dataclass(frozen=True, kw_only=True)
class UsersTask(GymGradient):
    """A gradient study whose environment comes from the user, and is tried out before training."""

    checks = 20

    values: Values = (None,)
    seeds: Seeds = 3
    force: Annotated[bool, About("run even if random play finds fault with the task")] = False

    def q_defaults(self) -> Config:
        """Return the DQN that suits the task's observations."""
        with for_network(self.task(0)) as env:
            if image_axis(env.observation_space) is not None:
                return pixel_dqn(self.steps or 6000)
        # Held random actions find distant rewards (MountainCar), but alone they spoil balancing.
        return dataclasses.replace(vector_dqn(self.steps or 25_000), hold=(1, 1, 1, 10))

    @functools.cached_property
    def habits(self) -> trials.Habits:
        """What random play shows of the task."""
        rows = range(len(self.values))
        return trials.observe([functools.partial(self.task, row) for row in rows])

    def check(self) -> None:
        """Refuse a task that gengrad cannot play, cannot repeat, or that the stimulus leaves be."""
        super().check()
        seed_globals(0)
        with self.make_env(self.values[0]) as env:
            making.check_api(env)
            trials.trace(env, steps=1)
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

    def check_spaces(self) -> None:
        """Refuse stimuli under which one network could not be used."""
        sizes = set()
        for row in range(len(self.values)):
            with for_network(self.task(row)) as env:
                sizes.add((env.observation_space.shape, repr(env.action_space)))
        if len(sizes) > 1:
            raise InputError(
                f"{self.stimulus_name()} changes the size of the observations or actions, "
                "so one agent cannot be tested on all"
            )

    def most_together(self) -> int:
        """Keep two stimuli out of one process, if making the one would change the other."""
        return super().most_together() if self.habits.apart else 1

    def can_pause(self) -> bool:
        """A simulator is restored by replaying its episode, which must depend on its seed alone."""
        return self.habits.forgets

    def summarise(self, data: Data) -> Json:
        """Add a warning for a task that does not repeat."""
        result = super().summarise(data)
        if not self.habits.repeats:
            result["notes"].append("The task does not repeat from its seed, so nor will this run.")
        return result


@dataclass(frozen=True, kw_only=True)
class Gym(UsersTask):
    """A registered environment, with one argument or attribute as the stimulus."""

    name = "gym"
    question = "Does skill in any Gymnasium task carry over as one parameter changes?"
    cost = "1 min"

    env: Annotated[str, About("a Gymnasium id, or module:id")] = ""
    vary: Annotated[str, About("the constructor argument or attribute to vary")] = ""

    def stimulus_name(self) -> str:
        """Return the parameter's name."""
        return self.vary

    def make_env(self, value: object) -> Env:
        """Return the environment with the parameter set."""
        return simulators.varied(self.env, self.vary, value)

    def check(self) -> None:
        """Refuse values that the environment cannot take."""
        if not (self.env and self.vary and self.values != (None,)):
            raise InputError("gym needs --env ID, --vary NAME and --values V...")
        try:
            super().check()
        except (TypeError, ValueError, ArithmeticError, LookupError, AssertionError) as error:
            if isinstance(error, InputError) or _arose_in_gengrad(error):
                raise
            cause = " ".join(str(error).split())
            message = f"{self.env} fails with these values of {self.vary}: {cause}"
            raise InputError(message) from error

    def finite(self, row: int) -> list[envs.Table]:
        """Return the task's table, if it has one."""
        with contextlib.closing(self.task(row)) as env:
            return [simulators.finite(env)]


def _arose_in_gengrad(error: Exception) -> bool:
    files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    return is_gengrads([file for file in files if "numpy" not in file][-1])


class Code(NamedTuple):
    """What the user wrote or trained. Each stimulus's policies are listed by seed."""

    make_env: Callable[[object], object]
    train: Callable[..., object] | None = None
    policies: Sequence[Sequence[Source]] | Mapping[object, Sequence[Source]] | None = None
    name: str = "own"

    @classmethod
    def of(cls, make_env: object, train: object, policies: object, name: str = "own") -> "Code":
        """Check the user's functions, and bring the policies into one form."""
        if not callable(make_env):
            raise InputError("make_env must be a function from a stimulus to an environment")
        if train is not None and policies is not None:
            raise InputError("give either train or policies, not both")
        if train is not None:
            if not callable(train):
                raise InputError("train must be a function that returns a policy")
            _check_train(train)
            return cls(make_env, train, None, name)
        if isinstance(policies, Mapping):
            return cls(make_env, None, {key: _by_seed(x) for key, x in policies.items()}, name)
        if isinstance(policies, list | tuple):
            return cls(make_env, None, [_by_seed(each) for each in policies], name)
        if policies is not None:
            raise InputError(
                "policies must hold one policy, or one list by seed, for each stimulus"
            )
        return cls(make_env, name=name)

    def train_takes(self) -> list[str]:
        """Return which of gengrad's offers the training function names."""
        parameters = inspect.signature(self.train).parameters if self.train else {}
        return [name for name in TRAIN_MAY_TAKE if name in parameters]

    def unused_settings(self) -> dict[str, str]:
        """Return the settings that this code leaves no part to, each with the reason."""
        if self.policies is not None:
            names = "agent", "learner", "device", "steps"
            return dict.fromkeys(names, "the policies are already trained")
        if self.train is None:
            return {}
        unused = dict.fromkeys(["agent", "learner", "device"], "train is your own")
        if "steps" not in self.train_takes():
            unused["steps"] = "train does not take steps"
        return unused

    def policies_for(self, values: Sequence[object], listed: Sequence[object]) -> "Code":
        """Return the code with a row of policies for each value. A list follows `listed`."""
        if self.policies is None:
            return self
        if isinstance(self.policies, Mapping):
            keys = list(self.policies)
            rows = list(self.policies.values())
        else:
            keys = list(listed)
            rows = list(self.policies)
        if len(keys) != len(rows) or len({len(row) for row in rows}) != 1 or not rows[0]:
            raise InputError(
                "policies must hold one policy, or one list by seed, for each stimulus"
            )
        found = []
        for value in values:
            same = [key is value or np.array_equal(key, value) for key in keys]  # type: ignore[arg-type]
            if not any(same):
                raise InputError(f"policies holds none for the stimulus {value!r}")
            found.append(rows[same.index(True)])
        return self._replace(policies=found)


def _by_seed(given: object) -> list[Source]:
    if isinstance(given, list | tuple) and not is_pair(given):
        return [Source.of(each) for each in given]
    return [Source.of(given)]


def _check_train(train: Callable[..., object]) -> None:
    for parameter in inspect.signature(train).parameters.values():
        is_variadic = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
        is_needed = parameter.default is parameter.empty and not is_variadic
        if is_needed and parameter.name not in TRAIN_MAY_TAKE:
            raise InputError(
                f"train may take env, make_env, stimulus, seed and steps, but not {parameter.name}"
            )


@dataclass(frozen=True, kw_only=True)
class Own(UsersTask):
    """The user's function from stimulus to environment, and perhaps their own agents."""

    name = "a study of your own"
    question = "Does your agent's skill carry over as your stimulus changes?"

    code: Code

    def title(self) -> str:
        """Return the name of the study file."""
        return self.code.name

    def stimulus_name(self) -> str:
        """Return a name for the stimulus."""
        return "stimulus"

    def make_env(self, value: object) -> Env:
        """Call the user's function."""
        return making.single(self.code.make_env(value))

    def brings_agents(self) -> bool:
        """Say whether the agents are the user's."""
        return self.code.train is not None or self.code.policies is not None

    def trains_q(self) -> bool:
        """Say whether the agents are gengrad's own Q-learners."""
        return not self.brings_agents() and super().trains_q()

    def rounding_notes(self) -> list[str]:
        """The user's own agents are no PPO, whatever a preset says."""
        return [] if self.brings_agents() else super().rounding_notes()

    def described_learner(self) -> dict[str, object]:
        """Return the learner's steps and settings."""
        if self.brings_agents():
            return {"agent": "own", "steps": self.steps or OWN_STEPS}
        return super().described_learner()

    def check_spaces(self) -> None:
        """The user's own agents may cope with any spaces."""
        if not self.brings_agents():
            super().check_spaces()

    def check(self) -> None:
        """Refuse any ready policy that could not be tested as it was trained."""
        super().check()
        for row, by_seed in enumerate(self.code.policies or ()):
            assert isinstance(by_seed, Sequence)
            for source in by_seed:
                self.subjects(source, row)

    def subjects(self, given: Source, row: int, trained: Sequence[Wrapper] = ()) -> Subjects:
        """Load an agent. `trained` holds the wrappers that its training was seen to use."""
        if given.wrappers is None and trained:
            given = given._replace(wrappers=trained)
        model, wrappers = given.loaded()
        assert not isinstance(wrappers, Path)
        with self.task(row) as task:
            if wrappers:
                outfit = Outfit.of(wrappers, task)
            else:
                native = Outfit.of(trained, task)
                outfit = native._replace(added=(), left_out=())
            outfit.check_fitted()
            agent = Agent(model, self.sample)
            agent.check_fits(outfit.dress(task))
        return Subjects.of(agent, outfit)

    def work(self, job: Job) -> Outputs:
        """Have the user's agent trained, or look it up, and test it.

        A function may already do the work of the wrappers that its training added. That cannot be
        read off it, so it is tested both behind them and bare.
        """
        if not self.brings_agents():
            return super().work(job)
        row = job.rows[0]
        is_ambiguous = False
        if self.code.policies is not None:
            subjects = self.subjects(self.code.policies[row][job.seeds[0] - self.seed], row)
        else:
            source, trained = self.call_train(job)
            subjects = self.subjects(source, row, trained)
            is_ambiguous = source.wrappers is None
        agent = subjects.outsider
        (outfit,) = subjects.outfits
        assert agent is not None
        every = np.arange(len(self.values))[None]
        if is_ambiguous and outfit.added and not (agent.is_batched or agent.is_module):
            bare = subjects._replace(outfits=[outfit._replace(added=())])
            scores, without = self.score_either(subjects, bare, every, job)
        else:
            scores = without = self.score(subjects, every, job.rng(3))
        job.picture = scores["returns"]
        outputs = scores | {f"bare_{name}": x for name, x in without.items()}
        outputs["behind"] = np.array([", ".join(outfit.names())])
        outputs["left_out"] = np.array([", ".join(outfit.left_out)])
        return outputs | saved_weights(agent.model) | saved_statistics([outfit]) | self.chance(job)

    def call_train(self, job: Job) -> tuple[Source, list[Wrapper]]:
        """Call the user's training with the arguments that it names, and note its wrappers."""
        assert self.code.train is not None
        seed = int(job.rngs()[0].integers(2**31))
        steps = self.steps or OWN_STEPS
        supplier = self.supplier(job, seed, steps)
        stimulus = self.values[job.rows[0]]
        offers = {"make_env": supplier, "stimulus": stimulus, "seed": seed, "steps": steps}
        with supplier.onlooker.watching():
            taken = {x: supplier() if x == "env" else offers[x] for x in self.code.train_takes()}
            source = Source.of(self.code.train(**taken))
            return source, supplier.onlooker.wrappers()

    def score_either(
        self, dressed: Subjects, bare: Subjects, rows: Array, job: Job
    ) -> tuple[Outputs, Outputs]:
        """Return the scores of both. Where the policy fails in one way, the other stands in."""
        found = []
        errors = []
        for subjects in dressed, bare:
            try:
                found.append(self.score(subjects, rows, job.rng(3)))
            except Exception as error:
                errors.append(error)
        if not found:
            raise errors[0]
        return found[0], found[-1]

    def does_better_bare(self, data: Data) -> bool:
        """Say whether the agents, all together, clearly do better bare on their own stimuli."""
        if "bare_returns" not in data:
            return False

        def own(name: str) -> Array:
            return np.diagonal(data[name], 0, 0, 2)

        gain = own("bare_returns") - own("returns")
        variance = (own("bare_spread") ** 2 + own("spread") ** 2).mean() / self.episodes
        return bool(gain.mean() > 2 * np.sqrt(variance / gain.size))

    def summarise(self, data: Data) -> Json:
        """Add which of training's wrappers the tests had, and which they lacked."""
        behind = "{count} agents were tested behind what training added, frozen: {names}."
        if self.does_better_bare(data):
            data = data | {name: data[f"bare_{name}"] for name in ("returns", "spread", "cut")}
            behind = (
                "{count} agents were tested without {names}, whose work they seem to do "
                "themselves. To be tested behind it, return (policy, the wrapped environment)."
            )
        result = super().summarise(data)
        notes = {
            "behind": behind,
            "left_out": "{count} agents were tested without {names}, which changed their task in "
            "training. A wrapper that belongs in the tests goes in make_env.",
        }
        for key, note in notes.items():
            by_agent = np.concatenate(data.get(key, [[]])).tolist()
            for names in sorted(set(by_agent) - {""}):
                count = f"{by_agent.count(names)} of {len(by_agent)}"
                result["notes"].append(note.format(count=count, names=names))
        return result
