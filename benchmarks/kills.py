"""Kill a run, its worker or its viewer at random moments, and check that nothing changes.

    python benchmarks/kills.py [KILLS]

A broken run is resumed until it ends, and its result must then equal an unbroken run's. Jobs
checkpoint every half second, so kills also land while a checkpoint is written or read.
"""

import collections
import os
import pty
import shutil
import signal
import subprocess
import sys
import tempfile
import time

import numpy as np

import gengrad

GENGRAD = [sys.executable, "-m", "gengrad"]
RUN = [*GENGRAD, "run", "hue", "--seeds", "3", "--checkpoint", "0.5", "--json", "--out"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def members(group: int, name: str = ".") -> list[int]:
    """List the living processes of a group whose command line holds `name`."""
    found = subprocess.run(
        ["pgrep", "-f", "-r", "DRS", "-g", str(group), name], capture_output=True
    )
    return list(map(int, found.stdout.split()))


def attempt(victim: str, delay: float) -> bool:
    """Start or resume the run, and say whether it was still going when the victim was killed."""
    run = subprocess.Popen([*RUN, "broken"], start_new_session=True, **QUIET)
    viewer = None
    if victim == "viewer":
        while not os.path.exists("broken/run.json"):
            time.sleep(0.01)
        terminal = pty.openpty()[1]
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
        viewer = subprocess.Popen([*GENGRAD, "watch", "broken"], **streams)
    time.sleep(delay)
    targets = {"run": [run.pid], "worker": members(run.pid, r"serve\(\)")[:1]}
    pids = [viewer.pid] if viewer else targets[victim]
    hit = run.poll() is None and bool(pids)
    if hit or viewer:
        os.kill(pids[0], signal.SIGKILL)
    status = run.wait(120)
    assert status == 0 or (hit and not viewer), f"the run ended with status {status}"
    time.sleep(1)
    assert not members(run.pid), "a process was left behind"
    return hit


def main(kills: int) -> None:
    """Kill and resume runs, and compare each that ends."""
    rng = np.random.default_rng(0)
    done = collections.Counter[str]()
    compared = 0
    subprocess.run([*RUN, "unbroken"], check=True, **QUIET)
    while done.total() < kills or os.path.exists("broken"):
        victim = str(rng.choice(["run", "worker", "viewer"], p=[0.42, 0.42, 0.16]))
        done[victim] += attempt(victim, rng.uniform(0.1, 4))
        if os.path.exists("broken/result.json"):
            assert gengrad.load("broken") | {"folder": "unbroken"} == gengrad.load("unbroken")
            shutil.rmtree("broken")
            compared += 1
    print(f"Kills: {dict(done)}. All {compared} finished runs equal the unbroken one.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(int(sys.argv[1]) if sys.argv[1:] else 50)
