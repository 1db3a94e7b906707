import asyncio
import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import GENGRAD, QUICK, cli
from test_sweep import wait_for

import gengrad
from gengrad import sweep, tui
from gengrad.studies import command, console


def drive(script, folder=None, ascii=False, size=(80, 24)):
    app = tui.Gengrad(folder, ascii)

    def screen():
        return "\n".join(line.plain for line in app.screen.lines.lines)

    async def session():
        async with app.run_test(size=size) as pilot:
            await pilot.pause()
            await script(pilot, screen)

    asyncio.run(session())


@pytest.mark.parametrize("size", [(80, 24), (160, 48), (40, 10)])
def test_every_view_fits_and_is_ascii(hue, size):
    async def script(pilot, screen):
        seen = ""
        for key in "123456789g1?":
            await pilot.press(key)
            lines = screen().splitlines()
            assert screen().isascii() and len(lines) == size[1]
            assert "q quit" in lines[-1] if size[0] >= 80 else re.search("views|back", lines[-1])
            seen += screen()
        assert all(
            title in seen
            for title in ("eneralization g", "Latent map", "Percent done", "by direction", "Keys")
        )
        await pilot.press("escape")
        await pilot.resize_terminal(100, 30)
        assert len(screen().splitlines()) == 30

    drive(script, sweep.Folder(hue.folder), ascii=True, size=size)


def test_home_filters_overlays_and_exports(hue):
    for name in "first", "second[bold]":
        shutil.copytree(hue.folder, f"runs/{name}")
    Path("runs/broken").mkdir()
    Path("runs/broken/run.json").write_text("{")

    async def script(pilot, screen):
        assert "pole-length" in screen() and "second[bold]" in screen() and "unreadable" in screen()
        await pilot.press("/", *"finished", "enter")
        assert "pole-length" not in screen() and "--values 130" in screen()
        await pilot.press("o", "j", "o")
        assert "not clearly wider" in screen()
        await pilot.press("e", "ctrl+u", *"both.csv", "enter")
        assert "gengrad report" in screen()

    drive(script, size=(120, 30))
    assert len(Path("both.csv").read_text().splitlines()) == 1 + 2 * 75


def test_a_run_is_set_up_stopped_and_resumed():
    async def script(pilot, screen):
        async def until(text):
            for _ in range(900):
                if text in screen().splitlines()[0]:
                    return
                await pilot.pause(0.1)
            raise AssertionError(screen())

        await pilot.press("enter", *"--size 1", "enter")
        assert "size must be from 4" in screen()
        await pilot.press("backspace", *"5 --values 0 90 --workers 1 --save out.csv", "enter")
        await until("running")
        await pilot.press("s")
        await until("interrupted")
        await pilot.press("r")
        await until("finished")

    drive(script)
    (path,) = sweep.find_runs()
    assert gengrad.load(path).settings.size == 5
    assert sweep.Folder(path).status()["options"] == {"workers": 1}
    wait_for(Path("out.csv").exists)


def test_export_asks_before_it_replaces_a_file(hue):
    Path("mine.csv").write_text("precious")

    async def script(pilot, screen):
        await pilot.press("e", "ctrl+u", *"mine.csv", "enter")
        assert "Replace it?" in screen()
        await pilot.press("enter")
        assert Path("mine.csv").read_text() == "precious"
        await pilot.press("e", "ctrl+u", *"mine.csv", "enter", "y", "enter")
        assert Path("mine.csv").read_text().startswith("train,test")

    drive(script, sweep.Folder(hue.folder))


def test_the_ui_watches_the_run_that_it_starts_though_its_file_is_random():
    Path("study.py").write_text(
        "import gymnasium as gym, numpy as np\n"
        "push = np.random.default_rng().random(9)\n"
        "values, episodes = [5, 6], 1\n"
        "policies = [lambda seen: int(push[0] > 0.5)] * 2\n"
        "make_env = lambda n: gym.make('CartPole-v1', max_episode_steps=n)\n"
    )
    order = console.prepare(command.parse(["run", "study.py"]))

    async def script(pilot, screen):
        assert pilot.app.launcher.started[order.folder.path.resolve()].wait(60) == 0

    drive(script, order)
    assert sweep.find_runs() == [order.folder.path] and order.folder.state() == "finished"


def test_a_failed_job_shows_its_error():
    cli(*QUICK, "--out", "run", "--learner", "rate=1e30")

    async def script(pilot, screen):
        assert "failed" in screen().splitlines()[0] and "diverged" in screen()

    drive(script, sweep.Folder("run"))


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_a_run_outlives_its_terminal_and_watch_comes_back():
    def tmux(*words):
        return subprocess.run(
            ["tmux", "-L", f"gengrad{os.getpid()}", *words], capture_output=True, text=True
        ).stdout

    def launch(*words):
        command = shlex.join(["env", "LC_ALL=C", "NO_COLOR=1", *GENGRAD, *words])
        tmux("new-session", "-d", "-x", "80", "-y", "24", f"{command}; echo status $?; sleep 60")

    try:
        launch("run", "hue", "--seeds", "2", "--out", "run")
        wait_for(lambda: "running" in tmux("capture-pane", "-p"))
        tmux("kill-server")
        assert sweep.state(Path("run")) == "running"
        wait_for(lambda: not tmux("list-sessions"))
        launch("watch", "run")
        wait_for(lambda: "eneralization g" in tmux("capture-pane", "-p"))
        assert tmux("capture-pane", "-p").isascii()
        tmux("send-keys", "C-c")
        wait_for(lambda: "status 0" in tmux("capture-pane", "-p"))
    finally:
        tmux("kill-server")
