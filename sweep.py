"""Run a study's jobs, and keep the run folder, which is a run's only channel to the outside.

    Study    what a study must say: its settings, rows, jobs, work and summary
    Job      some of a study's agents, their checkpoint, and the line on which they report
    Folder   a run on disk
    run      do the jobs that a folder lacks, then summarise

A study is a grid of cells, one for each row and seed. Which cells share a job depends on the
settings alone, and every job runs on one thread, so the numbers never depend on the workers.
A long job hands a checkpoint back every two minutes and is sent out again with it, so only the
run itself writes checkpoints, and workers need no shared files.
docs/reference.md describes the files.
"""

import contextlib
import fcntl
import hashlib
import inspect
import io
import json
import marshal
import math
import os
import pickle
import queue
import shutil
import signal
import sys
import sysconfig
import threading
import time
import traceback
import types
import zipfile
from collections.abc import Callable, Iterator, Sequence
from concurrent import futures
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

__all__ = ["Folder", "Job", "RunError", "Study", "run"]

FORMAT = 1
CHECKPOINT_SECONDS = 120.0
LIBRARIES = "gengrad", "numpy", "scipy", "torch", "gymnasium", "minigrid"

Array = NDArray[Any]
Settings = dict[str, Any]
Cell = tuple[int, int]  # (row, seed)
Outputs = dict[str, Array]  # each with one entry for each of a job's cells
Data = dict[str, list[Array]]  # the jobs' outputs, as data[name][row][seed]


class RunError(RuntimeError):
    """A run stopped before its end. Its finished jobs are kept."""


class Paused(Exception):
    """A job has handed back its checkpoint."""


def _carry(x: Any, path: str, visit: Callable[[str, Any], Any]) -> Any:
    """Visit all the state under x: what its KEPT names, and the items of lists.

    `visit` changes arrays and generators in place, and returns a new number or text.
    """
    if hasattr(x, "KEPT"):
        for name in x.KEPT:
            old = getattr(x, name)
            if (new := _carry(old, f"{path}.{name}", visit)) is not old:
                setattr(x, name, new)
    elif isinstance(x, list | tuple):
        for i, item in enumerate(x):
            _carry(item, f"{path}.{i}", visit)
    elif getattr(x, "nbytes", 0) > 2**25:  # in pieces, so that it is never in memory twice
        flat = x.reshape(-1)
        _carry([flat[i : i + 2**22] for i in range(0, len(flat), 2**22)], path, visit)
    elif x is not None:
        return visit(path, x)
    return x


class Job:
    """The cells that are trained together, their random generators, and their progress."""

    def __init__(
        self,
        cells: Sequence[Cell],
        first_seed: int,
        post: Callable[[Any], None],
        checkpoint: bytes = b"",
        period: float = math.inf,
    ) -> None:
        self.checkpoint = checkpoint
        self.period = period
        self.due = math.inf
        self.kept = list[Any]()
        self.rows = np.array([row for row, _ in cells])
        self.seeds = [first_seed + seed for _, seed in cells]
        self.post, self.posted = post, 0.0
        self.steps: list[int] = []
        self.curve: list[Array] = []
        self.picture: Array | None = None

    def rngs(self) -> list[Generator]:
        """Return a generator for each cell, the same whatever job the cell is in."""
        return [np.random.default_rng([seed, row]) for row, seed in zip(self.rows, self.seeds)]

    def rng(self, stream: int = 0) -> Generator:
        """Return one of the job's own independent generators."""
        key = [self.seeds[0], self.rows[0]]
        return np.random.default_rng(np.random.SeedSequence(key, spawn_key=[1000 + stream]))

    def record(self, step: int, scores: ArrayLike, picture: Array | None = None) -> None:
        """Add a point to each cell's learning curve, and perhaps show its latest full result."""
        self.steps.append(step)
        self.curve.append(np.array(scores, float))
        self.picture = self.picture if picture is None else picture

    def keep(self, *things: Any) -> None:
        """Name all that the work changes, and set it to the checkpoint if there is one."""
        self.kept, start = list(things), time.monotonic()

        def load(path: str, x: Any) -> Any:
            if isinstance(x, Generator):
                x.bit_generator.state = json.loads(saved[path].item())
            elif isinstance(x, np.ndarray):
                x[...] = saved[path]
            elif hasattr(x, "detach"):
                x.detach().copy_(sys.modules["torch"].from_numpy(saved[path]))
            else:
                return saved[path].item()
            return x

        if self.checkpoint:
            with np.load(io.BytesIO(self.checkpoint)) as saved:
                _carry(self.kept, "kept", load)
                self.steps, self.curve = saved["steps"].tolist(), list(saved["curve"])
                self.picture = saved.get("picture")
            self.checkpoint = b""
        self.due = time.monotonic() + max(self.period, 10 * (time.monotonic() - start))

    def rest(self, done: float) -> None:
        """Tick at a point from which the work can go on, given only what it keeps."""
        self.tick(done)
        if time.monotonic() < self.due:
            return
        file = io.BytesIO()

        def save(path: str, x: Any) -> Any:
            value: Any = json.dumps(x.bit_generator.state) if isinstance(x, Generator) else x
            with archive.open(f"{path}.npy", "w") as member:
                np.save(member, value.detach().cpu() if hasattr(x, "detach") else value, False)
            return x

        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            _carry(self.kept, "kept", save)
            _carry(self.picture, "picture", save)
            save("curve", self.curve)
            save("steps", self.steps)
        raise Paused(file.getvalue())

    def tick(self, done: float) -> None:
        """Say what share of the job is done. This is cheap enough for every step."""
        if time.monotonic() > self.posted + 0.5 or done == 1:
            self.posted = time.monotonic()
            curve = np.transpose(self.curve)
            self.post({"done": done, "steps": self.steps, "curve": curve, "picture": self.picture})


