"""The processes that do the jobs."""

import contextlib
import io
import marshal
import os
import pickle
import queue
import signal
import threading
import time
import traceback
import types
from collections.abc import Callable
from concurrent import futures
from functools import partial
from pathlib import Path
from typing import Any

from .job import Job, Outputs, Paused, Settings, Study
from .resources import check_device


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
