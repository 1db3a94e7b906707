"""Read a study file: the user's code, and the settings that stand beside it."""

import ast
import difflib
import inspect
import runpy
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ..simulators.policies import Source, by_seed, is_pair
from ..support import Given, InputError, Json, fields_of
from ..support.learners import Config
from ..sweep import Options
from .own import Code, Own

# Names that a file might take for settings, though they are flags of the command.
NOT_IN_A_FILE = {*fields_of(Options), "out", "save"}


def _run(path: Path) -> Json:
    """Run a file, as Python runs a script, and return what it defines."""
    if not path.is_file():
        raise InputError(f"{path}: No such file")
    sys.path.insert(0, str(path.resolve().parent))
    return runpy.run_path(str(path.resolve()))


def _is_data(value: object) -> bool:
    return not (callable(value) or inspect.ismodule(value))


def read_probe_file(
    path: Path, settings: Sequence[str]
) -> tuple[list[Source], Callable[[object], object] | None, Given]:
    """Return the agents that a file defines, its make_env if it has one, and its settings."""
    defined = _run(path)
    agents = defined.get("policy", defined.get("policies"))
    if agents is None:
        raise InputError(f"{path} must define policy, or policies with one for each seed")
    listed = agents if isinstance(agents, list | tuple) and not is_pair(agents) else []
    are_by_stimulus = isinstance(agents, Mapping) or any(isinstance(x, list) for x in listed)
    if "policy" not in defined and 1 < len(listed) == len(defined.get("values", ())):
        are_by_stimulus = True
    if are_by_stimulus:
        raise InputError(
            f"{path} has policies by stimulus, which gengrad run tests; "
            "to probe one agent or a list of seeds, name it policy"
        )
    data = {key: x for key, x in defined.items() if _is_data(x)}
    for name in sorted(_never_read(path) & data.keys() - {*settings, "policy", "policies"}):
        if near := difflib.get_close_matches(name.lower(), settings, n=1, cutoff=0.8):
            raise InputError(f"{path} sets {name}, which nothing reads; did you mean {near[0]}?")
    in_file = {name: data[name] for name in settings if name in data}
    if not isinstance(
        in_file.get("env", ""), str
    ):  # such as the environment that a model trained in
        del in_file["env"]
    return by_seed(agents), defined.get("make_env"), in_file


def read_study_file(path: Path) -> tuple[Code, Given]:
    """Return a study file's code and settings."""
    defined = _run(path)
    if "make_env" not in defined:
        raise InputError(f"{path} must define make_env(stimulus)")
    code = Code.of(defined["make_env"], defined.get("train"), defined.get("policies"), path.stem)
    data = {key: x for key, x in defined.items() if _is_data(x)}
    idle = _never_read(path) & data.keys()
    unused = code.unused_settings()
    for name in sorted(idle):
        _refuse_if_meant_as_a_setting(path, name, unused)
    settings = {name: data[name] for name in fields_of(Own) if name in data}
    if "trained" not in idle:  # a name that the file reads, such as a dict of its trained models
        settings.pop("trained", None)
    if code.train is not None and isinstance(settings.get("steps"), int):
        unused.pop("steps", None)  # train reads it from the file, and it measures the progress
    return code, {name: value for name, value in settings.items() if name not in unused}


def _never_read(path: Path) -> set[str]:
    """Return the names that a file sets and never reads. They can only be meant for gengrad."""
    names = [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Name)]
    read = {node.id for node in names if isinstance(node.ctx, ast.Load)}
    return {node.id for node in names} - read


def _refuse_if_meant_as_a_setting(path: Path, name: str, unused: dict[str, str]) -> None:
    known = [*fields_of(Own), "policies"]
    if name in unused:
        raise InputError(f"{path} sets {name}, which would do nothing: {unused[name]}")
    if name in known:
        return
    if name in NOT_IN_A_FILE:
        raise InputError(f"{path} sets {name}, which a study file cannot: use --{name}")
    if near := difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.7):
        raise InputError(f"{path} sets {name}, which nothing reads; did you mean {near[0]}?")
    if name in fields_of(Config):
        raise InputError(f"{path} sets {name}, which nothing reads: put it in learner = {{...}}")