class Study:
    """One question, as data and five steps. `s` is always the settings."""

    name: str
    question: str
    cost: str  # of the laptop preset, on two cores
    kind: str
    laptop: Settings  # every setting that the study takes, with its default
    paper: Settings = {}  # what the source's protocol changes
    libraries: tuple[str, ...] = ()

    def complete(self, s: Settings) -> None:
        """Refuse bad settings with a ValueError, and fill in those that follow from others."""

    def rows(self, s: Settings) -> list[str]:
        raise NotImplementedError

    def jobs(self, s: Settings) -> list[list[Cell]]:
        return split(range(len(self.rows(s))), s["seeds"], most=1)

    def needs(self, s: Settings) -> tuple[float, float]:
        """Return the bytes of memory that one job's data takes, and of disk that one cell keeps."""
        return 0, 0

    def work(self, s: Settings, job: Job) -> Outputs:
        """Train and test a job's cells. Outputs named weights* are saved but not summarised."""
        raise NotImplementedError

    def summarise(self, s: Settings, data: Data) -> dict[str, Any]:
        raise NotImplementedError


def split(rows: Sequence[int], seeds: int, most: int) -> list[list[Cell]]:
    """Deal cells into an even number of like-sized jobs of at most `most`, early seeds first.

    >>> split([0, 1], seeds=2, most=9)
    [[(0, 0), (1, 0)], [(0, 1), (1, 1)]]
    """
    cells = [(row, seed) for seed in range(seeds) for row in rows]
    count = min(2 * math.ceil(len(cells) / most / 2), len(cells))
    return [cells[len(cells) * i // count : len(cells) * (i + 1) // count] for i in range(count)]


def plain(value: Any) -> Any:
    """Return `value` in the types of strict JSON, where NaN and infinity become None.

    >>> plain({"a": np.array([1.0, np.nan])})
    {'a': [1.0, None]}
    """
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind != "f" or np.isfinite(value).all():
            return value.tolist()
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def fingerprint(value: Any) -> str:
    """Digest the user's code and all that it refers to, so that no edit resumes from stale results.

    Pickle walks the objects. Installed code counts by its name; the user's own, by its content.
    """
    installed = tuple(sysconfig.get_path(key) for key in ("stdlib", "purelib", "platlib"))
    digest, seen = hashlib.sha256(), set()

    def local(module: str | None) -> bool:
        if str(module).split(".")[0] in ("gengrad", *sys.builtin_module_names):
            return False
        file = getattr(sys.modules.get(str(module)), "__file__", None) or ""
        return not file.startswith(installed) and "site-packages" not in file

    def names(code: types.CodeType) -> list[str]:
        inner = [c for c in code.co_consts if isinstance(c, types.CodeType)]
        return [*code.co_names, *(name for c in inner for name in names(c))]

    def content(x: Any) -> Any:
        if isinstance(x, types.CodeType):
            return x.co_code, x.co_consts, x.co_names
        if isinstance(x, types.FunctionType):
            used = (
                [x.__globals__.get(name) for name in names(x.__code__)]
                if local(x.__module__)
                else x.__module__
            )
            cells = [cell.cell_contents for cell in x.__closure__ or ()]
            return x.__code__, x.__defaults__, x.__kwdefaults__, cells, used
        members = sorted(
            (k, v)
            for k, v in vars(x).items()
            if not k.startswith(("__", "_abc")) or inspect.isfunction(v)
        )
        return (
            x.__name__,
            getattr(x, "__bases__", ()),
            members if local(getattr(x, "__module__", x.__name__)) else (),
        )

    class Walker(pickle.Pickler):
        def persistent_id(self, x: Any) -> Any:
            if isinstance(x, set | frozenset):  # their order differs from one process to the next
                return sorted(map(repr, x))
            if (
                type(x).__module__.startswith("torch")
                and hasattr(x, "numpy")
                and not isinstance(x, type)
            ):
                return [x.detach().cpu().numpy()]
            if isinstance(x, property | staticmethod | classmethod):
                return [getattr(x, "fget", None) or x.__func__]  # type: ignore[union-attr]
            if isinstance(x, types.CodeType | types.FunctionType | types.ModuleType | type):
                own = (
                    isinstance(x, types.CodeType)
                    or "<" in getattr(x, "__qualname__", "")
                    or local(getattr(x, "__module__", x.__name__))
                )
                if not own or id(x) in seen:
                    return getattr(x, "__qualname__", "") or getattr(x, "__name__", "code")
                seen.add(id(x))
                return [content(x)]
            return None

        def reducer_override(self, x: Any) -> Any:
            try:
                return (
                    NotImplemented
                    if isinstance(x, types.BuiltinFunctionType)
                    else x.__reduce_ex__(4)
                )
            except TypeError:  # an open file, a lock: nothing that holds a result
                return str, (type(x).__name__,)

    Walker(types.SimpleNamespace(write=digest.update), 4).dump(value)
    return digest.hexdigest()[:16]


@contextlib.contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` only once it is whole."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _write(path: Path, content: dict[str, Any], durable: bool = True) -> None:
    content = plain(content)
    with replacing(path, durable) as file:
        file.write(json.dumps(content | {"checksum": digest(content)}).encode())


def _read(path: Path) -> dict[str, Any] | None:
    """Return a JSON file's content, or None if it is missing or damaged."""
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    if not isinstance(content, dict):
        return None
    if isinstance(version := content.get("format"), int) and version > FORMAT:
        raise ValueError(
            f"{path.parent} has the newer format {version}: upgrade gengrad to read it"
        )
    return content if content.pop("checksum", None) == digest(content) else None


def _whole(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None and archive.namelist()[-1:] == ["steps.npy"]
    except Exception:  # zipfile has a different error for each kind of damage
        return False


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


def _serve(pipe: Any, parent: int, log: Path) -> None:
    """Be a worker: answer calls, print to the log, and end if the run is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)

    def follow_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            pipe.send(pipe.recv()())


def _post(path: Path, progress: dict[str, Any]) -> None:
    with contextlib.suppress(OSError):  # progress is a courtesy, and never worth a job
        _write(path, progress, durable=False)


def _announce(topic: str, index: int, progress: dict[str, Any]) -> None:
    from distributed import get_worker

    get_worker().log_event(topic, (index, plain(progress)))


def check_device(device: str) -> None:
    if device == "cpu":
        return
    import torch

    found = ["cpu", "cpu:0"] + ["cuda"] * torch.cuda.is_available()
    found += [f"cuda:{i}" for i in range(torch.cuda.device_count())]
    found += ["mps"] * torch.mps.is_available()
    if device not in found:
        raise ValueError(
            f"there is no device {device} here: torch finds {', '.join(found[:1] + found[2:])}"
        )


def _pack(study: Study) -> bytes:
    """Pickle a study for the workers, with any lambdas and classes of the user's by value."""
    import cloudpickle

    class Packer(cloudpickle.Pickler):
        def reducer_override(self, x: Any) -> Any:
            if isinstance(x, types.CodeType):  # cloudpickle drops the file that tracebacks name
                return marshal.loads, (marshal.dumps(x),)
            return super().reducer_override(x)

    file = io.BytesIO()
    try:
        Packer(file).dump(study)
    except (TypeError, pickle.PicklingError) as error:
        raise ValueError(f"your code cannot be sent to the workers: {error}") from error
    return file.getvalue()


def _work(study: bytes, settings: Settings, job: Job) -> tuple[Outputs, Job] | bytes | str:
    """Do one job, in a worker. Return its outputs and final progress, a checkpoint or an error."""
    try:
        import torch
        from threadpoolctl import threadpool_limits

        check_device(settings.get("device", "cpu"))
        torch.set_num_threads(1)
        torch.set_flush_denormal(True)  # Adam's moments for dead units decay into slow denormals
        with threadpool_limits(1):
            return pickle.loads(study).work(settings, job), job
    except Paused as pause:
        return pause.args[0]
    except FloatingPointError as error:
        return f"{error}. "
    except (Exception, SystemExit):
        return traceback.format_exc()
    finally:
        job.kept = []


def _memory() -> float:
    """Return the machine's bytes of memory, or its container's if that is less."""
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with contextlib.suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def fitting_workers(study: Study, settings: Settings, asked: int | None) -> int:
    """Return how many local workers to start, or refuse a run that the memory cannot hold."""
    from loky import cpu_count

    data, device = study.needs(settings)[0], settings.get("device", "cpu")
    check_device(device)
    each, room, where = data + 4e8, _memory(), "this machine"  # torch and Python take 0.4 GB
    if device.startswith("cuda"):
        room, where = sys.modules["torch"].cuda.mem_get_info(device)[1], device
    count = min(asked or max(min(cpu_count(), int(room // each)), 1), len(study.jobs(settings)))
    if count * each > room:
        raise ValueError(
            f"this run needs {count * each / 1e9:.1f} GB of memory with --workers {count}, and "
            f"{where} has {room / 1e9:.1f} GB: use fewer --workers, or a smaller --learner replay=N"
        )
    return count


def check_disk(study: Study, settings: Settings, path: Path) -> None:
    """Refuse a new run whose results and first checkpoints would not fit."""
    (memory, cell), jobs = study.needs(settings), study.jobs(settings)
    free = shutil.disk_usage(next(p for p in (path, *path.absolute().parents) if p.exists())).free
    if (need := sum(map(len, jobs)) * cell + min(len(jobs), 2) * memory) > free:
        raise ValueError(
            f"this run may need {need / 1e9:.1f} GB of disk, and {path} has {free / 1e9:.1f} GB "
            "free: name another folder with --out, or use fewer --seeds"
        )


@contextlib.contextmanager
def connect(scheduler: str | None) -> Iterator[futures.Executor | None]:
    """Yield the executor of the Dask cluster at this address, or None if there is no address."""
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise ValueError(
            "this needs the cluster extra: pip install '.[cluster]' in gengrad's checkout"
        ) from None
    try:
        client = Client(scheduler, timeout=5, set_as_default=False)
    except OSError:
        raise ValueError(f"no Dask scheduler answers at {scheduler}") from None
    with client:
        yield client.get_executor(pure=False)


def _line(folder: Folder, executor: Any, stack: contextlib.ExitStack) -> Callable[[int], Any]:
    """Return what gives each job its `post`: through Dask's events, or straight into the folder."""
    if (client := getattr(executor, "_client", None)) is None or not hasattr(client, "log_event"):
        return lambda index: partial(_post, folder.file(index, "json").resolve())

    def heard(event: tuple[float, Any]) -> None:
        if not folder.file(event[1][0], "npz").exists():
            _post(folder.file(event[1][0], "json"), event[1][1])

    topic = f"gengrad-{os.urandom(8).hex()}"
    client.subscribe_topic(topic, heard)
    stack.callback(lambda: client.status != "running" or client.unsubscribe_topic(topic))
    return lambda index: partial(_announce, topic, index)


class _Workers(futures.ThreadPoolExecutor):
    """Local processes, each behind a pipe of its own. The usual process pools share one pipe, and
    wait for ever on it if a worker is killed in the middle of an answer."""

    def __init__(self, count: int, log: Path) -> None:
        from loky.backend import get_context  # unlike multiprocessing, it never reruns a script

        super().__init__(count)
        context, self.idle, self.processes = get_context("loky"), queue.SimpleQueue[Any](), []
        env = {f"{name}_THREADS": "1" for name in ("OMP_NUM", "OPENBLAS_NUM", "VECLIB_MAXIMUM")}
        # glibc would hand each large array back to the system, and fault it in at the next step.
        env |= {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
        for _ in range(count):
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(theirs, os.getpid(), log), env=env)
            process.start()
            theirs.close()
            self.idle.put(ours)
            self.processes.append(process)

    def submit(self, function: Any, /, *args: Any, **options: Any) -> futures.Future[Any]:
        return super().submit(self.ask, partial(function, *args, **options))

    def ask(self, call: Callable[[], Any]) -> Any:
        pipe = self.idle.get()
        try:
            pipe.send(call)
            return pipe.recv()
        except (EOFError, OSError):
            raise futures.BrokenExecutor from None
        finally:
            self.idle.put(pipe)

    def __exit__(self, *error: Any) -> None:
        for process in self.processes:
            if process.is_alive():
                os.kill(process.pid, signal.SIGKILL)
            process.join()
        self.shutdown()


def run(
    study: Study,
    folder: Folder,
    workers: int | None = None,
    executor: futures.Executor | None = None,
    waiting: Callable[[], None] = lambda: None,
    period: float = CHECKPOINT_SECONDS,
) -> dict[str, Any]:
    """Do the jobs that `folder` lacks and return the result, calling `waiting` now and then."""
    plan, settings = folder.plan, folder.plan["settings"]
    todo = folder.unfinished()
    if not todo and (result := _read(folder.path / "result.json")):
        return result
    with _locked(folder.path), contextlib.ExitStack() as stack:
        (folder.path / "jobs").mkdir(exist_ok=True)
        fresh = [job for job in todo if not _whole(folder.file(job, "checkpoint"))]
        stale = [folder.file(job, suffix) for job in fresh for suffix in ("json", "checkpoint")]
        for path in *stale, *folder.path.rglob(".*.tmp"), folder.path / "result.json":
            path.unlink(missing_ok=True)
        status = {"pid": os.getpid(), "host": os.uname().nodename, "started": time.time()}
        status["done"] = folder.progress().done
        _write(folder.path / "status.json", status)
        if executor is None and todo:
            workers = min(fitting_workers(study, settings, workers), len(todo))
            executor = stack.enter_context(_Workers(workers, folder.path.resolve() / "log"))
        running: dict[futures.Future[Any], int] = {}
        stack.callback(lambda: [future.cancel() for future in running])
        error, line, packed = None, _line(folder, executor, stack), _pack(study)
        while running or (todo and not error):
            while executor and todo and not error and len(running) < (workers or math.inf):
                saved = folder.file(index := todo.pop(0), "checkpoint")
                checkpoint = saved.read_bytes() if saved.exists() else b""
                job = Job(plan["jobs"][index], settings["seed"], line(index), checkpoint, period)
                running[executor.submit(_work, packed, settings, job)] = index
            for future in futures.wait(running, 0.25, futures.FIRST_COMPLETED).done:
                if failure := _save(folder, index := running.pop(future), future):
                    error = error or failure
                    _post(folder.path / "status.json", status | {"error": error})
                elif isinstance(future.result(), bytes):
                    todo.insert(0, index)
            waiting()
        if error:
            raise RunError(error)
        result = {"study": study.name, "kind": study.kind, "settings": settings}
        _write(folder.path / "result.json", result | study.summarise(settings, folder.data()))
    return folder.result()


def _save(folder: Folder, index: int, future: futures.Future[Any]) -> str | None:
    """Write a job's outputs or checkpoint, or return what went wrong."""
    kept = "Finished jobs are kept, and the same command resumes."
    try:
        outcome = future.result()
    except futures.BrokenExecutor:
        return f"A worker died in job {index}: it crashed, was killed or ran out of memory. {kept}"
    except Exception as error:
        return f"Job {index} could not be run: {error}. {kept}"
    if isinstance(outcome, str):
        return f"{outcome}Job {index} failed. {kept}"
    try:
        if isinstance(outcome, bytes):
            with replacing(folder.file(index, "checkpoint")) as file:
                file.write(outcome)
            return None
        outputs, job = outcome
        outputs["curve"] = np.reshape(job.curve, (len(job.steps), len(job.rows))).T
        outputs["steps"] = np.tile(job.steps, (len(job.rows), 1))
        with replacing(folder.file(index, "npz")) as file:
            np.savez(file, allow_pickle=False, **outputs)
        job.post = partial(_post, folder.file(index, "json"))
        job.tick(1)
        folder.file(index, "checkpoint").unlink(missing_ok=True)
    except OSError as error:
        return f"Cannot write {error.filename}: {error.strerror}. {kept}"
    return None
