"""A run on disk. Reading it never disturbs the run."""

import contextlib
import itertools
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..support import Array, InputError, Json
from .files import FORMAT, digest, is_whole, read_json, write_json
from .inputs import Inputs, describe, measure
from .job import Data, Needs
from .locks import in_use, is_live, locked
from .program import AS_IMPORTED, Program
from .resources import check_disk

EARLIER = "earlier.json"  # the result of a run's first seeds, until that of all is there
STOP = "stop"  # a file by which anyone, on any machine, asks a live run to stop


class Launch(NamedTuple):
    """A study that has been checked and packed, so that it can be run without being understood."""

    plan: Json  # its name, kind, settings, rows and jobs, and the libraries' versions
    asked: Json  # how it was asked for, so that the UI can ask again
    study: bytes
    program: Program
    needs: Needs
    gpu_memory: float | None
    checkpoints: bool  # whether a job can stop and go on to the same numbers
    inputs: Inputs  # what checking it read


class Progress(NamedTuple):
    """How far a run has come."""

    state: str  # running, finished, failed or interrupted
    done: float
    seconds_left: float | None
    error: str | None
    jobs: list[Json]  # what each job last posted
    waiting: str | None = None  # what holds a live run up


def find_runs() -> list[Path]:
    """List the run folders under ./runs, latest first."""
    found = [path.parent for path in Path("runs").glob("*/run.json")]
    return sorted(found, key=lambda path: -path.stat().st_mtime)


def state(path: Path) -> str:
    """Return running, finished, failed or interrupted."""
    if is_live(path):
        return "running"
    if (path / "result.json").exists():
        return "finished"
    status = read_json(path / "status.json") or {}
    return "failed" if status.get("error") else "interrupted"


