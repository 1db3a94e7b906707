"""Write files whole, and read them back checked."""

import contextlib
import hashlib
import json
import math
import os
import threading
import time
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, TypeVar

import numpy as np

from ..support import InputError, Json

Value = TypeVar("Value")
FORMAT = 2
LAST_MEMBERS = "steps.npy", "outline.json"


def plain(content: Mapping[str, object]) -> Json:
    """Return `content` in the types of strict JSON, where NaN and infinity become None.

    >>> plain({"a": np.array([1.0, np.nan])})
    {'a': [1.0, None]}
    """
    return {str(key): _plain_value(value) for key, value in content.items()}


def _plain_value(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind != "f" or np.isfinite(value).all():
            return value.tolist()
        value = value.tolist()
    if isinstance(value, Mapping):
        return plain(value)
    if isinstance(value, list | tuple):
        return [_plain_value(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def digest(value: object) -> str:
    """Return a short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def _patiently(access: Callable[[], Value]) -> Value:
    """Windows refuses to replace a file while it is read, and to read one while it is replaced."""
    for _ in range(100 if os.name == "nt" else 0):
        with contextlib.suppress(PermissionError):
            return access()
        time.sleep(0.02)
    return access()


@contextlib.contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` only once it is whole."""
    draft = path.with_name(f".{path.name}.{os.getpid()}-{threading.get_ident()}.tmp")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        _patiently(lambda: draft.replace(path))
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def write_json(path: Path, content: Mapping[str, object], durable: bool = True) -> None:
    """Write a JSON file with a checksum."""
    content = plain(content)
    with replacing(path, durable) as file:
        file.write(json.dumps(content | {"checksum": digest(content)}).encode())


def read_json(path: Path) -> Json | None:
    """Return a JSON file's content, or None if it is missing or damaged."""
    try:
        content = json.loads(_patiently(path.read_bytes))
    except (FileNotFoundError, ValueError):
        return None
    if not isinstance(content, dict):
        return None
    version = content.get("format")
    if isinstance(version, int) and version > FORMAT:
        raise InputError(
            f"{path.parent} has the newer format {version}: upgrade gengrad to read it"
        )
    checksum = content.pop("checksum", None)
    return content if checksum == digest(content) else None


def is_whole(path: Path) -> bool:
    """Say whether a job's outputs or checkpoint can be read. Each has a known last member."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None and archive.namelist()[-1] in LAST_MEMBERS
    except Exception:  # zipfile has a different error for each kind of damage
        return False
