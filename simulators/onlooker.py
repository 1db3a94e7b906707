"""Notice which wrappers a user's training plays behind, since its policy may not say.

Whenever an episode begins, the calls that are under way lead out through those wrappers.
"""

import collections
import contextlib
import functools
import inspect
import os
import pickle
import tempfile
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path

import cloudpickle
import gymnasium as gym

from .outfits import AnyEnv, Wrapper, detach, merge

PLAYING = "reset", "reset_async", "step", "step_async", "step_wait"


class Onlooker:
    """Counts the episodes that begin behind each outermost wrapper or vector."""

    def __init__(self, mailbox: str = "", home: int = 0) -> None:
        self.mailbox = mailbox  # a folder in which other processes leave what they have noticed
        self.home = home or os.getpid()
        self.pid = os.getpid()
        self.seen: dict[int, AnyEnv] = {}
        self.counts = collections.Counter[int]()

    def __reduce__(self) -> tuple[object, ...]:
        return Onlooker, (self.mailbox, self.home)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Also notice the environments that training makes for itself, and vectors of processes."""
        with (
            tempfile.TemporaryDirectory() as self.mailbox,
            _before(gym.Env, "reset", self.notice),
            _before(Connection.__mro__[1], "send", self.notice),
        ):
            yield

    def notice(self) -> AnyEnv:
        """Note the outermost wrapper or vector in whose `reset` or `step` this call is made."""
        if os.getpid() != self.pid:  # a fork, which counts for itself
            self.pid = os.getpid()
            self.seen.clear()
            self.counts.clear()
        found = _outermost_caller()
        if found is not None:
            self.seen[id(found)] = found
            self.counts[id(found)] += 1
            if self.counts.total() % 64 == 0 or self.counts.total().bit_count() == 1:
                self.send_home()
        return found

    def send_home(self) -> None:
        """In another process, leave the wrappers where the job will find them."""
        if os.getpid() != self.home and self.mailbox and self.seen:
            letter = Path(self.mailbox, str(os.getpid()))
            with contextlib.suppress(OSError):  # training may be over
                letter.with_suffix(".draft").write_bytes(cloudpickle.dumps(self.busiest([])))
                letter.with_suffix(".draft").replace(letter.with_suffix(".sent"))

    def busiest(self, elsewhere: list[Wrapper]) -> list[Wrapper]:
        """Return the wrappers behind which the most episodes began, as they are now."""
        chains = {key: detach(env, elsewhere) for key, env in self.seen.items()}
        order = sorted(chains, key=lambda key: (self.counts[key], len(chains[key])), reverse=True)
        return merge([chains[key] for key in order]) if order else elsewhere

    def wrappers(self) -> list[Wrapper]:
        """Return the wrappers of training, whichever process held them."""
        letters = sorted(Path(self.mailbox).glob("*.sent"))
        chains = sorted((pickle.loads(letter.read_bytes()) for letter in letters), key=len)
        return self.busiest(merge(chains[::-1]) if chains else [])


def _outermost_caller() -> AnyEnv:
    found = None
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name in PLAYING:
            owner = frame.f_locals.get("self")
            is_vector = isinstance(owner, gym.vector.VectorEnv) or hasattr(
                type(owner), "step_async"
            )
            if is_vector or isinstance(owner, gym.Wrapper):
                found = owner
        frame = frame.f_back
    return found


@contextlib.contextmanager
def _before(owner: type, name: str, first: Callable[[], object]) -> Iterator[None]:
    """Have `first` called before every call of a class's method."""
    method = getattr(owner, name)

    @functools.wraps(method)
    def preceded(*arguments: object, **options: object) -> object:
        first()
        return method(*arguments, **options)

    setattr(owner, name, preceded)
    try:
        yield
    finally:
        setattr(owner, name, method)
