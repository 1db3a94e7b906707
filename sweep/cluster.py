"""Dask. Its workers need no shared files: progress comes back as the scheduler's events."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor

from ..support import InputError, Json, require
from .workers import Post


@contextlib.contextmanager
def connect(scheduler: str) -> Iterator[Executor]:
    """Yield the executor of the Dask cluster at this address."""
    require("cluster")
    from distributed import Client

    try:
        client = Client(scheduler, timeout=5, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(f"no Dask scheduler answers at {scheduler}") from None
    with client:
        yield client.get_executor(pure=False)


def is_dask(executor: Executor) -> bool:
    """Say whether an executor is a Dask client's."""
    return hasattr(getattr(executor, "_client", None), "subscribe_topic")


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


def _announce(topic: str, job: int, progress: Json) -> None:
    from distributed import get_worker

    get_worker().log_event(topic, (job, progress))
