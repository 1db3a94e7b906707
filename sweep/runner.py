"""Do the jobs that a folder lacks, then summarise.

A long job hands a checkpoint back every two minutes and is sent out again with it. So only the
run itself writes to its folder, and workers need no shared files.
"""

import contextlib
import functools
import logging
import math
import os
import pickle
import socket
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Protocol, TypeVar

import numpy as np

from ..support import About, Checked, InputError, Json
from ..support.seeding import seed_globals
from . import cluster
from .files import plain, read_json, replacing, write_json
from .folder import EARLIER, STOP, Folder, Launch
from .inputs import MISSING, Inputs, measure
from .job import Cell, Data, Job, Outputs, Paused
from .locks import locked
from .resources import Demands, fitting_workers
from .workers import (
    KEPT,
    Answer,
    Call,
    Pool,
    Post,
    RunError,
    Tools,
    ask_a_new_worker,
    changed_in_mid_run,
)

CHECKPOINT_SECONDS = 120.0

Value = TypeVar("Value")
Outcome = tuple[Outputs, Json] | bytes  # a job's outputs and last progress, or its checkpoint
Submit = Callable[[Call[Value], int | None], "futures.Future[Answer[Value]]"]


class Work(Protocol):
    """What a run asks of its study."""

    def work(self, job: Job) -> Outputs:
        """Train and test a job's cells."""

    def summarise(self, data: Data) -> Json:
        """Turn all the jobs' outputs into the result."""


@dataclass(frozen=True, kw_only=True)
class Options(Checked):
    """How a run is carried out. None of this changes its numbers."""

    workers: Annotated[int | None, About("processes (one a core)", low=1)] = None
    scheduler: Annotated[str | None, About("send the jobs to the Dask cluster at this address")] = (
        None
    )
    checkpoint: Annotated[float, About("seconds between saves of a long job (120)", low=0)] = (
        CHECKPOINT_SECONDS
    )


def local_workers(launch: Launch, options: Options) -> int:
    """Return how many workers this machine would run a launch on, or refuse it."""
    jobs = len(launch.plan["jobs"])
    return fitting_workers(launch.needs, jobs, options.workers, launch.gpu_memory)


def run(
    launch: Launch,
    folder: Folder,
    options: Options,
    executor: futures.Executor | Pool | None = None,
    waiting: Callable[[], None] = lambda: None,
    remarks: Json | None = None,
) -> Json:
    """Do the jobs that `folder` lacks and return the result, calling `waiting` now and then.

    A Pool as the `executor` holds local workers that have been started already. The `remarks` go
    into the run's status, for whoever resumes it.
    """
    if folder.is_complete():
        logging.getLogger("gengrad").warning(
            "Reused the finished run in %r: nothing that it used has changed.", str(folder.path)
        )
        return folder.result()
    with locked(folder.path):
        attempt = _Attempt(launch, folder, options, remarks or {})
        attempt.watchers.append(waiting)
        try:
            with _submitter(attempt, executor) as (submit, most):
                attempt.do_jobs(submit, most)
                attempt.summarise(submit)
        except (RunError, InputError) as error:
            _post(folder.path / "status.json", attempt.status | {"error": str(error)})
            raise
    return folder.result()


