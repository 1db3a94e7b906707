"""The processes in which all of a study's code runs.

A worker is a fresh Python behind a pipe of its own. The usual process pools share one pipe, and
wait for ever on it if a worker is killed in the middle of an answer. A worker ends as soon as its
pipe closes, and so never outlives its run.
"""

import contextlib
import importlib
import json
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from typing import IO, Generic, NamedTuple, TypeVar

from threadpoolctl import threadpool_limits

from ..support import InputError, Json
from . import program
from .inputs import Inputs, Recorder, describe

Value = TypeVar("Value")
Post = Callable[[Json], None]

KEPT = "Finished jobs are kept, and the same command resumes."
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
    "PYTHONHASHSEED": "0",  # so that sets of text have one order
    "PYTHONUNBUFFERED": "1",
    # glibc would hand each large array back to the system, and fault it in at the next step.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
}


class RunError(RuntimeError):
    """A run stopped before its end. Its finished jobs are kept."""


class Tools(NamedTuple):
    """What a function that runs in a worker is given."""

    post: Post  # sends progress to the run
    recorder: Recorder


class Call(NamedTuple, Generic[Value]):
    """A function to run in a worker, amid the user's program."""

    function: Callable[[Tools], Value]
    program: program.Program
    started: float  # when the run began: a file written later is its product, not its input
    known: Inputs
    is_first: bool = False  # whether this call sets a run up
    log: str | None = None  # the file to print to from now on


class Answer(NamedTuple, Generic[Value]):
    """What a call gave, and what the worker has read."""

    value: Value
    inputs: Inputs
    reusable: bool


def python_running(module: str, function: str, *arguments: str) -> list[str]:
    """Return the command for a new Python that finds modules as this one does, and calls one."""
    code = (
        "import json, sys; sys.path[:] = json.loads(sys.argv.pop()); "
        f"from {module} import {function}; {function}(*{arguments!r})"
    )
    return [sys.executable, "-P", "-c", code, json.dumps(list(map(str, sys.path)))]


class Worker:
    """A worker, seen from outside. It prints to `log`, and imports `libraries` while it waits."""

    def __init__(self, log: IO[bytes] | int | None, libraries: Sequence[str] = ()) -> None:
        self.process = subprocess.Popen(
            python_running(__name__, "serve", *libraries),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=os.environ | ENVIRONMENT,
        )

    def ask(self, call: Call[Value], post: Post = lambda progress: None) -> Answer[Value]:
        """Have a call done, passing its progress on to `post`."""
        calls = self.process.stdin
        answers = self.process.stdout
        assert calls is not None and answers is not None
        try:
            pickle.dump(call, calls)
            calls.flush()
            while isinstance(message := pickle.load(answers), dict):
                post(message)
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            raise RunError("A worker died: it crashed, was killed or ran out of memory.") from None
        if isinstance(message, Exception):
            raise message
        return Answer(*message)

    def close(self) -> None:
        """End the process at once."""
        self.process.kill()
        self.process.wait()
        for pipe in self.process.stdin, self.process.stdout:
            with contextlib.suppress(OSError):
                if pipe is not None:
                    pipe.close()


class Pool:
    """Workers that threads can share. One is started whenever none is idle."""

    def __init__(self) -> None:
        self.idle: list[Worker] = []
        self.all: list[Worker] = []
        self.is_closed = False
        self.lock = threading.Lock()

    def adopt(self, worker: Worker) -> None:
        """Take an idle worker."""
        self.all.append(worker)
        self.idle.append(worker)

    def warm(self, count: int, libraries: Sequence[str]) -> None:
        """Start workers ahead of their calls, since importing torch takes as long as many a job."""
        for _ in range(count):
            self.adopt(Worker(subprocess.DEVNULL, libraries))

    def ask(self, call: Call[Value], post: Post = lambda progress: None) -> Answer[Value]:
        """Have a call done. A worker in which it changed the user's modules is not used again."""
        with self.lock:
            if self.is_closed:
                raise RunError("The run has been stopped.")
            if not self.idle:
                self.adopt(Worker(subprocess.DEVNULL))
            worker = self.idle.pop()
        answer = worker.ask(call, post)
        if answer.reusable:
            self.idle.append(worker)
        else:
            worker.close()
        return answer

    def close(self) -> None:
        """End every worker."""
        with self.lock:
            self.is_closed = True
        for worker in self.all:
            worker.close()


def ask_a_new_worker(call: Call[Value], post: Post) -> Answer[Value]:
    """Do a call for someone else's executor, whose threads may share generators and old modules."""
    with contextlib.closing(Worker(log=None)) as worker:
        return worker.ask(call, post)


def serve(*libraries: str) -> None:
    """Be a worker: answer the calls that come on standard input."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    incoming = os.fdopen(os.dup(0), "rb")
    outgoing = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    calls = queue.SimpleQueue[Call[object]]()
    threading.Thread(target=_receive, args=(incoming, calls), daemon=True).start()
    pid = os.getpid()
    lock = threading.Lock()

    def send(message: object) -> None:
        if os.getpid() == pid:  # the user's code may fork
            with lock:
                outgoing.write(pickle.dumps(message))
                outgoing.flush()

    for library in libraries:
        with contextlib.suppress(ImportError):  # the study will say what is missing
            importlib.import_module(library)
    call = calls.get()
    with contextlib.suppress(OSError):
        os.chdir(call.program.folder)
    recorder = Recorder(call.started, call.known)
    recorder.listen()
    while True:
        if call.log:
            _print_to(call.log)
        recorder.known = call.known
        recorder.started = call.started
        send(_answer(call, Tools(send, recorder)))
        call = calls.get()


def _print_to(path: str) -> None:
    with open(path, "ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)


def _receive(incoming: IO[bytes], calls: queue.SimpleQueue[Call[object]]) -> None:
    try:
        while True:
            calls.put(pickle.load(incoming))
    except (EOFError, pickle.UnpicklingError):
        pass
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)


def _answer(call: Call[Value], tools: Tools) -> Answer[Value] | Exception:
    try:
        program.restore(call.program, eagerly=call.is_first)
        with threadpool_limits(1):
            value = call.function(tools)
        inputs = tools.recorder.collect() | program.used_modules()
    except InputError as error:
        return InputError(str(error))
    except FloatingPointError as error:
        return RunError(f"{error}.")
    except (Exception, SystemExit):
        return RunError(traceback.format_exc())
    if tools.recorder.changed:
        return changed_in_mid_run(tools.recorder.changed[0])
    return Answer(value, inputs, program.is_as_restored())


def changed_in_mid_run(name: str) -> RunError:
    """Return the error for an input that a run saw in two versions."""
    return RunError(f"{describe(name)} changed during the run, whose results would be mixed.")
