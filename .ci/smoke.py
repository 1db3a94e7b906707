"""Use an installed gengrad as a new user would, in an empty folder, on any system."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import gengrad
from gengrad import sweep, tui

GENGRAD = [sys.executable, "-m", "gengrad"]
STUDY_FILE = """
import gymnasium as gym
values, seeds, episodes = [LIMIT, 8], 1, 2
def make_env(limit): return gym.make("CartPole-v1", max_episode_steps=limit)
def train(env): return lambda seen: int(seen[2] > 0)
"""


def command(line: str) -> str:
    """Return what a command prints."""
    print("gengrad", line, flush=True)
    done = subprocess.run([*GENGRAD, *line.split()], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done.stdout


def fit_a_file() -> None:
    """Find Shepard's law where it holds."""
    x = np.arange(9)
    np.savetxt("scores.csv", np.exp(-abs(x[:, None] - x) / 3), delimiter=",")
    assert "is exponential" in command("fit scores.csv --floor -1e-3")


def run_a_file() -> None:
    """Run a study file, and again after an edit that keeps its size."""
    for limit in 3, 5:
        Path("mine.py").write_text(STUDY_FILE.replace("LIMIT", str(limit)))
        assert json.loads(command("run mine.py --json"))["returns"][0][0] == [limit, 8]


def kill_and_resume() -> None:
    """Kill a run once a job is done. It must resume to an unbroken run's numbers."""
    line = "run hue --values 0 30 60 90 120 --seeds 2 --steps 1500 --plain"
    assert "The width is" in command(f"{line} --out runs/whole")
    run = subprocess.Popen([*GENGRAD, *line.split(), "--workers", "1", "--out", "runs/cut"])
    while not Path("runs/cut/jobs/0000.npz").exists():
        assert run.poll() is None
        time.sleep(0.02)
    assert sweep.state(Path("runs/cut")) == "running"
    run.kill()
    run.wait()
    assert "interrupted" in command("list")
    command(f"{line} --out runs/cut")
    assert gengrad.load("runs/cut")["returns"] == gengrad.load("runs/whole")["returns"]


def ask_questions() -> None:
    """Probe, compare, and run the other kinds of study briefly."""
    probe = json.loads(command("probe runs/whole --json"))
    assert probe["returns"] == gengrad.load("runs/whole")["returns"]
    assert "not clearly wider" in command("report runs/whole runs/cut --save both.csv")
    assert "PSM" in command("run psm --plain")
    assert "solved" in command("run jumping --methods randconv+pse --seeds 1 --steps 5 --plain")


async def use_the_ui() -> None:
    """Start a run from the form, stop it, and look at a finished one."""
    app = tui.Gengrad()
    async with app.run_test() as pilot:
        for _ in "home", "form":  # each needs a moment to fill, on a slow machine
            await pilot.pause(2)
            await pilot.press("enter")
        for wanted, key in ("running", "s"), ("interrupted", "escape"):
            deadline = time.monotonic() + 90
            while getattr(getattr(app.screen, "now", None), "state", None) != wanted:
                assert time.monotonic() < deadline, f"not {wanted}, on {app.screen}"
                await pilot.pause(0.2)
            await pilot.press(key)
        app.open([sweep.Folder("runs/whole")])
        await pilot.press(*"12345678", "?")
        assert "beta" in app.export_screenshot()


if __name__ == "__main__":
    os.chdir(tempfile.mkdtemp(dir=sys.argv[1] if len(sys.argv) > 1 else None))
    fit_a_file()
    run_a_file()
    kill_and_resume()
    ask_questions()
    asyncio.run(use_the_ui())
    print(f"gengrad works on {sys.platform}, with Python {sys.version.split()[0]}")
