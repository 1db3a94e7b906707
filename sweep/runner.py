"""Do the jobs that a folder lacks."""

import contextlib
import math
import os
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from .files import _read, _whole, _write, plain, replacing
from .folder import Folder, _locked
from .job import Job, RunError, Study
from .resources import fitting_workers
from .workers import _pack, _work, _Workers

CHECKPOINT_SECONDS = 120.0


def _post(path: Path, progress: dict[str, Any]) -> None:
    with contextlib.suppress(OSError):  # progress is a courtesy, and never worth a job
        _write(path, progress, durable=False)


def _announce(topic: str, index: int, progress: dict[str, Any]) -> None:
    from distributed import get_worker

    get_worker().log_event(topic, (index, plain(progress)))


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
