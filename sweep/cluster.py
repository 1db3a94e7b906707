"""Dask. Its workers need no shared files: progress comes back as the scheduler's events."""

import contextlib
import functools
import logging
import os
import pickle
import socket
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from typing import TypeVar

from ..support import InputError, Json, require
from .workers import KEPT, Post, RunError

Value = TypeVar("Value")

LOOK_EVERY = 3  # seconds
SILENCE = 60  # seconds, after which a scheduler counts as lost


@contextlib.contextmanager
def connect(scheduler: str) -> Iterator[Executor]:
    """Yield the executor of the Dask cluster at this address."""
    require("cluster")
    from distributed import Client

    try:
        client = Client(scheduler, timeout=5, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"no Dask scheduler answers at {scheduler}") from None
    hush = logging.getLogger("distributed.client")  # which prints tracebacks as it tries again
    level = hush.level
    hush.setLevel(logging.CRITICAL + 1)
    try:
        yield client.get_executor(pure=False)
    finally:
        with contextlib.suppress(OSError):  # a lost scheduler does not answer this either
            client.close(timeout=2)
        hush.setLevel(level)


def is_dask(executor: Executor) -> bool:
    """Say whether an executor is a Dask client's."""
    return hasattr(getattr(executor, "_client", None), "subscribe_topic")


def sealed(work: Callable[[], Value]) -> Callable[[], Value]:
    """Return work that a worker without gengrad can take, and refuse. Unsealed, it would die."""
    packed = pickle.dumps(work)

    def unseal() -> "Value":  # an inner function travels whole, and this one names nothing of ours
        try:
            unpacked: Callable[[], Value] = pickle.loads(packed)
        except ImportError as error:
            where = f"{sys.executable} on {socket.gethostname()}"
            raise ImportError(f"a worker's Python, {where}, cannot import {error.name}") from None
        return unpacked()

    return unseal


@contextlib.contextmanager
def relay(executor: Executor, hear: Callable[[int, Json], None]) -> Iterator[Callable[[int], Post]]:
    """Yield what gives each job its `post`. What they post on the cluster reaches `hear` here."""
    client = vars(executor)["_client"]
    topic = f"gengrad-{os.urandom(8).hex()}"
    client.subscribe_topic(topic, lambda event: hear(*event[1]))
    try:
        yield lambda job: functools.partial(_announce, topic, job)
    finally:
        if client.status == "running":
            client.unsubscribe_topic(topic)


class Watcher:
    """Looks at the cluster now and then. One with no workers may be queueing for them."""

    def __init__(self, executor: Executor, tell: Callable[[str | None], None]) -> None:
        self.client = vars(executor)["_client"]
        self.address = self.client.scheduler.address
        self.tell = tell
        self.due = time.monotonic() + LOOK_EVERY

    def __call__(self) -> None:
        """Say if the cluster has no workers, and stop if its scheduler is gone."""
        lost = RunError(f"The Dask scheduler at {self.address} was lost. {KEPT}")
        if self.client.status != "running":
            raise lost
        if time.monotonic() < self.due:
            return
        try:
            workers = self.client.sync(self.client.scheduler.ncores, callback_timeout=SILENCE)
        except (OSError, AttributeError):  # a client that has given up has no scheduler any more
            raise lost from None
        self.due = time.monotonic() + LOOK_EVERY
        news = f"The Dask cluster at {self.address} has no workers. The run waits for one."
        self.tell(None if workers else news)


def _announce(topic: str, job: int, progress: Json) -> None:
    from distributed import get_worker

    get_worker().log_event(topic, (job, progress))