class _Attempt:
    """One process's try at finishing a run."""

    def __init__(self, launch: Launch, folder: Folder, options: Options, remarks: Json) -> None:
        self.launch = launch
        self.folder = folder
        self.options = options
        self.inputs = folder.inputs()
        self.todo = folder.unfinished()
        self.watchers: list[Callable[[], None]] = []  # which are called while it waits
        (folder.path / STOP).unlink(missing_ok=True)
        (folder.path / "jobs").mkdir(exist_ok=True)
        for draft in folder.path.rglob(".*.tmp"):
            draft.unlink(missing_ok=True)
        for job in self.todo:
            if not folder.has(job, "checkpoint"):
                folder.file(job, "checkpoint").unlink(missing_ok=True)
                folder.file(job, "json").unlink(missing_ok=True)
        defaults = Options().as_dict()
        self.status: Json = {
            "pid": os.getpid(),
            "host": socket.gethostname(),
            "started": time.time(),
            "done": folder.progress().done,
            "options": {name: x for name, x in options.as_dict().items() if x != defaults[name]},
            **remarks,
        }
        write_json(folder.path / "status.json", self.status)

    def call(self, function: Callable[[Tools], Value]) -> Call[Value]:
        return Call(function, self.launch.program, self.status["started"], dict(self.inputs))

    def job_call(self, job: int) -> Call[Outcome]:
        plan = self.folder.plan
        saved = self.folder.file(job, "checkpoint")
        work = functools.partial(
            _work,
            self.launch.study,
            Demands(self.launch.plan["versions"], self.launch.needs),
            plan["settings"],
            plan["jobs"][job],
            saved.read_bytes() if saved.exists() else b"",
            self.options.checkpoint if self.launch.checkpoints else math.inf,
        )
        return self.call(work)

    def do_jobs(self, submit: Submit[Outcome], most: float) -> None:
        """Run up to `most` jobs at a time. After a failure, let those under way finish."""
        running: dict[futures.Future[Answer[Outcome]], int] = {}
        failures: list[Exception] = []
        try:
            while running or (self.todo and not failures):
                while self.todo and not failures and len(running) < most:
                    job = self.todo.pop(0)
                    running[submit(self.job_call(job), job)] = job
                for future in self.wait(running):
                    if failure := self.settle(running.pop(future), future):
                        failures.append(failure)
                        error = {"error": str(failures[0])}
                        _post(self.folder.path / "status.json", self.status | error)
        finally:
            for future in running:
                future.cancel()
        if failures:
            raise failures[0]

    def wait(self, running: Iterable[futures.Future[Value]]) -> set[futures.Future[Value]]:
        """Return the calls that are done, as soon as any is. Meanwhile, heed a request to stop."""
        while True:
            done = futures.wait(running, 0.25, futures.FIRST_COMPLETED).done
            for watcher in self.watchers:
                watcher()
            if (self.folder.path / STOP).exists():
                raise KeyboardInterrupt
            if done:
                return done

    def tell(self, news: str | None) -> None:
        """Say what the run is waiting for, here and to its viewers, or that it no longer is."""
        if news != self.status.get("waiting"):
            self.status["waiting"] = news
            _post(self.folder.path / "status.json", self.status)
            if news:
                logging.getLogger("gengrad").warning(news)

    def settle(self, job: int, future: futures.Future[Answer[Outcome]]) -> Exception | None:
        """Keep what a job gave, or return what went wrong."""
        try:
            answer = future.result()
        except InputError as error:
            return error
        except RunError as error:
            pause = "" if str(error).endswith("\n") else " "
            return RunError(f"{error}{pause}Job {job} failed. {KEPT}")
        except ImportError as error:
            return RunError(f"Job {job} could not be run: {error}. {KEPT}")
        except Exception as error:  # the executor's own
            return RunError(f"Job {job} could not be run: {error!r}. {KEPT}")
        try:
            self.record_inputs(job, answer.inputs)
            self.save(job, answer.value)
        except RunError as error:
            return error
        except OSError as error:
            return RunError(f"Cannot write {error.filename}: {error.strerror}. {KEPT}")
        return None

    def agree(self, inputs: Inputs) -> Inputs:
        """Add what a worker read to the run's inputs, and refuse a second version of any."""
        found = {}
        for name, digest in inputs.items():
            if name.startswith("file:") and measure(name) == MISSING and name not in self.inputs:
                digest = MISSING  # a file of a cluster's node, which cannot be followed from here
            found[name] = digest or self.inputs.get(name) or measure(name)
            known = self.inputs.setdefault(name, found[name])
            is_growing = name.startswith("listing:")  # as a folder is when the run writes to it
            if known != found[name] and MISSING not in (known, found[name]) and not is_growing:
                raise changed_in_mid_run(name)
        return {name: self.inputs[name] for name in found}

    def record_inputs(self, job: int, inputs: Inputs) -> None:
        path = self.folder.file(job, "inputs")
        earlier = read_json(path) or {}
        planned = self.folder.plan["inputs"]
        added = {name: x for name, x in self.agree(inputs).items() if name not in planned}
        write_json(path, earlier | added)

    def save(self, job: int, outcome: Outcome) -> None:
        if isinstance(outcome, bytes):
            with replacing(self.folder.file(job, "checkpoint")) as file:
                file.write(outcome)
            self.todo.insert(0, job)
            return
        outputs, progress = outcome
        with replacing(self.folder.file(job, "npz")) as file:
            np.savez(file, **outputs)  # type: ignore[arg-type]
        _post(self.folder.file(job, "json"), progress)
        self.folder.file(job, "checkpoint").unlink(missing_ok=True)

    def summarise(self, submit: Submit[Json]) -> None:
        summarise = functools.partial(_summarise, self.launch.study, self.folder.data())
        (done,) = self.wait([submit(self.call(summarise), None)])
        answer = done.result()
        self.agree(answer.inputs)
        heading = {key: self.launch.plan[key] for key in ("study", "kind", "settings")}
        write_json(self.folder.path / "result.json", heading | answer.value)
        (self.folder.path / EARLIER).unlink(missing_ok=True)


