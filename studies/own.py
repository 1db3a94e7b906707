"""Gradients of the user's own environment, and perhaps of their own agents."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..simulators import Env, making
from ..simulators.outfits import Wrapper
from ..simulators.policies import Source, by_seed
from ..support import InputError, Json
from ..sweep import Data, Job, Outputs
from .any_task import UsersTask
from .subjects import Subjects, saved_statistics, saved_weights

TRAIN_MAY_TAKE = "env", "make_env", "stimulus", "seed", "steps"
OWN_STEPS = 50_000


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
            return cls(make_env, None, {key: by_seed(x) for key, x in policies.items()}, name)
        if isinstance(policies, list | tuple):
            return cls(make_env, None, [by_seed(each) for each in policies], name)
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
            unused = dict.fromkeys(names, "the policies are already trained")
            return unused | {"trained": "one agent on many stimuli is what gengrad probe tests"}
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

    name = "a study file"
    question = "Does your agent's skill carry over as your stimulus changes?"
    about = (
        "A Python file defines make_env(stimulus) and its values, and perhaps your own train. "
        "The examples folder has two."
    )
    cost = "1 min"

    code: Code

    def title(self) -> str:
        """Return the name of the study file."""
        return "probe" if self.origin else self.code.name

    def make_env(self, value: object) -> Env:
        """Call the user's function."""
        return making.single(self.code.make_env(value))

    def brings_agents(self) -> bool:
        """Say whether the agents are the user's."""
        return self.code.train is not None or self.code.policies is not None

    def described_learner(self) -> dict[str, object]:
        """Return the learner's steps and settings."""
        if self.brings_agents():
            return {"agent": "own", "steps": self.steps or OWN_STEPS}
        return super().described_learner()

    def check(self) -> None:
        """Refuse any ready policy that could not be tested as it was trained."""
        super().check()
        for row, agents in enumerate(self.code.policies or ()):
            assert isinstance(agents, Sequence)
            for source in agents:
                self.subjects(source, row)

    def work(self, job: Job) -> Outputs:
        """Have the user's agent trained, or look it up, and test it.

        A function may already do the work of the wrappers that its training added. That cannot be
        read off it, so it is tested both behind them and bare.
        """
        if not self.brings_agents():
            return super().work(job)
        row, seed = job.cells[0]
        is_ambiguous = False
        if self.code.policies is not None:
            subjects = self.subjects(self.code.policies[row][seed], row)
        else:
            source, trained = self.call_train(job)
            subjects = self.subjects(source, self.members[row, 0], trained)
            is_ambiguous = source.wrappers is None
        agent = subjects.outsider
        (outfit,) = subjects.outfits
        assert agent is not None
        if is_ambiguous and outfit.added and not (agent.is_batched or agent.is_module):
            bare = subjects._replace(outfits=[outfit._replace(added=())])
            scores, without = self.probe_either(subjects, bare, job)
        else:
            scores = without = self.probe(subjects, job)
        outputs = scores | {f"bare_{name}": x for name, x in without.items()}
        outputs |= outfit.names_as_outputs(1)
        return outputs | saved_weights(agent.model) | saved_statistics([outfit]) | self.chance(job)

    def call_train(self, job: Job) -> tuple[Source, list[Wrapper]]:
        """Call the user's training with the arguments that it names, and note its wrappers."""
        assert self.code.train is not None
        seed = int(job.rngs()[0].integers(2**31))
        steps = self.steps or OWN_STEPS
        supplier = self.supplier(job, seed, steps)
        mixture = self.mixtures[job.rows[0]]
        stimulus = mixture[0] if len(mixture) == 1 else mixture
        offers = {"make_env": supplier, "stimulus": stimulus, "seed": seed, "steps": steps}
        with supplier.onlooker.watching():
            taken = {x: supplier() if x == "env" else offers[x] for x in self.code.train_takes()}
            source = Source.of(self.code.train(**taken))
            return source, supplier.onlooker.wrappers()

    def probe_either(self, dressed: Subjects, bare: Subjects, job: Job) -> tuple[Outputs, Outputs]:
        """Return the scores of both. Where the policy fails in one way, the other stands in."""
        found = []
        errors = []
        for subjects in dressed, bare:
            try:
                found.append(self.probe(subjects, job))
            except Exception as error:
                errors.append(error)
        if not found:
            raise errors[0]
        return found[0], found[-1]

    def does_better_bare(self, data: Data) -> bool:
        """Say whether the agents, all together, clearly do better bare on their own stimuli."""
        if "bare_own_returns" not in data:
            return False
        gain = np.subtract(data["bare_own_returns"], data["own_returns"])
        variances = np.square(data["bare_own_spread"]) + np.square(data["own_spread"])
        return bool(gain.mean() > 2 * np.sqrt(variances.mean() / self.episodes / gain.size))

    def summarise(self, data: Data) -> Json:
        """Take the scores of the agents as they do best: behind training's wrappers, or bare."""
        if self.does_better_bare(data):
            bare = {name[5:]: x for name, x in data.items() if name.startswith("bare_")}
            data = data | bare | {"without": data["behind"], "behind": []}
        return super().summarise(data)
