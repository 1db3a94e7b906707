"""What the command line does and prints, short of opening the UI."""

import argparse
import errno
import json
import logging
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
import traceback
import types
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, NoReturn

from rich.console import Console

from .. import plots, sweep
from ..support import InputError, require
from ..sweep import Folder, Launch, Options, Pool, RunError
from ..sweep.inputs import files_among
from ..sweep.runner import local_workers
from ..sweep.workers import KEPT, python_running
from . import command, reports
from .catalogue import QUESTIONS
from .launching import launch
from .probing import Probe
from .results import Result

# What the system may refuse through no fault of gengrad's: access, or room on the disk.
MACHINES_FAULTS = errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOSPC, errno.EDQUOT, errno.EFBIG
APART_ON_WINDOWS = sum(
    getattr(subprocess, flag, 0) for flag in ("CREATE_NO_WINDOW", "CREATE_NEW_PROCESS_GROUP")
)


class Order(NamedTuple):
    """A run that is ready to start: here, or in a process of its own."""

    launch: Launch
    folder: Folder
    options: Options
    save: Path | None = None
    look: reports.Look = reports.USUAL  # of the saved figure


def prepare(args: argparse.Namespace, pool: Pool | None = None) -> Order:
    """Check a `run` or `probe` command, and make or find its folder."""
    options = command.options_in(args)
    if options.scheduler:
        require("cluster")
    if args.save:
        reports.check_destination(args.save)
    study = args.study if args.command == "run" else Probe.of(command.sources_in(args))
    found = launch(
        study, command.settings_in(args), None if options.scheduler else pool, options.workers
    )
    if args.save:
        reports.check_destination(args.save, files_among(found.inputs))
    if not options.scheduler:
        local_workers(found, options)
    return Order(found, Folder.prepare(found, args.out), options, args.save, look_in(args))


def carry_out(order: Order, pool: Pool | None = None) -> Result:
    """Do a run in this process, printing its progress, and save what was asked for."""
    folder = order.folder
    waiting = progress_printer(folder) if not folder.is_complete() else lambda: None
    remarks = {"save": str(order.save.resolve()) if order.save else None, **order.look._asdict()}
    sweep.run(order.launch, folder, order.options, pool, waiting, remarks)
    result = Result.in_folder(folder)
    if order.save:
        reports.save(result, order.save, order.look)
    return result


def detach(order: Order) -> "subprocess.Popen[bytes]":
    """Start a run in a process and a session of its own, so that it outlives the terminal."""
    with tempfile.TemporaryFile() as handover, (order.folder.path / "log").open("ab") as log:
        pickle.dump(order, handover)
        handover.seek(0)
        words = python_running(__name__, "take_over")
        return subprocess.Popen(
            words,
            cwd=order.launch.program.folder,
            stdin=handover,
            stdout=log,
            stderr=log,
            start_new_session=True,
            creationflags=APART_ON_WINDOWS,
        )


def take_over() -> NoReturn:
    """Be the process that `detach` started."""
    exit_after(lambda: carry_out(pickle.load(sys.stdin.buffer)), resumable=True)


def say(message: str) -> None:
    """Write to standard error. If nobody is listening any more, the work goes on all the same."""
    lines = map(plots.safe, message.splitlines())
    try:
        print("\n".join(lines), file=sys.stderr, flush=True)
    except OSError:
        _silence(sys.stderr.fileno())


def _silence(descriptor: int) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def progress_printer(folder: Folder) -> Callable[[], None]:
    """Return a function that prints a line of progress, at pauses that grow to a minute."""
    start = last = time.monotonic()

    def waiting() -> None:
        nonlocal last
        if time.monotonic() - last > min(3 + (last - start) / 2, 60):
            last = time.monotonic()
            say(reports.status(folder.progress()))

    say(f"Running {folder.plan['study']} in {folder.path}")
    return waiting


def follow(folder: Folder) -> None:
    """Print a live run's progress until it ends."""
    waiting = progress_printer(folder)
    while folder.is_live():
        waiting()
        time.sleep(0.5)


