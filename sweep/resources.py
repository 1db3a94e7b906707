"""Refuse a run that the machine cannot hold."""

import contextlib
import os
import shutil
from pathlib import Path

from loky import cpu_count

from ..support import InputError
from .job import Needs

PYTHON_BYTES = 4e8  # what Python and torch take in each worker


def device_memory(device: str) -> float | None:
    """Return the bytes of a GPU's own memory, if it has any. Refuse a device that is not there."""
    if device == "cpu":
        return None
    import torch

    found = ["cpu"]
    if torch.cuda.is_available():
        found += ["cuda", *(f"cuda:{i}" for i in range(torch.cuda.device_count()))]
    if torch.mps.is_available():
        found.append("mps")
    if device not in [*found, "cpu:0"]:
        raise InputError(f"there is no device {device} here: torch finds {', '.join(found)}")
    if device.startswith("cuda"):
        return float(torch.cuda.mem_get_info(device)[0])
    return None


def cores() -> int:
    """Return how many cores this process may use."""
    return int(cpu_count())


def machine_memory() -> float:
    """Return the machine's bytes of memory, or its container's if that is less."""
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with contextlib.suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def fitting_workers(needs: Needs, jobs: int, asked: int | None, gpu_memory: float | None) -> int:
    """Return how many local workers to start, or refuse a run that the memory cannot hold."""
    room = gpu_memory or machine_memory()
    each = needs.memory + PYTHON_BYTES
    most = min(cores(), int(room // each))
    count = min(asked or max(most, 1), jobs)
    if count * each > room:
        place = "the GPU" if gpu_memory else "this machine"
        advice = "fewer --workers, or " if count > 1 else ""
        raise InputError(
            f"this run needs {count * each / 1e9:,.1f} GB of memory with --workers {count}, and "
            f"{place} has {room / 1e9:.1f} GB: use {advice}a smaller network, batch or replay"
        )
    return count


def check_disk(needs: Needs, cells: int, path: Path) -> None:
    """Refuse a new run whose results and first checkpoints would not fit."""
    existing = next(place for place in (path, *path.absolute().parents) if place.exists())
    free = shutil.disk_usage(existing).free
    need = cells * needs.disk + min(cells, 2) * needs.memory
    if need > free:
        raise InputError(
            f"this run may need {need / 1e9:.1f} GB of disk, and {path} has {free / 1e9:.1f} GB "
            "free: name another folder with --out, or use fewer --seeds"
        )
