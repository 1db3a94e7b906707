"""Whether a run is live. It holds its folder's lock, which the system drops however it dies."""

import contextlib
import socket
from collections.abc import Iterator
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from ..support import InputError
from .files import read_json

PATIENCE = 0.5  # seconds: a viewer takes the lock for an instant, to see whether it is free


def _lock(folder: Path, patience: float) -> FileLock:
    # A lock that is only a file would outlive a killed run, and shut its folder for good.
    return FileLock(folder / "lock", patience, poll_interval=0.005, fallback_to_soft=False)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder's lock, or refuse if a live run has it."""
    lock = _lock(folder, PATIENCE)
    try:
        lock.acquire()
    except Timeout:
        raise in_use(folder) from None
    except (OSError, NotImplementedError) as error:
        if getattr(error, "filename", None):  # the file itself could not be made
            raise
        raise InputError(
            f"{folder} is on a file system with no locks, where two runs could spoil each other: "
            "name a folder on another with --out, or have it mounted with flock"
        ) from None
    try:
        yield
    finally:
        lock.release()


def in_use(folder: Path) -> InputError:
    """Return the error for a second run in one folder."""
    return InputError(f"{folder} is in use by a live run: see it with gengrad watch")


def is_live(folder: Path) -> bool:
    """Say whether a process is running this folder's run."""
    if not (folder / "lock").exists():
        return False
    try:
        with _lock(folder, patience=0.006):
            return False
    except Timeout:
        return True
    except (OSError, NotImplementedError):  # it is read-only, or has no locks
        status = read_json(folder / "status.json") or {}
        is_here = status.get("host") == socket.gethostname()
        return (
            is_here and not (folder / "result.json").exists() and psutil.pid_exists(status["pid"])
        )