def look_in(args: argparse.Namespace) -> reports.Look:
    """Return what a command asks to be shown."""
    flags = vars(args)
    return reports.Look(flags.get("view"), bool(flags.get("all")), bool(flags.get("log")))


def answer_questions(result: Result, args: argparse.Namespace) -> None:
    """Add what --share and --predict ask for."""
    flags = vars(args)
    for part in reports.parts(result):
        if flags.get("share") is not None:
            part["tolerance"] = Result(part).tolerated(args.share)
        if flags.get("predict"):
            g, interval = Result(part).predict(*args.predict)
            part["predicted"] = {"stimuli": args.predict, "g": g, "g_ci": interval}


def show(result: Result, args: argparse.Namespace) -> None:
    """Print a result as the command's flags ask."""
    answer_questions(result, args)
    flags = vars(args)
    if flags.get("json"):
        print(json.dumps(result, allow_nan=False))
        return
    console = Console(color_system=None if flags.get("plain") else "auto")
    text = reports.report(result, min(console.width, 120), args.ascii, look_in(args))
    with console.capture() as captured:
        console.print(text, soft_wrap=True)
    print(captured.get(), end="")


def listing(ascii: bool) -> str:
    """Return the studies, and the runs under ./runs."""
    lines = ["Studies, with their time on two cores (gengrad run STUDY):"]
    for question, studies in QUESTIONS.items():
        lines.append(question)
        lines += [f"  {each.name:20}{each.cost:>6}  {each.question}" for each in studies]
    if runs := sweep.find_runs():
        lines += ["", "Runs (gengrad report DIR):"]
        lines += [f"  {plots.safe(path, ascii):33} {sweep.state(path)}" for path in runs]
    return "\n".join(lines)


def speaks_unicode() -> bool:
    """Python writes UTF-8 in the C locale all the same, so ask the locale as well."""
    settings = {name: os.environ.get(name) for name in ("LC_ALL", "LC_CTYPE", "LANG")}
    if sys.flags.utf8_mode and settings["LC_CTYPE"] in ("C.UTF-8", "C.utf8", "UTF-8"):
        del settings["LC_CTYPE"]  # Python has set that itself, on finding the C locale
    locale = next(filter(None, settings.values()), "utf")
    return "utf" in locale.lower() and "utf" in (sys.stdout.encoding or "").lower()


def has_terminal() -> bool:
    """Say whether the UI can be shown."""
    return sys.stdout.isatty() and sys.stdin.isatty() and os.environ.get("TERM") != "dumb"


def _interrupt(signum: int, frame: types.FrameType | None) -> None:
    signal.signal(signum, signal.SIG_IGN)  # a second one must not cut the cleaning up short
    raise KeyboardInterrupt


class _Saying(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def exit_after(work: Callable[[], object], resumable: bool) -> NoReturn:
    """Do some work, and exit with 0 if done, 1 if failed, 2 for bad input, 130 if stopped."""
    for signum in signal.SIGINT, signal.SIGTERM:
        signal.signal(signum, _interrupt)
    logging.getLogger("gengrad").handlers = [_Saying()]
    try:
        work()
        sys.stdout.flush()
    except KeyboardInterrupt:
        _leave(130, f"interrupted. {KEPT}" if resumable else "interrupted")
    except BrokenPipeError:  # only a finished result is printed there, so nothing has failed
        _silence(sys.stdout.fileno())
    except InputError as error:
        _leave(2, str(error))
    except RunError as error:
        _leave(1, str(error))
    except Exception as error:
        if isinstance(error, OSError) and error.errno in MACHINES_FAULTS:
            _leave(1, f"{error.filename or 'error'}: {error.strerror}")
        _leave(1, f"this is a bug in gengrad:\n{traceback.format_exc()}")
    sys.exit(0)


def _leave(status: int, message: str) -> NoReturn:
    say(f"gengrad: {message}")
    sys.exit(status)