class Folder:
    """The folder of one run."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if not (self.path / "run.json").is_file():
            raise InputError(f"{path} is not a run folder: it has no run.json")
        plan = read_json(self.path / "run.json")
        if plan is None:
            raise InputError(f"{self.path / 'run.json'} is damaged")
        self.plan = plan

    @classmethod
    def prepare(cls, launch: Launch, out: str | Path | None) -> "Folder":
        """Make the folder for a launch, or find it as an earlier run of the very same left it."""
        folder = cls._first_that_fits(launch) if out is None else cls._named(launch, Path(out))
        if folder.is_live():
            raise in_use(folder.path)
        return folder

    @classmethod
    def _named(cls, launch: Launch, path: Path) -> "Folder":
        folder = cls._open_or_make(launch, path)
        seeds = folder.plan["settings"]["seeds"]
        has_more_seeds = launch.plan["settings"]["seeds"] > seeds
        if difference := folder.difference(launch, seeds if has_more_seeds else None):
            raise InputError(f"{path} {difference}: name another folder with --out")
        if has_more_seeds:
            folder.add_seeds(launch)
        return folder

    @classmethod
    def _first_that_fits(cls, launch: Launch) -> "Folder":
        name = f"{launch.plan['study']}-{digest(launch.plan)[:6]}"
        names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
        folders = (cls._open_or_make(launch, Path("runs", each)) for each in names)
        folder = next(folders)
        while difference := folder.difference(launch):
            if folder.inputs() == launch.inputs:  # any new folder would be just as stale
                raise InputError(f"{folder.path} {difference} while the run was being set up")
            folder = next(folders)
        return folder

    @classmethod
    def _open_or_make(cls, launch: Launch, path: Path) -> "Folder":
        if (path / "run.json").exists():
            return cls(path)
        check_disk(launch.needs, sum(map(len, launch.plan["jobs"])), path)
        try:
            path.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError):
            raise InputError(f"{path} cannot be a run folder: a file is in the way") from None
        if any(not entry.match(".*") and entry.name != "lock" for entry in path.iterdir()):
            raise InputError(f"{path} holds other files: name a new or empty folder with --out")
        with locked(path):
            if not (path / "run.json").exists():
                content = {"format": FORMAT, **launch.plan, **launch.asked, "inputs": launch.inputs}
                write_json(path / "run.json", content)
        return cls(path)

    def add_seeds(self, launch: Launch) -> None:
        """Add jobs for a launch's further seeds. The old jobs, and so their numbers, stay."""
        seeds = self.plan["settings"]["seeds"]
        added = [[cell for cell in cells if cell[1] >= seeds] for cells in launch.plan["jobs"]]
        check_disk(launch.needs, sum(map(len, added)), self.path)
        jobs = self.plan["jobs"] + [cells for cells in added if cells]
        with locked(self.path):
            with contextlib.suppress(FileNotFoundError):
                (self.path / "result.json").replace(self.path / EARLIER)
            self.plan |= launch.asked | {"settings": launch.plan["settings"], "jobs": jobs}
            write_json(self.path / "run.json", self.plan)

    def difference(self, launch: Launch, seeds: int | None = None) -> str | None:
        """Say in what this run differs from a launch, or from its first `seeds`, if in anything."""
        old = self.plan
        new = launch.plan
        if seeds is not None:
            new = new | {"settings": new["settings"] | {"seeds": seeds}}
        if old["study"] != new["study"]:
            return f"holds a run of {old['study']}, not of {new['study']}"
        for name, version in new["versions"].items():
            was = old["versions"].get(name, version)
            if was != version:
                return f"was begun with {name} {was}, not {version}, whose numbers may differ"
        if setting := _changed_setting(old["settings"], new["settings"]):
            return f"holds a run with other settings ({setting})"
        if name := self.changed_input(launch):
            return f"is stale, since {describe(name)} has changed"
        if (old["code"], old["rows"]) != (new["code"], new["rows"]):
            return "is stale, since your code, or something that it set up, has changed"
        return None

    def changed_input(self, launch: Launch) -> str | None:
        """Return the name of an input that is no longer what this run read."""
        recorded = self.inputs()
        modules = launch.program.digests()
        # A file that has changed explains the most, so the modules' states come last.
        for name in sorted(recorded, key=lambda name: name.startswith("module:")):
            now = modules.get(name, AS_IMPORTED) if name.startswith("module:") else measure(name)
            if now != recorded[name]:
                return name
        unrecorded = (name for name in launch.inputs if name not in recorded)
        return next((name for name in unrecorded if not self.is_harmless(name)), None)

    def is_harmless(self, name: str) -> bool:
        """Say whether a new input is only a further package, or one of this run's own files."""
        kind, _, place = name.partition(":")
        is_inside = Path(place).resolve().is_relative_to(self.path.resolve())
        return kind == "package" or (kind == "file" and is_inside)

    def recorded_jobs(self) -> dict[int, Inputs]:
        """Return what each job read beyond the plan's inputs, for the jobs that have said."""
        found = {job: read_json(self.file(job, "inputs")) for job in range(len(self.plan["jobs"]))}
        return {job: inputs for job, inputs in found.items() if inputs is not None}

    def inputs(self) -> Inputs:
        """Return all that the run has read."""
        found = dict(self.plan.get("inputs", {}))
        for inputs in self.recorded_jobs().values():
            found |= inputs
        return found

    def file(self, job: int, suffix: str) -> Path:
        """Return the path of one of a job's files."""
        return self.path / "jobs" / f"{job:04}.{suffix}"

    def has(self, job: int, suffix: str) -> bool:
        """Say whether a job's outputs or checkpoint are whole, and it is known what they read."""
        if "inputs" in self.plan and read_json(self.file(job, "inputs")) is None:
            return False
        return is_whole(self.file(job, suffix))

    def unfinished(self) -> list[int]:
        """List the jobs whose output is missing or damaged."""
        return [job for job in range(len(self.plan["jobs"])) if not self.has(job, "npz")]

    def is_complete(self) -> bool:
        """Say whether there is nothing left to do."""
        return read_json(self.path / "result.json") is not None and not self.unfinished()

    def data(self) -> Data:
        """Gather the jobs' outputs, all but the weights, as data[name][row][seed].

        Learning curves are cut to the shortest in their row.
        """
        found: dict[str, list[list[Array]]] = {}
        for job, cells in enumerate(self.plan["jobs"]):
            with np.load(self.file(job, "npz")) as outputs:
                for name in outputs:
                    if name.startswith("weights"):
                        continue
                    rows = found.setdefault(name, [[] for _ in self.plan["rows"]])
                    for (row, _), value in zip(cells, outputs[name], strict=True):
                        rows[row].append(value)  # jobs take each row's seeds in order
        for curves in found["curve"] + found["steps"]:
            shortest = min(map(len, curves))
            curves[:] = [curve[:shortest] for curve in curves]
        return {name: [np.array(row) for row in rows] for name, rows in found.items()}

    def result(self) -> Json:
        """Return the result, or say why there is none."""
        path = self.path / "result.json"
        result = read_json(path)
        if result is not None:
            return result
        if path.exists():
            raise InputError(f"{path} is damaged: run the same command to rebuild it")
        if earlier := read_json(self.path / EARLIER):
            note = "The seeds that were added are unfinished, so this is the result without them."
            return earlier | {"notes": [note, *earlier["notes"]]}
        now = self.progress()
        advice = "wait for it" if now.state == "running" else "run the same command to resume it"
        raise InputError(f"{self.path} has no result yet ({now.state} at {now.done:.0%}): {advice}")

    def state(self) -> str:
        """Return running, finished, failed or interrupted."""
        return state(self.path)

    def is_live(self) -> bool:
        """Say whether a process is running this run."""
        return is_live(self.path)

    def status(self) -> Json:
        """Return what the latest process to run it said of itself."""
        return read_json(self.path / "status.json") or {}

    def progress(self) -> Progress:
        """Return how far the run has come."""
        state = self.state()
        status = self.status()
        jobs = self.plan["jobs"]
        posts = [read_json(self.file(job, "json")) or {"done": 0} for job in range(len(jobs))]
        done = float(np.average([post["done"] for post in posts], weights=list(map(len, jobs))))
        gained = done - status.get("done", 1)
        seconds_left = None
        if state == "running" and gained > 0:
            seconds_left = (time.time() - status["started"]) * (1 - done) / gained
        if state == "finished":
            done = 1.0
        waiting = status.get("waiting") if state == "running" else None
        return Progress(state, done, seconds_left, status.get("error"), posts, waiting)

    def stop(self) -> None:
        """Ask a live run to stop. Its finished jobs are kept."""
        if self.is_live():
            (self.path / STOP).touch()


def _changed_setting(old: Json, new: Json) -> str | None:
    """Describe the first setting that differs, looking inside those that are themselves dicts."""
    for key in {**new, **old}:
        was = old.get(key)
        now = new.get(key)
        if was == now:
            continue
        if isinstance(was, dict) and isinstance(now, dict):
            return _changed_setting(was, now)
        return f"{key} was {was!s:.50}, now {now!s:.50}"
    return None
