"""Check a study in a worker, and pack it for the run.

The process that runs a study never runs the user's code itself. So a study file leaves nothing
behind in a notebook, is run only once, and always meets its modules as they are on disk.
"""

import contextlib
import dataclasses
import functools
import json
import os
import pickle
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO

from ..simulators.policies import is_sb3_model
from ..support import Given, InputError, Json, fields_of
from ..support.errors import suggest
from ..support.fields import check
from ..sweep import Launch, RunError, digest, plain, program
from ..sweep.fingerprints import fingerprint
from ..sweep.inputs import measure
from ..sweep.resources import cores, device_memory, installed_versions, machine_memory
from ..sweep.workers import Call, Pool, Tools, Worker
from .catalogue import STUDIES
from .files import read_study_file
from .own import Code, Own
from .probing import Probe
from .study import Study, Trained, configure
from .visitors import Visitors

LIBRARIES = "numpy", "scipy", "torch", "gymnasium", "minigrid"
MOST_WARMED = 3
Wanted = str | Code | Probe


def launch(
    study: str | Path | Callable[..., object] | Probe,
    given: Given,
    pool: Pool | None = None,
    workers: int | None = None,
) -> Launch:
    """Return a study, checked and packed: by name, a study file, the user's make_env or a probe.

    If the run is to follow in a `pool`, some of its `workers` are started meanwhile.
    """
    given = dict(given)
    wanted: Wanted
    if isinstance(study, Probe):
        wanted = study
    elif callable(study):
        wanted = Code.of(study, given.pop("train", None), given.pop("policies", None))
    elif str(study) in STUDIES or str(study).endswith(".py"):
        wanted = str(study)
    else:
        hint = suggest(str(study), [*STUDIES, "a .py file"])
        raise InputError(f"there is no study {study!r}; {hint}")
    scout = functools.partial(_scout, program.pack((wanted, given)))
    call = Call(scout, program.capture(), time.time(), known={}, is_first=True)
    if pool:
        pool.warm(
            min((workers or cores()) - 1, MOST_WARMED, int(machine_memory() // 2e9)),
            _libraries(wanted),
        )
    with tempfile.TemporaryFile() as log, contextlib.ExitStack() as ending:
        worker = ending.enter_context(contextlib.closing(Worker(log)))
        try:
            answer = worker.ask(call)
        except RunError as error:
            raise RunError(f"the study could not be set up:\n{str(error).rstrip()}") from None
        finally:
            _pass_on(log)
        found = answer.value
        has_run_a_file = "file" in found.asked or (isinstance(wanted, Probe) and wanted.file)
        is_as_new = answer.reusable and found.program.digests() == call.program.digests()
        if pool and is_as_new and not has_run_a_file:  # it has made its imports, and can go on
            pool.adopt(worker)
            ending.pop_all()
    inputs = {name: x or measure(name) for name, x in answer.inputs.items()}
    return found._replace(inputs=inputs | found.inputs)


def _pass_on(log: IO[bytes]) -> None:
    """Show what a study file has printed."""
    log.seek(0)
    with contextlib.suppress(OSError):
        sys.stderr.write(log.read().decode(errors="replace"))


def _libraries(wanted: Wanted) -> list[str]:
    """List the slow imports that a study is sure to need."""
    if isinstance(wanted, Probe):
        if any(is_sb3_model(agent.model) for agent in wanted.agents):
            return ["stable_baselines3"]
        return ["torch"] if wanted.folder else []
    if isinstance(wanted, Code):
        return ["torch"] if wanted.train is None and wanted.policies is None else []
    return ["torch"] if issubclass(STUDIES.get(wanted, Study), Trained) else []


def _scout(request: bytes, tools: Tools) -> Launch:
    """Make the study and try it out, in a worker."""
    wanted, given = pickle.loads(request)
    given = {name: value for name, value in given.items() if value is not None}
    study = _make(wanted, given)
    texts: set[str] = set()
    parts = {field.name: getattr(study, field.name) for field in dataclasses.fields(study)}
    code = fingerprint(parts | {"seeds": None, "origin": None}, texts)  # a run may gain seeds
    study.check()
    settings = _as_json(study.described())
    if isinstance(wanted, Probe):
        settings["source"] = " ".join(wanted.paths() or [str(wanted.folder or "your own agents")])
    plan = {
        "study": study.title(),
        "kind": study.kind,
        "settings": settings,
        "code": digest(
            [code if isinstance(study, Own | Visitors) else None, program.installed_changes()]
        ),
        "rows": study.rows(),
        "jobs": study.jobs(),
        "versions": installed_versions(LIBRARIES + study.libraries),
        **study.particulars(),
    }
    needs = study.needs()
    can_pause = study.can_pause()
    gpu_memory = device_memory(settings.get("device", "cpu"))
    tools.recorder.mention(texts | program.texts())
    left = program.capture()
    used = {name: x for name, x in left.digests().items() if name.partition(":")[2] in sys.modules}
    asked = _asked(wanted, study, given)
    return Launch(plain(plan), asked, program.pack(study), left, needs, gpu_memory, can_pause, used)


def _make(wanted: Wanted, given: Given) -> Study:
    if isinstance(wanted, Probe):
        return wanted.study(given)
    if isinstance(wanted, Code):
        return _own(wanted, {}, given)
    if wanted in STUDIES:
        return configure(STUDIES[wanted], given)
    code, in_file = read_study_file(Path(wanted))
    return _own(code, in_file, given)


def _own(code: Code, in_file: Given, given: Given) -> Own:
    """Return the user's study. The settings that were given come before those in the file."""
    for name, reason in code.unused_settings().items():
        if name in given:
            raise InputError(f"{name} would do nothing here: {reason}")
    settings = {**in_file, **given}
    in_both = in_file.get("learner"), given.get("learner")
    if isinstance(in_both[0], dict) and isinstance(in_both[1], dict):
        settings["learner"] = in_both[0] | in_both[1]
    if code.policies is None or "values" not in settings:
        return configure(Own, settings, code=code)
    field = fields_of(Own)["values"]
    values = check(field, settings["values"])
    listed = check(field, in_file["values"]) if "values" in in_file else values
    assert isinstance(values, tuple) and isinstance(listed, tuple)
    code = code.policies_for(values, listed)
    assert code.policies is not None
    count = len(code.policies[0])
    if settings.get("seeds", count) != count:
        raise InputError(f"seeds is {settings['seeds']}, but policies holds {count} for a stimulus")
    return configure(Own, settings | {"values": values, "seeds": count}, code=code)


def _as_json(settings: Given) -> Json:
    """Return settings in JSON's types. Anything else, such as a class, stands as its digest."""
    return dict(json.loads(json.dumps(plain(settings), default=fingerprint)))


def _asked(wanted: Wanted, study: Study, given: Given) -> Json:
    """Return how the run was asked for. Settings that no command could give are marked."""
    settings = plain({name: getattr(study, name) for name in given})
    if "learner" in given:
        settings["learner"] = given["learner"]
    asked: Json = {"given": _as_json(settings), "directory": os.getcwd()}
    if isinstance(wanted, Code) or asked["given"] != plain(settings):
        return asked | {"from_python": True}
    if isinstance(wanted, Probe):
        return asked | ({"sources": wanted.paths()} if wanted.paths() else {"from_python": True})
    if wanted not in STUDIES:
        asked["file"] = str(Path(wanted).resolve())
    return asked
