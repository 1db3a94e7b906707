"""Refuse a run that a machine cannot hold, or has other libraries for."""

import contextlib
import importlib.metadata
import shutil
import socket
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil
from loky import cpu_count

from ..support import InputError
from .job import Needs

PYTHON_BYTES = 4e8  # what Python and torch take in each worker
CUDA_HOST_BYTES = 1e9  # what CUDA's libraries add to that, by a rough guess
CUDA_CONTEXT_BYTES = 6e8  # and what a worker's context takes on the GPU


class Demands(NamedTuple):
    """What a run asks of each worker, which may be on another machine."""

    versions: dict[str, str]
    needs: Needs

    def check_here(self, device: str) -> None:
        """Refuse to work with other libraries, without the device, or in too little memory."""
        here = installed_versions(self.versions)
        for name, version in self.versions.items():
            found = here.get(name, "(none)")
            if found.partition("+")[0] != version.partition("+")[0]:  # a build, such as +cpu
                raise InputError(
                    f"a worker on {socket.gethostname()} has {name} {found}, and this run has "
                    f"{version}: install the same there"
                )
        device_memory(device)
        if device == "cpu":
            fitting_workers(self.needs, jobs=1, asked=1, gpu_memory=None)


def installed_versions(libraries: Iterable[str]) -> dict[str, str]:
    """Return the versions of gengrad, and of those libraries that are installed."""
    versions = {}
    for name in libraries:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[name] = importlib.metadata.version(name)
    return versions | {"gengrad": sys.modules["gengrad"].__version__}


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
            advice = "use fewer --workers" if each <= room else "ask for more, as by Slurm's --mem"
            if needs.memory > PYTHON_BYTES:
                advice += ", or use a smaller network, batch or replay"
            raise InputError(
                f"this run needs {count * each / 1e9:,.1f} GB of memory with --workers {count}, "
                f"and {place} {room / 1e9:.1f} GB: {advice}"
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