@contextlib.contextmanager
def _submitter(
    attempt: _Attempt, executor: futures.Executor | Pool | None
) -> Iterator[tuple[Submit[Any], float]]:
    """Yield a function that sends out a call for a job, and how many to send at a time."""
    folder = attempt.folder
    options = attempt.options

    def post_to_folder(job: int) -> Post:
        return functools.partial(_post, folder.file(job, "json").resolve())

    def hear(job: int, progress: Json) -> None:
        if not folder.file(job, "npz").exists():  # an event may come after the job's end
            post_to_folder(job)(progress)

    with contextlib.ExitStack() as stack:
        ask: Callable[[Call[Any], Post], Answer[Any]] = ask_a_new_worker
        post_for: Callable[[int], Post] = post_to_folder
        most = options.workers or math.inf
        log = None
        if options.scheduler:
            executor = stack.enter_context(cluster.connect(options.scheduler))
        if executor is None or isinstance(executor, Pool):
            pool = executor or Pool()
            most = local_workers(attempt.launch, options)
            executor = stack.enter_context(futures.ThreadPoolExecutor(most))
            log = str((folder.path / "log").resolve())
            ask = stack.enter_context(contextlib.closing(pool)).ask
        elif cluster.is_dask(executor):
            post_for = stack.enter_context(cluster.relay(executor, hear))
            attempt.watchers.append(cluster.Watcher(executor, attempt.tell))

        def submit(call: Call[Any], job: int | None) -> futures.Future[Answer[Any]]:
            work = functools.partial(ask, call._replace(log=log), post_for(job or 0))
            return executor.submit(cluster.sealed(work) if cluster.is_dask(executor) else work)

        yield submit, most


def _post(path: Path, progress: Json) -> None:
    with contextlib.suppress(OSError):  # progress is a courtesy, and never worth a job
        write_json(path, progress, durable=False)


def _work(
    study: bytes,
    demands: Demands,
    settings: Json,
    cells: list[Cell],
    checkpoint: bytes,
    period: float,
    tools: Tools,
) -> Outcome:
    """Do one job, in a worker."""
    demands.check_here(settings.get("device", "cpu"))
    work: Work = pickle.loads(study)
    job = Job(cells, settings["seed"], tools.post, checkpoint, period)
    seed_globals(int(job.rng(999).integers(2**31)))
    try:
        outputs = work.work(job)
    except Paused as pause:
        return bytes(pause.args[0])
    return outputs | job.curves(), job.progress(1.0)


def _summarise(study: bytes, data: Data, tools: Tools) -> Json:
    work: Work = pickle.loads(study)
    return plain(work.summarise(data))
