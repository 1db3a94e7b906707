"""Refuse a run that the machine cannot hold."""

import contextlib
import os
import shutil
import sys
from pathlib import Path

from .job import Settings, Study


def check_device(device: str) -> None:
    if device == "cpu":
        return
    import torch

    found = ["cpu", "cpu:0"] + ["cuda"] * torch.cuda.is_available()
    found += [f"cuda:{i}" for i in range(torch.cuda.device_count())]
    found += ["mps"] * torch.mps.is_available()
    if device not in found:
        raise ValueError(
            f"there is no device {device} here: torch finds {', '.join(found[:1] + found[2:])}"
        )


def _memory() -> float:
    """Return the machine's bytes of memory, or its container's if that is less."""
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with contextlib.suppress(OSError, ValueError):
        total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return total


def fitting_workers(study: Study, settings: Settings, asked: int | None) -> int:
    """Return how many local workers to start, or refuse a run that the memory cannot hold."""
    from loky import cpu_count

    data, device = study.needs(settings)[0], settings.get("device", "cpu")
    check_device(device)
    each, room, where = data + 4e8, _memory(), "this machine"  # torch and Python take 0.4 GB
    if device.startswith("cuda"):
        room, where = sys.modules["torch"].cuda.mem_get_info(device)[1], device
    count = min(asked or max(min(cpu_count(), int(room // each)), 1), len(study.jobs(settings)))
    if count * each > room:
        raise ValueError(
            f"this run needs {count * each / 1e9:.1f} GB of memory with --workers {count}, and "
            f"{where} has {room / 1e9:.1f} GB: use fewer --workers, or a smaller --learner replay=N"
        )
    return count


def check_disk(study: Study, settings: Settings, path: Path) -> None:
    """Refuse a new run whose results and first checkpoints would not fit."""
    (memory, cell), jobs = study.needs(settings), study.jobs(settings)
    free = shutil.disk_usage(next(p for p in (path, *path.absolute().parents) if p.exists())).free
    if (need := sum(map(len, jobs)) * cell + min(len(jobs), 2) * memory) > free:
        raise ValueError(
            f"this run may need {need / 1e9:.1f} GB of disk, and {path} has {free / 1e9:.1f} GB "
            "free: name another folder with --out, or use fewer --seeds"
        )
