"""Runs as the UI sees them. Each is a process in a session of its own, and so outlives the UI."""

import contextlib
import subprocess
import time
from pathlib import Path

from ..studies import command, console
from ..sweep import Folder


class Launcher:
    """Starts runs, and knows more of those than their folders can yet say."""

    def __init__(self) -> None:
        self.started: dict[Path, subprocess.Popen[bytes]] = {}
        self.reused: set[Path] = set()

    def start(self, order: console.Order) -> None:
        """Hand a run over to a process of its own."""
        path = order.folder.path.resolve()
        if order.folder.is_complete():
            self.reused.add(path)
        self.started[path] = console.detach(order)

    def state(self, folder: Folder) -> str:
        """Return a run's state. One that was started here lives a moment before taking its lock."""
        process = self.started.get(folder.path.resolve())
        is_alive = process is not None and process.poll() is None
        state = folder.state()
        if state in ("interrupted", "failed") and is_alive:
            return "starting"
        if state == "interrupted" and self.failure(folder):
            return "failed"
        return state

    def failure(self, folder: Folder) -> str | None:
        """Return the end of the log of a run that failed before it could say so in its folder."""
        process = self.started.get(folder.path.resolve())
        if process is None or process.poll() not in (1, 2) or folder.state() != "interrupted":
            return None
        log = (folder.path / "log").read_text(errors="replace")
        return "\n".join(log.splitlines()[-20:])

    def wait_for_start(self, folder: Folder) -> None:
        """Give a run a few seconds to take its lock."""
        deadline = time.monotonic() + 5
        while self.state(folder) == "starting" and time.monotonic() < deadline:
            time.sleep(0.05)


def repeated_order(folder: Folder, words: list[str]) -> console.Order:
    """Return a run as it was last started, from the same directory."""
    status = folder.status()
    words = [*words, "--out", str(folder.path.resolve())]
    if status.get("save"):
        words += ["--save", status["save"]]
        words += ["--log"] if status["log"] else []
        words += ["--all"] if status.get("everything") else []
        words += ["--view", status["view"]] if status.get("view") else []
    with contextlib.chdir(folder.plan.get("directory", ".")):
        return console.prepare(command.parse(words))
