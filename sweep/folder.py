"""The run folder."""

import contextlib
import fcntl
import os
import signal
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .files import FORMAT, _read, _whole, _write, digest, plain
from .job import Array, Data, Settings, Study
from .resources import check_disk

LIBRARIES = "gengrad", "numpy", "scipy", "torch", "gymnasium", "minigrid"


class Progress(NamedTuple):
    state: str  # running, finished, failed or interrupted
    done: float
    seconds_left: float | None
    error: str | None
    jobs: list[dict[str, Any]]  # what each job last posted


def find_runs() -> list[Path]:
    """List the run folders under ./runs, latest first."""
    found = [path.parent for path in Path("runs").glob("*/run.json")]
    return sorted(found, key=lambda path: -path.stat().st_mtime)


def state(path: Path) -> str:
    """Say how a run stands. A live one holds a lock that the system drops however it dies."""
    try:
        with contextlib.suppress(FileNotFoundError), (path / "lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return "running"
    if (path / "result.json").exists():
        return "finished"
    return "failed" if (_read(path / "status.json") or {}).get("error") else "interrupted"


class Folder:
    """A run on disk. Reading it never disturbs the run."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        if not (self.path / "run.json").is_file():
            raise ValueError(f"{path} is not a run folder: it has no run.json")
        if (plan := _read(self.path / "run.json")) is None:
            raise ValueError(f"{self.path / 'run.json'} is damaged")
        self.plan = plan

    @classmethod
    def prepare(
        cls, study: Study, settings: Settings, path: str | Path | None, asked: Settings
    ) -> "Folder":
        """Make the folder for these settings, or find it as an earlier run left it.

        `asked` says how the run was asked for, so that the UI can ask again.
        """
        from importlib.metadata import version

        plan = {"format": FORMAT, "study": study.name, "kind": study.kind, "settings": settings}
        plan = plain(plan | {"rows": study.rows(settings), "jobs": study.jobs(settings)})
        versions = {name: version(name) for name in LIBRARIES + study.libraries}
        path = Path("runs", f"{study.name}-{digest(plan)[:6]}") if path is None else Path(path)
        if not (path / "run.json").exists():
            check_disk(study, settings, path)
            path.mkdir(parents=True, exist_ok=True)
            if any(not p.match(".*") and p.name != "lock" for p in path.iterdir()):
                raise ValueError(f"{path} holds other files: name a new or empty folder with --out")
            with _locked(path):
                if not (path / "run.json").exists():
                    _write(path / "run.json", plan | {"versions": versions} | asked)
        folder = cls(path)
        old, new = (
            p["settings"] | {"study": p["study"], "jobs": p["jobs"]} for p in (folder.plan, plan)
        )
        if changed := [key for key in {**new, **old} if old.get(key) != new.get(key)]:
            key = "study" if "study" in changed else changed[0]
            raise ValueError(
                f"{path} holds a run with other settings ({key} was {old.get(key)!s:.50}, "
                f"now {new.get(key)!s:.50}): name another folder with --out"
            )
        if folder.is_live():
            raise ValueError(f"{path} is in use by a live run: see it with gengrad watch")
        for name, was in folder.plan["versions"].items():
            if versions.get(name) != was and folder.unfinished():
                raise ValueError(
                    f"{path} was begun with {name} {was}, not {versions.get(name)}, whose numbers "
                    "may differ: name another folder with --out"
                )
        return folder

    def file(self, job: int, suffix: str) -> Path:
        return self.path / "jobs" / f"{job:04}.{suffix}"

    def unfinished(self) -> list[int]:
        """List the jobs whose output is missing or damaged."""
        return [job for job in range(len(self.plan["jobs"])) if not _whole(self.file(job, "npz"))]

    def data(self) -> Data:
        """Gather the jobs' outputs, all but the weights, as data[name][row][seed].

        Learning curves are cut to the shortest in their row.
        """
        found: dict[str, list[list[Array]]] = {}
        for job, cells in enumerate(self.plan["jobs"]):
            with np.load(self.file(job, "npz")) as outputs:
                for name in (name for name in outputs if not name.startswith("weights")):
                    rows = found.setdefault(name, [[] for _ in self.plan["rows"]])
                    for (row, _), value in zip(cells, outputs[name], strict=True):
                        rows[row].append(value)  # jobs take each row's seeds in order
        for row in found["curve"] + found["steps"]:
            row[:] = [curve[: min(map(len, row))] for curve in row]
        return {name: [np.array(row) for row in rows] for name, rows in found.items()}

    def result(self) -> dict[str, Any]:
        if (result := _read(self.path / "result.json")) is not None:
            return result
        if (self.path / "result.json").exists():
            raise ValueError(
                f"{self.path / 'result.json'} is damaged: run the same command to rebuild it"
            )
        now = self.progress()
        advice = "wait for it" if now.state == "running" else "run the same command to resume it"
        raise ValueError(f"{self.path} has no result yet ({now.state} at {now.done:.0%}): {advice}")

    def is_live(self) -> bool:
        return self.state() == "running"

    def status(self) -> dict[str, Any]:
        return _read(self.path / "status.json") or {}

    def state(self) -> str:
        return state(self.path)

    def progress(self) -> Progress:
        state, status, jobs = self.state(), self.status(), self.plan["jobs"]
        posts = [_read(self.file(job, "json")) or {"done": 0} for job in range(len(jobs))]
        done = np.average([post["done"] for post in posts], weights=list(map(len, jobs)))
        gained, left = done - status.get("done", 1), None
        if state == "running" and gained > 0:
            left = (time.time() - status["started"]) * (1 - done) / gained
        return Progress(
            state, 1.0 if state == "finished" else done, left, status.get("error"), posts
        )

    def stop(self) -> None:
        """Ask a live run to stop. Its finished jobs are kept."""
        if self.is_live() and (status := self.status()):
            if status["host"] != os.uname().nodename:
                raise ValueError(f"this run is on {status['host']}: stop it there")
            with contextlib.suppress(ProcessLookupError):
                os.kill(status["pid"], signal.SIGINT)


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    with (path / "lock").open("a") as lock:
        for _ in range(20):  # a viewer takes the lock for an instant to see whether it is free
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            time.sleep(0.01)
        else:
            raise ValueError(f"{path} is in use by a live run: see it with gengrad watch")
        yield
