"""Refuse a run that the machine cannot hold."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import psutil
from loky import cpu_count

from ..support import InputError
from .job import Needs

PYTHON_BYTES = 4e8  # what Python and torch take in each worker
CUDA_HOST_BYTES = 1e9  # what CUDA's libraries add to that, by a rough guess
CUDA_CONTEXT_BYTES = 6e8  # and what a worker's context takes on the GPU


def device_memory(device: str) -> float | None:
    """Return a GPU's free bytes, or refuse a device that is not there. Only workers ask this."""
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
    """Return the machine's bytes of memory, or this job's own limit if that is less."""
    return min([psutil.virtual_memory().total, *cgroup_limits(Path("/"))])


def cgroup_limits(root: Path) -> Iterator[int]:
    """Yield the memory limits of this process's control groups, and of each group above them.

    Slurm and containers set these, and often on a group above the process's own.
    """
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controllers, group = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # version 1, or 2
        own = PurePosixPath(group.lstrip("/"))
        for each in own, *own.parents:
            with contextlib.suppress(OSError, ValueError):  # it is not mounted here, or is "max"
                yield int((root / "sys/fs/cgroup" / controllers / each / name).read_text())


def fitting_workers(needs: Needs, jobs: int, asked: int | None, gpu_memory: float | None) -> int:
    """Return how many local workers to start, or refuse a run that the memory cannot hold."""
    places = {"this job may use": (needs.memory + PYTHON_BYTES, machine_memory())}
    if gpu_memory is not None:
        places = {
            "this job may use": (PYTHON_BYTES + CUDA_HOST_BYTES, machine_memory()),
            "the GPU has free": (needs.memory + CUDA_CONTEXT_BYTES, gpu_memory),
        }
    most = min(cores(), *(int(room // each) for each, room in places.values()))
    count = min(asked or max(most, 1), jobs)
    for place, (each, room) in places.items():
        if count * each > room:
            advice = "fewer --workers, or " if count > 1 else ""
            raise InputError(
                f"this run needs {count * each / 1e9:,.1f} GB of memory with --workers {count}, "
                f"and {place} {room / 1e9:.1f} GB: use {advice}a smaller network, batch or replay"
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
