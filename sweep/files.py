"""Write files whole, and read them back checked."""

import contextlib
import hashlib
import json
import math
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np

FORMAT = 1


def plain(value: Any) -> Any:
    """Return `value` in the types of strict JSON, where NaN and infinity become None.

    >>> plain({"a": np.array([1.0, np.nan])})
    {'a': [1.0, None]}
    """
    if isinstance(value, np.ndarray | np.generic):
        if value.dtype.kind != "f" or np.isfinite(value).all():
            return value.tolist()
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


@contextlib.contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` only once it is whole."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _write(path: Path, content: dict[str, Any], durable: bool = True) -> None:
    content = plain(content)
    with replacing(path, durable) as file:
        file.write(json.dumps(content | {"checksum": digest(content)}).encode())


def _read(path: Path) -> dict[str, Any] | None:
    """Return a JSON file's content, or None if it is missing or damaged."""
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    if not isinstance(content, dict):
        return None
    if isinstance(version := content.get("format"), int) and version > FORMAT:
        raise ValueError(
            f"{path.parent} has the newer format {version}: upgrade gengrad to read it"
        )
    return content if content.pop("checksum", None) == digest(content) else None


def _whole(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None and archive.namelist()[-1:] == ["steps.npy"]
    except Exception:  # zipfile has a different error for each kind of damage
        return False
