"""What a probe is asked for: whose agents, and under which stimuli."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, cast

from ..simulators.policies import Source, by_seed
from ..support import Given, InputError, Json, fields_of
from ..support.fields import literal, refuse_unknown
from ..support.learners import Config
from ..sweep import Folder
from .catalogue import STUDIES
from .design import label_of
from .files import read_probe_file, read_study_file
from .gradient import Gradient
from .origins import Origin
from .own import Code, Own
from .study import configure
from .visitors import Visitors

OF_ANY = "values", "readout", "episodes", "episode_limit", "sample", "floor", "period", "force"
OF_AGENTS = "env", "vary", "trained", "seed"
SETTINGS = {name: fields_of(Visitors)[name] for name in OF_ANY + OF_AGENTS}
Maker = Callable[[object], object]


class Probe(NamedTuple):
    """A run's folder, a file that defines agents, or agents; and perhaps the user's task."""

    folder: Path | None = None
    file: Path | None = None
    agents: Sequence[Source] = ()
    make_env: Maker | None = None

    @classmethod
    def of(cls, source: object, make_env: object = None) -> "Probe":
        """Sort out what the user gave."""
        if make_env is not None and not callable(make_env):
            raise InputError("make_env must be a function from a stimulus to an environment")
        if isinstance(source, list | tuple) and len(source) == 1:
            source = source[0]
        if isinstance(source, dict):
            if "folder" not in source:
                raise InputError("only a run's result has agents to probe")
            source = source["folder"]
        path = Path(source) if isinstance(source, str | Path) else None
        if path is not None and path.is_dir() and not path.with_name(f"{path.name}.zip").is_file():
            return cls(folder=Folder(path).path, make_env=make_env)
        if path is not None and path.suffix == ".py":
            return cls(file=path, make_env=make_env)
        return cls(agents=_checked(by_seed(source)), make_env=make_env)

    def paths(self) -> list[str] | None:
        """Return the words that name this on a command line, if any can."""
        parts: list[object] = [self.folder or self.file] if not self.agents else []
        parts += [part for agent in self.agents for part in agent if part is not None]
        if self.make_env or not all(isinstance(part, str | Path) for part in parts):
            return None
        return [str(Path(str(part)).resolve()) for part in parts]

    def study(self, given: Given) -> Gradient:
        """Return the study that tests the agents."""
        refuse_unknown(given, list(SETTINGS), "a probe")
        if self.folder:
            for name in given.keys() & OF_AGENTS:
                raise InputError(f"{name} would do nothing here: the run has settled it")
            return recalled(Folder(self.folder), given, self.make_env)
        agents = self.agents
        maker = self.make_env
        if self.file:
            agents, in_file, settings = read_probe_file(self.file, list(SETTINGS))
            maker = maker or (None if "env" in given else in_file)
            given = {**settings, **given}
        return configure(Visitors, {**given, "seeds": len(agents)}, agents=agents, maker=maker)


def _checked(agents: Sequence[Source]) -> Sequence[Source]:
    if not agents:
        raise InputError("there is no agent to probe")
    for model, _ in agents:
        if not isinstance(model, str | Path | dict):
            continue
        if isinstance(model, dict) or Path(model).is_dir() or Path(model).suffix == ".py":
            if len(agents) > 1:
                raise InputError("probe runs and files one at a time, and compare them with report")
        elif not (Path(model).exists() or Path(f"{model}.zip").exists()):
            raise InputError(f"{model}: there is no such run folder, model or file")
    return agents


def recalled(folder: Folder, given: Given, make_env: Maker | None = None) -> Gradient:
    """Return a finished run's study, with its saved agents in place of training."""
    plan = folder.plan
    settings = plan["settings"]
    is_built_in = plan["study"] in STUDIES and "file" not in plan and settings.get("agent") != "own"
    kind = STUDIES[plan["study"]] if is_built_in else Own
    if "source" in settings:
        raise InputError(f"{folder.path} is itself a probe: name its source, {settings['source']}")
    if not issubclass(kind, Gradient):
        raise InputError(f"{plan['study']} is no gradient study, so its agents have no stimuli")
    if settings.get("agent") == "own":
        raise InputError(
            f"the agents of {folder.path} are your own, which only a pickle could have kept: "
            "save them yourself, and probe those"
        )
    folder.result()  # which refuses an unfinished run
    code = {}
    known: list[object] = []
    if make_env is None and kind is Own:
        make_env, known = _from_its_file(folder)
    if make_env is not None:
        kind = Own
        code["code"] = Code(make_env)
    kept = {name: x for name, x in settings.items() if name in fields_of(kind)}
    kept |= {"preset": "laptop", "device": "cpu", "steps": None, "learner": _network(settings)}
    if given.get("readout", "return") != settings.get("readout", "return"):
        kept["floor"] = None  # it was another readout's
    known += cast(list[object], plan["given"].get("values", []))
    for name in kept.keys() & {"values", "trained"}:
        if kept[name] is not None and not isinstance(settings.get("vary"), list):
            kept[name] = [_stimulus(label, known) for label in kept[name]]
    return configure(kind, kept | dict(given), origin=Origin(folder, kept["values"]), **code)


def _from_its_file(folder: Folder) -> tuple[Maker, list[object]]:
    if "file" not in folder.plan:
        raise InputError(
            f"the task of {folder.path} came from Python, and a folder keeps no code: "
            "use gengrad.probe(run, make_env, ...)"
        )
    code, in_file = read_study_file(Path(folder.plan["file"]))
    stimuli = [
        *cast(list[object], in_file.get("values", [])),
        *cast(list[object], in_file.get("trained") or []),
    ]
    return code.make_env, stimuli


def _network(settings: Json) -> Json:
    """Return those of a learner's settings that its saved weights need."""
    learner = settings["learner"]
    agent = settings.get("agent", "dqn")
    if agent == "dqn":
        names = "hidden", "conv", "reward_scale"
        return {name: learner.get(name, fields_of(Config)[name].default) for name in names}
    return {name: learner[name] for name in ("policy_kwargs", "use_sde") if name in learner}


def _stimulus(label: object, known: Sequence[object]) -> object:
    """Return the value that a result's label stands for. That of a list is its text."""
    for value in known:
        if isinstance(label, str) and label_of(value) == label:
            return value
    is_text_of_another = isinstance(label, str) and label_of(literal(label)) == label
    return literal(str(label)) if is_text_of_another else label
