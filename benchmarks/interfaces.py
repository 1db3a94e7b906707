"""Time what a user waits for, from start to exit, at the usual size and at ten times it.

    python benchmarks/interfaces.py

Memory is the peak sum over a command's processes.
"""

import contextlib
import os
import pty
import select
import shutil
import subprocess
import sys
import tempfile
import termios
import time

import numpy as np
import psutil

PYTHON = [sys.executable, "-c"]
GENGRAD = [sys.executable, "-m", "gengrad"]
NMDS = """import gengrad, numpy, scipy.spatial as s
x = numpy.random.default_rng(0).standard_normal((5000, 3)) * [1, 0.8, 0.4]
gengrad.nmds(s.distance.cdist(x, x))"""


def command(name: str, words: list[str]) -> None:
    """Time a command, and watch its memory."""
    start = time.perf_counter()
    peak = 0
    process = psutil.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error, psutil.TimeoutExpired):
            family = [process, *process.children()]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        with contextlib.suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
            process.wait(0.1)
    assert process.returncode == 0, name
    print(f"| {name} | {time.perf_counter() - start:.2f} s | {peak / 1e9:.2f} GB |", flush=True)


def screen(name: str, words: list[str], sign: bytes, seconds: float) -> None:
    """Open the UI at 80x24. Time its first frame, then count its bytes and CPU for a while."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    start = time.perf_counter()
    sent = b""
    env = os.environ | {"TERM": "xterm-256color", "LANG": "C.UTF-8"}
    process = psutil.Popen([*GENGRAD, *words], stdin=theirs, stdout=theirs, stderr=theirs, env=env)
    while sign not in sent:
        sent += os.read(ours, 2**16)
    first = time.perf_counter() - start

    def listen(seconds: float) -> int:
        end = time.perf_counter() + seconds
        count = 0
        while (left := end - time.perf_counter()) > 0:
            count += len(os.read(ours, 2**16)) if select.select([ours], [], [], left)[0] else 0
        return count

    listen(2)
    process.cpu_percent()
    after = (
        f"{listen(seconds) / seconds:,.0f} bytes a second, {process.cpu_percent():.1f}% of a core"
    )
    process.kill()
    print(f"| {name} | {first:.2f} s | then {after} |", flush=True)


def main() -> None:
    """Print the table."""
    print("| What | Time | Memory, or traffic |\n|---|---|---|")
    for code in "import torch", "import gengrad":
        command(f"`{code}`", [*PYTHON, code])
    for n in 9, 90:
        x = np.arange(n)
        rng = np.random.default_rng(n)
        np.save(f"{n}.npy", np.exp(-abs(x[:, None] - x) * 3 / n) + rng.normal(0, 0.02, (5, n, n)))
    for line in [
        "--help", "list", "run hue --seed 200 --out runs/hue", "report runs/hue", "fit 9.npy",
        "fit 90.npy", "run psm",
    ]:  # fmt: skip
        command(f"`gengrad {line}`", [*GENGRAD, *line.split()])
    command("`gengrad.nmds`, 5,000 points", [*PYTHON, NMDS])
    screen("UI, a finished run", ["watch", "runs/hue"], b"distance", 3)
    command("`gengrad run hue --seeds 50`", [*GENGRAD, "run", "hue", "--seeds", "50"])
    for i in range(200):
        shutil.copytree("runs/hue", f"runs/{i}", ignore=shutil.ignore_patterns("*.npz"))
    screen("UI, home with 200 runs", [], b"Studies", 3)
    screen("UI, a live run", ["run", "hue", "--seeds", "15", "--out", "live"], b"% done", 20)
    subprocess.run([*GENGRAD, "watch", "live"], capture_output=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main()
